"""XGBoostJob, which also runs LightGBM."""

from collections.abc import Callable, Mapping

from msgspec import field

from muster.api.podspec.builder import MAIN, PodSpecBuilder
from muster.core.lifecycle.state import JobState, ReplicaId
from muster.integrations.kubeflow.job import TrainingJob
from muster.integrations.kubeflow.pods import Port
from muster.integrations.kubeflow.spec import WORKER, ReplicaSpec, ReplicaSpecs, RoleSchema, Spec


class XGBoostSpec(Spec, kw_only=True):
    xgb_replica_specs: ReplicaSpecs


class XGBoostJob(TrainingJob, kw_only=True):
    KIND = "XGBoostJob"
    PLURAL = "xgboostjobs"
    ROLE_SCHEMA = RoleSchema(
        "xgbReplicaSpecs", ("Master", "Worker"), leaders=("Master",), leader_pods=(1, 1)
    )
    RULES = ROLE_SCHEMA.rules()
    CONTAINER = "xgboost"
    PORT = Port(9999, "xgboostjob-port")

    spec: XGBoostSpec = field(default_factory=lambda: XGBoostSpec(xgb_replica_specs={}))

    def replica_specs(self) -> Mapping[str, ReplicaSpec]:
        return self.spec.xgb_replica_specs

    def awaited_role(self) -> str | None:
        """A worker gives up on the tracker within seconds."""
        return "master"

    def peer_config(self, state: JobState) -> Callable[[ReplicaId, PodSpecBuilder], None]:
        workers = [self.pod_name(ReplicaId(WORKER, rank)) for rank in range(self.count(WORKER))]
        shared: dict[str, object] = {
            "PYTHONUNBUFFERED": 1,
            "MASTER_ADDR": self.pod_name(self.first_replica()),
            "MASTER_PORT": self.port("master", state),
            "WORLD_SIZE": self.size(),
            "WORKER_PORT": self.port(WORKER, state) if workers else None,
            "WORKER_ADDRS": ",".join(workers) or None,
        }

        def configure(replica: ReplicaId, builder: PodSpecBuilder) -> None:
            rank = replica.rank + (replica.role == WORKER)
            builder.set_env(shared | {"RANK": rank}, MAIN)

        return configure
