"""The schema of a TrainJob's spec."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, field

from muster.api.k8s.meta import Json, Model
from muster.api.k8s.pod import TemplateMeta
from muster.api.k8s.quantity import Quantity
from muster.api.schema.crd import keyed_by
from muster.integrations.trainer import names

Positive = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Name = Annotated[str, Meta(min_length=1, max_length=253)]
Items = tuple[Json, ...] | None


class RuntimeRef(Model):
    RULES = (("self == oldSelf", "runtimeRef cannot be changed; submit another TrainJob"),)

    name: Name
    api_group: Literal["trainer.kubeflow.org"] = "trainer.kubeflow.org"
    kind: Literal["ClusterTrainingRuntime", "TrainingRuntime"] = "ClusterTrainingRuntime"


class Resources(Model):
    requests: dict[str, Quantity] | None = None
    limits: dict[str, Quantity] | None = None
    claims: Items = None


class Trainer(Model):
    image: str | None = None
    command: tuple[str, ...] | None = None
    args: tuple[str, ...] | None = None
    env: Items = None
    num_nodes: Positive | None = None
    num_proc_per_node: Positive | None = None
    resources_per_node: Resources | None = None


class SecretRef(Model):
    name: Name


class Initializer(Model):
    storage_uri: str | None = None
    env: Items = None
    secret_ref: SecretRef | None = None


class Initializers(Model):
    dataset: Initializer | None = None
    model: Initializer | None = None


# From here to `RuntimePatch`, each class has those fields of a JobSet that a patch may set.


class ContainerPatch(Model):
    name: Name
    env: Items = None
    volume_mounts: Items = None
    security_context: Json | None = None


class PodSpecPatch(Model):
    service_account_name: str | None = None
    volumes: Items = None
    init_containers: tuple[ContainerPatch, ...] = ()
    containers: tuple[ContainerPatch, ...] = ()
    image_pull_secrets: Items = None
    security_context: Json | None = None
    node_selector: dict[str, str] | None = None
    affinity: Json | None = None
    tolerations: Items = None
    scheduling_gates: Items = None
    termination_grace_period_seconds: int | None = None


class PodPatch(Model):
    metadata: TemplateMeta = field(default_factory=TemplateMeta)
    spec: PodSpecPatch = field(default_factory=PodSpecPatch)


class JobSpecPatch(Model):
    template: PodPatch = field(default_factory=PodPatch)


class JobPatch(Model):
    metadata: TemplateMeta = field(default_factory=TemplateMeta)
    spec: JobSpecPatch = field(default_factory=JobSpecPatch)


class ReplicatedJobPatch(Model):
    name: Name
    template: JobPatch = field(default_factory=JobPatch)


class JobSetSpecPatch(Model):
    replicated_jobs: Annotated[tuple[ReplicatedJobPatch, ...], Meta(max_length=100)] = ()


class JobSetPatch(Model):
    metadata: TemplateMeta = field(default_factory=TemplateMeta)
    spec: JobSetSpecPatch = field(default_factory=JobSetSpecPatch)


class RuntimeSpecPatch(Model):
    template: JobSetPatch = field(default_factory=JobSetPatch)


class RuntimePatch(Model):
    manager: Name
    time: datetime | None = None
    training_runtime_spec: RuntimeSpecPatch = field(default_factory=RuntimeSpecPatch)


class TrainJobSpec(Model):
    runtime_ref: RuntimeRef
    trainer: Trainer = field(default_factory=Trainer)
    initializer: Initializers = field(default_factory=Initializers)
    runtime_patches: Annotated[
        tuple[RuntimePatch, ...], Meta(max_length=16), keyed_by("manager")
    ] = ()
    suspend: bool = False
    active_deadline_seconds: Positive | None = None
    managed_by: str = names.CONTROLLER
