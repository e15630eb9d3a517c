"""Which domains a gang gets, which flavors suit it, and what it says while it waits."""

import pytest
from msgspec.structs import replace

from muster.api.kueue.rank_order import read_order, render_order
from muster.core.model.constraints import Constraints, HostPort, Operator, Selector, Spread
from muster.core.model.gang import PodControl, PodPriority
from muster.core.model.queues import Flavor
from muster.core.model.ranks import ByRank, RankLabel
from muster.core.model.topology import Topology, order_of
from muster.core.model.wait_reason import WaitCode
from muster.core.nomination.node_assigner import assign_nodes
from muster.core.placement.pod_assignments import pod_assignments
from muster.core.placement.ranks import with_labels
from tests.core.harness import queue, role
from tests.core.placement.racks import (
    BLOCK,
    HOST,
    RACK,
    TOPOLOGY,
    Racks,
    pods,
    preferred,
    required,
)
from tests.core.placement.test_spread import OURS, SPOT, term

IN_RACK = required(RACK)
TOGETHER = required(RACK, group="all")
INDEX = RankLabel("index")


@pytest.mark.parametrize(
    ("layout", "count", "request_", "expected"),
    [
        ("1111 111 11", 3, IN_RACK, "a1x a1y a1z"),  # the best fit
        ("11 111 | 11", 2, IN_RACK, "b0x b0y"),  # and then in the fullest block
        ("111 22", 3, IN_RACK, "a1x a1x a1y"),  # fewer nodes count for more
        ("11 | 11", 3, IN_RACK, ""),  # two racks of one name
        ("11 1 | 11 | 11", 3, preferred(RACK), "a0x a0y a1x"),
        ("1 1 1 | 11 | 11", 3, preferred(RACK), "a0x a1x a2x"),  # the widest level first
        ("111 111 11 11", 4, preferred(RACK), "a2x a2y a3x a3y"),  # whole racks stay whole
        ("1 | 1", 2, preferred(HOST), "a0x b0x"),
        ("4 2 3", 2, preferred(), "a1x a1x"),
        ("4 2 3", 2, None, "a1x a1x"),
        ("111 111", 4, required(BLOCK, (2, RACK)), "a0x a0y a1x a1y"),
        ("111 1 1", 4, required(BLOCK, (2, RACK)), ""),
        ("111 1 1", 4, required(BLOCK, (2, RACK, False)), "a0x a0y a0z a1x"),
        ("111 11", 4, required(BLOCK, (2, RACK, False)), "a0x a0y a1x a1y"),
        ("31 | 23", 4, preferred("", (4, RACK), (2, HOST)), "b0x b0x b0y b0y"),
        ("11 1", 3, required(BLOCK, (2, RACK)), "a0x a0y a1x"),  # a short last slice
    ],
)
def test_the_node_of_each_rank(layout, count, request_, expected):
    assert Racks(layout).place(pods(count, request_)) == expected


@pytest.mark.parametrize(
    ("layout", "leader", "expected"),
    [
        ("44 441", 1, "a1z a1x a1y"),
        ("44 45", 1, "a1y a1y a1x"),  # the first worker is beside it
        ("44 444", 4, "a1x a1y a1z"),
        ("44 1", 1, ""),
    ],
)
def test_a_leader_shares_the_domain_of_its_workers(layout, leader, expected):
    roles = pods(1, TOGETHER, leader, "leader"), pods(2, TOGETHER, 4)
    assert Racks(layout).place(*roles) == expected


def test_a_role_leaves_its_best_domain_to_one_that_has_no_other():
    small, large = pods(4, IN_RACK, 1, "small"), pods(1, IN_RACK, 4, "large")
    assert Racks("4 1111").place(small, large) == "a1u a1x a1y a1z a0x"


def test_a_role_with_no_topology_takes_what_the_others_leave():
    parts = [queue("q", 99, open_ended=True)]
    cluster = Racks("22 11", parts, topologies={"net": TOPOLOGY})
    named = replace(IN_RACK, topology="net")
    assert cluster.place(role(2, 2, "plain"), pods(2, named)) == "a1x a1y"


def ruled(count, request, **rules):
    return pods(count, request, constraints=Constraints(**rules), labels=OURS)


@pytest.mark.parametrize(
    ("rules", "request_", "expected"),
    [
        ({}, IN_RACK, "a0x a0x"),
        ({"ports": (HostPort(80),)}, IN_RACK, "b0x b0y"),
        ({"anti_affinity": (term(HOST),)}, IN_RACK, "b0x b0y"),
        ({"anti_affinity": (term(RACK),)}, IN_RACK, ""),
        ({"anti_affinity": (term(RACK),)}, required(BLOCK), "b0x b1x"),
        ({"affinity": (term(HOST, {"app": "db"}),)}, preferred(RACK), "b1x b1x"),
        ({"spread": (Spread(term(HOST)),)}, IN_RACK, "b0x b0y"),
        ({"spread": (Spread(term(HOST)),)}, preferred("", (2, RACK)), "b0x b0y"),
        ({"spread": (Spread(term(BLOCK)),)}, required(BLOCK), ""),
        ({"spread": (Spread(term(BLOCK)),)}, preferred(RACK), "a0x b0x"),
        ({"node_terms": (Selector.of({BLOCK: "b"}),)}, IN_RACK, "b0x b0x"),
    ],
)
def test_the_rules_of_pods_still_hold(rules, request_, expected):
    cluster = Racks("2 | 33 4").pod("db", "b1x", 0, labels={"app": "db"})
    assert cluster.place(ruled(2, request_, **rules)) == expected


def test_slices_meet_a_spread_together_that_neither_meets_alone():
    workers = ruled(4, preferred("", (2, RACK)), spread=(Spread(term(BLOCK)),))
    assert sorted(Racks("2 | 2").place(workers).split()) == ["a0x", "a0x", "b0x", "b0x"]


def test_many_slices_keep_to_a_spread_over_hosts():
    cluster = Racks("")
    for n in range(600):
        cluster.node(f"n{n}", 8, {BLOCK: "a", RACK: f"r{n // 10}"})
    workers = ruled(480, required(BLOCK, (8, RACK)), spread=(Spread(term(HOST)),))
    assert len(set(cluster.place(workers).split())) == 480


def test_pods_that_share_a_volume_keep_to_its_zone():
    cluster = Racks("")
    for name, zone in {"a0x": "1", "a0y": "2", "a1x": "2", "a1y": "2"}.items():
        cluster.add(name, 1, {"zone": zone})
    assert cluster.place(ruled(2, IN_RACK, same_domain=frozenset(["zone"]))) == "a1x a1y"


def test_slices_whose_terms_read_their_rank_get_a_rack_each():
    others = term(RACK, own_keys=(("slice", Operator.NOT_IN),))
    plain = ruled(4, preferred("", (2, RACK)), anti_affinity=(others,))
    cluster = Racks("4 11")
    ranks = cluster.place(with_labels(plain, {}, (RankLabel("slice", step=2),))).split()
    assert sorted([ranks[:2], ranks[2:]]) == [["a0x", "a0x"], ["a1x", "a1y"]]
    assert cluster.infos["job"].admission.assignments[0].ranks == dict(enumerate(ranks))


def test_a_role_joins_one_rank_of_another():
    first = term(HOST, {"index": "0"})
    helper = pods(1, IN_RACK, name="helper", constraints=Constraints(affinity=(first,)))
    ranks = Racks("22").place(with_labels(pods(2, IN_RACK), {}, (INDEX,)), helper).split()
    assert ranks[2] == ranks[0]


def test_nodes_to_avoid_are_taken_only_if_there_is_no_other_domain():
    avoid = {"avoid_nodes": frozenset(["a0x"])}
    assert Racks("11 111").place(pods(2, IN_RACK), **avoid) == "a1x a1y"
    assert Racks("11 1").place(pods(2, IN_RACK), **avoid) == "a0x a0y"


def test_scores_and_closed_nodes_steer_the_choice():
    cluster = Racks("11 111 1111").submit("job", pods(2, IN_RACK))
    cache, info = cluster.scheduler.cache, cluster.infos["job"]
    cluster.finish("job")

    def nodes(scores=None):
        return list(assign_nodes(cache, info.gang, info.admission, scores).nodes)

    assert nodes({"a2z": 1, "a2u": 0.5}) == ["a2u", "a2z"]
    with cache.cluster.nodes.closing("a0y".__eq__):
        assert nodes() == ["a1x", "a1y"]


def test_a_preference_for_nodes_chooses_among_equally_few_domains():
    cluster = Racks("11 111").add("a0x", 1, taints=(SPOT,))
    assert cluster.place(pods(2, IN_RACK)) == "a1x a1y"


def test_only_the_foreign_pods_of_one_domain_give_way():
    cluster = Racks("11 11")
    for node, priority in {"a0x": -9, "a0y": 500, "a1x": -5}.items():
        cluster.pod(node, node, 1, foreign=True, priority=PodPriority(priority))
    assert cluster.place(pods(2, IN_RACK, priority=PodPriority(100))) == "a1x a1y"


def test_a_partial_admission_is_the_most_that_one_domain_holds():
    assert Racks("11 111").place(pods(5, IN_RACK, min_count=2)) == "a1x a1y a1z"


def test_a_topology_need_not_end_with_the_node():
    cluster = Racks("21 11", topology=Topology("net", (BLOCK, RACK)))
    assert cluster.place(pods(3, IN_RACK)) == "a0x a0x a0y"


def test_ten_thousand_slices_are_placed():
    cluster = Racks("")
    for n in range(200):
        cluster.node(f"n{n}", {"gpu": 100}, {BLOCK: "a", RACK: f"r{n // 10}"})
    ranks = cluster.place(pods(20_000, required(BLOCK, (2, HOST)))).split()
    assert len(ranks) == 20_000
    assert ranks[::2] == ranks[1::2]


@pytest.mark.parametrize(
    ("request_", "flavors", "expected"),
    [
        (IN_RACK, "plain blocks racks", "racks"),
        (preferred(RACK), "plain racks", "racks"),
        (preferred(RACK), "plain", "plain"),
        (preferred(), "plain blocks", "blocks"),
        (None, "racks plain", "plain"),
        (None, "racks", "racks"),
        (IN_RACK, "plain blocks", None),
        (required(BLOCK, (2, RACK)), "blocks", None),
    ],
)
def test_which_flavor_a_request_gets(request_, flavors, expected):
    known = Flavor("blocks", topology=Topology("b", (BLOCK,))), Flavor("racks", topology=TOPOLOGY)
    cluster = Racks("11", [queue("q", dict.fromkeys(flavors.split(), 9)), *known])
    cluster.submit("job", pods(2, request_))
    if expected:
        assert cluster.assigned("job") == [(expected, 2)]
    else:
        assert cluster.reason("job").code is WaitCode.NO_FLAVOR
        assert f"blocks has no topology with the level {RACK}" in cluster.reason("job").text


@pytest.mark.parametrize(("layout", "quota"), [("111 | 111", 1), ("11 | 111", 9)])
def test_a_group_moves_to_the_next_flavor_together(layout, quota):
    flavors = (Flavor(name, {BLOCK: name}, topology=TOPOLOGY) for name in "ab")
    cluster = Racks(layout, [queue("q", {"a": quota, "b": 9}), *flavors])
    cluster.submit("job", pods(1, TOGETHER, name="leader"), pods(2, TOGETHER))
    assert cluster.assigned("job") == [("b", 1), ("b", 2)]


NODES, NO_NODE = "waiting for room on the nodes: needs ", "no node can hold it: "


@pytest.mark.parametrize(
    ("roles", "text"),
    [
        ([pods(8, IN_RACK)], NODES + "8 pods in one rack; the best rack, a/r1, has room for 5"),
        (
            [pods(8, required(BLOCK, (4, HOST)))],
            NODES + "8 pods in one block, with each 4 in one hostname; the best block, a, has room"
            " for 4",
        ),
        (
            [pods(1, TOGETHER, 2, "leader"), pods(4, TOGETHER)],
            NODES + "5 pods of 2 roles in one rack",
        ),
        (
            [pods(9, IN_RACK)],
            NO_NODE + "it needs 9 pods in one rack, and the largest rack could hold 8 if empty",
        ),
        (
            [pods(5, preferred("", (5, HOST)))],
            NO_NODE + "it needs 5 pods with each 5 in one hostname, and the nodes could hold 0",
        ),
        (
            [pods(1, TOGETHER, 2, "leader"), pods(7, TOGETHER)],
            NO_NODE + "it needs 8 pods of 2 roles in one rack, and none could hold them all",
        ),
        ([pods(2**31, IN_RACK, 0)], NO_NODE + "it needs 2147483648 pods of 0 gpu, and"),
        (
            [pods(1, replace(IN_RACK, topology="gone"))],
            NO_NODE + f"the cluster has no topology with the level {RACK}",
        ),
    ],
)
def test_a_waiting_gang_names_the_level_that_is_short(roles, text):
    cluster = Racks("44 44").pod("a", "a0x", 3).pod("b", "a0y", 1).pod("c", "a1x", 3)
    assert cluster.submit("job", *roles).reason("job").text.startswith(text)


def test_a_gang_that_no_domain_could_hold_does_not_wait_for_quota_or_reserve_it():
    cluster = Racks("22 22", [queue("q", 6), Flavor("any", topology=TOPOLOGY)])
    cluster.submit("first", 2, run_time=60).submit("job", pods(5, IN_RACK))
    cluster.now += 10**6
    assert cluster.schedule().reason("job").code is WaitCode.NO_NODE
    assert cluster.place(pods(4, IN_RACK), name="later")


def test_a_waiting_gang_starts_when_a_domain_gains_room_or_a_node():
    cluster = Racks("11 1").pod("other", "a0x", 1).submit("job", pods(2, IN_RACK))
    assert cluster.ranks("job") == []
    assert cluster.end_pod("other").schedule().ranks("job") == ["a0x", "a0y"]
    cluster.node("bare", 1).submit("next", pods(2, IN_RACK))
    assert cluster.add("bare", 1, {BLOCK: "a", RACK: "r1"}).schedule().ranks("next")


def test_a_node_that_lacks_a_label_is_outside_the_topology():
    cluster = Racks("").node("bare", 8, {BLOCK: "a"}).submit("job", 1)
    assert "has every label of topology net" in cluster.reason("job").text


def running(layout, workers):
    cluster = Racks(layout).submit("job", workers, control=PodControl.MANAGED)
    cluster.before = cluster.ranks("job")
    return cluster


@pytest.mark.parametrize(
    ("layout", "request_", "lost", "spare", "expected"),
    [
        ("1111 11", IN_RACK, "a0y", "a0v", "a0u a0x a0v a0z"),
        ("1111 11", IN_RACK, "a0y", "a1z", None),
        ("1111 | 1", preferred(RACK), "a0y", "a1x", "a0u a0x a1x a0z"),
        ("11 11", required(BLOCK, (2, RACK)), "a1x", "a1z", "a0x a0y a1z a1y"),
        ("11 11", required(BLOCK, (2, RACK)), "a1x", "a0z", None),
        ("2 2", required(BLOCK, (2, RACK)), "a0x", "a2x", "a2x a2x a1x a1x"),
    ],
)
def test_a_new_node_takes_the_ranks_of_the_one_that_was_lost(
    layout, request_, lost, spare, expected
):
    cluster = running(layout, pods(4, request_))
    cluster.add(spare, cluster.gpus[lost]).cluster.set_node(lost, None)
    assert cluster.schedule().ranks("job") == (expected.split() if expected else cluster.before)
    assert cluster.scheduler.lost_nodes("job") == (None if expected else {lost})


def test_the_rank_that_moves_is_the_one_that_has_no_pod():
    cluster = running("3", pods(3, IN_RACK, by_rank=ByRank((INDEX,))))
    for rank in "02":
        cluster.pod(rank, "a0x", 1, job="job", role="main", labels={"index": rank})
    cluster.add("a0y", 1).add("a0x", 3, usable=False).schedule()
    assert cluster.ranks("job") == ["a0x", "a0y", "a0x"]


def test_a_gang_grows_in_its_domain_and_keeps_its_ranks():
    cluster = running("11 1", pods(4, IN_RACK, min_count=2))
    cluster.add("a1y", 8).add("a0u", 1).schedule()
    assert cluster.ranks("job") == ["a0x", "a0y", "a0u"]


def test_each_pod_gets_the_node_of_its_rank():
    (assignment,) = running("21", pods(3, IN_RACK)).infos["job"].admission.assignments
    shares = pod_assignments(assignment, assignment.nodes, (), {"c": 2, "?": None, "a": 0})
    assert {pod: [*each.nodes] for pod, each in shares.items()} == {
        "c": ["a0y"],
        "?": ["a0x"],
        "a": ["a0x"],
    }


def test_an_order_is_read_as_it_was_stored():
    order, nodes = order_of(["b", "b", "", "a", "b", ""]), ["a", "b"]
    assert render_order(order, nodes) == (1, 2, -1, 1, 0, 1, 1, 1)
    assert read_order(render_order(order, nodes), nodes) == order
    assert read_order((0, 2**40), nodes) == read_order((0, -1, 7), nodes) == ()
