"""The RayJob. KubeRay creates a RayCluster for it, and submits the job once that is ready."""

import contextlib
from collections.abc import Collection, Mapping

import msgspec
from msgspec import field

from muster.api.errors import BadField, abridged
from muster.api.k8s.memo import per_version
from muster.api.k8s.meta import Json, Model
from muster.api.k8s.patch import Patch, conditional
from muster.api.k8s.pod import Template
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import PodSet
from muster.api.podspec.canonical import canonical
from muster.core.model.causes import Cause
from muster.core.model.gang import Counts
from muster.core.workload.info import Outcome
from muster.core.workload.observed import DuePods, JobInfo
from muster.integrations.ray import spec as ray
from muster.integrations.ray.cluster import RayKind
from muster.integrations.suspended.job import Ending, Path, SuspendedJob, decode_spec
from muster.integrations.suspended.marks import markable

MUST_SHUT_DOWN = (
    "KubeRay can hold a RayJob in a queue only if its cluster ends with it; set"
    " spec.shutdownAfterJobFinishes: true"
)
_SUBMITTER_FIELD = "submitterPodTemplate"
_CLUSTER = "{spec}.rayClusterSpec"
_NO_JOB_ID = "stopped-by-muster"
_BY_JOB, _BY_SIDECAR = "K8sJobMode", "SidecarMode"
_TIMED_OUT = ("DeadlineExceeded", "PreRunningDeadlineExceeded")


class RayJobSpec(Model):
    ray_cluster_spec: ray.ClusterSpec | None = None
    submitter_pod_template: Template | None = None
    submission_mode: str = _BY_JOB
    shutdown_after_job_finishes: bool = False
    active_deadline_seconds: int | None = None

    @property
    def cluster(self) -> ray.ClusterSpec:
        if self.ray_cluster_spec is None:
            raise BadField("it has no spec.rayClusterSpec; add one, or a spec.clusterSelector")
        return self.ray_cluster_spec

    def default_submitter(self) -> Json:
        return {"spec": {"containers": [self.cluster.submitter()], "restartPolicy": "Never"}}


class RayJobStatus(Model):
    job_deployment_status: str = ""
    job_status: str = ""
    reason: str = ""
    message: str = ""
    ray_cluster_status: ray.ClusterStatus = field(default_factory=ray.ClusterStatus)


class RayJob(RayKind, kw_only=True):
    KIND = "RayJob"
    PLURAL = "rayjobs"
    EXEMPT = "{spec}.?clusterSelector.orValue({{}}).size() > 0"
    TEMPLATES = (
        f"(has({_CLUSTER}) ? {ray.TEMPLATES.format(spec=_CLUSTER)} : [])"
        f" + ({{spec}}.?submissionMode.orValue('{_BY_JOB}') == '{_BY_JOB}'"
        f" ? [{{spec}}.?{_SUBMITTER_FIELD}.orValue({{{{}}}})] : [])"
    )

    status: RayJobStatus = field(default_factory=RayJobStatus)

    def queue_name(self) -> str:
        """A job for a cluster that exists needs no quota of its own, and cannot be suspended."""
        return "" if self.spec.get("clusterSelector") else super().queue_name()

    def fields_without_effect(self) -> list[str]:
        return [kueue.QUEUE] if self.queue_label() and self.spec.get("clusterSelector") else []

    def template_paths(self) -> Mapping[str, Path]:
        spec = decode_spec(self.spec, RayJobSpec)
        paths = {role: ("rayClusterSpec", *p) for role, p in spec.cluster.template_paths().items()}
        has_submitter = spec.submission_mode == _BY_JOB
        return paths | ({ray.SUBMITTER: (_SUBMITTER_FIELD,)} if has_submitter else {})

    @per_version
    def pod_sets(self) -> tuple[PodSet, ...]:
        if self.spec.get("clusterSelector"):
            return ()
        spec = self.read_spec(RayJobSpec)
        pod_sets = list(spec.cluster.pod_sets(with_submitter=spec.submission_mode == _BY_SIDECAR))
        if not spec.shutdown_after_job_finishes:
            raise BadField(MUST_SHUT_DOWN)
        if spec.submission_mode == _BY_JOB:
            own = spec.submitter_pod_template or decode_spec(spec.default_submitter(), Template)
            pod_sets.append(PodSet(own, ray.SUBMITTER, 1))
        return markable(pod_sets)

    @per_version
    def cluster_spec(self) -> ray.ClusterSpec:
        return self.read_spec(RayJobSpec).cluster

    def marked(self, labels: Mapping[str, str]) -> Json:
        """KubeRay's own submitter would have no gate, so the job gets it as a template."""
        spec = self.spec
        with contextlib.suppress(BadField):
            if ray.SUBMITTER in self.template_paths() and not spec.get(_SUBMITTER_FIELD):
                spec = spec | {_SUBMITTER_FIELD: decode_spec(spec, RayJobSpec).default_submitter()}
        return SuspendedJob.marked(msgspec.structs.replace(self, spec=spec), labels)

    def unmarked(self, labels: Collection[str]) -> Json:
        spec = super().unmarked(labels)
        with contextlib.suppress(BadField):
            default = decode_spec(spec, RayJobSpec).default_submitter()
            if canonical(spec.get(_SUBMITTER_FIELD)) == canonical(default):
                del spec[_SUBMITTER_FIELD]
        if spec.get("jobId") == _NO_JOB_ID:
            del spec["jobId"]
        return spec

    def stop(self, now: float) -> Patch:
        """KubeRay ignores `suspend` while an interactive job waits for its ID."""
        lacks_id = self.spec.get("submissionMode") == "InteractiveMode" and not self.spec.get(
            "jobId"
        )
        spec = {"suspend": True} | ({"jobId": _NO_JOB_ID} if lacks_id else {})
        return conditional(self, {"spec": spec})

    @classmethod
    def suspension(cls) -> Json:
        """Only the webhook suspends a RayJob, since KubeRay would fail some that are suspended."""
        return {}

    def stated_time(self) -> float | None:
        return self.read_spec(RayJobSpec).active_deadline_seconds

    def is_elastic(self) -> bool:
        with contextlib.suppress(BadField):
            if self.read_spec(RayJobSpec).cluster.enable_in_tree_autoscaling:
                return True
        return self.asks_to_be_elastic()

    def has_independent_pods(self) -> bool:
        """Only a job that expects its workers to come and go is sure to outlast one."""
        return self.is_elastic()

    def needs(self) -> Counts:
        """An elastic job's size is in its RayCluster by now. Its charge follows its pods."""
        needs = dict(super().needs())
        if self.is_elastic() and self.is_ready() and not self.is_suspended:
            groups = self.read_spec(RayJobSpec).cluster.worker_group_specs
            needs |= {group.role: group.pods(0) for group in groups}
        return needs

    def pods_due(self) -> DuePods:
        """The submitter comes only once the cluster is ready."""
        count = sum(count for role, count in self.needs().items() if role != ray.SUBMITTER)
        return DuePods(count, count)

    def progress(self) -> JobInfo:
        """Its cluster stays for `ttlSecondsAfterFinished`."""
        return msgspec.structs.replace(super().progress(), leaves_pods=True)

    def is_ready(self) -> bool:
        status = self.status
        is_submitted = status.job_deployment_status in ("Running", "Waiting")
        is_starting = status.job_deployment_status == "Initializing"
        return is_submitted or (is_starting and status.ray_cluster_status.is_ready)

    def create_refusal(self) -> str:
        return self.status.ray_cluster_status.create_refusal

    def has_stopped(self) -> bool:
        return self.status.job_deployment_status in ("", "Suspended") or bool(self.ending())

    def ending(self) -> Ending | None:
        """KubeRay never takes up again a job that it has found invalid."""
        status = self.status
        if status.job_deployment_status not in ("Complete", "Failed", "ValidationFailed"):
            return None
        text = abridged(status.message or status.reason or status.job_status)
        if (status.job_deployment_status, status.job_status) == ("Complete", "SUCCEEDED"):
            return Ending(Outcome.SUCCEEDED, text)
        return Ending(
            Outcome.FAILED, text, Cause.TIMED_OUT if status.reason in _TIMED_OUT else None
        )
