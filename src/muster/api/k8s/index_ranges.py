"""Lists of ranks or indexes, as Kubernetes writes them: `0-3,7`."""

import re
from collections.abc import Iterator

_SPAN = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?")


def read_spans(text: str) -> Iterator[range]:
    """A part that is no span is passed over: a status is read as something, whoever wrote it."""
    for span in filter(None, map(_SPAN.fullmatch, text.split(","))):
        yield range(int(span[1]), int(span[2] or span[1]) + 1)
