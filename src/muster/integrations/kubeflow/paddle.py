"""PaddleJob. With a Master it runs parameter servers, and without one it is collective."""

from collections.abc import Callable, Mapping

from msgspec import field
from msgspec.structs import replace

from muster.api.podspec.builder import MAIN, PodSpecBuilder, variables
from muster.core.lifecycle.policy import MOST_PODS, JobPolicy
from muster.core.lifecycle.state import JobState, ReplicaId
from muster.integrations.kubeflow.elastic import ElasticJob, ElasticPolicy
from muster.integrations.kubeflow.pods import Port
from muster.integrations.kubeflow.spec import WORKER, ReplicaSpec, ReplicaSpecs, RoleSchema, Spec

_OWN_ADDRESS = {"name": "POD_IP_DUMMY", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}


class PaddleSpec(Spec, kw_only=True):
    paddle_replica_specs: ReplicaSpecs
    elastic_policy: ElasticPolicy | None = None


class PaddleJob(ElasticJob, kw_only=True):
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

    def elastic_policy(self) -> ElasticPolicy | None:
        return self.spec.elastic_policy

    def rendezvous_role(self) -> str | None:
        return None if self._meets_at_etcd() else self.first_replica().role

    def min_workers(self) -> int | None:
        """Without etcd the launcher waits for every pod, so a smaller gang could not begin."""
        may_be_short = self._meets_at_etcd() or self.status.muster.started
        return super().min_workers() if may_be_short else None

    def read_policy(self) -> JobPolicy:
        """Pods that began without an `elasticPolicy` serve as well with one, so they stay."""
        policy = super().read_policy()
        return policy if self.coupled() else replace(policy, shape=self.status.muster.shape)

    def peer_config(self, state: JobState) -> Callable[[ReplicaId, PodSpecBuilder], None]:
        first, elastic = self.first_replica(), self.spec.elastic_policy
        port, size = self.port(first.role, state), self.size()
        at_etcd: dict[str, object] = {}
        if elastic and self._meets_at_etcd():
            least, most = elastic.bounds(size)
            at_etcd = {"PADDLE_NNODES": f"{least}:{most}", "PADDLE_MASTER": None}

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
                "PADDLE_MAX_RESTART": elastic and elastic.max_restarts,
                **at_etcd,
            }
            builder.extend("env", [_OWN_ADDRESS] * (replica == first) + variables(values), MAIN)

        return configure

    def _meets_at_etcd(self) -> bool:
        """Whether a template gives the launcher an etcd as its master, in any way."""
        return any(b"etcd://" in bytes(each.spec) for each in self._own_templates())
