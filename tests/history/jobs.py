"""Changes to jobs, as short as a test needs them. Times are in hours from `MIDNIGHT`."""

from functools import partial

from muster.api.k8s.meta import moment
from muster.api.kueue.attempts import Attempt
from muster.api.logs.container_log import ContainerLog
from muster.history.changes import Change, Wait
from muster.history.database.writes import apply_changes
from muster.history.records import JobRecord
from muster.history.usage import Sums, sum_records
from muster.view.jobs import JobView, PodCounts, State

MIDNIGHT = 20_000 * 86400
NOW = 100
_CODES = {State.SUCCEEDED: 0, State.FAILED: 1}


def clock(hour):
    return MIDNIGHT + hour * 3600


def at(hour):
    return None if hour is None else moment(clock(hour), exact=True)


def attempt(admitted, started=None, ended=None, cause=None, *, number=1, gpus=1, **more):
    return Attempt(
        number, at(admitted), at(started), ended_at=at(ended), cause=cause, gpus=gpus, **more
    )


def change(
    name,
    state=State.WAITING,
    *attempts,
    uid=None,
    namespace="lab",
    queue="team",
    created=0,
    ended=None,
    deleted=None,
    waits=(),
    manifest=None,
    **view,
):
    named = "Job", "batch/v1", namespace, name, uid or name, "local"
    status = state, None, view.pop("reason", None), _CODES.get(state), PodCounts(1, 0, 0, 0), {}
    job = JobView(*named, *status, at(created), None, at(ended), **view)
    record = JobRecord(job, queue, attempts=attempts, deleted_at=at(deleted))
    waits = tuple(Wait(code, clock(hour)) for code, hour in waits)
    return Change(record, waits, "1" if deleted is None else None, manifest)


async def write(database, *changes):
    await database.write(partial(apply_changes, changes=changes))


def lines(*numbers):
    return b"".join(b"2030-01-01T00:00:00.%09dZ line\n" % number for number in numbers)


def log(text, **more):
    names = {"namespace": "lab", "job_uid": "a", "pod": "a-0", "pod_uid": "p", "container": "main"}
    return ContainerLog(**{"attempt": 1, "rank": "0", "text": text} | names | more)


def series_of(records, query, step, now):
    """What the database's series must equal."""
    return sum_records(records, query, Sums(query, now, step)).series()
