"""TFJob."""

import json
from collections.abc import Callable, Mapping
from typing import Literal

from msgspec import field
from msgspec.structs import replace

from muster.api.k8s.meta import Json
from muster.api.podspec.builder import PodSpecBuilder, variables
from muster.core.lifecycle.policy import Action, PodThreshold, RolePolicy
from muster.core.lifecycle.state import JobState, ReplicaId
from muster.integrations.kubeflow import policies
from muster.integrations.kubeflow.job import TrainingJob
from muster.integrations.kubeflow.pods import Port
from muster.integrations.kubeflow.spec import (
    WORKER,
    ReplicaSpec,
    ReplicaSpecs,
    Role,
    RoleSchema,
    Spec,
)

PS, EVALUATOR = "ps", "evaluator"


class TFSpec(Spec, kw_only=True):
    tf_replica_specs: ReplicaSpecs
    success_policy: Literal["", "AllWorkers"] = ""
    enable_dynamic_worker: bool = False


class TFJob(TrainingJob, kw_only=True):
    KIND = "TFJob"
    PLURAL = "tfjobs"
    ROLE_SCHEMA = RoleSchema(
        "tfReplicaSpecs",
        ("Chief", "Master", "PS", "Worker", "Evaluator"),
        leaders=("Chief", "Master"),
    )
    RULES = ROLE_SCHEMA.rules()
    CONTAINER = "tensorflow"
    PORT = Port(2222, "tfjob-port")

    spec: TFSpec = field(default_factory=lambda: TFSpec(tf_replica_specs={}))

    def replica_specs(self) -> Mapping[str, ReplicaSpec]:
        return self.spec.tf_replica_specs

    def coupled(self) -> bool:
        """With parameter servers a lost worker can rejoin. Without them, the workers all-reduce."""
        return not (self.count(PS) or self.spec.enable_dynamic_worker)

    def success_threshold(self) -> PodThreshold:
        workers = self.count(WORKER)
        if self.leader() or not workers:
            return super().success_threshold()
        if self.spec.success_policy == "AllWorkers":
            return PodThreshold(workers, WORKER)
        return PodThreshold(1, WORKER, first=True)

    def min_workers(self) -> int | None:
        """Dynamic workers start together. After that, the job runs on with as few as one."""
        stated, may_be_short = super().min_workers(), self.status.muster.started
        return 1 if stated is None and may_be_short and self.spec.enable_dynamic_worker else stated

    def role_policy(self, role: Role) -> RolePolicy:
        usual = super().role_policy(role)
        if role.name == EVALUATOR:  # it only reads checkpoints
            return policies.role_policy(role, usual.minimum, Action.RESTART_POD, Action.FAIL)
        if role.name == WORKER and self.spec.enable_dynamic_worker:
            usual = policies.role_policy(role, usual.minimum, Action.RESTART_POD, Action.NOTHING)
        return replace(usual, serves=bool(self.count(PS)))  # with servers, only the leader saves

    def peer_config(self, state: JobState) -> Callable[[ReplicaId, PodSpecBuilder], None]:
        cluster = {name: self._addresses(role, state) for name, role in self.roles().items()}
        alone = self.size() == 1

        def configure(replica: ReplicaId, builder: PodSpecBuilder) -> None:
            config: Json = {
                "cluster": cluster,
                "task": {"type": replica.role, "index": replica.rank},
            }
            if self.spec.enable_dynamic_worker:
                config["cluster"] = _sparse(cluster, replica)
            else:
                config["environment"] = "cloud"
            text = None if alone else json.dumps(config, separators=(",", ":"))
            builder.extend_one(self.CONTAINER, "env", variables({"TF_CONFIG": text}))

        return configure

    def _addresses(self, role: Role, state: JobState) -> list[str]:
        suffix = f".{self.metadata.namespace}.svc:{self.port(role.name, state)}"
        return [self.pod_name(ReplicaId(role.name, rank)) + suffix for rank in range(role.replicas)]


def _sparse(cluster: dict[str, list[str]], replica: ReplicaId) -> Json:
    """The cluster for dynamic workers. No pod is told of other workers, so they can come and go."""
    own = cluster[replica.role][replica.rank]
    if replica.role == WORKER:
        return {WORKER: {replica.rank: own}, PS: cluster.get(PS, [])}
    return {WORKER: {}, PS: [own] if replica.role == PS else []}
