"""The search again, counting on nodes that an autoscaler could add."""

from msgspec.structs import replace

from muster.core import reasons
from muster.core.model.admission import Admission
from muster.core.model.gang import Role
from muster.core.model.wait_reason import WaitReason
from muster.core.nomination import new_nodes
from muster.core.nomination.fit import FitMode
from muster.core.nomination.flavor_assigner import FlavorAssignment
from muster.core.nomination.node_assigner import Unschedulable
from muster.core.nomination.nomination import Blockers, Nomination, is_viable, reason_of
from muster.core.nomination.search import Search


class ScaleUpSearch(Search):
    """A search in which a role that finds no room may wait for new nodes."""

    def improve_on(self, search: Search, roles: tuple[Role, ...]) -> Nomination | WaitReason:
        """Free room comes first, then new nodes, then victims, and last victims and new nodes."""
        first = search.best(roles)
        lacks_room = search.blockers.no_nodes or self._quota.is_spare
        if not lacks_room or (is_viable(first) and not first.victims):
            return first
        self._obstacles: list[new_nodes.Obstacle] = []  # of the choices of flavors that were tried
        self._can_grow = False  # some flavors would have had their nodes, given the quota
        with self._quota.root.grown():
            second = self.best(roles)
        if is_viable(second) and not (second.victims and is_viable(first)):
            return second
        if is_viable(first):
            return first
        # If only the autoscalers are in the way, room that other jobs free changes nothing here.
        depends_on_room = self._can_grow or any(each.depends_on_room for each in self._obstacles)
        ours = self.blockers if depends_on_room else Blockers()
        search.blockers = replace(
            search.blockers,
            no_nodes=search.blockers.no_nodes or depends_on_room,
            missing_quota=search.blockers.missing_quota | ours.missing_quota,
            min_run_time_ends=min(search.blockers.min_run_time_ends, ours.min_run_time_ends),
        )
        if self._can_grow or not (self._obstacles and (reason := reason_of(first))):
            return second
        reason = reasons.no_new_nodes(reason, self._obstacles[0].text)
        if isinstance(first, WaitReason):
            return reason
        return replace(first, flavors=replace(first.flavors, reason=reason))

    def _complete(self, flavors: FlavorAssignment) -> tuple[Nomination, str]:
        """Flavors that lack quota are worth waiting for only if they could have nodes."""
        if flavors.mode < FitMode.PREEMPT:
            placed = self._assign_nodes(flavors)
            if isinstance(placed, Unschedulable) and placed.role:
                flavors = replace(flavors, mode=FitMode.NO_FIT, reason=placed.reason)
                return self._nomination(flavors), placed.role
        return super()._complete(flavors)

    def _assign_nodes(self, flavors: FlavorAssignment) -> Admission | Unschedulable:
        placed = super()._assign_nodes(flavors)
        if isinstance(placed, Unschedulable) and placed.role:
            if obstacle := new_nodes.obstacle(self._cache, self._sized, flavors.admission):
                self._obstacles.append(obstacle)
            else:
                placed = replace(flavors.admission, awaits_nodes=True)
        self._can_grow |= isinstance(placed, Admission) or not placed.role
        return placed

    def _no_node(self) -> WaitReason | None:
        return None

    def _may_preempt(self) -> bool:
        """Victims only ever give it quota, and in the spare tree that is the nodes themselves."""
        return not self._quota.is_spare and super()._may_preempt()

    def _with_victims(self, flavors: FlavorAssignment) -> Nomination | None:
        """Nobody is stopped for a gang whose like has been refused new nodes before."""
        doubtful = new_nodes.was_refused(self._cache, self._sized, flavors.admission)
        return None if doubtful else super()._with_victims(flavors)
