"""Keeping the scheduler in step with the informers, and saying what has to be reconciled."""

import logging
import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from muster import keys
from muster.api.k8s.meta import Object
from muster.api.k8s.node import Node
from muster.api.kueue import constants as kueue
from muster.api.kueue.admission_checks import AdmissionCheck
from muster.api.kueue.past_usage import read_accounts
from muster.api.kueue.workload import Workload
from muster.controller.metrics.recorder import Recorder
from muster.controller.state.claims import ClaimSync
from muster.controller.state.devices import DeviceSync
from muster.controller.state.estimates import StartEstimator
from muster.controller.state.informers import Informers
from muster.controller.state.pod_shapes import PodShapes
from muster.controller.state.prebuilt import AwaitedWorkloads
from muster.controller.state.sweeps import SweepSync
from muster.controller.state.volumes import VolumeSync
from muster.core import reasons
from muster.core.cache.quota_tree import QuotaNode
from muster.core.model.queues import QueueKind
from muster.core.model.wait_reason import WaitReason
from muster.core.scheduler.scheduler import Scheduler
from muster.core.workload import actions
from muster.core.workload.info import Owner, WorkloadInfo
from muster.integrations.interface import GenericJob
from muster.integrations.registry import COMPOSED_KINDS, EXTERNAL_KINDS, JOB_KINDS
from muster.integrations.volcano.queue import Queue
from muster.integrations.workload import prebuilt
from muster.integrations.workload.reader import read_without_templates, read_workload
from muster.kube.informer import key_of

log = logging.getLogger(__name__)

REVIEW_SUSPECTS_AFTER = 60.0
REREAD_NODES_AFTER = 0.5  # so that a pool which comes or goes at once costs few rebuilds


class Blocked(NamedTuple):
    """A Workload that gets no new admission, because the API server refuses a write for it."""

    reason: WaitReason
    # That write, if it needs an admission.
    action: actions.Start | actions.Admit | actions.ReserveQuota | None


class WorkloadSync:
    """The informers must have synced, so that all usage is known before anything is admitted."""

    def __init__(self, informers: Informers, shapes: PodShapes, clock: Callable[[], float]) -> None:
        self.shapes = shapes
        self.scheduler = Scheduler()
        self.estimator = StartEstimator(self.scheduler, clock)
        self.pod_defaults = informers.read_pod_defaults()
        self.infos: dict[str, WorkloadInfo] = {}  # by the Workload's UID
        self.blocked: dict[str, Blocked] = {}  # likewise
        self.pending = Counter[tuple[str, str]]()  # by namespace and LocalQueue
        self.on_job: Callable[[str], None] = lambda job_uid: None
        self.on_workload: Callable[[WorkloadInfo], None] = lambda info: None
        self.on_config: Callable[[], None] = lambda: None
        self.request_schedule: Callable[[], None] = lambda: None
        self._informers = informers
        # A job whose CRD has been removed is gone. One that cannot be listed may well be there.
        known = {*informers.job_kinds.values(), *set(JOB_KINDS).intersection(EXTERNAL_KINDS)}
        known.difference_update(informers.unlisted)
        self._job_kinds = {(version, k.KIND) for k in known for version in k.api_versions()}
        self._job_kinds.update((k.API_VERSION, k.KIND) for k in COMPOSED_KINDS)
        self._clock = clock
        # The UIDs of jobs that may have nodes to avoid. At first, that is every job.
        self._with_failed_nodes = {
            job.metadata.uid: None for jobs in informers.jobs for job in jobs.values()
        }
        self._suspects_until = 0.0
        self._by_uid = informers.workloads_by_uid
        self._reshaped: dict[str, None] = {}  # Workloads whose pods or volumes have changed
        self._config_stale = self._defaults_stale = self._nodes_stale = self._slices_stale = False
        self._reread_nodes_at = 0.0
        self._resources = set[str]()  # every resource that a node has had so far
        self._volumes = VolumeSync(informers, self._pods_changed)
        self.claims = ClaimSync(informers, self.infos, self._pods_changed)
        self._devices = DeviceSync(informers, self.scheduler.cache.cluster)
        self._prebuilt = AwaitedWorkloads(informers, self._pods_changed)
        self._sweep_sync = SweepSync(informers, self.infos, self.scheduler)
        self.sweeps = self._sweep_sync.sweeps
        self._longest_grace = informers.settings.longest_grace()

        self.scheduler.cache.past_usage.accounts = read_accounts(informers.local_queues.values())
        self._configure()
        self.recorder = Recorder(self.scheduler.cache, self.infos)
        self.scheduler.load(self._read(each, clock()) for each in informers.workloads.values())
        for part in (
            informers.admission_checks,
            informers.flavors,
            informers.topologies,
            informers.cohorts,
            informers.cluster_queues,
            informers.local_queues,
            informers.volcano_queues,
            informers.hyper_nodes,
            informers.namespaces,
        ):
            part.listen(self._queue_changed)
        informers.namespaces.listen(self._namespace_changed)
        informers.nodes.listen(self._node_changed)
        informers.priority_classes.listen(self._defaults_changed)
        informers.workload_priorities.listen(self._defaults_changed)
        for jobs in informers.jobs:
            jobs.listen(self._job_changed)
        informers.workloads.listen(self._workload_changed)
        shapes.on_change = self._pods_changed
        self._devices.on_classes = lambda: self._queue_changed(None, None)
        self._devices.on_slices = self._slices_changed
        self._devices.on_allocation = lambda: self.request_schedule()

    def job_uid(self, workload_uid: str) -> str | None:
        workload = self._by_uid.first(workload_uid)
        return workload.job_uid if workload else None

    def queues_of(self, info: WorkloadInfo, kind: QueueKind) -> list[QuotaNode]:
        """The queues of this kind that a Workload waits for, or is admitted to."""
        cache, gang = self.scheduler.cache, info.gang
        local = cache.config.local_queue(gang.namespace, gang.local_queue)
        held = info.admission or info.reserved_quota
        names = {local and local.queue, held and held.queue}
        found = (cache.tree.queues.get(name or "") for name in names)
        return [each for each in found if each and cache.config.queues[each.name].kind == kind]

    def due_at(self) -> float:
        """When to sync and schedule, even if nothing else happens."""
        nodes_at = self._reread_nodes_at if self._nodes_stale else math.inf
        others = self._informers.quarantine.due_at(), self.shapes.due_at(), self.sweeps.due_at()
        return min(self.scheduler.due_at(), nodes_at, *others)

    def block(self, uid: str, blocked: Blocked | None) -> None:
        """Keep a Workload from being admitted, or with None, allow that again.

        Blocking drops its assumed admission, so no write of that admission may be in flight.
        """
        self.blocked.pop(uid, None)
        if workload := self._by_uid.first(uid):
            if blocked:
                self.blocked[uid] = blocked
                self.scheduler.unassume(uid)
            self._workload_changed(workload, workload)

    def free_quota(self, uid: str) -> None:
        """Free the quota of a gang that is done with it, though its Workload cannot say so."""
        if (info := self.infos.get(uid)) and uid in self.scheduler.cache.workloads:
            self.scheduler.remove(uid)
            self.on_workload(info)
            self.request_schedule()

    def sync(self) -> None:
        """Apply the pending edits of queues and defaults, so that many edits cost one rebuild."""
        if self._with_failed_nodes and self._clock() >= self._suspects_until:
            self._update_suspects()
        if self._config_stale:
            self._config_stale = self._nodes_stale = False
            self._configure()
            self.estimator.stale = True
            self.recorder.forget_deleted()
            self.on_config()
        if self._nodes_stale and (now := self._clock()) >= self._reread_nodes_at:
            self._nodes_stale, self._reread_nodes_at = False, now + REREAD_NODES_AFTER
            self._configure()
        if self._slices_stale:  # at once, or `allocationMode: All` could be charged too little
            self._slices_stale = False
            self.claims.set_most_for_one_node(self._devices.most_for_one_node())
        self.shapes.sync()
        reshaped, self._reshaped = self._reshaped, {}
        due = self._informers.quarantine.take_due(self._clock())
        for workload in map(self._by_uid.first, (*due, *reshaped)):
            if workload:
                self._workload_changed(workload, workload)
        if self._defaults_stale:
            self._defaults_stale = False
            self.pod_defaults = self._informers.read_pod_defaults()
            for workload in self._informers.workloads.values():
                if not self.infos[workload.metadata.uid].finished:
                    self._workload_changed(workload, workload)
        # This comes last, so that the scheduler never runs on a job that should be out of line.
        while changed := self._sweep_sync.sync(self._clock()):
            for uid in changed:
                self._reread_workloads_of(uid)
                self.on_job(uid)

    def _reread_workloads_of(self, job_uid: str) -> None:
        for workload in self._informers.workloads_by_job[job_uid]:
            self._workload_changed(workload, workload)

    def _read(self, workload: Workload, now: float) -> WorkloadInfo:
        owner, job = self._owner(workload), self._informers.job(workload.job_uid)
        try:
            if owner is not Owner.ADOPTED:
                self.shapes.track(workload, job)
            expected = self.shapes.expected(workload)
            info = read_workload(workload, owner, job, self.pod_defaults, now, expected)
            info = self._volumes.apply(info, workload, job, expected)
            info = self.claims.apply(info, workload, expected)
        except Exception:  # or this one Workload would end every leader session
            log.exception("cannot read Workload %s", key_of(workload))
            info = read_without_templates(workload, owner, job, now)
        if info.admission and info.is_stripped:  # the webhook prevents this, if there is one
            admission = info.admission.with_flavor_settings(self.scheduler.cache.config.flavors)
            info = replace(info, admission=admission.updated(info.checks.updates))
        if workload.metadata.uid in self._informers.quarantine:
            info = replace(info, invalid_reason=reasons.quarantined(), quarantined=True)
        elif blocked := self.blocked.get(workload.metadata.uid):
            info = replace(info, invalid_reason=blocked.reason, quarantined=True)
        elif reason := self._invalid_reason(workload):
            info = replace(info, invalid_reason=reason)
        if (wait := self.sweeps.verdict(workload.job_uid).keeps_out) and not info.is_blocked:
            info = replace(info, invalid_reason=wait)
        if (wait := self._prebuilt.wait_reason(workload, job)) and not info.invalid_reason:
            info = replace(info, invalid_reason=wait)
        self.infos[workload.metadata.uid] = info
        self._count(info, +1, now)
        return info

    def _invalid_reason(self, workload: Workload) -> WaitReason | None:
        if self._informers.is_being_deleted(workload.metadata.namespace):
            return reasons.namespace_deleted()
        job = self._informers.job(workload.job_uid)
        has_copies = len(self._informers.workloads_by_job[workload.job_uid]) > 1
        if job and has_copies and workload.metadata.name != prebuilt.final_name(job):
            return reasons.copied()
        if job and (grace := job.run_options().grace) and grace > self._longest_grace:
            return reasons.grace_too_long(grace, self._longest_grace)
        return None

    def _count(self, info: WorkloadInfo, change: int, now: float) -> None:
        self.recorder.count_gpus(info, change, now)
        if info.pending:
            key = (info.gang.namespace, info.gang.local_queue)
            self.pending[key] += change
            if not self.pending[key]:
                del self.pending[key]

    def _owner(self, workload: Workload) -> Owner:
        if self._informers.job(workload.job_uid):
            return Owner.JOB
        if owner := workload.metadata.controller:
            is_our_kind = (owner.api_version, owner.kind) in self._job_kinds
            return Owner.DELETED if is_our_kind else Owner.FOREIGN
        if keys.ADOPTED in workload.metadata.labels:
            return Owner.ADOPTED
        return Owner.ORPHANED if kueue.JOB_UID in workload.metadata.labels else Owner.NONE

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        now = self._clock()  # read once, so that no GPU time is lost between `old` and `new`
        if old:
            before = self.infos.pop(old.metadata.uid)
            self._count(before, -1, now)
            self.on_workload(before)
            self.on_job(old.job_uid)
        if new:
            info = self._read(new, now)
            (self.scheduler.refresh if new is old else self.scheduler.upsert)(info)
            self.on_workload(info)
            self.on_job(new.job_uid)
        elif old:
            self.scheduler.remove(old.metadata.uid)
            self._volumes.forget(old.metadata.uid)
            self.claims.forget(old.metadata.uid)
            self._prebuilt.forget(old.metadata.uid)
            self._informers.quarantine.forget(old.metadata.uid)
            self.blocked.pop(old.metadata.uid, None)
            self.shapes.forget(old.metadata.uid)
        for each in filter(None, (old, new)):
            self._sweep_sync.touch(each.job_uid)
        self.estimator.stale = True
        self.request_schedule()
        if old and new and old is not new:
            self.recorder.count_change(before, new, self.pod_defaults, now)
        elif old and not new:
            self.recorder.count_deletion(old)
        elif new and not old and (job := self._informers.job(new.job_uid)):
            self.recorder.count_creation(new, job)

    def _pods_changed(self, uid: str) -> None:
        self._reshaped[uid] = None
        self.request_schedule()

    def _job_changed(self, old: GenericJob | None, new: GenericJob | None) -> None:
        inputs = self._scheduling_inputs
        changed = old is None or new is None or inputs(old) != inputs(new)
        for uid in {job.metadata.uid for job in (old, new) if job}:
            if changed:
                if new and new.nodes_to_avoid(self._clock()):
                    self._with_failed_nodes[uid], self._suspects_until = None, 0.0
                self._reread_workloads_of(uid)
            self._sweep_sync.touch(uid)
            self.on_job(uid)

    def _scheduling_inputs(self, job: GenericJob) -> object:
        """All that a `WorkloadInfo` takes from the job itself, and not from its Workload."""
        checkpoint = job.metadata.annotations.get(keys.LAST_CHECKPOINT)
        avoid_nodes = job.nodes_to_avoid(self._clock())
        gone = job.metadata.deleting or job.other_manager()
        started = job.pod_control(), job.has_independent_pods(), job.is_elastic()
        workloads = self._informers.workloads_by_job[job.metadata.uid]
        sets = (pod_set for each in workloads for pod_set in each.spec.pod_sets)
        ranks = [job.ranks(s.name) for s in sets if (own := s.topology_request) and own.slices]
        limits = job.count_limits(), job.run_options(), job.prebuilt_workload(), ranks
        return gone, job.paused(), avoid_nodes, limits, checkpoint, started, job.wait_reason()

    def _update_suspects(self) -> None:
        """A node that has lately failed two jobs is every gang's last choice."""
        now = self._clock()
        jobs = filter(None, map(self._informers.job, self._with_failed_nodes))
        avoided = {job.metadata.uid: nodes for job in jobs if (nodes := job.nodes_to_avoid(now))}
        self._with_failed_nodes = dict.fromkeys(avoided)
        self._suspects_until = now + REVIEW_SUSPECTS_AFTER
        failures = Counter(node for nodes in avoided.values() for node in nodes)
        suspects = {node for node, count in failures.items() if count > 1}
        self.scheduler.cache.cluster.nodes.suspects = suspects

    def _queue_changed(self, old: Object | None, new: Object | None) -> None:
        if old is None or new is None or _version_of_spec(old) != _version_of_spec(new):
            self._config_stale = True
            self.request_schedule()

    def _namespace_changed(self, old: Object | None, new: Object | None) -> None:
        if old and new and new.metadata.deleting != old.metadata.deleting:
            for workload in self._informers.workloads.values():
                if workload.metadata.namespace == new.metadata.name:
                    self._workload_changed(workload, workload)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old is None or new is None or old.status.allocatable != new.status.allocatable:
            self._nodes_stale = True
            if new and not self._resources >= new.allocatable.keys():
                self._resources |= new.allocatable.keys()
                self._reread_nodes_at = 0.0  # or a job could use the new resource uncharged
            self.request_schedule()

    def _slices_changed(self) -> None:
        self._nodes_stale = self._slices_stale = True
        self.request_schedule()

    def _configure(self) -> None:
        self.scheduler.configure(self._informers.read_queue_config(self._devices.total()))
        self.claims.set_most_for_one_node(self._devices.most_for_one_node())

    def _defaults_changed(self, old: Object | None, new: Object | None) -> None:
        self._defaults_stale = True
        self.request_schedule()


def _version_of_spec(stored: Object) -> object:
    """Changes with what users write. Of a status, only what stops a queue counts."""
    meta = stored.metadata
    closed = isinstance(stored, Queue) and stored.closed
    active = isinstance(stored, AdmissionCheck) and stored.status
    return meta.generation, meta.labels, meta.annotations, meta.deleting, closed, active
