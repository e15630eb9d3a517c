"""Admission looks at nodes, and at ResourceQuotas."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from muster.core import reasons
from muster.core.model.admission import Pin
from muster.core.model.constraints import (
    HOSTNAME,
    Constraints,
    HostPort,
    Operator,
    PodTerm,
    Requirement,
    Selector,
    Taint,
    Toleration,
)
from muster.core.model.gang import PodControl, QuotaUsage
from muster.core.model.queues import Flavor, Preemption, PreemptionPolicy, ResourceGroup
from muster.core.model.resources import ONE, Resources
from muster.core.model.wait_reason import WaitCode
from muster.core.placement.resource_quota import NamespaceQuota
from muster.core.scheduler.errors import SchedulingError
from tests.core.harness import Cluster, SchedulerHarness, queue, role

LOWER = Preemption(PreemptionPolicy.LOWER_PRIORITY)


def term(key, app):
    return (PodTerm(Selector.of({"app": app}), key, frozenset(["ns"])),)


@pytest.mark.parametrize("gpus", [1, 4, 99])
def test_many_roles_of_one_pod_fill_what_room_there_is(gpus):
    roles = (role(1, name=f"t{n}", min_count=int(n == 0)) for n in range(100))
    cluster = Cluster(gpus).submit("job", *roles, control=PodControl.MANAGED)
    assert cluster.nodes_of("job") == {"n0": gpus}


def test_small_jobs_are_packed_so_that_a_whole_node_stays_free():
    cluster = Cluster(4, 4)
    for n in range(4):
        cluster.submit(f"small{n}", 1)
    assert cluster.submit("large", 4).nodes_of("large") == {"n1": 1}


def test_a_pod_without_gpus_keeps_off_the_nodes_that_have_them():
    cluster = Cluster({"a/gpu": 8, "cpu": 8}, {"cpu": 64})
    assert cluster.submit("job", {"cpu": 4}).nodes_of("job") == {"n1": 1}


@pytest.mark.parametrize(
    ("nodes", "roles", "wait", "text"),
    [
        ((), [role(1)], WaitCode.NO_NODE, "the cluster has no nodes"),
        ((4, 4), [role(8)], WaitCode.NO_NODE, "needs 8 gpu on one node, and the largest has 4"),
        ((3, 3), [role(2, 3)], WaitCode.NO_NODE, "could hold 2 if empty"),
        (({"gpu": 4, "pods": 2},), [role(1, 3)], WaitCode.NO_NODE, "could hold 2 if empty"),
        (
            (4,),
            [role(1, constraints=Constraints((Selector.of({"a": "b"}),)))],
            WaitCode.NO_NODE,
            "none matches its flavor, node selector",
        ),
        ((4, 1), [role(3), role(2, name="other")], WaitCode.NODES, "1 pod of 2 gpu"),
    ],
)
def test_a_gang_with_no_room_holds_nothing_and_is_told_why(nodes, roles, wait, text):
    cluster = Cluster(*nodes).submit("job", *roles)
    assert (cluster.reason("job").code, cluster.running) == (wait, set())
    assert text in cluster.reason("job").text
    assert not any(node_info.pods for node_info in cluster.cluster.nodes.by_name.values())


def test_other_pods_count_and_their_end_lets_a_gang_in():
    cluster = Cluster(4, 4).pod("other", "n0", 1).submit("job", role(4, 2))
    assert cluster.reason("job").code is WaitCode.NODES
    assert cluster.end_pod("other").schedule().nodes_of("job") == {"n0": 1, "n1": 1}


@pytest.mark.parametrize(
    ("node", "constraints", "fits"),
    [
        ({"usable": False}, Constraints(), False),
        ({"taints": (Taint("spot"),)}, Constraints(), False),
        (
            {"taints": (Taint("spot", "yes"),)},
            Constraints(tolerations=(Toleration("spot", "yes"),)),
            True,
        ),
        (
            {"taints": (Taint("spot", "yes"),)},
            Constraints(tolerations=(Toleration("spot", "no"),)),
            False,
        ),
        (
            {"labels": {"gen": "4"}},
            Constraints((Selector((Requirement("gen", Operator.GREATER, frozenset("3")),)),)),
            True,
        ),
        (
            {"labels": {"gen": "x"}},
            Constraints((Selector((Requirement("gen", Operator.GREATER, frozenset("3")),)),)),
            False,
        ),
    ],
)
def test_what_keeps_a_pod_off_a_node(node, constraints, fits):
    cluster = Cluster().node("n", 4, **node).submit("job", role(1, constraints=constraints))
    assert bool(cluster.running) == fits


@pytest.mark.parametrize(
    ("constraints", "neighbour", "count", "nodes"),
    [
        (Constraints(anti_affinity=term(HOSTNAME, "job")), {}, 3, {"a0": 1, "a1": 1, "b0": 1}),
        (Constraints(anti_affinity=term("zone", "job")), {}, 3, None),
        (Constraints(anti_affinity=term("zone", "db")), {}, 2, {"b0": 2}),
        (Constraints(affinity=term(HOSTNAME, "db")), {}, 2, {"a0": 2}),
        (Constraints(affinity=term(HOSTNAME, "db")), {}, 3, None),
        (Constraints(affinity=term("zone", "absent")), {}, 1, None),
        (Constraints(affinity=term("zone", "job")), {}, 5, {"b0": 5}),
        (Constraints(), {"anti_affinity": term("zone", "job")}, 1, {"b0": 1}),
        (
            Constraints(ports=(HostPort(80),)),
            {"ports": (HostPort(80, address="::1"),)},
            2,
            {"a1": 1, "b0": 1},
        ),
        (Constraints(ports=(HostPort(80, "UDP"),)), {"ports": (HostPort(80),)}, 1, {"a0": 1}),
    ],
)
def test_pod_affinity_and_host_ports(constraints, neighbour, count, nodes):
    cluster = Cluster()
    for name, gpus in (("a0", 2), ("a1", 2), ("b0", 8)):
        cluster.node(name, gpus, {"zone": name[0]})
    cluster.pod("db", "a0", {"cpu": 1}, labels={"app": "db"}, constraints=Constraints(**neighbour))
    cluster.submit("job", role(1, count, constraints=constraints, labels={"app": "job"}))
    assert (cluster.nodes_of("job") if cluster.running else None) == nodes


def test_a_gang_that_anti_affinity_excludes_does_not_block_others_of_its_size():
    cluster = Cluster(1).submit("first", 1)
    cluster.submit("repelled", role(1, labels={"app": "x"}))
    cluster.submit("welcome", role(1, labels={"app": "y"}))
    no_x = Constraints(anti_affinity=term(HOSTNAME, "x"))
    cluster.pod("picky", "n0", {"cpu": 1}, constraints=no_x)
    assert cluster.finish("first").running == {"welcome"}


@pytest.fixture
def two_pools():
    flavors = [Flavor(name, {"pool": name}) for name in "ab"]
    cluster = Cluster(parts=[queue("q", {"a": 9, "b": 9}, preemption=LOWER), *flavors])
    return cluster.node("a", 2, {"pool": "a"}).node("b", 2, {"pool": "b"})


def test_a_flavor_whose_nodes_are_full_is_passed_over(two_pools):
    two_pools.submit("low", 2).submit("high", 2, priority=1)
    assert (two_pools.assigned("high"), two_pools.evictions) == ([("b", 1)], [])
    assert two_pools.submit("urgent", 2, priority=2).evicted == {"low"}


def test_a_gang_waits_for_quota_on_one_flavor_when_the_other_has_no_nodes():
    flavors = [Flavor(name, {"pool": name}) for name in "ab"]
    cluster = Cluster(parts=[queue("q", {"a": 2, "b": 9}), *flavors]).node("a", 8, {"pool": "a"})
    assert cluster.submit("first", 2).submit("next", 2).reason("next").code is WaitCode.QUOTA
    assert cluster.submit("large", 4).reason("large").code is WaitCode.NO_NODE
    assert cluster.finish("first").running == {"next"}


def test_an_autoscaled_flavor_is_admitted_on_quota_alone():
    cluster = Cluster(parts=[queue("q", 4), Flavor("any", autoscaled=True)]).submit("job", 4)
    assert cluster.nodes_of("job") == {}
    assert Cluster(quota_only=True).submit("job", 4).running == {"job"}


def test_victims_are_those_that_free_a_node():
    cluster = Cluster(4, 4).submit("a", 2).submit("b", 2).pod("fixed", "n1", 2).submit("newest", 2)
    for name in ("a", "b", "newest"):
        cluster.bind(name)
    assert cluster.submit("urgent", 4, priority=1).evicted == {"a", "b"}
    assert cluster.end_pods(job="a").release("a").submit("sneak", 1).running == {"newest"}
    assert cluster.end_pods(job="b").release("b").nodes_of("urgent") == {"n0": 1}


def test_nobody_is_preempted_for_a_gang_that_would_find_no_node():
    cluster = Cluster(4, parts=[queue("q", 4, preemption=LOWER)])
    cluster.pod("fixed", "n0", 1).submit("low", 2)
    assert cluster.submit("urgent", 4, priority=1).evictions == []


def cpus(count, pods=1, name="main", **usage):
    counted = QuotaUsage(Resources({"cpu": count * ONE}), **usage)
    return role({"cpu": count}, pods, name, quota_usage=counted)


def allow(cluster, hard, used=0, **fields):
    amounts = (Resources({"cpu": n * ONE}) for n in (hard, used))
    cluster.cluster.set_resource_quota("ns", "compute", NamespaceQuota(*amounts, **fields))
    return cluster.schedule()


def test_a_resource_quota_must_have_room_for_the_whole_gang():
    cluster = allow(Cluster(0), hard=5, used=2)
    for name in ("first", "rival"):
        cluster.submit(name, cpus(1, name="master"), cpus(2, 2))
    assert cluster.reason("first").text == "ResourceQuota compute is short by 2 cpu"
    assert allow(cluster, hard=5).running == {"first"}
    # Its pods are seen before the quota's status counts them.
    assert cluster.bind("first").reason("rival").text == "ResourceQuota compute is short by 5 cpu"


@pytest.mark.parametrize("quota_only", [False, True])
def test_an_elastic_gang_gives_back_the_pods_that_a_resource_quota_refuses(quota_only):
    cluster = allow(Cluster(0, quota_only=quota_only), hard=4)
    cluster.submit("job", replace(cpus(1, 4), min_count=1), control=PodControl.MANAGED)
    # What is reported as used may be its own pods, which are yet to be seen.
    assert allow(cluster, hard=4, used=2).assigned("job") == [("", 4)]
    cluster.pod("stranger", "", {"cpu": 2}, quota_usage=cpus(2).quota_usage)
    assert cluster.schedule().assigned("job") == [("", 2)]
    assert allow(cluster.end_pod("stranger"), hard=4).assigned("job") == [("", 4)]


def test_a_resource_quota_applies_within_its_scope():
    cluster = allow(Cluster(0), hard=1, scope=Selector.of({"PriorityClass": "high"}))
    cluster.submit("in", cpus(2, scopes=frozenset([("PriorityClass", "high")])))
    cluster.submit("out", cpus(2))
    assert cluster.running == {"out"}


def test_pods_that_land_unevenly_are_counted_where_they_are():
    cluster = Cluster(3, 3).submit("job", role(1, 4))
    assert cluster.nodes_of("job") == {"n0": 3, "n1": 1}
    for n, node in enumerate(["n0", "n0", "n1", "n1"]):
        cluster.pod(f"pod{n}", node, 1, job="job", role="main")
    assert cluster.submit("next", role(1, 2)).nodes_of("next") == {"n0": 1, "n1": 1}


def test_a_gang_loses_a_node_whose_room_is_taken_and_can_avoid_it_next_time():
    cluster = Cluster(2, 2, 2).submit("job", 2)
    assert cluster.scheduler.lost_nodes("job") is None
    assert cluster.pod("thief", "n0", 1).schedule().scheduler.lost_nodes("job") == {"n0"}
    cluster.submit("again", 1, avoid_nodes=frozenset(["n0", "n1"]))
    assert cluster.nodes_of("again") == {"n2": 1}
    cluster.submit("unpinned", 1, unpinned=True)
    assert cluster.infos["unpinned"].admission.assignments[0].pin is Pin.NONE


def test_a_drained_gang_is_repaired_before_a_waiting_one_is_served():
    cluster = Cluster(2, 2, 2).pod("other", "n2", 2)
    cluster.submit("gang", role(2, 2), control=PodControl.MANAGED).bind("gang")
    cluster.submit("waiting", 2, priority=0)
    cluster.node("n0", 2, usable=False).end_pods(node="n0").end_pod("other").schedule()
    assert (cluster.nodes_of("gang"), cluster.running) == ({"n1": 1, "n2": 1}, {"gang"})


@pytest.mark.parametrize(("least", "nodes"), [(None, None), (1, {"n1": 1})])
def test_a_gang_that_cannot_be_repaired_shrinks_or_reports_its_lost_nodes(least, nodes):
    cluster = Cluster(2, 2)
    cluster.submit("gang", role(2, 2, min_count=least), control=PodControl.MANAGED).bind("gang")
    cluster.node("n0", 2, usable=False).end_pods(node="n0").schedule()
    if nodes:
        assert (cluster.nodes_of("gang"), cluster.scheduler.lost_nodes("gang")) == (nodes, None)
        assert cluster.node("n0", 2).schedule().nodes_of("gang") == {"n0": 1, "n1": 1}
    else:
        assert cluster.scheduler.lost_nodes("gang") == {"n0"}


def test_pods_above_the_minimum_come_last_and_preempt_nobody():
    cluster = Cluster(4).submit("low", 2)
    cluster.submit("elastic", role(1, 4, min_count=1), control=PodControl.MANAGED, priority=1)
    assert (cluster.nodes_of("elastic"), cluster.evictions) == ({"n0": 2}, [])
    cluster.submit("waiting", 1).finish("low")
    assert (cluster.nodes_of("elastic"), cluster.running) == ({"n0": 3}, {"elastic", "waiting"})


def test_an_assumed_pod_moves_off_a_node_that_has_failed_the_gang():
    cluster = Cluster(2, 2).submit("gang", 2, control=PodControl.MANAGED)
    info = cluster.infos["gang"]
    cluster.write(info, gang=replace(info.gang, avoid_nodes=frozenset(["n0"])))
    assert cluster.schedule().nodes_of("gang") == {"n1": 1}


@pytest.mark.parametrize("seed", range(150))
def test_no_node_is_ever_assigned_twice_and_nothing_is_left_behind(seed):
    rng, sizes = random.Random(seed), {f"n{n}": 2 + n for n in range(4)}
    cluster = Cluster(*sizes.values(), parts=[queue("q", 12, preemption=LOWER)])
    for n in range(50):
        event, node = rng.random(), rng.choice(sorted(sizes))
        name = rng.choice(sorted(cluster.infos) or [None])
        can_bind = name in cluster.running and cluster.scheduler.lost_nodes(name) is None
        if event < 0.35:
            count = rng.randint(1, 4)
            wanted = role(rng.randint(1, 3), count, min_count=rng.choice([None, 1]))
            cluster.submit(
                f"job{n}",
                wanted,
                priority=rng.randrange(3),
                control=PodControl.MANAGED if rng.random() < 0.5 else PodControl.SUSPENDED,
            )
        elif event < 0.55 and can_bind:
            cluster.bind(name)
        elif event < 0.7 and name:
            cluster.end_pods(job=name).finish(name)
        elif event < 0.85 and name in cluster.evicted:
            cluster.end_pods(job=name).release(name)
        elif event > 0.9:
            cluster.node(node, sizes[node], usable=rng.random() < 0.5)
            cluster.end_pods(node=node).schedule()
        assigned = Counter()
        for info in (r for r in cluster.infos.values() if r.admission):
            (assignment,), (only,) = info.admission.assignments, info.gang.roles
            assert sum(assignment.nodes.values()) == assignment.count >= only.minimum
            assigned.update(Resources(assignment.nodes) * (only.requests["gpu"] // ONE))
        assert all(assigned[node] <= size for node, size in sizes.items())
        assert assigned.total() <= 12
    for name in sorted(cluster.infos):
        cluster.end_pods(job=name).finish(name)
    nodes = cluster.cluster.nodes.by_name
    assert {name: node.free["gpu"] // ONE for name, node in nodes.items()} == sizes


def on(**labels):
    return Constraints((Selector.of(labels),))


def test_every_combination_of_two_groups_flavors_is_tried_on_the_nodes():
    quotas = {"spot": {"cpu": 9}, "steady": {"cpu": 9}, "a100": {"gpu": 9}, "h100": {"gpu": 9}}
    groups = (
        ResourceGroup(("cpu",), ("spot", "steady")),
        ResourceGroup(("gpu",), ("a100", "h100")),
    )
    flavors = [Flavor(name, {next(iter(quota)): name}) for name, quota in quotas.items()]
    cluster = Cluster(parts=[replace(queue("q", quotas), groups=groups), *flavors])
    cluster.node("n", 1, {"cpu": "steady", "gpu": "a100"}).submit("job", {"cpu": 1, "gpu": 1})
    assert cluster.assigned("job") == [("a100+steady", 1)]


def test_a_preemptor_does_not_take_the_node_that_is_held_for_another():
    cluster = Cluster().node("n0", 4, {"zone": "0"}).node("n1", 4, {"zone": "1"})
    cluster.submit("v", role(4, constraints=on(zone="0"))).bind("v")
    for name in "ab":
        cluster.submit(name, role(2, constraints=on(zone="1")), priority=1).bind(name)
    cluster.submit("whole", role(4, constraints=on(zone="1")), priority=5)
    cluster.submit("half", 2, priority=5)
    for name in "avb":
        cluster.end_pods(job=name).release(name)
    assert (cluster.nodes_of("whole"), cluster.nodes_of("half")) == ({"n1": 1}, {"n0": 1})
    assert cluster.infos["whole"].admission.preempted


def test_a_gang_that_its_own_anti_affinity_rules_out_preempts_nobody():
    apart = role(
        1, 3, constraints=Constraints(anti_affinity=term(HOSTNAME, "job")), labels={"app": "job"}
    )
    cluster = Cluster(2, 2).submit("low", role(2, 2)).submit("job", apart, priority=1)
    assert cluster.reason("job").code is WaitCode.NO_NODE
    assert "there is room for 2" in cluster.reason("job").text


def test_a_plentiful_vendor_resource_does_not_spoil_the_packing_of_gpus():
    cluster = Cluster({"a/gpu": 8}, {"a/gpu": 8, "a/licence": 10_000})
    cluster.pod("other", "n1", {"a/gpu": 7})
    assert cluster.submit("job", {"a/gpu": 1}).nodes_of("job") == {"n1": 1}


def test_room_that_a_gangs_pods_pass_over_goes_to_one_that_waits():
    cluster = Cluster().node("n0", 2, {"zone": "0"}).node("n1", 4).submit("gang", role(1, 4))
    cluster.submit("waiting", role(1, constraints=on(zone="0")))
    for n, node in enumerate(["n0", "n1", "n1", "n1"]):
        cluster.pod(f"pod{n}", node, 1, job="gang", role="main").schedule()
    assert cluster.running == {"gang", "waiting"}


def test_a_gang_without_requests_follows_its_queues_autoscaled_flavor():
    cluster = Cluster(parts=[queue("q", 9), Flavor("any", autoscaled=True)])
    assert cluster.submit("job", {}).running == {"job"}


def test_two_workloads_for_one_job_share_no_pods():
    cluster = Cluster(4).submit("job", 2).bind("job")
    SchedulerHarness.enqueue(cluster, "copy", "q", 2, job="job")
    assert cluster.schedule().submit("urgent", 4, priority=1).evicted == {"job"}


def test_a_fault_in_a_decision_names_its_gang():
    cluster = Cluster(4)
    cluster.enqueue("odd", role(1, constraints=Constraints(node_terms=None)))
    with pytest.raises(SchedulingError) as fault:
        cluster.schedule()
    assert fault.value.uid == "odd"


@pytest.mark.parametrize("cpu_quota", [{"cpu": 1000}, {}], ids=["counted", "free of quota"])
def test_one_victim_gives_the_quota_and_another_the_room_on_the_node(cpu_quota):
    policy = Preemption(PreemptionPolicy.LOWER_PRIORITY)
    team = queue("q", {"any": {"gpu": 8, **cpu_quota}}, preemption=policy, open_ended=True)
    env = Cluster({"gpu": 8, "cpu": 16}, parts=[team])
    env.submit("cards", {"cpu": 2, "gpu": 8}).submit("cores", {"cpu": 10})
    env.submit("tiny", {"cpu": 1}).submit("urgent", {"cpu": 12, "gpu": 8}, priority=9)
    assert env.evicted == {"cards", "cores"}
    assert env.release().running == {"tiny", "urgent"}


def test_an_affinity_that_matches_no_pod_is_not_called_a_lack_of_room():
    cluster, near = Cluster(1, 1), Constraints(affinity=term(HOSTNAME, "db"))
    reason = cluster.submit("job", role(1, constraints=near)).reason("job")
    assert "its required pod affinity (on app) matches no pod" in reason.text
    reason = cluster.pod("db", "n0", 1, labels={"app": "db"}).schedule().reason("job")
    assert reason.text.endswith("needs 1 pod of 1 gpu, with its pod affinity")
    assert cluster.pod("db2", "n1", {"cpu": 1}, labels={"app": "db"}).schedule().running == {"job"}


def test_nodes_that_a_cordon_or_a_taint_keeps_from_a_job_are_counted():
    cluster, cordon = Cluster(2), Taint("node.kubernetes.io/unschedulable")
    cluster.node("cordoned", 2, usable=False, taints=(cordon,))
    cluster.node("spot", 2, taints=(Taint("spot", "yes"),))
    cluster.node("too-small", 1, usable=False)
    reason = cluster.submit("job", role(2, 2)).reason("job")
    counted = (
        "1 cordoned or not ready; 1 with the taint spot=yes:NoSchedule, which it does not tolerate"
    )
    assert reason.text.endswith(counted)
    assert reasons.no_node_ever(reason.text).code is WaitCode.NO_NODE

    never = cluster.submit("wide", role(4)).reason("wide")
    assert "cordoned" not in never.text
    assert reasons.no_node_ever(never.text).code is WaitCode.TOO_LARGE
