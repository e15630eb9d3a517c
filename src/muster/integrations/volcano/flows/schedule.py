"""A CronJob's schedule, as Kubernetes and Volcano write it."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from muster.api.errors import BadField
from muster.api.k8s.duration import parse_duration

MINUTE = 60  # a Job is named by its minute, so there is at most one in each
_SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_STEPPED = re.compile(r"^\*(?=/(?!1$))")


class Times(NamedTuple):
    latest: float  # it is not after now
    next: float


def times_around(now: float, schedule: str, zone: str, since: float) -> Times:
    """`since` is the time from which `@every` counts. Raises `BadField`."""
    where, words = _zone(zone), schedule.split()
    if words[:1] == ["@every"]:
        period = int(parse_duration(" ".join(words[1:]), "the period in spec.schedule"))
        if period < MINUTE:
            raise BadField(f"spec.schedule is {schedule[:40]!r}; give it at least 1m")
        latest = since + max(now - since, 0) // period * period
        return Times(latest, latest + period)
    if "TZ=" in schedule:
        raise BadField("spec.schedule names a time zone; move that to spec.timeZone")
    try:
        expression = _expression(_SHORTHANDS.get(schedule.strip(), schedule))
        # In an hour that the clocks repeat, a time of day can be on either side of now.
        return Times(
            next(t for t in _times(expression, int(now) + 1, where, reverse=True) if t <= now),
            next(t for t in _times(expression, int(now), where, reverse=False) if t > now),
        )
    except (ValueError, StopIteration) as error:
        raise BadField(
            f"spec.schedule is {schedule[:60]!r} ({str(error).lower() or 'never'}); write the"
            " minute, hour, day, month and weekday, as in '30 2 * * 1-5'"
        ) from None


def local_time(when: float, zone: str) -> str:
    return datetime.fromtimestamp(when, _zone(zone)).isoformat().replace("+00:00", "Z")


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name) if name else UTC
    except (KeyError, ValueError, OSError, TypeError):
        raise BadField(
            f"spec.timeZone is {name[:60]!r}; write a name such as Europe/Paris"
        ) from None


def _expression(schedule: str) -> str:
    """To Kubernetes `*/2` restricts the days, so that either field of days may match alone."""
    fields = schedule.replace("?", "*").split()
    if len(fields) != 5:
        raise ValueError("not five fields")
    minute, hour, day, month, weekday = fields
    return f"{minute} {hour} {_STEPPED.sub('1-31', day)} {month} {_STEPPED.sub('0-6', weekday)}"


def _times(expression: str, start: int, zone: tzinfo, *, reverse: bool) -> Iterator[float]:
    import cronsim

    try:
        found = cronsim.CronSim(expression, datetime.fromtimestamp(start, zone), reverse)
    except cronsim.CronSimError as error:
        raise ValueError(error) from None
    return map(datetime.timestamp, found)
