"""What each set of claims asks of one node's devices, and how many pods that leaves room for."""

from collections import Counter
from collections.abc import Container, Mapping
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

from muster.core.model.resources import ONE, Resources
from muster.core.placement.devices.allocator import Demand, Stock, all_fit, room


class PodDemand(NamedTuple):
    own: Demand
    shared: Mapping[str, Demand] = {}  # by claim; the first pod on the node allocates it for all

    @property
    def reach(self) -> int:
        return reduce(or_, (each.reach for each in self.shared.values()), self.own.reach)


class Demands(dict[str, PodDemand]):
    """By resource. It is never changed once created, so that nodes that are alike can share it."""

    __slots__ = ("_hash",)
    _hash: int

    def __hash__(self) -> int:  # type: ignore[override]
        try:
            return self._hash
        except AttributeError:
            self._hash = hash(frozenset((resource, each.own) for resource, each in self.items()))
            return self._hash

    def changed(self, resource: str, demand: PodDemand | None) -> "Demands":
        others = {name: each for name, each in self.items() if name != resource}
        return Demands(others | ({resource: demand} if demand else {}))

    def pending(self, pods: Mapping[str, int], elsewhere: Container[str] = ()) -> Counter[Demand]:
        """What pods, by resource, ask for together, except for shared claims met `elsewhere`."""
        own, shared = Counter[Demand](), dict[str, Demand]()
        for resource, count in pods.items():
            if demand := self.get(resource):
                own[demand.own] += count
                shared |= demand.shared
        own.update(demand for claim, demand in shared.items() if claim not in elsewhere)
        return own


@lru_cache(maxsize=4096)
def rooms(demands: Demands, stock: Stock, awaited: tuple[tuple[str, int], ...] = ()) -> Resources:
    """How much is left of each resource, beside the pods that await their devices."""
    pods, found = dict(awaited), dict[str, int]()
    pending = tuple(demands.pending(pods).items())
    for resource, demand in demands.items():
        if not demand.shared:
            found[resource] = room(demand.own, stock, pending)
            continue
        with_shared = demands.pending({resource: 0, **pods})
        fits = all_fit(stock, {d: n for d, n in with_shared.items() if d.reach & demand.reach})
        more = room(demand.own, stock, tuple(with_shared.items()))
        found[resource] = more if fits else -pods.get(resource, 0)
    return Resources({resource: count * ONE for resource, count in found.items() if count})
