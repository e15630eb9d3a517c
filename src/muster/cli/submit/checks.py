"""Checking every object with the cluster before creating any, so that a mistake creates nothing."""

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
from muster.controller.state.discovery import SHARED, unmanaged_kinds
from muster.integrations.registry import DEFINED_KINDS
from muster.kube.client import Client
from muster.kube.discovery import Served, discover
from muster.kube.errors import Conflict, Forbidden, Invalid, MissingCrds, NotFound, UnmanagedKind
from muster.kube.resource import Json, Resource, resource_of

STRICT = {"fieldValidation": "Strict"}
DRY = {**STRICT, "dryRun": "All"}
_OWN_PLURALS = {
    (f"{kind.group()}/{version}", kind.KIND): kind.PLURAL
    for kind in DEFINED_KINDS
    for version in kind.VERSIONS
}


async def check(
    client: Client, items: Sequence[Item], target: Target, queue: str | None
) -> list[Resolved]:
    """Resolve each item's resource, namespace and queue, and create it as a dry run.

    `queue` is the value of `--queue`.
    """
    asked = target.namespace
    served: dict[str, dict[str, Served]] = {}
    resolved: list[Resolved] = []
    for item in items:
        if item.api_version not in served:
            found = await discover(client, item.api_version)
            served[item.api_version] = {each.kind: each for each in found}
        resolved.append(_resolve(item, served[item.api_version], asked, client.access.namespace))
    _check_unique(resolved)
    named = {str(each.resource) for each in resolved}
    kinds = frozenset(kind for kind in DEFINED_KINDS if str(resource_of(kind)) in named)
    if unmanaged := await unmanaged_kinds(client, kinds - SHARED):
        raise UnmanagedKind(min(str(resource_of(kind)) for kind in unmanaged))
    resolved = await route(client, resolved, queue)
    return [await _dry_run(client, target, each, resolved[:at]) for at, each in enumerate(resolved)]


def _resolve(item: Item, served: dict[str, Served], asked: str | None, default: str) -> Resolved:
    if not (kind := served.get(item.kind)):
        if plural := _OWN_PLURALS.get((item.api_version, item.kind)):
            raise MissingCrds([f"{plural}.{item.group}"])
        ours = (
            v for v, name in _OWN_PLURALS if name == item.kind and v.startswith(f"{item.group}/")
        )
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


def _check_unique(resolved: Sequence[Resolved]) -> None:
    first: dict[tuple[str, str, str], Item] = {}
    for item, resource, namespace, _ in resolved:
        other = first.setdefault((str(resource), namespace, item.name), item)
        if item.name and other is not item:
            raise CommandError(f"{item} is also at {other.origin}; rename or remove one")


async def _dry_run(
    client: Client, target: Target, resolved: Resolved, earlier: Sequence[Resolved]
) -> Resolved:
    item, resource, namespace, _ = resolved
    try:
        await client.create(resource, namespace, item.body, DRY)
    except Conflict:
        return await _existing(client, target, resolved)
    except Invalid as error:
        raise CommandError(f"{item}: {reworded(str(error))}") from None
    except (NotFound, Forbidden) as error:
        if not any(f'"{each.item.name}" not found' in str(error) for each in earlier):
            raise type(error)(error.code, error.reason, f"{item}: {error}") from None
        # It needs an earlier item, which does not exist yet. That may be its namespace, so
        # validate it in the default namespace instead.
        if namespace != (usual := client.access.namespace) and namespace:
            body = {**item.body, "metadata": {**item.body["metadata"], "namespace": usual}}
            try:
                with contextlib.suppress(Conflict, NotFound, Forbidden):
                    await client.create(resource, usual, body, DRY)
            except Invalid as invalid:
                raise CommandError(f"{item}: {reworded(str(invalid))}") from None
    return resolved


async def _existing(client: Client, target: Target, resolved: Resolved) -> Resolved:
    """An object that a job needs may be left from an earlier run. It is reused if identical."""
    item, resource, namespace, _ = resolved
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
            return resolved._replace(exists=True)
    raise CommandError(
        f"{item} already exists{where}, and differs; rename it, or change it with `kubectl apply`"
    )


def _content(stored: Json) -> Json:
    meta = {field: stored["metadata"].get(field) for field in ("labels", "annotations")}
    return stored | {"metadata": meta, "status": None}
