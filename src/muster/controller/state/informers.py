"""The controller's view of the cluster: an informer for each kind that it reads."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Container, Mapping
from typing import Any, TypeVar

from msgspec.structs import replace

from muster.api.autoscalers.events import EVENT_KINDS
from muster.api.devices.claims import Claims
from muster.api.errors import BadField
from muster.api.k8s import defaults, devices
from muster.api.k8s.disruption_budget import DisruptionBudget
from muster.api.k8s.meta import Object, ObjectT, reader
from muster.api.k8s.node import Node
from muster.api.k8s.pod import Pod
from muster.api.k8s.resource_quota import ResourceQuota
from muster.api.k8s.storage import StorageClass, Volume, VolumeClaim
from muster.api.kueue import queues
from muster.api.kueue.admission_checks import AdmissionCheck
from muster.api.kueue.topology import Topology
from muster.api.kueue.workload import Workload
from muster.api.podspec.defaults import PodDefaults
from muster.api.schema.ignored_fields import noting_reader
from muster.controller.config import Settings
from muster.controller.state.composer import Composer
from muster.controller.state.fresh_list import fresh_version
from muster.controller.state.quarantine import Quarantine
from muster.core.model.queues import QueueConfig
from muster.integrations.interface import GenericJob
from muster.integrations.managed.pod_failures import FailedCreate, FailedMount
from muster.integrations.managed.pod_startup import FailedAttach, FailedSandbox
from muster.integrations.queue_config import QUEUE_CONFIG_KINDS, read_queue_config
from muster.integrations.registry import (
    ALL_KINDS,
    COMPOSITIONS,
    DEFINED_KINDS,
    EXTERNAL_KINDS,
    JOB_KINDS,
    PARENT_KINDS,
    job_kinds,
)
from muster.integrations.volcano.flows.parent import Parent
from muster.integrations.volcano.queue import Queue
from muster.integrations.volcano.topology.hyper_node import HyperNode
from muster.kube.backoff import LONGEST
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.events import Subject
from muster.kube.informer import Informer
from muster.kube.resource import resource_of
from muster.kube.watch import Watch

log = logging.getLogger(__name__)
_T = TypeVar("_T")


def subject_of(stored: Object) -> Subject:
    real = stored.reference()
    return Subject(real.api_version, real.kind, stored.metadata.namespace, real.name, real.uid)


class Informers:
    def __init__(
        self,
        settings: Settings,
        quarantine: Quarantine | None = None,
        unmanaged: Container[type[Object]] = (),
    ) -> None:
        self.settings = settings
        self.quarantine = quarantine or Quarantine()
        self.unmanaged_kinds = unmanaged  # another controller's kinds, whose informers stay empty
        self.job_kinds = job_kinds(unmanaged)
        self.unlisted: dict[type[Object], Watch[Any]] = {}  # external kinds that could not be read
        self.by_kind: dict[type[Object], Informer[Any]] = {}

        self.flavors = self._add(queues.ResourceFlavor, noting_reader)
        self.topologies = self._add(Topology, noting_reader)
        self.cohorts = self._add(queues.Cohort, noting_reader)
        self.cluster_queues = self._add(queues.ClusterQueue, noting_reader)
        self.local_queues = self._add(queues.LocalQueue, noting_reader)
        self.admission_checks = self._add(AdmissionCheck, noting_reader)
        self.volcano_queues = self._add(Queue, noting_reader)
        self.hyper_nodes = self._add(HyperNode, noting_reader)
        self.namespaces = self._add(defaults.Namespace)

        self.limit_ranges = self._add(defaults.LimitRange)
        self.runtime_classes = self._add(defaults.RuntimeClass)
        self.priority_classes = self._add(defaults.PriorityClass)
        self.workload_priorities = self._add(queues.WorkloadPriorityClass)
        self.volumes = self._add(Volume)
        self.claims = self._add(VolumeClaim)
        self.storage_classes = self._add(StorageClass)
        self.resource_claims = self._add(devices.ResourceClaim)
        self.claim_templates = self._add(devices.ResourceClaimTemplate)
        self.device_classes = self._add(devices.DeviceClass)
        self.resource_slices = self._add(devices.ResourceSlice)
        self.device_claims = Claims(settings.device_class_mappings())
        for part in (self.resource_claims, self.claim_templates, self.device_classes):
            part.listen(self.device_claims.update)

        self.workloads = self._add(
            Workload, lambda model: noting_reader(model, when=lambda w: not w.metadata.controller)
        )
        self.jobs = [
            self._add(kind, noting_reader if kind in DEFINED_KINDS else reader)
            for kind in JOB_KINDS
        ]
        for kind in (*ALL_KINDS, *EXTERNAL_KINDS):
            if kind not in self.by_kind:
                is_checked = kind in DEFINED_KINDS or issubclass(kind, Parent)
                self._add(kind, noting_reader if is_checked else reader)
        self.pods = self._add(Pod)
        self.failed_mounts = self._add(FailedMount)
        self.failed_setups: list[Informer[Any]] = [self.failed_mounts]
        self.failed_setups += self._add(FailedSandbox), self._add(FailedAttach)
        self.failed_creates = self._add(FailedCreate)
        for event_kind in EVENT_KINDS.values():
            self._add(event_kind)
        self.nodes = self._add(Node)
        self.resource_quotas = self._add(ResourceQuota)
        self.disruption_budgets = self._add(DisruptionBudget)

        self.workloads_by_job = self.workloads.index(lambda workload: workload.job_uid)
        self.workloads_by_uid = self.workloads.index(lambda workload: workload.metadata.uid)
        self.pods_by_job = self.pods.index(lambda pod: pod.job_uid)
        for parent in PARENT_KINDS:
            if parent not in self.by_kind:
                self._add(parent)
        self.composer = Composer(COMPOSITIONS, self.by_kind, self.workloads_by_job)
        self.jobs += self.composer.stores.values()
        self._jobs_by_uid = [jobs.index(lambda job: job.metadata.uid) for jobs in self.jobs]

    def of(self, kind: type[ObjectT]) -> Informer[ObjectT]:
        return self.by_kind[kind]

    def stored_job(self, uid: str) -> GenericJob | None:
        return next(filter(None, (index.first(uid) for index in self._jobs_by_uid)), None)

    def job(self, uid: str) -> GenericJob | None:
        """The job, unless it is gone, is being deleted, or is another controller's."""
        found = self.stored_job(uid)
        if found is None or found.metadata.deleting or found.other_manager():
            return None
        return None if Queue in self.unmanaged_kinds and found.could_be_volcanos() else found

    def node_labels(self, name: str) -> dict[str, str]:
        return node.metadata.labels if (node := self.nodes.get("", name)) else {}

    def is_being_deleted(self, namespace: str) -> bool:
        found = self.namespaces.get("", namespace)
        return found is not None and found.metadata.deleting

    def read_queue_config(self, in_slices: Mapping[str, int] | None = None) -> QueueConfig:
        stored = (each for kind in QUEUE_CONFIG_KINDS for each in self.by_kind[kind].values())
        resources = self.device_claims.resources()
        settings = replace(self.settings.queue_config(), device_resources=resources)
        return read_queue_config(stored, settings, self.settings.timing(), in_slices)

    def read_pod_defaults(self) -> PodDefaults:
        return PodDefaults(
            self.priority_classes.values(),
            self.workload_priorities.values(),
            self.settings.resources.exclude_resource_prefixes,
            self.settings.placement.cross_namespace_anti_affinity,
        )

    async def load(self, client: Client) -> list[Watch[Any]]:
        """List every kind, however long that takes. Returns the watches that follow on.

        An external kind is tried only once, since another's fault must not hold up every job.
        """
        watches = []
        async with asyncio.TaskGroup() as lists:
            for kind, informer in self.by_kind.items():
                if kind in self.unmanaged_kinds:
                    continue
                selectors = {"fieldSelector": kind.SELECTOR} if kind.SELECTOR else None
                watch = Watch(client, informer, selectors=selectors)
                watches.append(watch)
                if kind is Workload:
                    lists.create_task(_list_workloads(client, watch))
                elif kind in EXTERNAL_KINDS:
                    lists.create_task(self._list_external(kind, watch))
                else:
                    lists.create_task(_list(watch))
        self.composer.flush()
        return [watch for watch in watches if watch not in self.unlisted.values()]

    async def _list_external(self, kind: type[Object], watch: Watch[Any]) -> None:
        try:
            await watch.relist()
        except KubeError as error:
            log.warning("going on without %s until it can be listed: %s", resource_of(kind), error)
            self.unlisted[kind] = watch

    def _add(
        self,
        model: type[ObjectT],
        read: Callable[[type[ObjectT]], Callable[[bytes], ObjectT]] = reader,
    ) -> Informer[ObjectT]:
        informer = self.by_kind[model] = Informer(resource_of(model), read(model))
        return informer


async def _list_workloads(client: Client, watch: Watch[Any]) -> None:
    if version := await fresh_version(client):
        with contextlib.suppress(KubeError):
            await watch.relist(version)
            return
    await _list(watch)


async def _list(watch: Watch[Any]) -> None:
    while True:
        try:
            return await watch.relist()
        except KubeError as error:
            log.warning(
                "admitting nothing until %s can be listed: %s", watch.informer.resource, error
            )
            await asyncio.sleep(LONGEST)


def read_or_skip(read: Callable[[ObjectT], _T], stored: ObjectT | None) -> _T | None:
    try:
        return read(stored) if stored else None
    except BadField as error:
        log.warning("leaving out %s: %s", stored and subject_of(stored), error)
        return None
