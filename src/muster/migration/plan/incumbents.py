"""The objects by which an incumbent is recognised in a cluster."""

import re

from msgspec import Struct, field

from muster.api.k8s.crd import Definition, is_managed_by_muster
from muster.api.k8s.lease import Lease
from muster.api.k8s.meta import Json, Model, Object, title
from muster.integrations.integration import Incumbent
from muster.integrations.registry import DEFINED_KINDS
from muster.integrations.workload.integration import KUEUE

_OURS = {f"{kind.PLURAL}.{kind.group()}": kind for kind in DEFINED_KINDS}


def model_of(definition: Definition) -> type[Object] | None:
    """None if muster has no such kind, or would leave this CRD in place."""
    kind = _OURS.get(definition.metadata.name)
    return kind if kind and definition.defines(kind) else None


def image_pattern(images: str) -> str:
    """With any registry, and any tag or digest."""
    return rf"(.*/)?({images})([:@][^/]*)?"


def is_image_of(images: str, image: str) -> bool:
    return bool(re.fullmatch(image_pattern(images), image))


class _DeploymentSpec(Model):
    replicas: int = 1
    template: Json = field(default_factory=dict)


class Deployment(Object):
    API_VERSION = "apps/v1"
    KIND = "Deployment"
    PLURAL = "deployments"

    spec: _DeploymentSpec = field(default_factory=_DeploymentSpec)

    def runs(self, pattern: str) -> bool:
        containers = self.spec.template["spec"]["containers"]
        return any(is_image_of(pattern, each.get("image", "")) for each in containers)

    def flag(self, name: str) -> list[str]:
        """Every value that its containers are given for this flag."""
        containers = self.spec.template["spec"]["containers"]
        words = (word for c in containers for word in (*c.get("command", ()), *c.get("args", ())))
        return re.findall(rf"--{name}[= ](\S+)", " ".join(words))

    @property
    def pod_selector(self) -> str:
        labels = self.spec.template["metadata"]["labels"]
        return ",".join(f"{key}={value}" for key, value in labels.items())


class _Webhook(Model):
    name: str


class Webhooks(Object):
    API_VERSION = "admissionregistration.k8s.io/v1"
    NAMESPACED = False

    webhooks: tuple[_Webhook, ...] = ()


class MutatingWebhooks(Webhooks):
    KIND = "MutatingWebhookConfiguration"
    PLURAL = "mutatingwebhookconfigurations"


class ValidatingWebhooks(Webhooks):
    KIND = "ValidatingWebhookConfiguration"
    PLURAL = "validatingwebhookconfigurations"


class _ServiceSpec(Model):
    group: str = ""
    service: Json | None = None  # None if the API server itself serves the group


class ApiService(Object):
    API_VERSION = "apiregistration.k8s.io/v1"
    KIND = "APIService"
    PLURAL = "apiservices"
    NAMESPACED = False

    spec: _ServiceSpec = field(default_factory=_ServiceSpec)

    @property
    def is_ours(self) -> bool:
        return is_managed_by_muster(self.metadata.labels)


SIGNS: tuple[type[Object], ...] = (
    Definition,
    Deployment,
    MutatingWebhooks,
    ValidatingWebhooks,
    ApiService,
    Lease,
)


class Presence(Struct, frozen=True):
    """What a cluster has of one incumbent. It is false if none of that would fight muster."""

    incumbent: Incumbent
    definitions: list[Definition]  # that muster would replace
    other_definitions: list[Definition]
    controllers: list[Deployment]  # running or not
    hooks: list[Webhooks | ApiService]  # what the API server would go on calling
    stray_leases: list[Lease]  # held by a controller that is no known Deployment

    def __bool__(self) -> bool:
        return bool(self.signs())

    def signs(self) -> list[str]:
        running = (each for each in self.controllers if each.spec.replicas)
        crds = ", ".join(each.metadata.name for each in self.definitions)
        others: list[Object] = [*running, *self.hooks, *self.stray_leases]
        return [*([f"the CRDs {crds}"] if crds else []), *map(title, others)]


def presence(incumbent: Incumbent, objects: list[Object], now: float) -> Presence:
    found = Presence(incumbent, [], [], [], [], [])
    for each in objects:
        name = each.metadata.name
        match each:
            case Definition() if incumbent.has(each.spec.group) and not each.is_ours:
                (found.definitions if model_of(each) else found.other_definitions).append(each)
            case Deployment() if each.runs(incumbent.images):
                found.controllers.append(each)
            case Webhooks() if any(re.fullmatch(incumbent.webhooks, w.name) for w in each.webhooks):
                found.hooks.append(each)
            case ApiService() if each.spec.service and incumbent is KUEUE:
                if incumbent.has(each.spec.group) and not each.is_ours:
                    found.hooks.append(each)
            case Lease() if each.is_held(now) and re.fullmatch(incumbent.leases, name):
                found.stray_leases.append(each)
    if found.controllers:
        found.stray_leases.clear()
    return found
