import asyncio
import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muster.kube.backoff import LONGEST, backoff
from muster.kube.errors import Conflict
from muster.kube.workqueue import WorkQueue
from tests.kube.harness import running
from tests.support.waiting import until

HOUR = 3600
STEPS = st.tuples(
    st.sampled_from(["add", "low", "timer", "finish", "fail", "abort", "turn", "turn", "restart"]),
    st.sampled_from("abcd"),
)


async def turns(count=10):
    for _ in range(count):
        await asyncio.sleep(0)


class Harness:
    """A queue whose every piece of work lasts until the test ends it."""

    def __init__(self, workers):
        self.queue = WorkQueue(workers=workers)
        self.workers = workers
        self.at_work = {}
        self.owed = set()  # keys that have yet to start a run that succeeds
        self.started = []
        self.faults = []

    async def work(self, key):
        if key in self.at_work or len(self.at_work) >= self.workers:
            self.faults.append(f"{key} started beside {list(self.at_work)}")
        self.started.append(key)
        self.owed.discard(key)
        self.at_work[key] = outcome = asyncio.get_running_loop().create_future()
        try:
            await outcome
        except BaseException:
            self.owed.add(key)
            raise
        finally:
            self.at_work.pop(key, None)

    def step(self, step, key):
        if step in ("add", "low"):
            self.owed.add(key)
            self.queue.add(key, low_priority=step == "low")
        elif step == "timer":
            self.owed.add(key)
            self.queue.add_after(key, 0)
        elif (outcome := self.at_work.get(key)) and not outcome.done():
            if step == "finish":
                outcome.set_result(None)
            elif step == "fail":
                outcome.set_exception(Conflict(409, "", ""))
            else:
                outcome.cancel()

    async def drain(self):
        for _ in range(20):
            for key in list(self.at_work):
                self.step("finish", key)
            await turns(5)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.integers(1, 3), st.lists(STEPS, min_size=20, max_size=60))
def test_no_key_is_dropped_or_run_twice_at_once(workers, steps):
    async def play():
        harness = Harness(workers)
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(running(harness.queue.run(harness.work)))
            for step, key in steps:
                if step == "restart":
                    await stack.aclose()
                    await stack.enter_async_context(running(harness.queue.run(harness.work)))
                elif step == "turn":
                    await turns("abcd".index(key) + 1)
                else:
                    harness.step(step, key)
            await harness.drain()
        return harness

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("muster.kube.workqueue.backoff", lambda failures: 0)
        harness = asyncio.run(play())
    assert (harness.faults, harness.owed, len(harness.queue)) == ([], set(), 0)


async def test_keys_are_merged_and_low_priority_goes_last():
    harness = Harness(workers=1)
    for step, key in zip(["low", "low", "add", "add", "add", "low"], "cbaaba", strict=True):
        harness.step(step, key)
    async with running(harness.queue.run(harness.work)):
        await harness.drain()
    assert harness.started == ["a", "b", "c"]


async def test_low_priority_work_leaves_workers_free():
    harness = Harness(workers=2)
    async with running(harness.queue.run(harness.work)):
        for step, key in [("low", "a"), ("low", "b"), ("add", "c")]:
            harness.step(step, key)
            await turns()
        assert harness.started == ["a", "c"]


async def test_the_earliest_timer_stands_and_keeps_the_urgency_of_any():
    harness = Harness(workers=1)
    harness.step("low", "low")
    for delay, low_priority in [(HOUR, False), (0, True), (HOUR, True)]:
        harness.queue.add_after("a", delay, low_priority=low_priority)
    harness.queue.add_after("cancelled", 0)
    harness.queue.cancel_timer("cancelled")
    await turns()
    async with running(harness.queue.run(harness.work)):
        await harness.drain()
    assert harness.started == ["a", "low"]


async def test_backoff_grows_and_resets_and_a_retry_cannot_be_cancelled(monkeypatch):
    failures, outcomes = [], [OSError, OSError, None, OSError, None]
    monkeypatch.setattr("muster.kube.workqueue.backoff", lambda count: failures.append(count) or 0)
    queue = WorkQueue(workers=1)

    async def work(key):
        asyncio.get_running_loop().call_soon(queue.cancel_timer, key)
        if error := outcomes.pop(0):
            raise error

    async with running(queue.run(work)):
        queue.add("a")
        await until(lambda: len(outcomes) == 2)
        queue.add("a")
        await until(lambda: not outcomes)
    assert (failures, queue.errors) == ([1, 2, 1], 3)


def test_backoff_is_capped():
    assert backoff(1) < backoff(2) < backoff(10**6) == LONGEST


@pytest.mark.parametrize("low_priority", [False, True])
async def test_a_namespace_does_not_wait_for_anothers_work_to_end(low_priority):
    queue = WorkQueue(workers=2, namespace_of=lambda key: key[0])
    started = []

    async def work(key):
        started.append(key)
        if key[0] == "s":
            await asyncio.Event().wait()

    async with running(queue.run(work)):
        queue.add("s0", low_priority=True)
        await turns()
        for key in ("s1", "s2", "s3"):
            queue.add(key)
        await turns()
        for key in ("f1", "f2", "f3"):
            queue.add(key, low_priority=low_priority)
        await until(lambda: "f3" in started)
    assert started == ["s0", "s1", "f1", "f2", "f3"]


@pytest.mark.parametrize(("adds_after_reading", "runs"), [(False, 1), (True, 2)])
async def test_an_add_that_the_running_work_has_read_needs_no_run(adds_after_reading, runs):
    queue, done = WorkQueue(workers=1), []

    async def work(key):
        done.append(key)
        if len(done) == 1:
            queue.add(key)
            queue.mark_read(key)
            if adds_after_reading:
                queue.add(key)

    queue.add("a")
    async with running(queue.run(work)):
        await until(lambda: done and not len(queue))
    assert len(done) == runs
