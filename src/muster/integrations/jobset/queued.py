"""A JobSet under the JobSet controller, which muster only queues. Its Jobs are left alone."""

import contextlib
from collections.abc import Iterable, Mapping

from msgspec import field

from muster.api.errors import BadField
from muster.api.k8s.conditions import Condition, find_condition, true_condition
from muster.api.k8s.memo import per_version
from muster.api.k8s.meta import Json, Model
from muster.api.k8s.pod import Pod
from muster.api.k8s.selectors import REQUIRED
from muster.api.kueue.workload import PodSet
from muster.api.podspec.pod_info import role_of
from muster.core.model.gang import Counts
from muster.core.model.ranks import RankLabel
from muster.core.workload.info import Outcome
from muster.core.workload.observed import DuePods
from muster.integrations.batch import job as batch
from muster.integrations.jobset import names, pods, validation
from muster.integrations.jobset.spec import API_VERSION, CONTROLLER, JobSetSpec, ReplicatedJob
from muster.integrations.jobset.status import COMPLETED, FAILED, SUSPENDED
from muster.integrations.managed.pod_failures import is_disrupted
from muster.integrations.suspended.job import Ending, Path, SuspendedJob, decode_spec
from muster.integrations.suspended.marks import markable


class ReportedJobs(Model):
    """The Jobs of one replicated job, as their controller counts them."""

    name: str = ""
    ready: int = 0
    succeeded: int = 0
    failed: int = 0
    active: int = 0


class QueuedReplicatedJobs(SuspendedJob, kw_only=True):
    """The base of the kinds that the JobSet controller runs in the end.

    A kind implements `jobset_spec`, `reported_jobs`, `conditions` and `ending`.
    """

    TRACKING_FINALIZER = batch.Job.TRACKING_FINALIZER
    FIXED_WHILE_RUNNING = True

    def jobset_spec(self) -> JobSetSpec:
        """As its user wrote it. A kind should cache it. May raise `BadField`."""
        raise NotImplementedError

    def reported_jobs(self) -> Iterable[ReportedJobs]:
        raise NotImplementedError

    def conditions(self) -> Iterable[Condition]:
        raise NotImplementedError

    @per_version
    def pod_sets(self) -> tuple[PodSet, ...]:
        meta, spec = self.metadata, self.jobset_spec()
        validation.check_queued(meta, spec)
        return markable(
            PodSet(pods.template(meta, spec, each), each.name, each.replicas * each.job.at_once)
            for each in spec.replicated_jobs
        )

    def rank_labels(self, role: str) -> tuple[RankLabel, ...]:
        return self._rank_labels().get(role, ())

    def exclusive_level(self, role: str) -> str:
        with contextlib.suppress(BadField):
            if found := self.jobset_spec().replicated_job(role):
                return names.placement(self.metadata, found).get(names.EXCLUSIVE_TOPOLOGY, "")
        return ""

    def sample_pod(self, pod_set: PodSet) -> Json:
        """JobSet's webhook keeps an exclusive Job away from those of every namespace."""
        pod = super().sample_pod(pod_set)
        if pod_set.template.metadata.annotations.get(names.EXCLUSIVE_TOPOLOGY):
            apart = (pod["spec"].get("affinity") or {}).get("podAntiAffinity") or {}
            for term in apart.get(REQUIRED, ())[-1:]:
                term["namespaceSelector"] = {}
        return pod

    def needs(self) -> Counts:
        return {
            r.name: self._unfinished(r) * r.job.at_once for r in self.jobset_spec().replicated_jobs
        }

    def pods_due(self) -> DuePods:
        """Its status does not say how many pods of an unfinished Job have succeeded."""
        jobs = [(self._unfinished(each), self._first_pods(each)) for each in self._begun()]
        return DuePods(sum(n * size for n, size in jobs), sum(n for n, size in jobs if size))

    def is_ready(self) -> bool:
        """The replicated jobs that still wait for others do not count against it."""
        try:
            return all(map(self._is_up, self._begun()))
        except BadField:
            return False

    def has_stopped(self) -> bool:
        suspended = find_condition(self.conditions(), SUSPENDED)
        is_active = any(each.active for each in self.reported_jobs())
        return not is_active and (suspended is None or suspended.holds)

    def disrupted_pods(self, pods: Iterable[Pod]) -> list[Pod]:
        """A Job that has a `podFailurePolicy` goes by that."""
        try:
            jobs = self.jobset_spec().replicated_jobs
        except BadField:
            return []
        roles = {each.name for each in jobs if each.job.pod_failure_policy is None}
        tracked = (pod for pod in pods if self.TRACKING_FINALIZER in pod.metadata.finalizers)
        return [pod for pod in tracked if role_of(pod) in roles and is_disrupted(pod)]

    def rank_of(self, pod: Pod) -> str:
        found = map(pod.metadata.labels.get, (names.JOB_INDEX, batch.INDEX))
        return "-".join(filter(None, (role_of(pod), *found)))

    def _first_pods(self, replicated: ReplicatedJob) -> int:
        """JobSet's webhook refuses an exclusive Job's other pods until its first has a node."""
        at_once = replicated.job.at_once
        return min(at_once, 1) if names.placement(self.metadata, replicated) else at_once

    @per_version
    def _rank_labels(self) -> Mapping[str, tuple[RankLabel, ...]]:
        spec = self.jobset_spec()
        return {
            each.name: pods.queued_rank_labels(self.metadata, each) for each in spec.replicated_jobs
        }

    @per_version
    def _reported(self) -> Mapping[str, ReportedJobs]:
        return {each.name: each for each in self.reported_jobs()}

    def _jobs_of(self, replicated: ReplicatedJob) -> ReportedJobs:
        return self._reported().get(replicated.name) or ReportedJobs()

    def _unfinished(self, replicated: ReplicatedJob) -> int:
        return max(replicated.replicas - self._jobs_of(replicated).succeeded, 0)

    def _is_up(self, replicated: ReplicatedJob) -> bool:
        return self._jobs_of(replicated).ready >= self._unfinished(replicated)

    def _begun(self) -> list[ReplicatedJob]:
        """The replicated jobs that the JobSet controller lets run by now."""
        spec, begun, reached = self.jobset_spec(), [], set[tuple[str, str]]()
        for each in spec.replicated_jobs:
            if all((awaited.name, awaited.status) in reached for awaited in each.depends_on):
                begun.append(each)
            if self._is_up(each):
                reached.add((each.name, "Ready"))
            elif spec.starts_in_order:
                break
            if not self._unfinished(each):
                reached.add((each.name, "Complete"))
        return begun


class _Named(Model):
    name: str = ""


class _Names(Model):
    replicated_jobs: tuple[_Named, ...] = ()


class ReportedStatus(Model):
    conditions: tuple[Condition, ...] = ()
    replicated_jobs_status: tuple[ReportedJobs, ...] = ()


class QueuedJobSet(QueuedReplicatedJobs, kw_only=True):
    API_VERSION = API_VERSION
    KIND = "JobSet"
    PLURAL = "jobsets"
    CONTROLLER = CONTROLLER
    TEMPLATES = "{spec}.?replicatedJobs.orValue([]).map(j, j.template.spec.template)"

    status: ReportedStatus = field(default_factory=ReportedStatus)

    @per_version
    def jobset_spec(self) -> JobSetSpec:
        return self.read_spec(JobSetSpec)

    def template_paths(self) -> Mapping[str, Path]:
        listed = enumerate(decode_spec(self.spec, _Names).replicated_jobs)
        return {r.name: ("replicatedJobs", i, "template", "spec", "template") for i, r in listed}

    def reported_jobs(self) -> Iterable[ReportedJobs]:
        return self.status.replicated_jobs_status

    def conditions(self) -> Iterable[Condition]:
        return self.status.conditions

    def ending(self) -> Ending | None:
        for kind, outcome in ((COMPLETED, Outcome.SUCCEEDED), (FAILED, Outcome.FAILED)):
            if found := true_condition(self.status.conditions, kind):
                return Ending(outcome, found.message or found.reason)
        return None
