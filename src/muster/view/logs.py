"""A container's log as lines of plain text."""

import re
from collections import Counter
from typing import NamedTuple

from muster.api.logs import result

LONGEST_LINE = 4000
# Colours, cursor movements and window titles.
_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))")
# Other control characters, and those that reorder a line.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class LogLine(NamedTuple):
    key: str  # the same in every read, and no other line's
    text: str


def log_lines(stamped: bytes) -> list[LogLine]:
    """Parse a log that a kubelet has sent with `timestamps=true`."""
    lines, seen = [], Counter[str]()
    for line in stamped.decode(errors="replace").removesuffix("\n").split("\n") if stamped else ():
        stamp, _, text = line.partition(" ")
        if not stamp[:4].isdecimal():  # the kubelet's own words have none
            stamp, text = "", line
        text, is_result, _ = text.partition(result.MARK.decode())
        if is_result and not text:
            continue
        seen[stamp] += 1
        lines.append(LogLine(f"{stamp}+{seen[stamp]}", _plain(text)))
    return lines


def _plain(text: str) -> str:
    """Drop escape codes, and all but the last state of a progress bar that redraws its line."""
    last = text.rstrip("\r").rpartition("\r")[2]
    plain = _UNPRINTABLE.sub("\ufffd", _ESCAPES.sub("", last))
    return plain if len(plain) <= LONGEST_LINE else plain[:LONGEST_LINE] + "…"
