"""Reading a CSV of jobs, as `muster jobs`, a public trace or a spreadsheet has it."""

import math
from collections import Counter
from collections.abc import Callable
from enum import StrEnum
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.timing import LONGEST
from muster.simulate.cells import Ambiguous, Cells
from muster.simulate.sheet import BadLine, Row, Sheet, find_columns, read_sheet

MOST_BYTES = 64 * 2**20
MOST_GPUS = 100_000
_COLUMNS = {
    "submitted": ("submissiontime", "submittime", "submitted", "submit", "timestamp", "arrival"),
    "duration": ("duration", "runtime"),
    "gpus": ("numgpu", "numgpus", "gpus", "gpu"),
    "name": ("jobid", "id", "name", "job"),
    "queue": ("queue", "cluster"),
    "priority": ("priority",),
    "limit": ("timelimit", "limit"),
    "namespace": ("namespace",),
    "charged": ("clusterqueue",),
    "state": ("state",),
}
_NEEDED = {"submitted": "submission_time", "duration": "duration", "gpus": "num_gpu"}
_TOTALS = ("total", "totals", "grand total", "sum")  # how a spreadsheet's summary row begins
_UNDER_WAY = ("starting", "running", "stopping")
_T = TypeVar("_T")


class Limits(StrEnum):
    """The time limits that the jobs are given."""

    TRACE = "trace"
    NONE = "none"
    EXACT = "exact"
    POWER_OF_TWO = "power-of-two"  # of hours


class Job(Struct, frozen=True):
    line: int
    name: str
    submitted: float  # in seconds
    duration: float
    gpus: int
    queue: str = ""
    priority: int = 0
    limit: float | None = None
    namespace: str = ""
    cluster_queue: str = ""  # the ClusterQueue or Volcano Queue that it was charged to

    def limited(self, limits: Limits) -> "Job":
        hours = 2 ** math.ceil(math.log2(max(self.duration / 3600, 1)))
        by_kind = {Limits.EXACT: self.duration, Limits.POWER_OF_TWO: hours * 3600.0}
        return self if limits is Limits.TRACE else replace(self, limit=by_kind.get(limits))


def read_trace(data: bytes, source: str, note: Callable[[str], None] = lambda _: None) -> list[Job]:
    """Returns the jobs in order of submission, the first at time 0. Raises `BadField`.

    `note` is told of each kind of row that is not replayed as it stands.
    """
    if len(data) > MOST_BYTES:
        raise BadField(f"{source} is larger than {MOST_BYTES // 2**20} MiB; replay a part of it")
    try:
        reader = _Reader(read_sheet(data, _COLUMNS, _NEEDED))
        jobs = reader.jobs()
    except BadLine as error:
        raise BadField(f"{source}, {error}") from None
    for what, count in reader.notes.items():
        note(f"{source}: {what}: {count}")
    if not jobs:
        raise BadField(f"{source} has no jobs that ran on a GPU; write one to a row")
    jobs.sort(key=lambda job: job.submitted)
    _refuse_odd_times(jobs, source)
    return [replace(job, submitted=job.submitted - jobs[0].submitted) for job in jobs]


def _refuse_odd_times(jobs: list[Job], source: str) -> None:
    first, last = jobs[0].submitted, jobs[-1].submitted
    like_days = first > 36526 and last < 54789  # from 2000 to 2050
    if like_days and any(round(job.submitted, 2) != job.submitted for job in jobs):
        raise BadField(
            f"{source}, line {jobs[0].line}: submission_time {first} may be seconds, or a"
            " spreadsheet's days; format the column as dates, or count seconds from 0"
        )
    if last - first > LONGEST:
        lines = f"lines {jobs[0].line} and {jobs[-1].line}"
        raise BadField(f"{source}: {lines} are submitted over ten years apart; correct one")


class _Reader:
    def __init__(self, sheet: Sheet) -> None:
        self.notes = Counter[str]()
        self._sheet = sheet
        self._parse = Cells(sheet.delimiter)
        self._columns = find_columns(sheet.headings, _COLUMNS)
        if missing := [heading for name, heading in _NEEDED.items() if name not in self._columns]:
            remedy = f"start with headings: {', '.join(_NEEDED.values())}"
            raise BadLine(sheet.headings.line, f"there is no column {missing[0]}; {remedy}")

    def jobs(self) -> list[Job]:
        rows, below = list(self._sheet.rows), []
        while rows and (_is_note(rows[-1]) or self._may_be_total(rows[-1])):
            below.append(rows.pop())
        jobs = [job for row in rows if (job := self._job(row))]
        for row in reversed(below):
            if not _is_note(row):
                self._check_total(row, jobs)
            self.notes["totals and notes below the jobs, which are left out"] += 1
        return jobs

    def _may_be_total(self, row: Row) -> bool:
        """A row with a state is a job, whatever it is called."""
        label = next(filter(None, row.cells)).lower().rstrip(":")
        return label in _TOTALS and not self._cell(row, "state")

    def _check_total(self, row: Row, above: list[Job]) -> None:
        try:
            job = self._job(row)
        except BadLine:
            return
        if job and not math.isclose(job.duration, sum(each.duration for each in above), abs_tol=1):
            remedy = "remove it, or rename the job"
            raise BadLine(row.line, f"this looks like a spreadsheet's total; {remedy}")

    def _job(self, row: Row) -> Job | None:
        if any(row.cells[(width := len(self._sheet.headings.cells)) :]):
            raise BadLine(row.line, f"it has more than the {width} cells of the headings")
        parse, state = self._parse, self._cell(row, "state").lower()
        if state and not self._cell(row, "duration"):
            self.notes["jobs that never ran, which are left out"] += 1
            return None
        seconds = "seconds, or a duration such as 1h30m or 1:30:00"
        time = "seconds, or a time such as 2030-01-31 18:00:00"
        job = Job(
            row.line,
            self._cell(row, "name") or f"line-{row.line}",
            self._read(row, "submitted", parse.timestamp, time),
            self._read(row, "duration", parse.duration, seconds),
            self._read(row, "gpus", self._gpus, f"a whole number from 0 to {MOST_GPUS}"),
            self._cell(row, "queue"),
            self._read(row, "priority", parse.integer, "a whole number", "0"),
            self._read(row, "limit", parse.duration, seconds, "0") or None,
            self._cell(row, "namespace"),
            self._cell(row, "charged"),
        )
        if not job.gpus:
            self.notes["jobs with no GPU, which are left out"] += 1
            return None
        if state in _UNDER_WAY:
            self.notes["jobs that still ran, which run for as long as they had by then"] += 1
        # A job with a state did run for that long, over several attempts or past its estimate.
        return replace(job, limit=max(job.limit, job.duration)) if state and job.limit else job

    def _cell(self, row: Row, name: str) -> str:
        at = self._columns.get(name, len(row.cells))
        text = row.cells[at] if at < len(row.cells) else ""
        if "\N{REPLACEMENT CHARACTER}" in text:
            raise BadLine(row.line, "this is not UTF-8 text; save the file as CSV UTF-8")
        return text

    def _read(
        self, row: Row, name: str, parse: Callable[[str], _T], wanted: str, default: str = ""
    ) -> _T:
        text = self._cell(row, name) or default
        try:
            return parse(text)
        except (ValueError, OverflowError) as error:
            if isinstance(error, Ambiguous):
                wanted = "it so that decimals can be told from thousands"
            found = repr(text[:40]) if text else "empty"
            problem = f"{_NEEDED.get(name, name)} is {found}; write {wanted}"
            raise BadLine(row.line, problem) from None

    def _gpus(self, text: str) -> int:
        if not 0 <= (gpus := self._parse.integer(text)) <= MOST_GPUS:
            raise ValueError
        return gpus


def _is_note(row: Row) -> bool:
    """Words in the first cell alone. A single word may be a job whose row was cut short."""
    first, *others = row.cells
    return not any(others) and " " in first and not first[0].isdigit()
