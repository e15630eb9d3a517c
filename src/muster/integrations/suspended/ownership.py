"""Giving up muster's ownership of the fields that a job's manifest may set too.

Whoever last changed a field owns it, and a server-side apply that sets it back fails with a
conflict before any webhook is called. A field that nobody owns causes no conflict, and the kind's
webhook then keeps its value. No write can disown what it changes, but a webhook can do so for it.
"""

from collections.abc import Iterator
from functools import partial

from msgspec import field

from muster.api.installation.policies import on
from muster.api.k8s.admission_review import OPTIONAL, Mutation, Request, add
from muster.api.k8s.meta import Json, Model, Object
from muster.integrations.integration import NamespaceQueues, Webhook
from muster.integrations.suspended.expressions import FIELD_MANAGER

_ENTRIES = "object.metadata.?managedFields.orValue([])"


class _Fields(Model):
    spec: Json = field(default_factory=dict, name="f:spec")


class _Entry(Model):
    manager: str = ""
    operation: str = ""
    fields: _Fields = field(default_factory=_Fields, name="fieldsV1")


class _Meta(Model):
    managed_fields: tuple[_Entry, ...] = ()


class Owners(Model):
    """A job, with only its `managedFields`."""

    metadata: _Meta


def webhook(path: str, kind: type[Object], *fields: str) -> Webhook:
    """For these fields of the kind's spec, or else for all. Only a server-side apply calls it."""
    shared = [f"f:{name}" for name in fields]
    is_shared = f"name in {shared}" if shared else "true"
    may_conflict = (
        f"{_ENTRIES}.exists(m, m.operation == 'Apply' && !has(m.subresource))"
        f" && {_ENTRIES}.exists(m, m.manager == '{FIELD_MANAGER}' && m.operation == 'Update'"
        f" && m.?fieldsV1[?'f:spec'].orValue({{}}).exists(name, {is_shared}))"
    )
    registration = {
        "name": f"ownership.{kind.PLURAL}.muster.local",
        "rules": on([kind], "UPDATE"),
        "matchConditions": [{"name": "needs-muster", "expression": may_conflict}],
        "reinvocationPolicy": "IfNeeded",
    }
    return Webhook(path, [registration | OPTIONAL], Owners, partial(_mutate, shared))


def _mutate(shared: list[str], request: Request[Owners], _: NamespaceQueues) -> Mutation:
    return Mutation(list(_disown(request.object, shared)))


def _disown(job: Owners, shared: list[str]) -> Iterator[Json]:
    for index, entry in enumerate(job.metadata.managed_fields):
        if (entry.manager, entry.operation) == (FIELD_MANAGER, "Update") and entry.fields.spec:
            path = f"/metadata/managedFields/{index}/fieldsV1/f:spec"
            kept = {n: each for n, each in entry.fields.spec.items() if shared and n not in shared}
            yield add(path, kept) if kept else {"op": "remove", "path": path}
