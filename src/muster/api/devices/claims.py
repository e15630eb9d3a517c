"""The cluster's ResourceClaims, their templates and classes, and which of them a pod has."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct

from muster.api.k8s.devices import (
    Allocation,
    ClaimSpec,
    DeviceClass,
    ExactRequest,
    ResourceClaim,
    ResourceClaimTemplate,
)
from muster.api.k8s.meta import Object, seconds
from muster.api.k8s.pod import Pod, PodClaim, PodSpec
from muster.core import reasons
from muster.core.model.device_charge import IMPLICIT_PREFIX
from muster.core.model.wait_reason import WaitReason

# What a reading depended on, or what a change bears on: a kind, and a name within that kind.
Key = tuple[type[Object], Hashable]
ANY_CLASS: Key = (DeviceClass, None)
_MISSING = "does not exist; create it, or correct its name in the job"


class Claim(Struct, frozen=True):
    """A ResourceClaim that a pod has, or will get from a template."""

    spec: ClaimSpec
    shared: str = ""  # its name, if the pod names it directly
    allocation: Allocation | None = None

    @property
    def choices(self) -> Iterator[ExactRequest]:
        return (choice for request in self.spec.devices.requests for choice in request.choices)


class PodClaims(Struct, frozen=True):
    claims: tuple[Claim, ...] = ()
    missing: WaitReason | None = None  # an object that somebody has to create
    unmade: str = ""  # a template from which Kubernetes has yet to make this pod's claim

    @property
    def problem(self) -> WaitReason | None:
        """Why no such pod can be scheduled yet."""
        return self.missing or (reasons.unmade_claim(self.unmade) if self.unmade else None)


class Claims:
    def __init__(self, mappings: Mapping[str, str], objects: Iterable[Object] = ()) -> None:
        """`mappings` has the quota resource of each class that the settings name."""
        self.classes: dict[str, DeviceClass] = {}
        self.most_for_one_node: Mapping[str, int] = {}  # devices, by quota resource
        self._mappings = mappings
        self._claims: dict[tuple[str, str], ResourceClaim] = {}
        self._templates: dict[tuple[str, str], ResourceClaimTemplate] = {}
        self.extended_resources: dict[str, str] = {}  # the class behind each extended resource
        for each in objects:
            self.update(None, each)

    def update(self, old: Object | None, new: Object | None) -> None:
        for stored, present in ((old, False), (new, True)):
            if isinstance(stored, ResourceClaim | ResourceClaimTemplate):
                held = self._claims if isinstance(stored, ResourceClaim) else self._templates
                _put(held, (stored.metadata.namespace, stored.metadata.name), stored, present)
            elif isinstance(stored, DeviceClass):
                _put(self.classes, stored.metadata.name, stored, present)
                self.extended_resources = _by_resource(self.classes.values())

    def class_behind(self, resource: str) -> str:
        """The class from which kube-scheduler would allocate an extended resource, if any."""
        return self.extended_resources.get(resource, "")

    def resource_of(self, device_class: str) -> str:
        """The quota resource that pays for the devices of a class."""
        found = self.classes.get(device_class)
        extended = found.spec.extended_resource_name if found else ""
        return self._mappings.get(device_class) or extended or IMPLICIT_PREFIX + device_class

    def resources(self) -> dict[str, str]:
        """`resource_of` each class that exists or is mapped."""
        return {name: self.resource_of(name) for name in (*self._mappings, *self.classes)}

    def of_pod(self, namespace: str, spec: PodSpec, read: set[Key]) -> PodClaims:
        """For a pod that is yet to be created. What the answer depends on is added to `read`."""
        return self._joined([self._named(namespace, each, read) for each in spec.resource_claims])

    def of_existing(self, pod: Pod, read: set[Key]) -> PodClaims:
        """Its claims are what they are, whatever has become of their templates.

        Once it is bound, it also keeps a shared claim that is being deleted.
        """
        namespace = pod.metadata.namespace
        made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
        found, unmade = list[Claim | WaitReason](), ""
        for entry in pod.spec.resource_claims:
            shared = entry.resource_claim_name
            if claim := self._claims.get((namespace, made.get(entry.name, ""))):
                found.append(Claim(claim.spec, "", claim.status.allocation))
            elif pod.spec.node_name and (claim := self._claims.get((namespace, shared))):
                found.append(Claim(claim.spec, shared, claim.status.allocation))
            else:
                found.append(self._named(namespace, entry, read))
                unmade = unmade or entry.resource_claim_template_name
        return self._joined(found, unmade)

    def _named(self, namespace: str, entry: PodClaim, read: set[Key]) -> Claim | WaitReason:
        if name := entry.resource_claim_template_name:
            read.add((ResourceClaimTemplate, (namespace, name)))
            if template := self._templates.get((namespace, name)):
                return Claim(template.spec.spec)
            return reasons.device_object(ResourceClaimTemplate.KIND, name, _MISSING)
        name = entry.resource_claim_name
        read.add((ResourceClaim, (namespace, name)))
        claim = self._claims.get((namespace, name))
        if claim and not claim.metadata.deleting:
            return Claim(claim.spec, name, claim.status.allocation)
        problem = "is being deleted; create it again once it is gone" if claim else _MISSING
        return reasons.device_object(ResourceClaim.KIND, name, problem)

    def _joined(self, found: list[Claim | WaitReason], unmade: str = "") -> PodClaims:
        claims = tuple(each for each in found if isinstance(each, Claim))
        problems = [each for each in found if isinstance(each, WaitReason)]
        unallocated = (each for each in claims if not each.allocation)
        for name in (choice.device_class_name for each in unallocated for choice in each.choices):
            if name not in self.classes:
                problem = "does not exist; install its driver, or correct its name in the claim"
                problems.append(reasons.device_object(DeviceClass.KIND, name, problem))
        return PodClaims(claims, next(iter(problems), None), unmade)


def key_of(stored: Object) -> Key:
    """What a change to a claim, a template or a class bears on."""
    meta = stored.metadata
    return (type(stored), (meta.namespace, meta.name)) if stored.NAMESPACED else ANY_CLASS


def _by_resource(classes: Iterable[DeviceClass]) -> dict[str, str]:
    """Of two classes for one extended resource, the newer counts, and then the first by name."""
    found: dict[str, str] = {}
    for each in sorted(
        classes, key=lambda c: (-seconds(c.metadata.creation_timestamp), c.metadata.name)
    ):
        found[IMPLICIT_PREFIX + each.metadata.name] = each.metadata.name
        if resource := each.spec.extended_resource_name:
            found.setdefault(resource, each.metadata.name)
    return found


def _put(items: dict[Any, Any], key: Hashable, value: Object, present: bool) -> None:
    if present:
        items[key] = value
    else:
        items.pop(key, None)
