"""Muster's annotations about time, on jobs and on queues."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.duration import parse_duration
from muster.core.model.queues import Timing

NEVER = "never"
LONGEST = 3650 * 86400  # seconds; a longer time is treated as no limit


def parse_duration_or_never(text: str, field: str) -> float:
    try:
        return math.inf if text.lower() == NEVER else parse_duration(text, field)
    except BadField as error:
        raise BadField(f"{error}, or {NEVER}") from None


def read_timing(annotations: Mapping[str, str], default: Timing) -> Timing:
    """A queue's timing, from its annotations or else from the controller's settings."""
    reserve_after, min_run_time = default.reserve_after, default.min_run_time
    if (text := annotations.get(keys.RESERVE_AFTER)) is not None:
        reserve_after = parse_duration_or_never(text, f"the annotation {keys.RESERVE_AFTER}")
    if (text := annotations.get(keys.MIN_RUN_TIME)) is not None:
        min_run_time = parse_duration(text, f"the annotation {keys.MIN_RUN_TIME}")
    return Timing(reserve_after, min_run_time)


def read_estimate(annotations: Mapping[str, str]) -> float | None:
    if (text := annotations.get(keys.ESTIMATE)) is None:
        return None
    field = f"the annotation {keys.ESTIMATE}"
    if not (seconds := parse_duration(text, field)):
        raise BadField(f"{field} is {text!r}; write how long it runs, above 0")
    return seconds


def shortest(*times: float | None) -> float | None:
    """The shortest of the times that are given and not over `LONGEST`, and never below 0."""
    finite = (max(time, 0) for time in times if time is not None and time <= LONGEST)
    return min(finite, default=None)


def read_checkpoint(annotations: Mapping[str, str]) -> float:
    """When the job last saved its work, or 0 if it does not say. Raises `BadField`."""
    if (text := annotations.get(keys.LAST_CHECKPOINT)) is None:
        return 0.0
    try:
        stamp = datetime.fromisoformat(text)
        return stamp.replace(tzinfo=stamp.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        field = f"the annotation {keys.LAST_CHECKPOINT} is {text[:40]!r}"
        raise BadField(f"{field}; write a time such as 2030-01-31T18:00:00Z") from None
