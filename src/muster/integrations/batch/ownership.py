"""Giving up muster's ownership of the fields that a Job's manifest may set too.

Whoever last changed a field owns it, and a server-side apply that sets it back fails with a
conflict before any webhook is called. A field that nobody owns causes no conflict, and `reapply.py`
then keeps its value. No write can disown what it changes, but a webhook can do so for it.
"""

from collections.abc import Iterator

from msgspec import field

from muster.api.k8s.admission_review import add
from muster.api.k8s.meta import Json, Model
from muster.integrations.batch.expressions import FIELD_MANAGER

_SHARED = ["f:suspend", "f:parallelism", "f:completions", "f:podReplacementPolicy"]
_ENTRIES = "object.metadata.?managedFields.orValue([])"
# CEL. It is false for every Job that is not applied server-side, so those cost no call.
MAY_CONFLICT = (
    f"{_ENTRIES}.exists(m, m.operation == 'Apply' && !has(m.subresource))"
    f" && {_ENTRIES}.exists(m, m.manager == '{FIELD_MANAGER}' && m.operation == 'Update'"
    f" && m.?fieldsV1[?'f:spec'].orValue({{}}).exists(name, name in {_SHARED}))"
)


class _Fields(Model):
    spec: Json = field(default_factory=dict, name="f:spec")


class _Entry(Model):
    manager: str = ""
    operation: str = ""
    fields: _Fields = field(default_factory=_Fields, name="fieldsV1")


class _Meta(Model):
    managed_fields: tuple[_Entry, ...] = ()


class Owners(Model):
    """A Job, with only its `managedFields`."""

    metadata: _Meta


def disown(job: Owners) -> Iterator[Json]:
    for index, entry in enumerate(job.metadata.managed_fields):
        if (entry.manager, entry.operation) == (FIELD_MANAGER, "Update") and entry.fields.spec:
            path = f"/metadata/managedFields/{index}/fieldsV1/f:spec"
            kept = {name: each for name, each in entry.fields.spec.items() if name not in _SHARED}
            yield add(path, kept) if kept else {"op": "remove", "path": path}
