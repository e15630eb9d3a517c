"""TFJob."""

import json
from collections.abc import Callable, Mapping
from typing import Literal

from msgspec import field
from msgspec.structs import replace

from muster.api.k8s.meta import Json
from muster.api.podspec.builder import Draft, variables
from muster.core.lifecycle.policy import Action, Goal, RoleRules
from muster.core.lifecycle.state import Life, Seat
from muster.integrations.kubeflow import policies
from muster.integrations.kubeflow.job import TrainingJob
from muster.integrations.kubeflow.pods import Port
from muster.integrations.kubeflow.spec import WORKER, Cast, ReplicaSpec, ReplicaSpecs, Role, Spec

PS, EVALUATOR = "ps", "evaluator"


class TFSpec(Spec, kw_only=True):
    tf_replica_specs: ReplicaSpecs
    success_policy: Literal["", "AllWorkers"] = ""
    enable_dynamic_worker: bool = False


class TFJob(TrainingJob, kw_only=True):
    KIND = "TFJob"
    PLURAL = "tfjobs"
    CAST = Cast(
        "tfReplicaSpecs",
        ("Chief", "Master", "PS", "Worker", "Evaluator"),
        leaders=("Chief", "Master"),
    )
    RULES = CAST.rules()
    CONTAINER = "tensorflow"
    PORT = Port(2222, "tfjob-port")

    spec: TFSpec = field(default_factory=lambda: TFSpec(tf_replica_specs={}))

    def replica_specs(self) -> Mapping[str, ReplicaSpec]:
        return self.spec.tf_replica_specs

    def coupled(self) -> bool:
        """Parameter servers outlive a worker. Without them, the workers all-reduce."""
        return not (self.count(PS) or self.spec.enable_dynamic_worker)

    def goal(self) -> Goal:
        workers = self.count(WORKER)
        if self.leader() or not workers:
            return super().goal()
        return Goal(workers, WORKER) if self.spec.success_policy else Goal(1, WORKER, first=True)

    def role_rules(self, role: Role) -> RoleRules:
        usual = super().role_rules(role)
        if role.name == EVALUATOR:  # it only reads checkpoints
            return policies.role_rules(role, usual.minimum, Action.RESTART_POD, Action.FAIL)
        if role.name == WORKER and self.spec.enable_dynamic_worker:
            usual = policies.role_rules(role, usual.minimum, Action.RESTART_POD, Action.NOTHING)
        return replace(usual, serves=bool(self.count(PS)))  # with servers, only the leader saves

    def introduce(self, life: Life) -> Callable[[Seat, Draft], None]:
        cluster = {name: self._addresses(role, life) for name, role in self.roles().items()}
        alone = self.size() == 1

        def introduce(seat: Seat, draft: Draft) -> None:
            config: Json = {"cluster": cluster, "task": {"type": seat.role, "index": seat.rank}}
            if self.spec.enable_dynamic_worker:
                config["cluster"] = _sparse(cluster, seat)
            else:
                config["environment"] = "cloud"
            text = None if alone else json.dumps(config, separators=(",", ":"))
            draft.extend_one(self.CONTAINER, "env", variables({"TF_CONFIG": text}))

        return introduce

    def _addresses(self, role: Role, life: Life) -> list[str]:
        suffix = f".{self.metadata.namespace}.svc:{self.port(role.name, life)}"
        return [self.pod_name(Seat(role.name, rank)) + suffix for rank in range(role.replicas)]


def _sparse(cluster: dict[str, list[str]], seat: Seat) -> Json:
    """No pod is told of other workers, so they can come and go."""
    own = cluster[seat.role][seat.rank]
    if seat.role == WORKER:
        return {WORKER: {seat.rank: own}, PS: cluster.get(PS, [])}
    return {WORKER: {}, PS: [own] if seat.role == PS else []}
