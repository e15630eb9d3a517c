"""Each shortcut that keeps an event cheap, against working the answer out afresh."""

import math
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from muster.core.cache.search_memo import SearchMemo
from muster.core.estimation import estimate
from muster.core.estimation.virtual_run import VirtualRun
from muster.core.model.constraints import HOSTNAME, NODE_NAME
from muster.core.model.gang import Gang
from muster.core.model.queues import (
    FairSharing,
    LocalQueue,
    Preemption,
    PreemptionPolicy,
    StopPolicy,
    Timing,
)
from muster.core.model.resources import ONE, Resources
from muster.core.nomination.nominate import nominate
from muster.core.nomination.nomination import is_viable
from muster.core.placement.feasible_nodes import FeasibleNodes, Node
from muster.core.placement.pod_info import PodInfo
from muster.core.planning import earliest_start, planner
from muster.core.planning.reservations import MOST_ON_A_NODE
from muster.core.preemption import preemptor, simulation
from muster.core.preemption.preemptor import _attempt
from muster.core.scheduler.requeue_hints import RequeueHints
from muster.core.scheduler.scheduler import Scheduler
from muster.core.workload.info import WorkloadInfo
from tests.core.harness import Cluster, SchedulerHarness, queue, queue_config, role
from tests.core.scheduler import test_quota_properties as quotas

PREEMPTING = Preemption(PreemptionPolicy.LOWER_PRIORITY, PreemptionPolicy.ANY)
POLICIES = [  # by seed: preemption, and fair sharing
    (Preemption(), ()),
    (Preemption(), ()),
    (PREEMPTING, ()),
    (PREEMPTING, tuple(FairSharing)),
    (Preemption(), tuple(FairSharing)),
    (Preemption(), ()),
    (PREEMPTING, ()),
    (PREEMPTING, tuple(FairSharing)),
]
SEEDS = range(len(POLICIES))
SHAPES = [(1, 1), (1, 1), (2, 1), (4, 1), (8, 1), (8, 2)]


def busy_cluster(seed):
    """Yields the idle scheduler after each job's end, with two cohorts that both have a backlog."""
    rng, scheduler = random.Random(seed), Scheduler()
    policy, fair_sharing = POLICIES[seed]
    parts = [
        queue(f"q{n}", 12, f"c{n // 3}", preemption=policy, timing=Timing(300)) for n in range(6)
    ]
    scheduler.configure(queue_config(*parts, fair_sharing=fair_sharing))
    for name in map(str, range(9)):
        room = Resources(gpu=8, pods=110) * ONE
        scheduler.cache.cluster.set_node(name, Node({NODE_NAME: name, HOSTNAME: name}, room))
    run = VirtualRun(scheduler, 0, lambda gang: (gang.run_time or 3000) * rng.random())
    for n in range(140):
        placed = (f"q{rng.randrange(6)}", (role(*rng.choice(SHAPES)),), int(n % 9 == 0))
        limit = rng.choice([None, *[rng.randint(600, 6000)] * 5])
        gang = Gang(str(n), "ns", str(n), *placed, run.now, n, job=str(n), run_time=limit)
        scheduler.upsert(WorkloadInfo(gang))
        if n >= 80:
            list(run.run_to(run.now))
            list(run.run_to(min(run.next_end(), run.now + 600)))
            yield scheduler


def test_a_class_that_a_hint_skips_would_have_got_nothing(monkeypatch):
    still_inadmissible, skipped = RequeueHints.still_inadmissible, Counter()

    def checked(hints, pending, eq_class):
        if reason := still_inadmissible(hints, pending, eq_class):
            victims = hints._assumed.pending_victims()
            nomination = nominate(hints._cache, pending.queue, eq_class.head, victims)
            viable = is_viable(nomination)
            skipped["with victims" if viable and nomination.victims else reason.code] += 1
            assert not (viable and hints._planner.backfill.allowed(eq_class, nomination))
        return reason

    monkeypatch.setattr(RequeueHints, "still_inadmissible", checked)
    for seed in SEEDS:
        list(busy_cluster(seed))
    for seed in range(60):
        list(quotas.simulate(seed, edits=True))
    assert len(skipped) == 3
    assert min(skipped.values()) > 100


def test_an_inadmissible_gang_passes_another_queues_reservation_with_victims_of_its_own():
    env = SchedulerHarness(queue("q", 4, "c", preemption=PREEMPTING), queue("other", 4, "c"))
    env.submit("first", "other", 4).submit("peer", "q", 2, priority=1).submit("low", "q", 2)
    env.submit("kept", "other", 4, priority=1)
    env.now = 700
    assert env.schedule().scheduler.planner.reservations.of("kept")
    assert not env.submit("urgent", "q", 4, priority=1, run_time=10**6).evicted
    env.finish("peer")
    assert set(env.evicted) == {"low"}


@pytest.mark.parametrize("seed", SEEDS)
def test_no_class_stays_inadmissible_once_the_reservations_are_gone(seed):
    *_, scheduler = busy_cluster(seed)
    reservations, now = scheduler.planner.reservations, scheduler.cache.now
    for reservation in list(reservations.by_queue.values()):
        scheduler.remove(reservation.gang.uid)
    scheduler.planner.consider = lambda *_: False
    list(VirtualRun(scheduler, now, lambda gang: None).run_to(now))
    for pending in scheduler.pending.by_name.values():
        for eq_class in pending.inadmissible():
            no_preemption = pending.queue.without_preemption()
            assert not is_viable(nominate(scheduler.cache, no_preemption, eq_class.head, ()))


@pytest.mark.parametrize("most_in_a_tree", [1, 16])
def test_a_queue_that_is_up_to_date_would_get_no_new_reservation(monkeypatch, most_in_a_tree):
    monkeypatch.setattr(planner, "MOST_IN_A_TREE", most_in_a_tree)
    up_to_date = 0
    for scheduler in (each for seed in SEEDS[:2] for each in busy_cluster(seed)):
        for pending in scheduler.pending.by_name.values():
            for eq_class in pending.inadmissible():
                if scheduler.planner.is_up_to_date(pending, eq_class.head):
                    up_to_date, due = up_to_date + 1, scheduler.due_at()
                    assert not scheduler.planner.consider(pending, eq_class.head)
                    assert scheduler.due_at() == due
    assert up_to_date > 100


def test_a_memoized_result_is_what_the_search_would_find(monkeypatch):
    follow, followed = SearchMemo.follow, []

    def checked(memo, case, ask, search):
        followed.append(follow(memo, case, ask, search))
        assert followed[-1] == search(ask)
        return followed[-1]

    monkeypatch.setattr(SearchMemo, "follow", checked)
    for seed in range(30):
        list(quotas.simulate(seed, edits=True))
    assert len({id(each) for each in followed}) < len(followed) - 1000


def test_a_preemptor_that_the_quick_check_rejects_would_find_no_victims(monkeypatch):
    may_find_victims, hopeless = preemptor.may_find_victims, []

    def checked(cache, candidate):
        if not (may_find := may_find_victims(cache, candidate)) and not candidate.is_met():
            hopeless.append(candidate)
            with monkeypatch.context() as patch:
                patch.setattr(simulation, "may_outrank", lambda *given: given[-1].value > 1)
                assert not _attempt(simulation.Simulation(cache, candidate, (), False))
        return may_find

    monkeypatch.setattr(preemptor, "may_find_victims", checked)
    for seed in range(40):
        list(quotas.simulate(seed, edits=False))
    list(busy_cluster(3))
    fair = sum(bool(candidate.quota.fair_sharing) for candidate in hopeless)
    assert 100 < fair < len(hopeless) - 100


def test_a_reservation_is_no_later_than_ending_every_gang_in_turn_would_make_it(monkeypatch):
    earliest, compared = planner.earliest, []

    def checked(cache, queue, gang, overbooked, before):
        if before == math.inf:
            quick = earliest(cache, queue, gang, lambda node: False, before)
            ends = earliest_start.in_order(cache, cache.workloads.values())
            with earliest_start._Future(cache, ends) as every:
                slow = every.first_room(queue, gang, 0, before)
            compared.append(quick.at <= slow.at)
        return earliest(cache, queue, gang, overbooked, before)

    monkeypatch.setattr(planner, "earliest", checked)
    for seed in SEEDS:
        list(busy_cluster(seed))
    assert (all(compared), len(compared) > 100) == (True, True)


@pytest.mark.parametrize("seed", range(40))
def test_an_edit_of_one_queue_leaves_the_cache_as_a_fresh_start_would(seed):
    *_, env = quotas.simulate(seed, edits=False)
    rng, before = random.Random(seed), quotas.run_until_stable(env).config
    name, other = f"q{rng.randrange(4)}", queue_config(*quotas.random_parts(rng))
    local = LocalQueue(f"q{rng.randrange(4)}", rng.choice([StopPolicy.NO, StopPolicy.HOLD]))
    edits = [
        replace(before, queues=before.queues | {name: other.queues[name]}),
        replace(before, local_queues=before.local_queues | {("ns", name): local}),
    ]
    env.configure(edits[seed // 2 % 2])
    edited = quotas.run_until_stable(env).scheduler
    fresh = Scheduler()
    fresh.configure(env.config)
    for info in env.infos.values():
        fresh.upsert(info)
    assert in_use(fresh) == in_use(edited)
    assert fresh.schedule(env.now) == []


def in_use(scheduler):
    nodes = [*scheduler.cache.tree.queues.values(), *scheduler.cache.tree.cohorts.values()]
    return {(each.name, fr): n for each in nodes for fr, n in each.used.items() if n}


def test_an_edit_leaves_other_trees_reservations_alone():
    env = SchedulerHarness(queue("q", 1), queue("other", 1)).submit("a", "q", 1).submit("b", "q", 1)
    env.now = 700
    reservation = env.schedule().scheduler.planner.reservations.of("b")
    env.configure(queue_config(queue("q", 1), queue("other", 2)))
    assert env.scheduler.planner.reservations.of("b") is reservation is not None


@pytest.mark.parametrize("seed", SEEDS)
def test_feasible_nodes_that_are_kept_up_to_date_equal_new_ones(seed):
    rng, env = random.Random(seed), Cluster()
    pod = PodInfo("ns", role(1).requests, node_labels={"pool": "a"})
    kept, fresh = env.cluster.nodes.feasible(pod), FeasibleNodes(pod.accepts)
    for _ in range(60):
        name, pool = f"n{rng.randrange(9)}", {"pool": rng.choice("ab")}
        env.node(name, rng.choice([4, 8]), pool, usable=rng.random() < 0.7)
        env.cluster.set_node(f"n{rng.randrange(40)}", None)
    for name, node_info in env.cluster.nodes.by_name.items():
        fresh.update(name, node_info.node)
    assert (kept.matching, dict(kept.sizes)) == (fresh.matching, dict(fresh.sizes))


@pytest.mark.parametrize("nodes", [1, 3])
def test_many_trees_count_on_one_node_only_if_there_is_no_other(nodes):
    names = [f"q{n}" for n in range(3 * MOST_ON_A_NODE)]
    env = Cluster(*[8] * nodes, parts=[queue(name, 99) for name in ("q", *names)])
    for n in range(nodes):
        env.submit(f"running{n}", 8, run_time=3600 + n)
    for name in names:
        SchedulerHarness.enqueue(env, name, name, 8, job=name)
    env.now = 700
    reservations = env.schedule().scheduler.planner.reservations.by_queue.values()
    booked = Counter(node for each in reservations for node in each.admission.nodes)
    assert list(booked.values()) == [len(names) // nodes] * nodes


def test_an_estimate_looks_less_deep_where_many_queues_are_long(monkeypatch):
    monkeypatch.setattr(estimate, "MOST_WAITING", 7)
    env = SchedulerHarness(*(queue(name, 1) for name in "abc"))
    for n, name in enumerate("aaaaabbbbbc"):
        env.enqueue(f"job{n}", name, 1)
    waiting = estimate.Snapshot.of(env.scheduler, 0).waiting
    assert Counter(gang.local_queue for gang in waiting) == {"a": 3, "b": 3, "c": 1}
