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
from muster.core.placement.nodes import PodInfo
from muster.core.planning import earliest_start, planner
from muster.core.planning.reservations import MOST_ON_A_NODE
from muster.core.preemption import preemptor, simulation
from muster.core.preemption.preemptor import _attempt
from muster.core.scheduler.requeue_hints import RequeueHints
from muster.core.scheduler.scheduler import Scheduler
from muster.core.workload.info import WorkloadInfo
from tests.core.harness import Cluster, Scene, queue, role, setup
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
    """Yields the scheduler at rest after each end, with two cohorts that both have a backlog."""
    chance, scheduler = random.Random(seed), Scheduler()
    policy, fair_sharing = POLICIES[seed]
    parts = [
        queue(f"q{n}", 12, f"c{n // 3}", preemption=policy, timing=Timing(300)) for n in range(6)
    ]
    scheduler.configure(setup(*parts, fair_sharing=fair_sharing))
    for name in map(str, range(9)):
        room = Resources(gpu=8, pods=110) * ONE
        scheduler.cache.cluster.set_node(name, Node({NODE_NAME: name, HOSTNAME: name}, room))
    run = VirtualRun(scheduler, 0, lambda gang: (gang.run_time or 3000) * chance.random())
    for n in range(140):
        placed = (f"q{chance.randrange(6)}", (role(*chance.choice(SHAPES)),), int(n % 9 == 0))
        limit = chance.choice([None, *[chance.randint(600, 6000)] * 5])
        gang = Gang(str(n), "ns", str(n), *placed, run.now, n, job=str(n), run_time=limit)
        scheduler.upsert(WorkloadInfo(gang))
        if n >= 80:
            list(run.run_to(run.now))
            list(run.run_to(min(run.next_end(), run.now + 600)))
            yield scheduler


def test_a_batch_that_is_not_asked_would_have_got_nothing(monkeypatch):
    reason, skipped = RequeueHints.still_inadmissible, Counter()

    def checked(still_inadmissible, line, batch):
        if told := reason(still_inadmissible, line, batch):
            nomination = nominate(
                still_inadmissible._cache,
                line.queue,
                batch.head,
                still_inadmissible._assumed.pending_victims(),
            )
            skipped[
                "with victims" if is_viable(nomination) and nomination.victims else told.code
            ] += 1
            assert not (
                is_viable(nomination)
                and still_inadmissible._planner.backfill.allowed(batch, nomination)
            )
        return told

    monkeypatch.setattr(RequeueHints, "still_inadmissible", checked)
    for seed in SEEDS:
        list(busy_cluster(seed))
    for seed in range(60):
        list(quotas.play(seed, edits=True))
    assert len(skipped) == 3
    assert min(skipped.values()) > 100


def test_a_parked_gang_passes_another_queues_reservation_with_victims_of_its_own():
    scene = Scene(queue("q", 4, "c", preemption=PREEMPTING), queue("other", 4, "c"))
    scene.submit("first", "other", 4).submit("peer", "q", 2, priority=1).submit("low", "q", 2)
    scene.submit("kept", "other", 4, priority=1)
    scene.now = 700
    assert scene.settle().scheduler.planner.reservations.of("kept")
    assert not scene.submit("urgent", "q", 4, priority=1, run_time=10**6).leaving
    scene.finish("peer")
    assert set(scene.leaving) == {"low"}


@pytest.mark.parametrize("seed", SEEDS)
def test_no_batch_is_left_parked_once_the_reservations_are_gone(seed):
    *_, scheduler = busy_cluster(seed)
    register, now = scheduler.planner.reservations, scheduler.cache.now
    for reservation in list(register.by_queue.values()):
        scheduler.remove(reservation.gang.uid)
    scheduler.planner.consider = lambda *_: False
    list(VirtualRun(scheduler, now, lambda gang: None).run_to(now))
    for line in scheduler.pending.by_name.values():
        for batch in line.inadmissible():
            assert not is_viable(
                nominate(scheduler.cache, line.queue.without_preemption(), batch.head, ())
            )


@pytest.mark.parametrize("most_in_a_tree", [1, 16])
def test_a_line_that_is_settled_would_get_no_new_plan(monkeypatch, most_in_a_tree):
    monkeypatch.setattr(planner, "MOST_IN_A_TREE", most_in_a_tree)
    settled = 0
    for scheduler in (each for seed in SEEDS[:2] for each in busy_cluster(seed)):
        for line in scheduler.pending.by_name.values():
            for batch in line.inadmissible():
                if scheduler.planner.is_settled(line, batch.head):
                    settled, due = settled + 1, scheduler.due_at()
                    assert not scheduler.planner.consider(line, batch.head)
                    assert scheduler.due_at() == due
    assert settled > 100


def test_a_precedent_is_what_the_search_would_find(monkeypatch):
    follow, followed = SearchMemo.follow, []

    def checked(precedents, case, ask, search):
        followed.append(follow(precedents, case, ask, search))
        assert followed[-1] == search(ask)
        return followed[-1]

    monkeypatch.setattr(SearchMemo, "follow", checked)
    for seed in range(30):
        list(quotas.play(seed, edits=True))
    assert len({id(each) for each in followed}) < len(followed) - 1000


def test_a_bid_without_prospects_would_find_no_victims(monkeypatch):
    has_prospects, hopeless = preemptor.may_find_victims, []

    def checked(cache, bid):
        if not (verdict := has_prospects(cache, bid)) and not bid.is_met():
            hopeless.append(bid)
            with monkeypatch.context() as patch:
                patch.setattr(simulation, "may_outrank", lambda *given: given[-1].value > 1)
                assert not _attempt(simulation.Simulation(cache, bid, (), False))
        return verdict

    monkeypatch.setattr(preemptor, "may_find_victims", checked)
    for seed in range(40):
        list(quotas.play(seed, edits=False))
    list(busy_cluster(3))
    fair = sum(bool(bid.quota.fair_sharing) for bid in hopeless)
    assert 100 < fair < len(hopeless) - 100


def test_a_plan_is_no_later_than_lifting_every_gang_in_turn_would_make_it(monkeypatch):
    earliest, compared = planner.earliest, []

    def checked(cache, queue, gang, overbooked, before):
        if before == math.inf:
            quick = earliest(cache, queue, gang, lambda node: False, before)
            with earliest_start._Future(
                cache, earliest_start.in_order(cache, cache.workloads.values())
            ) as every:
                slow = every.first_room(queue, gang, 0, before)
            compared.append(quick.at <= slow.at)
        return earliest(cache, queue, gang, overbooked, before)

    monkeypatch.setattr(planner, "earliest", checked)
    for seed in SEEDS:
        list(busy_cluster(seed))
    assert (all(compared), len(compared) > 100) == (True, True)


@pytest.mark.parametrize("seed", range(40))
def test_an_edit_of_one_queue_leaves_the_books_as_a_fresh_start_would(seed):
    *_, scene = quotas.play(seed, edits=False)
    chance, before = random.Random(seed), quotas.come_to_rest(scene).config
    name, other = f"q{chance.randrange(4)}", setup(*quotas.random_parts(chance))
    local = LocalQueue(f"q{chance.randrange(4)}", chance.choice([StopPolicy.NO, StopPolicy.HOLD]))
    edits = [
        replace(before, queues=before.queues | {name: other.queues[name]}),
        replace(before, local_queues=before.local_queues | {("ns", name): local}),
    ]
    scene.configure(edits[seed // 2 % 2])
    edited = quotas.come_to_rest(scene).scheduler
    fresh = Scheduler()
    fresh.configure(scene.config)
    for record in scene.infos.values():
        fresh.upsert(record)
    assert in_use(fresh) == in_use(edited)
    assert fresh.schedule(scene.now) == []


def in_use(scheduler):
    accounts = [*scheduler.cache.tree.queues.values(), *scheduler.cache.tree.cohorts.values()]
    return {(each.name, slot): n for each in accounts for slot, n in each.used.items() if n}


def test_an_edit_leaves_other_trees_reservations_alone():
    scene = Scene(queue("q", 1), queue("other", 1)).submit("a", "q", 1).submit("b", "q", 1)
    scene.now = 700
    reservation = scene.settle().scheduler.planner.reservations.of("b")
    scene.configure(setup(queue("q", 1), queue("other", 2)))
    assert scene.scheduler.planner.reservations.of("b") is reservation is not None


@pytest.mark.parametrize("seed", SEEDS)
def test_a_shortlist_that_is_kept_up_equals_a_new_one(seed):
    chance, scene = random.Random(seed), Cluster()
    pod = PodInfo("ns", role(1).requests, node_labels={"pool": "a"})
    kept, fresh = scene.cluster.nodes.feasible(pod), FeasibleNodes(pod.accepts)
    for _ in range(60):
        name, pool = f"n{chance.randrange(9)}", {"pool": chance.choice("ab")}
        scene.node(name, chance.choice([4, 8]), pool, usable=chance.random() < 0.7)
        scene.cluster.set_node(f"n{chance.randrange(40)}", None)
    for name, node_info in scene.cluster.nodes.by_name.items():
        fresh.update(name, node_info.node)
    assert (kept.matching, dict(kept.sizes)) == (fresh.matching, dict(fresh.sizes))


@pytest.mark.parametrize("nodes", [1, 3])
def test_many_trees_count_on_one_node_only_if_there_is_no_other(nodes):
    names = [f"q{n}" for n in range(3 * MOST_ON_A_NODE)]
    scene = Cluster(*[8] * nodes, parts=[queue(name, 99) for name in ("q", *names)])
    for n in range(nodes):
        scene.submit(f"running{n}", 8, run_time=3600 + n)
    for name in names:
        Scene.enqueue(scene, name, name, 8, job=name)
    scene.now = 700
    reservations = scene.settle().scheduler.planner.reservations.by_queue.values()
    booked = Counter(node for each in reservations for node in each.admission.nodes)
    assert list(booked.values()) == [len(names) // nodes] * nodes


def test_a_forecast_looks_less_deep_where_many_queues_are_long(monkeypatch):
    monkeypatch.setattr(estimate, "MOST_WAITING", 7)
    scene = Scene(*(queue(name, 1) for name in "abc"))
    for n, name in enumerate("aaaaabbbbbc"):
        scene.enqueue(f"job{n}", name, 1)
    waiting = estimate.Snapshot.of(scene.scheduler, 0).waiting
    assert Counter(gang.local_queue for gang in waiting) == {"a": 3, "b": 3, "c": 1}
