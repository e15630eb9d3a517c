"""The schema of Volcano's Queue."""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, field

from muster.api.k8s.conditions import Condition
from muster.api.k8s.meta import Column, Json, Model, Object
from muster.api.k8s.quantity import Quantity, parse_all
from muster.api.schema import crd
from muster.core.model import resources as core
from muster.core.model.device_charge import IMPLICIT_PREFIX
from muster.integrations.volcano.names import DEFAULT_QUEUE, ROOT_QUEUE

Resources = Annotated[
    dict[str, Annotated[Quantity, crd.schema(maxLength=64)]], Meta(max_length=128)
]
State = Literal["Open", "Closing", "Closed", "Unknown"]
BUILT_IN_QUEUES = (ROOT_QUEUE, DEFAULT_QUEUE)
_OF_CLASS = "deviceclass/"  # followed by a DeviceClass's name, it is a number of its devices
# The resources that the CRD's rules compare with `capability`. Kubernetes 1.30 estimates the cost
# of parsing a quantity as if it could be megabytes long, so its budget allows only a few. For any
# other resource, a queue that asks for more than its capability gets its capability.
_COMPARED = ["cpu", "memory", "pods", "nvidia.com/gpu", "amd.com/gpu", "huawei.com/Ascend910"]


def _within_capability(path: str) -> tuple[str, str]:
    rule = (
        f"!has(self.capability) || !self.?{path}.hasValue() || {_COMPARED}.all(r,"
        f" !(r in self.{path}) || !(r in self.capability)"
        f" || !quantity(string(self.{path}[r]))"
        ".isGreaterThan(quantity(string(self.capability[r]))))"
    )
    return rule, f"{path} is above capability; lower it, or raise capability"


class Amounts(NamedTuple):
    guarantee: core.Resources = core.Resources()
    deserved: core.Resources = core.Resources()
    capability: core.Resources = core.Resources()  # a resource that is not listed has no limit


class Guarantee(Model):
    resource: Resources = field(default_factory=dict)


class QueueSpec(Model):
    RULES = (_within_capability("deserved"), _within_capability("guarantee.resource"))

    weight: Annotated[int, Meta(ge=1, le=65535)] = 1
    capability: Resources = field(default_factory=dict)
    deserved: Resources = field(default_factory=dict)
    guarantee: Guarantee = field(default_factory=Guarantee)
    reclaimable: bool = True
    parent: Annotated[str, Meta(max_length=253)] = ""
    dequeue_strategy: Literal["traverse", "fifo"] = "traverse"

    @property
    def resource_names(self) -> list[str]:
        return sorted({*self.capability, *self.deserved, *self.guarantee.resource})

    def charged_as(self, device_resources: Mapping[str, str]) -> dict[str, str]:
        """The quota resource of each DeviceClass that it names."""
        named = (r.removeprefix(_OF_CLASS) for r in self.resource_names if r.startswith(_OF_CLASS))
        return {name: device_resources.get(name, IMPLICIT_PREFIX + name) for name in named}

    def amounts(self, device_resources: Mapping[str, str]) -> Amounts:
        """By quota resource. Names that stand for the same one add up. Raises `BadField`."""
        names = {_OF_CLASS + each: r for each, r in self.charged_as(device_resources).items()}

        def read(written: Mapping[str, Quantity], path: str) -> core.Resources:
            parsed = parse_all(written, f"spec.{path}").items()
            return core.total(core.Resources({names.get(r, r): n}) for r, n in parsed)

        return Amounts(
            read(self.guarantee.resource, "guarantee.resource"),
            read(self.deserved, "deserved"),
            read(self.capability, "capability"),
        )


class MusterStatus(Model):
    closed_by: str = ""  # the closed ancestor, if the queue is closed only because of it
    last_order: str = ""  # the UID of the last Command that was carried out
    device_resources: dict[str, str] = field(default_factory=dict)  # as `QueueSpec.charged_as`


class QueueStatus(Model, omit_defaults=False):
    state: State = "Open"
    allocated: dict[str, Quantity] = field(default_factory=dict)
    pending: int = 0
    inqueue: int = 0
    running: int = 0
    conditions: tuple[Condition, ...] = ()
    muster: MusterStatus = field(default_factory=MusterStatus)


class Queue(Object):
    API_VERSION = "scheduling.volcano.sh/v1beta1"
    KIND = "Queue"
    PLURAL = "queues"
    NAMESPACED = False
    VERSIONS = ("v1beta1",)
    SHORT_NAMES = ("q", "queue-v1beta1")
    COLUMNS = (
        Column("Parent", ".spec.parent"),
        Column("State", ".status.state"),
        Column("Weight", ".spec.weight", "integer"),
        Column("Pending", ".status.pending", "integer"),
        Column("Running", ".status.running", "integer"),
        Column("Age", ".metadata.creationTimestamp", "date"),
        Column("Message", ".status.conditions[?(@.type=='Active')].message", wide=True),
    )
    RULES = (
        (
            f"self.?spec.?parent.orValue('') in ['', '{ROOT_QUEUE}']"
            f" || !(self.metadata.name in [self.spec.parent, '{ROOT_QUEUE}'])",
            "a Queue cannot be its own parent, and root has none; change spec.parent",
        ),
    )

    spec: QueueSpec = field(default_factory=QueueSpec)
    status: QueueStatus = field(default_factory=QueueStatus)

    @property
    def parent(self) -> str:
        return "" if self.metadata.name == ROOT_QUEUE else self.spec.parent or ROOT_QUEUE

    @property
    def closed(self) -> bool:
        """Whether the queue itself was closed, and not just an ancestor."""
        return self.status.state in ("Closing", "Closed") and not self.status.muster.closed_by

    def fields_without_effect(self) -> list[str]:
        notes = sorted(key for key in self.metadata.annotations if "volcano.sh/" in key)
        devices = [name for name in self.spec.resource_names if f".{_OF_CLASS}" in name]
        return [*(f"the annotation {n}" for n in notes), *(f"the resource {d}" for d in devices)]


def built_in_queue(name: str) -> Json:
    return {
        "apiVersion": Queue.API_VERSION,
        "kind": Queue.KIND,
        "metadata": {"name": name},
        "spec": {} if name == ROOT_QUEUE else {"parent": ROOT_QUEUE},
    }
