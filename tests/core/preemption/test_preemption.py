"""Who makes room for whom."""

import pytest
from msgspec.structs import replace

from muster.core.model.admission import EvictionReason
from muster.core.model.queues import FairSharing, Preemption, PreemptionPolicy
from muster.core.model.wait_reason import WaitCode
from muster.core.scheduler.assumed import PREEMPTION_TIMEOUT
from muster.core.workload.info import Owner
from tests.core.harness import SchedulerHarness, cohort, queue

LOWER = Preemption(PreemptionPolicy.LOWER_PRIORITY)
RECLAIM = Preemption(PreemptionPolicy.LOWER_PRIORITY, PreemptionPolicy.ANY)
FAIR = tuple(FairSharing)


@pytest.mark.parametrize(
    ("running", "size", "victims"),
    [
        ([(4, 0), (4, 0)], 4, {1}),  # the newest
        ([(4, 0), (4, 1)], 4, {0}),  # the lowest priority
        ([(6, 1), (1, 0), (1, 0)], 6, {0}),  # the small ones would have gone in vain
        ([(4, 0), (2, 0), (2, 0)], 4, {0}),  # one victim rather than two
        ([(4, 1), (2, 0), (2, 0)], 4, {1, 2}),  # but not at the cost of a higher priority
        ([(4, 5), (4, 0)], 8, set()),  # it would not fit even so
        ([(8, 5)], 1, set()),
    ],
)
def test_victims_within_a_queue(running, size, victims):
    env = SchedulerHarness(queue("q", 8, preemption=LOWER))
    for n, (gpus, priority) in enumerate(running):
        env.submit(f"job{n}", "q", gpus, priority=priority)
    assert env.submit("new", "q", size, priority=5).evicted == {f"job{n}" for n in victims}
    assert ("new" in env.release().running) == bool(victims)


@pytest.mark.parametrize(
    ("policy", "leaving"),
    [(PreemptionPolicy.LOWER_OR_NEWER, {"newer"}), (PreemptionPolicy.LOWER_PRIORITY, set())],
)
def test_an_older_gang_against_a_newer_one(policy, leaving):
    env = SchedulerHarness(queue("q", 4, preemption=Preemption(policy))).submit("oldest", "q", 2)
    env.submit("older", "q", 4).submit("newer", "q", 2)
    assert env.finish("oldest").evicted == leaving


@pytest.mark.parametrize(
    ("policy", "size", "priority", "reason"),
    [
        (Preemption(), 2, 9, None),
        (Preemption(in_cohort=PreemptionPolicy.ANY), 2, 0, EvictionReason.RECLAIM),
        (Preemption(in_cohort=PreemptionPolicy.LOWER_PRIORITY), 2, 5, None),
        (Preemption(in_cohort=PreemptionPolicy.LOWER_PRIORITY), 2, 6, EvictionReason.RECLAIM),
        (Preemption(in_cohort=PreemptionPolicy.ANY), 3, 9, None),
        (Preemption(in_cohort=PreemptionPolicy.ANY, to_borrow=True), 3, 9, EvictionReason.BORROWER),
        (Preemption(in_cohort=PreemptionPolicy.ANY, to_borrow=True), 3, 5, None),
        (Preemption(in_cohort=PreemptionPolicy.ANY, to_borrow=True, to_borrow_up_to=4), 3, 9, None),
    ],
)
def test_taking_from_a_borrower(policy, size, priority, reason):
    env = SchedulerHarness(queue("q", 2, "c", preemption=policy), queue("other", 2, "c"))
    env.submit("borrower", "other", 4, priority=5).submit("new", "q", size, priority=priority)
    assert env.evictions == ([("borrower", reason)] if reason else [])


def test_a_queue_within_its_quota_loses_nothing():
    env = SchedulerHarness(
        queue("q", 2, "c", preemption=RECLAIM), queue("modest", 2, "c"), queue("greedy", 0, "c")
    )
    env.submit("borrower", "greedy", 2, priority=9).submit("modest", "modest", 2)
    assert env.submit("new", "q", 2).evicted == {"borrower"}


def test_a_cohorts_quota_is_reclaimed_from_outside_it_whatever_the_priority():
    env = SchedulerHarness(
        cohort("ours", 2, "root"),
        queue("q", 0, "ours", preemption=RECLAIM),
        queue("far", 0, "root"),
    )
    env.submit("outsider", "far", 2, priority=9).submit("new", "q", 2)
    assert env.evicted == {"outsider"}


@pytest.fixture
def preempting():
    env = SchedulerHarness(queue("q", 4, preemption=LOWER)).submit("a", "q", 2).submit("b", "q", 2)
    return env.submit("urgent", "q", 4, priority=5)


@pytest.mark.parametrize("crash", [False, True])
def test_what_is_freed_is_held_for_the_preemptor(preempting, crash):
    preempting.release("a").submit("small", "q", 1)
    if crash:
        preempting.restart()
    assert preempting.schedule().running == set()
    assert preempting.reason("urgent").code is WaitCode.PREEMPTING
    assert preempting.release("b").running == {"urgent"}
    assert len(preempting.evictions) == 2


def test_a_more_urgent_gang_takes_the_room_as_soon_as_it_is_free(preempting):
    preempting.submit("most-urgent", "q", 4, priority=9)
    assert preempting.release().evicted == {"urgent"}
    assert preempting.release().running == {"most-urgent"}


def test_a_preemptor_that_goes_away_holds_nothing(preempting):
    assert preempting.release("a").finish("urgent").running == {"a"}


def test_a_preemptor_gives_up_on_a_victim_that_never_leaves(preempting):
    preempting.release("a")
    preempting.now += PREEMPTION_TIMEOUT
    assert preempting.schedule().running == {"a"}
    assert preempting.reason("urgent").code is WaitCode.QUOTA
    assert preempting.release("b").release().running == {"urgent"}


def test_two_preemptors_each_wait_for_their_own_victim_alone():
    env = SchedulerHarness(queue("q", 4, preemption=LOWER)).submit("a", "q", 2).submit("b", "q", 2)
    env.submit("first", "q", 2, priority=5).submit("second", "q", 2, priority=5)
    assert env.evictions == [("b", EvictionReason.PRIORITY), ("a", EvictionReason.PRIORITY)]
    assert env.release("a").running == {"second"}


@pytest.mark.parametrize("owner", [Owner.ORPHANED, Owner.DELETED])
def test_deleting_a_job_does_not_shield_its_pods(owner):
    env = (
        SchedulerHarness(queue("q", 4, preemption=LOWER))
        .submit("job", "q", 2)
        .submit("gone", "q", 2)
    )
    env.write(env.infos["gone"], owner=owner)
    assert env.submit("urgent", "q", 2, priority=5).evicted == {"gone"}


@pytest.mark.parametrize(("weight", "share"), [(1, 6), (2, 8), (3, 9), (0, 0)])
def test_fair_shares_follow_the_weights(weight, share):
    theirs = queue("theirs", 0, "c", preemption=RECLAIM)
    ours = replace(theirs, name="ours", weight=weight * 1000)
    env = SchedulerHarness(cohort("c", 12), theirs, ours, fair_sharing=FAIR)
    for name in ("theirs", "ours"):
        for n in range(12):
            env.submit(f"{name}{n}", name, 1).release()
    assert sum(name.startswith("ours") for name in env.running) == share
    assert len(env.evictions) == share


@pytest.mark.parametrize("crash", [False, True])
def test_a_victim_of_fair_sharing_is_not_readmitted_before_its_preemptor(crash):
    queues = [queue(name, 0, "c", preemption=RECLAIM) for name in ("a", "b")]
    env = SchedulerHarness(cohort("c", 8), *queues, fair_sharing=FAIR)
    for n in range(8):
        env.submit(f"a{n}", "a", 1)
    env.submit("b", "b", 3)
    for name in sorted(env.evicted):
        env.write(env.infos[name], admission=None)
        if crash:
            env.restart()
        env.schedule()
    assert "b" in env.running
    assert len(env.evictions) == 3
