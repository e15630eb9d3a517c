"""PyTorchJob. A script's `env://` reads the plain variables, and torchrun reads the `PET_` ones."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated

from msgspec import Meta, field

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.meta import Json, Model
from muster.api.kueue.workload import Positive
from muster.api.podspec.builder import MAIN, PodSpecBuilder
from muster.core.lifecycle.policy import JobPolicy
from muster.core.lifecycle.state import JobState, ReplicaId
from muster.integrations.kubeflow.autoscaler import autoscaler
from muster.integrations.kubeflow.elastic import ElasticJob, ElasticPolicy
from muster.integrations.kubeflow.pods import Port
from muster.integrations.kubeflow.spec import WORKER, ReplicaSpec, ReplicaSpecs, RoleSchema, Spec
from muster.integrations.managed.job import Dependent, Keys

_NPROC_TWICE = "spec.elasticPolicy.nProcPerNode is an older name for spec.nprocPerNode; keep one"
_NOT_SCALABLE = (
    "spec.elasticPolicy.metrics has no effect, since an autoscaler needs"
    " spec.pytorchReplicaSpecs.Worker.replicas; write that field, in that spelling"
)
_MAX_RESTARTS = 3  # with torchrun's own default of none, all its nodes exit when one is lost
_LOG_AS_MESSAGE = ("terminationMessagePolicy", "FallbackToLogsOnError")


class Option(Model):
    key: str = ""
    value: str = ""


class TorchElasticPolicy(ElasticPolicy):
    rdzv_backend: str = "c10d"
    rdzv_host: str | None = None
    rdzv_port: Annotated[int, Meta(ge=0, le=65535)] | None = None
    rdzv_id: str | None = None
    rdzv_conf: tuple[Option, ...] = ()
    standalone: bool = False
    n_proc_per_node: Positive | None = None
    metrics: tuple[Json, ...] = ()  # those of a HorizontalPodAutoscaler


class PyTorchSpec(Spec, kw_only=True):
    pytorch_replica_specs: ReplicaSpecs
    nproc_per_node: str | None = None
    elastic_policy: TorchElasticPolicy | None = None


class PyTorchJob(ElasticJob, kw_only=True):
    KIND = "PyTorchJob"
    PLURAL = "pytorchjobs"
    ROLE_SCHEMA = RoleSchema("pytorchReplicaSpecs", ("Master", "Worker"), leaders=("Master",))
    RULES = ROLE_SCHEMA.rules()
    SCALE = ROLE_SCHEMA.scale()
    CONTAINER = "pytorch"
    PORT = Port(23456, "pytorchjob-port")
    RESTART_POLICY = "OnFailure"

    spec: PyTorchSpec = field(default_factory=lambda: PyTorchSpec(pytorch_replica_specs={}))

    def replica_specs(self) -> Mapping[str, ReplicaSpec]:
        return self.spec.pytorch_replica_specs

    def elastic_policy(self) -> ElasticPolicy | None:
        return self.spec.elastic_policy

    def rendezvous_role(self) -> str | None:
        if (elastic := self.spec.elastic_policy) is None or elastic.standalone:
            return None
        firsts = {self.pod_name(ReplicaId(role, 0)): role for role in self.roles()}
        return firsts.get(elastic.rdzv_host.partition(".")[0]) if elastic.rdzv_host else WORKER

    def awaited_role(self) -> str | None:
        return "master" if self.leader() else self.rendezvous_role()

    def read_policy(self) -> JobPolicy:
        elastic = self.spec.elastic_policy
        if elastic and elastic.n_proc_per_node and self.spec.nproc_per_node not in (None, "auto"):
            raise BadField(_NPROC_TWICE)
        return super().read_policy()

    def doubts(self) -> list[str]:
        elastic = self.spec.elastic_policy
        is_in_vain = elastic and elastic.metrics and not self._is_scalable()
        return super().doubts() + ([_NOT_SCALABLE] if is_in_vain else [])

    def dependents(self, ssh_keys: Keys) -> list[Dependent]:
        usual, elastic = super().dependents(ssh_keys), self.spec.elastic_policy
        metrics = elastic.metrics if elastic and self._is_scalable() else ()
        if not metrics and self.metadata.generation <= 1:
            return usual
        # The policy's bounds are torchrun's, which counts a Master as one of its nodes.
        bounds = (elastic or ElasticPolicy()).bounds(self.size())
        least, most = (max(bound - self.count("master"), 1) for bound in bounds)
        return [*usual, autoscaler(self, least, most, metrics)]

    def _is_scalable(self) -> bool:
        workers = self.spec.pytorch_replica_specs.get("Worker")
        return workers is not None and workers.replicas is not None

    def peer_config(self, state: JobState) -> Callable[[ReplicaId, PodSpecBuilder], None]:
        elastic, has_master = self.spec.elastic_policy, self.leader() is not None
        shared: dict[str, object] = {
            "PYTHONUNBUFFERED": 1,
            "PET_NPROC_PER_NODE": self.spec.nproc_per_node or "auto",
            **(self._master(state) if has_master else self._port_without_master(state)),
            **(self._rendezvous(elastic, state) if elastic else self._fixed_size(state)),
        }

        def configure(replica: ReplicaId, builder: PodSpecBuilder) -> None:
            rank = replica.rank + (replica.role == WORKER) if has_master else None
            builder.set_env(shared | {"RANK": rank, "PET_NODE_RANK": rank}, MAIN)
            if elastic:
                self._configure_elastic(elastic, replica, builder)
            if self.roles()[replica.role].restart_policy == "ExitCode":  # see `managed.torchrun`
                builder.default_one(self.CONTAINER, *_LOG_AS_MESSAGE)

        return configure

    def _configure_elastic(
        self, elastic: TorchElasticPolicy, replica: ReplicaId, builder: PodSpecBuilder
    ) -> None:
        options = {each.key: each.value for each in elastic.rdzv_conf}
        if replica.rank and self.rendezvous_role() and elastic.rdzv_backend == "c10d":
            # Else a worker that has the host's address, as on one machine, may take its place.
            options.setdefault("is_host", "0")
        conf = ",".join(f"{key}={value}" for key, value in options.items()) or None
        tell = builder.set_env if elastic.rdzv_conf else builder.default_env
        tell({"PET_RDZV_CONF": conf}, MAIN)
        # Rank 0 announces a shared store only once, so a worker that joins later waits for ever.
        builder.default_env({"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": 1}, MAIN)
        if elastic.max_restarts is None:
            builder.default_env({"PET_MAX_RESTARTS": _MAX_RESTARTS}, MAIN)

    def _master(self, state: JobState) -> dict[str, object]:
        each = self.spec.nproc_per_node or ""
        host, port = self.pod_name(ReplicaId("master", 0)), self.port("master", state)
        return {
            **dict.fromkeys(("MASTER_ADDR", "PET_MASTER_ADDR"), host),
            **dict.fromkeys(("MASTER_PORT", "PET_MASTER_PORT"), port),
            "WORLD_SIZE": self.size() * (int(each) if re.fullmatch("[0-9]{1,9}", each) else 1),
        }

    def _port_without_master(self, state: JobState) -> dict[str, object]:
        """Workers with no Master are told no port, unless the job has asked for one."""
        asked = keys.PORT in self.metadata.annotations
        port = self.port(WORKER, state) if asked else None
        return dict.fromkeys(("MASTER_PORT", "PET_MASTER_PORT"), port)

    def _fixed_size(self, state: JobState) -> dict[str, object]:
        """Each attempt has a new rendezvous id, which an agent on a lost node does not know."""
        fence = f"attempt-{state.attempt}" if state.attempt > 1 else None
        return {"PET_NNODES": self.size(), "PET_RDZV_ID": fence}

    def _rendezvous(self, elastic: TorchElasticPolicy, state: JobState) -> dict[str, object]:
        least, most = elastic.bounds(self.count(WORKER))
        host = elastic.rdzv_host or self.pod_name(ReplicaId(WORKER, 0))
        port = self.port(WORKER, state) if elastic.rdzv_port is None else elastic.rdzv_port
        rdzv_id = elastic.rdzv_id
        if state.fenced_in:  # a new id works even where the user has fixed the address
            rdzv_id = f"{rdzv_id or self.metadata.uid}-{state.fenced_in}"
        return {
            "PET_NNODES": f"{least}:{most}",
            "PET_NPROC_PER_NODE": elastic.n_proc_per_node or self.spec.nproc_per_node or "auto",
            "PET_RDZV_ENDPOINT": f"{host}:{port}",
            "PET_RDZV_BACKEND": elastic.rdzv_backend,
            "PET_RDZV_ID": rdzv_id,
            "PET_MAX_RESTARTS": elastic.max_restarts,
            "PET_STANDALONE": 1 if elastic.standalone else None,
        }
