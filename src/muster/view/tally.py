"""Many jobs in a few words, as for an array."""

from collections import Counter
from collections.abc import Callable, Sequence

from muster.api.k8s.index_ranges import write_spans
from muster.view.jobs import JobView, State
from muster.view.names import array_handle
from muster.view.phrases import some

MOST_SPANS = 10


def subject(views: Sequence[JobView]) -> str:
    """`array/sweep[0-3,7]` for members of one array, and otherwise the first few names."""
    first = views[0]
    if len(views) == 1 or not first.array or any(each.array != first.array for each in views):
        return some([each.handle for each in views])
    spans = write_spans(each.array_index or 0 for each in views).split(",")
    shown = [*spans[:MOST_SPANS], "..."] if len(spans) > MOST_SPANS else spans
    return f"{array_handle(first.array)}[{','.join(shown)}]"


def counts(views: Sequence[JobView]) -> str:
    """`17 succeeded, 3 failed`."""
    by_state = Counter(each.state for each in views)
    return ", ".join(f"{by_state[state]} {state.lower()}" for state in State if by_state[state])


def by_array(views: Sequence[JobView]) -> list[list[JobView]]:
    """A job that is in no array is a group of its own."""
    return _grouped(views, lambda each: each.array or each.uid)


def alike(views: Sequence[JobView]) -> list[list[JobView]]:
    """The members of an array that have the same state and reason are one group."""
    return _grouped(views, lambda each: (each.array or each.uid, each.state, each.reason))


def _grouped(views: Sequence[JobView], key: Callable[[JobView], object]) -> list[list[JobView]]:
    groups: dict[object, list[JobView]] = {}
    for each in views:
        groups.setdefault(key(each), []).append(each)
    return list(groups.values())
