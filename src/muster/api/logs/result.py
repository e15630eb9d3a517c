"""A function's result, which its rank writes as the last lines of its log.

A pod has no credentials and may have no shared disk, but its log is kept. Each line is `MARK`, its
number as `N/TOTAL`, and base64. People are shown the log without those lines.
"""

import base64
import re

MARK = b"\x1emuster-result "
# In bytes, when compressed. As text, these fit in `HISTORY_PER_RUN` and `KEPT_PER_RUN`.
LARGEST, ALWAYS_KEPT = 512 * 2**10, 20 * 2**10
LONGEST_LINE = 4096  # a pipe does not mix a write of this size with another's

_LINE = re.compile(re.escape(MARK) + rb"(\d{1,4})/(\d{1,4}) ([A-Za-z0-9+/=]+)\n")
_UNFINISHED = re.compile(re.escape(MARK) + rb"[A-Za-z0-9+/= ]{0,%d}" % LONGEST_LINE)


def read_result(log: bytes) -> bytes | None:
    """None unless the log has all the lines of one."""
    lines = _LINE.findall(log)
    total = int(lines[-1][1]) if lines else 0
    if not total or [int(line[0]) for line in lines[-total:]] != list(range(1, total + 1)):
        return None
    return base64.b64decode(b"".join(line[2] for line in lines[-total:]))


def without_result(log: bytes) -> bytes:
    return _LINE.sub(b"", log)


def split_unfinished(log: bytes) -> tuple[bytes, bytes]:
    """For a log that comes in pieces: what can be shown now, and what may be part of a result."""
    head, mark, rest = without_result(log).rpartition(MARK[:1])
    if mark and (MARK.startswith(mark + rest) or _UNFINISHED.fullmatch(mark + rest)):
        return head, mark + rest
    return head + mark + rest, b""
