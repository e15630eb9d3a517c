"""TrainingRuntime and ClusterTrainingRuntime, and the snapshot of one that a TrainJob holds."""

from typing import Annotated, Literal

from msgspec import field

from muster.api.errors import BadField
from muster.api.k8s.crd import OWN_VERSION
from muster.api.k8s.meta import Json, Model, Object
from muster.api.k8s.pod import TemplateMeta
from muster.api.network_topology import NetworkTopology
from muster.api.schema.crd import WHOLE
from muster.api.schema.ignored_fields import unknown_fields
from muster.integrations.interface import Reference
from muster.integrations.jobset.spec import JobSetSpec
from muster.integrations.managed.mpi import ROOTS_KEYS
from muster.integrations.trainer import names
from muster.integrations.trainer.spec import Name, Positive, RuntimeRef

FRAMEWORKS = ("torch", "mpi", "jax", "xgboost", "flux")
# These are about the JobSet object, and a TrainJob that muster runs has none.
_UNUSED = ("suspend", "managedBy", "ttlSecondsAfterFinished")


class EnvTarget(Model):
    job_name: Name
    container_names: tuple[str, ...] = ()


class EnvInjection(Model):
    targets: tuple[EnvTarget, ...] = ()


class TorchPolicy(Model):
    env_injection: EnvInjection = field(default_factory=EnvInjection)


class MPIPolicy(Model):
    num_proc_per_node: Positive = 1
    mpi_implementation: Literal["OpenMPI", ""] = "OpenMPI"
    ssh_auth_mount_path: str = ROOTS_KEYS
    run_launcher_as_node: bool = False


class NoSettings(Model):
    pass


class MLPolicy(Model):
    RULES = (
        (
            " + ".join(f"(has(self.{name}) ? 1 : 0)" for name in FRAMEWORKS) + " <= 1",
            f"set only one of {', '.join(FRAMEWORKS)}",
        ),
    )

    num_nodes: Positive | None = None
    torch: TorchPolicy | None = None
    mpi: MPIPolicy | None = None
    jax: NoSettings | None = None
    xgboost: NoSettings | None = None
    flux: Json | None = None

    @property
    def meets_on_a_port(self) -> bool:
        return bool(self.torch or self.jax or self.xgboost)


class VolcanoPolicy(Model):
    network_topology: NetworkTopology | None = None


class PodGroupPolicy(Model):
    """Every job is a gang, whether or not it has one of these."""

    coscheduling: NoSettings | None = None
    volcano: VolcanoPolicy | None = None


class JobSetTemplate(Model):
    metadata: TemplateMeta = field(default_factory=TemplateMeta)
    # It becomes a `JobSetSpec` once a TrainJob has overridden it, and may be edited until then.
    spec: Json = field(default_factory=dict)


class RuntimeSpec(Model):
    ml_policy: MLPolicy | None = None
    pod_group_policy: PodGroupPolicy | None = None
    template: JobSetTemplate = field(default_factory=JobSetTemplate)

    @property
    def network_topology(self) -> NetworkTopology | None:
        volcano = self.pod_group_policy.volcano if self.pod_group_policy else None
        return volcano.network_topology if volcano else None


class Snapshot(Model):
    """A runtime as it was when a TrainJob first found it."""

    spec: Annotated[RuntimeSpec, WHOLE]
    ignored: tuple[str, ...] = ()
    unreadable: str = ""

    @classmethod
    def of(cls, runtime: Object) -> "Snapshot":
        assert isinstance(runtime, Runtime)
        return cls(runtime.spec, tuple(runtime.ignored_fields()), runtime.unreadable)


class Runtime(Object):
    API_VERSION = f"{names.GROUP}/{names.VERSION}"
    VERSIONS = (names.VERSION, OWN_VERSION)

    spec: RuntimeSpec = field(default_factory=RuntimeSpec)

    def fields_without_effect(self) -> list[str]:
        written = self.spec.template.spec
        unused = [*unknown_fields(JobSetSpec, written), *(n for n in _UNUSED if n in written)]
        return [f"spec.template.spec.{path}" for path in unused]


class TrainingRuntime(Runtime):
    KIND = "TrainingRuntime"
    PLURAL = "trainingruntimes"


class ClusterTrainingRuntime(Runtime):
    KIND = "ClusterTrainingRuntime"
    PLURAL = "clustertrainingruntimes"
    NAMESPACED = False


def reference(ref: RuntimeRef, namespace: str) -> Reference:
    if ref.kind == TrainingRuntime.KIND:
        return Reference(TrainingRuntime, namespace, ref.name)
    return Reference(ClusterTrainingRuntime, "", ref.name)


def spec_in(snapshot: Snapshot | None, named: Reference) -> RuntimeSpec:
    """Raises `BadField`."""
    if snapshot is None:
        raise BadField(
            f"its {named} does not exist; create it, and the job will go on, or submit the job"
            f" again with a name that `kubectl get {named.kind.PLURAL}` lists"
        )
    if snapshot.unreadable:
        raise BadField(f"its {named} is malformed: {snapshot.unreadable}; correct that field")
    return snapshot.spec
