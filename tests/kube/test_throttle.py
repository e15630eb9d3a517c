import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from muster.kube import events
from muster.kube.events import OVERDUE_AFTER, Events, Subject
from muster.kube.throttle import BUSY_WRITES, IDLE_PER_WRITE, LONGEST_PAUSE, Throttle
from muster.kube.workqueue import WorkQueue
from tests.kube.harness import running
from tests.support.waiting import until

HOUR = 3600


class Fixed(Throttle):
    def __init__(self, pause, busy=False):
        super().__init__()
        self.pause_after = lambda namespace, took: pause
        self.busy = lambda namespace: busy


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
        (BUSY_WRITES, 0.01, 0.9, True, True),
        (BUSY_WRITES, 0.01, 2, False, False),
    ],
)
def test_others_pause_for_longer_after_slow_or_many_urgent_writes(
    monkeypatch, writes, took, since, pauses, busy
):
    throttle, now = Throttle(), 0
    monkeypatch.setattr("muster.kube.throttle._now", lambda: now)
    with contextlib.ExitStack() as stack:
        for _ in range(writes):
            stack.enter_context(throttle.urgent_write("lab"))
        now += took
        assert throttle.pause_after("lab", HOUR) == (LONGEST_PAUSE if writes else 0)
    now += since
    for namespace in ("lab", ""):
        assert throttle.pause_after(namespace, 0.01) == (0.01 * IDLE_PER_WRITE if pauses else 0)
        assert throttle.busy(namespace) is busy
    assert (throttle.pause_after("other", 0.01), throttle.busy("other")) == (0, False)


@pytest.mark.parametrize(("pause", "expected"), [(HOUR, "aa"), (0.001, "aab")])
async def test_a_pause_holds_back_low_priority_work_and_nothing_urgent(pause, expected):
    queue, done = WorkQueue(workers=1, throttle=Fixed(pause)), []

    async def work(key):
        done.append(key)
        if done == ["a"]:
            queue.add("a")

    async with running(queue.run(work)):
        for key in "ab":
            queue.add(key, low_priority=True)
        await until(lambda: len(done) >= len(expected))
        await turns()
    assert "".join(done) == expected


@pytest.mark.parametrize(
    ("backlog", "waited", "busy", "expected"),
    [
        (100, 0, False, "1"),
        (8, 0, True, "1234"),
        (100, OVERDUE_AFTER + 1, False, "1234567"),
        (100, OVERDUE_AFTER + 1, True, "1"),
    ],
)
async def test_events_give_way_until_they_are_overdue_or_would_be_dropped(
    monkeypatch, backlog, waited, busy, expected
):
    now, sent = 0, []
    monkeypatch.setattr(events, "BACKLOG", backlog)
    monkeypatch.setattr(events, "time", SimpleNamespace(time=lambda: now))

    class Server:
        async def create(self, resource, namespace, body):
            sent.append(body["message"])

    recorder = Events(Server(), Fixed(HOUR, busy))
    for number in "1234567":
        recorder.emit(Subject("v1", "Pod", "default", number, number), "Started", number)
    now += waited
    async with running(recorder.run()):
        await turns()
    assert "".join(sent) == expected


async def test_a_namespace_whose_events_hang_neither_delays_nor_displaces_anothers(monkeypatch):
    monkeypatch.setattr(events, "BACKLOG", 4)
    sent, answered = [], asyncio.Event()

    class Server:
        async def create(self, resource, namespace, body):
            if namespace == "slow":
                await answered.wait()
            sent.append(body["message"])

    recorder = Events(Server(), Throttle())
    for namespace, names in (("slow", "1"), ("lab", "a"), ("slow", "23456789"), ("lab", "b")):
        for name in names:
            recorder.emit(Subject("v1", "Pod", namespace, name, name), "Started", name)
    async with running(recorder.run()):
        await until(lambda: sent == ["a", "b"])
        answered.set()
        await until(lambda: sent == ["a", "b", "8", "9"])
