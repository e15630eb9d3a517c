"""The comparison of placements can find muster at fault."""

import pytest

from benchmarks.kueue_topology import verdict
from benchmarks.kueue_topology.generator import RACK, Cluster, Gang, Node, PodSet, generate
from muster.api.kueue.topology_request import TopologyRequest
from muster.core.model.constraints import HOSTNAME

NODES = Node("a", "a1", "x", 0), Node("a", "a1", "y", 4), Node("b", "b1", "z", 0)
CLUSTER = Cluster("c", NODES, ())
REQUEST = TopologyRequest(RACK, pod_set_slice_required_topology=HOSTNAME, pod_set_slice_size=2)
GANG = Gang("g", "slices", (PodSet("main", 4, 2, REQUEST),))


@pytest.mark.parametrize(
    ("hosts", "says"),
    [("xxyy", ""), ("xxzz", RACK), ("xyxy", "a slice"), ("yyyy", "overfull"), ("xx", "2 of the 4")],
)
def test_a_broken_rule_is_found(hosts, says):
    found = list(verdict.faults(CLUSTER, GANG, {"main": list(hosts)}))
    assert [says in text for text in found] == [True] * bool(says)


@pytest.mark.parametrize(
    ("kueues", "musters", "expected"),
    [
        ("xy", "xz", verdict.MORE),
        ("xy", "xx", verdict.FEWER),
        ("xy", "yx", verdict.AS_MANY),
        ("xy", "", verdict.ONLY_KUEUE),
    ],
)
def test_the_widest_level_that_differs_decides(kueues, musters, expected):
    counts = (verdict.domains(CLUSTER, {"main": list(hosts)}) for hosts in (kueues, musters))
    assert verdict.compare(*counts) == expected


def test_a_seed_gives_the_same_cluster_and_valid_requests():
    cluster = generate(0, 1, 60)
    assert cluster == generate(0, 1, 60)
    for pod_set in (each for gang in cluster.gangs for each in gang.pod_sets):
        pod_set.request.check()
        assert all(pod_set.size % each.size == 0 for each in pod_set.request.slices)
