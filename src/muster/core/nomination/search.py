"""Finding flavors, nodes and victims for a gang at one size."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from muster.core.cache.cache import AdmissionState, AdmittedWorkload, Cache
from muster.core.model.admission import HEADROOM, Admission
from muster.core.model.constraints import Constraints, Toleration
from muster.core.model.gang import Gang, Role
from muster.core.model.queues import Queue
from muster.core.model.resources import Resources, total
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.nomination.demand import largest_demand
from muster.core.nomination.fit import Fit, FitMode, Need, fit_of
from muster.core.nomination.flavor_assigner import FlavorAssignment, RoleFlavor, assign_flavors
from muster.core.nomination.node_assigner import Unschedulable, assign_nodes, no_node
from muster.core.nomination.nomination import Blockers, Nomination, shares_if_admitted
from muster.core.preemption.preemptor import choose_victims, may_find_victims
from muster.core.preemption.simulation import Preemptor, Victim

MOST_SEARCHES = 128  # combinations of flavors whose nodes are looked at, for one gang


class Search:
    """The search for flavors, nodes and victims, which is run for one size after another."""

    def __init__(
        self,
        cache: Cache,
        queue: Queue,
        gang: Gang,
        pending_victims: Collection[AdmittedWorkload],
        ruled_out: frozenset[RoleFlavor],
    ) -> None:
        self.blockers = Blockers()
        self._cache = cache
        self._queue = queue
        self._quota = cache.tree.queues[queue.name]
        self._gang = self._sized = gang
        self._pending_victims = pending_victims
        self._ruled_out = ruled_out

    def best(self, roles: tuple[Role, ...]) -> Nomination | WaitReason:
        """A flavor with quota but no room on its nodes is ruled out, and the search repeated."""
        self._sized = replace(self._gang, roles=roles)
        known = self._cache.workloads.get(self._gang.uid)
        if known and self._gang.holds_quota:
            return self._complete(self._held(known.admission))[0]
        updates = known.admission.updates if known else None  # further pods are like the first
        roles += _headroom(self._sized)
        results: dict[frozenset[RoleFlavor], Nomination | WaitReason] = {}
        untried = deque([self._ruled_out])
        while untried and len(results) < MOST_SEARCHES:
            if (ruled_out := untried.popleft()) in results:
                continue
            flavors = assign_flavors(self._cache, self._queue, roles, self._fit, ruled_out)
            if isinstance(flavors, WaitReason):
                results[ruled_out] = self._permanent_reason(flavors)
                continue
            if updates:
                flavors = replace(flavors, admission=flavors.admission.updated(updates))
            nomination, unplaced = self._complete(flavors)
            results[ruled_out] = nomination
            if nomination.viable and (
                not nomination.victims or self._queue.fungibility.settle_for_preemption
            ):
                return nomination
            if unplaced:
                untried += (ruled_out | {p} for p in self._movable(flavors, unplaced, ruled_out))
        return max(results.values(), key=_merit)

    def _held(self, quota: Admission) -> FlavorAssignment:
        """The flavors that the gang holds already, for no more pods than it holds them for."""
        admission = replace(quota, awaits_checks=False).trimmed(self._sized)
        usage = admission.usage(self._sized)
        level = max((self._quota.source(*need).height for need in usage.items()), default=0)
        return FlavorAssignment(admission, usage, FitMode.FIT, level, frozenset(), None)

    def _fit(self, need: Need) -> Fit:
        preempts = self._queue.preemption.enabled and self._may_preempt()
        find_victims = self._victims if preempts else None
        found = fit_of(self._cache, self._queue, self._gang, find_victims, need)
        if found.mode is not FitMode.FIT:
            self.blockers = replace(
                self.blockers,
                missing_quota=self.blockers.missing_quota | {need},
                could_preempt=self.blockers.could_preempt or found.mode >= FitMode.PREEMPT,
            )
        return found

    def _may_preempt(self) -> bool:
        """A gang that can grow later preempts only for its minimum.

        One whose nodes are on their way would stop others in vain.
        """
        if self._gang.holds_quota:
            updates = self._cache.workloads[self._gang.uid].admission.updates
            if any(each.brings_nodes for each in updates.values()):
                return False
        roles, whole = self._sized.roles, self._gang.roles
        return self._gang.preempts and not (
            self._gang.resizable
            and any(role.count > full.minimum for role, full in zip(roles, whole, strict=True))
            and sum(role.count for role in roles) > 1
        )

    def _permanent_reason(self, reason: WaitReason) -> WaitReason:
        """The quota of a spare tree is what the nodes have, so it is the nodes that refuse."""
        return (self._no_node() if self._quota.is_spare else None) or reason

    def _no_node(self) -> WaitReason | None:
        if reason := no_node(self._cache, self._queue, self._sized):
            self.blockers = replace(self.blockers, no_nodes=True)
        return reason

    def _assign_nodes(self, flavors: FlavorAssignment) -> Admission | Unschedulable:
        placed = assign_nodes(self._cache, self._sized, flavors.admission)
        if isinstance(placed, Unschedulable):
            self.blockers = replace(self.blockers, no_nodes=True)
        return placed

    def _complete(self, flavors: FlavorAssignment) -> tuple[Nomination, str]:
        """Add nodes, and victims if they are needed, to a choice of flavors.

        Also returns the role that finds no nodes without preemption, if there is one.
        """
        unplaced = ""
        placed = self._assign_nodes(flavors) if flavors.mode >= FitMode.PREEMPT else None
        if placed is None and (reason := self._no_node()):
            placed = Unschedulable(reason)  # quota would not help it
        if flavors.mode is FitMode.FIT and isinstance(placed, Admission):
            return self._nomination(replace(flavors, admission=placed)), ""
        if isinstance(placed, Unschedulable):
            unplaced = placed.role
            futile = placed.reason.code in (WaitCode.NO_NODE, WaitCode.INVALID)
            if flavors.mode is FitMode.FIT or futile:
                mode = FitMode.NO_FIT if futile else FitMode.NO_VICTIMS
                contested = frozenset(flavors.usage)
                flavors = replace(flavors, mode=mode, contested=contested, reason=placed.reason)
        policy = self._queue.preemption
        has_rights = policy.enabled or (policy.across_trees and flavors.mode is FitMode.NO_VICTIMS)
        may_preempt = flavors.mode >= FitMode.NO_VICTIMS and has_rights and self._may_preempt()
        if may_preempt and (nomination := self._with_victims(flavors)):
            return nomination, unplaced if flavors.mode is FitMode.NO_VICTIMS else ""
        return self._nomination(flavors), unplaced

    def _with_victims(self, flavors: FlavorAssignment) -> Nomination | None:
        def has_room() -> bool:
            return isinstance(self._assign_nodes(flavors), Admission)

        preemptor = Preemptor(
            self._gang, self._queue, self._quota, flavors.usage, flavors.contested, has_room
        )
        others_leave = self._pending_victims and self._queue.preemption.enabled
        if not (others_leave or may_find_victims(self._cache, preemptor)):
            return None
        self.blockers = replace(self.blockers, sought_victims=True)
        demand = largest_demand(self._cache, self._sized, flavors.admission)
        victims = self._victims(replace(preemptor, demand=demand))
        workloads = [victim.workload for victim in victims]
        # A pending preemption is never taken back. Its preemptor is preempted once it is admitted.
        if not victims or any(each.state is AdmissionState.AWAITING_VICTIMS for each in workloads):
            return None
        gone = {each.gang.uid: each for each in (*self._pending_victims, *workloads)}
        with self._cache.without(gone.values()):
            placed = self._assign_nodes(flavors)
        if isinstance(placed, Unschedulable):
            return None
        return self._nomination(replace(flavors, admission=placed), victims)

    def _nomination(self, flavors: FlavorAssignment, victims: Iterable[Victim] = ()) -> Nomination:
        shares = shares_if_admitted(self._quota, flavors.usage)
        return Nomination(self._gang, self._queue, self._quota, flavors, tuple(victims), shares)

    def _victims(self, preemptor: Preemptor) -> list[Victim]:
        victims, min_run_time_ends = choose_victims(self._cache, preemptor, self._pending_victims)
        if min_run_time_ends < self.blockers.min_run_time_ends:
            self.blockers = replace(self.blockers, min_run_time_ends=min_run_time_ends)
        return victims

    def _movable(
        self, flavors: FlavorAssignment, role: str, ruled_out: frozenset[RoleFlavor]
    ) -> Iterator[RoleFlavor]:
        """The flavors that the role was given, in groups that have others left."""
        assignments = flavors.admission.assignments
        given = {
            name for each in assignments if each.role == role for name in each.flavors.values()
        }
        for group in reversed(self._queue.groups):
            left = [name for name in group.flavors if (role, name) not in ruled_out]
            yield from ((role, name) for name in left if name in given and len(left) > 1)


def _headroom(gang: Gang) -> tuple[Role, ...]:
    """What its pods leave of its `min_resources`, as a role that needs quota and no nodes."""
    if not gang.min_resources:
        return ()
    taken = total(role.charge_for(role.count) for role in gang.roles)
    rest = Resources({r: n - taken[r] for r, n in gang.min_resources.items() if n > taken[r]})
    return (Role(HEADROOM, 1, rest, Constraints(tolerations=(Toleration(),))),) if rest else ()


def _merit(result: Nomination | WaitReason) -> tuple[bool, ...]:
    """A flavor whose quota will come back is worth more than one that has no nodes."""
    if isinstance(result, WaitReason):
        return ()
    flavors = result.flavors
    worth_waiting = flavors.reason is None or flavors.reason.code.is_for_capacity
    return result.viable, flavors.mode > FitMode.NO_FIT, worth_waiting
