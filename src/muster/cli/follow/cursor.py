"""Reading a container's log through any number of connections, with each byte exactly once.

A log can be asked for only from a whole second on, so every new connection repeats some of it.
Lines are recognised by their timestamps, which holds across a restart of the container too.
"""

import re
from collections import Counter
from datetime import datetime
from functools import lru_cache

from muster.api.logs.container_log import may_be_an_error

_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.\d+)?(Z|[-+]\d\d:\d\d) ")
_PIECE = re.compile(rb"[^\n]*\n|[^\n]+")
_ALL = 2**63


class Cursor:
    def __init__(self) -> None:
        self._second: datetime | None = None  # of the latest line so far
        self._seen = Counter[bytes]()  # the stamps since that second began
        self._open_line: tuple[bytes, int] | None = None  # if unfinished: its stamp and length
        self.rewind()

    @property
    def since(self) -> str:
        """The `sinceTime` for the next connection. Empty for the whole log."""
        return self._second.isoformat() if self._second else ""

    def rewind(self) -> None:
        """Call this for each new connection, whose data starts at `since` or at an earlier line."""
        self._to_skip = self._seen.copy()
        self._catching_up = True
        self._partial = b""  # what may be the first half of a stamp, or a kubelet's error
        self._stamp: bytes | None = None  # of the line being read; None between lines
        self._skip = 0  # how much more of that line has been passed on already

    def feed(self, chunk: bytes) -> bytes:
        """Returns the bytes of `chunk` that have not been returned before, without timestamps."""
        fresh, data, self._partial = [], self._partial + chunk, b""
        for piece in _PIECE.findall(data):
            whole = piece.endswith(b"\n")
            if self._stamp is None:
                if may_be_an_error(piece):
                    self._partial = piece
                    break
                found = _STAMP.match(piece)
                self._stamp = found[0] if found else b""
                fresh.append(self._begin(self._stamp, found and _parse(found[1] + found[2])))
                piece = piece[len(self._stamp) :]
            if len(piece) > self._skip:
                fresh.append(piece[self._skip :])
                length = len(fresh[-1]) + (self._open_line[1] if self._open_line else 0)
                self._open_line = None if whole else (self._stamp, length)
            self._skip = max(self._skip - len(piece), 0)
            if whole:
                self._stamp = None
        return b"".join(fresh)

    def _begin(self, stamp: bytes, second: datetime | None) -> bytes:
        """At the start of a line, decide how much of it has been seen already.

        Returns a newline if an earlier run of the container ended in the middle of a line.
        """
        if self._to_skip[stamp]:
            self._to_skip[stamp] -= 1
            cut_short = self._open_line and self._open_line[0] == stamp and not self._to_skip[stamp]
            self._skip = self._open_line[1] if self._open_line and cut_short else _ALL
            return b""
        if self._catching_up and second and self._second and second < self._second:
            self._skip = _ALL
            return b""
        if second and (self._second is None or second > self._second):
            self._second = second
            self._seen.clear()
        self._seen[stamp] += 1
        unfinished = bool(self._open_line and self._open_line[1])
        self._catching_up, self._skip, self._open_line = False, 0, (stamp, 0)
        return b"\n" * unfinished


@lru_cache(maxsize=16)
def _parse(second: bytes) -> datetime | None:
    try:
        return datetime.fromisoformat(second.decode())
    except ValueError:
        return None
