"""Label selectors, taints, tolerations and claims for devices: where a pod may run."""

import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum

from msgspec import Struct
from msgspec.structs import replace

from muster.core.model.device_selector import DeviceSelector

Labels = Mapping[str, str]
# Stands for a node's name among its labels. No real label can be spelled so.
NODE_NAME = "(name)"
HOSTNAME = "kubernetes.io/hostname"
SOFT_TAINT = "PreferNoSchedule"


class Operator(Enum):
    IN = "In"
    NOT_IN = "NotIn"
    EXISTS = "Exists"
    DOES_NOT_EXIST = "DoesNotExist"
    GREATER = "Gt"
    LESS = "Lt"


class Requirement(Struct, frozen=True):
    key: str
    operator: Operator
    values: frozenset[str] = frozenset()

    def matches(self, labels: Labels) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case Operator.IN:
                return value in self.values
            case Operator.NOT_IN:
                return value not in self.values
            case Operator.EXISTS:
                return value is not None
            case Operator.DOES_NOT_EXIST:
                return value is None
            case Operator.GREATER | Operator.LESS:
                numbers = [value or "", *self.values]
                if len(numbers) != 2 or not all(re.fullmatch(r"[-+]?\d{1,19}", n) for n in numbers):
                    return False
                ours, bound = map(int, numbers)
                return ours > bound if self.operator is Operator.GREATER else ours < bound


class Selector(Struct, frozen=True):
    """Matches when all of its requirements do, so the empty one matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Labels) -> "Selector":
        pairs = sorted(labels.items())
        return cls(tuple(Requirement(k, Operator.IN, frozenset([v])) for k, v in pairs))

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(self.requirements + other.requirements)

    def matches(self, labels: Labels) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)

    def could_match(self, labels: Labels) -> bool:
        """Whether something with these labels, and any others, might match."""
        return all(r.matches(labels) for r in self.requirements if r.key in labels)


class Taint(Struct, frozen=True):
    key: str
    value: str = ""
    effect: str = "NoSchedule"

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


class Toleration(Struct, frozen=True):
    key: str = ""  # empty for every key
    value: str | None = None  # None for every value
    effect: str = ""  # empty for every effect
    seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.key in ("", taint.key)
            and self.value in (None, taint.value)
            and self.effect in ("", taint.effect)
        )


def untolerated_taint(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> Taint | None:
    """The first taint that keeps away a pod with these tolerations."""
    for taint in taints:
        if taint.effect != SOFT_TAINT and not any(t.tolerates(taint) for t in tolerations):
            return taint
    return None


class HostPort(Struct, frozen=True):
    number: int
    protocol: str = "TCP"
    address: str = ""  # empty for every address

    def clashes(self, other: "HostPort") -> bool:
        same = (self.number, self.protocol) == (other.number, other.protocol)
        return same and (self.address == other.address or "" in (self.address, other.address))


class PodTerm(Struct, frozen=True, cache_hash=True):
    """A pod affinity term: which pods it selects, and the node label of its topology domain."""

    selector: Selector
    topology_key: str
    namespaces: frozenset[str] = frozenset()
    namespace_selector: Selector | None = None
    # Its `matchLabelKeys` (In) and `mismatchLabelKeys` (NotIn) that are not yet in the selector.
    own_keys: tuple[tuple[str, Operator], ...] = ()

    def matches(self, namespace: str, namespace_labels: Labels, labels: Labels) -> bool:
        selected = self.namespace_selector and self.namespace_selector.matches(namespace_labels)
        return bool(selected or namespace in self.namespaces) and self.selector.matches(labels)

    @property
    def label_keys(self) -> set[str]:
        """The pod labels that it reads."""
        return {each.key for each in self.selector.requirements} | {k for k, _ in self.own_keys}

    def for_pod(self, labels: Labels) -> "PodTerm":
        """The term of a pod that has these labels."""
        known = tuple(
            Requirement(key, operator, frozenset([labels[key]]))
            for key, operator in self.own_keys
            if key in labels
        )
        unknown = tuple(each for each in self.own_keys if each[0] not in labels)
        return replace(self, selector=self.selector & Selector(known), own_keys=unknown)


class Spread(Struct, frozen=True):
    """A topology spread constraint with `whenUnsatisfiable: DoNotSchedule`."""

    term: PodTerm
    max_skew: int = 1
    min_domains: int = 1
    # The pod's own node selector and affinity. None for `nodeAffinityPolicy: Ignore`.
    node_terms: tuple[Selector, ...] | None = (Selector(),)
    honors_taints: bool = False

    def __str__(self) -> str:
        domains = f", minDomains {self.min_domains}" if self.min_domains > 1 else ""
        return f"topology spread over {self.term.topology_key} (maxSkew {self.max_skew}{domains})"


class DeviceFilter(Struct, frozen=True, cache_hash=True):
    """Which devices will do for a request."""

    device_class: str
    selectors: tuple[DeviceSelector, ...] = ()  # the class's, and then the request's own
    tolerations: tuple[Toleration, ...] = ()


class DeviceRequest(Struct, frozen=True):
    """A request's `exactly`, or one choice of its `firstAvailable`."""

    filter: DeviceFilter
    count: int | None = 1  # None for `allocationMode: All`
    constraints: tuple[int, ...] = ()  # the claim's `match_attributes` that bind it, by position
    admin_access: bool = False  # it may use devices that are allocated, and takes none

    def __str__(self) -> str:
        devices = "1 device" if self.count == 1 else f"{self.count or 'all'} devices"
        return f"{devices} of class {self.filter.device_class}"


class DeviceClaim(Struct, frozen=True, cache_hash=True):
    """A ResourceClaim that a pod has, or will get from a template."""

    requests: tuple[tuple[DeviceRequest, ...], ...]  # for each request, its choices in order
    match_attributes: tuple[str, ...] = ()  # the attribute of each `matchAttribute` constraint
    shared: str = ""  # `namespace/name` of a claim that is named directly, so that pods share it


DeviceClaims = tuple[DeviceClaim, ...]  # of one pod


class Constraints(Struct, frozen=True, cache_hash=True):
    """What a pod demands of its node, and what it prefers."""

    node_terms: tuple[Selector, ...] = (Selector(),)  # the node must match one of them
    tolerations: tuple[Toleration, ...] = ()
    ports: tuple[HostPort, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    opaque: bool = False  # it has constraints that only kube-scheduler can check
    # The volume claims that an existing pod uses, or that a new one must be the only user of.
    claims: frozenset[str] = frozenset()
    tied_by: tuple[str, ...] = ()  # the volume claims that have narrowed `node_terms`
    # The node labels in which it must agree with the other pods that share its unbound claims.
    same_domain: frozenset[str] = frozenset()
    spread: tuple[Spread, ...] = ()
    # Each with its weight, which is negative for pods that it would rather keep away from.
    preferred_nodes: tuple[tuple[Selector, int], ...] = ()
    preferred_pods: tuple[tuple[PodTerm, int], ...] = ()
    devices: DeviceClaims = ()  # for a pod that is yet to get them
    gpu_flavor: str = ""  # the only flavor from which it takes GPUs

    @property
    def depends_on_pods(self) -> bool:
        """Whether other pods can keep it off a node by more than the room that they take."""
        return bool(self.ports or self.affinity or self.anti_affinity or self.spread)

    def required_terms(self) -> Iterator[PodTerm]:
        yield from self.affinity + self.anti_affinity
        yield from (each.term for each in self.spread)

    def pod_terms(self) -> Iterator[PodTerm]:
        yield from self.required_terms()
        yield from (term for term, _ in self.preferred_pods)

    def for_pod(self, labels: Labels) -> "Constraints":
        """The constraints of a pod that has these labels."""
        if not any(term.own_keys for term in self.pod_terms()):
            return self
        return replace(
            self,
            affinity=tuple(term.for_pod(labels) for term in self.affinity),
            anti_affinity=tuple(term.for_pod(labels) for term in self.anti_affinity),
            spread=tuple(replace(each, term=each.term.for_pod(labels)) for each in self.spread),
            preferred_pods=tuple((term.for_pod(labels), n) for term, n in self.preferred_pods),
        )
