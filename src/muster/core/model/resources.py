"""Amounts of resources, as whole numbers of thousandths, so that arithmetic is exact."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

ONE = 1000
PODS = "pods"
# Begins the name of a resource that stands for a pod's ResourceClaims. No real one is spelled so.
# A digest follows, and after a space, the claims in words.
CLAIMS = "(claims)/"


class Resources(dict[str, int]):
    """How much of each resource. It is never changed once created. Absent means zero."""

    __slots__ = ("_hash",)
    _hash: int

    def __missing__(self, resource: str) -> int:
        return 0

    def __hash__(self) -> int:  # type: ignore[override]
        try:
            return self._hash
        except AttributeError:
            self._hash = hash(frozenset(self.items()))
            return self._hash

    def __add__(self, other: Mapping[str, int]) -> "Resources":
        result = Resources(self)
        for name, amount in other.items():
            result[name] = self.get(name, 0) + amount
        return result

    def __mul__(self, times: int) -> "Resources":
        return Resources({name: amount * times for name, amount in self.items()})

    def at_least(self, other: Mapping[str, int]) -> "Resources":
        return Resources(self | {name: max(self[name], amount) for name, amount in other.items()})


def total(parts: Iterable[Resources]) -> Resources:
    return sum(parts, Resources())


class FlavorResource(NamedTuple):
    """What quota is counted in: one resource of one flavor."""

    flavor: str
    resource: str


Usage = Mapping[FlavorResource, int]

_DECIMAL = [(1000**power, suffix) for power, suffix in enumerate("kMGTPE", 1)][::-1]
_BINARY = [(1024**power, f"{suffix}i") for power, suffix in enumerate("KMGTPE", 1)][::-1]


def is_in_bytes(resource: str) -> bool:
    return resource.endswith(("memory", "storage")) or resource.startswith("hugepages-")


def format_quantity(resource: str, amount: int) -> str:
    """An amount as Kubernetes writes it: `1500m`, `10k`, `4Gi`."""
    if amount % ONE:
        return f"{amount}m"
    whole = amount // ONE
    spellings = [
        f"{whole // size}{suffix}"
        for size, suffix in (_BINARY if is_in_bytes(resource) else []) + _DECIMAL
        if whole and whole % size == 0
    ]
    return min(spellings, key=len, default=str(whole))


def describe(resource: str, amount: int) -> str:
    if resource.startswith(CLAIMS):
        times = "" if amount == ONE else f"{amount // ONE} times "
        return times + resource.partition(" ")[2]
    return f"{format_quantity(resource, amount)} {resource}"
