"""Random policies, and random things that happen to pods, in any order."""

import random

import pytest
from msgspec.structs import replace

from muster.core.lifecycle import transitions
from muster.core.lifecycle.policy import Action, Cleanup, PodThreshold, Trigger
from muster.core.lifecycle.state import Ending, Phase, PodPhase, UserCommand
from tests.core.lifecycle.harness import EVICTED, NO_IMAGE, REJECTED, Play, on, round_trip, rules

RESTARTS = [action for action in Action if action.name.startswith("RESTART")]


def some_rules(chance, triggers, actions):
    policies = [
        on(trigger, chance.choice(actions), chance.choice([0, 0, 7]))
        for trigger in triggers
        if chance.random() < 0.6
    ]
    return rules(
        *policies,
        role={"minimum": chance.randint(1, 4), "partition": 2, "crash_limit": 2},
        succeeds_at=chance.choice([(), (PodThreshold(1, "boss"),)]),
        retry_limit=chance.choice([None, 1, 4]),
        crash_limit=chance.choice([None, 3]),
        coupled=chance.random() < 0.5,
        cleanup=chance.choice(list(Cleanup)),
    )


def machine_acts(play, chance, seat):
    match chance.randrange(4):
        case 0:
            del play.pods[seat]
        case 1:
            play.set(seat, node_not_ready_since=play.now)
        case 2:
            play.exit(seat, chance.choice([0, 143]), EVICTED)
        case 3:
            play.exit(seat, 137, REJECTED)


def program_acts(play, chance, seat):
    pod = play.pods[seat]
    match chance.randrange(4):
        case 0 | 1:
            play.exit(seat, chance.choice([0, 1]))
        case 2:
            play.set(seat, crashes=pod.crashes + 1)
        case 3 if pod.phase is PodPhase.PENDING:
            play.set(seat, unschedulable=True, fault=NO_IMAGE)


def step(play, chance, mishaps):
    live = sorted(seat for seat, pod in play.pods.items() if pod.live)
    match chance.randrange(8):
        case 0 | 1:
            for seat in chance.sample(live, min(len(live), chance.randint(1, 2))):
                chance.choice(mishaps)(play, chance, seat)
        case 2:
            play.now += chance.choice([0.25, 8, 70])
        case 3 if not play.state.started and not live and not play.state.ending:
            play.start()
        case 3 if chance.random() < 0.3 or play.state.eviction_request:
            play.stop()
        case 4:
            before, doubted = play.look(), play.state.unconfirmed_failure
            after = play.bury()
            raised = (after.retries, after.disruptions) != (before.retries, before.disruptions)
            assert doubted or not raised, "its own deletions were taken for faults"
        case 5:
            if play.create_pods():
                assert play.pods.keys() == play.state.created | play.state.to_delete
        case _:
            play.run()


def check(play, before):
    life = play.look()
    assert round_trip(life) == life
    assert len(life.created) == sum(map(len, (life.active, life.succeeded, life.failed)))
    assert len(life.history) <= transitions.HISTORY
    assert life.attempt >= before.attempt
    if life.ending is None:
        assert not life.to_delete & life.created
        assert play.pods.keys() <= life.to_delete | life.created, "a pod is unaccounted for"
    if before.phase is Phase.ENDED and before.ending is not Ending.ABORTED:
        assert (life.phase, life.ending, life.message) == (
            Phase.ENDED,
            before.ending,
            before.message,
        )


@pytest.mark.parametrize("seed", range(10))
def test_whatever_happens_a_life_is_sound_and_comes_to_an_end(seed):
    chance = random.Random(seed)
    for _ in range(30):
        play = Play(some_rules(chance, Trigger, [*Action, *RESTARTS * 3]))
        for turn in range(50):
            before = play.state
            step(play, chance, [machine_acts, program_acts])
            if chance.random() < 0.03:
                play.look(UserCommand(str(turn), chance.choice(list(Action))))
            check(play, before)

        play.policy = replace(play.policy, rules=())
        for _ in range(4):
            if not (play.state.started or play.state.ending):
                play.start()
            play.run()
            for replica in play.state.active & play.pods.keys():
                play.exit(replica)
            play.wait(100)
        assert play.bury().phase is Phase.ENDED


@pytest.mark.parametrize("seed", range(5))
def test_machines_alone_never_end_a_job_or_spend_a_retry(seed):
    chance = random.Random(seed)
    for _ in range(20):
        play = Play(some_rules(chance, [Trigger.DISRUPTED, Trigger.FAILED], RESTARTS))
        for _ in range(50):
            before = play.state
            step(play, chance, [machine_acts])
            check(play, before)
            assert (play.state.ending, play.state.retries) == (None, 0)
            assert play.state.disruptions <= before.disruptions + 2


@pytest.mark.parametrize("seed", range(5))
def test_attempts_of_a_job_that_restarts_whole_never_overlap(seed):
    chance = random.Random(seed)
    whole = [on(trigger, Action.RESTART_JOB) for trigger in (Trigger.DISRUPTED, Trigger.FAILED)]
    play = Play(rules(*whole, coupled=True, passes_with=(PodThreshold(99),)), disruptions=1000)
    for _ in range(500):
        step(play, chance, [machine_acts, program_acts])
        play.look()
        assert len({pod.attempt for pod in play.pods.values()}) <= 1
    assert play.state.attempt > 5
