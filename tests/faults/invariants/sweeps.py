"""What arrays and dependencies promise."""

from tests.faults.invariants.snapshot import (
    Invariant,
    Violation,
    holds,
    is_charged,
    is_deleting,
    job_uid,
    outcome,
)
from tests.support.kubectl import dig

ARRAY, LIMIT = "muster/array", "muster/array-limit"
AFTER_OK, AFTER_ANY = AFTER = ("muster/after-ok", "muster/after-any")
_SUCCESSES = ("Complete", "Completed", "Succeeded")


class Ends:
    """How each job has ended, which outlasts the job."""

    def __init__(self):
        self.over, self.succeeded = set(), set()

    def note(self, job, gone):
        uid = job["metadata"]["uid"]
        if gone or is_deleting(job) or _has_ended(job):
            self.over.add(uid)
        if outcome(job) in _SUCCESSES:
            self.succeeded.add(uid)

    def check_admission(self, snapshot, workload):
        job = snapshot.jobs.get(job_uid(workload))
        for key, ended in ((AFTER_OK, self.succeeded), (AFTER_ANY, self.over)):
            if (uid := _annotation(job, key)) and uid not in ended:
                raise Violation(Invariant.IN_TURN, workload, f"is admitted before its {key}")
        limit = _annotation(workload, LIMIT)
        if limit and sum(map(is_charged, _members(snapshot, workload))) > int(limit):
            raise Violation(Invariant.IN_TURN, workload, "is admitted over its array's limit")

    def may_fail(self, job):
        return _annotation(job, AFTER_OK) in self.over


def is_array_full(snapshot, workload):
    in_line = [
        each
        for each in _members(snapshot, workload)
        if not holds(each, "Finished")
        and not is_deleting(each)
        and dig(each, "status.muster.wait") not in ("ArrayLimit", "Dependency")
    ]
    return len(in_line) >= int(_annotation(workload, LIMIT))


def awaits_a_job(snapshot, job):
    awaited = (snapshot.jobs.get(_annotation(job, key)) for key in AFTER)
    return any(each and not _has_ended(each) for each in awaited)


def is_awaited(snapshot, uid):
    """By a job that has yet to be admitted."""
    return any(
        uid in (_annotation(job, key) for key in AFTER)
        and not _has_ended(job)
        and not any(map(is_charged, snapshot.workloads(job["metadata"]["uid"])))
        for job in snapshot.jobs.values()
    )


def _has_ended(job):
    return bool(outcome(job)) or dig(job, "status.state.phase") == "Aborted"


def _members(snapshot, workload):
    namespace = workload["metadata"]["namespace"]
    ours = (each for each in snapshot.all("Workload") if each["metadata"]["namespace"] == namespace)
    return [each for each in ours if _annotation(each, LIMIT)]


def _annotation(stored, key):
    return (dig(stored, "metadata.annotations") or {}).get(key)
