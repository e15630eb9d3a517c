"""Gangs that wait for an autoscaler, as the scheduler sees them."""

import random

import pytest
from msgspec.structs import replace

from muster.core.model.admission import EvictionReason, Pin
from muster.core.model.constraints import NODE_NAME, Constraints, Selector, Taint, Toleration
from muster.core.model.gang import PodControl
from muster.core.model.node_pools import NodePool
from muster.core.model.queues import Flavor, LocalQueue, Preemption, PreemptionPolicy, Timing
from muster.core.model.resources import ONE, FlavorResource, Resources
from muster.core.model.wait_reason import WaitCode
from muster.core.nomination import new_nodes
from muster.core.scheduler import scale_up
from muster.core.scheduler.scale_up import UnboundPod
from muster.integrations.volcano.names import FLAVOR
from tests.core.harness import Cluster, SchedulerHarness, queue, role
from tests.integrations.volcano import test_queues as volcano

POOL = NodePool("ca", "gpus")
FULL = replace(POOL, obstacle="at its maximum size")
BY_PRIORITY = Preemption(PreemptionPolicy.LOWER_PRIORITY)
MANAGED = {"control": PodControl.MANAGED}


def awaiting(cluster):
    return {name for name in cluster.running if cluster.infos[name].admission.awaits_nodes}


def deadline(cluster, name, refusals, role="main"):
    pods = [UnboundPod(role, cluster.now, refusals)]
    return scale_up.deadline(cluster.scheduler.cache, name, pods, 900, cluster.now)


def refuse(cluster, name, role="main"):
    _, eviction = deadline(cluster, name, {"ca": "no"}, role)
    stored = {"evicted": eviction.reason, "scale_up_refusal": eviction.scale_up_refusal}
    cluster.write(cluster.infos[name], **stored)
    return cluster.end_pods(job=name).release(name)


def lands(cluster, name, *nodes):
    """kube-scheduler binds one of the gang's pods to each of these."""
    requests = {r: n // ONE for r, n in cluster.infos[name].gang.roles[0].requests.items()}
    for node in nodes:
        cluster.pod(f"{name}-{len(cluster.pods)}-{node}", node, requests, job=name, role="main")
    return cluster.schedule()


def later(cluster, seconds):
    cluster.now += seconds
    return cluster.schedule()


def test_a_gang_is_placed_if_it_fits_and_otherwise_gets_its_plan_from_the_new_nodes():
    cluster = Cluster(4).set_pools(POOL).submit("fits", 4).submit("grows", role(4, 2))
    assert (cluster.nodes_of("fits"), cluster.nodes_of("grows")) == ({"n0": 1}, {})
    assert awaiting(lands(cluster.node("a", 4), "grows", "a")) == {"grows"}
    assert awaiting(lands(cluster.node("b", 4), "grows", "b")) == set()
    assert cluster.nodes_of("grows") == {"a": 1, "b": 1}
    assert cluster.infos["grows"].admission.assignments[0].pin is not Pin.NONE


def selecting(labels, **constraints):
    return role(4, constraints=Constraints((Selector.of(labels),), **constraints))


SPOT = replace(POOL, labels=Selector.of({"type": "spot"}), taints=(Taint("spot"),))
TOLERANT = {"tolerations": (Toleration("spot"),)}


@pytest.mark.parametrize(
    ("pools", "wanted", "words"),
    [
        ([], role(4), "If an autoscaler would add nodes"),
        ([FULL, FULL], role(4), "for now: ca has 2 pools, each at its maximum size"),
        ([FULL, POOL], role(4), None),
        ([SPOT], role(4), "no node pool matches"),
        ([SPOT], selecting({"type": "spot", "other": "x"}, **TOLERANT), None),
        ([SPOT, FULL], selecting({"type": "reserved"}, **TOLERANT), "1 pool at its maximum"),
        ([POOL], selecting({NODE_NAME: "gone"}), "no node pool matches"),
        ([replace(POOL, room={"gpu": 7 * ONE})], role(2, 4), None),  # one fits on `n0`
        ([replace(POOL, room={"gpu": 7 * ONE})], role(2, 5), "1 pool too near its limits"),
    ],
)
def test_a_gang_asks_only_where_a_pool_could_help(pools, wanted, words):
    cluster = Cluster(2).set_pools(*pools).submit("job", wanted)
    assert awaiting(cluster) == (set() if words else {"job"})
    if words:
        assert (cluster.running, cluster.reason("job").code) == (set(), WaitCode.NO_NODE)
        assert words in cluster.reason("job").text


def test_a_role_that_no_pool_suits_must_have_room_as_it_is():
    roles = selecting({}, **TOLERANT), role({"cpu": 64}, name="launcher")
    cluster = Cluster(0).pod("other", "n0", {"cpu": 1}).set_pools(SPOT).submit("job", *roles)
    assert cluster.reason("job").code is WaitCode.NODES
    assert awaiting(cluster.end_pod("other").schedule()) == {"job"}


def test_flavors_are_asked_in_turn_but_for_one_that_is_marked():
    parts = [queue("q", {"fixed": 8, "a": 8, "b": 8}), Flavor("fixed", autoscaled=False)]
    cluster = Cluster(parts=parts).set_pools(POOL).submit("job", 4)
    assert cluster.assigned("job") == [("a", 1)]
    assert refuse(cluster, "job").assigned("job") == [("b", 1)]
    assert refuse(cluster, "job").running == set()


@pytest.mark.parametrize("pool", [POOL, FULL])
def test_a_gang_preempts_only_where_the_pools_cannot_grow(pool):
    cluster = Cluster(4).set_pools(pool).submit("low", 4).submit("high", 4, priority=1)
    if pool is POOL:
        assert (awaiting(cluster), cluster.evicted) == ({"high"}, set())
        refuse(cluster, "high")
    assert cluster.evicted == {"low"}
    assert cluster.release().nodes_of("high") == {"n0": 1}


def test_quota_is_preempted_for_new_nodes_but_not_again_after_a_refusal():
    cluster = Cluster(2, parts=[queue("q", 4, preemption=BY_PRIORITY)]).set_pools(POOL)
    cluster.submit("low", 2).submit("high", 4, priority=1).release()
    assert awaiting(cluster) == {"high"}
    assert later(refuse(cluster, "high"), 61).running == {"low"}
    assert len(cluster.evictions) == 1


def test_a_gang_that_lacks_quota_says_so_and_gets_a_reservation():
    cluster = Cluster(2, parts=[queue("q", 4, timing=Timing(reserve_after=0))]).set_pools(POOL)
    cluster.now = 10
    cluster.submit("first", 1).submit("large", 4).submit("small", 1, run_time=10**6)
    assert cluster.reason("large").code is WaitCode.QUOTA
    assert cluster.reason("small").code is WaitCode.RESERVED
    assert awaiting(cluster.finish("first")) == {"large"}


def test_a_refused_gang_holds_nothing_and_asks_again_ever_more_seldom():
    cluster = Cluster(2, parts=[queue("q", 4)]).set_pools(POOL).submit("job", 4).submit("small", 2)
    assert refuse(cluster, "job").running == {"small"}
    assert cluster.reason("job").text.endswith("has 2. It gets no new nodes for now: ca says: no")
    cluster.finish("small")
    for pause in (60, 120, 240):
        cluster.restart()
        assert later(cluster, pause - 1).running == set()
        assert later(cluster, 2).running == {"job"}
        refuse(cluster, "job")
    assert cluster.set_pools(POOL, replace(POOL, name="new")).running == {"job"}


def test_asking_again_never_costs_a_gang_the_room_that_is_kept_idle_for_it():
    cluster = Cluster(4, parts=[queue("q", 99, timing=Timing(reserve_after=0))]).set_pools(POOL)
    later(cluster, 10).submit("a", 2).submit("b", 2).submit("large", 4)
    assert awaiting(later(refuse(cluster, "large"), 61)) == {"large"}  # nothing is idle yet
    refuse(cluster, "large").finish("a").submit("small", 2, run_time=10**6)
    assert later(cluster, 7200).running == {"b"}
    assert "ca says: no" in cluster.reason("large").text
    assert cluster.finish("b").nodes_of("large") == {"n0": 1}


def test_a_refusal_holds_for_like_jobs_of_its_namespace_alone():
    cluster = Cluster().set_pools(POOL)
    cluster.configure(replace(cluster.config, local_queues={("", "q"): LocalQueue("q")}))
    refuse(cluster.submit("a", role(4, 2)), "a")
    cluster.submit("b", role(4, 2)).submit("c", role(4, 3)).submit("other size", role(2, 2))
    SchedulerHarness.enqueue_in(cluster, "theirs", "ns2", "q", role(4, 2), job="theirs")
    assert cluster.schedule().running == {"other size", "theirs"}
    assert later(cluster, 61).running == {"other size", "theirs", "a"}
    lands(cluster.node("x", 8), "a", "x", "x")
    assert awaiting(cluster) == {"other size", "theirs", "b", "c"}


def test_an_elastic_gang_asks_for_all_and_then_makes_do():
    cluster = Cluster(1).set_pools(POOL).submit("job", role(1, 9, min_count=2), **MANAGED)
    assert cluster.assigned("job") == [("any", 9)]
    assert refuse(cluster, "job").assigned("job") == [("any", 2)]
    assert refuse(cluster, "job").running == set()
    assert cluster.node("a", 2).schedule().nodes_of("job") == {"n0": 1, "a": 2}


def test_it_gives_up_when_every_autoscaler_that_suits_it_has_refused():
    pools = POOL, replace(POOL, autoscaler="k"), replace(SPOT, autoscaler="unsuited")
    cluster = Cluster().set_pools(*pools).submit("job", 4)
    at, eviction = deadline(cluster, "job", {"ca": "no"})
    assert (at, eviction.detail) == (cluster.now + 900, scale_up.TIMED_OUT)
    at, eviction = deadline(cluster, "job", {"ca": "no", "k": "nor I"})
    assert (at, eviction.detail) == (cluster.now, "ca says: no; k says: nor I")


def test_a_backlog_stays_in_its_queue(monkeypatch):
    monkeypatch.setattr(new_nodes, "MOST_WAITING", 2)
    cluster = Cluster().set_pools(POOL)
    for name in "abcd":
        cluster.submit(name, 4)
    assert "2 other jobs of its namespace" in cluster.reason("c").text
    assert awaiting(lands(cluster.node("x", 4), "a", "x")) == {"b", "c"}


def test_a_pod_that_takes_a_preemptors_room_has_to_leave():
    cluster = Cluster(4).set_pools(SPOT).submit("low", 4).bind("low")
    cluster.submit("waiting", selecting({}, **TOLERANT)).submit("high", 4, priority=1)
    lands(cluster.end_pods(job="low"), "waiting", "n0").release("low")
    assert cluster.evictions[-1] == ("waiting", EvictionReason.NODE_LOST)
    assert cluster.reason("high").code is WaitCode.PREEMPTING
    assert cluster.end_pods(job="waiting").release().nodes_of("high") == {"n0": 1}


@pytest.mark.parametrize(("priority", "evicted"), [(0, set()), (1, {"waiting"})])
def test_a_node_that_two_gangs_got_at_once_goes_to_the_one_that_comes_first(priority, evicted):
    cluster = Cluster().set_pools(POOL).submit("waiting", 4)
    cluster.node("a", 4).submit("planned", 4, priority=priority)
    assert lands(cluster, "waiting", "a").evicted == evicted


def test_a_volcano_queue_grows_from_no_nodes_up_to_its_capability():
    cluster = volcano.Volcano(volcano.queue("a", capability=8), nodes=())
    cluster.ask("first", "a", 4).ask("second", "a", 4).ask("third", "a", 4).ask("huge", "a", 9)
    assert awaiting(cluster.set_pools(POOL)) == {"first", "second"}
    assert cluster.reason("third").code is WaitCode.QUOTA
    assert "can have 8 at most" in cluster.reason("huge").text
    assert awaiting(cluster.finish("first")) == {"second", "third"}


def test_the_roots_capability_holds_and_a_waiting_gang_leaves_others_the_nodes_quota():
    cluster = volcano.Volcano(volcano.queue("root", capability=12), nodes=(4,)).set_pools(POOL)
    cluster.ask("large", "default", 8).ask("small", "default", 4).ask("more", "default", 1)
    assert (awaiting(cluster), cluster.nodes_of("small")) == ({"large"}, {"n0": 1})
    assert cluster.reason("more").code is WaitCode.QUOTA


def test_a_resource_that_only_the_new_nodes_have_is_charged_once_they_are_there():
    cluster = volcano.Volcano(nodes=()).set_pools(POOL).ask("job", "default", {"tpu": 4})
    cluster._on_nodes = Resources({"tpu": 4, "pods": 9}) * ONE
    lands(cluster.node("a", {"tpu": 4}).set_queues(), "job", "a")
    assert cluster.scheduler.cache.workloads["job"].usage[FlavorResource(FLAVOR, "tpu")] == 4 * ONE


def test_volcano_queues_share_the_nodes_as_ever_where_no_pool_can_grow():
    cluster = volcano.Volcano(volcano.queue("a", weight=3), volcano.queue("b")).set_pools(FULL)
    assert cluster.flood("b", "a") == [2, 6]
    assert len(awaiting(cluster.set_pools(POOL))) == 8


@pytest.mark.parametrize("seed", range(8))
def test_whatever_the_autoscaler_does_quota_holds_and_no_gang_is_left_without_a_reason(seed):
    chance, limits = random.Random(seed), {"a": 12, "b": 20}
    queues = [volcano.queue(name, capability=limit) for name, limit in limits.items()]
    cluster = volcano.Volcano(volcano.queue("root", capability=24), *queues, nodes=(4,))
    for step in range(60):
        waiting, roll = sorted(awaiting(cluster)), chance.random()
        if roll < 0.4:
            size = role(chance.choice((1, 4)), chance.randint(1, 3))
            cluster.ask(f"job-{step}", chance.choice("ab"), size, priority=chance.randint(0, 1))
        elif roll < 0.5:
            cluster.set_pools(*chance.choice(([], [POOL], [POOL], [FULL])))
        elif roll < 0.6 and waiting:
            refuse(cluster, chance.choice(waiting))
        elif roll < 0.7 and waiting:
            name, node = chance.choice(waiting), f"new-{step}"
            pods = cluster.infos[name].gang.roles[0]
            cluster._on_nodes += pods.requests * pods.count + {"pods": 110 * ONE}
            cluster.node(node, pods.requests["gpu"] * pods.count // ONE)
            lands(cluster, name, *[node] * pods.count).set_queues(
                volcano.queue("root", capability=24), *queues
            )
        elif roll < 0.85 and cluster.running:
            name = chance.choice(sorted(cluster.running))
            cluster.end_pods(job=name).finish(name)
        later(cluster, chance.choice((0, 100)))
        while cluster.evicted:
            cluster.end_pods(job=min(cluster.evicted)).release(min(cluster.evicted))
        # No shortcut has kept back a gang that a fresh look would admit.
        running = cluster.running
        cluster.scheduler.pending.on_scale_up_possible()
        assert cluster.schedule().running <= running
        used = dict.fromkeys(limits, 0)
        for name, info in cluster.infos.items():
            if info.admission:
                used[info.admission.queue[-1]] += info.admission.assignments[0].resources["gpu"]
            else:
                assert cluster.reason(name)
        assert all(used[name] <= limit * ONE for name, limit in limits.items())
        assert sum(used.values()) <= 24 * ONE
    for name in list(cluster.infos):
        cluster.end_pods(job=name).finish(name)
    root = cluster.scheduler.cache.tree.queues["volcano:a"].root
    assert root.capacity[FlavorResource(FLAVOR, "gpu")] == min(cluster._on_nodes["gpu"], 24 * ONE)
