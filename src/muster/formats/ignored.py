"""All that muster accepts in an object of any kind, and does not act on."""

from muster.api.k8s.meta import Object
from muster.formats.jobs import JobObject
from muster.formats.kueue import entry
from muster.formats.volcano.queue import Queue


def ignored_in(stored: Object) -> list[str]:
    """It must have been read by a `noting_reader`, if it is of a kind that muster defines."""
    if isinstance(stored, JobObject):
        return entry.ignored_fields(stored)
    return [*stored.ignored, *(stored.idle_fields() if isinstance(stored, Queue) else ())]
