"""The parts of a Pod that the nodes read and write."""

from typing import Any

import msgspec

from muster.kube.resource import Json, Key

GPU = "nvidia.com/gpu"  # what NVIDIA's device plugin advertises; these nodes play its part


class _Model(msgspec.Struct, rename="camel", frozen=True, omit_defaults=True):
    pass


class Meta(_Model, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = "0"
    generation: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[Json] = []
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None  # set exactly when it is being deleted


class VolumeMount(_Model, frozen=True):
    name: str
    mount_path: str
    sub_path: str = ""
    sub_path_expr: str = ""
    read_only: bool = False


class Container(_Model, frozen=True):
    name: str
    image: str = ""
    command: list[str] = []
    args: list[str] = []
    working_dir: str = ""
    env: list[Json] = []
    env_from: list[Json] = []
    resources: Json = {}
    volume_mounts: list[VolumeMount] = []
    restart_policy: str = ""
    termination_message_policy: str = ""
    stdin: bool = False
    stdin_once: bool = False
    tty: bool = False
    # Read only to say that they are not acted on:
    lifecycle: Any = None
    liveness_probe: Any = None
    readiness_probe: Any = None
    startup_probe: Any = None
    security_context: Any = None

    @property
    def is_sidecar(self) -> bool:
        return self.restart_policy == "Always"

    @property
    def gpus(self) -> int:
        return int(quantity(self.resources.get("limits", {}).get(GPU, "0")))


class Spec(_Model, frozen=True):
    containers: list[Container] = []
    init_containers: list[Container] = []
    volumes: list[Json] = []
    node_name: str = ""
    hostname: str = ""
    subdomain: str = ""
    host_aliases: list[Json] = []
    service_account_name: str = "default"
    restart_policy: str = "Always"
    termination_grace_period_seconds: int = 30
    active_deadline_seconds: int | None = None
    security_context: Any = None
    readiness_gates: Any = None


class ContainerStatus(_Model, frozen=True):
    name: str
    state: Json = {}
    last_state: Json = {}
    restart_count: int = 0


class Status(_Model, frozen=True):
    phase: str = "Pending"
    start_time: str = ""
    conditions: list[Json] = []
    container_statuses: list[ContainerStatus] = []
    init_container_statuses: list[ContainerStatus] = []


class Pod(_Model, frozen=True):
    metadata: Meta
    spec: Spec
    status: Status = Status()

    @property
    def key(self) -> Key:
        return Key(self.metadata.namespace, self.metadata.name)

    @property
    def hostname(self) -> str:
        return self.spec.hostname or self.metadata.name[:63].rstrip("-.")

    @property
    def all_containers(self) -> list[Container]:
        return [*self.spec.init_containers, *self.spec.containers]

    @property
    def ended(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")


class Service(_Model, frozen=True):
    metadata: Meta


class Source(_Model, frozen=True):
    """A ConfigMap or a Secret, which is watched only to learn that it has changed."""

    metadata: Meta


class PodRejected(Exception):
    """The local cluster cannot run the pod, so the pod fails."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Missing(Exception):
    """Something that the pod needs does not exist yet, so it waits."""


_SUFFIXES = {"n": 1e-9, "u": 1e-6, "m": 1e-3}
_SUFFIXES |= {letter: 1000.0**power for power, letter in enumerate("kMGTPE", 1)}
_SUFFIXES |= {f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTPE", 1)}


def quantity(text: str) -> float:
    """The value of a quantity that the API server has accepted."""
    number = text.rstrip("numkKMGTPEi")
    return float(number) * _SUFFIXES.get(text[len(number) :], 1)
