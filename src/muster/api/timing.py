"""Muster's annotations about time, on jobs and on queues."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.duration import parse_duration
from muster.core.model.queues import Timing

NEVER = "never"
LONGEST = 3650 * 86400  # seconds; more is as good as no limit, and no date can say when it ends


def parse_duration_or_never(text: str, field: str) -> float:
    try:
        return math.inf if text.lower() == NEVER else parse_duration(text, field)
    except BadField as error:
        raise BadField(f"{error}, or {NEVER}") from None


def read_timing(annotations: Mapping[str, str], default: Timing) -> Timing:
    patience, least = annotations.get(keys.RESERVE_AFTER), annotations.get(keys.MIN_RUN_TIME)
    return Timing(
        default.reserve_after
        if patience is None
        else parse_duration_or_never(patience, f"the annotation {keys.RESERVE_AFTER}"),
        default.min_run_time
        if least is None
        else parse_duration(least, f"the annotation {keys.MIN_RUN_TIME}"),
    )


def read_estimate(annotations: Mapping[str, str]) -> float | None:
    if (text := annotations.get(keys.ESTIMATE)) is None:
        return None
    if not (seconds := parse_duration(text, f"the annotation {keys.ESTIMATE}")):
        raise BadField(
            f"the annotation {keys.ESTIMATE} is {text!r}; write how long it runs, above 0"
        )
    return seconds


def shortest(*times: float | None) -> float | None:
    return min(
        (max(time, 0) for time in times if time is not None and time <= LONGEST), default=None
    )


def read_checkpoint(annotations: Mapping[str, str]) -> float:
    """0 if there is none. Raises `BadField`."""
    if (text := annotations.get(keys.LAST_CHECKPOINT)) is None:
        return 0.0
    try:
        stamp = datetime.fromisoformat(text)
        return stamp.replace(tzinfo=stamp.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        field = f"the annotation {keys.LAST_CHECKPOINT} is {text[:40]!r}"
        raise BadField(f"{field}; write a time such as 2030-01-31T18:00:00Z") from None
