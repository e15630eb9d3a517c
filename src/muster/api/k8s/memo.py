"""Working something out once for each version of an object, or for each text.

A model never changes once read, so the same Python object always gives the same answer. Answers are
not kept on the objects, where every job of a long backlog would pay for them.

Callers share an answer, and must not change it. A `BadField` is remembered as an answer is, so a
job that is refused costs no more than another. Each use of a table is atomic, since other threads
read jobs too.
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
REMEMBERED_BYTES = 4 * 2**20  # of the texts; what is read from one may take thirty times as much
_T = TypeVar("_T")
_Others = TypeVarTuple("_Others")


class _Refusal(NamedTuple):
    """Without the exception, whose traceback would hold all that was read."""

    text: str


def per_version(method: Callable[[ObjectT], _T]) -> Callable[[ObjectT], _T]:
    return _per_object(method, lambda old, new: False)


def per_generation(method: Callable[[ObjectT], _T]) -> Callable[[ObjectT], _T]:
    """For what follows from the spec alone. A manifest that is not stored has no generation."""
    return _per_object(method, lambda a, b: 0 < a.metadata.generation == b.metadata.generation)


def _per_object(
    method: Callable[[ObjectT], _T], are_alike: Callable[[ObjectT, ObjectT], bool]
) -> Callable[[ObjectT], _T]:
    # By UID, so that a new version takes the place of the old.
    answers = OrderedDict[str, tuple[ObjectT, _T | _Refusal]]()

    @wraps(method)
    def remembering(stored: ObjectT) -> _T:
        known = answers.get(stored.metadata.uid)
        if known is None or not (known[0] is stored or are_alike(known[0], stored)):
            known = answers[stored.metadata.uid] = stored, _ask(method, stored)
            if len(answers) > REMEMBERED:
                answers.popitem(last=False)
        return _given(known[1])

    return remembering


def per_text(function: Callable[[bytes, *_Others], _T]) -> Callable[[bytes, *_Others], _T]:
    """Like `lru_cache`, but bounded by the size of the texts too, which users choose."""
    answers = OrderedDict[tuple[Any, ...], _T | _Refusal]()
    lock, size = threading.Lock(), 0

    @wraps(function)
    def remembering(*arguments: Any) -> _T:
        nonlocal size
        try:
            answers.move_to_end(arguments)
            return _given(answers[arguments])
        except KeyError:
            pass
        answer = _ask(function, *arguments)
        with lock:
            size += 0 if arguments in answers else len(arguments[0])
            answers[arguments] = answer
            while len(answers) > REMEMBERED_TEXTS or size > REMEMBERED_BYTES:
                size -= len(answers.popitem(last=False)[0][0])
        return _given(answer)

    return cast("Callable[[bytes, *_Others], _T]", remembering)


def _ask(function: Callable[..., _T], *arguments: object) -> _T | _Refusal:
    try:
        return function(*arguments)
    except BadField as error:
        return _Refusal(str(error))


def _given(answer: _T | _Refusal) -> _T:
    if isinstance(answer, _Refusal):
        raise BadField(answer.text)
    return answer
