"""Changing a running gang's admission: replacing nodes that it lost, adding pods, and charging
what its pods really request.

The gang keeps its flavors, and preempts nobody.
"""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from muster.core.cache.cache import AdmissionState, AdmittedWorkload, Cache
from muster.core.model.admission import Admission, Assignment
from muster.core.model.gang import Counts
from muster.core.nomination.nominate import nominate
from muster.core.nomination.nomination import is_viable
from muster.core.placement.cluster import NodeCounts
from muster.core.planning.reservations import Reservations
from muster.core.queue.pending import PendingQueues
from muster.core.scheduler.assumed import Assumed
from muster.core.scheduler.errors import attributed_to
from muster.core.scheduler.recharge import is_mischarged, recharged


class Resizer:
    def __init__(
        self, cache: Cache, queues: PendingQueues, assumed: Assumed, reservations: Reservations
    ) -> None:
        self.growth_due = False  # something has been freed since `grow` last looked
        self._cache = cache
        self._queues = queues
        self._assumed = assumed
        self._reservations = reservations
        self._below_desired: dict[str, None] = {}  # running gangs that would take more pods
        self._mischarged: dict[str, None] = {}

    def on_change(self, uid: str) -> None:
        """Call this when an admitted workload is added, changed or removed."""
        admitted = self._cache.workloads.get(uid)
        self._below_desired.pop(uid, None)
        self._mischarged.pop(uid, None)
        if not (admitted and _is_resizable(admitted)):
            return
        if admitted.gang.count_limits is not None:
            self._cache.cluster.needs_recheck[uid] = None  # it may have assumed pods to give back
        if is_mischarged(self._cache, admitted):
            self._mischarged[uid] = self._cache.cluster.needs_recheck[uid] = None
        if _can_grow(admitted):
            self._below_desired[uid] = self._cache.cluster.needs_recheck[uid] = None
            self.growth_due = True

    def repair(self) -> None:
        """Give running gangs new nodes for pods that cannot bind, before any gang is admitted."""
        cluster = self._cache.cluster
        if self.growth_due:
            cluster.needs_recheck |= self._mischarged
        for admitted in self._updatable(cluster.needs_recheck):
            gang = admitted.gang
            with attributed_to(gang):
                if _is_resizable(admitted) and (repaired := self._corrected(admitted)):
                    self._assumed.update(admitted, repaired)
                    self._queues.on_usage_increased(repaired.queue)
                elif (
                    gang.resizable
                    or cluster.unschedulable_pods(gang)
                    or gang.namespace in cluster.quotas
                ):
                    self._assumed.changed[gang.uid] = None
        cluster.needs_recheck.clear()

    def _corrected(self, admitted: AdmittedWorkload) -> Admission | None:
        charged = admitted.gang.uid in self._mischarged and recharged(self._cache, admitted)
        return charged or _repaired(self._cache, admitted)

    def is_mischarged(self, uid: str) -> bool:
        """Whether its charge is not what its pods request, even if a correction is due."""
        return uid in self._mischarged

    def is_undercharged(self, uid: str) -> bool:
        undecided = uid in self._cache.cluster.needs_recheck or uid in self._assumed.admissions
        return uid in self._mischarged and not undecided

    def grow(self) -> None:
        """Pods above a gang's minimum get what no waiting gang can use, or has reserved."""
        if not (self.growth_due or self._reservations.changed):
            return
        self.growth_due = self._reservations.changed = False
        needs_recheck = dict(self._cache.cluster.needs_recheck)
        growable = self._updatable(self._below_desired)
        for admitted in sorted(growable, key=lambda each: each.gang.rank):
            with attributed_to(admitted.gang):
                self._grow(admitted)
        self._cache.cluster.needs_recheck = needs_recheck  # the attempts changed no node

    def _grow(self, admitted: AdmittedWorkload) -> None:
        if not _grown(self._cache, admitted):
            return  # the usual case, which saves charging every reservation
        with self._reservations.respected(*self._reservations.by_queue.values()):
            grown = _grown(self._cache, admitted)
        if grown:
            self._assumed.update(admitted, grown)
            self._queues.on_usage_increased(grown.queue)

    def lost_nodes(self, uid: str) -> frozenset[str] | None:
        admitted, cluster = self._cache.workloads.get(uid), self._cache.cluster
        if admitted is None or uid in cluster.needs_recheck or uid in self._assumed.admissions:
            return None
        unschedulable = cluster.unschedulable_pods(admitted.gang)
        bad = frozenset(node for nodes in unschedulable.values() for node in nodes)
        return bad if bad or (admitted.gang.resizable and _is_short(admitted)) else None

    def _updatable(self, uids: Iterable[str]) -> list[AdmittedWorkload]:
        """Skips gangs with an assumed admission: they come up again once that is written."""
        written = (uid for uid in uids if uid not in self._assumed.admissions)
        found = map(self._cache.workloads.get, written)
        return [each for each in found if each and each.state is AdmissionState.ADMITTED]


def _is_resizable(admitted: AdmittedWorkload) -> bool:
    return admitted.gang.resizable and not (admitted.quarantined or admitted.admission.awaits_nodes)


def _is_short(admitted: AdmittedWorkload) -> bool:
    charged = admitted.admission.counts(admitted.gang)
    return any(charged.get(role.name, 0) < role.minimum for role in admitted.gang.roles)


def _can_grow(admitted: AdmittedWorkload) -> bool:
    gang, charged = admitted.gang, admitted.admission.counts(admitted.gang)
    return any(charged.get(role.name, 0) < gang.max_count(role) for role in gang.roles)


def _repaired(cache: Cache, admitted: AdmittedWorkload) -> Admission | None:
    """The repaired admission; None if the gang needs no repair, or cannot be made whole."""
    gang, charged = admitted.gang, admitted.admission.counts(admitted.gang)
    size = {
        r.name: min(max(charged.get(r.name, 0), r.minimum), gang.max_count(r)) for r in gang.roles
    }
    bad = cache.cluster.unschedulable_pods(gang) or cache.cluster.refused(gang)
    if bad or _is_short(admitted):
        return _rebuild(cache, admitted, bad, size)
    to_move = {
        role: {node: count for node, count in nodes.items() if node in gang.avoid_nodes}
        for role, nodes in cache.cluster.assumed_pods(gang).items()
    }
    if not any(to_move.values()) or not (moved := _rebuild(cache, admitted, to_move, size)):
        return None
    before = _on_avoided_nodes(_kept(cache, admitted, {}), gang.avoid_nodes)
    better = _on_avoided_nodes(moved, gang.avoid_nodes) < before
    return moved if better and moved.counts(gang) == charged else None


def _grown(cache: Cache, admitted: AdmittedWorkload) -> Admission | None:
    gang = admitted.gang
    grown = _rebuild(cache, admitted, {}, {role.name: gang.max_count(role) for role in gang.roles})
    return grown if grown and grown.counts(gang) != admitted.admission.counts(gang) else None


def _on_avoided_nodes(admission: Admission, avoid_nodes: frozenset[str]) -> int:
    return sum(a.nodes.get(node, 0) for a in admission.assignments for node in avoid_nodes)


def _kept(cache: Cache, admitted: AdmittedWorkload, dropped: NodeCounts) -> Admission:
    """The admission with the nodes that its pods are really on, less the `dropped` assumed pods."""
    gang, kept = admitted.gang, []
    bound, assumed = cache.cluster.bound(gang), cache.cluster.assumed_pods(gang)
    for each in admitted.admission.trimmed(gang).assignments:
        gone = Counter(dropped.get(each.role))
        nodes = Counter(bound.get(each.role)) + Counter(assumed.get(each.role)) - gone
        smaller = each.scaled(each.count - gone.total())
        kept.append(replace(smaller, nodes=dict(nodes) if each.nodes else {}))
    return Admission(admitted.admission.queue, tuple(kept))


def _rebuild(
    cache: Cache, admitted: AdmittedWorkload, dropped: NodeCounts, size: Counts
) -> Admission | None:
    """Drop some assumed pods, and nominate new ones up to `size`. None if below its minimum."""
    gang, kept = admitted.gang, _kept(cache, admitted, dropped)
    have = kept.counts(gang)
    missing = tuple(
        replace(
            role,
            count=max(size[role.name] - have.get(role.name, 0), 0),
            min_count=max(role.minimum - have.get(role.name, 0), 0),
        )
        for role in gang.roles
    )
    queue, nomination = cache.config.queues.get(kept.queue), None
    if queue and queue.name not in cache.tree.inactive:
        other_flavors = frozenset(
            (each.role, flavor)
            for each in kept.assignments
            for group in queue.groups
            for flavor in group.flavors
            if each.flavors and flavor not in each.flavors.values()
        )
        cache.add(replace(admitted, admission=kept, usage=kept.usage(gang)))
        with cache.cluster.without_unplaced(gang):
            nomination = nominate(
                cache, queue.without_preemption(), replace(gang, roles=missing), (), other_flavors
            )
        cache.add(admitted)
    if is_viable(nomination):
        added = {each.role: each for each in nomination.flavors.admission.assignments}
        joined = [_joined(each, added.get(each.role)) for each in kept.assignments]
        if all(joined):
            return Admission(kept.queue, tuple(filter(None, joined)))
    return None if any(role.minimum for role in missing) or not sum(have.values()) else kept


def _joined(old: Assignment, new: Assignment | None) -> Assignment | None:
    """The two as one; None if an edit of the queue has given them different flavors."""
    if new is None or not new.count:
        return old
    if old.count and old.flavors != new.flavors:
        return None
    nodes = dict(Counter(old.nodes) + Counter(new.nodes))
    count, resources = old.count + new.count, old.resources + new.resources
    ranks = {**old.ranks, **new.ranks}
    return replace(new, count=count, resources=resources, nodes=nodes, ranks=ranks)
