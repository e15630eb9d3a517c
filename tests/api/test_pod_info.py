"""What an existing pod counts for on its node."""

import msgspec
import pytest

from muster.api.k8s.defaults import PriorityClass
from muster.api.k8s.meta import Meta
from muster.api.k8s.pod import Pod, PodSpec
from muster.api.podspec.defaults import PodDefaults
from muster.api.podspec.pod_info import read_pod_info
from muster.api.podspec.resize import spec_in_effect
from muster.core.model.gang import PodPriority


def resized(asked, allocated, running, pending="", kind="container", **fields):
    def cpu(amount):
        return {"requests": {"cpu": amount}, "limits": {"cpu": amount}}

    status = {"name": "c", "allocatedResources": {"cpu": allocated}}
    status |= {"resources": cpu(running)} if running else {}
    conditions = [{"type": "PodResizePending", "status": "True", "reason": pending}]
    body = {
        "spec": {f"{kind}s": [{"name": "c", "resources": cpu(asked), **fields}]},
        "status": {f"{kind}Statuses": [status], "conditions": conditions if pending else []},
    }
    return msgspec.convert(body, Pod)


@pytest.mark.parametrize(
    ("pod", "cpus"),
    [
        (resized(64, 2, 2, "Infeasible"), 2),
        (resized(64, 3, 2, "Infeasible"), 3),
        (resized(4, 2, 2, "Deferred"), 4),
        (resized(4, 4, 2), 4),
        (resized(1, 1, 2), 2),
        (resized(1, 2, None), 1),
        (resized(64, 2, 2, "Infeasible", "initContainer", restartPolicy="Always"), 2),
        (resized(1, 2, 2, kind="initContainer"), 1),
    ],
)
def test_a_pod_that_is_being_resized(pod, cpus):
    assert read_pod_info(pod).requests == {"cpu": cpus * 1000}


def test_the_start_of_a_pod_changes_nothing():
    pod = resized("1", "1", "1000m")
    assert spec_in_effect(pod) == pod.spec


def owned_by(kind):
    owner = {"apiVersion": "v1", "kind": kind, "name": "n", "uid": "1", "controller": True}
    return {"ownerReferences": [owner]}


@pytest.mark.parametrize(
    ("metadata", "foreign", "of_node"),
    [
        (owned_by("ReplicaSet"), True, False),
        (owned_by("DaemonSet"), True, True),
        (owned_by("Node"), True, True),
        ({"labels": {"kueue.x-k8s.io/podset": "main"}}, False, False),
    ],
)
def test_whose_pod_it_is(metadata, foreign, of_node):
    info = read_pod_info(msgspec.convert({"metadata": metadata}, Pod))
    assert (info.foreign, info.of_node) == (foreign, of_node)


@pytest.mark.parametrize(
    ("namespaces", "policy", "expected"),
    [
        (None, "", PodPriority(100, granted=0)),
        ("ns", "", PodPriority(100, granted=100)),
        ("other", "Never", PodPriority(100, granted=0, preempts=False)),
    ],
)
def test_a_class_counts_against_other_namespaces_only_if_granted(namespaces, policy, expected):
    meta = Meta("work", annotations={"muster/namespaces": namespaces} if namespaces else {})
    defaults = PodDefaults(priority_classes=[PriorityClass(metadata=meta, value=100)])
    spec = PodSpec(priority_class_name="work", priority=100, preemption_policy=policy)
    assert defaults.pod_priority(spec, "ns") == expected
