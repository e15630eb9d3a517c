"""A job that has its minimum, and is refused the rest."""

import pytest
from msgspec.structs import replace

from muster.core.life import stalls
from tests.core.lives import EVICTED, rules, running, worker
from tests.core.scenes import Cluster, role


def stalled(refusals):
    """It has two of its four workers."""
    play = running(workers=2, role={"minimum": 1})
    play.rules = rules(workers=4, role={"minimum": 1})
    for _ in range(refusals):
        if play.life.stall:
            play.wait(play.due() - play.now)
        assert not stalls.current(play.life)
        play.life = stalls.begin(play.life, play.now)
    return play


@pytest.mark.parametrize(
    ("refusals", "pause", "keeps_seats"),
    [(1, 1, True), (3, 4, True), (4, 8, False), (10, 512, False), (12, 600, False)],
)
def test_it_asks_less_and_less_often(refusals, pause, keeps_seats):
    play = stalled(refusals)
    assert play.due() == play.now + pause
    assert stalls.ceiling(play.life) == (None if keeps_seats else {"boss": 1, "worker": 2})
    assert stalls.ceiling(play.wait(pause)) is None


@pytest.mark.parametrize(
    "happen",
    [
        lambda play: play.exit(worker(1), 143, EVICTED),
        lambda play: play.exit(worker(1)),
        lambda play: play.stop(),
        lambda play: setattr(play, "rules", rules(workers=4, role={"minimum": 3})),
    ],
    ids=["a pod is lost", "a pod succeeds", "it is evicted", "its minimum is raised"],
)
def test_a_pause_is_cut_short(happen):
    play = stalled(12)
    happen(play)
    assert not stalls.current(play.look())


@pytest.mark.parametrize(
    ("later", "hires", "pause"), [(0, False, 32), (0, True, 1), (600, False, 1)]
)
def test_old_refusals_are_forgotten(later, hires, pause):
    play = stalled(5)
    play.wait(16 + later)
    if hires:
        play.hire()
    assert stalls.begin(play.life, play.now).stall.pause == pause


def capped(cluster, ceiling):
    record = cluster.records["job"]
    cluster.write(record, gang=replace(record.gang, ceiling=ceiling))
    return cluster.settle()


@pytest.mark.parametrize("quota_only", [False, True])
@pytest.mark.parametrize(
    ("pods", "ceiling", "seats"),
    [(2, 2, 2), (3, 2, 3), (1, 3, 3), (0, 0, 2)],
    ids=["as seen", "one more is seen", "two are yet to be seen", "never below its minimum"],
)
def test_it_gives_back_the_empty_seats_above_its_ceiling(pods, ceiling, seats, quota_only):
    cluster = Cluster(4, quota_only=quota_only)
    cluster.submit("job", role(1, 4, min_count=2), flexible=True)
    for n in range(pods):
        cluster.pod(f"job-{n}", "n0", 1, job="job", role="main")
    assert capped(cluster, {"main": ceiling}).assigned("job")[0][1] == seats
    assert capped(cluster, None).assigned("job")[0][1] == 4


def test_a_waiting_job_gets_the_seats():
    cluster = Cluster(4).submit("job", role(1, 4, min_count=2), flexible=True).submit("next", 2)
    assert cluster.running == {"job"}
    assert capped(cluster, {"main": 2}).running == {"job", "next"}
    assert capped(cluster, None).plan("job") == {"n0": 2}
