"""Reading a CSV of jobs, as the public traces have it or as a spreadsheet saves it."""

import contextlib
import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from enum import StrEnum
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s.duration import parse_duration
from muster.api.timing import LONGEST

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
}
_NEEDED = {"submitted": "submission_time", "duration": "duration", "gpus": "num_gpu"}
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

    def limited(self, limits: Limits) -> "Job":
        hours = 2 ** math.ceil(math.log2(max(self.duration / 3600, 1)))
        by_kind = {Limits.EXACT: self.duration, Limits.POWER_OF_TWO: hours * 3600.0}
        return self if limits is Limits.TRACE else replace(self, limit=by_kind.get(limits))


_TOTALS = ("total", "totals", "grand total", "sum")  # how a spreadsheet's summary row begins


def read_trace(data: bytes, source: str) -> list[Job]:
    """Returns the jobs in order of submission, the first at time 0. Raises `BadField`."""
    if len(data) > MOST_BYTES:
        raise BadField(f"{source} is larger than {MOST_BYTES // 2**20} MiB; replay a part of it")
    jobs = []
    try:
        rows = _rows(_decode(data))
        line, headings, delimiter = next(rows, (1, [], ","))
        columns = _column_indexes(headings)
        for line, cells, _ in rows:
            if any(cells[len(headings) :]):
                raise BadField(f"it has more than the {len(headings)} cells of the first row")
            row = {name: cells[at] for name, at in columns.items() if at < len(cells)}
            if any("\N{REPLACEMENT CHARACTER}" in cell for cell in row.values()):
                raise BadField("this is not UTF-8 text; save the file as CSV UTF-8")
            jobs.append(_Row(row, delimiter).job(line))
        if jobs and cells[0].lower().rstrip(":") in _TOTALS:
            raise BadField("this looks like a spreadsheet's total; remove it, or rename the job")
    except _Unreadable as error:
        raise BadField(f"{source}, line {error.args[0]}: {error.args[1]}") from None
    except BadField as error:
        raise BadField(f"{source}, line {line}: {error}") from None
    if not jobs:
        raise BadField(f"{source} has no jobs; write one to a row, below the headings")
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


class _Unreadable(Exception):
    """Its arguments are a line, and what is wrong there."""


class _Ambiguous(ValueError):
    """A number such as 1.920, whose separator may mark decimals or thousands."""


def _decode(data: bytes) -> str:
    # Excel's plain CSV is not UTF-8. That is an error only if it spoils a cell that is used.
    text = data.decode(json.detect_encoding(data), errors="replace")
    return re.sub(r"\r\n?", "\n", text.replace("\ufeff", ""))


def _rows(text: str) -> Iterator[tuple[int, list[str], str]]:
    """Yields each row that is not blank: its line number, its cells and the delimiter."""
    if stated := re.match(r"sep=(.)\n", text):
        text = text[stated.end() - 1 :]
    first = text.lstrip().partition("\n")[0]
    delimiter = stated[1] if stated else max(",;\t", key=first.count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells, delimiter
    except csv.Error as error:
        raise _Unreadable(reader.line_num, f"this is not CSV: {error}") from None


def _column_indexes(headings: list[str]) -> dict[str, int]:
    plain = [re.sub(r"\([^()]*\)|[^a-z]", "", heading.lower()) for heading in headings]
    columns = {}
    for name, spellings in _COLUMNS.items():
        if spelling := next((each for each in spellings if each in plain), None):
            if plain.count(spelling) > 1:
                raise BadField(f"two columns are called {headings[plain.index(spelling)]!r}")
            columns[name] = plain.index(spelling)
        elif name in _NEEDED:
            needed = ", ".join(_NEEDED.values())
            raise BadField(f"there is no column {_NEEDED[name]}; start with headings: {needed}")
    return columns


class _Row:
    def __init__(self, cells: dict[str, str], delimiter: str) -> None:
        self._cells = cells
        self._delimiter = delimiter

    def job(self, line: int) -> Job:
        cells, seconds = self._cells, "seconds, or a duration such as 1h30m or 1:30:00"
        return Job(
            line,
            cells.get("name") or f"line-{line}",
            self._read(
                "submitted", self._timestamp, "seconds, or a time such as 2030-01-31 18:00:00"
            ),
            self._read("duration", self._duration, seconds),
            self._read("gpus", self._gpus, f"a whole number from 1 to {MOST_GPUS}"),
            cells.get("queue", ""),
            self._read("priority", self._integer, "a whole number") if cells.get("priority") else 0,
            self._read("limit", self._duration, seconds) or None if cells.get("limit") else None,
        )

    def _read(self, name: str, parse: Callable[[str], _T], wanted: str) -> _T:
        text = self._cells.get(name, "")
        try:
            return parse(text)
        except (ValueError, OverflowError) as error:
            if isinstance(error, _Ambiguous):
                wanted = "it so that decimals can be told from thousands"
            found = repr(text[:40]) if text else "empty"
            raise BadField(f"{_NEEDED.get(name, name)} is {found}; write {wanted}") from None

    def _number(self, text: str) -> float:
        either_way = {";": ".", "\t": ","}.get(self._delimiter)
        if either_way and re.fullmatch(f"[1-9][0-9]{{0,2}}[{either_way}][0-9]{{3}}", text):
            raise _Ambiguous
        if self._delimiter == "," and re.fullmatch(r"[0-9]{1,3}(,[0-9]{3})+(\.[0-9]+)?", text):
            text = text.replace(",", "")
        if re.fullmatch(r"[0-9]{1,3}(\s[0-9]{3})+([.,][0-9]+)?", text):
            text = "".join(text.split())
        if not math.isfinite(number := float(text.replace(",", "."))):
            raise ValueError
        return number

    def _integer(self, text: str) -> int:
        if (number := self._number(text)) % 1:
            raise ValueError
        return int(number)

    def _gpus(self, text: str) -> int:
        if not 0 < (gpus := self._integer(text)) <= MOST_GPUS:
            raise ValueError
        return gpus

    def _duration(self, text: str) -> float:
        if clock := re.fullmatch(r"([0-9]+):([0-5][0-9]):([0-5][0-9])", text):
            seconds = float(int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3]))
        else:
            seconds = parse_duration(text, "") if text[-1:].isalpha() else self._number(text)
        if not 0 <= seconds <= LONGEST:
            raise ValueError
        return seconds

    def _timestamp(self, text: str) -> float:
        try:
            return self._number(text)
        except _Ambiguous:
            raise
        except ValueError:
            stamp = _date(text)
        return stamp.replace(tzinfo=stamp.tzinfo or UTC).timestamp()


def _date(text: str) -> datetime:
    """A date such as 10/9/2017 is rejected, since its day cannot be told from its month."""
    for day in ("%d.%m.%Y", "%Y/%m/%d", "%Y-%m-%d") if text[4:5] != "-" or len(text) < 19 else ():
        for time in ("%H:%M:%S", "%H:%M"):
            with contextlib.suppress(ValueError):
                return datetime.strptime(text, f"{day} {time}")
    return datetime.fromisoformat(text)
