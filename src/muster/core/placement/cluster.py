"""Where pods can go: the nodes with everything on them, and the namespaces' ResourceQuotas.

An admitted gang has a plan, which names a node for each of its pods. The seats of the plan that no
pod has taken yet are its vacancies. They count against their nodes, as its real pods do.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import chain, islice, repeat

from msgspec import Struct, field

from muster.core.model.admission import Admission
from muster.core.model.gang import Gang
from muster.core.model.resources import Resources
from muster.core.model.wait_reason import WaitReason
from muster.core.placement.feasible_nodes import Node
from muster.core.placement.nodes import Floor, Occupant
from muster.core.placement.resource_quota import Allowance, Allowances

Vacancies = Mapping[str, Mapping[str, int]]  # by role, then by node


class _Plan(Struct):
    gang: Gang
    admission: Admission
    vacant: list[Occupant] = []
    unmade: list[Occupant] = []  # the pods that it will yet create
    held: Counter[tuple[str, str]] = field(
        default_factory=Counter
    )  # by role and node, taken or not


class Gains(Struct):
    """Where there may be more room than there was."""

    anywhere: bool = False
    nodes: set[str] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)
    altered: dict[str, None] = {}  # nodes that have themselves come, gone or changed

    def __bool__(self) -> bool:
        return bool(self.anywhere or self.nodes or self.namespaces)


class Site:
    def __init__(self) -> None:
        self.floor = Floor()
        self.allowances = Allowances()
        self.gains = Gains()
        self.shaken: dict[str, None] = {}  # gangs with a vacancy that may have gone bad, by UID
        self._pods: dict[str, Occupant] = {}
        self._pods_by_job: dict[str, dict[str, Occupant]] = {}
        self._plans: dict[str, _Plan] = {}  # by job
        self._stale: dict[str, None] = {}  # jobs whose pods have changed
        self._filled: dict[str, None] = {}  # nodes that have a new pod
        self._squeezed: set[str] = set()  # namespaces whose ResourceQuotas may have less room

    def set_node(self, name: str, node: Node | None) -> None:
        if self.floor.set_node(name, node):
            self.gains.anywhere = True
            self.gains.altered[name] = None
            self._shake(name)

    def set_allowance(self, namespace: str, name: str, allowance: Allowance | None) -> None:
        unmade = (seat for plan in self._plans.values() for seat in plan.unmade)
        self.allowances.set(namespace, name, allowance, self._pods.values(), unmade)
        self.gains.namespaces.add(namespace)
        self._shake_unmade({namespace})

    def set_pod(self, uid: str, pod: Occupant | None) -> None:
        """A live pod, bound or not; None once it has ended."""
        old = self._pods.pop(uid, None)
        if old:
            self._count(old, -1)
            del self._pods_by_job[old.job][uid]
            if not self._pods_by_job[old.job]:
                del self._pods_by_job[old.job]
        if pod:
            self._pods[uid] = self._pods_by_job.setdefault(pod.job, {})[uid] = pod
            self._count(pod, +1)
        for each in filter(None, (old, pod)):
            self._stale[each.job] = None
            self.gains.anywhere |= self.floor.sought
            if each.namespace in self.allowances:
                self.gains.namespaces.add(each.namespace)
        if pod and not old and pod.namespace in self.allowances:
            self._squeezed.add(pod.namespace)
        if pod and pod.node:
            self._filled[pod.node] = None
        if old and old.node:
            self.gains.nodes.add(old.node)

    def end_pods(self, job: str) -> None:
        for uid in list(self._pods_by_job.get(job, ()) if job else ()):
            self.set_pod(uid, None)

    def settle(self) -> None:
        """Bring the plans up to date with their pods, in one pass however many have changed."""
        stale, filled, self._stale, self._filled = self._stale, self._filled, {}, {}
        for plan in filter(None, map(self._plans.get, stale)):
            self._replan(plan)
        for node in filled:
            if self.floor.overfull(node):
                self._shake(node)
        if self._squeezed:
            self._shake_unmade(self._squeezed)
            self._squeezed = set()

    def reserve(self, gang: Gang, admission: Admission) -> None:
        if (plan := self._plan_of(gang)) and (plan.gang, plan.admission) == (gang, admission):
            if plan.vacant:
                self.shaken[gang.uid] = None
            return
        self.unreserve(gang)
        if gang.job and gang.job not in self._plans:
            self._plans[gang.job] = _Plan(gang, admission)
            self._replan(self._plans[gang.job])

    def note_freed(self, gang: Gang, admission: Admission) -> None:
        """Its room has been given back, or can be more easily."""
        if gang.job:
            self.gains.nodes.update(admission.nodes)
            if gang.namespace in self.allowances:
                self.gains.namespaces.add(gang.namespace)

    def take_gains(self) -> Callable[[Gang], bool]:
        """Whether what has changed since last time could help a gang that found no room."""
        gains, self.gains, floor = self.gains, Gains(), self.floor
        rooms = {floor.berths[node].free for node in gains.nodes if node in floor.berths}
        # Where pods keep apart from each other, one that goes makes room on other nodes too.
        anywhere = gains.anywhere or bool(gains.nodes and floor.repelled_keys)

        @cache
        def fits(requests: Resources) -> bool:
            return any(all(room[r] >= n for r, n in requests.items() if n) for room in rooms)

        def helps(gang: Gang) -> bool:
            roomier = (fits(role.requests) or role.constraints.anti_affinity for role in gang.roles)
            return anywhere or gang.namespace in gains.namespaces or any(roomier)

        return helps

    def unreserve(self, gang: Gang) -> None:
        if self._plan_of(gang):
            self._hold(self._plans.pop(gang.job), -1)

    def shift(self, gang: Gang, sign: int) -> None:
        """Suppose that a gang and its pods were gone (-1), or undo that (+1)."""
        if plan := self._plan_of(gang):
            self._hold(plan, sign)
            for pod in self._pods_by_job.get(gang.job, {}).values():
                self.floor.occupy(pod, sign)
                self.allowances.reserve(pod, sign)

    def pods(self) -> Mapping[str, Occupant]:
        return self._pods

    def gangs_of(self, jobs: Iterable[str]) -> list[str]:
        """The UIDs of those that have a plan."""
        return [self._plans[job].gang.uid for job in jobs if job in self._plans]

    def pods_of(self, job: str) -> list[Occupant]:
        """Those that it has, and those that it will yet make."""
        plan = self._plans.get(job)
        return [*self._pods_by_job.get(job, {}).values(), *(plan.unmade if plan else ())]

    def occupants_of(self, gang: Gang) -> list[Occupant]:
        """All that it has on nodes: pods and vacancies."""
        if (plan := self._plan_of(gang)) is None:
            return []
        pods = self._pods_by_job.get(gang.job, {}).values()
        return [*plan.vacant, *(pod for pod in pods if pod.node)]

    def vacancies(self, gang: Gang) -> Vacancies:
        return _by_role(self._plans[gang.job].vacant if gang.job in self._plans else ())

    def bad_vacancies(self, gang: Gang) -> Vacancies:
        """Those that no pod could take."""
        vacant = self._plans[gang.job].vacant if gang.job in self._plans else []
        return _by_role(seat for seat in vacant if not self.floor.could_seat(seat))

    def holds(self, gang: Gang) -> bool:
        """Whether all of a gang's vacancies are there for its pods to take."""
        nodes = [node for nodes in self.vacancies(gang).values() for node in nodes]
        return not (
            self.bad_vacancies(gang) or self.starved(gang) or any(map(self.floor.overfull, nodes))
        )

    def refused(self, gang: Gang) -> Vacancies:
        """The seats that have no pod yet, and can get none.

        That is all of them if a ResourceQuota surely has no room for them all. Its reported usage
        is left out, as that may count a pod of these before the pod is seen.
        """
        if (plan := self._plan_of(gang)) is None or not plan.unmade:
            return {}
        spare = paid = plan.admission.counts(gang)
        if not self.starved(gang, seen_only=True):
            spare = {
                role.name: paid.get(role.name, 0) - gang.max_count(role) for role in gang.roles
            }
        vacant, seats = self.vacancies(gang), {}
        for each in plan.unmade:
            nodes = [*Counter(vacant.get(each.role)).elements()][::-1]
            # Until its pods are bound, any of the vacancies may be theirs.
            if len(nodes) <= each.count and (count := min(each.count, spare[each.role])) > 0:
                seats[each.role] = Counter(islice(chain(nodes, repeat("")), count))
        return seats

    def starved(self, gang: Gang, *, seen_only: bool = False) -> WaitReason | None:
        """Whether a ResourceQuota now stands in the way of the pods that it has yet to make."""
        if (plan := self._plans.get(gang.job)) is None or gang.namespace not in self.allowances:
            return None
        everyone = [seat for each in self._plans.values() for seat in each.unmade]
        for seat in everyone:
            self.allowances.reserve(seat, -1)
        reason = self.allowances.objection(gang.namespace, plan.unmade, seen_only=seen_only)
        for seat in everyone:
            self.allowances.reserve(seat, +1)
        return reason

    def bound(self, gang: Gang) -> Vacancies:
        return _by_role(pod for pod in self._pods_by_job.get(gang.job, {}).values() if pod.node)

    def _plan_of(self, gang: Gang) -> _Plan | None:
        """A job's pods belong to one plan, even if somebody has copied its entry."""
        plan = self._plans.get(gang.job)
        return plan if plan and plan.gang.uid == gang.uid else None

    def _count(self, pod: Occupant, sign: int) -> None:
        self.floor.occupy(pod, sign)
        self.allowances.count(pod, sign)

    def _hold(self, plan: _Plan, sign: int) -> None:
        for seat in plan.vacant:
            self.floor.occupy(seat, sign)
        for seat in plan.unmade:
            self.allowances.reserve(seat, sign)

    def _replan(self, plan: _Plan) -> None:
        """Pods may land unevenly on a plan's nodes, so its vacancies are whatever is left of it."""
        gang, pods = plan.gang, self._pods_by_job.get(plan.gang.job, {}).values()
        made, bound = Counter(pod.role for pod in pods), self.bound(gang)
        roles, paid = {role.name: role for role in gang.roles}, plan.admission.counts(gang)
        known = {(seat.role, seat.node, seat.count): seat for seat in plan.vacant}
        vacant, unmade = [], []
        for assignment in (a for a in plan.admission.assignments if a.role in roles):
            role, taken = roles[assignment.role], bound.get(assignment.role, {})
            left = paid[role.name] - sum(taken.values())
            for node, planned in assignment.nodes.items():
                if (count := min(planned - taken.get(node, 0), left)) > 0:
                    same = known.pop((role.name, node, count), None)
                    vacant.append(same or Occupant.seats(gang, role, assignment, node, count))
                    if same is None:
                        self.floor.occupy(vacant[-1])
                    left -= count
            if (count := paid[role.name] - made[role.name]) > 0:
                unmade.append(Occupant.seats(gang, role, assignment, "", count))
        for seat in known.values():
            self.floor.occupy(seat, -1)
        for seats, sign in ((plan.unmade, -1), (unmade, +1)):
            for seat in seats:
                self.allowances.reserve(seat, sign)
        held = Counter((each.role, each.node) for each in pods if each.node)
        held.update({(seat.role, seat.node): seat.count for seat in vacant})
        self.gains.nodes.update(node for _, node in plan.held - held)
        plan.vacant, plan.unmade, plan.held = vacant, unmade, held
        if vacant:
            self.shaken[gang.uid] = None

    def _shake_unmade(self, namespaces: set[str]) -> None:
        for plan in self._plans.values():
            if plan.unmade and plan.gang.namespace in namespaces:
                self.shaken[plan.gang.uid] = None

    def _shake(self, node: str) -> None:
        for occupant in self.floor.occupants(node):
            if occupant.vacant:
                self.shaken[self._plans[occupant.job].gang.uid] = None


def _by_role(occupants: Iterable[Occupant]) -> Vacancies:
    counts: dict[str, Counter[str]] = {}
    for occupant in occupants:
        counts.setdefault(occupant.role, Counter())[occupant.node] += occupant.count
    return counts
