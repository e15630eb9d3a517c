"""Reading the log that a shim writes, in which each line starts with its time."""

import os
from dataclasses import dataclass
from typing import BinaryIO

from muster.local.node.shim import STAMP_WIDTH

CHUNK = 2**16


@dataclass
class LogReader:
    file: BinaryIO
    timestamps: bool = False
    since: str = ""  # a time in UTC, to the second, as in 2006-01-02T15:04:05
    _in_a_line: bool = False
    _wanted: bool = True

    def keep_last(self, lines: int) -> None:
        """Skip all but that many lines, without reading what is skipped."""
        end = self.file.seek(0, os.SEEK_END)
        if lines == 0 and end:
            self.file.seek(end - 1)
            self._in_a_line = self.file.read(1) != b"\n"
            return
        end -= 1  # the final newline starts no line
        while end > 0:
            start = self.file.seek(max(end - CHUNK, 0))
            pieces = self.file.read(end - start).rsplit(b"\n", lines)
            if len(pieces) > lines:
                self.file.seek(start + len(pieces[0]) + 1)
                return
            lines, end = lines - len(pieces) + 1, start
        self.file.seek(0)

    def read(self) -> bytes | None:
        """The next part, which may all have been left out. None when there is no more for now."""
        start, parts = self.file.tell(), []
        while self.file.tell() - start < CHUNK and (piece := self.file.readline(CHUNK)):
            if not self._in_a_line:
                if len(piece) < STAMP_WIDTH and not piece.endswith(b"\n"):  # half written
                    self.file.seek(-len(piece), os.SEEK_CUR)
                    break
                self._wanted = piece >= self.since.encode()
            if self._wanted:
                parts.append(piece if self._in_a_line or self.timestamps else piece[STAMP_WIDTH:])
            self._in_a_line = not piece.endswith(b"\n")
        return b"".join(parts) if self.file.tell() > start else None
