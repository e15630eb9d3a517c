"""All that muster accepts in an object of any kind, and does not act on."""

from muster.api.k8s.meta import Object
from muster.integrations.interface import GenericJob
from muster.integrations.volcano.queue import Queue
from muster.integrations.workload import builder as workload_builder


def ignored_in(stored: Object) -> list[str]:
    """It must have been read by a `noting_reader`, if it is of a kind that muster defines."""
    if isinstance(stored, GenericJob):
        return workload_builder.ignored_fields(stored)
    return [*stored.ignored, *(stored.fields_without_effect() if isinstance(stored, Queue) else ())]
