"""Lists of ranks or indexes, as Kubernetes writes them: `0-3,7`."""

import itertools
import re
from collections.abc import Iterable, Iterator

_SPAN = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?")


def read_spans(text: str) -> Iterator[range]:
    """The ranges in a list. Malformed parts are skipped, so that any status can be read."""
    for span in filter(None, map(_SPAN.fullmatch, text.split(","))):
        yield range(int(span[1]), int(span[2] or span[1]) + 1)


def write_spans(numbers: Iterable[int]) -> str:
    spans = []
    for _, run in itertools.groupby(enumerate(sorted(set(numbers))), lambda n: n[1] - n[0]):
        first, *rest = (number for _, number in run)
        spans.append(f"{first}-{rest[-1]}" if rest else str(first))
    return ",".join(spans)
