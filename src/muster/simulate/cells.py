"""The numbers, durations and times in a CSV file, as people and spreadsheets write them."""

import contextlib
import math
import re
from datetime import UTC, datetime

from muster.api.k8s.duration import parse_duration
from muster.api.timing import LONGEST


class Ambiguous(ValueError):
    """A number such as 1.920, whose separator may mark decimals or thousands."""


class Cells:
    """Each method raises `ValueError` or `OverflowError` for a cell that it cannot read."""

    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter

    def number(self, text: str) -> float:
        either_way = {";": ".", "\t": ","}.get(self._delimiter)
        if either_way and re.fullmatch(f"[1-9][0-9]{{0,2}}[{either_way}][0-9]{{3}}", text):
            raise Ambiguous
        if self._delimiter == "," and re.fullmatch(r"[0-9]{1,3}(,[0-9]{3})+(\.[0-9]+)?", text):
            text = text.replace(",", "")
        if re.fullmatch(r"[0-9]{1,3}(\s[0-9]{3})+([.,][0-9]+)?", text):
            text = "".join(text.split())
        if not math.isfinite(number := float(text.replace(",", "."))):
            raise ValueError
        return number

    def integer(self, text: str) -> int:
        if (number := self.number(text)) % 1:
            raise ValueError
        return int(number)

    def duration(self, text: str) -> float:
        if clock := re.fullmatch(r"([0-9]+):([0-5][0-9]):([0-5][0-9])", text):
            seconds = float(int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3]))
        else:
            seconds = parse_duration(text, "") if text[-1:].isalpha() else self.number(text)
        if not 0 <= seconds <= LONGEST:
            raise ValueError
        return seconds

    def timestamp(self, text: str) -> float:
        try:
            return self.number(text)
        except Ambiguous:
            raise
        except ValueError:
            stamp = _date(text)
        return stamp.replace(tzinfo=stamp.tzinfo or UTC).timestamp()


def _date(text: str) -> datetime:
    """A date such as 10/9/2017 is rejected, since its day cannot be told from its month."""
    for day in ("%d.%m.%Y", "%Y/%m/%d", "%Y-%m-%d") if text[4:5] != "-" or len(text) < 19 else ():
        for time in ("%H:%M:%S", "%H:%M"):
            with contextlib.suppress(ValueError):
                return datetime.strptime(text, f"{day} {time}")
    return datetime.fromisoformat(text)
