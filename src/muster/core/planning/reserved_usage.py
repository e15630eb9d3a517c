"""What a reservation keeps from other gangs.

That is the usage which makes the cache as full now as it will be when the reservation starts. So a
gang that fits while this usage is charged fits both now and then.
"""

from collections import Counter
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

from muster.core.cache.cache import AdmittedWorkload, Cache
from muster.core.cache.quota_tree import QuotaNode
from muster.core.model.resources import FlavorResource, Resources, total
from muster.core.nomination.node_assigner import assigned_pods, pod_infos
from muster.core.nomination.nomination import Nomination
from muster.core.placement.pod_info import PodInfo
from muster.core.planning.reservation import Reservation, end_of

_Entry = tuple[MutableMapping[Any, int], Any, int]  # a usage counter, a key in it, and what to add
ReservedQuota = dict[tuple[QuotaNode, FlavorResource], int]
Charge = Callable[[int], None]  # charges reserved usage (+1), or takes it off again (-1)


def fits_beside(reserved: list[ReservedQuota], nomination: Nomination) -> bool:
    ours = nomination.quota.path_to_root  # no other quota node affects what fits
    kept = [(q.used, fr, n) for each in reserved for (q, fr), n in each.items() if q in ours]
    for used, fr, amount in kept:
        used[fr] += amount
    fits = nomination.quota.fits(nomination.flavors.usage)
    for used, fr, amount in kept:
        used[fr] -= amount
    return fits


class ReservedUsage:
    def __init__(self, cache: Cache, reservation: Reservation) -> None:
        self._cache = cache
        self._reservation = reservation
        self._wanted = pod_infos(reservation.gang, reservation.admission.assignments)
        self._pods = assigned_pods(reservation.gang, reservation.admission)
        # Each is cached with the generation that it was computed at:
        self._in_tree: tuple[int, ReservedQuota] = (-1, {})
        self._in_namespace: tuple[int, list[_Entry]] = (-1, [])
        self._credited: tuple[int, dict[str, Resources]] = (-1, {})
        # By queue: the usage that will have ended by then, as negative amounts.
        self._freed: dict[str, tuple[int, Counter[FlavorResource]]] = {}

    def in_tree(self) -> ReservedQuota:
        generation = self._reservation.nomination.quota.root.generation
        if self._in_tree[0] != generation:
            self._in_tree = generation, self._kept_in_tree()
        return self._in_tree[1]

    def on_quota(self) -> Charge:
        if self._in_namespace[0] != self._cache.generation:
            self._in_namespace = self._cache.generation, list(self._kept_in_namespace())
        entries: list[_Entry] = [(each.used, fr, n) for (each, fr), n in self.in_tree().items()]
        entries += self._in_namespace[1]

        def charge(sign: int) -> None:
            for counter, key, amount in entries:
                counter[key] += sign * amount

        return charge

    def on_nodes(self) -> Charge:
        index = self._cache.cluster.nodes
        pods = [p for p in self._pods if p.node in index.by_name and index.by_name[p.node].node]
        if self._credited[0] != self._cache.generation:
            self._credited = self._cache.generation, self._credits(pods)
        freed = self._credited[1]

        def charge(sign: int) -> None:
            for pod in pods:
                index.charge(pod, sign)
            for node, credit in freed.items():
                index.adjust(node, credit * sign)

        return charge

    def _is_gone(self, admitted: AdmittedWorkload) -> bool:
        end = end_of(self._cache, admitted)
        return end.sure and end.at <= self._reservation.at

    def _leaving(self, job: str) -> bool:
        cache = self._cache
        return any(self._is_gone(cache.workloads[uid]) for uid in cache.cluster.gangs_of([job]))

    def _freed_in(self, queue: QuotaNode) -> Counter[FlavorResource]:
        known = self._freed.get(queue.name)
        if known is None or known[0] != queue.generation:
            known = self._freed[queue.name] = queue.generation, Counter()
            for admitted in filter(self._is_gone, self._cache.in_queue(queue.name)):
                known[1].subtract(admitted.usage)
        return known[1]

    def _kept_in_tree(self) -> ReservedQuota:
        ours, usage = self._reservation.nomination.quota, self._reservation.usage
        freed = {leaf: self._freed_in(leaf) for leaf in ours.root.leaves}
        kept: ReservedQuota = {}

        def change(quota: QuotaNode, fr: FlavorResource) -> int:
            """Record how a node's usage will have changed. Returns the change in its parent."""
            if quota in freed:
                more = freed[quota].get(fr, 0) + (usage[fr] if quota is ours else 0)
            else:
                more = sum([change(child, fr) for child in quota.children])
            if more > 0 and quota in ours.path_to_root:
                kept[quota, fr] = more
            return quota.change_in_parent(fr, more)

        for fr in usage:
            change(ours.root, fr)
        return kept

    def _kept_in_namespace(self) -> Iterator[_Entry]:
        cache, namespace = self._cache, self._reservation.gang.namespace
        for tracker in cache.cluster.quotas.trackers(namespace):
            change = Counter[str]()
            for role in self._wanted:
                tracker.add(change, role, +1)
            for each in cache.workloads.values():
                if each.gang.namespace == namespace and each.gang.job and self._is_gone(each):
                    for pod in cache.cluster.pods_of(each.gang.job):
                        tracker.add(change, pod, -1)
            yield from ((tracker.assumed, name, n) for name, n in change.items() if n > 0)

    def _credits(self, reserved: list[PodInfo]) -> dict[str, Resources]:
        """By node, the part of these pods' requests that ending gangs will have freed by then."""
        needed: dict[str, Resources] = {}
        for each in reserved:
            needed[each.node] = each.per_pod * each.count + needed.get(each.node, {})
        credited = {}
        for node, need in needed.items():
            pods = self._cache.cluster.nodes.pods_on(node)
            freed = total(pod.per_pod * pod.count for pod in pods if self._leaving(pod.job))
            if freed:
                credited[node] = Resources({name: min(n, freed[name]) for name, n in need.items()})
        return credited
