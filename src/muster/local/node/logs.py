"""Reading the log that a shim writes, in which each line starts with its time."""

import contextlib
import fcntl
import os
import re
from pathlib import Path
from typing import BinaryIO

from muster.local.node.shim import MOST_PARTS, PART_SIZE, STAMP_WIDTH, part_of

CHUNK = 2**18
LEAST_ROOM = 2**16  # that a log counts as taking, which bounds how many there are
MESSAGE_LINES, MESSAGE_BYTES = 80, 2048
GAP = b"[muster: lines are missing here. The log was rotated faster than it was read.]\n"
_NAME = re.compile(r"(\d+)\.log(?:\.(\d+))?")
_LATER_STAMP = re.compile(rb"\n.{%d}" % STAMP_WIDTH)


def runs(folder: Path) -> list[Path]:
    """The log of each run of a container, the earliest first. Its first part may be gone."""
    return [folder / f"{run}.log" for run in sorted({run for run, _ in _listing(folder)})]


def parts(log: Path) -> list[int]:
    return sorted(part for run, part in _listing(log.parent) if run == int(log.stem))


def remove_old_runs(folder: Path) -> None:
    """A container's earlier runs may take as much room together as one may. The last one stays."""
    room, listing = MOST_PARTS * PART_SIZE, sorted(_listing(folder), reverse=True)
    for run, part in listing:
        file = part_of(folder / f"{run}.log", part)
        room -= max(file.stat().st_size, LEAST_ROOM)
        if room < 0 and run < listing[0][0]:
            file.unlink()


def termination_message(log: Path) -> str:
    """As much of the log's end as a kubelet reports under `FallbackToLogsOnError`."""
    end = b""
    with contextlib.suppress(OSError), contextlib.closing(LogReader(log)) as reader:
        reader.keep_last(MESSAGE_LINES)
        while (piece := reader.read()) is not None:
            end = (end + piece)[-MESSAGE_BYTES:]
    return end.decode(errors="replace")


def _listing(folder: Path) -> list[tuple[int, int]]:
    names = (_NAME.fullmatch(path.name) for path in folder.glob("*"))
    return [(int(name[1]), int(name[2] or 0)) for name in names if name]


class LogReader:
    """Reads all the parts that are left, as one log. Raises `FileNotFoundError` if none is."""

    def __init__(self, log: Path, *, timestamps: bool = False, since: str = "") -> None:
        """`since` is a time in UTC, to the second, as in 2006-01-02T15:04:05."""
        self._log = log
        self._timestamps = timestamps
        self._since = since.encode()
        self._in_a_line = False
        self._wanted = True
        if not (first := self._open_from(0)):
            raise FileNotFoundError(log)
        self._part, self._file = first

    def close(self) -> None:
        self._file.close()

    def keep_last(self, lines: int) -> None:
        """Skip all but that many lines, without reading what is skipped."""
        at_the_end = True
        for part in reversed(parts(self._log)):
            self._move_to(part)
            end = self._file.seek(0, os.SEEK_END)
            if end and at_the_end:
                if lines == 0:
                    self._file.seek(end - 1)
                    self._in_a_line = self._file.read(1) != b"\n"
                    return
                end, at_the_end = end - 1, False  # the final newline starts no line
            while end > 0:
                start = self._file.seek(max(end - CHUNK, 0))
                pieces = self._file.read(end - start).rsplit(b"\n", lines)
                if len(pieces) > lines:
                    self._file.seek(start + len(pieces[0]) + 1)
                    return
                lines, end = lines - len(pieces) + 1, start
            self._file.seek(0)

    def read(self) -> bytes | None:
        """The next piece, which may all have been left out. None when there is no more for now."""
        if (data := self._read_on()) is not None:
            return data
        if not any(part > self._part for part in parts(self._log)):
            return None
        if (data := self._read_on()) is not None:  # what was written just before the next began
            return data
        expected = self._part + 1
        self._move_to(expected)
        if self._part <= expected:
            return b""
        unfinished, self._in_a_line = self._in_a_line and self._wanted, False
        stamp = os.pread(self._file.fileno(), STAMP_WIDTH, 0) if self._timestamps else b""
        return b"\n" * unfinished + stamp + GAP

    def _read_on(self) -> bytes | None:
        start, data = self._file.tell(), self._file.read(CHUNK)
        stamped = start == 0 or not self._in_a_line
        last_line = data.rfind(b"\n") + 1
        if (last_line or stamped) and len(data) - last_line < STAMP_WIDTH:  # half a stamp, or none
            data = data[:last_line]
            self._file.seek(start + last_line)
        if not data:
            return None
        if start == 0 and self._in_a_line:
            data = data[STAMP_WIDTH:]
        cut = (data.find(b"\n") + 1 or len(data)) if self._in_a_line else 0
        rest_of_line, lines = data[:cut] if self._wanted else b"", data[cut:]
        self._in_a_line = not data.endswith(b"\n")
        return rest_of_line + self._select(lines)

    def _select(self, lines: bytes) -> bytes:
        """From the first line that is late enough, with or without the times."""
        start = 0
        while start < len(lines):
            self._wanted = lines[start : start + STAMP_WIDTH] >= self._since
            if self._wanted:
                break
            start = lines.find(b"\n", start) + 1 or len(lines)
        if self._timestamps:
            return lines[start:]
        return _LATER_STAMP.sub(b"\n", lines[start + STAMP_WIDTH :])

    def _move_to(self, part: int) -> None:
        if opened := self._open_from(part):
            self._file.close()
            self._part, self._file = opened

    def _open_from(self, first: int) -> tuple[int, BinaryIO] | None:
        for part in parts(self._log):
            if part >= first:
                with contextlib.suppress(FileNotFoundError):
                    file = part_of(self._log, part).open("rb")
                    with contextlib.suppress(OSError):  # the lock only asks the shim to wait
                        fcntl.flock(file, fcntl.LOCK_SH)
                    return part, file
        return None
