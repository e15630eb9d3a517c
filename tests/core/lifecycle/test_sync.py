"""A managed job's next state, for each thing that can happen to its pods."""

import sys

import pytest
from msgspec.structs import replace

from muster.core.lifecycle import desired_pods, transitions
from muster.core.lifecycle.policy import (
    Action,
    Cleanup,
    PartitionPolicy,
    PodThreshold,
    Rule,
    Trigger,
)
from muster.core.lifecycle.state import (
    Ending,
    FaultKind,
    PartitionId,
    PartitionState,
    Phase,
    PodPhase,
    PodState,
    ReplicaId,
    UserCommand,
)
from muster.core.model.admission import EvictionReason
from tests.core.lifecycle.harness import (
    BOSS,
    EVICTED,
    NO_IMAGE,
    REJECTED,
    JobHarness,
    job_policy,
    on,
    running,
    worker,
)

HOUR = 3600
WORKERS = {worker(rank) for rank in range(4)}
RESTART_IF_LOST = on(Trigger.DISRUPTED, Action.RESTART_JOB)
FAIL_IF_FAILED = on(Trigger.FAILED, Action.FAIL)


def cause(job, trigger):
    """Make it happen to worker 1."""
    match trigger:
        case Trigger.FAILED:
            job.exit(worker(1), 1)
        case Trigger.DISRUPTED:
            job.exit(worker(1), 143, EVICTED)
        case Trigger.CRASHED | Trigger.PARTITION_FAILED:
            job.set(worker(1), crashes=3)
        case Trigger.PARTITION_TIMED_OUT:
            late = {PartitionId("worker", 0): PartitionState(started_at=job.now - HOUR)}
            job.state = replace(job.state, partitions=late)
            job.exit(worker(0))
        case Trigger.PENDING | Trigger.SPLIT:
            job.set(worker(1), phase=PodPhase.PENDING, unschedulable=trigger is Trigger.SPLIT)
        case Trigger.ROLE_COMPLETED:
            for replica in WORKERS - {worker(1)}:
                job.exit(replica)
            job.sync()
            job.exit(worker(1))


@pytest.mark.parametrize("trigger", Trigger)
@pytest.mark.parametrize(
    ("action", "outcome"),
    [
        (Action.RESTART_POD, {worker(1)}),
        (Action.RESTART_PARTITION, {worker(0), worker(1)}),
        (Action.RESTART_ROLE, WORKERS),
        (Action.RESTART_JOB, WORKERS | {BOSS}),
        (Action.COMPLETE, Ending.COMPLETED),
        (Action.FAIL, Ending.FAILED),
        (Action.TERMINATE, Ending.TERMINATED),
        (Action.ABORT, Ending.ABORTED),
    ],
)
def test_every_trigger_takes_every_action(trigger, action, outcome):
    delay = 10 if trigger is Trigger.PENDING else 0
    each = PartitionPolicy(2, crash_limit=3, time_limit=HOUR)
    role = {"partition": 2, "crash_limit": 3, "each_partition": each}
    job = running(on(trigger, action, delay), role=role)
    cause(job, trigger)
    job.wait(delay)

    assert job.run() == (set() if isinstance(outcome, Ending) else outcome)
    state = job.state
    assert [incident.pod for incident in state.history] == ["worker-1"]
    if isinstance(outcome, Ending):
        assert (state.phase, state.ending) == (Phase.ENDED, outcome)
        assert not any(pod.live for pod in job.pods.values())
    else:
        charged = (0, 1) if trigger is Trigger.DISRUPTED else (1, 0)
        assert (state.phase, state.attempt) == (Phase.RUNNING, 2)
        assert (state.retries, state.disruptions) == charged


def test_with_no_rule_a_lost_pod_is_replaced_and_a_failed_one_stays():
    job = running(succeeds_finally_at=(PodThreshold(5),))
    del job.pods[worker(0)]
    assert job.run() == {worker(0)}
    job.exit(worker(1), 1)
    assert job.run() == set()

    for replica in job.state.active:
        job.exit(replica)
    assert (job.sync().ending, job.state.message) == (Ending.FAILED, "only 4 of 5 pods succeeded")


def test_a_roles_rule_goes_before_the_jobs_and_may_go_by_exit_code():
    own = {"rules": (Rule(Action.RESTART_POD, exit_codes={137}),)}
    job = running(FAIL_IF_FAILED, role=own)
    job.exit(worker(0), 137)
    assert job.run() == {worker(0)}
    job.exit(worker(0), 1)
    assert job.delete_pods().ending is Ending.FAILED


@pytest.mark.parametrize("code", [0, 143])
def test_one_disruption_is_one_event_whatever_the_pod_exits_with(code):
    job = running(RESTART_IF_LOST, FAIL_IF_FAILED, succeeds_early_at=(PodThreshold(1, "boss"),))
    job.set(BOSS, deleting=True, fault=EVICTED)
    job.sync()
    job.exit(BOSS, code, EVICTED)
    job.exit(worker(0), 1)

    assert len(job.run()) == 5
    assert (job.state.disruptions, job.state.retries, len(job.state.history)) == (1, 0, 1)


def test_retries_and_disruptions_each_have_their_limit():
    job = running(
        on(Trigger.FAILED, Action.RESTART_POD), retry_limit=2, recovery={"disruptions": 9}
    )
    for _ in range(9):
        job.exit(BOSS, 143, REJECTED)
        assert job.run() == {BOSS}
    job.exit(BOSS, 1)
    assert job.run() == {BOSS}
    assert transitions.nodes_to_avoid(job.state, job.now) == {"n-boss-0"}
    saved = job.state, dict(job.pods)

    job.exit(BOSS, 1)
    assert job.delete_pods().message.endswith("it has no retries left")
    job.state, job.pods = saved
    job.exit(BOSS, 143, REJECTED)
    assert job.delete_pods().message.endswith("it has been disrupted 10 times")


def test_disruptions_fail_only_a_job_that_never_gets_a_steady_run():
    job = running(recovery={"disruptions": 2})
    for calm in (3600, 3600, 3600, 3000):
        job.wait(calm)
        job.exit(BOSS, 143, REJECTED)
        assert job.run() == {BOSS}
    job.exit(BOSS, 143, REJECTED)
    assert job.delete_pods().message.endswith("it has been disrupted 5 times")


def test_a_node_that_is_not_ready_is_waited_for_and_its_pod_must_go_before_the_next_attempt():
    job = running(RESTART_IF_LOST)
    job.set(worker(0), node_not_ready_since=job.now)
    assert job.due() == job.now + 30
    assert job.wait(29).phase is Phase.RUNNING
    assert job.wait(1).phase is Phase.RESTARTING

    job.pods = {worker(0): job.pods[worker(0)]}
    assert job.create_pods() == []
    assert (len(job.run()), job.state.left_pod_in, job.state.fenced_in) == (5, 1, 1)


def test_a_pod_that_is_left_behind_changes_nothing_for_the_peers_that_run_on():
    job = running()
    job.set(worker(0), node_not_ready_since=job.now)
    job.wait(30)
    del job.pods[worker(0)]
    assert (len(job.run()), job.state.left_pod_in, job.state.fenced_in) == (1, 1, 0)


@pytest.mark.parametrize("action", [Action.FAIL, Action.RESTART_JOB, None])
def test_a_failure_that_turns_out_to_be_a_dead_peers_is_taken_back(action):
    job_rules = [on(Trigger.FAILED, action)] if action else []
    job = running(RESTART_IF_LOST, *job_rules, crash_limit=1)
    job.exit(BOSS, 1) if action else job.set(BOSS, crashes=1)
    assert job.wait(0).phase in (Phase.ENDING, Phase.RESTARTING)
    job.set(worker(2), node_not_ready_since=job.now + 40)
    job.wait(40)

    assert len(job.run()) == 5
    state = job.state
    assert (state.phase, state.attempt, state.retries, state.disruptions) == (
        Phase.RUNNING,
        2,
        0,
        1,
    )
    assert state.history[-1].cause == "node n-worker-2 stopped answering"


def test_the_pod_that_ended_first_is_blamed_though_it_is_the_last_to_say_so():
    job = running(FAIL_IF_FAILED)
    job.exit(BOSS, 1)
    job.set(BOSS, ended_at=job.now)
    job.set(worker(3), ended_at=job.now, exit_code=7)
    assert job.sync().ending is None

    job.exit(worker(3), 7)
    assert job.delete_pods().message == "worker-3: it exited with code 7"


@pytest.mark.parametrize("action", [Action.RESTART_POD, Action.RESTART_ROLE])
@pytest.mark.parametrize("limit", [3, 9])
def test_retries_spent_while_a_peers_node_was_dead_are_given_back(action, limit):
    job = running(on(Trigger.FAILED, action), retry_limit=limit)
    for pause in (600, 10, 10):  # the first failure is its own
        job.exit(BOSS, 1)
        if job.sync().ending is None:
            job.run()
        job.wait(pause)
        if job.state.ending:
            break

    job.set(worker(2), node_not_ready_since=job.now)

    state = job.wait(30)
    assert (state.ending, state.retries, state.disruptions) == (None, 1, 1)


def test_a_retry_stays_spent_if_a_peer_is_merely_evicted_or_dies_much_later():
    evicted, late = (running(on(Trigger.FAILED, Action.RESTART_POD)) for _ in range(2))
    for job in (evicted, late):
        job.exit(BOSS, 1)
        job.run()
    evicted.exit(worker(2), 143, EVICTED)
    late.set(worker(2), node_not_ready_since=late.now + 61)
    for state in (evicted.sync(), late.wait(91)):
        assert (state.retries, state.disruptions) == (1, 1)


def test_a_failure_stands_once_its_peers_have_gone_or_the_time_to_confirm_it_is_over():
    prompt, slow = running(FAIL_IF_FAILED), running(FAIL_IF_FAILED)
    for job in (prompt, slow):
        job.exit(BOSS, 1)
        assert job.sync().phase is Phase.ENDING

    assert prompt.delete_pods().phase is slow.wait(60).phase is Phase.ENDED
    assert set(prompt.pods) == {BOSS}


def test_the_peers_of_a_lost_pod_are_excused_but_its_successor_is_not():
    job = running(FAIL_IF_FAILED, crash_limit=1)
    del job.pods[worker(0)]
    job.create_pods()
    job.exit(worker(1), 1)
    job.set(worker(2), crashes=2)
    job.run()
    assert (job.state.ending, job.state.retries, job.state.disruptions) == (None, 0, 1)

    job.exit(worker(0), 1)
    assert job.delete_pods().ending is Ending.FAILED


def test_restarts_in_place_count_only_from_when_it_was_whole_again():
    job = running(crash_limit=2)
    del job.pods[worker(0)]
    job.set(BOSS, crashes=5)
    job.run()
    job.set(BOSS, crashes=6)
    assert job.sync().ending is None
    job.set(BOSS, crashes=7)
    assert job.delete_pods().ending is Ending.FAILED


def test_a_timer_fires_unless_the_pod_runs_in_time():
    job = running(on(Trigger.DISRUPTED, Action.ABORT, delay=10))
    del job.pods[worker(0)]
    assert job.due() == job.now + 10
    job.run()
    assert job.wait(20).ending is None

    del job.pods[worker(0)], job.pods[worker(1)]
    job.create_pods()
    job.set(worker(0), phase=PodPhase.RUNNING)
    assert job.wait(9).ending is None
    assert job.wait(1).ending is Ending.ABORTED
    assert job.state.history[-1].pod == "worker-1"


def test_an_eviction_costs_nothing_and_cancels_the_timers_that_wait_for_a_pod():
    job = running(on(Trigger.DISRUPTED, Action.FAIL, delay=10))
    job.exit(worker(3))
    del job.pods[worker(0)]
    job.sync()
    job.stop()
    job.delete_pods()
    job.wait(100)
    job.start()

    assert job.run() == {BOSS, worker(0), worker(1), worker(2)}
    assert (job.state.ending, job.state.retries, job.state.disruptions) == (None, 0, 1)


def test_a_command_is_run_once_and_an_aborted_job_can_resume():
    job = running()
    for _ in range(2):
        job.sync(UserCommand("a", Action.RESTART_JOB))
        job.run()
    job.sync(UserCommand("b", Action.ABORT))
    assert (job.delete_pods().ending, job.state.attempt) == (Ending.ABORTED, 2)

    job.sync(UserCommand("c", Action.RESUME))
    job.start()
    assert (len(job.run()), job.state.retries) == (5, 1)


def test_scaling_raises_no_event_and_a_new_shape_replaces_every_pod():
    job = running(on(Trigger.DISRUPTED, Action.FAIL), FAIL_IF_FAILED)
    job_rules = job.policy.rules
    job.policy = job_policy(*job_rules, workers=2)
    assert (job.run(), len(job.pods)) == (set(), 3)
    job.policy = job_policy(*job_rules, workers=3, shape="3")

    assert len(job.run()) == 4
    assert (job.state.phase, job.state.history) == (Phase.RUNNING, ())


def test_a_manifests_fault_is_named_at_once_and_has_a_deadline():
    job = JobHarness(job_policy())
    job.create_pods()
    job.set(BOSS, fault=NO_IMAGE)
    assert (job.sync().message, job.state.eviction_request) == ("boss-0: no such image", None)

    assert job.wait(job.due() - job.now).eviction_request.reason is EvictionReason.NOT_READY
    assert [incident.fault_kind for incident in job.state.history] == [FaultKind.MANIFEST]


def test_a_fault_after_a_long_init_container_gets_its_time_too():
    job = JobHarness(job_policy())
    job.create_pods()
    job.wait(2400)
    job.set(BOSS, fault=NO_IMAGE, last_step=job.now)
    assert job.sync().eviction_request is None
    assert job.due() == job.now + job.recovery_config.broken_manifest


def test_a_pod_that_fails_by_its_manifests_fault_is_not_tried_again():
    job = running(on(Trigger.FAILED, Action.RESTART_JOB))
    job.exit(BOSS, 1, NO_IMAGE)

    assert (job.delete_pods().ending, job.state.retries) == (Ending.FAILED, 0)


@pytest.mark.parametrize(
    ("cleanup", "left"), [(Cleanup.NONE, 5), (Cleanup.LIVE, 1), (Cleanup.ALL, 0)]
)
def test_success_shows_at_once_and_the_rest_is_cleaned_up(cleanup, left):
    job = running(succeeds_early_at=(PodThreshold(1, "boss"),), cleanup=cleanup, keep_for=5)
    job.exit(BOSS)

    assert (job.sync().phase, job.state.ending) == (Phase.ENDED, Ending.COMPLETED)
    job.delete_pods()
    assert len(job.pods) == left
    assert desired_pods.expires_at(job.state, job.policy) == job.now + 5


def test_a_time_limit_ends_it():
    job = running(time_limit=7)

    assert job.wait(job.due() - job.now).message == "it ran past its time limit"


def test_a_role_waits_for_the_one_that_it_depends_on():
    job = JobHarness(job_policy(role={"after": (PodThreshold(1, "boss"),)}))

    assert (job.run(), job.run()) == ({BOSS}, WORKERS)


@pytest.mark.parametrize("delay", [0, 5])
@pytest.mark.parametrize("trigger", [Trigger.FAILED, Trigger.DISRUPTED, Trigger.PENDING])
def test_a_big_gang_is_synced_with_as_few_copies_of_the_state_as_a_small_one(trigger, delay):
    """One copy of the state costs up to the gang's size, so one for each pod is quadratic."""

    def copies_made(size):
        job = running(on(trigger, Action.RESTART_POD, delay), workers=size)
        cause(job, trigger)
        for rank in range(size):
            job.pods[ReplicaId("worker", rank)] = replace(job.pods[worker(1)], name=f"w{rank}")
        calls = []
        sys.setprofile(lambda _, kind, called: kind == "c_call" and calls.append(called is replace))
        try:
            job.wait(0)
            job.wait(delay)
        finally:
            sys.setprofile(None)
        assert len(job.state.history) <= transitions.HISTORY
        return sum(calls)

    assert 0 < copies_made(2000) == copies_made(20)


@pytest.mark.parametrize(
    ("odd", "charged", "ranks"),
    [
        ({}, 4, []),
        ({}, 2, [2, 3]),
        ({"node": ""}, 2, [3, 1]),
        ({"misplaced": True}, 3, [1]),
        ({"deleting": True}, 3, []),
    ],
)
def test_which_pods_a_smaller_admission_has_no_room_for(odd, charged, ranks):
    pods = {replica: PodState("pod", 1, PodPhase.RUNNING, node="n") for replica in WORKERS}
    pods[worker(1)] = replace(pods[worker(1)], **odd)
    assert desired_pods.over_admission(pods, {worker(0).role: charged}) == list(map(worker, ranks))
