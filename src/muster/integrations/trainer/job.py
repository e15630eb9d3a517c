"""A TrainJob under muster's own CRD, whose pods muster creates."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar, Self

import msgspec
from msgspec import field
from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s.crd import OWN_VERSION
from muster.api.k8s.memo import per_version
from muster.api.k8s.meta import Column, Json, Meta, Object
from muster.api.k8s.patch import Patch, conditional
from muster.api.k8s.pod import Template
from muster.api.kueue import grants
from muster.api.kueue.workload import PodSet
from muster.api.network_topology import NetworkTopology
from muster.core.lifecycle.policy import Action, JobPolicy, Rule, Trigger
from muster.core.lifecycle.state import JobState, ReplicaId
from muster.core.model.queues import ANY_DEFAULT
from muster.integrations.interface import Reference
from muster.integrations.jobset.base import ReplicatedJobs
from muster.integrations.jobset.spec import JobSetSpec
from muster.integrations.jobset.status import job_counts
from muster.integrations.managed import fencing
from muster.integrations.managed.job import Dependent, Keys
from muster.integrations.trainer import frameworks, job_set, mpi, names, runtime, status
from muster.integrations.trainer.frameworks import PodPatches, Training
from muster.integrations.trainer.merge import merged
from muster.integrations.trainer.runtime import MLPolicy, Runtime, RuntimeSpec, Snapshot
from muster.integrations.trainer.spec import RuntimeRef, TrainJobSpec
from muster.integrations.trainer.status import TrainJobStatus

_RESTART_ALL = Rule(Action.RESTART_JOB, frozenset({Trigger.DISRUPTED}))
_REPORTS_PROGRESS = ("update_trainjob_status", "KUBEFLOW_TRAINER_SERVER_")


class TrainJob(ReplicatedJobs, kw_only=True):
    API_VERSION = Runtime.API_VERSION
    VERSIONS = (names.VERSION, OWN_VERSION)
    KIND = "TrainJob"
    PLURAL = "trainjobs"
    CONTROLLER = names.CONTROLLER
    PORT: ClassVar[int] = 29500
    COLUMNS = (
        Column("State", ".status.conditions[-1:].type"),
        Column("Phase", ".status.muster.phase"),
        Column("Age", ".metadata.creationTimestamp", "date"),
        Column("Runtime", ".spec.runtimeRef.name", wide=True),
    )

    spec: TrainJobSpec = field(default_factory=lambda: TrainJobSpec(RuntimeRef("")))
    status: TrainJobStatus = field(default_factory=TrainJobStatus)

    def unresolved(self) -> Reference | None:
        """One that names no runtime has nothing to wait for, and fails."""
        is_waiting = self.spec.runtime_ref.name and not self.status.runtime
        return self._reference() if is_waiting else None

    def resolved(self, source: Object) -> Self:
        return replace(self, status=replace(self.status, runtime=Snapshot.of(source)))

    def resolve(self, source: Object, now: float) -> Patch:
        """Its first status goes along, so that the snapshot costs no write."""
        resolved = self.resolved(source)
        first = resolved.with_state(self.state(), now).body["status"]
        snapshot = msgspec.to_builtins(resolved.status.runtime)
        return conditional(self, {"status": first | {"runtime": snapshot}}, "status")

    def queue_name(self) -> str:
        annotations = self._job_set_metadata()[1]
        annotated = grants.volcano_queue(self.metadata.annotations, annotations)
        return self.queue_label() or annotated or ANY_DEFAULT

    def fields_without_effect(self) -> list[str]:
        labels, annotations = self._job_set_metadata()
        used = (names.JOBSET_ANNOTATIONS, grants.VOLCANO_QUEUE_ANNOTATION)
        on_job_set = sorted({*labels, *(key for key in annotations if not key.startswith(used))})
        unused = [f"{key} in the JobSet's template.metadata" for key in on_job_set]
        if snapshot := self.status.runtime:
            unused += (f"{path} of its {self._reference()}" for path in snapshot.ignored)
        words = (*(self.spec.trainer.command or ()), *(self.spec.trainer.args or ()))
        if any(sign in word for word in words for sign in _REPORTS_PROGRESS):
            unused.append("its reports of progress (status.trainerStatus)")
        return [*super().fields_without_effect(), *unused]

    @per_version
    def jobset_spec(self) -> JobSetSpec:
        if not self.spec.runtime_ref.name:
            raise BadField("spec.runtimeRef.name is missing; name a runtime")
        return job_set.job_set(self.spec, self._runtime())

    def read_policy(self) -> JobPolicy:
        """The nodes of one framework form one group, which a lost node cannot rejoin."""
        policy = replace(
            super().read_policy(), time_limit=self.spec.active_deadline_seconds, keep_for=None
        )
        if not (patches := self._pod_patches(JobState())):
            return policy
        frameworks.check_variables(self.spec.trainer, patches)
        roles = (
            replace(role, rules=(_RESTART_ALL, *role.rules)) if role.name in patches else role
            for role in policy.roles
        )
        return replace(policy, roles=tuple(roles), coupled=True)

    def templates(self) -> Mapping[str, Template]:
        """The port is declared, so that two jobs on the host's network keep off each other's."""
        templates = dict(super().templates())
        if self._ml_policy().meets_on_a_port:
            role = frameworks.require_trainer(self.jobset_spec()).name
            templates[role] = frameworks.with_port(templates[role], self._first_port())
        return templates

    def network_topology(self, pod_sets: Iterable[PodSet]) -> NetworkTopology | None:
        return self._runtime().network_topology or super().network_topology(pod_sets)

    def pod_builder(self, state: JobState) -> Callable[[ReplicaId], Json]:
        plain, patches = super().pod_builder(state), self._pod_patches(state)
        return lambda replica: merged(plain(replica), {"spec": patches.get(replica.role)})

    def dependents(self, ssh_keys: Keys) -> list[Dependent]:
        usual, state = super().dependents(ssh_keys), self.state()
        if policy := self._ml_policy().mpi:
            return usual + mpi.dependents(policy, self._training(state), ssh_keys, state.fenced_in)
        return usual

    def render(self, state: JobState, now: float) -> TrainJobStatus:
        rendered = replace(
            self.status,
            conditions=status.conditions(self.status, state, now, paused=self.paused()),
            suspended_for_queue=self._suspended_for_queue(),
        )
        with contextlib.suppress(BadField):
            self.policy()  # which bounds the number of Jobs
            counts = job_counts(self.jobset_spec(), state)
            return replace(rendered, jobs_status=counts)
        return rendered

    def is_outdated(self, now: float) -> bool:
        """`suspend` can change the status without changing the job state."""
        return self.render(self.state(), now) != self.status

    def _reference(self) -> Reference:
        return runtime.reference(self.spec.runtime_ref, self.metadata.namespace)

    def _runtime(self) -> RuntimeSpec:
        return runtime.spec_in(self.status.runtime, self._reference())

    def _ml_policy(self) -> MLPolicy:
        return self._runtime().ml_policy or MLPolicy()

    def _job_set_metadata(self) -> tuple[dict[str, str], dict[str, str]]:
        snapshot = self.status.runtime
        return job_set.metadata(self.spec, snapshot.spec if snapshot else RuntimeSpec())

    def _pod_patches(self, state: JobState) -> PodPatches:
        policy = self._ml_policy()
        if policy.flux is not None:
            raise BadField(
                "muster does not do its runtime's mlPolicy.flux; use a runtime with mlPolicy.mpi"
            )
        if policy.mpi:
            return mpi.pod_patches(policy.mpi, self._training(state))
        if policy.meets_on_a_port:
            return frameworks.pod_patches(policy, self._training(state))
        return {}

    def _first_port(self) -> int:
        return fencing.stated_port(self.metadata.annotations) or self.PORT

    def _training(self, state: JobState) -> Training:
        """The port moves at a restart, if a rank on a lost node may still call it."""
        spec = self.jobset_spec()
        templates = [each.job.template for each in spec.replicated_jobs]
        port = fencing.moved_port(self._first_port(), state.left_pod_in, templates)
        nodes = frameworks.require_trainer(spec)
        job = (self.metadata.name, self.spec, self._runtime(), spec)
        return Training(*job, nodes, port, state.claimed_gpus)


def plain_job(source: Runtime) -> TrainJob:
    """A TrainJob that overrides nothing, by which a runtime can be checked."""
    spec = TrainJobSpec(RuntimeRef(source.metadata.name))
    return TrainJob(metadata=Meta("job"), spec=spec).resolved(source)
