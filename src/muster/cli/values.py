"""The values of options, read from the way that people type them."""

import re
from typing import NamedTuple

from typer import BadParameter

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)([dhms])"


class Address(NamedTuple):
    host: str
    port: int


def address(text: str) -> Address:
    """`HOST:PORT`. As in Go, `:PORT` is every interface."""
    found = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]*)):([0-9]{1,5})", text)
    if not found or int(found[3]) > 65535:
        raise BadParameter(f"{text!r} is not HOST:PORT; write it like 127.0.0.1:8080")
    return Address(found[1] or found[2] or "0.0.0.0", int(found[3]))


def duration(text: str) -> int:
    """In seconds. A bare number is refused: it means minutes to Slurm, and seconds to others."""
    if re.fullmatch(f"(?:{_PART})+", text):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))
        if 1 <= seconds < 2**31:
            return round(seconds)
    raise BadParameter(f"{text!r} is not a time of 1s or more; write it like 90s, 30m or 1h30m")
