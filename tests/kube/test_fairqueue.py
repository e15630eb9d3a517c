import asyncio
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from muster.kube.fairqueue import SPARE, FairQueue, FairSemaphore


def fill(queue, namespace, count):
    for number in range(count):
        queue.add((namespace, number), namespace)


def start(queue):
    return Counter(namespace for _, namespace in iter(queue.take, None))


def test_one_namespace_has_every_worker_and_newcomers_get_their_share_at_once():
    queue = FairQueue(32)
    for namespace, share in (("a", 32), ("b", 16), ("c", 10)):
        fill(queue, namespace, 100)
        assert start(queue) == {namespace: share}
    for _ in range(32):
        queue.release("a")
    assert start(queue) == {"a": 10}


def test_workers_that_one_namespace_does_not_need_go_to_the_others():
    queue = FairQueue(32)
    fill(queue, "a", 100)
    fill(queue, "b", 2)
    assert start(queue) == {"a": 30, "b": 2}


def test_the_load_is_bounded_and_namespaces_then_take_turns():
    queue, names = FairQueue(4), [str(number) for number in range(SPARE + 10)]
    for namespace in names:
        fill(queue, namespace, 2)
    assert start(queue) == dict.fromkeys(names[: SPARE + 4], 1)
    queue.release(names[0])
    assert start(queue) == {names[SPARE + 4]: 1}


def test_a_newcomer_is_served_beside_64_namespaces_whose_work_hangs():
    queue = FairQueue(32)
    for namespace in map(str, range(65)):
        fill(queue, namespace, 32)
        assert start(queue)[namespace] >= 1


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.integers(1, 6), st.lists(st.tuples(st.sampled_from("abcd"), st.booleans()), min_size=30))
def test_a_namespace_waits_only_while_it_has_its_share(workers, steps):
    queue, running, waiting = FairQueue(workers), Counter(), Counter()
    for number, (namespace, arrives) in enumerate(steps):
        if arrives:
            queue.add(number, namespace)
            waiting[namespace] += 1
        elif running[namespace]:
            queue.release(namespace)
            running[namespace] -= 1
        started = start(queue)
        running, waiting = running + started, waiting - started
        assert len(queue) == waiting.total()
        assert max(running.values(), default=0) <= workers
        for each in waiting:
            assert running.total() >= workers
            assert running[each] >= max(workers // len(running + waiting), 1)


async def test_a_slot_comes_back_wherever_its_holder_is_cancelled():
    slots, held = FairSemaphore(1), []

    async def hold(name):
        async with slots.hold("lab"):
            held.append(name)
            await asyncio.Event().wait()

    tasks = {name: asyncio.create_task(hold(name)) for name in ("holds", "next", "waits", "last")}
    await asyncio.sleep(0)
    for name in ("waits", "holds", "next"):  # `next` is given the slot before it learns of this
        tasks[name].cancel()
    await asyncio.wait([tasks["next"]])
    await asyncio.sleep(0)
    assert held == ["holds", "last"]
    tasks["last"].cancel()
