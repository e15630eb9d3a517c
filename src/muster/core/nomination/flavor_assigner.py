"""Choosing a flavor for each role and resource group of a gang."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from muster.core import reasons
from muster.core.cache.cache import Cache
from muster.core.model.admission import HEADROOM, Admission, Assignment
from muster.core.model.constraints import Labels, untolerated_taint
from muster.core.model.device_charge import IMPLICIT_PREFIX
from muster.core.model.gang import Role
from muster.core.model.gpus import is_gpu
from muster.core.model.queues import Flavor, Fungibility, Queue, QueueConfig, ResourceGroup
from muster.core.model.resources import ONE, PODS, FlavorResource, Resources, Usage, format_quantity
from muster.core.model.wait_reason import WaitReason
from muster.core.nomination.fit import Fit, FitMode, Need
from muster.core.nomination.topology_assigner import topology_mismatches

MOST_SEARCHES = 16  # for one gang; there are exponentially many ways to combine flavors

RoleFlavor = tuple[str, str]  # a role and a flavor


class FlavorAssignment(Struct, frozen=True):
    """The best flavors that a gang can get now."""

    admission: Admission
    usage: Usage
    mode: FitMode
    borrow_level: int
    contested: frozenset[FlavorResource]
    reason: WaitReason | None  # why it cannot start on free quota


def assign_flavors(
    cache: Cache,
    queue: Queue,
    roles: tuple[Role, ...],
    fit: Callable[[Need], Fit],
    ruled_out: frozenset[RoleFlavor],
) -> FlavorAssignment | WaitReason:
    """The best flavors for these roles. A bare `WaitReason` means that waiting cannot help."""
    quota = cache.tree.queues[queue.name]
    pods = tuple(
        (r.name, r.count, r.requests, r.device_charge, r.constraints, r.topology) for r in roles
    )
    case = ruled_out, pods, quota.root.is_grown
    return quota.search_memo.follow(
        case, fit, lambda ask: _best(cache, queue, roles, ask, ruled_out)
    )


def _best(
    cache: Cache,
    queue: Queue,
    roles: tuple[Role, ...],
    fit: Callable[[Need], Fit],
    ruled_out: frozenset[RoleFlavor],
) -> FlavorAssignment | WaitReason:
    """The search itself. It sees the current usage only through `fit`.

    Each role takes the best flavor that it finds. That may be the only flavor that suits a later
    role, or one whose nodes lack the role's other resources. The search is then repeated with that
    choice barred.
    """
    results: dict[frozenset[RoleFlavor], FlavorAssignment | WaitReason] = {}
    untried = deque([ruled_out])
    while untried and len(results) < MOST_SEARCHES:
        if (barred := untried.popleft()) not in results:
            search = _Search(cache, queue, fit, barred)
            result = results[barred] = search.run(roles)
            if isinstance(result, FlavorAssignment) and result.mode >= FitMode.PREEMPT:
                return result
            untried += (barred | {choice} for choice in search.in_the_way or ())
    return max(
        results.values(),
        key=lambda r: r.mode if isinstance(r, FlavorAssignment) else FitMode.UNSUITED,
    )


class _Option(NamedTuple):
    flavor: Flavor
    fits: dict[FlavorResource, Fit]
    worst: Fit
    note: str  # describes the worst fit, for the wait reason


class _Search:
    """One greedy pass over the roles and their resource groups."""

    def __init__(
        self,
        cache: Cache,
        queue: Queue,
        fit: Callable[[Need], Fit],
        barred: frozenset[RoleFlavor],
    ) -> None:
        # Earlier choices that may have kept the worst-off role from fitting.
        self.in_the_way: list[RoleFlavor] | None = None
        self._barred = barred
        self._movable: list[tuple[Role, Flavor]] = []  # choices so far that had an alternative
        self._cache = cache
        self._queue = queue
        self._fit = fit
        self._usage: dict[FlavorResource, int] = defaultdict(int)  # of the roles assigned so far
        self._fits: list[tuple[FlavorResource, Fit]] = []
        self._notes: list[str] = []
        self._of_groups: dict[tuple[ResourceGroup, str], Flavor] = {}  # what pod set groups share

    def run(self, roles: tuple[Role, ...]) -> FlavorAssignment | WaitReason:
        assignments = []
        for role in roles:
            assignment = self._assign(role)
            if isinstance(assignment, WaitReason):
                return assignment
            assignments.append(assignment)
        contested = frozenset(fr for fr, fit in self._fits if fit.mode < FitMode.FIT)
        return FlavorAssignment(
            Admission(self._queue.name, tuple(assignments)),
            dict(self._usage),
            mode=min((fit.mode for _, fit in self._fits), default=FitMode.FIT),
            borrow_level=max((fit.borrow_level for _, fit in self._fits), default=0),
            contested=contested,
            reason=reasons.quota(self._queue, self._notes) if contested else None,
        )

    def _assign(self, role: Role) -> Assignment | WaitReason:
        covered = {resource for group in self._queue.groups for resource in group.resources}
        pods = 0 if role.name == HEADROOM else role.count
        asked = _wanted(role, count_pods=PODS in covered and pods > 0)
        wanted = chargeable(self._cache.config, self._queue, asked)
        if uncovered := wanted.keys() - covered:
            return reasons.uncovered(self._queue, min(uncovered))
        if named := role.constraints.gpu_flavor:
            with_gpus = (group for group in self._queue.groups if any(map(is_gpu, group.resources)))
            offered = [
                n for group in with_gpus for n in group.flavors if self._queue.kind.has_flavors
            ]
            if named not in offered:
                return reasons.no_gpu_flavor(self._queue.title, named, offered)
        chosen: dict[str, Flavor] = {}
        labels: dict[str, str] = {}
        for group in self._queue.groups:
            if part := {name: wanted[name] for name in group.resources if name in wanted}:
                flavor = self._choose(role, group, Resources(part), labels)
                if isinstance(flavor, WaitReason):
                    return flavor
                chosen |= dict.fromkeys(part, flavor)
                labels |= flavor.node_labels
        names = {resource: flavor.name for resource, flavor in chosen.items()}
        tolerations = dict.fromkeys(t for flavor in chosen.values() for t in flavor.tolerations)
        given = (names, wanted, labels, tuple(tolerations))
        return Assignment(role.name, pods, *given, devices=role.device_charge)

    def _choose(
        self, role: Role, group: ResourceGroup, wanted: Resources, labels: Labels
    ) -> Flavor | WaitReason:
        policy = self._queue.fungibility
        options = []
        names = [name for name in group.flavors if (role.name, name) not in self._barred]
        request = role.topology
        pod_set_group = request.group if request and not request.topology else ""
        unsuited = topology_mismatches(self._cache.config, self._queue, group, role)
        if peers := self._of_groups.get((group, pod_set_group)):
            others = (name for name in group.flavors if name != peers.name)
            unsuited |= dict.fromkeys(others, "is not that of the rest of its pod set group")
        for name in names or group.flavors:
            flavor = self._cache.config.flavors[name]
            options.append(option := self._option(role, flavor, wanted, labels, unsuited))
            if _stops_search(option.worst, policy):
                break
        else:
            option = max(options, key=lambda each: _merit(each.worst, policy))
        flavor, fits, worst, _ = option
        if worst.mode <= FitMode.TOO_SMALL or (
            worst.mode < FitMode.PREEMPT and self.in_the_way is None
        ):
            suited = {o.flavor.name for o in options if o.worst.mode is not FitMode.UNSUITED}
            self.in_the_way = [
                (other.name, taken.name)
                for other, taken in self._movable
                if taken.name in suited
                or taken is peers
                or (other is role and taken.node_labels and len(suited) < len(names))
            ]
        if len(names) > 1:
            self._movable.append((role, flavor))
        if pod_set_group:
            self._of_groups[group, pod_set_group] = flavor
        if worst.mode <= FitMode.TOO_SMALL:
            explain = reasons.no_flavor if worst.mode is FitMode.UNSUITED else reasons.too_large
            if all(each.flavor.name in unsuited for each in options):
                explain = reasons.no_topology
            return explain(self._queue, (each.note for each in options))
        if worst.mode < FitMode.FIT:
            usable = [
                each.note for each in options if FitMode.NO_FIT <= each.worst.mode < FitMode.FIT
            ]
            self._notes.append(f"needs {', or '.join(usable)}")
        for fr, fit in fits.items():
            self._usage[fr] += wanted[fr.resource]
            self._fits.append((fr, fit))
        return flavor

    def _option(
        self,
        role: Role,
        flavor: Flavor,
        wanted: Resources,
        labels: Labels,
        unsuited: dict[str, str],
    ) -> _Option:
        if mismatch := unsuited.get(flavor.name) or _mismatch(role, flavor, wanted, labels):
            return _Option(flavor, {}, Fit(FitMode.UNSUITED), f"flavor {flavor.name} {mismatch}")
        frs = (FlavorResource(flavor.name, resource) for resource in wanted)
        needs = {fr: self._usage.get(fr, 0) + wanted[fr.resource] for fr in frs}
        fits = {fr: self._fit((fr, amount)) for fr, amount in needs.items()}
        fr = min(fits, key=lambda each: _merit(fits[each], self._queue.fungibility))
        note = reasons.need(self._queue, fr, needs[fr])
        if fits[fr].mode is FitMode.TOO_SMALL:
            potential = self._cache.tree.queues[self._queue.name].potential_available(fr)
            note = (
                f"it needs {note}, and can have {format_quantity(fr.resource, potential)} at most"
            )
        return _Option(flavor, fits, fits[fr], note)


def chargeable(config: QueueConfig, queue: Queue, wanted: Resources) -> Resources:
    """The part of these amounts that needs quota in the queue."""
    charged = [name for name in wanted if not name.startswith(config.uncharged)]
    if queue.open_ended:
        covered = {name for group in queue.groups for name in group.resources}
        # Another class may well offer the very devices that the queue has a limit for.
        charged = [name for name in charged if name in covered or name.startswith(IMPLICIT_PREFIX)]
    return Resources({name: wanted[name] for name in charged})


def _wanted(role: Role, *, count_pods: bool) -> Resources:
    wanted = role.charge_for(role.count) | ({PODS: ONE * role.count} if count_pods else {})
    return Resources({resource: amount for resource, amount in wanted.items() if amount})


def _mismatch(role: Role, flavor: Flavor, wanted: Resources, labels: Labels) -> str:
    """Why this role's pods cannot run on the flavor's nodes, which also have `labels`."""
    if role.constraints.gpu_flavor not in ("", flavor.name) and any(map(is_gpu, wanted)):
        return "is not the one that it names"
    if taint := untolerated_taint(flavor.taints, role.constraints.tolerations + flavor.tolerations):
        return f"has the taint {taint}"
    if any(labels.get(key, value) != value for key, value in flavor.node_labels.items()):
        return "is on other nodes than the flavor of its other resources"
    together = {**labels, **flavor.node_labels}
    if not any(choice.could_match(together) for choice in role.constraints.node_terms):
        return "has node labels that it rules out"
    return ""


def _merit(fit: Fit, policy: Fungibility) -> tuple[int, int, int]:
    viable = min(fit.mode, FitMode.PREEMPT)
    if policy.rather_preempt_than_borrow:
        return viable, -fit.borrow_level, fit.mode
    return viable, fit.mode, -fit.borrow_level


def _stops_search(fit: Fit, policy: Fungibility) -> bool:
    """Whether the queue's flavor fungibility stops the search at this flavor."""
    return (
        fit.mode >= FitMode.PREEMPT
        and (fit.mode is FitMode.FIT or policy.settle_for_preemption)
        and (fit.borrow_level == 0 or policy.settle_for_borrowing)
    )
