"""Asking the cluster about every object before any is created, so that a mistake leaves nothing."""

import contextlib
from collections.abc import Sequence

import msgspec

from muster.api.k8s.meta import Meta
from muster.cli.errors import CommandError
from muster.cli.lookup import command_for, suggestion
from muster.cli.options import Target
from muster.cli.submit.api_errors import reworded
from muster.cli.submit.manifest import Item, Resolved
from muster.cli.submit.routing import route
from muster.controller.state.discovery import unmanaged_kinds
from muster.integrations.registry import DEFINED_KINDS
from muster.kube.client import Client
from muster.kube.discovery import Served, discover
from muster.kube.errors import Conflict, Forbidden, Invalid, MissingCrds, NotFound, UnmanagedKind
from muster.kube.resource import Json, Resource, resource_of

STRICT = {"fieldValidation": "Strict"}
DRY = {**STRICT, "dryRun": "All"}
_OURS = {
    (f"{kind.group()}/{version}", kind.KIND): kind.PLURAL
    for kind in DEFINED_KINDS
    for version in kind.VERSIONS
}


async def check(
    client: Client, items: Sequence[Item], target: Target, queue: str | None
) -> list[Resolved]:
    """`queue` is the one on the command line, if there was one."""
    asked = target.namespace
    served: dict[str, dict[str, Served]] = {}
    placed: list[Resolved] = []
    for item in items:
        if item.api_version not in served:
            found = await discover(client, item.api_version)
            served[item.api_version] = {each.kind: each for each in found}
        placed.append(_place(item, served[item.api_version], asked, client.access.namespace))
    _check_unique(placed)
    named = {str(each.resource) for each in placed}
    kinds = frozenset(kind for kind in DEFINED_KINDS if str(resource_of(kind)) in named)
    if alone := await unmanaged_kinds(client, kinds):
        raise UnmanagedKind(min(str(resource_of(kind)) for kind in alone))
    placed = await route(client, placed, queue)
    return [await _rehearse(client, target, each, placed[:at]) for at, each in enumerate(placed)]


def _place(item: Item, served: dict[str, Served], asked: str | None, default: str) -> Resolved:
    if not (kind := served.get(item.kind)):
        if plural := _OURS.get((item.api_version, item.kind)):
            raise MissingCrds([f"{plural}.{item.group}"])
        ours = (v for v, name in _OURS if name == item.kind and v.startswith(f"{item.group}/"))
        if version := next(ours, None):
            raise CommandError(f"{item}: muster serves {item.kind} as {version}; write it for that")
        remedy = suggestion(item.kind.title(), served) or "check its apiVersion, or install its CRD"
        raise CommandError(
            f"{item}: the cluster has no {item.kind} in {item.api_version}; {remedy}"
        )
    if kind.namespaced and asked and item.namespace not in ("", asked):
        raise CommandError(
            f"{item}: its metadata.namespace is {item.namespace!r}, and --namespace is {asked!r};"
            " remove one"
        )
    namespace = (item.namespace or default) if kind.namespaced else ""
    return Resolved(item, Resource(item.api_version, kind.name), namespace)


def _check_unique(placed: Sequence[Resolved]) -> None:
    first: dict[tuple[str, str, str], Item] = {}
    for item, resource, namespace, _ in placed:
        other = first.setdefault((str(resource), namespace, item.name), item)
        if item.name and other is not item:
            raise CommandError(f"{item} is also at {other.origin}; rename or remove one")


async def _rehearse(
    client: Client, target: Target, placed: Resolved, earlier: Sequence[Resolved]
) -> Resolved:
    item, resource, namespace, _ = placed
    try:
        await client.create(resource, namespace, item.body, DRY)
    except Conflict:
        return await _existing(client, target, placed)
    except Invalid as error:
        raise CommandError(f"{item}: {reworded(str(error))}") from None
    except (NotFound, Forbidden) as error:
        if not any(f'"{each.item.name}" not found' in str(error) for each in earlier):
            raise type(error)(error.code, error.reason, f"{item}: {error}") from None
        # It needs something that comes before it. If that is its namespace, another will do.
        if namespace != (usual := client.access.namespace) and namespace:
            body = {**item.body, "metadata": {**item.body["metadata"], "namespace": usual}}
            try:
                with contextlib.suppress(Conflict, NotFound, Forbidden):
                    await client.create(resource, usual, body, DRY)
            except Invalid as flaw:
                raise CommandError(f"{item}: {reworded(str(flaw))}") from None
    return placed


async def _existing(client: Client, target: Target, placed: Resolved) -> Resolved:
    """What a job needs may be left from the last run. It is used if it is the same."""
    item, resource, namespace, _ = placed
    where = f" in namespace {namespace}" if namespace else ""
    if item.job_kind:
        job = item.job_kind(metadata=Meta(item.name, namespace))
        cancel = command_for("cancel", job, target, client.access.namespace)
        raise CommandError(
            f"{item} already exists{where}; choose another name, or remove it with `{cancel}`"
        )
    path = resource.path(namespace, item.name)
    present = await client.read(path, Json)
    with contextlib.suppress(Invalid):
        patched = await client.write("PATCH", path, item.body, DRY, "application/merge-patch+json")
        if _content(msgspec.json.decode(patched)) == _content(present):
            return placed._replace(exists=True)
    raise CommandError(
        f"{item} already exists{where}, and differs; rename it, or change it with `kubectl apply`"
    )


def _content(stored: Json) -> Json:
    meta = {field: stored["metadata"].get(field) for field in ("labels", "annotations")}
    return stored | {"metadata": meta, "status": None}
