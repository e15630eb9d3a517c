"""Whether what a job depends on has ended, and how.

A target is a job or a whole array. Its dependents are looked at again only when its progress
changes, so the end of one member of an array costs the same whatever the array's size.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.sweeps import texts
from muster.core.sweeps.model import JobFacts
from muster.core.workload.info import Outcome

# A job that is not there may be on its way: its array is still being submitted, or the watch of its
# kind lags. After this many seconds with no new arrival, it counts as deleted.
ARRIVAL_TIMEOUT = 120.0

Key = tuple[str, str]  # a namespace, and a job's UID or an array's ID


class Verdict(NamedTuple):
    """With neither field, the job's dependencies are met."""

    wait: WaitReason | None = None
    failure: str = ""

    @property
    def keeps_out(self) -> WaitReason | None:
        """A job that is to fail must not be admitted first."""
        return WaitReason(WaitCode.DEPENDENCY, self.failure) if self.failure else self.wait


class _Progress(NamedTuple):
    ended: bool = False
    missing: bool = False  # some of its jobs are not there
    failed: bool = False  # one has ended without succeeding


class _Target:
    def __init__(self) -> None:
        self.jobs: dict[str, JobFacts] = {}
        self.dependents: dict[str, JobFacts] = {}
        self.upstream = Counter[Key]()  # what its own jobs wait for
        self.progress = _Progress()
        self.failed: dict[str, JobFacts] = {}
        self._unended = 0
        self._size = 1
        self._last_arrival = 0.0

    def add(self, job: JobFacts, size: int) -> None:
        self.jobs[job.uid] = job
        self._size = max(self._size, size)
        self._last_arrival = max(self._last_arrival, job.created_at)
        self._unended += job.outcome is None
        if job.outcome not in (None, Outcome.SUCCEEDED):
            self.failed[job.uid] = job

    def remove(self, job: JobFacts) -> None:
        del self.jobs[job.uid]
        self._unended -= job.outcome is None
        self.failed.pop(job.uid, None)

    def expects_more_until(self) -> float:
        if len(self.jobs) >= self._size:
            return math.inf
        first_dependent = next(iter(self.dependents.values()))
        return (self._last_arrival or first_dependent.created_at) + ARRIVAL_TIMEOUT

    def progress_at(self, now: float) -> _Progress:
        until = self.expects_more_until()
        ended = not self._unended and not now < until < math.inf
        missing = until < math.inf and not self._unended
        return _Progress(ended, missing, bool(self.failed))


class Dependencies:
    def __init__(self) -> None:
        self._targets: dict[Key, _Target] = {}
        self._stale: dict[Key, None] = {}
        self._expiring: dict[Key, float] = {}
        self._in_cycle: set[str] = set()

    def is_awaited(self, key: Key) -> bool:
        return key in self._targets and bool(self._targets[key].dependents)

    def jobs_of(self, key: Key) -> list[str]:
        return list(self._targets[key].jobs) if key in self._targets else []

    def due_at(self) -> float:
        return min(self._expiring.values(), default=math.inf)

    def update(self, old: JobFacts | None, new: JobFacts | None) -> None:
        if old:
            for key in keys_of(old):
                self._target(key).remove(old)
        if new:
            for key in keys_of(new):
                is_own = key[1] == new.uid
                self._target(key).add(new, new.member.size if new.member and not is_own else 1)
        if _edges(old) != _edges(new):
            if old:
                self._disconnect(old)
            if new:
                self._connect(new)

    def settle(self, now: float) -> Iterator[str]:
        """Yields the UIDs of the jobs whose verdict may have changed."""
        stale = [*self._stale, *(key for key, due in self._expiring.items() if due <= now)]
        self._stale = {}
        for key in dict.fromkeys(stale):
            target = self._targets[key]
            self._expiring.pop(key, None)
            if target.dependents:
                if now < (until := target.expects_more_until()) < math.inf:
                    self._expiring[key] = until
                before, target.progress = target.progress, target.progress_at(now)
                yield from target.dependents if before != target.progress else ()
            elif not target.jobs:
                del self._targets[key]

    def verdict(self, job: JobFacts) -> Verdict:
        """As of the last `settle`."""
        if job.uid in self._in_cycle:
            return Verdict(failure=texts.DEPENDS_ON_ITSELF)
        unmet = []
        for each in job.dependencies:
            target = self._targets[job.namespace, each.target]
            ended, missing, failed = target.progress
            if each.must_succeed and (failed or (ended and missing)):
                first = next(iter(target.failed.values()), None)
                return Verdict(failure=texts.failed(each, first))
            if not ended:
                unmet.append((each, missing))
        return Verdict(texts.dependencies(unmet) if unmet else None)

    def _target(self, key: Key) -> _Target:
        self._stale[key] = None
        if key not in self._targets:
            self._targets[key] = _Target()
        return self._targets[key]

    def _connect(self, job: JobFacts) -> None:
        """The job that closes a cycle fails. Its edges are left out, so that no other need."""
        for key in awaited_by(job):
            self._target(key).dependents[job.uid] = job
        if self._waits_for_itself(job):
            self._in_cycle.add(job.uid)
            return
        for key in keys_of(job):
            self._target(key).upstream.update(awaited_by(job))

    def _disconnect(self, job: JobFacts) -> None:
        for key in awaited_by(job):
            del self._target(key).dependents[job.uid]
        if job.uid in self._in_cycle:
            self._in_cycle.remove(job.uid)
            return
        for key in keys_of(job):
            self._target(key).upstream -= Counter(awaited_by(job))

    def _waits_for_itself(self, job: JobFacts) -> bool:
        own = set(filter(self.is_awaited, keys_of(job)))  # none, for the new end of a chain
        seen, reached = set[Key](), set(awaited_by(job))
        while own and reached and own.isdisjoint(reached):
            seen |= reached
            reached = {key for each in reached for key in self._targets[each].upstream} - seen
        return not own.isdisjoint(reached)


def keys_of(job: JobFacts) -> list[Key]:
    """The targets that the job is part of."""
    ids = (job.uid, job.member.array) if job.member else (job.uid,)
    return [(job.namespace, each) for each in dict.fromkeys(ids)]


def awaited_by(job: JobFacts) -> list[Key]:
    return list(dict.fromkeys((job.namespace, each.target) for each in job.dependencies))


def _edges(job: JobFacts | None) -> object:
    return (keys_of(job), awaited_by(job)) if job and job.dependencies else None
