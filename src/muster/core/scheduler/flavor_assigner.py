"""Choosing a flavor for each role and resource group of a gang."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from muster.core import reasons
from muster.core.cache.cache import Cache
from muster.core.model.admission import Admission, Assignment
from muster.core.model.constraints import Labels, untolerated_taint
from muster.core.model.gang import Role
from muster.core.model.queues import Flavor, Fungibility, Queue, ResourceGroup
from muster.core.model.resources import ONE, PODS, FlavorResource, Resources, Usage, format_quantity
from muster.core.model.wait_reason import WaitReason
from muster.core.scheduler.fit import Grade, Mode, Need

MOST_SEARCHES = 16  # for one gang; there are exponentially many ways to combine flavors

Pick = tuple[str, str]  # a role and a flavor


class Choice(Struct, frozen=True):
    """The best flavors that a gang can get now."""

    admission: Admission
    usage: Usage
    mode: Mode
    reach: int
    contested: frozenset[FlavorResource]
    reason: WaitReason | None  # why it cannot start on free quota


def choose_flavors(
    cache: Cache,
    queue: Queue,
    roles: tuple[Role, ...],
    grade: Callable[[Need], Grade],
    ruled_out: frozenset[Pick],
) -> Choice | WaitReason:
    """A `WaitReason` alone means that no amount of waiting would help."""
    case = ruled_out, tuple((r.name, r.count, r.requests, r.constraints) for r in roles)
    return cache.tree.queues[queue.name].search_memo.follow(
        case, grade, lambda ask: _best(cache, queue, roles, ask, ruled_out)
    )


def _best(
    cache: Cache,
    queue: Queue,
    roles: tuple[Role, ...],
    grade: Callable[[Need], Grade],
    ruled_out: frozenset[Pick],
) -> Choice | WaitReason:
    """The search, which learns of what is in use only through `grade`.

    Each role takes the best flavor that it finds, and so may take the only one that would do for a
    later role, or one whose nodes lack its other resources. It is then made to take another.
    """
    results: dict[frozenset[Pick], Choice | WaitReason] = {}
    untried = deque([ruled_out])
    while untried and len(results) < MOST_SEARCHES:
        if (barred := untried.popleft()) not in results:
            search = _Search(cache, queue, grade, barred)
            result = results[barred] = search.run(roles)
            if isinstance(result, Choice) and result.mode >= Mode.PREEMPT:
                return result
            untried += (barred | {pick} for pick in search.in_the_way or ())
    return max(results.values(), key=lambda r: r.mode if isinstance(r, Choice) else Mode.UNSUITED)


class _Option(NamedTuple):
    flavor: Flavor
    grades: dict[FlavorResource, Grade]
    worst: Grade
    note: str  # on the worst


class _Search:
    def __init__(
        self,
        cache: Cache,
        queue: Queue,
        grade: Callable[[Need], Grade],
        barred: frozenset[Pick],
    ) -> None:
        self.in_the_way: list[Pick] | None = None  # of the role that is worst off
        self._barred = barred
        self._movable: list[tuple[Role, Flavor]] = []  # choices so far that had an alternative
        self._cache = cache
        self._queue = queue
        self._grade = grade
        self._usage: dict[FlavorResource, int] = defaultdict(int)  # of the roles settled so far
        self._grades: list[tuple[FlavorResource, Grade]] = []
        self._notes: list[str] = []

    def run(self, roles: tuple[Role, ...]) -> Choice | WaitReason:
        assignments = []
        for role in roles:
            assignment = self._assign(role)
            if isinstance(assignment, WaitReason):
                return assignment
            assignments.append(assignment)
        contested = frozenset(fr for fr, grade in self._grades if grade.mode < Mode.FIT)
        return Choice(
            Admission(self._queue.name, tuple(assignments)),
            dict(self._usage),
            mode=min((grade.mode for _, grade in self._grades), default=Mode.FIT),
            reach=max((grade.reach for _, grade in self._grades), default=0),
            contested=contested,
            reason=reasons.quota(self._queue.name, self._notes) if contested else None,
        )

    def _assign(self, role: Role) -> Assignment | WaitReason:
        covered = {resource for group in self._queue.groups for resource in group.resources}
        wanted = _wanted(role, count_pods=PODS in covered)
        free = self._cache.config.uncharged
        wanted = Resources(
            {
                r: n
                for r, n in wanted.items()
                if not r.startswith(free) and (r in covered or not self._queue.open_ended)
            }
        )
        if uncovered := wanted.keys() - covered:
            return reasons.uncovered(self._queue.name, min(uncovered))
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
        return Assignment(role.name, role.count, names, wanted, labels, tuple(tolerations))

    def _choose(
        self, role: Role, group: ResourceGroup, wanted: Resources, labels: Labels
    ) -> Flavor | WaitReason:
        policy = self._queue.fungibility
        options = []
        names = [name for name in group.flavors if (role.name, name) not in self._barred]
        for name in names or group.flavors:
            flavor = self._cache.config.flavors[name]
            options.append(option := self._option(role, flavor, wanted, labels))
            if _settles(option.worst, policy):
                break
        else:
            option = max(options, key=lambda each: _merit(each.worst, policy))
        flavor, grades, worst, _ = option
        if worst.mode <= Mode.TOO_SMALL or (worst.mode < Mode.PREEMPT and self.in_the_way is None):
            suited = {o.flavor.name for o in options if o.worst.mode is not Mode.UNSUITED}
            self.in_the_way = [
                (other.name, taken.name)
                for other, taken in self._movable
                if taken.name in suited
                or (other is role and taken.node_labels and len(suited) < len(names))
            ]
        if len(names) > 1:
            self._movable.append((role, flavor))
        if worst.mode <= Mode.TOO_SMALL:
            explain = reasons.no_flavor if worst.mode is Mode.UNSUITED else reasons.too_large
            return explain(self._queue.name, (each.note for each in options))
        if worst.mode < Mode.FIT:
            usable = [each.note for each in options if Mode.BUSY <= each.worst.mode < Mode.FIT]
            self._notes.append(f"needs {', or '.join(usable)}")
        for fr, grade in grades.items():
            self._usage[fr] += wanted[fr.resource]
            self._grades.append((fr, grade))
        return flavor

    def _option(self, role: Role, flavor: Flavor, wanted: Resources, labels: Labels) -> _Option:
        if objection := _objection(role, flavor, labels):
            return _Option(flavor, {}, Grade(Mode.UNSUITED), f"flavor {flavor.name} {objection}")
        frs = (FlavorResource(flavor.name, resource) for resource in wanted)
        needs = {fr: self._usage.get(fr, 0) + wanted[fr.resource] for fr in frs}
        grades = {fr: self._grade((fr, amount)) for fr, amount in needs.items()}
        fr = min(grades, key=lambda each: _merit(grades[each], self._queue.fungibility))
        note = reasons.need(fr, needs[fr])
        if grades[fr].mode is Mode.TOO_SMALL:
            ceiling = self._cache.tree.queues[self._queue.name].potential_available(fr)
            note = f"it needs {note}, and can have {format_quantity(fr.resource, ceiling)} at most"
        return _Option(flavor, grades, grades[fr], note)


def _wanted(role: Role, *, count_pods: bool) -> Resources:
    wanted = Resources(role.requests | ({PODS: ONE} if count_pods else {})) * role.count
    return Resources({resource: amount for resource, amount in wanted.items() if amount})


def _objection(role: Role, flavor: Flavor, labels: Labels) -> str:
    """Why this role's pods cannot run on the flavor's nodes, which also have `labels`."""
    if taint := untolerated_taint(flavor.taints, role.constraints.tolerations + flavor.tolerations):
        return f"has the taint {taint}"
    if any(labels.get(key, value) != value for key, value in flavor.node_labels.items()):
        return "is on other nodes than the flavor of its other resources"
    together = {**labels, **flavor.node_labels}
    if not any(choice.could_match(together) for choice in role.constraints.node_terms):
        return "has node labels that it rules out"
    return ""


def _merit(grade: Grade, policy: Fungibility) -> tuple[int, int, int]:
    viable = min(grade.mode, Mode.PREEMPT)
    if policy.rather_preempt_than_borrow:
        return viable, -grade.reach, grade.mode
    return viable, grade.mode, -grade.reach


def _settles(grade: Grade, policy: Fungibility) -> bool:
    return (
        grade.mode >= Mode.PREEMPT
        and (grade.mode is Mode.FIT or policy.settle_for_preemption)
        and (grade.reach == 0 or policy.settle_for_borrowing)
    )
