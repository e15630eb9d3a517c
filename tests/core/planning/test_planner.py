"""Reservations, backfill, minimum run times and forecasts, case by case."""

import math

import pytest
from msgspec.structs import replace

from muster.api.timing import LONGEST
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
from tests.core.harness import Cluster, Scene, cohort, queue, role

HOUR = 3600
RIPE = 700  # just past the default wait for a reservation
BY_PRIORITY = Preemption(PreemptionPolicy.LOWER_PRIORITY, PreemptionPolicy.ANY)


def at(scene, now):
    scene.now = now
    return scene.settle()


def reserved(scene):
    reservations = scene.scheduler.planner.reservations.by_queue.values()
    return {each.gang.name: round(each.at / HOUR, 1) for each in reservations}


def starving(*limits, **policies):
    """Quota 100, of which two gangs have 30 each, while one of 50 waits."""
    scene = Scene(queue("q", 100, **policies))
    for name, limit in zip("ab", limits, strict=True):
        scene.submit(name, "q", 30, run_time=limit)
    return scene.submit("large", "q", 50)


@pytest.mark.parametrize("limit", [None, HOUR])
@pytest.mark.parametrize(("patience", "starts"), [(600, True), (math.inf, False)])
def test_small_gangs_that_keep_arriving_do_not_starve_a_large_one(limit, patience, starts):
    scene = starving(limit, limit, timing=Timing(patience))
    ends = {"a": HOUR / 2, "b": HOUR - 60}
    for now in range(60, 2 * HOUR, 60):
        at(scene, now).submit(f"small{now}", "q", 10, run_time=limit and 900)
        for name in scene.running - {"large"}:
            if now >= ends.setdefault(name, now + 840):
                scene.finish(name)
    assert ("large" in scene.running) is starts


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
    scene = at(starving(*limits), RIPE).submit("small", "q", size, run_time=run_time)
    assert ("small" in scene.running) is passes
    assert passes or scene.reason("small").code is WaitCode.RESERVED


def test_nothing_is_reserved_until_a_gang_has_waited():
    scene = at(starving(HOUR, HOUR), 500)
    assert (reserved(scene), scene.scheduler.due_at()) == ({}, 602)
    assert reserved(at(scene, 602)) == {"large": 1.0}


def test_a_reservation_is_made_again_after_a_restart():
    scene = at(starving(HOUR, HOUR), RIPE).submit("small", "q", 40)
    scene.restart()
    assert (scene.settle().running, reserved(scene)) == ({"a", "b"}, {"large": 1.0})


def test_a_cancelled_reservation_holds_nobody_back():
    scene = at(starving(HOUR, HOUR), RIPE).submit("small", "q", 40)
    assert "small" in scene.finish("large").running


def test_a_short_gang_passes_a_long_one_of_its_size():
    scene = at(starving(2 * HOUR, 2 * HOUR), RIPE).submit("long", "q", 40, run_time=9 * HOUR)
    assert scene.submit("short", "q", 40, run_time=HOUR).running == {"a", "b", "short"}


def test_a_higher_priority_is_not_held_back():
    scene = at(starving(HOUR, HOUR), RIPE)
    assert "urgent" in scene.submit("urgent", "q", 40, priority=1).running


def test_an_early_end_brings_a_reservation_forward():
    scene = Scene(queue("q", 3))
    for hours in (1, 5, 9):
        scene.submit(f"for{hours}", "q", 1, run_time=hours * HOUR)
    assert reserved(at(scene.submit("large", "q", 2), RIPE)) == {"large": 5.0}
    assert reserved(at(scene.finish("for9"), RIPE + 31)) == {"large": 1.0}


def test_a_gang_that_never_ends_does_not_idle_its_queue_for_ever():
    scene = Scene(queue("q", 8)).submit("notebook", "q", 1).submit("all", "q", 8)
    assert "small" not in at(scene, RIPE).submit("small", "q", 1).running
    assert "small" in at(scene, 32 * HOUR).running


def test_a_gang_of_another_flavor_is_not_held_back():
    scene = Scene(queue("q", {"big": 8, "small": 2})).submit("a", "q", 4).submit("large", "q", 8)
    assert at(scene, RIPE).submit("either", "q", 2).assigned("either") == [("small", 1)]


@pytest.mark.parametrize("size", [role(9), role(8, count=3), role(8, count=2)])
def test_a_gang_that_could_never_fit_reserves_nothing(size):
    scene = Cluster(8, 8).pod("stranger", "n1", 1).submit("a", 1, run_time=HOUR)
    at(scene.submit("large", size), RIPE).submit("small", 4)
    assert (scene.running, reserved(scene)) == ({"a", "small"}, {})


def test_a_node_is_drained_for_a_gang_that_needs_it_whole():
    scene = Cluster(8, 8).submit("a", 5, run_time=HOUR).submit("b", 5, run_time=9 * HOUR)
    at(scene.submit("large", 8), RIPE).submit("first", 3).submit("second", 3)
    assert (scene.plan("first"), scene.reason("second").code) == (
        scene.plan("b"),
        WaitCode.RESERVED,
    )
    assert "large" in scene.finish("a").running


def test_a_reservation_leaves_idle_nodes_to_other_queues():
    scene = Cluster(8, 8, parts=[queue("q", 8), queue("other", 8)]).submit("a", 8, run_time=HOUR)
    assert reserved(at(scene.submit("next", 8), RIPE)) == {"next": 1.0}
    Scene.enqueue(scene, "theirs", "other", 8, job="theirs")
    assert "theirs" in scene.settle().running


def test_a_namespaces_quota_is_reserved_too():
    def pods(count):
        return role(1, count, quota_usage=QuotaUsage(Resources(pods=ONE)))

    scene = Cluster(64)
    scene.cluster.set_resource_quota("ns", "few", NamespaceQuota(Resources(pods=4 * ONE)))
    at(scene.submit("a", pods(2), run_time=2 * HOUR).submit("large", pods(4)), RIPE)
    scene.submit("long", pods(1)).submit("short", pods(2), run_time=HOUR)
    assert scene.running == {"a", "short"}


def test_an_elastic_gang_does_not_grow_into_a_reservation():
    scene = Cluster(8).submit("a", 2, run_time=HOUR).submit("b", 5, run_time=2 * HOUR)
    scene.submit("elastic", role(1, count=8, min_count=1), control=PodControl.MANAGED).submit(
        "large", 7
    )
    assert at(scene, RIPE).finish("a").plan("elastic") == {"n0": 1}


@pytest.mark.parametrize(("size", "passes"), [(4, True), (5, False)])
def test_a_borrowers_reservation_holds_back_only_borrowers(size, passes):
    scene = Scene(*(queue(name, 4, "all") for name in ("ours", "theirs", "idle")))
    at(scene.submit("a", "ours", 4, run_time=HOUR).submit("large", "ours", 12), RIPE)
    assert ("small" in scene.submit("small", "theirs", size).running) is passes


def test_a_reservation_does_not_outrank_a_queue_with_a_smaller_share():
    parts = (cohort("all", 12), queue("heavy", 0, "all"), queue("light", 0, "all"))
    scene = Scene(*parts, fair_sharing=tuple(FairSharing)).submit("a", "heavy", 8, run_time=HOUR)
    assert reserved(at(scene.submit("large", "heavy", 12), RIPE)) == {"large": 1.0}
    assert "small" in scene.submit("small", "light", 4).running
    assert "more" not in scene.finish("small").submit("more", "heavy", 4).running


def test_no_gang_is_preempted_before_its_minimum_run_time():
    scene = Scene(queue("q", 1, preemption=BY_PRIORITY, timing=Timing(min_run_time=300)))
    at(scene.submit("low", "q", 1).submit("high", "q", 1, priority=1), 299)
    assert (scene.leaving, scene.reason("high").code) == (set(), WaitCode.MIN_RUN_TIME)
    assert at(scene, scene.scheduler.due_at()).leaving == {"low"}
    assert scene.now < 301


@pytest.mark.parametrize(
    ("saved_at", "priority", "victim"),
    [(0, 0, "new"), (50, 0, "new"), (150, 0, "old"), (150, 1, "new")],
)
def test_among_equal_victims_the_one_that_loses_least_goes(saved_at, priority, victim):
    scene = Scene(queue("q", 2, preemption=BY_PRIORITY)).submit("old", "q", 1, priority=priority)
    at(scene, 100).submit("new", "q", 1).write(scene.infos["old"], checkpoint_at=saved_at)
    assert at(scene, 200).submit("high", "q", 1, priority=9).leaving == {victim}


def test_a_backlog_is_not_reworded_as_its_reason_comes_and_goes():
    scene = at(starving(HOUR, HOUR), RIPE).submit("filler", "q", 40, run_time=60)
    for n in range(500):
        scene.enqueue(f"small{n}", "q", 40)
    assert len(scene.settle().scheduler.take_reason_changes()) > 500
    assert scene.finish("filler").reason("small499").code is WaitCode.RESERVED
    assert len(scene.scheduler.take_reason_changes()) < 10


def test_the_forecast_follows_the_limits_as_far_as_they_are_known():
    scene = Cluster(8).submit("running", 8, run_time=HOUR).bind("running")
    for name, run_time in {"first": 2 * HOUR, "second": None, "third": HOUR}.items():
        scene.submit(name, 8, run_time=run_time)
    scene.configure(replace(scene.config, queues={"q": queue("q", 8, strict=True)}))
    starts = estimate_starts(Snapshot.of(scene.scheduler, scene.now))
    assert starts == pytest.approx({"first": HOUR, "second": 3 * HOUR}, abs=1)
    assert scene.settle().running == {"running"}
    assert estimate_starts(Snapshot.of(scene.scheduler, 2 * HOUR)) == {}  # it has overrun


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
    ],
)
def test_an_expected_start_is_written_only_when_it_has_moved_far(stored, new, written):
    info = WorkloadInfo(Gang("uid", "ns", "job", "q", ()), start_estimate=stored)
    action = next_action.next_action(Observed(info, start_estimate=new), Timeouts(), now=0)
    assert action == (actions.SetExpectedStart(new) if written else actions.Wait())


def test_a_reservation_outlives_an_edit_of_the_queues():
    scene = Scene(queue("q", 100)).submit("a", "q", 70, run_time=9 * HOUR).submit("first", "q", 40)
    at(scene, RIPE).enqueue("larger", "q", 100)
    at(scene, 2 * RIPE).configure(replace(scene.config, namespaces={"new": {}}))
    assert reserved(scene.settle()) == {"first": 9.0}


def test_the_queues_of_a_large_cohort_take_turns():
    names = [f"q{n}" for n in range(MOST_IN_A_TREE + 1)]
    scene = Scene(*(queue(name, 1, "all") for name in names))
    scene.submit("hog", "q0", len(names), run_time=HOUR)
    for name in names:
        scene.enqueue(name, name, 1)
    (left_out,) = set(names) - set(reserved(at(scene, RIPE)))
    lucky = next(iter(reserved(scene)))
    scene.submit("next", lucky, 1).finish(lucky)
    assert set(reserved(scene)) == set(names) - {lucky} >= {left_out}


def test_a_reservation_does_not_put_off_a_preemption_that_is_due_sooner():
    scene = Scene(queue("q", 1, preemption=BY_PRIORITY, timing=Timing(min_run_time=HOUR / 2)))
    scene.submit("low", "q", 1).submit("high", "q", 1, priority=1)
    while not scene.leaving:
        at(scene, scene.scheduler.due_at())
    assert scene.now == pytest.approx(HOUR / 2, abs=1)


def test_a_reservation_follows_an_estimate_that_is_corrected():
    scene = at(starving(9 * HOUR, 9 * HOUR), RIPE)
    scene.write(scene.infos["a"], gang=replace(scene.infos["a"].gang, run_time=HOUR))
    assert reserved(at(scene, RIPE + 31)) == {"large": 1.0}


@pytest.mark.parametrize("ahead", [0, DEPTH])
def test_the_forecast_keeps_the_reservation_that_stands(ahead):
    scene = Scene(queue("q", 100)).submit("a", "q", 100, run_time=9 * HOUR)
    for n in range(ahead):
        scene.enqueue(f"tiny{n}", "q", 1, run_time=HOUR)
    scene.write(
        WorkloadInfo(Gang("first", "ns", "z", "q", (role(60),), 0, ahead + 1, run_time=HOUR))
    )
    at(scene, HOUR).enqueue("larger", "q", 100, run_time=HOUR)
    assert reserved(at(scene, 2 * HOUR)) == {"z": 9.0}
    starts = estimate_starts(Snapshot.of(scene.scheduler, scene.now))
    assert starts["first"] == pytest.approx(9 * HOUR, abs=1)


def test_a_forecast_of_years_takes_few_decisions(monkeypatch):
    scene = Scene(queue("q", 1)).submit("a", "q", 1, run_time=LONGEST).submit("b", "q", 1)
    decide, calls = Scheduler.schedule, []
    monkeypatch.setattr(Scheduler, "schedule", lambda *given: calls.append(1) or decide(*given))
    assert estimate_starts(Snapshot.of(scene.scheduler, 0)) == pytest.approx({"b": LONGEST}, abs=1)
    assert len(calls) < 1000


@pytest.mark.parametrize("size", [role(99), role(8, count=2)])
def test_nothing_is_kept_for_a_gang_behind_a_strict_head_that_can_never_start(size):
    scene = Cluster(8, parts=[queue("q", 16, strict=True), queue("other", 8)])
    at(scene.submit("a", 4, run_time=HOUR).submit("large", 8), RIPE)
    scene.submit("impossible", size, priority=1).finish("a")
    scene.write(
        WorkloadInfo(Gang("theirs", "ns", "theirs", "other", (role(8),), 0, RIPE, job="theirs"))
    )
    assert (at(scene, 2 * HOUR).running, reserved(scene)) == ({"theirs"}, {})


def test_a_reservation_ends_with_its_node_though_an_older_peer_is_back_in_line():
    scene = Cluster(8, 4, parts=[queue("q", 8)]).submit("a", 4, run_time=HOUR).submit("older", 8)
    older = scene.infos["older"]
    at(scene.finish("older").submit("large", 8), RIPE).write(older)
    scene.settle().cluster.set_node("n0", None)
    assert "small" in scene.finish("a").submit("small", 4).running


def test_an_elastic_gang_grows_once_a_reservation_is_cancelled():
    scene = Cluster(8).submit("a", 2, run_time=HOUR).submit("b", 5, run_time=2 * HOUR)
    scene.submit("elastic", role(1, count=8, min_count=1), control=PodControl.MANAGED).submit(
        "large", 7
    )
    assert at(scene, RIPE).finish("a").finish("large").plan("elastic") == {"n0": 3}


def test_a_gang_that_is_set_aside_does_not_grow_and_its_end_is_still_counted_on():
    elastic = role(1, count=8, min_count=1)
    scene = (
        Cluster(8).submit("a", 6).submit("odd", elastic, control=PodControl.MANAGED, run_time=HOUR)
    )
    scene.write(scene.infos["odd"], quarantined=True)
    assert scene.finish("a").plan("odd") == {"n0": 2}
    assert reserved(at(scene.submit("large", 8), RIPE)) == {"large": 1.0}


def test_a_gang_that_a_resource_quota_holds_back_preempts_after_the_minimum_run_time():
    scene = Cluster(8, parts=[queue("q", 8, preemption=BY_PRIORITY, timing=Timing(math.inf, 300))])
    scene.cluster.set_resource_quota("ns", "few", NamespaceQuota(Resources(pods=ONE)))
    pod = role(1, quota_usage=QuotaUsage(Resources(pods=ONE)))
    assert not scene.submit("low", pod).submit("high", pod, priority=1).leaving
    assert at(scene, 301).leaving == {"low"}


def test_a_reservation_on_a_lost_node_is_made_again_at_once():
    scene = Cluster(8, 4, parts=[queue("q", 8)]).submit("a", 4, run_time=HOUR).submit("large", 8)
    assert reserved(at(scene, RIPE)) == {"large": 1.0}
    scene.cluster.set_node("n0", None)
    assert reserved(scene.settle()) == {}
