"""The annotations that say what happens at a job's failure, near its time limit, and at it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.duration import parse_duration
from muster.api.kueue.constants import whole_number
from muster.api.limits import MOST_RESTARTS
from muster.api.timing import LONGEST

DEFAULT_LEAD = 60  # seconds, as in Slurm
# By Linux's numbers. The others cannot be caught, or report a fault of the program.
_SIGNALS = {1: "HUP", 2: "INT", 3: "QUIT", 10: "USR1", 12: "USR2", 14: "ALRM", 15: "TERM"}
_SIGNALS |= {18: "CONT", 23: "URG", 24: "XCPU"}


class Signal(NamedTuple):
    name: str  # without `SIG`
    lead: int  # seconds before the time limit

    def __str__(self) -> str:
        return f"{self.name}@{self.lead}"


class RunOptions(NamedTuple):
    retries: int | None = None
    requeues: int = 0
    signal: Signal | None = None
    grace: int | None = None


def read_run_options(annotations: Mapping[str, str]) -> RunOptions:
    """Raises `BadField`."""
    signal, grace = annotations.get(keys.SIGNAL), annotations.get(keys.GRACE)
    return RunOptions(
        _count(annotations, keys.RETRIES),
        _count(annotations, keys.REQUEUE_ON_TIMEOUT) or 0,
        None if signal is None else parse_signal(signal, f"the annotation {keys.SIGNAL}"),
        None if grace is None else parse_seconds(grace, f"the annotation {keys.GRACE}"),
    )


def write_run_options(options: RunOptions) -> dict[str, str]:
    values = {
        keys.RETRIES: options.retries,
        keys.REQUEUE_ON_TIMEOUT: options.requeues,
        keys.SIGNAL: options.signal,
        keys.GRACE: options.grace and f"{options.grace}s",
    }
    return {key: str(value) for key, value in values.items() if value}


def parse_signal(text: str, field: str) -> Signal:
    """Slurm's `[B:]NAME[@SECONDS]`. A rank's program is what Slurm calls the batch shell."""
    word, at, lead = text.strip().partition("@")
    word = word.upper().removeprefix("B:").removeprefix("SIG")
    name = next((each for n, each in _SIGNALS.items() if word in (each, str(n))), None)
    if name is None:
        names = ", ".join(_SIGNALS.values())
        raise BadField(f"{field} is {text[:40]!r}; write NAME@SECONDS with one of {names}")
    return Signal(name, parse_seconds(lead, f"the time in {field}") if at else DEFAULT_LEAD)


def parse_seconds(text: str, field: str) -> int:
    """A duration, or a bare number of seconds."""
    seconds = parse_duration(f"{text}s" if text.isdecimal() else text, field)
    if not 0 < seconds <= LONGEST:
        raise BadField(f"{field} is {text!r}; write a time from 1s to {LONGEST // 86400}d")
    return math.ceil(seconds)


def _count(annotations: Mapping[str, str], key: str) -> int | None:
    count = whole_number(annotations, key, "annotation", least=0)
    if count and count > MOST_RESTARTS:
        raise BadField(f"the annotation {key} is {count}; write at most {MOST_RESTARTS}")
    return count
