"""The spec of a JobSet, with the defaults that JobSet's webhook and the Job API would fill in."""

from typing import Annotated, Literal

from msgspec import Meta, field

from muster.api.k8s.meta import Json, Model
from muster.api.k8s.pod import Template, TemplateMeta
from muster.api.kueue.workload import Count
from muster.api.schema.crd import keyed_by

API_VERSION = "jobset.x-k8s.io/v1alpha2"
CONTROLLER = "jobset.sigs.k8s.io/jobset-controller"  # its name in `managedBy`
DEFAULT_BACKOFF_LIMIT = 6

FailureAction = Literal[
    "FailJobSet",
    "RestartJobSet",
    "RestartJobSetAndIgnoreMaxRestarts",
    "RestartJob",
    "RestartJobAndIgnoreMaxRestarts",
]
FailureReason = Literal[
    "BackoffLimitExceeded",
    "DeadlineExceeded",
    "PodFailurePolicy",
    "FailedIndexes",
    "MaxFailedIndexesExceeded",
]


class EmbeddedMeta(TemplateMeta):
    name: str = ""
    creation_timestamp: str | None = None  # Go's clients write it, as null


class OnExitCodes(Model):
    operator: Literal["In", "NotIn"]
    values: tuple[int, ...]
    container_name: str = ""


class OnPodCondition(Model):
    type: str
    status: str = "True"


class PodFailureRule(Model):
    action: Literal["FailJob", "FailIndex", "Ignore", "Count"]
    on_exit_codes: OnExitCodes | None = None
    on_pod_conditions: tuple[OnPodCondition, ...] = ()


class PodFailurePolicy(Model):
    rules: tuple[PodFailureRule, ...] = ()


class JobSpec(Model):
    template: Template = field(default_factory=Template)
    parallelism: Count | None = None
    completions: Count | None = None
    completion_mode: Literal["Indexed", "NonIndexed"] = "Indexed"
    backoff_limit: Count | None = None
    active_deadline_seconds: Annotated[int, Meta(ge=0)] | None = None
    pod_failure_policy: PodFailurePolicy | None = None
    pod_replacement_policy: str = ""  # a pod is replaced only once it is gone, whatever this says

    @property
    def is_indexed(self) -> bool:
        return self.completion_mode == "Indexed"

    @property
    def shares_work(self) -> bool:
        """Whether its pods take work from a queue, so that the first to succeed found it empty."""
        return self.completions is None and self.parallelism is not None

    @property
    def size(self) -> int:
        """How many pods one Job runs in all."""
        return next(n for n in (self.completions, self.parallelism, 1) if n is not None)

    @property
    def at_once(self) -> int:
        return min(1 if self.parallelism is None else self.parallelism, self.size)

    @property
    def failure_limit(self) -> int:
        return DEFAULT_BACKOFF_LIMIT if self.backoff_limit is None else self.backoff_limit

    @property
    def restart_policy(self) -> str:
        return str(self.template.whole_spec().get("restartPolicy") or "OnFailure")


class JobTemplate(Model):
    metadata: EmbeddedMeta = field(default_factory=EmbeddedMeta)
    spec: JobSpec = field(default_factory=JobSpec)


class DependsOn(Model):
    name: str
    status: Literal["Ready", "Complete"]


class ReplicatedJob(Model):
    name: str
    template: JobTemplate
    replicas: Count = 1
    group_name: str = "default"
    depends_on: Annotated[tuple[DependsOn, ...], Meta(max_length=5)] = ()

    @property
    def job(self) -> JobSpec:
        return self.template.spec


class Network(Model):
    enable_dns_hostnames: bool = field(default=True, name="enableDNSHostnames")
    subdomain: str = ""
    publish_not_ready_addresses: bool = True


class SuccessPolicy(Model):
    operator: Literal["All", "Any"] = "All"
    target_replicated_jobs: tuple[str, ...] = ()


class FailureRule(Model):
    action: FailureAction
    name: str = ""
    on_job_failure_reasons: tuple[FailureReason, ...] = ()
    on_job_failure_message_patterns: tuple[str, ...] = ()
    target_replicated_jobs: tuple[str, ...] = ()


class FailurePolicy(Model):
    max_restarts: Count = 0
    restart_strategy: Literal["Recreate", "BlockingRecreate", "InPlaceRestart"] = "Recreate"
    rules: tuple[FailureRule, ...] = ()


class StartupPolicy(Model):
    startup_policy_order: Literal["AnyOrder", "InOrder"] = "AnyOrder"


class Coordinator(Model):
    replicated_job: str
    job_index: Count = 0
    pod_index: Count = 0


class ClaimTemplate(Model):
    metadata: EmbeddedMeta = field(default_factory=EmbeddedMeta)
    spec: Json = field(default_factory=dict)
    # It is a whole PersistentVolumeClaim, so clients may write these too.
    api_version: str = ""
    kind: str = ""
    status: Json | None = None


class RetentionPolicy(Model):
    when_deleted: Literal["Delete", "Retain"] = "Delete"


class VolumeClaimPolicy(Model):
    templates: Annotated[tuple[ClaimTemplate, ...], Meta(max_length=50)] = ()
    retention_policy: RetentionPolicy = field(default_factory=RetentionPolicy)


class JobSetSpec(Model):
    replicated_jobs: Annotated[tuple[ReplicatedJob, ...], keyed_by("name")] = ()
    network: Network = field(default_factory=Network)
    success_policy: SuccessPolicy = field(default_factory=SuccessPolicy)
    failure_policy: FailurePolicy | None = None
    startup_policy: StartupPolicy = field(default_factory=StartupPolicy)
    suspend: bool = False
    coordinator: Coordinator | None = None
    managed_by: str = ""
    ttl_seconds_after_finished: Count | None = None
    volume_claim_policies: Annotated[tuple[VolumeClaimPolicy, ...], Meta(max_length=50)] = ()

    @property
    def starts_in_order(self) -> bool:
        return self.startup_policy.startup_policy_order == "InOrder"

    @property
    def claim_templates(self) -> list[ClaimTemplate]:
        return [each for policy in self.volume_claim_policies for each in policy.templates]

    @property
    def success_targets(self) -> list[ReplicatedJob]:
        named = self.success_policy.target_replicated_jobs
        return [r for r in self.replicated_jobs if r.replicas and (r.name in named or not named)]

    def replicated_job(self, name: str) -> ReplicatedJob | None:
        return next((each for each in self.replicated_jobs if each.name == name), None)
