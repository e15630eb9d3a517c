"""What a reservation keeps from others: as much as makes today's books as full as its own time's.

So whatever fits the books while a claim is staked, fits both now and then.
"""

from collections import Counter
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

from muster.core.cache.cache import AdmittedWorkload, Cache
from muster.core.cache.quota_tree import QuotaNode
from muster.core.model.resources import FlavorResource, Resources, total
from muster.core.nomination.node_assigner import assigned_pods, pod_infos
from muster.core.nomination.nomination import Nomination
from muster.core.placement.nodes import PodInfo
from muster.core.planning.reservation import Reservation, end_of

_Entry = tuple[MutableMapping[Any, int], Any, int]  # a column of usage, a key, and what to add
ReservedQuota = dict[tuple[QuotaNode, FlavorResource], int]
Charge = Callable[[int], None]  # puts a claim on the books (+1), or takes it off again (-1)


def fits_beside(claims: list[ReservedQuota], nomination: Nomination) -> bool:
    ours = nomination.quota.path_to_root  # no other account has a say in what fits
    kept = [(a.used, fr, n) for each in claims for (a, fr), n in each.items() if a in ours]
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
        # Each as of an edition of the books:
        self._in_tree: tuple[int, ReservedQuota] = (-1, {})
        self._in_namespace: tuple[int, list[_Entry]] = (-1, [])
        self._credited: tuple[int, dict[str, Resources]] = (-1, {})
        self._freed: dict[
            str, tuple[int, Counter[FlavorResource]]
        ] = {}  # by queue, as negative amounts

    def in_tree(self) -> ReservedQuota:
        edition = self._reservation.nomination.quota.root.generation
        if self._in_tree[0] != edition:
            self._in_tree = edition, self._kept_in_tree()
        return self._in_tree[1]

    def on_quota(self) -> Charge:
        if self._in_namespace[0] != self._cache.generation:
            self._in_namespace = self._cache.generation, list(self._kept_in_namespace())
        entries: list[_Entry] = [(each.used, fr, n) for (each, fr), n in self.in_tree().items()]
        entries += self._in_namespace[1]

        def stake(sign: int) -> None:
            for column, key, amount in entries:
                column[key] += sign * amount

        return stake

    def on_nodes(self) -> Charge:
        index = self._cache.cluster.nodes
        pods = [s for s in self._pods if s.node in index.by_name and index.by_name[s.node].node]
        if self._credited[0] != self._cache.generation:
            self._credited = self._cache.generation, self._credits(pods)
        freed = self._credited[1]

        def stake(sign: int) -> None:
            for pod in pods:
                index.charge(pod, sign)
            for node, credit in freed.items():
                index.adjust(node, credit * sign)

        return stake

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
            """In what it will be using then. Returns the part of that which its parent sees."""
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

    def _credits(self, seats: list[PodInfo]) -> dict[str, Resources]:
        """By node: the part of these seats that will have been freed."""
        needed: dict[str, Resources] = {}
        for seat in seats:
            needed[seat.node] = seat.per_pod * seat.count + needed.get(seat.node, {})
        credited = {}
        for node, need in needed.items():
            pods = self._cache.cluster.nodes.pods_on(node)
            freed = total(pod.per_pod * pod.count for pod in pods if self._leaving(pod.job))
            if freed:
                credited[node] = Resources({name: min(n, freed[name]) for name, n in need.items()})
        return credited
