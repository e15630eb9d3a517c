"""JAXJob."""

from collections.abc import Callable, Mapping

from msgspec import field

from muster.api.podspec.builder import MAIN, PodSpecBuilder
from muster.core.lifecycle.state import JobState, ReplicaId
from muster.integrations.kubeflow.job import TrainingJob
from muster.integrations.kubeflow.pods import Port
from muster.integrations.kubeflow.spec import WORKER, ReplicaSpec, ReplicaSpecs, RoleSchema, Spec


class JAXSpec(Spec, kw_only=True):
    jax_replica_specs: ReplicaSpecs


class JAXJob(TrainingJob, kw_only=True):
    KIND = "JAXJob"
    PLURAL = "jaxjobs"
    ROLE_SCHEMA = RoleSchema("jaxReplicaSpecs", ("Worker",))
    RULES = ROLE_SCHEMA.rules()
    SCALE = ROLE_SCHEMA.scale()
    CONTAINER = "jax"
    PORT = Port(6666, "jaxjob-port")

    spec: JAXSpec = field(default_factory=lambda: JAXSpec(jax_replica_specs={}))

    def replica_specs(self) -> Mapping[str, ReplicaSpec]:
        return self.spec.jax_replica_specs

    def peer_config(self, state: JobState) -> Callable[[ReplicaId, PodSpecBuilder], None]:
        shared: dict[str, object] = {
            "PYTHONUNBUFFERED": 1,
            "COORDINATOR_ADDRESS": self.pod_name(self.first_replica()),
            "COORDINATOR_PORT": self.port(WORKER, state),
            "NUM_PROCESSES": self.size(),
        }

        def configure(replica: ReplicaId, builder: PodSpecBuilder) -> None:
            builder.set_env(shared | {"PROCESS_ID": replica.rank}, MAIN)

        return configure
