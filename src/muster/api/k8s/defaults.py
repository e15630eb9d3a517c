"""The built-in kinds that decide what the API server makes of a pod template."""

from muster.api.k8s.meta import Object


class Namespace(Object):
    API_VERSION = "v1"
    KIND = "Namespace"
    PLURAL = "namespaces"
    NAMESPACED = False


class LimitRange(Object):
    API_VERSION = "v1"
    KIND = "LimitRange"
    PLURAL = "limitranges"


class RuntimeClass(Object):
    API_VERSION = "node.k8s.io/v1"
    KIND = "RuntimeClass"
    PLURAL = "runtimeclasses"
    NAMESPACED = False


class PriorityClass(Object):
    API_VERSION = "scheduling.k8s.io/v1"
    KIND = "PriorityClass"
    PLURAL = "priorityclasses"
    NAMESPACED = False

    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""
