"""Reading what the cluster autoscaler and Karpenter publish."""

import json

import pytest

from muster.api.autoscalers import cluster_autoscaler, karpenter
from muster.api.errors import BadField
from muster.api.k8s.meta import reader
from muster.api.k8s.node import Node
from muster.core.model.constraints import Operator, Requirement, Selector, Taint
from muster.core.model.resources import ONE, Resources
from tests.support import autoscalers
from tests.support.manifests import GPU, node

NOW = 1_700_000_000
AS_TEXT = """\
Cluster-autoscaler status at 2023-11-14 22:13:20.001925665 +0000 UTC:
Cluster-wide:
  Health:      Healthy (ready=1 unready=0 (resourceUnready=0) notStarted=0 registered=1)
               LastProbeTime:      2023-11-14 22:13:19.8 +0000 UTC m=+1081389.2
  ScaleUp:     NoActivity (ready=1 registered=1)

NodeGroups:
""" + "".join(
    f"""\
  Name:        {name}
  Health:      {health} (ready=0 unready=0 (resourceUnready=0) cloudProviderTarget={target} \
(minSize=0, maxSize=2))
               LastProbeTime:      2023-11-14 22:13:19.8 +0000 UTC m=+1081389.2
  ScaleUp:     {scale_up} (ready=0 cloudProviderTarget={target})
  ScaleDown:   NoCandidates (candidates=0)

"""
    for name, health, target, scale_up in (
        ("empty", "Healthy", 0, "NoActivity"),
        ("full", "Healthy", 2, "InProgress"),
        ("failed", "Healthy", 1, "Backoff"),
        ("ill", "Unhealthy", 1, "NoActivity"),
    )
)
AS_YAML = """\
autoscalerStatus: Running
nodeGroups:
- {name: empty, health: {status: Healthy, minSize: 0, maxSize: 2}, scaleUp: {status: NoActivity}}
- {name: full, health: {cloudProviderTarget: 2, maxSize: 2}}
- {name: failed, health: {maxSize: 2}, scaleUp: {status: Backoff, backoffInfo: {}}}
- {name: ill, health: {status: Unhealthy, maxSize: 2, lastProbeTime: 2023-11-14T22:13:19Z}}
"""


def read(kind, stored):
    return reader(kind)(json.dumps(stored).encode())


def groups(status, now=NOW, stamp="2023-11-14 23:13:20.001925665 +0100 CET"):
    stored = read(cluster_autoscaler.StatusMap, autoscalers.status_map(status, stamp))
    return {pool.name: pool.obstacle for pool in stored.read(now)}


@pytest.mark.parametrize("status", [AS_TEXT, AS_YAML], ids=["text", "yaml"])
def test_a_status_lists_its_groups_until_it_is_stale(status):
    assert groups(status, NOW + 899) == {
        "empty": "",
        "full": "at its maximum size",
        "failed": "in backoff after a failed scale-up",
        "ill": "unhealthy",
    }
    assert groups(status, NOW + 901) == {}


def test_a_status_with_no_groups_and_a_malformed_one():
    assert groups("autoscalerStatus: Initializing") == groups("") == {}
    for status in ("words", "a: [", "nodeGroups: [7]"):
        with pytest.raises(BadField, match=r"data\.status is in no known format"):
            groups(status)
    with pytest.raises(BadField, match="last-updated is not a time"):
        groups(AS_YAML, stamp="")


def pool(status=None, **spec):
    return read(karpenter.NodePool, autoscalers.node_pool("p", **spec) | {"status": status or {}})


@pytest.mark.parametrize(
    ("key", "operator", "values", "matches"),
    [
        ("team", "In", ["a", "b"], True),
        ("team", "NotIn", ["a"], False),
        ("karpenter.sh/nodepool", "In", ["another"], False),
        ("zone", "NotIn", ["x"], True),
        ("zone", "In", ["z"], False),
        ("zone", "DoesNotExist", [], False),
        ("cores", "In", ["4", "8"], False),
        ("cores", "In", ["8", "16"], True),
        ("left to the provider", "In", ["any"], True),
    ],
)
def test_which_labels_a_node_pool_could_give(key, operator, values, matches):
    requirements = [
        {"key": "zone", "operator": "In", "values": ["x", "y"], "minValues": 2},
        {"key": "cores", "operator": "Gt", "values": ["8"]},
        {"key": "generation", "operator": "Gte", "values": ["5"]},
    ]
    taints = [{"key": GPU, "effect": "NoSchedule"}]
    nodes = {"requirements": requirements, "taints": taints, "startupTaints": taints * 2}
    found = pool(template={"metadata": {"labels": {"team": "a"}}, "spec": nodes}).read()
    term = Selector((Requirement(key, Operator(operator), frozenset(values)),))
    assert (found.could_match(term), found.taints) == (matches, (Taint(GPU),))


@pytest.mark.parametrize(
    ("stored", "most"),
    [
        (pool({"resources": {GPU: "3", "cpu": "9"}}, limits={GPU: 8, "cpu": "1k"}), 2),
        (pool({"resources": {"cpu": "8"}}, limits={"cpu": 8}), 0),
        (pool({"resources": {"nodes": "2"}}, limits={"nodes": 2}), 0),
        (pool({"conditions": [{"type": "Ready", "status": "False"}]}), 0),
        (pool(replicas=3), 0),
        (pool(), float("inf")),
    ],
)
def test_how_far_a_node_pool_may_grow(stored, most):
    assert stored.read().most_pods(Resources({GPU: 2 * ONE})) == most


@pytest.mark.parametrize(
    ("taint", "usable"),
    [
        ("ToBeDeletedByClusterAutoscaler", False),
        ("karpenter.sh/disrupted", False),
        ("DeletionCandidateOfClusterAutoscaler", True),
    ],
)
def test_a_node_that_is_being_removed_is_not_planned_on(taint, usable):
    stored = node("a", taints=[{"key": taint, "effect": "NoSchedule"}])
    assert read(Node, stored).read().usable is usable
