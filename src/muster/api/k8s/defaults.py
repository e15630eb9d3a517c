"""The built-in kinds that decide what the API server makes of a pod template."""

from msgspec import field

from muster.api.k8s.meta import Model, Object
from muster.api.k8s.quantity import Quantity
from muster.api.k8s.selectors import Toleration


class Namespace(Object):
    API_VERSION = "v1"
    KIND = "Namespace"
    PLURAL = "namespaces"
    NAMESPACED = False


class Limit(Model):
    type: str = ""
    default: dict[str, Quantity] | None = None
    default_request: dict[str, Quantity] | None = None
    min: dict[str, Quantity] | None = None
    max: dict[str, Quantity] | None = None
    max_limit_request_ratio: dict[str, Quantity] | None = None


class LimitRangeSpec(Model):
    limits: tuple[Limit, ...] | None = None


class LimitRange(Object):
    API_VERSION = "v1"
    KIND = "LimitRange"
    PLURAL = "limitranges"

    spec: LimitRangeSpec = field(default_factory=LimitRangeSpec)


class Overhead(Model):
    pod_fixed: dict[str, Quantity] | None = None


class Scheduling(Model):
    node_selector: dict[str, str] | None = None
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Object):
    API_VERSION = "node.k8s.io/v1"
    KIND = "RuntimeClass"
    PLURAL = "runtimeclasses"
    NAMESPACED = False

    overhead: Overhead = field(default_factory=Overhead)
    scheduling: Scheduling = field(default_factory=Scheduling)


class PriorityClass(Object):
    API_VERSION = "scheduling.k8s.io/v1"
    KIND = "PriorityClass"
    PLURAL = "priorityclasses"
    NAMESPACED = False

    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""
