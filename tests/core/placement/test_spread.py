"""Topology spread, preferences, and terms that read the labels of single pods."""

from collections import Counter

import pytest
from msgspec.structs import replace

from muster.core.model.admission import Pin
from muster.core.model.constraints import (
    HOSTNAME,
    Constraints,
    Operator,
    PodTerm,
    Selector,
    Spread,
    Taint,
    Toleration,
)
from muster.core.model.gang import PodControl
from muster.core.model.queues import Flavor
from muster.core.model.ranks import RankLabel
from muster.core.model.wait_reason import WaitCode
from muster.core.placement.ranks import MOST_PARTS, with_labels
from tests.core.harness import Cluster, queue, role

OURS = {"app": "job"}
SPOT = Taint("spot", effect="PreferNoSchedule")


def term(key, labels=OURS, **fields):
    return PodTerm(Selector.of(labels), key, frozenset(["ns"]), **fields)


def spread(count, key="zone", name="main", **fields):
    rules = Constraints(spread=(Spread(term(key), **fields),))
    return role(1, count, name, constraints=rules, labels=OURS)


def zones(parts=(), **gpus):
    """A node for each keyword, in the zone that its first letter names."""
    cluster = Cluster(parts=parts)
    for name, each in gpus.items():
        cluster.node(name, each, {"zone": name[0], "pool": "gpu" if each else "cpu"})
    return cluster


def is_pinned(cluster):
    return cluster.infos["job"].admission.assignments[0].pin is not Pin.NONE


@pytest.mark.parametrize(
    ("nodes", "wanted", "placed"),
    [
        ({"a0": 8, "b0": 8, "c0": 8}, spread(6), {"a0": 2, "b0": 2, "c0": 2}),
        ({"a0": 2, "a1": 8, "b0": 8}, spread(6), {"a0": 2, "a1": 1, "b0": 3}),
        ({"a0": 8, "b0": 9}, spread(4, max_skew=2), {"a0": 3, "b0": 1}),
        ({"a0": 8, "a1": 8}, spread(4, HOSTNAME), {"a0": 2, "a1": 2}),
        ({"a0": 8, "b0": 8}, spread(2, min_domains=3), {"a0": 1, "b0": 1}),
    ],
)
def test_a_spread_is_planned_and_pinned(nodes, wanted, placed):
    cluster = zones(**nodes).submit("job", wanted)
    assert (cluster.nodes_of("job"), is_pinned(cluster)) == (placed, True)


@pytest.mark.parametrize(
    ("nodes", "wanted", "text"),
    [
        ({"a0": 8, "b0": 1}, spread(8), "spread over zone (maxSkew 1) there is room for 3"),
        ({"a0": 8, "b0": 0}, spread(2), "there is room for 1"),
        ({"a0": 8, "b0": 8}, spread(3, min_domains=3), "minDomains 3) there is room for 2"),
        ({"a0": 8}, spread(1, "rack"), "spread over rack (maxSkew 1) there is room for 0"),
    ],
)
def test_a_spread_that_cannot_be_met_holds_nothing_and_preempts_nobody(nodes, wanted, text):
    cluster = zones(**nodes).submit("low", 1).submit("job", wanted, priority=1)
    assert (cluster.running, cluster.reason("job").code) == ({"low"}, WaitCode.NO_NODE)
    assert text in cluster.reason("job").text


def test_a_gang_preempts_if_another_of_its_roles_lets_it_meet_its_spread():
    helper = role({"cpu": 1}, name="helper", labels=OURS)
    cluster = Cluster().node("a0", 8, {"zone": "a"}).node("b0", 1, {"zone": "b"})
    assert cluster.submit("low", 8).submit("job", spread(4), helper, priority=1).evicted == {"low"}
    assert cluster.release().nodes_of("job") == {"a0": 3, "b0": 2}


def test_a_flavor_narrows_the_domains():
    parts = [queue("q", 4), Flavor("any", {"pool": "gpu"})]
    cluster = zones(parts, a0=8, b0=8, c0=0).submit("first", 1).submit("job", spread(4))
    assert cluster.reason("job").code is WaitCode.QUOTA
    assert cluster.finish("first").nodes_of("job") == {"a0": 2, "b0": 2}


@pytest.mark.parametrize(
    "change",
    [
        lambda cluster: cluster.end_pod("twin"),
        lambda cluster: cluster.pod("twin", "a0", {"cpu": 1}, labels=OURS, terminating=True),
        lambda cluster: cluster.pod("another", "b0", {"cpu": 1}, labels=OURS),
        lambda cluster: cluster.end_pod("filler"),
        lambda cluster: cluster.node("b0", 1, {"zone": "a"}),
    ],
)
def test_a_gang_that_waits_for_its_spread_is_tried_again(change):
    cluster = zones(a0=8, b0=1).pod("filler", "b0", 1).pod("twin", "a0", {"cpu": 1}, labels=OURS)
    assert "spread over zone" in cluster.submit("job", spread(1)).reason("job").text
    assert change(cluster).schedule().running == {"job"}


def test_a_victim_is_taken_in_the_zone_that_the_spread_needs():
    cluster = zones(a0=2, b0=9).submit("in-a", 2).submit("in-b", 1)
    assert cluster.submit("job", spread(4), priority=1).evicted == {"in-a"}


@pytest.mark.parametrize(
    ("nodes", "control", "pin"),
    [
        (["a0", "a1", "b0", "b1"], PodControl.SUSPENDED, True),
        (["a0", "b0"], PodControl.SUSPENDED, False),
        (["a0", "b0"], PodControl.MANAGED, True),
    ],
)
def test_min_domains_pins_others_pods_only_where_that_binds(nodes, control, pin):
    cluster = zones(**dict.fromkeys(nodes, 8))
    cluster.submit("job", spread(4, min_domains=2), control=control)
    assert (cluster.nodes_of("job"), is_pinned(cluster)) == (
        dict.fromkeys(nodes, 4 // len(nodes)),
        pin,
    )


def prefers(zone, weight=1):
    return (Selector.of({"zone": zone}), weight)


@pytest.mark.parametrize(
    ("rules", "count", "placed"),
    [
        ({}, 2, {"b0": 2}),
        ({}, 8, {"b0": 3, "c0": 4, "a0": 1}),
        ({"tolerations": (Toleration("spot"),)}, 2, {"a0": 2}),
        ({"preferred_nodes": (prefers("c"),)}, 5, {"c0": 4, "b0": 1}),
        ({"preferred_nodes": (prefers("b"), prefers("c", 2))}, 1, {"c0": 1}),
        ({"preferred_nodes": (prefers("a", 100),)}, 1, {"b0": 1}),
        ({"preferred_pods": ((term("zone", {"app": "db"}), 1),)}, 2, {"c0": 2}),
        ({"preferred_pods": ((term(HOSTNAME), -1),)}, 4, {"b0": 2, "c0": 2}),
        ({"preferred_pods": ((term("zone"), -1),)}, 9, {"a0": 2, "b0": 3, "c0": 4}),
    ],
)
def test_a_preference_holds_where_there_is_room(rules, count, placed):
    cluster = zones(b0=3, c0=4).node("a0", 2, {"zone": "a"}, taints=(SPOT,))
    cluster.pod("db", "c0", {"cpu": 1}, labels={"app": "db"})
    cluster.submit("job", role(1, count, constraints=Constraints(**rules), labels=OURS))
    assert cluster.nodes_of("job") == placed


def test_a_preference_does_not_keep_a_gang_waiting():
    rules = Constraints(preferred_nodes=(prefers("b"),))
    cluster = zones(a0=3, b0=4).submit("job", role(3, constraints=rules), role(2, 2, "small"))
    assert cluster.nodes_of("job") == {"a0": 1, "b0": 2}


def ranked(name, count, *labels, **rules):
    plain = role(1, count, name, constraints=Constraints(**rules))
    return with_labels(plain, {"role": name}, labels or (RankLabel("index"),))


def ranks_of(cluster):
    return {each.role: each.ranks for each in cluster.infos["job"].admission.assignments}


def beside_its_server(count):
    same_index = term(HOSTNAME, {"role": "server"}, own_keys=(("index", Operator.IN),))
    return ranked("server", count), ranked("client", count, affinity=(same_index,))


def test_pods_of_the_same_index_are_planned_together():
    ranks = ranks_of(Cluster(2, 2, 2).submit("job", *beside_its_server(3)))
    assert ranks["client"] == ranks["server"]
    assert sorted(ranks["client"].values()) == ["n0", "n1", "n2"]


def test_a_label_that_only_the_first_pod_has_is_planned_with():
    alone = (term(HOSTNAME, {"job-role": "master"}),)
    workers = ranked("worker", 4, RankLabel("job-role", of_first="master"), anti_affinity=alone)
    assert Cluster(2, 2).submit("job", workers).running == set()
    ranks = ranks_of(Cluster(3, 4).submit("job", workers))["worker"]
    assert Counter(ranks.values())[ranks[0]] == 1


def test_another_pods_anti_affinity_reads_a_rank_label():
    rules = Constraints(anti_affinity=(term(HOSTNAME, {"index": "1"}),))
    cluster = Cluster(3, 4).pod("picky", "n0", {"cpu": 1}, constraints=rules)
    assert ranks_of(cluster.submit("job", ranked("w", 3))) == {"w": {0: "n0", 1: "n1", 2: "n0"}}


def test_a_repair_plans_for_the_ranks_that_lost_their_node():
    cluster = Cluster(2, 2, 2).submit("job", *beside_its_server(3), control=PodControl.MANAGED)
    before = ranks_of(cluster)["client"]
    cluster.node(before[1], 2, usable=False).node("spare", 2).schedule()
    assert ranks_of(cluster) == dict.fromkeys(("server", "client"), before | {1: "spare"})


def test_too_many_ranks_to_tell_apart_are_left_to_kube_scheduler():
    cluster = Cluster(*[100] * 3).submit("job", *beside_its_server(MOST_PARTS // 2 + 1))
    assert not is_pinned(cluster)


def test_a_gang_whose_terms_read_no_rank_label_stores_no_ranks():
    plain = replace(ranked("w", 2, anti_affinity=(term(HOSTNAME, {"role": "w"}),)), name="main")
    assert ranks_of(Cluster(2, 2).submit("job", plain)) == {"main": {}}
