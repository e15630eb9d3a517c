"""Putting an object through the controller's own readers, and noting what they make of it."""

import contextlib
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s.defaults import PriorityClass, RuntimeClass
from muster.api.k8s.meta import Meta, Object
from muster.api.kueue import queue_reader
from muster.api.kueue.queues import ClusterQueue, Cohort, LocalQueue, ResourceFlavor
from muster.api.kueue.workload import Workload
from muster.api.podspec.defaults import PodDefaults
from muster.api.schema import ignored_fields
from muster.cli.check import labels
from muster.cli.check.findings import Diagnostic
from muster.core.cache.quota_tree import QuotaTree
from muster.core.model.queues import InactiveReason, QueueConfig, Timing
from muster.core.model.wait_reason import WaitCode
from muster.core.queue.pending import not_granted
from muster.core.workload.info import Owner
from muster.integrations.interface import GenericJob
from muster.integrations.queue_config import read_queue_config
from muster.integrations.volcano.command import Command, why_invalid
from muster.integrations.volcano.names import bare_name, queue_name
from muster.integrations.volcano.queue import Queue
from muster.integrations.workload import builder as workload_builder
from muster.integrations.workload import priority
from muster.integrations.workload.reader import read_workload

_ON_PURPOSE = ("Closed", "NotALeaf", "Stopped", "Terminating")


class Context:
    """What the objects that are checked together come to.

    With no `context`, they are not the whole cluster, and whatever they name is taken to exist.
    """

    def __init__(self, objects: Iterable[Object], defaults: PodDefaults | None = None) -> None:
        objects = list(objects)
        if defaults is None:
            objects = [*(each for stored in objects for each in _named_by(stored)), *objects]
        self.defaults = defaults
        self.config: QueueConfig = read_queue_config(objects, QueueConfig(), Timing())
        self._faults = QuotaTree(self.config).inactive

    def inactive_reason(self, stored: Object) -> InactiveReason | None:
        match stored:
            case ResourceFlavor():
                return queue_reader.read_flavor(stored).inactive_reason
            case Cohort():
                return queue_reader.read_cohort(stored).inactive_reason
            case ClusterQueue():
                own = queue_reader.read_queue(stored, Timing()).inactive_reason
                return own or self._faults.get(stored.metadata.name)
            case Queue():
                return self._faults.get(queue_name(stored.metadata.name))
        return None


def diagnose(stored: Object, around: Context) -> Iterator[Diagnostic]:
    if stored.unreadable:
        yield Diagnostic("error", f"it is malformed: {stored.unreadable}; correct that field")
        return
    if (fault := around.inactive_reason(stored)) and fault.code not in _ON_PURPOSE:
        yield Diagnostic("error", fault.text)
    yield from (Diagnostic("error", text) for text in _objections(stored, around) if text)
    job, defaults = stored if isinstance(stored, GenericJob) else None, around.defaults
    if job and defaults and (advice := priority.advice(workload_builder.desired(job, defaults))):
        yield Diagnostic("note", advice)
    for field in stored.ignored_fields():
        yield Diagnostic("warning", ignored_fields.warning([field]))
    with contextlib.suppress(BadField):  # which is its defect
        yield from labels.misplaced(stored)


def _objections(stored: Object, around: Context) -> Iterator[str]:
    whole, namespace = around.defaults is not None, stored.metadata.namespace
    match stored:
        case GenericJob() | Workload():
            yield _defect(stored, around.defaults)
            queue = (
                stored.queue_name() if isinstance(stored, GenericJob) else stored.spec.queue_name
            )
            if whole and not around.config.local_queue(namespace, queue):
                name = bare_name(around.config.resolve(namespace, queue))
                yield f"its queue {name!r} does not exist; create it"
            elif whole and (refusal := not_granted(around.config, namespace, queue)):
                yield refusal.text
        case LocalQueue() if not stored.spec.cluster_queue:
            yield "spec.clusterQueue is missing; add it"
        case LocalQueue() if whole and stored.spec.cluster_queue not in around.config.queues:
            yield f"ClusterQueue {stored.spec.cluster_queue!r} does not exist; create it"
        case Command():
            yield why_invalid(stored)


def _defect(stored: GenericJob | Workload, defaults: PodDefaults | None) -> str:
    """Why it would never be admitted."""
    job = stored if isinstance(stored, GenericJob) else None
    workload = (
        stored
        if isinstance(stored, Workload)
        else workload_builder.desired(stored, defaults or PodDefaults())
    )
    workload = replace(
        workload, metadata=replace(workload.metadata, namespace=stored.metadata.namespace)
    )
    if defaults is None:
        workload, defaults = (
            replace(workload, spec=replace(workload.spec, priority=0)),
            _classes(workload),
        )
    defect = read_workload(workload, Owner.JOB, job, defaults, 0).invalid_reason
    return defect.text if defect and defect.code is WaitCode.INVALID else ""


def _classes(workload: Workload) -> PodDefaults:
    specs = []
    for pod_set in workload.spec.pod_sets:
        with contextlib.suppress(BadField):
            specs.append(pod_set.template.pod_spec())
    return PodDefaults(
        runtime_classes=[RuntimeClass(metadata=Meta(s.runtime_class_name)) for s in specs],
        priority_classes=[PriorityClass(metadata=Meta(s.priority_class_name)) for s in specs],
    )


def _named_by(stored: Object) -> Iterator[Object]:
    if isinstance(stored, Queue) and stored.parent:
        yield Queue(metadata=Meta(stored.parent))
    if isinstance(stored, ClusterQueue | Cohort):
        for group in stored.spec.resource_groups:
            yield from (ResourceFlavor(metadata=Meta(each.name)) for each in group.flavors)
