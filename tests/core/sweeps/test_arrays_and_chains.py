"""Arrays and dependencies, with no cluster."""

import random

import pytest
from msgspec.structs import replace

from muster.core.model.wait_reason import WaitCode
from muster.core.sweeps.dependencies import ARRIVAL_TIMEOUT
from muster.core.sweeps.model import Dependency, JobFacts, Member
from muster.core.sweeps.sweeps import Sweeps
from muster.core.workload.info import Outcome

NOW = 1000.0


def facts(uid, *, ok=(), after=(), member=None, namespace="lab"):
    needs = [Dependency(each, each, each in ok) for each in (*ok, *after)]
    return JobFacts(uid, namespace, uid, NOW, member, None, tuple(needs), pending=True)


def array(name, size, limit=None, **fields):
    members = (Member(name, name, index, size, limit) for index in range(size))
    return [facts(f"{name}-{each.index}", member=each, **fields) for each in members]


class World:
    def __init__(self, *jobs, now=NOW):
        self.jobs, self.now = {job.uid: job for job in jobs}, now
        self.sweeps = Sweeps(lambda uid: self.jobs[uid].charged)
        for job in jobs:
            self.sweeps.update(job.uid, job)
        self.sweeps.settle(now)

    def put(self, job):
        self.jobs[job.uid] = job
        self.sweeps.update(job.uid, job)
        return self.sweeps.settle(self.now)

    def set(self, uid, **fields):
        return self.put(replace(self.jobs[uid], **fields))

    def end(self, uid, outcome=Outcome.SUCCEEDED):
        return self.set(uid, outcome=outcome, charged=False, pending=False, dependencies=())

    def wait(self, seconds):
        self.now += seconds
        return self.sweeps.settle(self.now)

    def says(self, uid):
        wait, failure = self.sweeps.verdict(uid)
        return wait.text if wait else failure

    def in_line(self):
        return {u for u, job in self.jobs.items() if job.pending and not self.says(u)}


@pytest.mark.parametrize("seed", range(40))
def test_the_limit_holds_in_index_order_and_a_restart_changes_nothing(seed):
    rng = random.Random(seed)
    limit = rng.randint(1, 4)
    world = World(facts("first"), *array("a", 12, limit, after=["first"] * (seed % 2)))
    for _ in range(80):
        uid = rng.choice(sorted(world.jobs))
        job = world.jobs[uid]
        if uid in world.in_line() and rng.random() < 0.8:
            world.set(uid, charged=True, pending=False, dependencies=())
        elif job.charged and rng.random() < 0.5:
            world.end(uid, rng.choice(list(Outcome)))
        elif job.outcome is None:  # preempted, held or resumed
            world.set(uid, charged=False, pending=rng.random() < 0.7)

        members = [job for job in world.jobs.values() if job.member]
        room = limit - sum(job.charged for job in members)
        is_free = world.jobs["first"].outcome is not None
        wanting = [job.uid for job in members if job.pending and (is_free or not job.dependencies)]
        assert room >= 0
        assert world.in_line() - {"first"} == set(wanting[:room])
        again = World(*rng.sample(list(world.jobs.values()), len(world.jobs)))
        assert list(map(again.says, world.jobs)) == list(map(world.says, world.jobs))


def test_the_end_of_one_member_changes_one_other_job():
    world = World(*array("a", 1000, 2), *array("b", 1000, 2, after=["a"]))
    assert world.sweeps.verdict("a-2").wait.code is WaitCode.ARRAY_LIMIT
    assert world.says("b-0") == "waiting for a to end"
    assert world.end("a-0") == ["a-2"]


def test_a_lower_limit_stops_nothing_and_admits_nothing():
    world = World(*array("a", 5, 3))
    world.set("a-0", charged=True, pending=False)
    world.set("a-1", charged=True, pending=False)
    world.set("a-4", member=Member("a", "a", 4, 5, 1))
    assert world.in_line() == set()
    world.end("a-0")
    assert world.in_line() == set()
    world.end("a-1")
    assert world.in_line() == {"a-2"}


@pytest.mark.parametrize(
    ("outcome", "text"),
    [
        (Outcome.SUCCEEDED, ""),
        (Outcome.FAILED, "its dependency a failed"),
        (Outcome.ABANDONED, "its dependency a was deleted before it ended"),
    ],
)
def test_what_each_end_means(outcome, text):
    world = World(facts("a"), facts("ok", ok=["a"]), facts("any", after=["a"]))
    assert (world.says("ok"), world.in_line()) == ("waiting for a to succeed", {"a"})
    assert world.sweeps.is_awaited("lab", "a")
    world.end("a", outcome)
    assert (world.says("ok"), world.says("any")) == (text, "")
    world.end("ok")
    assert "a" in world.set("any", dependencies=())
    assert not world.sweeps.is_awaited("lab", "a")


def test_an_array_that_is_still_being_submitted_is_awaited_in_full():
    first, second, _ = array("a", 3)
    world = World(first, facts("ok", ok=["a"]), facts("any", after=["a"]))
    world.end("a-0")
    assert "still being submitted" in world.says("ok")
    world.wait(ARRIVAL_TIMEOUT - 1)
    world.put(replace(second, created_at=world.now))
    world.end("a-1")
    world.wait(ARRIVAL_TIMEOUT - 1)
    assert (world.in_line(), world.sweeps.due_at()) == (set(), world.now + 1)
    world.wait(1)
    assert "was not seen to succeed" in world.sweeps.verdict("ok").failure
    assert world.in_line() == {"any"}


def test_one_failed_member_fails_what_needs_the_whole_array():
    world = World(*array("a", 2), facts("ok", ok=["a"]), facts("any", after=["a"]))
    world.end("a-1", Outcome.FAILED)
    assert world.says("ok") == "its dependency a did not succeed: a-1 failed"
    assert world.in_line() == {"a-0"}


def test_another_namespaces_job_is_never_seen():
    world = World(facts("a", namespace="other"), facts("b", ok=["a"]))
    world.end("a")
    assert not world.sweeps.is_awaited("other", "a")
    world.wait(ARRIVAL_TIMEOUT)
    assert "is not in this namespace" in world.sweeps.verdict("b").failure


@pytest.mark.parametrize(
    ("jobs", "cycles"),
    [
        ([facts("a", after=["a"])], 1),
        ([facts("a", ok=["b"]), facts("b", after=["c"]), facts("c", ok=["a"])], 1),
        (array("a", 2, after=["a"]), 2),
        ([*array("a", 2, after=["b"]), facts("b", after=["a"])], 1),
        ([facts("a"), facts("b", ok=["a"]), facts("c", ok=["a"]), facts("d", ok=["b", "c"])], 0),
        ([*array("a", 1), *array("a", 2, after=["a-0"])[1:]], 0),
    ],
)
def test_a_job_that_closes_a_cycle_fails(jobs, cycles):
    world = World(*jobs)
    assert sum("depends on itself" in world.says(job.uid) for job in jobs) == cycles
