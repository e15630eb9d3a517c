"""Durations, as Kubernetes writes them: `90s`, `1h30m`."""

import re

from muster.api.errors import BadField

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST = 300 * 365 * _SECONDS["d"]  # a little more than Go can hold
_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)"


def parse_duration(text: str, field: str) -> float:
    """A duration in seconds. `field` names it in the message of a `BadField`."""
    if text != "0" and not re.fullmatch(f"(?:{_PART}){{1,5}}", text):
        raise BadField(f"{field} is {text[:40]!r}; write a duration such as 90s, 30m or 1h30m")
    span = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))
    if span > _LONGEST:  # its end must be a date that can still be written
        raise BadField(f"{field} is over 300 years; write a shorter duration, or leave it out")
    return span
