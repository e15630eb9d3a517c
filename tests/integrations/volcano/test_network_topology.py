"""What each way of asking for a network topology, or for `muster/within`, asks of placement."""

import msgspec
import pytest

from muster import keys
from muster.api import network_topology as volcanos
from muster.api.errors import BadField
from muster.api.k8s.meta import reader
from muster.api.k8s.pod import Pod
from muster.api.network_topology import HYPER_NODES, LOWEST_TIER, level_of
from muster.api.podspec.defaults import PodDefaults
from muster.core.model.gang import PodControl
from muster.core.model.level_words import ANY_TOPOLOGY
from muster.core.model.topology import Slice
from muster.core.workload.observed import Drift
from muster.core.workload.subgroups import Member, ranks_in_slices
from muster.integrations.composed.compose import compose_all
from muster.integrations.registry import COMPOSITIONS, JOB_KIND_BY_NAME
from muster.integrations.scheduler_groups.volcano import VolcanoGroup
from muster.integrations.volcano.pod_group import PodGroup
from muster.integrations.workload.builder import desired, drift
from muster.integrations.workload.limits import checked_pod_sets
from tests.support import manifests
from tests.support.scheduler_groups import pod_group, volcano_pod
from tests.support.training import pytorch_job
from tests.support.volcano import hard, task, vcjob

PAIRS = {"totalPartitions": 2, "partitionSize": 2}
BY_TIER = {volcanos.MODE: "Hard", volcanos.TIER: "2"}


def read(body, kind=None, **metadata):
    kind = kind or JOB_KIND_BY_NAME[body["apiVersion"], body["kind"]]
    return reader(kind)(msgspec.json.encode(body | {"metadata": body["metadata"] | metadata}))


def requests(job):
    return [s.topology_request and s.topology_request.read() for s in checked_pod_sets(job)]


def two_tasks(**spec):
    return read(vcjob("j", task("ps"), task(replicas=4), **spec))


def annotated_workers():
    job = pytorch_job()
    job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["metadata"] = {"annotations": BY_TIER}
    return job


def group(subgroups, cpus=(), **spec):
    """Each letter is a pod of that subgroup, and a dash is one of none."""
    pods = []
    for n, subgroup in enumerate(subgroups):
        body = volcano_pod(
            f"{subgroup}{n}",
            "g",
            annotations=VolcanoGroup.mark("g"),
            cpu=cpus[n] if cpus else 1,
            schedulingGates=[{"name": keys.GATE}],
        )
        labels = {f"{manifests.KUEUE}/managed": "true", "part": subgroup.strip("-")}
        pods.append(read(body, Pod, uid=f"u{n}", labels=labels))
    (job,) = compose_all(COMPOSITIONS, pods, [], [read(pod_group("g", **spec), PodGroup)]).jobs
    return job


def in_pairs(**policy):
    return [{"name": "pairs", "subGroupSize": 2, "matchLabelKeys": ["part"], **policy}]


@pytest.mark.parametrize(
    ("job", "level", "required"),
    [
        (two_tasks(networkTopology=hard(2)), level_of(2), True),
        (two_tasks(networkTopology={"highestTierAllowed": 0}), level_of(0), True),
        (two_tasks(networkTopology=hard("rack")), "rack", True),
        (two_tasks(networkTopology=hard("any") | {"mode": "soft"}), LOWEST_TIER, False),
        (two_tasks(networkTopology={"mode": "hard"}), LOWEST_TIER, False),
        (group("--", cpus=(1, 2), networkTopology=hard(2)), level_of(2), True),
        (read(annotated_workers()), level_of(2), True),
        (read(manifests.job("j"), annotations={volcanos.TIER: "1"}), level_of(1), True),
        (read(manifests.job("j"), labels={volcanos.KUBERAYS_TIER: "3"}), level_of(3), True),
        (read(manifests.job("j"), labels={volcanos.MODE: "soft"}), LOWEST_TIER, False),
    ],
)
def test_a_network_topology_is_for_all_roles_together(job, level, required):
    (request,) = set(requests(job))

    assert (request.level, request.required, request.topology) == (level, required, HYPER_NODES)
    assert request.group
    assert job.ignored_fields() == []


@pytest.mark.parametrize(("key", "required"), [(keys.WITHIN, True), (keys.PREFER_WITHIN, False)])
def test_so_is_within(key, required):
    (request,) = set(requests(two_tasks(annotations={key: " rack "})))

    assert (request.level, request.required, request.topology) == ("rack", required, ANY_TOPOLOGY)
    assert request.group


@pytest.mark.parametrize(
    ("network", "expected"),
    [(hard(1), Slice(2, level_of(1))), ({"mode": "soft"}, Slice(2, LOWEST_TIER, required=False))],
)
def test_a_partition_is_a_slice(network, expected):
    workers = task(replicas=4, partitionPolicy=PAIRS | {"networkTopology": network})

    none, sliced = requests(read(vcjob("j", task("ps"), workers)))

    assert (none, sliced.level, sliced.slices) == (None, "", (expected,))


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (two_tasks(networkTopology=hard(1) | hard("rack")), "not both"),
        (two_tasks(annotations={volcanos.MODE: "strict"}), "write hard or soft"),
        (two_tasks(annotations={volcanos.TIER: "one"}), "write a whole number"),
        (two_tasks(annotations={keys.WITHIN: ""}), "name a level"),
        (two_tasks(annotations={keys.WITHIN: "a", keys.PREFER_WITHIN: "a"}), "remove one"),
        (two_tasks(annotations={keys.WITHIN: "rack"}, networkTopology=hard(1)), "keep one"),
        (
            read(annotated_workers(), annotations={volcanos.TIER: "1"}),
            "differ",
        ),
        (group("aa", subGroupPolicy=in_pairs() * 300), "the limit is 256"),
    ],
)
def test_what_cannot_be_meant_is_named(job, words):
    with pytest.raises(BadField, match=words):
        requests(job)


def test_an_edit_reaches_a_job_that_waits_and_stops_none_that_runs():
    old, new = (desired(two_tasks(networkTopology=hard(n)), PodDefaults()) for n in (1, 2))

    assert drift(new, old, PodControl.MANAGED, running=False) is Drift.SHAPE
    assert drift(new, old, PodControl.MANAGED, running=True) is Drift.SIZE


def test_subgroups_count_whole_and_go_in_slices():
    job = group("abcab", minMember=1, subGroupPolicy=in_pairs(networkTopology=hard(1)))

    (pod_set,), (request,) = job.pod_sets(), requests(job)
    assert (pod_set.count, pod_set.min_count, request.slices) == (4, 2, (Slice(2, level_of(1)),))
    assert [*job.subgroups().items()] == [
        *(("c2", None), ("a0", "0"), ("a3", "0"), ("b1", "1"), ("b4", "1"))
    ]
    assert (job.wait_reason(), job.ignored_fields()) == (None, [])


@pytest.mark.parametrize(
    ("pods", "least", "lacking"), [("ab", 0, 1), ("aab--", 3, 2), ("aabb", 2, 0)]
)
def test_it_waits_for_the_subgroups_that_it_must_have(pods, least, lacking):
    job = group(pods, minMember=1, subGroupPolicy=in_pairs(minSubGroups=least))

    if lacking:
        assert f"'pairs' lacks {lacking} of its subgroups of 2 pods" in job.wait_reason().text
    else:
        assert (job.wait_reason(), job.minimum()) == (None, 4)


@pytest.mark.parametrize(("pods", "cpus"), [("aa", (1, 2)), ("aaa", ()), ("aa-", ())])
def test_subgroups_that_are_no_slices_get_a_warning(pods, cpus):
    job = group(pods, cpus, subGroupPolicy=in_pairs(networkTopology=hard(1)))

    assert not any(requests(job))
    assert job.ignored_fields() == ["its PodGroup's spec.subGroupPolicy[0].networkTopology"]


@pytest.mark.parametrize(
    ("pods", "nodes", "ranks"),
    [
        ("a b a b c c", "wxyz", {0: 0, 2: 1, 1: 2, 3: 3}),  # c has no slice
        ("a b az bw", "wxyz", {0: 2, 1: 1}),  # each joins the pod that is left of its subgroup
        ("a a", "w yz", {0: 2, 1: 3}),  # the slice that has all its nodes
        ("a aw b b", "w yz", {2: 2, 3: 3}),  # no pod takes a node of another's slice
    ],
)
def test_a_subgroup_gets_the_ranks_of_one_slice(pods, nodes, ranks):
    members = [Member(n, each[0], each[1:]) for n, each in enumerate(pods.split())]

    assert ranks_in_slices(members, [node.strip() for node in nodes], 2) == ranks
