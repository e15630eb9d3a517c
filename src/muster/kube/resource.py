"""Where objects live on the API server."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol
from urllib.parse import quote

Json = dict[str, Any]


class Key(NamedTuple):
    """An object's name. The namespace is empty for a cluster-scoped one."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


@dataclass(frozen=True, slots=True)
class Resource:
    """A collection of objects, such as `Resource("batch/v1", "jobs")`."""

    api_version: str
    plural: str

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        parts = ["/apis" if "/" in self.api_version else "/api", self.api_version]
        if namespace:
            parts += ["namespaces", quote(namespace, safe="")]
        parts += [self.plural, quote(name, safe=""), subresource]
        return "/".join(part for part in parts if part)

    def __str__(self) -> str:
        group = self.api_version.rpartition("/")[0]
        return f"{self.plural}.{group}" if group else self.plural


def namespace_in(path: str) -> str:
    """The namespace that a path from `Resource.path` is in; empty if it is cluster-scoped."""
    return path.partition("/namespaces/")[2].partition("/")[0]


class Kind(Protocol):
    API_VERSION: ClassVar[str]
    PLURAL: ClassVar[str]


def resource_of(model: type[Kind]) -> Resource:
    return Resource(model.API_VERSION, model.PLURAL)


CLAIMS = Resource("v1", "persistentvolumeclaims")
CONFIG_MAPS = Resource("v1", "configmaps")
CRDS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions")
EVENTS = Resource("v1", "events")
LEASES = Resource("coordination.k8s.io/v1", "leases")
NAMESPACES = Resource("v1", "namespaces")
NODES = Resource("v1", "nodes")
PODS = Resource("v1", "pods")
SECRETS = Resource("v1", "secrets")
SERVICES = Resource("v1", "services")
VOLUMES = Resource("v1", "persistentvolumes")
