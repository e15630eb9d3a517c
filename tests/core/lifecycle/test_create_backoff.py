"""A job that has its minimum, and is refused the rest."""

import pytest
from msgspec.structs import replace

from muster.core.lifecycle import create_backoff
from muster.core.lifecycle.state import JobState
from muster.core.model.gang import PodControl
from tests.core.harness import Cluster, role
from tests.core.lifecycle.harness import BOSS, EVICTED, rules, running, worker


def stalled(refusals):
    """It has two of its four workers."""
    play = running(workers=2, role={"minimum": 1})
    play.policy = rules(workers=4, role={"minimum": 1})
    for _ in range(refusals):
        if play.state.create_backoff:
            play.wait(play.due() - play.now)
        assert not create_backoff.current(play.state)
        play.state = create_backoff.begin(play.state, ["worker"], play.now)
    return play


@pytest.mark.parametrize(
    ("refusals", "pause", "keeps_seats"),
    [(1, 1, True), (3, 4, True), (4, 8, False), (10, 512, False), (12, 600, False)],
)
def test_it_asks_less_and_less_often(refusals, pause, keeps_seats):
    play = stalled(refusals)
    assert play.due() == play.now + pause
    assert create_backoff.count_limits(play.state) == (None if keeps_seats else {"worker": 2})
    assert create_backoff.count_limits(play.wait(pause)) is None


@pytest.mark.parametrize(
    "happen",
    [
        lambda play: play.exit(worker(1), 143, EVICTED),
        lambda play: play.exit(worker(1)),
        lambda play: play.stop(),
    ],
    ids=["a pod is lost", "a pod succeeds", "it is evicted"],
)
def test_a_pause_is_cut_short(happen):
    play = stalled(12)
    happen(play)
    assert not create_backoff.current(play.look())


@pytest.mark.parametrize(
    ("later", "hires", "pause"), [(0, False, 32), (0, True, 1), (600, False, 1)]
)
def test_old_refusals_are_forgotten(later, hires, pause):
    play = stalled(5)
    play.wait(16 + later)
    if hires:
        play.create_pods()
    assert create_backoff.begin(play.state, ["worker"], play.now).create_backoff.pause == pause


@pytest.mark.parametrize(
    ("taken", "succeeded", "needed"),
    [
        ([], [], [BOSS, worker(0), worker(1)]),
        ([BOSS, worker(1)], [], [worker(0)]),
        ([BOSS, worker(0)], [worker(1)], []),
        ([], [BOSS, worker(0), worker(1)], [worker(2)]),
    ],
    ids=["at the start", "one is lost", "one has succeeded", "it has no pod left"],
)
def test_its_minimum_is_made_first(taken, succeeded, needed):
    state = JobState(active=frozenset(taken), succeeded=frozenset(succeeded))
    vacant = [replica for replica in (BOSS, *map(worker, range(4))) if replica not in state.created]
    assert create_backoff.needed(state, rules(role={"minimum": 2}), vacant) == needed


def test_a_refusal_holds_up_no_other_role():
    vacant = [worker(2), worker(3), BOSS]
    assert create_backoff.spare(JobState(), vacant) == [worker(2), worker(3)]
    life = stalled(5).state
    assert create_backoff.spare(life, vacant) == [BOSS]
    both = create_backoff.begin(life, ["boss"], 0)
    assert (create_backoff.spare(both, vacant), both.create_backoff.until) == (
        [],
        life.create_backoff.until,
    )


def capped(cluster, ceiling):
    record = cluster.infos["job"]
    cluster.write(record, gang=replace(record.gang, count_limits=ceiling))
    return cluster.settle()


@pytest.mark.parametrize("quota_only", [False, True])
@pytest.mark.parametrize(
    ("pods", "ceiling", "seats"),
    [(2, 2, 2), (3, 2, 3), (1, 3, 3), (0, 0, 2)],
    ids=["as seen", "one more is seen", "two are yet to be seen", "never below its minimum"],
)
def test_it_gives_back_the_empty_seats_above_its_ceiling(pods, ceiling, seats, quota_only):
    cluster = Cluster(4, quota_only=quota_only)
    cluster.submit("job", role(1, 4, min_count=2), control=PodControl.MANAGED)
    for n in range(pods):
        cluster.pod(f"job-{n}", "n0", 1, job="job", role="main")
    assert capped(cluster, {"main": ceiling}).assigned("job")[0][1] == seats
    assert capped(cluster, None).assigned("job")[0][1] == 4


def test_other_roles_keep_their_seats():
    roles = role(1, 3, min_count=2), role(1, 1, "launcher", min_count=0)
    cluster = Cluster(4).submit("job", *roles, control=PodControl.MANAGED)
    assert [count for _, count in capped(cluster, {"main": 2}).assigned("job")] == [2, 1]


def test_no_seat_is_given_back_that_an_unbound_pod_may_be_pinned_to():
    cluster = Cluster(1, 1).submit("job", role(1, 2, min_count=1), control=PodControl.MANAGED)
    cluster.pod("job-0", "", 1, job="job", role="main")
    assert capped(cluster, {"main": 1}).plan("job") == {"n0": 1, "n1": 1}
    assert cluster.pod("job-0", "n1", 1, job="job", role="main").settle().plan("job") == {"n1": 1}


def test_a_waiting_job_gets_the_seats():
    cluster = (
        Cluster(4)
        .submit("job", role(1, 4, min_count=2), control=PodControl.MANAGED)
        .submit("next", 2)
    )
    assert cluster.running == {"job"}
    assert capped(cluster, {"main": 2}).running == {"job", "next"}
    assert capped(cluster, None).plan("job") == {"n0": 2}
