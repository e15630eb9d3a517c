"""Caches for what is computed from one version of an object, or from one text.

A model never changes once it is read, so the same Python object always gives the same result.
Results are not kept on the objects, because every job of a long backlog would then hold its own.

Callers share a result and must not change it. A `BadField` is cached like a result, so an invalid
job costs no more than a valid one. Each use of a cache is atomic, because other threads read jobs
too.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar, TypeVarTuple, cast

from muster.api.errors import BadField
from muster.api.k8s.meta import ObjectT

REMEMBERED = 128  # several times the number of jobs that the controller works on at once
REMEMBERED_TEXTS = 4096  # one job may have 1,024 templates, and its Workload as many
REMEMBERED_BYTES = 4 * 2**20  # of the texts; what is parsed from one can be thirty times larger
_T = TypeVar("_T")
_Others = TypeVarTuple("_Others")


class _CachedError(NamedTuple):
    """The message of a `BadField`. The exception's traceback would keep all that was read alive."""

    text: str


def per_version(method: Callable[[ObjectT], _T]) -> Callable[[ObjectT], _T]:
    """Cache a function of an object until the object is read again."""
    return _per_object(method, lambda old, new: False)


def per_generation(method: Callable[[ObjectT], _T]) -> Callable[[ObjectT], _T]:
    """Cache a function of an object's spec until its generation changes.

    A manifest that was never stored has no generation, and is cached as by `per_version`.
    """
    return _per_object(method, lambda a, b: 0 < a.metadata.generation == b.metadata.generation)


def _per_object(
    method: Callable[[ObjectT], _T], is_same: Callable[[ObjectT, ObjectT], bool]
) -> Callable[[ObjectT], _T]:
    # Keyed by UID, so that a new version replaces the old one.
    results = OrderedDict[str, tuple[ObjectT, _T | _CachedError]]()

    @wraps(method)
    def cached(stored: ObjectT) -> _T:
        known = results.get(stored.metadata.uid)
        if known is None or not (known[0] is stored or is_same(known[0], stored)):
            known = results[stored.metadata.uid] = stored, _call(method, stored)
            if len(results) > REMEMBERED:
                results.popitem(last=False)
        return _unwrap(known[1])

    return cached


def per_text(function: Callable[[bytes, *_Others], _T]) -> Callable[[bytes, *_Others], _T]:
    """Like `lru_cache`, but also bounded by the total size of the texts, which users control."""
    results = OrderedDict[tuple[Any, ...], _T | _CachedError]()
    lock, size = threading.Lock(), 0

    @wraps(function)
    def cached(*arguments: Any) -> _T:
        nonlocal size
        try:
            results.move_to_end(arguments)
            return _unwrap(results[arguments])
        except KeyError:
            pass
        result = _call(function, *arguments)
        with lock:
            size += 0 if arguments in results else len(arguments[0])
            results[arguments] = result
            while len(results) > REMEMBERED_TEXTS or size > REMEMBERED_BYTES:
                size -= len(results.popitem(last=False)[0][0])
        return _unwrap(result)

    return cast("Callable[[bytes, *_Others], _T]", cached)


def _call(function: Callable[..., _T], *arguments: object) -> _T | _CachedError:
    try:
        return function(*arguments)
    except BadField as error:
        return _CachedError(str(error))


def _unwrap(result: _T | _CachedError) -> _T:
    if isinstance(result, _CachedError):
        raise BadField(result.text)
    return result
