"""A running job's next pod gets a node that suits it as the cluster is now."""

import math

import pytest
from msgspec.structs import replace

from muster.core.model.constraints import HOSTNAME, Constraints, HostPort, Spread
from muster.core.model.gang import PodControl
from muster.core.scheduler.refused_nodes import REMEMBERED_FOR
from muster.core.workload.admitted import UNSCHEDULABLE_AFTER, move_refused_at
from muster.core.workload.info import Readiness
from muster.core.workload.observed import Observed, PodSummary
from tests.core.harness import role
from tests.core.placement.test_spread import OURS, SPOT, term, zones

CACHE = {"app": "cache"}
REPELS = {"constraints": Constraints(anti_affinity=(term(HOSTNAME),))}
PORT = Constraints(ports=(HostPort(80),))
SPREAD = Constraints(spread=(Spread(term("zone")),))
CONTROLS = [PodControl.GATED, PodControl.MANAGED]


def run(cluster, count, rules=None, control=PodControl.GATED, least=1):
    pods = role(1, count, constraints=rules or Constraints(), labels=OURS, min_count=least)
    cluster.submit("job", pods, control=control).bind("job")
    cluster.write(cluster.infos["job"], readiness=Readiness.READY)
    return cluster.schedule()


def end_one(cluster, node):
    ours = (uid for uid, pod in cluster.pods.items() if (pod.job, pod.node) == ("job", node))
    return cluster.end_pod(next(ours)).schedule()


@pytest.mark.parametrize("control", CONTROLS)
@pytest.mark.parametrize("comes_first", [True, False])
@pytest.mark.parametrize(
    ("rules", "other", "before", "after"),
    [
        (None, REPELS, {"a0": 2}, {"a0": 1, "b0": 1}),
        (
            Constraints(anti_affinity=(term("zone", CACHE),)),
            {"labels": CACHE},
            {"a0": 2},
            {"a0": 1, "b0": 1},
        ),
        (PORT, {"constraints": PORT}, {"a0": 1}, {"b0": 1}),
    ],
)
def test_only_the_next_pod_avoids_a_newcomer(rules, other, before, after, comes_first, control):
    cluster = run(zones(a0=2, b0=4), before["a0"], rules, control, least=None)
    if not comes_first:
        end_one(cluster, "a0")
    assert cluster.nodes_of("job") == before
    cluster.pod("other", "a0", {"cpu": 1}, **other).schedule()
    if comes_first:
        end_one(cluster, "a0")
    assert (cluster.nodes_of("job"), cluster.scheduler.lost_nodes("job")) == (after, None)


def test_the_next_pod_follows_the_pod_that_it_has_affinity_to():
    cluster = zones(a0=2, b0=4).pod("cache", "a0", {"cpu": 1}, labels=CACHE)
    run(cluster, 2, Constraints(affinity=(term("zone", CACHE),)))
    cluster.end_pod("cache").pod("cache", "b0", {"cpu": 1}, labels=CACHE).schedule()
    assert end_one(cluster, "a0").nodes_of("job") == {"a0": 1, "b0": 1}


def test_a_gang_with_no_other_node_reports_this_one_while_it_is_ruled_out():
    cluster = run(zones(a0=2), 2, least=None).pod("other", "a0", {"cpu": 1}, **REPELS)
    assert end_one(cluster, "a0").scheduler.lost_nodes("job") == {"a0"}
    assert cluster.end_pod("other").schedule().scheduler.lost_nodes("job") is None


def test_a_sweep_keeps_its_spread_while_a_zone_is_cordoned():
    cluster, labels = run(zones(a0=8, b0=8), 8, SPREAD), {"zone": "b", "pool": "gpu"}
    cluster.node("b0", 8, labels, usable=False).end_pods(node="b0").schedule()
    assert cluster.end_pods(node="a0").schedule().nodes_of("job") == {"a0": 1}
    assert cluster.node("b0", 8, labels).schedule().nodes_of("job") == {"a0": 4, "b0": 4}


def test_the_next_pod_leaves_a_spot_node_when_another_has_room():
    cluster = zones(a0=1).node("spot", 2, taints=(SPOT,)).pod("other", "a0", 1)
    admission = run(cluster, 2).infos["job"].admission
    assert end_one(cluster, "spot").infos["job"].admission is admission
    # A pod may be pinned to that vacancy by now.
    assert cluster.end_pod("other").schedule().infos["job"].admission is admission
    assert end_one(cluster.bind("job"), "spot").nodes_of("job") == {"spot": 1, "a0": 1}


@pytest.mark.parametrize("control", CONTROLS)
@pytest.mark.parametrize(
    "rules",
    [
        None,
        PORT,
        SPREAD,
        Constraints(spread=(Spread(term("zone")), Spread(term(HOSTNAME)))),
        Constraints(affinity=(term("zone"),)),
        Constraints(anti_affinity=(term(HOSTNAME),)),
    ],
)
def test_pods_that_end_in_an_unchanged_cluster_cost_no_admission(rules, control):
    cluster = run(zones(a0=2, a1=2, b0=2, b1=2), 4, rules, control, least=None)
    admission = cluster.infos["job"].admission
    for uid in list(cluster.pods):
        assert cluster.end_pod(uid).schedule().infos["job"].admission is admission
        assert cluster.scheduler.lost_nodes("job") is None


@pytest.mark.parametrize(("least", "at_last"), [(1, {"a0": 1}), (None, {"a0": 1, "c0": 1})])
def test_a_refused_pod_alone_is_tried_on_three_nodes(least, at_last):
    cluster = end_one(run(zones(a0=2, b0=3, c0=4, d0=5), 2, least=least), "a0")
    for node, after in {"a0": {"a0": 1, "b0": 1}, "b0": {"a0": 1, "c0": 1}, "c0": at_last}.items():
        cluster.scheduler.mark_refused("job", frozenset([node]), cluster.now)
        assert cluster.schedule().nodes_of("job") == after
        assert cluster.scheduler.lost_nodes("job") is None
    assert cluster.scheduler.due_at() <= cluster.now + REMEMBERED_FOR
    cluster.now += REMEMBERED_FOR
    assert sum(cluster.schedule().nodes_of("job").values()) == 2


@pytest.mark.parametrize(
    ("readiness", "stalled_since", "due"),
    [
        (Readiness.RECOVERING, 50.0, 10.0 + UNSCHEDULABLE_AFTER),
        (Readiness.RECOVERING, None, math.inf),  # it awaits its victims, or a volume
        (Readiness.STARTING, 50.0, math.inf),
    ],
)
def test_when_a_refused_pod_is_moved(readiness, stalled_since, due):
    info = replace(run(zones(a0=2), 2).infos["job"], readiness=readiness)
    pods = PodSummary(unbound_since=10.0, unschedulable_since=stalled_since)
    assert move_refused_at(Observed(info, pods=pods)) == due
