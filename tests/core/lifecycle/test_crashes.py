"""Crash loops, and the wait for a rank that is still exiting."""

import pytest

from muster.core.lifecycle.crash_loops import SHORT_RUN
from muster.core.lifecycle.policy import Action, PodThreshold, Rule, Trigger
from muster.core.lifecycle.state import Ending, PodPhase, ReplicaId, Restarts
from muster.core.model.causes import Cause
from tests.core.lifecycle.harness import running

FIRST, SECOND = ReplicaId("worker", 0), ReplicaId("worker", 1)
FAILED = frozenset({Trigger.FAILED})


def crash_in_place(job, count, last_run=1):
    job.set(FIRST, restarts=Restarts(count, last_run, is_down=True))
    return job.sync().ending


@pytest.mark.parametrize(("fields", "limit"), [({}, 6), ({"crash_limit": 9}, 9)])
def test_a_container_that_keeps_crashing_fails_its_job(fields, limit):
    job = running(**fields)
    assert crash_in_place(job, limit - 1) is None
    assert crash_in_place(job, limit) is Ending.FAILED
    assert (job.state.cause, "crash loop" in job.state.message) == (Cause.CRASHED, True)


def test_crashes_before_a_long_run_or_while_a_peer_is_starting_do_not_count():
    job = running()
    assert crash_in_place(job, 20, SHORT_RUN) is None
    job.set(SECOND, phase=PodPhase.PENDING)
    assert crash_in_place(job, 30) is None
    job.set(SECOND, phase=PodPhase.RUNNING)
    assert [crash_in_place(job, count) for count in (35, 36)] == [None, Ending.FAILED]


@pytest.mark.parametrize("restart", [Action.RESTART_JOB, Action.RESTART_POD])
@pytest.mark.parametrize(("run", "attempts"), [(1, 7), (SHORT_RUN, 13)])
def test_pods_that_keep_failing_at_once_are_not_replaced_for_ever(restart, run, attempts):
    job = running(Rule(restart, FAILED))
    for _ in range(12):
        if job.wait(run).ending is None:
            job.exit(FIRST, 139)
            job.run()
    assert (job.state.attempt, job.state.ending is None) == (attempts, attempts > 7)


def test_a_rank_that_exits_just_after_its_peer_may_have_failed_before_it():
    job = running(Rule(Action.FAIL, FAILED))
    job.exit(FIRST, 1)
    job.set(FIRST, ended_at=job.now, raised_at=job.now - 0.25)
    assert (job.sync().ending, job.due()) == (None, job.now + 3)

    job.exit(SECOND, 1)
    job.set(SECOND, ended_at=job.now + 1, raised_at=job.now - 0.5)
    assert job.wait(3).message == "worker-1: it exited with code 1"


def test_a_success_during_that_wait_does_not_hide_the_failure():
    job = running(Rule(Action.FAIL, FAILED), succeeds_early_at=(PodThreshold(1),))
    job.exit(SECOND, 1)
    job.set(SECOND, ended_at=job.now)
    job.wait(1)
    job.exit(FIRST)
    job.set(FIRST, ended_at=job.now)
    assert job.sync().ending is Ending.FAILED
