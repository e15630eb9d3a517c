"""The cluster's claims, volumes and classes, and what follows from them for one claim."""

from collections.abc import Hashable
from typing import TypeVar

import msgspec
from msgspec import Struct

from muster.api.k8s.meta import Object, seconds
from muster.api.k8s.storage import ClaimSpec, StorageClass, Volume, VolumeClaim
from muster.api.volumes import topology
from muster.api.volumes.topology import ANYWHERE, Terms

# What a reading depended on, or what a change bears on: a kind, and a name within that kind.
Key = tuple[type[Object], Hashable]
_DEFAULT_CLASS: Key = (StorageClass, None)
REMEMBERED_SPECS = 1024

_K = TypeVar("_K")
_V = TypeVar("_V")


class Access(Struct, frozen=True):
    """From where a claim can be used."""

    nodes: Terms = ANYWHERE
    problem: str = ""  # why no pod can use it yet, and the remedy
    exclusive: bool = False  # it is ReadWriteOncePod
    # For a claim that is bound when its first pod is scheduled:
    unbound: bool = False
    provisioned: bool = False  # its class makes volumes, so it does not depend on which are free
    domain: frozenset[str] = frozenset()  # the node labels that later pods must share with that one
    selected_node: str = ""  # that pod's node, if it has been chosen


class Storage:
    def __init__(self) -> None:
        self._claims: dict[tuple[str, str], VolumeClaim] = {}
        self._volumes: dict[str, Volume] = {}
        self._classes: dict[str, StorageClass] = {}
        self._available: dict[str, dict[str, Volume]] = {}  # those of no claim, by class and name
        self._kept_for: dict[tuple[str, str], Volume] = {}  # the others, by their claim
        self._choices: dict[tuple[str, bytes], Terms] = {}  # by class and claim spec

    def update(self, old: Object | None, new: Object | None) -> set[Key]:
        """Take in a change to a claim, a volume or a class. Returns what it bears on."""
        changed = set[Key]()
        for stored, present in ((old, False), (new, True)):
            if isinstance(stored, VolumeClaim):
                name = stored.metadata.namespace, stored.metadata.name
                _put(self._claims, name, stored, present)
                changed.add((VolumeClaim, name))
            elif isinstance(stored, Volume):
                changed |= self._put_volume(stored, present)
            elif isinstance(stored, StorageClass):
                _put(self._classes, stored.metadata.name, stored, present)
                self._choices.clear()
                changed |= {(StorageClass, stored.metadata.name), _DEFAULT_CLASS}
        return changed

    def _put_volume(self, volume: Volume, present: bool) -> set[Key]:
        name, claim = volume.metadata.name, volume.spec.claim_ref
        _put(self._volumes, name, volume, present)
        if volume.metadata.deleting or volume.status.phase in ("Released", "Failed"):
            return {(Volume, name)}
        if claim:
            _put(self._kept_for, (claim.namespace, claim.name), volume, present)
            return {(Volume, name), (VolumeClaim, (claim.namespace, claim.name))}
        _put(self._available.setdefault(volume.class_name, {}), name, volume, present)
        self._choices.clear()
        return {(Volume, name), (StorageClass, volume.class_name)}

    def of_claim(self, namespace: str, name: str, read: set[Key]) -> Access | None:
        """None if there is no such claim. All that the answer depends on is added to `read`."""
        read.add((VolumeClaim, (namespace, name)))
        if (claim := self._claims.get((namespace, name))) is None:
            return None
        if claim.spec.volume_name:
            access = self._bound(claim, read)
        else:
            access = self._unbound(claim, claim.class_name or "", read)
        if claim.metadata.deleting:
            return Access(access.nodes, "is being deleted; create it again once it is gone")
        return access

    def of_new_claim(self, claim: VolumeClaim, read: set[Key]) -> Access:
        """For a claim that is yet to be created, and so to get the default class."""
        if claim.spec.volume_name:
            return self._bound(claim, read)
        if (name := claim.class_name) is None:
            read.add(_DEFAULT_CLASS)
            defaults = (each.metadata for each in self._classes.values() if each.is_default)
            newest = ((-seconds(meta.creation_timestamp), meta.name) for meta in defaults)
            _, name = min(newest, default=(0, ""))
        return self._unbound(claim, name, read)

    def _bound(self, claim: VolumeClaim, read: set[Key]) -> Access:
        name, problem = claim.spec.volume_name, ""
        read.add((Volume, name))
        volume = self._volumes.get(name)
        if claim.status.phase == "Lost":
            problem = f"has lost its volume {name}; restore that, or create the claim again"
        elif claim.status.phase != "Bound" or volume is None:
            problem = f"is not bound to its volume {name}; see the claim's events"
        nodes = topology.of_volume(volume) if volume else ANYWHERE
        return Access(nodes, problem, _is_exclusive(claim.spec))

    def _unbound(self, claim: VolumeClaim, class_name: str, read: set[Key]) -> Access:
        read.add((StorageClass, class_name))
        found, exclusive = self._classes.get(class_name), _is_exclusive(claim.spec)
        if class_name and found is None:
            problem = f"is not bound, and its StorageClass {class_name} does not exist; create that"
            return Access(problem=problem, exclusive=exclusive)
        if found is None or not found.waits_for_consumer:
            return Access(problem="is not bound; see the claim's events", exclusive=exclusive)
        kept = self._kept_for.get((claim.metadata.namespace, claim.metadata.name))
        nodes = topology.of_volume(kept) if kept else self._choices_for(claim.spec, found)
        if not nodes:
            problem = f"suits no free volume of StorageClass {class_name}; add one, or ask for less"
            return Access(problem=problem, exclusive=exclusive)
        domain = topology.keys_of(nodes) or {topology.ZONE}
        # A volume that is provisioned for many writers is a file system that every zone can mount.
        if kept or (found.provisions and "ReadWriteMany" in claim.spec.access_modes):
            domain = set()
        return Access(
            nodes,
            exclusive=exclusive,
            unbound=True,
            provisioned=found.provisions,
            domain=frozenset(domain),
            selected_node=claim.selected_node,
        )

    def _choices_for(self, spec: ClaimSpec, storage_class: StorageClass) -> Terms:
        """The nodes that have a free volume for such a claim, or can be provisioned one."""
        key = storage_class.metadata.name, msgspec.json.encode(spec)
        if key not in self._choices:
            if len(self._choices) == REMEMBERED_SPECS:
                self._choices.clear()
            free = (each for each in self._available.get(key[0], {}).values() if each.suits(spec))
            terms = [topology.of_class(storage_class), *map(topology.of_volume, free)]
            self._choices[key] = topology.either(terms)
        return self._choices[key]


def _is_exclusive(spec: ClaimSpec) -> bool:
    return "ReadWriteOncePod" in spec.access_modes


def _put(items: dict[_K, _V], key: _K, value: _V, present: bool) -> None:
    if present:
        items[key] = value
    elif items.get(key) is value:
        del items[key]
