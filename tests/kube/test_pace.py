import asyncio
import contextlib

import pytest

from muster.kube import events
from muster.kube.events import Events, Subject
from muster.kube.pace import CROWD, IDLE_PER_WRITE, LONGEST_PAUSE, Pace
from muster.kube.workqueue import WorkQueue
from tests.kube.harness import eventually, running

HOUR = 3600


class Fixed(Pace):
    def __init__(self, pause):
        super().__init__()
        self.pause_after = lambda took: pause


async def turns():
    for _ in range(50):
        await asyncio.sleep(0)


@pytest.mark.parametrize(
    ("writes", "took", "since", "pauses", "busy"),
    [
        (0, 0.01, 0, False, False),
        (1, 0.01, 0.04, True, False),
        (1, 0.01, 0.06, False, False),
        (1, 0.1, 0.4, True, False),
        (1, HOUR, 2, False, False),
        (CROWD, 0.01, 0.9, True, True),
        (CROWD, 0.01, 2, False, False),
    ],
)
def test_others_pause_for_longer_after_slow_or_many_urgent_writes(
    monkeypatch, writes, took, since, pauses, busy
):
    pace, now = Pace(), 0
    monkeypatch.setattr("muster.kube.pace._now", lambda: now)
    with contextlib.ExitStack() as stack:
        for _ in range(writes):
            stack.enter_context(pace.urgently())
        now += took
        assert pace.pause_after(HOUR) == (LONGEST_PAUSE if writes else 0)
    now += since
    assert pace.pause_after(0.01) == (0.01 * IDLE_PER_WRITE if pauses else 0)
    assert pace.busy() is busy


@pytest.mark.parametrize(("pause", "expected"), [(HOUR, "aa"), (0.001, "aab")])
async def test_a_pause_holds_back_the_next_chore_and_nothing_urgent(pause, expected):
    queue, done = WorkQueue(workers=1, pace=Fixed(pause)), []

    async def work(key):
        done.append(key)
        if done == ["a"]:
            queue.add("a")

    async with running(queue.run(work)):
        for key in "ab":
            queue.add(key, chore=True)
        await eventually(lambda: len(done) >= len(expected))
        await turns()
    assert "".join(done) == expected


async def test_events_stop_giving_way_before_any_would_be_dropped(monkeypatch):
    monkeypatch.setattr(events, "BACKLOG", 8)
    sent = []

    class Server:
        async def create(self, resource, namespace, body):
            sent.append(body["message"])

    recorder = Events(Server(), Fixed(HOUR))
    for number in "1234567":
        recorder.emit(Subject("v1", "Pod", "default", number, number), "Started", number)
    async with running(recorder.run()):
        await turns()
    assert "".join(sent) == "1234"
