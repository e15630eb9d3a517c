"""Arrays and dependencies together. Like the scheduler, this is told of every change."""

from collections.abc import Callable

from muster.core.sweeps import texts
from muster.core.sweeps.arrays import Entry, LimitedArray
from muster.core.sweeps.dependencies import Dependencies, Key, Verdict, awaited_by, keys_of
from muster.core.sweeps.model import JobFacts


class Sweeps:
    """Jobs are named by their own UIDs. Only those in an array or a chain have to be given."""

    def __init__(self, is_charged: Callable[[str], bool]) -> None:
        self.jobs: dict[str, JobFacts] = {}
        self._is_charged = is_charged
        self._dependencies = Dependencies()
        self._arrays: dict[Key, LimitedArray] = {}
        self._entries: dict[str, tuple[Key, Entry]] = {}
        self._verdicts: dict[str, Verdict] = {}
        self._stale: dict[str, None] = {}
        self._changed: dict[str, None] = {}

    def verdict(self, uid: str) -> Verdict:
        """What keeps a job out of line, or ends it, as of the last `settle`."""
        return self._verdicts.get(uid, Verdict())

    def is_awaited(self, namespace: str, uid: str) -> bool:
        keys = keys_of(self.jobs[uid]) if uid in self.jobs else [(namespace, uid)]
        return any(map(self._dependencies.is_awaited, keys))

    def due_at(self) -> float:
        return self._dependencies.due_at()

    def update(self, uid: str, new: JobFacts | None) -> None:
        old = self.jobs.pop(uid, None)
        if new:
            self.jobs[uid] = new
        if old == new:
            return
        keys = [key for job in (old, new) if job for key in awaited_by(job)]
        was_awaited = {key: self._dependencies.is_awaited(key) for key in keys}
        self._dependencies.update(old, new)
        self._stale[uid] = None
        if old is None:
            self._changed[uid] = None
        for key, before in was_awaited.items():
            if before != self._dependencies.is_awaited(key):
                self._changed |= dict.fromkeys(self._dependencies.jobs_of(key))

    def settle(self, now: float) -> list[str]:
        """Returns the jobs that have a new verdict, or that have begun or ceased to be awaited."""
        stale = self._stale | dict.fromkeys(self._dependencies.settle(now))
        arrays = dict.fromkeys(key for uid in stale for key in self._enter(uid))
        for key in arrays:
            stale |= dict.fromkeys(self._arrays[key].settle())
            if not self._arrays[key]:
                del self._arrays[key]
        for uid in stale:
            before = self._verdicts.pop(uid, Verdict())
            if any(verdict := self._judge(uid)):
                self._verdicts[uid] = verdict
            if verdict != before:
                self._changed[uid] = None
        changed, self._stale, self._changed = self._changed, {}, {}
        return list(changed)

    def _enter(self, uid: str) -> list[Key]:
        """Count the job against its array's limit if it should be. Returns the arrays touched."""
        touched = []
        if entered := self._entries.pop(uid, None):
            self._arrays[entered[0]].remove(entered[1])
            touched.append(entered[0])
        job = self.jobs.get(uid)
        if not (job and job.member and job.member.limit):
            return touched
        if self._is_charged(uid) or (job.pending and not any(self._dependencies.verdict(job))):
            key = job.namespace, job.member.array
            self._entries[uid] = key, (entry := Entry(job.member.index, uid, job.member.limit))
            self._arrays.setdefault(key, LimitedArray(self._is_charged)).add(entry)
            touched.append(key)
        return touched

    def _judge(self, uid: str) -> Verdict:
        if (job := self.jobs.get(uid)) is None:
            return Verdict()
        if any(verdict := self._dependencies.verdict(job)) or uid not in self._entries:
            return verdict
        key, entry = self._entries[uid]
        if job.member and self._arrays[key].holds_back(entry):
            return Verdict(texts.array_limit(job.member.name, entry.limit))
        return Verdict()
