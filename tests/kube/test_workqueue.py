import asyncio
import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muster.kube.backoff import LONGEST, backoff
from muster.kube.errors import Conflict
from muster.kube.workqueue import WorkQueue
from tests.kube.harness import eventually, running

HOUR = 3600
STEPS = st.tuples(
    st.sampled_from(
        ["add", "chore", "timer", "finish", "fail", "abort", "turn", "turn", "restart"]
    ),
    st.sampled_from("abcd"),
)


async def turns(count=10):
    for _ in range(count):
        await asyncio.sleep(0)


class Bench:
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
        if step in ("add", "chore"):
            self.owed.add(key)
            self.queue.add(key, low_priority=step == "chore")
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
        bench = Bench(workers)
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(running(bench.queue.run(bench.work)))
            for step, key in steps:
                if step == "restart":
                    await stack.aclose()
                    await stack.enter_async_context(running(bench.queue.run(bench.work)))
                elif step == "turn":
                    await turns("abcd".index(key) + 1)
                else:
                    bench.step(step, key)
            await bench.drain()
        return bench

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("muster.kube.workqueue.backoff", lambda failures: 0)
        bench = asyncio.run(play())
    assert (bench.faults, bench.owed, len(bench.queue)) == ([], set(), 0)


async def test_keys_are_merged_and_chores_go_last():
    bench = Bench(workers=1)
    for step, key in zip(["chore", "chore", "add", "add", "add", "chore"], "cbaaba", strict=True):
        bench.step(step, key)
    async with running(bench.queue.run(bench.work)):
        await bench.drain()
    assert bench.started == ["a", "b", "c"]


async def test_chores_leave_workers_free():
    bench = Bench(workers=2)
    async with running(bench.queue.run(bench.work)):
        for step, key in [("chore", "a"), ("chore", "b"), ("add", "c")]:
            bench.step(step, key)
            await turns()
        assert bench.started == ["a", "c"]


async def test_the_earliest_timer_stands_and_keeps_the_urgency_of_any():
    bench = Bench(workers=1)
    bench.step("chore", "chore")
    for delay, low_priority in [(HOUR, False), (0, True), (HOUR, True)]:
        bench.queue.add_after("a", delay, low_priority=low_priority)
    bench.queue.add_after("cancelled", 0)
    bench.queue.cancel_timer("cancelled")
    await turns()
    async with running(bench.queue.run(bench.work)):
        await bench.drain()
    assert bench.started == ["a", "chore"]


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
        await eventually(lambda: len(outcomes) == 2)
        queue.add("a")
        await eventually(lambda: not outcomes)
    assert (failures, queue.errors) == ([1, 2, 1], 3)


def test_backoff_is_capped():
    assert backoff(1) < backoff(2) < backoff(10**6) == LONGEST


@pytest.mark.parametrize("chore", [False, True])
async def test_a_namespace_does_not_wait_for_anothers_work_to_end(chore):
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
            queue.add(key, low_priority=chore)
        await eventually(lambda: "f3" in started)
    assert started == ["s0", "s1", "f1", "f2", "f3"]
