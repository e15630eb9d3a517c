"""Changing a running gang's admission: replacing nodes that it lost, adding pods, and charging
what its pods really request.

The gang keeps its flavors, and preempts nobody.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import chain

from muster.core.cache.cache import AdmissionState, AdmittedWorkload, Cache
from muster.core.model.admission import Admission
from muster.core.nomination.required_domains import needless_vacancies, stray_nodes
from muster.core.placement.pod_info import NodeCounts, PodInfo, by_role
from muster.core.placement.vacancies import has_better_node, tier
from muster.core.planning.reservations import Reservations
from muster.core.queue.pending import PendingQueues
from muster.core.scheduler.assumed import Assumed
from muster.core.scheduler.errors import attributed_to
from muster.core.scheduler.rebuild import (
    into_headroom,
    moved_if_better,
    off_avoided_nodes,
    rebuild,
    steady_size,
    with_more_pods,
)
from muster.core.scheduler.recharge import is_mischarged, recharged
from muster.core.scheduler.refused_nodes import RefusedNodes
from muster.core.scheduler.vacancies import Vacancies


class Resizer:
    def __init__(
        self, cache: Cache, queues: PendingQueues, assumed: Assumed, reservations: Reservations
    ) -> None:
        self.growth_due = False  # something has been freed since `grow` last looked
        self.refused_nodes = RefusedNodes()
        self._cache = cache
        self._queues = queues
        self._assumed = assumed
        self._reservations = reservations
        self._below_desired: dict[str, None] = {}  # running gangs that would take more pods
        self._mischarged: dict[str, None] = {}
        self._vacancies = Vacancies(cache.cluster)

    def on_change(self, uid: str) -> None:
        """Call this when an admitted workload is added, changed or removed."""
        admitted = self._cache.workloads.get(uid)
        self._below_desired.pop(uid, None)
        self._mischarged.pop(uid, None)
        self._vacancies.forget(uid)
        if not (admitted and _is_resizable(admitted)):
            self.refused_nodes.forget(uid)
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
        self._vacancies.expire()
        self.growth_due |= self.refused_nodes.expire(self._cache.now)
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
        if charged:
            return charged
        gang, cluster = admitted.gang, self._cache.cluster
        vacated = cluster.take_vacated(gang)
        bad = self._unusable(admitted, self._vacancies.check(admitted))
        if not bad and (refused := cluster.refused(gang)):
            # They would be refused on any other node too, so only a smaller admission helps.
            smaller = self._repaired(admitted, refused)
            is_moved = smaller and smaller.counts(gang) == admitted.admission.counts(gang)
            return None if is_moved else smaller
        if bad or _is_short(admitted):
            return self._repaired(admitted, bad)
        with cluster.nodes.closing(self.refused_nodes.closed_to(gang.uid)):
            return (
                self._off_refused_nodes(admitted)
                or off_avoided_nodes(self._cache, admitted)
                or self._improved(admitted, vacated)
            )

    def _off_refused_nodes(self, admitted: AdmittedWorkload) -> Admission | None:
        """If the gang cannot do without those pods, they stay, and may yet be bound."""
        refused = self.refused_nodes.of(admitted.gang.uid)
        pods = by_role(pod for pod in self._vacancies.of(admitted) if pod.node in refused)
        return rebuild(self._cache, admitted, pods, steady_size(admitted)) if pods else None

    def _unusable(self, admitted: AdmittedWorkload, ruled_out: NodeCounts) -> NodeCounts:
        found = (
            needless_vacancies(self._cache, admitted.gang, admitted.admission),
            ruled_out,
            self._cache.cluster.unschedulable_pods(admitted.gang),
            self._strays(admitted),
        )
        return {
            role: {node: n for each in found for node, n in each.get(role, {}).items()}
            for role in chain(*found)
        }

    def _strays(self, admitted: AdmittedWorkload) -> NodeCounts:
        """The assumed pods whose node has left their required domain. A bound pod runs on."""
        pods = self._cache.cluster.assumed(admitted.gang)
        nodes = stray_nodes(self._cache, admitted.gang, admitted.admission) if pods else {}
        return by_role(pod for pod in pods if pod.node in nodes.get(pod.role, ()))

    def _repaired(self, admitted: AdmittedWorkload, bad: NodeCounts) -> Admission | None:
        """None if the gang cannot be made whole."""
        cache, gang, size = self._cache, admitted.gang, steady_size(admitted)
        repaired = rebuild(cache, admitted, bad, size)
        if not self._vacancies.ruled_out(gang.uid):
            return repaired
        # Its other vacancies may be what ties these pods to their nodes.
        repaired = repaired or rebuild(cache, admitted, cache.cluster.assumed_pods(gang), size)
        if repaired == admitted.admission:  # a search has found an order in which they bind
            self._vacancies.forget(gang.uid)
            return None
        return repaired

    def _improved(
        self, admitted: AdmittedWorkload, vacated: Counter[tuple[str, str]]
    ) -> Admission | None:
        """The admission with a batch Job's new vacancies on nodes that its pods prefer, if any.

        An older vacancy stays where it is, because a pod may be pinned to it by now.
        """
        cache, index = self._cache, self._cache.cluster.nodes
        if not vacated or not admitted.gang.control.gates_pods:
            return None
        to_move: list[PodInfo] = []
        for pod in self._vacancies.of(admitted):
            count = min(pod.count, vacated[pod.role, pod.node])
            if count and has_better_node(index, pod):
                vacated[pod.role, pod.node] -= count
                to_move.append(pod.on(pod.node, count))
        if not to_move:
            return None
        roles = {pod.role: pod for pod in to_move}

        def dislike(role: str, node: str) -> int:
            return tier(index, roles[role], node) if role in roles else 0

        with self._reservations.respected(*self._reservations.by_queue.values()):
            return moved_if_better(cache, admitted, by_role(to_move), dislike)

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
            is_closed = self.refused_nodes.closed_to(admitted.gang.uid)
            with attributed_to(admitted.gang), self._cache.cluster.nodes.closing(is_closed):
                self._grow(admitted)
        self._cache.cluster.needs_recheck = needs_recheck  # the attempts changed no node

    def _grow(self, admitted: AdmittedWorkload) -> None:
        if not with_more_pods(self._cache, admitted):
            return  # the usual case, which saves charging every reservation
        with self._reservations.respected(*self._reservations.by_queue.values()):
            grown = with_more_pods(self._cache, admitted)
        # The gang that has the reservation may be waiting for this one to do its work and end.
        if grown := grown or into_headroom(self._cache, admitted):
            self._assumed.update(admitted, grown)
            self._queues.on_usage_increased(grown.queue)

    def lost_nodes(self, uid: str) -> frozenset[str] | None:
        admitted, cluster = self._cache.workloads.get(uid), self._cache.cluster
        if admitted is None or uid in cluster.needs_recheck or uid in self._assumed.admissions:
            return None
        unschedulable = self._unusable(admitted, self._vacancies.ruled_out(uid))
        bad = frozenset(node for nodes in unschedulable.values() for node in nodes)
        return bad if bad or (admitted.gang.resizable and _is_short(admitted)) else None

    def _updatable(self, uids: Iterable[str]) -> list[AdmittedWorkload]:
        """Skips gangs with an assumed admission: they come up again once that is written."""
        written = (uid for uid in uids if uid not in self._assumed.admissions)
        found = map(self._cache.workloads.get, written)
        return [each for each in found if each and each.state is AdmissionState.ADMITTED]


def _is_resizable(admitted: AdmittedWorkload) -> bool:
    has_no_plan = admitted.admission.awaits_nodes or admitted.admission.awaits_checks
    return admitted.gang.resizable and not (admitted.quarantined or has_no_plan)


def _is_short(admitted: AdmittedWorkload) -> bool:
    charged = admitted.admission.counts(admitted.gang)
    return any(charged.get(role.name, 0) < role.minimum for role in admitted.gang.roles)


def _can_grow(admitted: AdmittedWorkload) -> bool:
    gang, charged = admitted.gang, admitted.admission.counts(admitted.gang)
    return any(charged.get(role.name, 0) < gang.max_count(role) for role in gang.roles)
