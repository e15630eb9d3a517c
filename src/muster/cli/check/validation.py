"""Running an object through the controller's own readers, and reporting what they reject."""

import contextlib
from collections.abc import Container, Iterable, Iterator

from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s.meta import Meta, Object
from muster.api.kueue import queue_reader
from muster.api.kueue.admission_checks import AdmissionCheck
from muster.api.kueue.check_reader import PROVISIONING, check_rules
from muster.api.kueue.queues import ClusterQueue, Cohort, LocalQueue, ResourceFlavor
from muster.api.kueue.topology import Topology
from muster.api.kueue.workload import Workload
from muster.api.podspec.defaults import PodDefaults
from muster.api.schema import ignored_fields
from muster.cli.check import devices, labels
from muster.cli.check.findings import Diagnostic
from muster.cli.check.references import Sources
from muster.cli.check.topology import Topologies
from muster.cli.lookup import suggestion
from muster.core.cache.quota_tree import QuotaTree
from muster.core.model.queues import InactiveReason, QueueConfig, Timing
from muster.core.model.wait_reason import WaitCode
from muster.core.queue.pending import not_granted
from muster.core.workload.info import Owner, WorkloadInfo
from muster.integrations.interface import GenericJob, Reference
from muster.integrations.provisioning import check as provisioning
from muster.integrations.queue_config import read_queue_config
from muster.integrations.suspended.job import SuspendedJob
from muster.integrations.trainer.job import plain_job
from muster.integrations.trainer.runtime import Runtime
from muster.integrations.volcano.command import Command, why_invalid
from muster.integrations.volcano.flows.job_template import JobTemplate
from muster.integrations.volcano.flows.samples import sample_jobs
from muster.integrations.volcano.names import bare_name, queue_name
from muster.integrations.volcano.queue import Queue
from muster.integrations.volcano.topology.hyper_node import HyperNode
from muster.integrations.workload import builder as workload_builder
from muster.integrations.workload import priority
from muster.integrations.workload.reader import read_workload

_DELIBERATELY_INACTIVE = ("Closed", "NotALeaf", "Stopped", "Terminating")


class Context:
    """The queue config and pod defaults of the objects that are checked together.

    With no `defaults`, the objects come from files and are not a whole cluster, so whatever they
    refer to is assumed to exist.
    """

    def __init__(
        self,
        objects: Iterable[Object],
        defaults: PodDefaults | None = None,
        sources: Sources | None = None,
        complete: Container[type[Object]] = (),
    ) -> None:
        objects = list(objects)
        self.complete = complete  # the kinds of which it has all that the cluster has
        self.sources = sources or Sources(objects)
        if defaults is None:
            objects = [*(each for stored in objects for each in _assumed_objects(stored)), *objects]
        self.defaults = defaults
        templates = (each for each in objects if isinstance(each, JobTemplate))
        self.templates = {(t.metadata.namespace, t.metadata.name): t for t in templates}
        self.config: QueueConfig = read_queue_config(objects, QueueConfig(), Timing())
        self.topologies = Topologies(objects, self.config, is_whole=defaults is not None)
        self._inactive = QuotaTree(self.config).inactive

    def inactive_reason(self, stored: Object) -> InactiveReason | None:
        match stored:
            case ResourceFlavor():
                return self.config.flavors[stored.metadata.name].inactive_reason
            case Cohort():
                return queue_reader.read_cohort(stored).inactive_reason
            case ClusterQueue():
                own = queue_reader.read_queue(stored, Timing()).inactive_reason
                return own or self._inactive.get(stored.metadata.name)
            case Queue():
                return self._inactive.get(queue_name(stored.metadata.name))
        return None


def diagnose(stored: Object, context: Context) -> Iterator[Diagnostic]:
    if stored.unreadable:
        yield Diagnostic("error", f"it is malformed: {stored.unreadable}; correct that field")
        return
    if isinstance(stored, GenericJob):
        stored = context.sources.resolve(stored)
        if named := stored.unresolved():
            yield _not_found(named, context)
    inactive = context.inactive_reason(stored)
    if inactive and inactive.code not in _DELIBERATELY_INACTIVE:
        yield Diagnostic("error", inactive.text)
    yield from (Diagnostic("error", text) for text in _errors(stored, context) if text)
    yield from _of_topology(stored, context)
    job, defaults = stored if isinstance(stored, GenericJob) else None, context.defaults
    if job and defaults and (advice := priority.advice(workload_builder.desired(job, defaults))):
        yield Diagnostic("note", advice)
    yield from (Diagnostic("warning", text) for text in (job.doubts() if job else ()))
    yield from devices.diagnose(job, context.sources, context.complete) if job else ()
    for field in stored.ignored_fields():
        yield Diagnostic("warning", ignored_fields.warning([field]))
    with contextlib.suppress(BadField):  # `_errors` has reported it
        yield from labels.misplaced(stored)
    try:
        for made in sample_jobs(stored, context.templates, has_all=JobTemplate in context.complete):
            yield from (each._replace(path=None) for each in diagnose(made, context))
    except BadField as error:
        yield Diagnostic("error", str(error))


def _of_topology(stored: Object, context: Context) -> Iterator[Diagnostic]:
    if isinstance(stored, HyperNode):
        yield from context.topologies.of_hyper_node(stored)
    elif isinstance(stored, Workload) or (isinstance(stored, GenericJob) and stored.queue_name()):
        info, workload = _read(stored, context.defaults)
        gang = context.topologies.devices.with_claims(info, workload).gang
        yield from context.topologies.of_gang(gang)


def _not_found(named: Reference, context: Context) -> Diagnostic:
    close = suggestion(named.name, context.sources.names(named.kind))
    if named.kind in context.complete:
        return Diagnostic("error", f"its {named} does not exist; {close or 'create it'}")
    text = f"its pods were not checked, since {named} is not in these files"
    return Diagnostic("warning", f"{text}; {close or 'add its file'}")


def _errors(stored: Object, context: Context) -> Iterator[str]:
    is_cluster, namespace = context.defaults is not None, stored.metadata.namespace
    match stored:
        case GenericJob() if stored.unresolved():
            pass  # `_not_found` says so
        case Runtime():
            yield _invalid_reason(plain_job(stored), None)
        case SuspendedJob() if not stored.queue_name():
            pass  # it is its own controller's alone
        case GenericJob() | Workload():
            yield _invalid_reason(stored, context.defaults)
            queue = (
                stored.queue_name() if isinstance(stored, GenericJob) else stored.spec.queue_name
            )
            if is_cluster and not context.config.local_queue(namespace, queue):
                name = bare_name(context.config.resolve(namespace, queue))
                yield f"its queue {name!r} does not exist; create it"
            elif is_cluster and (refusal := not_granted(context.config, namespace, queue)):
                yield refusal.text
        case LocalQueue() if not stored.spec.cluster_queue:
            yield "spec.clusterQueue is missing; add it"
        case LocalQueue() if is_cluster and stored.spec.cluster_queue not in context.config.queues:
            yield f"ClusterQueue {stored.spec.cluster_queue!r} does not exist; create it"
        case AdmissionCheck() if stored.spec.controller_name == PROVISIONING:
            yield provisioning.bad_reference(stored)
        case Command():
            yield why_invalid(stored)


def _invalid_reason(stored: GenericJob | Workload, defaults: PodDefaults | None) -> str:
    """Why the job or Workload could never be admitted. Empty if it could."""
    reason = _read(stored, defaults)[0].invalid_reason
    return reason.text if reason and reason.code is WaitCode.INVALID else ""


def _read(
    stored: GenericJob | Workload, defaults: PodDefaults | None
) -> tuple[WorkloadInfo, Workload]:
    job = stored if isinstance(stored, GenericJob) else None
    if isinstance(stored, Workload):
        workload = stored
    else:
        workload = workload_builder.desired(stored, defaults or PodDefaults())
    metadata = replace(workload.metadata, namespace=stored.metadata.namespace)
    workload = replace(workload, metadata=metadata)
    if defaults is None:
        defaults = PodDefaults()
        workload = replace(workload, spec=replace(workload.spec, priority=0))
    return read_workload(workload, Owner.JOB, job, defaults, 0), workload


def _assumed_objects(stored: Object) -> Iterator[Object]:
    """Empty stand-ins for the parent Queue, the flavors and the checks that an object refers to."""
    if isinstance(stored, Queue) and stored.parent:
        yield Queue(metadata=Meta(stored.parent))
    if isinstance(stored, ResourceFlavor) and stored.spec.topology_name:
        yield Topology(metadata=Meta(stored.spec.topology_name))
    if isinstance(stored, ClusterQueue):
        yield from (AdmissionCheck(metadata=Meta(each.name)) for each in check_rules(stored))
    if isinstance(stored, ClusterQueue | Cohort):
        for group in stored.spec.resource_groups:
            yield from (ResourceFlavor(metadata=Meta(each.name)) for each in group.flavors)
