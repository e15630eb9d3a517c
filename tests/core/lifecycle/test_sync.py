import sys

import pytest
from msgspec.structs import replace

from muster.core.lifecycle import desired_pods, transitions
from muster.core.lifecycle.policy import Action, Cleanup, PodThreshold, Rule, Trigger
from muster.core.lifecycle.state import (
    Ending,
    FaultKind,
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
    Play,
    on,
    rules,
    running,
    worker,
)

WORKERS = {worker(rank) for rank in range(4)}
RESTART_IF_LOST = on(Trigger.DISRUPTED, Action.RESTART_JOB)
FAIL_IF_FAILED = on(Trigger.FAILED, Action.FAIL)


def cause(play, trigger):
    """Make it happen to worker 1."""
    match trigger:
        case Trigger.FAILED:
            play.exit(worker(1), 1)
        case Trigger.DISRUPTED:
            play.exit(worker(1), 143, EVICTED)
        case Trigger.CRASHED:
            play.set(worker(1), crashes=3)
        case Trigger.PENDING | Trigger.SPLIT:
            play.set(worker(1), phase=PodPhase.PENDING, unschedulable=trigger is Trigger.SPLIT)
        case Trigger.ROLE_COMPLETED:
            for seat in WORKERS - {worker(1)}:
                play.exit(seat)
            play.look()
            play.exit(worker(1))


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
    play = running(on(trigger, action, delay), role={"partition": 2, "crash_limit": 3})
    cause(play, trigger)
    play.wait(delay)

    assert play.run() == (set() if isinstance(outcome, Ending) else outcome)
    life = play.state
    assert [incident.pod for incident in life.history] == ["worker-1"]
    if isinstance(outcome, Ending):
        assert (life.phase, life.ending) == (Phase.ENDED, outcome)
        assert not any(pod.live for pod in play.pods.values())
    else:
        paid = (0, 1) if trigger is Trigger.DISRUPTED else (1, 0)
        assert (life.phase, life.attempt) == (Phase.RUNNING, 2)
        assert (life.retries, life.disruptions) == paid


def test_with_no_policy_a_lost_pod_is_replaced_and_a_failed_one_stays():
    play = running(passes_with=(PodThreshold(5),))
    del play.pods[worker(0)]
    assert play.run() == {worker(0)}
    play.exit(worker(1), 1)
    assert play.run() == set()

    for seat in play.state.active:
        play.exit(seat)
    assert (play.look().ending, play.state.message) == (Ending.FAILED, "only 4 of 5 pods succeeded")


def test_a_roles_policy_goes_before_the_jobs_and_may_go_by_exit_code():
    own = {"rules": (Rule(Action.RESTART_POD, exit_codes={137}),)}
    play = running(FAIL_IF_FAILED, role=own)
    play.exit(worker(0), 137)
    assert play.run() == {worker(0)}
    play.exit(worker(0), 1)
    assert play.bury().ending is Ending.FAILED


@pytest.mark.parametrize("code", [0, 143])
def test_one_disruption_is_one_event_whatever_the_pod_exits_with(code):
    play = running(RESTART_IF_LOST, FAIL_IF_FAILED, succeeds_at=(PodThreshold(1, "boss"),))
    play.set(BOSS, deleting=True, fault=EVICTED)
    play.look()
    play.exit(BOSS, code, EVICTED)
    play.exit(worker(0), 1)

    assert len(play.run()) == 5
    assert (play.state.disruptions, play.state.retries, len(play.state.history)) == (1, 0, 1)


def test_retries_and_disruptions_each_have_their_limit():
    play = running(
        on(Trigger.FAILED, Action.RESTART_POD), retry_limit=2, patience={"disruptions": 9}
    )
    for _ in range(9):
        play.exit(BOSS, 143, REJECTED)
        assert play.run() == {BOSS}
    play.exit(BOSS, 1)
    assert play.run() == {BOSS}
    assert transitions.nodes_to_avoid(play.state, play.now) == {"n-boss-0"}
    saved = play.state, dict(play.pods)

    play.exit(BOSS, 1)
    assert play.bury().message.endswith("it has no retries left")
    play.state, play.pods = saved
    play.exit(BOSS, 143, REJECTED)
    assert play.bury().message.endswith("it has been disrupted 10 times")


def test_disruptions_fail_only_a_job_that_never_gets_a_steady_run():
    play = running(patience={"disruptions": 2})
    for calm in (3600, 3600, 3600, 3000):
        play.wait(calm)
        play.exit(BOSS, 143, REJECTED)
        assert play.run() == {BOSS}
    play.exit(BOSS, 143, REJECTED)
    assert play.bury().message.endswith("it has been disrupted 5 times")


def test_a_silent_node_is_waited_for_and_its_pod_must_go_before_the_next_attempt():
    play = running(RESTART_IF_LOST)
    play.set(worker(0), node_not_ready_since=play.now)
    assert play.due() == play.now + 30
    assert play.wait(29).phase is Phase.RUNNING
    assert play.wait(1).phase is Phase.RESTARTING

    play.pods = {worker(0): play.pods[worker(0)]}
    assert play.create_pods() == []
    assert (len(play.run()), play.state.left_pod_in, play.state.fenced_in) == (5, 1, 1)


def test_a_pod_that_is_left_behind_changes_nothing_for_the_peers_that_run_on():
    play = running()
    play.set(worker(0), node_not_ready_since=play.now)
    play.wait(30)
    del play.pods[worker(0)]
    assert (len(play.run()), play.state.left_pod_in, play.state.fenced_in) == (1, 1, 0)


@pytest.mark.parametrize("verdict", [Action.FAIL, Action.RESTART_JOB, None])
def test_a_failure_that_turns_out_to_be_a_dead_peers_is_taken_back(verdict):
    policies = [on(Trigger.FAILED, verdict)] if verdict else []
    play = running(RESTART_IF_LOST, *policies, crash_limit=1)
    play.exit(BOSS, 1) if verdict else play.set(BOSS, crashes=1)
    assert play.wait(0).phase in (Phase.ENDING, Phase.RESTARTING)
    play.set(worker(2), node_not_ready_since=play.now + 40)
    play.wait(40)

    assert len(play.run()) == 5
    life = play.state
    assert (life.phase, life.attempt, life.retries, life.disruptions) == (Phase.RUNNING, 2, 0, 1)
    assert life.history[-1].cause == "node n-worker-2 stopped answering"


def test_the_pod_that_ended_first_is_blamed_though_it_is_the_last_to_say_so():
    play = running(FAIL_IF_FAILED)
    play.exit(BOSS, 1)
    play.set(BOSS, ended_at=play.now)
    play.set(worker(3), ended_at=play.now, exit_code=7)
    assert play.look().ending is None

    play.exit(worker(3), 7)
    assert play.bury().message == "worker-3: it exited with code 7"


@pytest.mark.parametrize("action", [Action.RESTART_POD, Action.RESTART_ROLE])
@pytest.mark.parametrize("limit", [3, 9])
def test_retries_spent_while_a_peers_node_was_dead_are_given_back(action, limit):
    play = running(on(Trigger.FAILED, action), retry_limit=limit)
    for pause in (600, 10, 10):  # the first failure is its own
        play.exit(BOSS, 1)
        if play.look().ending is None:
            play.run()
        play.wait(pause)
        if play.state.ending:
            break

    play.set(worker(2), node_not_ready_since=play.now)

    life = play.wait(30)
    assert (life.ending, life.retries, life.disruptions) == (None, 1, 1)


def test_a_retry_stays_spent_if_a_peer_is_merely_evicted_or_dies_much_later():
    evicted, late = (running(on(Trigger.FAILED, Action.RESTART_POD)) for _ in range(2))
    for play in (evicted, late):
        play.exit(BOSS, 1)
        play.run()
    evicted.exit(worker(2), 143, EVICTED)
    late.set(worker(2), node_not_ready_since=late.now + 61)
    for life in (evicted.look(), late.wait(91)):
        assert (life.retries, life.disruptions) == (1, 1)


def test_a_failure_stands_once_its_peers_have_gone_or_the_doubt_runs_out():
    prompt, slow = running(FAIL_IF_FAILED), running(FAIL_IF_FAILED)
    for play in (prompt, slow):
        play.exit(BOSS, 1)
        assert play.look().phase is Phase.ENDING

    assert prompt.bury().phase is slow.wait(60).phase is Phase.ENDED
    assert set(prompt.pods) == {BOSS}


def test_the_peers_of_a_lost_pod_are_excused_but_its_successor_is_not():
    play = running(FAIL_IF_FAILED, crash_limit=1)
    del play.pods[worker(0)]
    play.create_pods()
    play.exit(worker(1), 1)
    play.set(worker(2), crashes=2)
    play.run()
    assert (play.state.ending, play.state.retries, play.state.disruptions) == (None, 0, 1)

    play.exit(worker(0), 1)
    assert play.bury().ending is Ending.FAILED


def test_restarts_in_place_count_only_from_when_it_was_whole_again():
    play = running(crash_limit=2)
    del play.pods[worker(0)]
    play.set(BOSS, crashes=5)
    play.run()
    play.set(BOSS, crashes=6)
    assert play.look().ending is None
    play.set(BOSS, crashes=7)
    assert play.bury().ending is Ending.FAILED


def test_a_timer_rings_unless_the_pod_runs_in_time():
    play = running(on(Trigger.DISRUPTED, Action.ABORT, delay=10))
    del play.pods[worker(0)]
    assert play.due() == play.now + 10
    play.run()
    assert play.wait(20).ending is None

    del play.pods[worker(0)], play.pods[worker(1)]
    play.create_pods()
    play.set(worker(0), phase=PodPhase.RUNNING)
    assert play.wait(9).ending is None
    assert play.wait(1).ending is Ending.ABORTED
    assert play.state.history[-1].pod == "worker-1"


def test_an_eviction_costs_nothing_and_calls_off_what_waits_for_a_pod():
    play = running(on(Trigger.DISRUPTED, Action.FAIL, delay=10))
    play.exit(worker(3))
    del play.pods[worker(0)]
    play.look()
    play.stop()
    play.bury()
    play.wait(100)
    play.start()

    assert play.run() == {BOSS, worker(0), worker(1), worker(2)}
    assert (play.state.ending, play.state.retries, play.state.disruptions) == (None, 0, 1)


def test_an_order_is_obeyed_once_and_an_aborted_job_can_resume():
    play = running()
    for _ in range(2):
        play.look(UserCommand("a", Action.RESTART_JOB))
        play.run()
    play.look(UserCommand("b", Action.ABORT))
    assert (play.bury().ending, play.state.attempt) == (Ending.ABORTED, 2)

    play.look(UserCommand("c", Action.RESUME))
    play.start()
    assert (len(play.run()), play.state.retries) == (5, 1)


def test_scaling_raises_no_event_and_a_new_shape_replaces_every_pod():
    play = running(on(Trigger.DISRUPTED, Action.FAIL), FAIL_IF_FAILED)
    policies = play.policy.rules
    play.policy = rules(*policies, workers=2)
    assert (play.run(), len(play.pods)) == (set(), 3)
    play.policy = rules(*policies, workers=3, shape="3")

    assert len(play.run()) == 4
    assert (play.state.phase, play.state.history) == (Phase.RUNNING, ())


def test_a_manifests_fault_is_named_at_once_and_has_a_deadline():
    play = Play(rules())
    play.create_pods()
    play.set(BOSS, fault=NO_IMAGE)
    assert (play.look().message, play.state.eviction_request) == ("boss-0: no such image", None)

    assert play.wait(play.due() - play.now).eviction_request.reason is EvictionReason.NOT_READY
    assert [incident.fault_kind for incident in play.state.history] == [FaultKind.MANIFEST]


def test_a_pod_that_fails_by_its_manifests_fault_is_not_tried_again():
    play = running(on(Trigger.FAILED, Action.RESTART_JOB))
    play.exit(BOSS, 1, NO_IMAGE)

    assert (play.bury().ending, play.state.retries) == (Ending.FAILED, 0)


@pytest.mark.parametrize(
    ("cleanup", "left"), [(Cleanup.NONE, 5), (Cleanup.LIVE, 1), (Cleanup.ALL, 0)]
)
def test_success_shows_at_once_and_the_rest_is_cleaned_up(cleanup, left):
    play = running(succeeds_at=(PodThreshold(1, "boss"),), cleanup=cleanup, keep_for=5)
    play.exit(BOSS)

    assert (play.look().phase, play.state.ending) == (Phase.ENDED, Ending.COMPLETED)
    play.bury()
    assert len(play.pods) == left
    assert desired_pods.expires_at(play.state, play.policy) == play.now + 5


def test_a_time_limit_ends_it():
    play = running(time_limit=7)

    assert play.wait(play.due() - play.now).message == "it ran past its time limit"


def test_a_role_waits_for_the_one_that_it_depends_on():
    play = Play(rules(role={"after": (PodThreshold(1, "boss"),)}))

    assert (play.run(), play.run()) == ({BOSS}, WORKERS)


@pytest.mark.parametrize("delay", [0, 5])
@pytest.mark.parametrize("trigger", [Trigger.FAILED, Trigger.DISRUPTED, Trigger.PENDING])
def test_a_big_gang_is_dealt_with_in_as_few_moves_as_a_small_one(trigger, delay):
    """A move costs up to the gang's size, so a move for each pod would be quadratic."""

    def moves_made(size):
        play = running(on(trigger, Action.RESTART_POD, delay), workers=size)
        cause(play, trigger)
        for rank in range(size):
            play.pods[ReplicaId("worker", rank)] = replace(play.pods[worker(1)], name=f"w{rank}")
        calls = []
        sys.setprofile(lambda _, kind, called: kind == "c_call" and calls.append(called is replace))
        try:
            play.wait(0)
            play.wait(delay)
        finally:
            sys.setprofile(None)
        assert len(play.state.history) <= transitions.HISTORY
        return sum(calls)

    assert 0 < moves_made(2000) == moves_made(20)


@pytest.mark.parametrize(
    ("odd", "paid", "ranks"),
    [
        ({}, 4, []),
        ({}, 2, [2, 3]),
        ({"node": ""}, 2, [3, 1]),
        ({"misplaced": True}, 3, [1]),
        ({"deleting": True}, 3, []),
    ],
)
def test_which_pods_a_smaller_admission_has_no_seat_for(odd, paid, ranks):
    pods = {seat: PodState("pod", 1, PodPhase.RUNNING, node="n") for seat in WORKERS}
    pods[worker(1)] = replace(pods[worker(1)], **odd)
    assert desired_pods.over_admission(pods, {worker(0).role: paid}) == list(map(worker, ranks))
