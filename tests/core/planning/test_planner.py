"""Reservations, backfill, minimum run times and start estimates, case by case."""

import math

import pytest
from msgspec.structs import replace

from muster.api.timing import LONGEST
from muster.core.estimation import estimate
from muster.core.estimation.estimate import DEPTH, Snapshot, estimate_starts
from muster.core.model.gang import Gang, PodControl, QuotaUsage
from muster.core.model.queues import FairSharing, Preemption, PreemptionPolicy, Timing
from muster.core.model.resources import ONE, Resources
from muster.core.model.wait_reason import WaitCode
from muster.core.placement.resource_quota import NamespaceQuota
from muster.core.planning.planner import MOST_IN_A_TREE
from muster.core.scheduler.scheduler import Scheduler
from muster.core.workload import actions, next_action
from muster.core.workload.info import StartEstimate, WorkloadInfo
from muster.core.workload.observed import Observed, Timeouts
from tests.core.harness import Cluster, SchedulerHarness, cohort, queue, role

HOUR = 3600
ELIGIBLE = 700  # just past the default wait for a reservation
BY_PRIORITY = Preemption(PreemptionPolicy.LOWER_PRIORITY, PreemptionPolicy.ANY)


def at(env, now):
    env.now = now
    return env.schedule()


def reserved(env):
    reservations = env.scheduler.planner.reservations.by_queue.values()
    return {each.gang.name: round(each.at / HOUR, 1) for each in reservations}


def expected(env, now):
    starts = estimate_starts(Snapshot.of(env.scheduler, now))
    return {uid: each.start for uid, each in starts.items()}


def starving(*limits, **policies):
    """Quota 100, of which two gangs have 30 each, while one of 50 waits."""
    env = SchedulerHarness(queue("q", 100, **policies))
    for name, limit in zip("ab", limits, strict=True):
        env.submit(name, "q", 30, run_time=limit)
    return env.submit("large", "q", 50)


@pytest.mark.parametrize("limit", [None, HOUR])
@pytest.mark.parametrize(("reserve_after", "starts"), [(600, True), (math.inf, False)])
def test_small_gangs_that_keep_arriving_do_not_starve_a_large_one(limit, reserve_after, starts):
    env = starving(limit, limit, timing=Timing(reserve_after))
    ends = {"a": HOUR / 2, "b": HOUR - 60}
    for now in range(60, 2 * HOUR, 60):
        at(env, now).submit(f"small{now}", "q", 10, run_time=limit and 900)
        for name in env.running - {"large"}:
            if now >= ends.setdefault(name, now + 840):
                env.finish(name)
    assert ("large" in env.running) is starts


@pytest.mark.parametrize(
    ("limits", "size", "run_time", "passes"),
    [
        ((2 * HOUR, 9 * HOUR), 40, HOUR, True),  # it is over in time
        ((2 * HOUR, 9 * HOUR), 40, 2 * HOUR, False),
        ((2 * HOUR, 9 * HOUR), 40, None, False),
        ((2 * HOUR, 9 * HOUR), 20, None, True),  # that much is left over even then
        ((2 * HOUR, 9 * HOUR), 21, None, False),
        ((None, None), 1, None, False),  # nobody knows what will be left over
        ((None, None), 40, HOUR, True),
        ((None, None), 40, 12 * HOUR, False),
    ],
)
def test_who_may_pass_a_reservation(limits, size, run_time, passes):
    env = at(starving(*limits), ELIGIBLE).submit("small", "q", size, run_time=run_time)
    assert ("small" in env.running) is passes
    assert passes or env.reason("small").code is WaitCode.RESERVED


def test_nothing_is_reserved_until_a_gang_has_waited():
    env = at(starving(HOUR, HOUR), 500)
    assert (reserved(env), env.scheduler.due_at()) == ({}, 602)
    assert reserved(at(env, 602)) == {"large": 1.0}


def test_a_reservation_is_made_again_after_a_restart():
    env = at(starving(HOUR, HOUR), ELIGIBLE).submit("small", "q", 40)
    env.restart()
    assert (env.schedule().running, reserved(env)) == ({"a", "b"}, {"large": 1.0})


def test_a_cancelled_reservation_holds_nobody_back():
    env = at(starving(HOUR, HOUR), ELIGIBLE).submit("small", "q", 40)
    assert "small" in env.finish("large").running


def test_a_short_gang_passes_a_long_one_of_its_size():
    env = at(starving(2 * HOUR, 2 * HOUR), ELIGIBLE).submit("long", "q", 40, run_time=9 * HOUR)
    assert env.submit("short", "q", 40, run_time=HOUR).running == {"a", "b", "short"}


def test_a_higher_priority_is_not_held_back():
    env = at(starving(HOUR, HOUR), ELIGIBLE)
    assert "urgent" in env.submit("urgent", "q", 40, priority=1).running


def test_an_early_end_brings_a_reservation_forward():
    env = SchedulerHarness(queue("q", 3))
    for hours in (1, 5, 9):
        env.submit(f"for{hours}", "q", 1, run_time=hours * HOUR)
    assert reserved(at(env.submit("large", "q", 2), ELIGIBLE)) == {"large": 5.0}
    assert reserved(at(env.finish("for9"), ELIGIBLE + 31)) == {"large": 1.0}


def test_a_gang_that_never_ends_does_not_idle_its_queue_for_ever():
    env = SchedulerHarness(queue("q", 8)).submit("notebook", "q", 1).submit("all", "q", 8)
    assert "small" not in at(env, ELIGIBLE).submit("small", "q", 1).running
    assert "small" in at(env, 32 * HOUR).running


def test_a_gang_of_another_flavor_is_not_held_back():
    env = (
        SchedulerHarness(queue("q", {"big": 8, "small": 2}))
        .submit("a", "q", 4)
        .submit("large", "q", 8)
    )
    assert at(env, ELIGIBLE).submit("either", "q", 2).assigned("either") == [("small", 1)]


@pytest.mark.parametrize("size", [role(9), role(8, count=3), role(8, count=2)])
def test_a_gang_that_could_never_fit_reserves_nothing(size):
    env = Cluster(8, 8).pod("stranger", "n1", 1).submit("a", 1, run_time=HOUR)
    at(env.submit("large", size), ELIGIBLE).submit("small", 4)
    assert (env.running, reserved(env)) == ({"a", "small"}, {})


def test_a_node_is_drained_for_a_gang_that_needs_it_whole():
    env = Cluster(8, 8).submit("a", 5, run_time=HOUR).submit("b", 5, run_time=9 * HOUR)
    at(env.submit("large", 8), ELIGIBLE).submit("first", 3).submit("second", 3)
    assert env.nodes_of("first") == env.nodes_of("b")
    assert env.reason("second").code is WaitCode.RESERVED
    assert "large" in env.finish("a").running


def test_a_reservation_leaves_idle_nodes_to_other_queues():
    env = Cluster(8, 8, parts=[queue("q", 8), queue("other", 8)]).submit("a", 8, run_time=HOUR)
    assert reserved(at(env.submit("next", 8), ELIGIBLE)) == {"next": 1.0}
    SchedulerHarness.enqueue(env, "theirs", "other", 8, job="theirs")
    assert "theirs" in env.schedule().running


def test_a_namespaces_quota_is_reserved_too():
    def pods(count):
        return role(1, count, quota_usage=QuotaUsage(Resources(pods=ONE)))

    env = Cluster(64)
    env.cluster.set_resource_quota("ns", "few", NamespaceQuota(Resources(pods=4 * ONE)))
    at(env.submit("a", pods(2), run_time=2 * HOUR).submit("large", pods(4)), ELIGIBLE)
    env.submit("long", pods(1)).submit("short", pods(2), run_time=HOUR)
    assert env.running == {"a", "short"}


def test_an_elastic_gang_does_not_grow_into_a_reservation():
    env = Cluster(8).submit("a", 2, run_time=HOUR).submit("b", 5, run_time=2 * HOUR)
    env.submit("elastic", role(1, count=8, min_count=1), control=PodControl.MANAGED)
    env.submit("large", 7)
    assert at(env, ELIGIBLE).finish("a").nodes_of("elastic") == {"n0": 1}


@pytest.mark.parametrize(("size", "passes"), [(4, True), (5, False)])
def test_a_borrowers_reservation_holds_back_only_borrowers(size, passes):
    env = SchedulerHarness(*(queue(name, 4, "all") for name in ("ours", "theirs", "idle")))
    at(env.submit("a", "ours", 4, run_time=HOUR).submit("large", "ours", 12), ELIGIBLE)
    assert ("small" in env.submit("small", "theirs", size).running) is passes


def test_a_reservation_does_not_outrank_a_queue_with_a_smaller_share():
    parts = (cohort("all", 12), queue("heavy", 0, "all"), queue("light", 0, "all"))
    env = SchedulerHarness(*parts, fair_sharing=tuple(FairSharing)).submit(
        "a", "heavy", 8, run_time=HOUR
    )
    assert reserved(at(env.submit("large", "heavy", 12), ELIGIBLE)) == {"large": 1.0}
    assert "small" in env.submit("small", "light", 4).running
    assert "more" not in env.finish("small").submit("more", "heavy", 4).running


def test_no_gang_is_preempted_before_its_minimum_run_time():
    env = SchedulerHarness(queue("q", 1, preemption=BY_PRIORITY, timing=Timing(min_run_time=300)))
    at(env.submit("low", "q", 1).submit("high", "q", 1, priority=1), 299)
    assert (env.evicted, env.reason("high").code) == (set(), WaitCode.MIN_RUN_TIME)
    assert at(env, env.scheduler.due_at()).evicted == {"low"}
    assert env.now < 301


@pytest.mark.parametrize(
    ("saved_at", "priority", "victim"),
    [(0, 0, "new"), (50, 0, "new"), (150, 0, "old"), (150, 1, "new")],
)
def test_among_equal_victims_the_one_that_loses_least_goes(saved_at, priority, victim):
    env = SchedulerHarness(queue("q", 2, preemption=BY_PRIORITY)).submit(
        "old", "q", 1, priority=priority
    )
    at(env, 100).submit("new", "q", 1).write(env.infos["old"], checkpoint_at=saved_at)
    assert at(env, 200).submit("high", "q", 1, priority=9).evicted == {victim}


def test_a_backlog_is_not_rewritten_as_its_reason_comes_and_goes():
    env = at(starving(HOUR, HOUR), ELIGIBLE).submit("filler", "q", 40, run_time=60)
    for n in range(500):
        env.enqueue(f"small{n}", "q", 40)
    assert len(env.schedule().scheduler.take_reason_changes()) > 500
    assert env.finish("filler").reason("small499").code is WaitCode.RESERVED
    assert len(env.scheduler.take_reason_changes()) < 10


def test_the_estimate_follows_the_limits_as_far_as_they_are_known():
    env = Cluster(8).submit("running", 8, run_time=HOUR).bind("running")
    for name, run_time in {"first": 2 * HOUR, "second": None, "third": HOUR}.items():
        env.submit(name, 8, run_time=run_time)
    env.configure(replace(env.config, queues={"q": queue("q", 8, strict=True)}))
    starts = expected(env, env.now)
    assert starts == pytest.approx({"first": HOUR, "second": 3 * HOUR}, abs=1)
    assert env.schedule().running == {"running"}
    assert expected(env, 2 * HOUR) == {}  # it has overrun


@pytest.mark.parametrize(
    ("stored", "new", "written"),
    [
        (StartEstimate(), StartEstimate(), False),
        (StartEstimate(), StartEstimate(HOUR), True),
        (StartEstimate(HOUR), StartEstimate(), True),
        (StartEstimate(HOUR), None, False),
        (StartEstimate(100), StartEstimate(150), False),
        (StartEstimate(100), StartEstimate(200), True),
        (StartEstimate(50 * HOUR), StartEstimate(47 * HOUR), False),
        (StartEstimate(50 * HOUR), StartEstimate(40 * HOUR), True),
        (StartEstimate(HOUR), StartEstimate(HOUR, reserved=True), True),
        (StartEstimate(HOUR), StartEstimate(HOUR, is_lower_bound=True), True),
    ],
)
def test_an_expected_start_is_written_only_when_it_has_moved_far(stored, new, written):
    info = WorkloadInfo(Gang("uid", "ns", "job", "q", ()), start_estimate=stored)
    action = next_action.next_action(Observed(info, start_estimate=new), Timeouts(), now=0)
    assert action == (actions.SetExpectedStart(new) if written else actions.Wait())


def test_a_reservation_outlives_an_edit_of_the_queues():
    env = (
        SchedulerHarness(queue("q", 100))
        .submit("a", "q", 70, run_time=9 * HOUR)
        .submit("first", "q", 40)
    )
    at(env, ELIGIBLE).enqueue("larger", "q", 100)
    at(env, 2 * ELIGIBLE).configure(replace(env.config, namespaces={"new": {}}))
    assert reserved(env.schedule()) == {"first": 9.0}


def test_the_queues_of_a_large_cohort_take_turns():
    names = [f"q{n}" for n in range(MOST_IN_A_TREE + 1)]
    env = SchedulerHarness(*(queue(name, 1, "all") for name in names))
    env.submit("hog", "q0", len(names), run_time=HOUR)
    for name in names:
        env.enqueue(name, name, 1)
    (left_out,) = set(names) - set(reserved(at(env, ELIGIBLE)))
    lucky = next(iter(reserved(env)))
    env.submit("next", lucky, 1).finish(lucky)
    assert set(reserved(env)) == set(names) - {lucky} >= {left_out}


def test_a_reservation_does_not_put_off_a_preemption_that_is_due_sooner():
    env = SchedulerHarness(
        queue("q", 1, preemption=BY_PRIORITY, timing=Timing(min_run_time=HOUR / 2))
    )
    env.submit("low", "q", 1).submit("high", "q", 1, priority=1)
    while not env.evicted:
        at(env, env.scheduler.due_at())
    assert env.now == pytest.approx(HOUR / 2, abs=1)


def test_a_reservation_follows_an_estimate_that_is_corrected():
    env = at(starving(9 * HOUR, 9 * HOUR), ELIGIBLE)
    env.write(env.infos["a"], gang=replace(env.infos["a"].gang, run_time=HOUR))
    assert reserved(at(env, ELIGIBLE + 31)) == {"large": 1.0}


@pytest.mark.parametrize("ahead", [0, DEPTH])
def test_the_estimate_keeps_the_reservation_that_stands(ahead):
    env = SchedulerHarness(queue("q", 100)).submit("a", "q", 100, run_time=9 * HOUR)
    for n in range(ahead):
        env.enqueue(f"tiny{n}", "q", 1, run_time=HOUR)
    env.write(WorkloadInfo(Gang("first", "ns", "z", "q", (role(60),), 0, ahead + 1, run_time=HOUR)))
    at(env, HOUR).enqueue("larger", "q", 100, run_time=HOUR)
    assert reserved(at(env, 2 * HOUR)) == {"z": 9.0}
    starts = expected(env, env.now)
    assert starts["first"] == pytest.approx(9 * HOUR, abs=1)


def test_an_estimate_of_years_takes_few_decisions(monkeypatch):
    env = SchedulerHarness(queue("q", 1)).submit("a", "q", 1, run_time=LONGEST).submit("b", "q", 1)
    decide, calls = Scheduler.schedule, []
    monkeypatch.setattr(Scheduler, "schedule", lambda *given: calls.append(1) or decide(*given))
    assert expected(env, 0) == pytest.approx({"b": LONGEST}, abs=1)
    assert len(calls) < 1000


@pytest.mark.parametrize("size", [role(99), role(8, count=2)])
def test_nothing_is_kept_for_a_gang_behind_a_strict_head_that_can_never_start(size):
    env = Cluster(8, parts=[queue("q", 16, strict=True), queue("other", 8)])
    at(env.submit("a", 4, run_time=HOUR).submit("large", 8), ELIGIBLE)
    env.submit("impossible", size, priority=1).finish("a")
    env.write(
        WorkloadInfo(Gang("theirs", "ns", "theirs", "other", (role(8),), 0, ELIGIBLE, job="theirs"))
    )
    assert (at(env, 2 * HOUR).running, reserved(env)) == ({"theirs"}, {})


def test_a_reservation_ends_with_its_node_though_an_older_peer_is_back_in_line():
    env = Cluster(8, 4, parts=[queue("q", 8)]).submit("a", 4, run_time=HOUR).submit("older", 8)
    older = env.infos["older"]
    at(env.finish("older").submit("large", 8), ELIGIBLE).write(older)
    env.schedule().cluster.set_node("n0", None)
    assert "small" in env.finish("a").submit("small", 4).running


def test_an_elastic_gang_grows_once_a_reservation_is_cancelled():
    env = Cluster(8).submit("a", 2, run_time=HOUR).submit("b", 5, run_time=2 * HOUR)
    env.submit("elastic", role(1, count=8, min_count=1), control=PodControl.MANAGED)
    env.submit("large", 7)
    assert at(env, ELIGIBLE).finish("a").finish("large").nodes_of("elastic") == {"n0": 3}


def test_a_gang_that_is_quarantined_does_not_grow_and_its_end_is_still_counted_on():
    elastic = role(1, count=8, min_count=1)
    env = Cluster(8).submit("a", 6)
    env.submit("odd", elastic, control=PodControl.MANAGED, run_time=HOUR)
    env.write(env.infos["odd"], quarantined=True)
    assert env.finish("a").nodes_of("odd") == {"n0": 2}
    assert reserved(at(env.submit("large", 8), ELIGIBLE)) == {"large": 1.0}


def test_a_gang_that_a_resource_quota_holds_back_preempts_after_the_minimum_run_time():
    env = Cluster(8, parts=[queue("q", 8, preemption=BY_PRIORITY, timing=Timing(math.inf, 300))])
    env.cluster.set_resource_quota("ns", "few", NamespaceQuota(Resources(pods=ONE)))
    pod = role(1, quota_usage=QuotaUsage(Resources(pods=ONE)))
    assert not env.submit("low", pod).submit("high", pod, priority=1).evicted
    assert at(env, 301).evicted == {"low"}


def test_a_reservation_on_a_lost_node_is_made_again_at_once():
    env = Cluster(8, 4, parts=[queue("q", 8)]).submit("a", 4, run_time=HOUR).submit("large", 8)
    assert reserved(at(env, ELIGIBLE)) == {"large": 1.0}
    env.cluster.set_node("n0", None)
    assert reserved(env.schedule()) == {}


@pytest.mark.parametrize(("most", "hours", "is_lower_bound"), [(5000, 16, False), (101, 6, True)])
def test_an_estimate_counts_a_neighbours_backlog_or_is_a_lower_bound(
    most, hours, is_lower_bound, monkeypatch
):
    """Both queues borrow all that they use, 20 jobs run at once, and 300 older ones wait."""
    monkeypatch.setattr(estimate, "MOST_WAITING", most)
    env = SchedulerHarness(cohort("all", 20), queue("busy", 0, "all"), queue("mine", 0, "all"))
    for n in range(320):
        env.enqueue(f"sweep{n}", "busy", 1, run_time=HOUR)
    env.submit("late", "mine", 1, run_time=HOUR)
    starts = estimate_starts(Snapshot.of(env.scheduler, env.now))
    assert starts["late"].start == pytest.approx(hours * HOUR, abs=60)
    assert {uid for uid, each in starts.items() if each.is_lower_bound} == (
        {"late"} if is_lower_bound else set()
    )
    assert len(starts) == DEPTH + 1
