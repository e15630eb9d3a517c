"""Random rules, and random things that happen to pods, in any order."""

import random

import pytest
from msgspec.structs import replace

from muster.core.lifecycle import transitions
from muster.core.lifecycle.policy import Action, Cleanup, PodThreshold, Trigger
from muster.core.lifecycle.state import Ending, Phase, PodPhase, UserCommand
from tests.core.lifecycle.harness import (
    EVICTED,
    NO_IMAGE,
    REJECTED,
    JobHarness,
    job_policy,
    on,
    round_trip,
)

RESTARTS = [action for action in Action if action.name.startswith("RESTART")]


def random_policy(rng, triggers, actions):
    job_rules = [
        on(trigger, rng.choice(actions), rng.choice([0, 0, 7]))
        for trigger in triggers
        if rng.random() < 0.6
    ]
    return job_policy(
        *job_rules,
        role={"minimum": rng.randint(1, 4), "partition": 2, "crash_limit": 2},
        succeeds_early_at=rng.choice([(), (PodThreshold(1, "boss"),)]),
        retry_limit=rng.choice([None, 1, 4]),
        crash_limit=rng.choice([None, 3]),
        coupled=rng.random() < 0.5,
        cleanup=rng.choice(list(Cleanup)),
    )


def machine_acts(job, rng, replica):
    match rng.randrange(4):
        case 0:
            del job.pods[replica]
        case 1:
            job.set(replica, node_not_ready_since=job.now)
        case 2:
            job.exit(replica, rng.choice([0, 143]), EVICTED)
        case 3:
            job.exit(replica, 137, REJECTED)


def program_acts(job, rng, replica):
    pod = job.pods[replica]
    match rng.randrange(4):
        case 0 | 1:
            job.exit(replica, rng.choice([0, 1]))
        case 2:
            job.set(replica, crashes=pod.crashes + 1)
        case 3 if pod.phase is PodPhase.PENDING:
            job.set(replica, unschedulable=True, fault=NO_IMAGE)


def step(job, rng, faults):
    live = sorted(replica for replica, pod in job.pods.items() if pod.live)
    match rng.randrange(8):
        case 0 | 1:
            for replica in rng.sample(live, min(len(live), rng.randint(1, 2))):
                rng.choice(faults)(job, rng, replica)
        case 2:
            job.now += rng.choice([0.25, 8, 70])
        case 3 if not job.state.started and not live and not job.state.ending:
            job.start()
        case 3 if rng.random() < 0.3 or job.state.eviction_request:
            job.stop()
        case 4:
            before, unconfirmed = job.sync(), job.state.unconfirmed_failure
            after = job.delete_pods()
            raised = (after.retries, after.disruptions) != (before.retries, before.disruptions)
            assert unconfirmed or not raised, "its own deletions were taken for faults"
        case 5:
            if job.create_pods():
                assert job.pods.keys() == job.state.created | job.state.to_delete
        case _:
            job.run()


def check(job, before):
    state = job.sync()
    assert round_trip(state) == state
    assert len(state.created) == sum(map(len, (state.active, state.succeeded, state.failed)))
    assert len(state.history) <= transitions.HISTORY
    assert state.attempt >= before.attempt
    if state.ending is None:
        assert not state.to_delete & state.created
        assert job.pods.keys() <= state.to_delete | state.created, "a pod is unaccounted for"
    if before.phase is Phase.ENDED and before.ending is not Ending.ABORTED:
        assert state.phase is Phase.ENDED
        assert (state.ending, state.message) == (before.ending, before.message)


@pytest.mark.parametrize("seed", range(10))
def test_whatever_happens_the_state_is_consistent_and_comes_to_an_end(seed):
    rng = random.Random(seed)
    for _ in range(30):
        job = JobHarness(random_policy(rng, Trigger, [*Action, *RESTARTS * 3]))
        for turn in range(50):
            before = job.state
            step(job, rng, [machine_acts, program_acts])
            if rng.random() < 0.03:
                job.sync(UserCommand(str(turn), rng.choice(list(Action))))
            check(job, before)

        job.policy = replace(job.policy, rules=())
        for _ in range(4):
            if not (job.state.started or job.state.ending):
                job.start()
            job.run()
            for replica in job.state.active & job.pods.keys():
                job.exit(replica)
            job.wait(100)
        assert job.delete_pods().phase is Phase.ENDED


@pytest.mark.parametrize("seed", range(5))
def test_machines_alone_never_end_a_job_or_spend_a_retry(seed):
    rng = random.Random(seed)
    for _ in range(20):
        job = JobHarness(random_policy(rng, [Trigger.DISRUPTED, Trigger.FAILED], RESTARTS))
        for _ in range(50):
            before = job.state
            step(job, rng, [machine_acts])
            check(job, before)
            assert (job.state.ending, job.state.retries) == (None, 0)
            assert job.state.disruptions <= before.disruptions + 2


@pytest.mark.parametrize("seed", range(5))
def test_attempts_of_a_job_that_restarts_whole_never_overlap(seed):
    rng = random.Random(seed)
    whole = [on(trigger, Action.RESTART_JOB) for trigger in (Trigger.DISRUPTED, Trigger.FAILED)]
    job = JobHarness(
        job_policy(*whole, coupled=True, succeeds_finally_at=(PodThreshold(99),)), disruptions=1000
    )
    for _ in range(500):
        step(job, rng, [machine_acts, program_acts])
        job.sync()
        assert len({pod.attempt for pod in job.pods.values()}) <= 1
    assert job.state.attempt > 5
