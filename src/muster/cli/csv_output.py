"""Listings as CSV, for spreadsheets and for `muster simulate`."""

import csv
import io
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import TypeVar

from muster.api.k8s.meta import seconds
from muster.cli.terminal import printable
from muster.core.model.gpus import gpus_in
from muster.history.records import JobRecord
from muster.view.queues import QueueView, Quota

_T = TypeVar("_T")
Columns = Mapping[str, Callable[[_T], object]]

# Where the list separator is a semicolon, a spreadsheet begins a cell after each of those too.
_FORMULA = re.compile(r'(^|;)(?=[ "]*[=+\-@])')


def print_csv(columns: Columns[_T], items: Iterable[_T]) -> None:
    """In UTF-8, whatever the locale."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([cell(value(item)) for value in columns.values()] for item in items)
    sys.stdout.buffer.write(text.getvalue().encode())


def cell(value: object) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe, and so stays text."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            return f"{value:.6f}".rstrip("0").rstrip(".")
        case int():
            return str(value)
        case datetime():
            return f"{datetime.fromtimestamp(seconds(value), UTC):%Y-%m-%dT%H:%M:%SZ}"
    return _FORMULA.sub(r"\1'", printable(" ".join(str(value).split())))


def job_columns(now: float) -> Columns[JobRecord]:
    """The headings are those of a trace. A job that never ran has no duration."""
    return {
        "namespace": lambda record: record.job.namespace,
        "name": lambda record: record.job.name,
        "kind": lambda record: record.job.kind,
        "uid": lambda record: record.job.uid,
        "user": lambda record: record.job.user,
        "queue": lambda record: record.job.queue,
        "cluster_queue": lambda record: record.cluster_queue,
        "priority": lambda record: record.priority,
        "state": lambda record: record.job.state,
        "cause": lambda record: record.job.cause,
        "exit_code": lambda record: record.job.exit_code,
        "pods": lambda record: record.job.pods.wanted,
        "gpus": lambda record: gpus_in(record.job.requests),
        "submitted": lambda record: record.job.created_at,
        "admitted": lambda record: record.job.admitted_at,
        "finished": lambda record: record.job.finished_at,
        "deleted": lambda record: record.deleted_at,
        "attempts": lambda record: record.attempts[-1].number if record.attempts else 0,
        "duration": lambda record: round(record.job.time_used) if record.attempts else None,
        "time_limit": lambda record: record.job.run_time,
        "gpu_hours": lambda record: record.gpu_hours(now),
        "reason": lambda record: record.job.reason,
    }


# A queue has a row for each of its quotas, or one with none.
QUEUE_COLUMNS: Columns[tuple[QueueView, Quota | None]] = {
    "namespace": lambda row: row[0].namespace,
    "name": lambda row: row[0].label,
    "cluster_queue": lambda row: row[0].cluster_queue,
    "cohort": lambda row: row[0].cohort,
    "active": lambda row: row[0].active,
    "waiting": lambda row: row[0].waiting,
    "admitted": lambda row: row[0].admitted,
    "flavor": lambda row: row[1] and row[1].flavor,
    "resource": lambda row: row[1] and row[1].resource,
    "used": lambda row: row[1] and row[1].used,
    "nominal": lambda row: row[1] and row[1].nominal,
    "capability": lambda row: row[1] and row[1].capability,
    "reason": lambda row: row[0].reason,
}
