"""Retries, and what a job's end means after it was warned of its time limit."""

import pytest
from msgspec.structs import replace

from muster.core.lifecycle import desired_pods, time_limit
from muster.core.lifecycle.policy import PodThreshold
from muster.core.lifecycle.state import Ending, Phase
from muster.core.model.admission import EvictionReason
from tests.core.lifecycle.harness import BOSS, EVICTED, JobHarness, job_policy, running, worker

REQUEUE = EvictionReason.REQUEUED


def warned(**fields):
    job = running(workers=1, time_limit=100, coupled=True, **fields)
    job.policy = replace(job.policy.with_retries(0), signal_at=int(job.now) + 80)
    return job


def leave(job, replica, code):
    job.exit(replica, code)
    job.set(replica, ended_at=job.now)
    return job.sync()


def test_retries_restart_the_whole_gang_and_machines_spend_none():
    job = JobHarness(job_policy(workers=1).with_retries(1))
    job.run()
    job.exit(worker(0), 137, EVICTED)
    job.run()
    job.stop()
    job.delete_pods()
    job.start()
    job.run()
    job.exit(worker(0), 3)
    assert (job.run(), job.state.retries) == ({BOSS, worker(0)}, 1)
    job.exit(BOSS, 3)
    assert job.sync().ending is Ending.FAILED


@pytest.mark.parametrize(
    ("codes", "requeues", "ending"),
    [
        ((0, 0), True, Ending.COMPLETED),
        ((138, 138), True, None),
        ((0, 1), True, None),
        ((1, 0), True, None),
        ((1, 0), False, Ending.FAILED),
    ],
)
def test_after_the_signal_every_rank_has_its_time_and_a_failure_is_the_timeout(
    codes, requeues, ending
):
    job = warned(requeues=requeues)
    job.wait(85)
    state = leave(job, BOSS, codes[0])
    assert (state.ending, state.eviction_request, state.to_delete) == (None, None, set())
    state = leave(job, worker(0), codes[1])
    assert (state.ending, state.retries) == (ending, 0)
    assert (state.eviction_request and state.eviction_request.reason) == (
        None if ending else REQUEUE
    )
    assert ("time limit" in state.message) == (ending is Ending.FAILED)


def test_a_crash_before_the_signal_is_a_crash_however_late_it_is_seen():
    job = warned(requeues=True)
    job.exit(BOSS, 3)
    job.set(BOSS, ended_at=job.now + 79)
    state = job.wait(200)
    assert (state.ending, state.eviction_request) == (Ending.FAILED, None)


def test_the_last_requeue_is_carried_out_and_the_next_timeout_is_final():
    job = warned(requeues=True)
    assert job.wait(100).eviction_request.reason is REQUEUE
    job.policy = replace(job.policy, requeues=False)  # the eviction has been counted
    assert job.sync().ending is None
    job.stop()
    job.delete_pods()
    job.start()
    job.run()
    assert job.wait(99).ending is None
    assert job.wait(1).ending is Ending.FAILED


@pytest.mark.parametrize("requeues", [False, True])
@pytest.mark.parametrize("goal", [(), (PodThreshold(1, "boss"),)])
@pytest.mark.parametrize("in_time", [False, True])
def test_work_that_was_done_in_time_counts_though_it_is_reported_late(requeues, goal, in_time):
    job = warned(requeues=requeues, succeeds_early_at=goal)
    if job.wait(100).eviction_request:
        job.stop()
    for replica in job.pods:
        job.set(replica, deleting=True)
    assert job.wait(5).phase is not Phase.ENDED
    assert desired_pods.awaited(job.state) == {BOSS, worker(0)}
    for replica in (worker(0), BOSS):
        job.exit(replica)
        job.set(replica, deleting=not in_time)
        job.sync()
        del job.pods[replica]

    state, timed_out = job.sync(), None if requeues else Ending.FAILED
    assert state.ending is (Ending.COMPLETED if in_time else timed_out)
    assert (state.phase is Phase.ENDED) == bool(state.ending)
    assert not desired_pods.awaited(state)


def test_a_timeout_is_final_soon_though_its_pods_stay():
    job = warned()
    limit = job.wait(100).ended_at
    assert job.due() == limit + time_limit.REPORTED_WITHIN == job.now + 15
    state = job.wait(15)
    assert (state.phase, state.ending, state.ended_at) == (Phase.ENDED, Ending.FAILED, limit)
