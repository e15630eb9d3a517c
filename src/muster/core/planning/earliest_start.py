"""Finding when a waiting gang can start, by taking the running gangs off the cache as they end."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable
from itertools import islice

from msgspec.structs import replace

from muster.core.cache.cache import Cache
from muster.core.model.admission import Admission
from muster.core.model.gang import Gang
from muster.core.model.queues import Queue
from muster.core.model.wait_reason import WaitReason
from muster.core.nomination.fit import Need
from muster.core.nomination.node_assigner import assign_nodes
from muster.core.nomination.nominate import nominate
from muster.core.nomination.nomination import Nomination, is_viable
from muster.core.planning.expected_ends import ExpectedEnd, around, in_order, in_tree
from muster.core.planning.reservation import Reservation


def earliest(
    cache: Cache, queue: Queue, gang: Gang, overbooked: Callable[[str], bool], before: float
) -> Reservation | None:
    """The gang's earliest reservation; None if it would have no room before `before`.

    It keeps off `overbooked` nodes, if the gangs that end next leave it others.
    """
    quota = cache.tree.queues[queue.name]
    same_tree = in_order(cache, in_tree(cache, quota))
    fewest = _fewest_for_quota(cache, queue, gang, same_tree)
    if fewest is None or (at := same_tree[fewest - 1][0] if fewest else cache.now) >= before:
        return None
    # That is when its queue has the quota. Only nodes and ResourceQuotas are left to wait for.
    rest = around(cache, quota, gang, at, before, same_tree[fewest:])
    with (
        cache.cluster.nodes.closing(overbooked),
        _Future(cache, same_tree[:fewest], rest) as future,
    ):
        found = future.first_room(queue, gang, fewest, before)
    if found or before < math.inf:
        return found
    with _Future(cache, in_order(cache, cache.workloads.values())) as future:
        return future.first_room(queue, gang, fewest, before)


def _fewest_for_quota(
    cache: Cache, queue: Queue, gang: Gang, ends: list[ExpectedEnd]
) -> int | None:
    """How many gangs must end before the queue has the quota, leaving nodes aside."""
    quota, without_nodes = cache.tree.queues[queue.name], replace(_at_minimum(gang), job="")
    lacking = frozenset[Need]()
    with _Future(cache, ends, on_nodes=False) as future:
        for count in range(len(ends) + 1):
            future.remove_first(count)
            if not lacking or any(amount <= quota.available(fr) for fr, amount in lacking):
                nomination = nominate(cache, queue.without_preemption(), without_nodes, ())
                if isinstance(nomination, WaitReason):
                    break
                if nomination.viable:
                    return count
                lacking = nomination.blockers.missing_quota
    return None


def is_still_valid(cache: Cache, reservation: Reservation) -> bool:
    """Whether its room will still be there at its time."""
    cluster, workloads = cache.cluster, cache.workloads
    jobs = {pod.job for node in reservation.admission.nodes for pod in cluster.nodes.pods_on(node)}
    if reservation.gang.namespace not in cluster.quotas:
        same_tree = (each.gang.uid for each in in_tree(cache, reservation.nomination.quota))
        workloads = {uid: workloads[uid] for uid in (*same_tree, *cluster.gangs_of(sorted(jobs)))}
    ends = in_order(cache, workloads.values())
    with cache.without(each for at, _, each in ends if at <= reservation.at):
        return reservation.is_free(cache)


def _at_minimum(gang: Gang) -> Gang:
    smallest = tuple(replace(role, count=role.minimum) for role in gang.roles)
    return replace(gang, roles=smallest) if any(role.count for role in smallest) else gang


class _Future:
    """The cache as it will be once the first so many of `ends` have happened."""

    def __init__(
        self,
        cache: Cache,
        ends: Iterable[ExpectedEnd],
        more: Iterable[ExpectedEnd] = (),
        *,
        on_nodes: bool = True,
    ) -> None:
        """`more` follows `ends`, and is read only as far as needed."""
        self._ends = list(ends)
        self._more = iter(more)
        self._cache = cache
        self._on_nodes = on_nodes
        self._removed = 0
        self._nominations: dict[int, Nomination] = {}

    def __enter__(self) -> "_Future":
        return self

    def __exit__(self, *_: object) -> None:
        self.remove_first(0)

    def _fewest(self, queue: Queue, gang: Gang, at_least: int, before: float) -> int | None:
        """How many must end before the gang fits."""
        no_preemption = queue.without_preemption()

        def fits_after(count: int) -> bool:
            self.remove_first(count)
            nomination = nominate(self._cache, no_preemption, gang, (), scale_up=True)
            if is_viable(nomination):
                self._nominations[count] = nomination
            return count in self._nominations

        # The steps grow slowly, because the answer is usually near and each end is costly.
        low = high = at_least
        while not fits_after(high):
            further = high + 1 + (high - at_least) // 3
            self._ends += islice(self._more, max(further - len(self._ends), 0))
            if high == len(self._ends) or self._ends[high][0] >= before:
                return None
            low, high = high + 1, min(further, len(self._ends))
        return bisect_left(range(high), True, low, key=fits_after)

    def first_room(
        self, queue: Queue, gang: Gang, at_least: int, before: float
    ) -> Reservation | None:
        cache, smallest = self._cache, _at_minimum(gang)
        if (count := self._fewest(queue, smallest, at_least, before)) is None:
            return None
        if (at := self._ends[count - 1][0] if count else cache.now) >= before:
            return None
        self.remove_first(count)
        nomination = self._nominations[count]
        placed = assign_nodes(cache, smallest, nomination.flavors.admission, self._freed_on_nodes())
        flavors = nomination.flavors
        if isinstance(placed, Admission):
            flavors = replace(flavors, admission=placed)
        nomination = replace(nomination, gang=gang, queue=queue, flavors=flavors)
        return Reservation(nomination, at, cache.now)

    def remove_first(self, count: int) -> None:
        for _, _, admitted in self._ends[self._removed : count]:
            self._cache.charge(admitted, -1, on_nodes=self._on_nodes)
        for _, _, admitted in self._ends[count : self._removed]:
            self._cache.charge(admitted, +1, on_nodes=self._on_nodes)
        self._removed = count

    def _freed_on_nodes(self) -> dict[str, float]:
        """By node, the fraction that the ended gangs free. Reserving that idles the least now."""
        freed: dict[str, float] = {}
        for _, _, admitted in self._ends[: self._removed]:
            for each in admitted.admission.assignments:
                for node, count in each.nodes.items():
                    share = self._cache.cluster.nodes.share(node, each.resources) * count
                    freed[node] = freed.get(node, 0) + share / (each.count or 1)
        return freed
