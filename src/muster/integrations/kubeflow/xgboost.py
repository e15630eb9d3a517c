"""XGBoostJob, which also runs LightGBM."""

from collections.abc import Callable, Mapping

from msgspec import field

from muster.api.podspec.builder import MAIN, Draft
from muster.core.lifecycle.state import Life, Seat
from muster.integrations.kubeflow.job import TrainingJob
from muster.integrations.kubeflow.pods import Port
from muster.integrations.kubeflow.spec import WORKER, Cast, ReplicaSpec, ReplicaSpecs, Spec


class XGBoostSpec(Spec, kw_only=True):
    xgb_replica_specs: ReplicaSpecs


class XGBoostJob(TrainingJob, kw_only=True):
    KIND = "XGBoostJob"
    PLURAL = "xgboostjobs"
    CAST = Cast("xgbReplicaSpecs", ("Master", "Worker"), leaders=("Master",), leader_pods=(1, 1))
    RULES = CAST.rules()
    CONTAINER = "xgboost"
    PORT = Port(9999, "xgboostjob-port")

    spec: XGBoostSpec = field(default_factory=lambda: XGBoostSpec(xgb_replica_specs={}))

    def replica_specs(self) -> Mapping[str, ReplicaSpec]:
        return self.spec.xgb_replica_specs

    def introduce(self, life: Life) -> Callable[[Seat, Draft], None]:
        workers = [self.pod_name(Seat(WORKER, rank)) for rank in range(self.count(WORKER))]
        shared: dict[str, object] = {
            "PYTHONUNBUFFERED": 1,
            "MASTER_ADDR": self.pod_name(self.first_seat()),
            "MASTER_PORT": self.port("master", life),
            "WORLD_SIZE": self.size(),
            "WORKER_PORT": self.port(WORKER, life) if workers else None,
            "WORKER_ADDRS": ",".join(workers) or None,
        }

        def introduce(seat: Seat, draft: Draft) -> None:
            rank = seat.rank + (seat.role == WORKER)
            draft.set_env(shared | {"RANK": rank}, MAIN)

        return introduce
