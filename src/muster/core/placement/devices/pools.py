"""Putting ResourceSlices together into pools, and finding those that a node can use."""

from collections import Counter
from collections.abc import Mapping, Sequence

from muster.core.model.constraints import Labels
from muster.core.model.devices import Device, DeviceSlice

PoolId = tuple[str, str]  # driver and name


class Pool:
    """The slices of a pool's latest generation."""

    def __init__(self, slices: Sequence[DeviceSlice]) -> None:
        self.id: PoolId = slices[0].driver, slices[0].pool
        generation = max(each.generation for each in slices)
        latest = [each for each in slices if each.generation == generation]
        self.devices = [device for each in latest for device in each.devices]
        self.counters = {key: n for each in latest for key, n in each.counters.items()}
        self.local: dict[str, list[Device]] = {}  # by node
        for device in self.devices:
            self.local.setdefault(device.node, []).append(device)
        self.attached = self.local.pop("", [])  # over a network, so to any number of nodes
        self.node_terms = {term for device in self.attached for term in device.node_terms}
        # Nothing is allocated from a pool that is incomplete or invalid.
        self.is_usable = (
            len(latest) == latest[0].slices_in_pool
            and max(Counter(device.id for device in self.devices).values(), default=1) == 1
            and all(device.consumes.keys() <= self.counters.keys() for device in self.devices)
        )

    def attaches_to(self, labels: Labels) -> bool:
        return any(term.matches(labels) for term in self.node_terms)

    def devices_for(self, node: str, labels: Labels) -> list[Device]:
        attached = (d for d in self.attached if any(t.matches(labels) for t in d.node_terms))
        return [*self.local.get(node, ()), *attached]


class Pools:
    def __init__(self) -> None:
        self._slices: dict[PoolId, dict[str, DeviceSlice]] = {}  # then by name
        self._pool_of: dict[str, PoolId] = {}  # by slice
        self._changed = set[PoolId]()
        self._pools: dict[PoolId, Pool] = {}
        self._local: dict[str, set[PoolId]] = {}  # by node
        self._attached = set[PoolId]()

    @property
    def has_changes(self) -> bool:
        return bool(self._changed)

    def slices(self) -> dict[str, DeviceSlice]:
        return {name: each for pool in self._slices.values() for name, each in pool.items()}

    def set_slice(self, name: str, new: DeviceSlice | None) -> None:
        """It takes effect at `sync`, so that a pool of many slices is put together once."""
        if old := self._pool_of.pop(name, None):
            del self._slices[old][name]
            self._changed.add(old)
        if new:
            pool_id = self._pool_of[name] = new.driver, new.pool
            self._slices.setdefault(pool_id, {})[name] = new
            self._changed.add(pool_id)

    def sync(self, nodes: Mapping[str, Labels]) -> set[str]:
        """Returns the nodes whose devices may have changed."""
        affected = set[str]()
        while self._changed:
            pool_id = self._changed.pop()
            for pool in filter(None, (self._remove(pool_id), self._add(pool_id))):
                affected.update(pool.local)
                if pool.attached:
                    affected.update(n for n, labels in nodes.items() if pool.attaches_to(labels))
        return affected

    def of(self, node: str, labels: Labels) -> list[Pool]:
        attached = (each for each in self._attached if self._pools[each].attaches_to(labels))
        return [self._pools[each] for each in sorted({*self._local.get(node, ()), *attached})]

    def _remove(self, pool_id: PoolId) -> Pool | None:
        pool = self._pools.pop(pool_id, None)
        self._attached.discard(pool_id)
        for node in pool.local if pool else ():
            self._local[node].remove(pool_id)
            if not self._local[node]:
                del self._local[node]
        return pool

    def _add(self, pool_id: PoolId) -> Pool | None:
        if not (slices := self._slices[pool_id]):
            del self._slices[pool_id]
            return None
        pool = self._pools[pool_id] = Pool([slices[name] for name in sorted(slices)])
        for node in pool.local:
            self._local.setdefault(node, set()).add(pool_id)
        if pool.attached:
            self._attached.add(pool_id)
        return pool
