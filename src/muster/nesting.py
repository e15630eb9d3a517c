"""Measuring and limiting how deeply JSON text is nested, without recursion.

The API server stores objects that are nested about 10,000 deep, and msgspec recurses even to skip a
field. So JSON from outside goes through here before any decoder sees it. Each function takes linear
time, and raises nothing on text that is not JSON.

The method is to translate each opening bracket to +1 and each closing one to -1. The running sum of
those outside strings is the depth.
"""

import re
from collections.abc import Callable
from itertools import accumulate
from typing import TypeVar

MOST_DEPTH = 100  # mappings and lists, one inside the other, the object itself included
_ENVELOPE = 10  # room for the list, watch event or AdmissionReview that an object comes in
_T = TypeVar("_T")

_IN, _OUT = b"\x01", b"\xff"  # +1 and -1, as signed bytes
_OTHERS = bytes(set(range(256)) - set(b'[]{}"\\'))
_STEPS = bytes.maketrans(b"[{]}" + _OTHERS, _IN * 2 + _OUT * 2 + bytes(len(_OTHERS)))


def is_too_deep(text: bytes, most: int = MOST_DEPTH) -> bool:
    if _is_plainly_shallow(text, most):
        return False
    marks = _without_escapes(text).translate(_STEPS, _OTHERS).replace(b'""', b"")
    steps = b"".join(marks.split(b'"')[::2])  # those outside strings
    return max(accumulate(memoryview(steps).cast("b")), default=0) > most


def _is_plainly_shallow(text: bytes, most: int) -> bool:
    """A fast path that accepts the usual object in microseconds, without locating its strings."""
    marks = text.translate(_STEPS, _OTHERS)
    if marks.count(_IN) <= most:
        return True
    in_strings = marks.count(_IN + b"\\")  # as in the keys of `managedFields`
    # Two brackets with only pairs of quotes between them are both in strings, or both outside.
    # So removing every such empty pair lowers the depth by at most one.
    inner = marks.replace(b'""', b"").replace(_IN + _OUT, b"")
    return inner.count(_IN) - in_strings - inner.count(_IN + _OUT) + 2 <= most


def truncate(text: bytes, most: int = MOST_DEPTH + _ENVELOPE) -> bytes:
    """Empty every mapping and list that is deeper than `most`. Shallow text is returned as it is.

    Text that was too deep stays too deep by one level, so that an object's reader can report it.
    """
    if not is_too_deep(text, most):
        return text
    parts = _without_escapes(text).split(b'"')
    parts[1::2] = map(bytes, map(len, parts[1::2]))
    steps = memoryview(b"\0".join(parts).translate(_STEPS)).cast("b")
    kept, position = [], 0
    for span in re.finditer(b"\x01+", bytes(map(most.__lt__, accumulate(steps)))):
        kept.append(text[position : span.start() + 1])
        position = span.end()
    return b"".join([*kept, text[position:]])


def decode(decoder: Callable[[bytes], _T], text: bytes) -> _T:
    """Decode text, truncating it only if the decoder overflows, so the usual text costs no more.

    The result may still be hundreds deep inside a `Raw` or an untyped field.
    """
    try:
        return decoder(text)
    except RecursionError:
        return decoder(truncate(text))


def _without_escapes(text: bytes) -> bytes:
    """Text of the same length, in which every quote opens or closes a string."""
    return text.replace(b"\\\\", b"..").replace(b'\\"', b"..") if b"\\" in text else text
