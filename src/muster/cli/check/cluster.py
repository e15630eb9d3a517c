"""Checking a cluster: who owns its CRDs, and then its objects, whoever manages them."""

import contextlib
from collections.abc import Iterator

import msgspec

from muster.api.k8s import defaults
from muster.api.k8s.devices import DEVICE_KINDS
from muster.api.k8s.meta import Json, Object, reader, title
from muster.api.k8s.node import Node
from muster.api.k8s.pod import Pod
from muster.api.kueue.queues import WorkloadPriorityClass
from muster.api.kueue.workload import Workload
from muster.api.podspec.defaults import PodDefaults
from muster.api.schema import ignored_fields
from muster.api.schema.validate import format_path
from muster.cli.check import autoscalers, devices, permissions, validation
from muster.cli.check.findings import Diagnostic, Finding, Severity, path_of
from muster.cli.composed import MEMBERS, compose
from muster.cli.objects import objects as list_objects
from muster.controller.state.discovery import EXTERNAL, SHARED, Kinds, unmanaged_kinds
from muster.integrations.integration import Incumbent
from muster.integrations.interface import GenericJob
from muster.integrations.managed.job import ManagedJob
from muster.integrations.registry import ALL_KINDS, DEFINED_KINDS
from muster.integrations.volcano.pod_group import PodGroup
from muster.integrations.workload.integration import KUEUE
from muster.kube.client import Client
from muster.kube.errors import Forbidden, NotFound
from muster.kube.resource import Resource, resource_of
from muster.migration import inventory
from muster.migration.detect import Detected, blockers_of, detect, stored_as
from muster.migration.inventory import Inventory
from muster.migration.plan import job_state
from muster.migration.plan.incumbents import Presence

_CONTEXT_KINDS: tuple[type[Object], ...] = (
    Node,
    defaults.Namespace,
    defaults.PriorityClass,
)


async def check_cluster(client: Client, namespace: str) -> tuple[list[Finding], int]:
    """Returns the findings, and how many objects were checked.

    Kinds that the user may not list are skipped, and named in a warning.
    """
    found = await detect(client)
    findings, unmanaged = list(_owners(found)), _unmanaged_kinds(found)
    held = await inventory.take(client, found, unmanaged, namespace)
    findings += _dependents(held, unmanaged)
    for presence in found.incumbents:
        reasons = await blockers_of(client, presence) if not found.hidden else []
        severity = _severity(presence.incumbent, unmanaged)
        findings += (Finding(severity, f"in the way of a take-over: {r}") for r in reasons)
    bodies, hidden = await _list_objects(client, found, namespace)
    objects = [stored for stored, _ in bodies]
    findings += await permissions.check(client)
    findings += await autoscalers.check(client, [*found.objects, *objects])
    complete = {kind for kind in ALL_KINDS if resource_of(kind) not in hidden}
    for kind in DEVICE_KINDS:
        # On most clusters no job claims any, so nobody is told that they may not list these.
        with contextlib.suppress(Forbidden, NotFound):
            objects += await list_objects(client, kind, namespace if kind.NAMESPACED else "")
            complete.add(kind)
    findings += devices.unmapped(objects)
    pod_defaults = None if hidden else _pod_defaults(objects)
    context = validation.Context(objects, pod_defaults, complete=complete)
    checked = [(stored, body) for stored, body in bodies if _needs_checking(stored)]
    for stored, body in checked:
        for diagnostic in dict.fromkeys(validation.diagnose(stored, context)):
            severity = "note" if type(stored) in unmanaged else diagnostic.severity
            findings.append(_finding(diagnostic._replace(severity=severity), stored, body))
    if Workload in found.our_kinds():
        findings += await _waiting_pods(client, namespace, objects, context)
    forbidden = (r for (_, r), error in held.unlisted.items() if isinstance(error, Forbidden))
    if unchecked := ", ".join(sorted(set(map(str, (*found.hidden, *hidden, *forbidden))))):
        findings.append(
            Finding("warning", f"not checked, since you may not list them: {unchecked}")
        )
    return findings, len(checked)


async def _waiting_pods(
    client: Client, namespace: str, objects: list[Object], context: validation.Context
) -> list[Finding]:
    """The jobs that are made of pods have no object of their own to be listed by."""
    try:
        pods = await list_objects(client, Pod, namespace, MEMBERS)
    except Forbidden:
        return []  # the inventory says so
    workloads = [each for each in objects if isinstance(each, Workload)]
    findings = list[Finding]()
    for job in (await compose(client, namespace, pods, workloads)).jobs:
        if not (job.is_admitted() or job.progress().outcome):
            found = list(validation.diagnose(job, context))
            if incomplete := job.wait_reason():
                found.append(Diagnostic("warning", incomplete.text))
            findings += (Finding(d.severity, d.text, object=title(job)) for d in found)
    return list(dict.fromkeys(findings))


def _dependents(held: Inventory, unmanaged: Kinds) -> Iterator[Finding]:
    for _, subject, (incumbent, path, text) in held.dependents:
        yield Finding(
            _severity(incumbent, unmanaged), text, object=subject, field=format_path(path)
        )
    for (_, resource), error in held.unlisted.items():
        if not isinstance(error, Forbidden):
            yield Finding("warning", f"{resource} could not be listed to be checked: {error}")


def _severity(incumbent: Incumbent, unmanaged: Kinds) -> Severity:
    return "note" if unmanaged >= set(incumbent.kinds) else "error"


def _owners(found: Detected) -> Iterator[Finding]:
    ours = found.our_kinds()
    for presence in found.incumbents:
        signs = "; ".join(presence.signs())
        if ours & set(presence.incumbent.kinds):
            text = f"it would fight muster over the same objects ({signs}); {_remedy(presence)}"
            yield Finding("error", text, object=presence.incumbent.title)
        elif _unmanaged_kinds(found) >= set(presence.incumbent.kinds):
            yield Finding(
                "note", f"muster leaves it alone ({signs})", object=presence.incumbent.title
            )
        else:
            text = f"it is installed ({signs}); {_remedy(presence)}"
            yield Finding("warning", text, object=presence.incumbent.title)
    if not (ours or found.incumbents or found.hidden):
        yield Finding("error", "muster's CRDs are not there; run `muster install`")


def _remedy(presence: Presence) -> str:
    leave = "" if presence.incumbent is KUEUE else f", or with `--leave {presence.incumbent.group}`"
    return f"run `muster install --take-over`{leave}"


def _unmanaged_kinds(found: Detected) -> Kinds:
    """The kinds that muster leaves to another controller.

    A problem in one of them matters only to a later take-over, so it does not fail the check.
    """
    ours = found.our_kinds()
    return frozenset(DEFINED_KINDS) - SHARED - ours if Workload in ours else frozenset()


async def _list_objects(
    client: Client, found: Detected, namespace: str
) -> tuple[list[tuple[Object, bytes]], list[Resource]]:
    """Returns each object with its JSON, and the resources that the user may not list."""
    bodies, hidden = list[tuple[Object, bytes]](), []
    kinds: tuple[type[Object], ...] = (*ALL_KINDS, *_CONTEXT_KINDS)
    absent = await unmanaged_kinds(client, EXTERNAL | SHARED)
    for kind in (each for each in kinds if each not in absent):
        definition = found.definition(kind)
        resource = stored_as(definition) if definition else resource_of(kind)
        read = ignored_fields.noting_reader(kind) if kind in DEFINED_KINDS else reader(kind)
        try:
            listed = await client.list(resource, msgspec.Raw, namespace if kind.NAMESPACED else "")
        except NotFound:
            continue
        except Forbidden:
            hidden.append(resource)
            continue
        bodies += ((read(body), body) for body in map(bytes, listed))
    return bodies, hidden


def _pod_defaults(objects: list[Object]) -> PodDefaults:
    return PodDefaults(
        [each for each in objects if isinstance(each, defaults.PriorityClass)],
        [each for each in objects if isinstance(each, WorkloadPriorityClass)],
    )


def _needs_checking(stored: Object) -> bool:
    """False for a job that has ended, and for an object derived from another that is checked."""
    match stored:
        case ManagedJob():
            return not job_state.from_status(stored, 0).ending
        case GenericJob():
            return bool(stored.queue_name()) and not stored.progress().outcome
        case Workload() | PodGroup():
            return not stored.metadata.owner_references
    return not isinstance(stored, _CONTEXT_KINDS + devices.KINDS)


def _finding(diagnostic: Diagnostic, stored: Object, body: bytes) -> Finding:
    whole = msgspec.json.decode(body, type=Json)
    whole["metadata"].pop("managedFields", None)
    field = format_path(path_of(diagnostic, whole)) or None
    return Finding(diagnostic.severity, diagnostic.text, object=title(stored), field=field)
