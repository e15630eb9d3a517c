"""A cluster's findings: whose its CRDs are, and then its objects, whoever looks after them now."""

from collections.abc import Iterator

import msgspec

from muster.api.k8s import defaults
from muster.api.k8s.meta import Json, Object, reader, title
from muster.api.k8s.node import Node
from muster.api.kueue.queues import WorkloadPriorityClass
from muster.api.kueue.workload import Workload
from muster.api.podspec.defaults import PodDefaults
from muster.api.schema import ignored_fields
from muster.api.schema.validate import format_path
from muster.cli.check import autoscalers, permissions, validation
from muster.cli.check.findings import Diagnostic, Finding, Severity, path_of
from muster.controller.state.discovery import Kinds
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

_AROUND: tuple[type[Object], ...] = (
    Node,
    defaults.Namespace,
    defaults.LimitRange,
    defaults.RuntimeClass,
    defaults.PriorityClass,
)


async def check_cluster(client: Client, namespace: str) -> tuple[list[Finding], int]:
    """And how many objects it looked at. What the user may not list is named, and left out."""
    found = await detect(client)
    findings, alone = list(_owners(found)), _left_alone(found)
    held = await inventory.take(client, found, alone, namespace)
    findings += _dependents(held, alone)
    for there in found.incumbents:
        reasons = await blockers_of(client, there) if not found.hidden else []
        severity = _severity(there.incumbent, alone)
        findings += (Finding(severity, f"in the way of a take-over: {r}") for r in reasons)
    stock, hidden = await _stock(client, found, namespace)
    objects = [stored for stored, _ in stock]
    findings += await permissions.check(client)
    findings += await autoscalers.check(client, [*found.objects, *objects])
    around = validation.Context(objects, None if hidden else _context(objects))
    checked = [(stored, body) for stored, body in stock if _is_of_interest(stored)]
    for stored, body in checked:
        for remark in dict.fromkeys(validation.diagnose(stored, around)):
            severity = "note" if type(stored) in alone else remark.severity
            findings.append(_finding(remark._replace(severity=severity), stored, body))
    forbidden = (r for (_, r), error in held.unlisted.items() if isinstance(error, Forbidden))
    if unseen := ", ".join(sorted(set(map(str, (*found.hidden, *hidden, *forbidden))))):
        findings.append(Finding("warning", f"not checked, since you may not list them: {unseen}"))
    return findings, len(checked)


def _dependents(held: Inventory, alone: Kinds) -> Iterator[Finding]:
    for _, subject, (incumbent, path, text) in held.dependents:
        yield Finding(_severity(incumbent, alone), text, object=subject, field=format_path(path))
    for (_, resource), error in held.unlisted.items():
        if not isinstance(error, Forbidden):
            yield Finding("warning", f"{resource} could not be listed to be checked: {error}")


def _severity(incumbent: Incumbent, alone: Kinds) -> Severity:
    return "note" if alone >= set(incumbent.kinds) else "error"


def _owners(found: Detected) -> Iterator[Finding]:
    ours = found.our_kinds()
    for there in found.incumbents:
        signs = "; ".join(there.signs())
        if ours & set(there.incumbent.kinds):
            text = f"it would fight muster over the same objects ({signs}); {_remedy(there)}"
            yield Finding("error", text, object=there.incumbent.title)
        elif _left_alone(found) >= set(there.incumbent.kinds):
            yield Finding("note", f"muster leaves it alone ({signs})", object=there.incumbent.title)
        else:
            text = f"it is installed ({signs}); {_remedy(there)}"
            yield Finding("warning", text, object=there.incumbent.title)
    if not (ours or found.incumbents or found.hidden):
        yield Finding("error", "muster's CRDs are not there; run `muster install`")


def _remedy(there: Presence) -> str:
    leave = "" if there.incumbent is KUEUE else f", or with `--leave {there.incumbent.group}`"
    return f"run `muster install --take-over`{leave}"


def _left_alone(found: Detected) -> Kinds:
    """What is found in these matters only to a later take-over, and fails no check."""
    ours = found.our_kinds()
    return frozenset(DEFINED_KINDS) - ours if Workload in ours else frozenset()


async def _stock(
    client: Client, found: Detected, namespace: str
) -> tuple[list[tuple[Object, bytes]], list[Resource]]:
    stock, hidden = list[tuple[Object, bytes]](), []
    kinds: tuple[type[Object], ...] = (*ALL_KINDS, *_AROUND)
    for kind in kinds:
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
        stock += ((read(body), body) for body in map(bytes, listed))
    return stock, hidden


def _context(objects: list[Object]) -> PodDefaults:
    return PodDefaults(
        [each for each in objects if isinstance(each, defaults.LimitRange)],
        [each for each in objects if isinstance(each, defaults.RuntimeClass)],
        [each for each in objects if isinstance(each, defaults.PriorityClass)],
        [each for each in objects if isinstance(each, WorkloadPriorityClass)],
    )


def _is_of_interest(stored: Object) -> bool:
    """Not what has ended, nor what a controller made from something else that is checked."""
    match stored:
        case ManagedJob():
            return not job_state.from_status(stored, 0).ending
        case GenericJob():
            return bool(stored.queue_name()) and not stored.progress().outcome
        case Workload() | PodGroup():
            return not stored.metadata.owner_references
    return not isinstance(stored, _AROUND)


def _finding(remark: Diagnostic, stored: Object, body: bytes) -> Finding:
    whole = msgspec.json.decode(body, type=Json)
    whole["metadata"].pop("managedFields", None)
    field = format_path(path_of(remark, whole)) or None
    return Finding(remark.severity, remark.text, object=title(stored), field=field)
