"""Working something out once for each version of an object.

A model never changes once read, so the same Python object always gives the same answer. Answers are
not kept on the objects, where every job of a long backlog would pay for them.
"""

from collections import OrderedDict
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from muster.formats.objects import ObjectT

REMEMBERED = 128  # several times the number of jobs that the controller works on at once
_T = TypeVar("_T")


def per_version(method: Callable[[ObjectT], _T]) -> Callable[[ObjectT], _T]:
    """Callers share the answer, and must not change it. An exception is not remembered."""
    # By UID, so that a new version takes the place of the old. Each use of it is atomic, since
    # other threads read jobs too.
    answers = OrderedDict[str, tuple[ObjectT, _T]]()

    @wraps(method)
    def remembering(stored: ObjectT) -> _T:
        known = answers.get(stored.metadata.uid)
        if known is None or known[0] is not stored:
            known = answers[stored.metadata.uid] = stored, method(stored)
            if len(answers) > REMEMBERED:
                answers.popitem(last=False)
        return known[1]

    return remembering
