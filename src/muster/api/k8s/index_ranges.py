"""Lists of ranks or indexes, as Kubernetes writes them: `0-3,7`."""

import re
from collections.abc import Iterator

_SPAN = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?")


def read_spans(text: str) -> Iterator[range]:
    """The ranges in a list. Malformed parts are skipped, so that any status can be read."""
    for span in filter(None, map(_SPAN.fullmatch, text.split(","))):
        yield range(int(span[1]), int(span[2] or span[1]) + 1)
