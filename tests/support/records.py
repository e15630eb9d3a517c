"""Jobs as the history has them."""

from datetime import timedelta

from muster.api.kueue.attempts import Attempt
from muster.core.model.causes import Cause
from muster.history.records import JobRecord
from muster.view.jobs import JobView, PodCounts, State

HOUR = timedelta(hours=1)


def record(namespace, name, created, ran=HOUR, gpus=2, **view):
    """A deleted batch Job that started at once, and succeeded. With `ran=None` it never started."""
    ended = created + (ran or HOUR)
    attempt = Attempt(
        1, created, created, ended_at=ended, cause=Cause.SUCCEEDED, queue="gpus", gpus=gpus
    )
    fields = {
        "kind": "Job",
        "api_version": "batch/v1",
        "namespace": namespace,
        "name": name,
        "uid": f"uid-{namespace}-{name}",
        "queue": "default",
        "state": State.SUCCEEDED if ran else State.CANCELLED,
        "wait": None,
        "reason": None,
        "exit_code": 0 if ran else 143,
        "pods": PodCounts(1, 0, 1, 0),
        "requests": {"nvidia.com/gpu": gpus},
        "created_at": created,
        "admitted_at": created if ran else None,
        "finished_at": ended,
        "time_used": ran.total_seconds() if ran else 0,
    }
    return JobRecord(
        JobView(**fields | view), "gpus", 0, (attempt,) if ran else (), deleted_at=ended
    )
