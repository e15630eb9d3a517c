"""The log of one run of one container, wherever it is kept, and cutting it down to its end."""

import re
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

# The most bytes of one run's log, with its timestamps.
KEPT_PER_RUN = 32 * 2**10  # in the cluster
HISTORY_PER_RUN = 2**20  # in a history

SHORTEST_LINE = len("2006-01-02T15:04:05.000000000Z \n")
_LONGEST_ERROR = 4096
_STAMP = re.compile(rb"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d) ", re.M)


class RunId(NamedTuple):
    pod_uid: str
    container: str
    run: int


class ContainerLog(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    namespace: str
    job_uid: str
    attempt: int  # from 1
    rank: str  # such as `3` or `worker-3`; empty if the job has no ranks
    pod: str
    pod_uid: str
    container: str
    run: int = 0  # how often the container had restarted in place before this run
    init: bool = False  # it is an init container or a sidecar
    node: str = ""
    started_at: float = 0.0
    ended_at: float | None = None
    exit_code: int | None = None  # None if it still runs, or if nobody saw it end
    stopped: bool = False  # its pod was being deleted, so an exit code is no failure of its own
    cut: bool = False  # earlier lines are missing
    final: bool = False  # it was read to its last line
    text: bytes = b""  # as a kubelet sends it with `timestamps=true`

    @property
    def id(self) -> RunId:
        return RunId(self.pod_uid, self.container, self.run)

    @property
    def failed(self) -> bool:
        return bool(self.exit_code) and not self.stopped

    def plain(self) -> bytes:
        """What the container wrote, without the timestamps."""
        return without_stamps(self.text)

    def supersedes(self, stored: "ContainerLog") -> bool:
        """Whether this should replace an earlier copy of the same run's log."""
        if stored.final:
            return self.final and len(self.text) > len(stored.text)
        return self.final or bool(self.text) or not stored.text

    def last_bytes(self, most: int) -> "ContainerLog":
        text = last_bytes(self.text, most)
        return self if text is self.text else replace(self, text=text, cut=True)

    def last_lines(self, most: int) -> "ContainerLog":
        pieces = self.text.removesuffix(b"\n").rsplit(b"\n", most)
        if len(pieces) <= most or not self.text:
            return self
        return replace(self, text=self.text[len(pieces[0]) + 1 :], cut=True)


def without_stamps(text: bytes) -> bytes:
    return _STAMP.sub(b"", text)


def may_be_an_error(text: bytes) -> bool:
    """Of text from the start of a line, which is held back until more of it has come.

    A kubelet that cannot read a log has sent status 200 already, and ends with the reason. Unlike a
    container's line, that has no timestamp and no newline.
    """
    return len(text) < _LONGEST_ERROR and b"\n" not in text and not _STAMP.match(text)


def first_time(text: bytes) -> float:
    """When its first line was written. Zero if it does not say."""
    stamp = _STAMP.match(text)
    try:
        return datetime.fromisoformat(stamp[0].decode().rstrip()).timestamp() if stamp else 0.0
    except ValueError:
        return 0.0


def last_stamp(text: bytes) -> bytes:
    """The timestamp of its last line. Those of one node sort as their times do."""
    stamp = _STAMP.match(text, text.rfind(b"\n", 0, -1) + 1)
    return stamp[0] if stamp else b""


def last_bytes(text: bytes, most: int) -> bytes:
    """The last whole lines that fit. Of a very long line, such as a progress bar, the end stays."""
    if len(text) <= most:
        return text
    cut = len(text) - most
    next_line = text.find(b"\n", cut - 1) + 1 or len(text)
    stamp = _STAMP.match(text, text.rfind(b"\n", 0, cut) + 1)
    if stamp and next_line - cut > max(most // 4, 2 * len(stamp[0])):
        return stamp[0] + text[cut + len(stamp[0]) :]
    return text[next_line:]
