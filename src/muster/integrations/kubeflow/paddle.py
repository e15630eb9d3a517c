"""PaddleJob. With a Master it runs parameter servers, and without one it is collective."""

from collections.abc import Callable, Mapping

from msgspec import field

from muster.api.podspec.builder import MAIN, PodSpecBuilder, variables
from muster.core.lifecycle.policy import MOST_PODS
from muster.core.lifecycle.state import JobState, ReplicaId
from muster.integrations.kubeflow.job import TrainingJob
from muster.integrations.kubeflow.pods import Port
from muster.integrations.kubeflow.spec import WORKER, ReplicaSpec, ReplicaSpecs, RoleSchema, Spec

_OWN_ADDRESS = {"name": "POD_IP_DUMMY", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}


class PaddleSpec(Spec, kw_only=True):
    paddle_replica_specs: ReplicaSpecs


class PaddleJob(TrainingJob, kw_only=True):
    KIND = "PaddleJob"
    PLURAL = "paddlejobs"
    ROLE_SCHEMA = RoleSchema(
        "paddleReplicaSpecs", ("Master", "Worker"), leaders=("Master",), leader_pods=(0, MOST_PODS)
    )
    RULES = ROLE_SCHEMA.rules()
    SCALE = ROLE_SCHEMA.scale()
    CONTAINER = "paddle"
    PORT = Port(36543, "master")
    RESTART_POLICY = "OnFailure"

    spec: PaddleSpec = field(default_factory=lambda: PaddleSpec(paddle_replica_specs={}))

    def replica_specs(self) -> Mapping[str, ReplicaSpec]:
        return self.spec.paddle_replica_specs

    def peer_config(self, state: JobState) -> Callable[[ReplicaId, PodSpecBuilder], None]:
        first = self.first_replica()
        port, size = self.port(first.role, state), self.size()

        def configure(replica: ReplicaId, builder: PodSpecBuilder) -> None:
            # The coordinator must be given its own IP address, since its name does not resolve yet.
            host = f"$({_OWN_ADDRESS['name']})" if replica == first else self.pod_name(first)
            count_variable = "PADDLE_TRAINER_NUM" if replica.role == WORKER else "PADDLE_SERVER_NUM"
            values: dict[str, object] = {
                "PYTHONUNBUFFERED": 1,
                "PADDLE_JOB_ID": self.metadata.name,
                "PADDLE_NNODES": size,
                "PADDLE_MASTER": f"{host}:{port}",
                count_variable: None if first.role == WORKER else 1,
            }
            builder.extend("env", [_OWN_ADDRESS] * (replica == first) + variables(values), MAIN)

        return configure
