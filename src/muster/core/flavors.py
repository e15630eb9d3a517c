"""Choosing a flavor for each role and resource group of a gang."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from muster.core import reasons
from muster.core.amounts import ONE, PODS, Amounts, Slot, Usage, spell
from muster.core.books import Books
from muster.core.constraints import Labels, repelling
from muster.core.gang import Admission, Assignment, Gang, Role
from muster.core.preemption import Bid, Victim
from muster.core.queues import Flavor, Fungibility, Queue, ResourceGroup, Victims
from muster.core.reasons import Reason
from muster.core.tree import Account

MOST_SEARCHES = 16  # for one gang; there are exponentially many ways to combine flavors

Pick = tuple[str, str]  # a role and a flavor


class Mode(IntEnum):
    """How well a flavor would do, from worst to best."""

    UNSUITED = 0
    TOO_SMALL = 1  # even if nothing else ran
    BUSY = 2  # and the gang has no claim to what others are using
    NO_VICTIMS = 3  # it has a claim, and nobody that it may preempt
    PREEMPT = 4  # from its own queue
    RECLAIM = 5  # from borrowers alone
    FIT = 6


class Grade(NamedTuple):
    mode: Mode
    reach: int = 0  # how far up the tree it has to borrow; 0 if it does not
    note: str = ""


class Choice(Struct, frozen=True):
    """The best flavors that a gang can get now."""

    admission: Admission
    usage: Usage
    mode: Mode
    reach: int
    contested: frozenset[Slot]
    reason: Reason | None  # why it cannot start on free quota


def choose_flavors(
    books: Books,
    queue: Queue,
    gang: Gang,
    find_victims: Callable[[Bid], list[Victim]],
    ruled_out: frozenset[Pick],
) -> Choice | Reason:
    """A `Reason` alone means that no amount of waiting would help.

    Each role takes the best flavor that it finds, and so may take the only one that would do for a
    later role, or one whose nodes lack its other resources. It is then made to take another.
    """
    results: dict[frozenset[Pick], Choice | Reason] = {}
    untried = deque([ruled_out])
    while untried and len(results) < MOST_SEARCHES:
        if (barred := untried.popleft()) not in results:
            search = _Search(books, queue, gang, find_victims, barred)
            result = results[barred] = search.run()
            if isinstance(result, Choice) and result.mode >= Mode.PREEMPT:
                return result
            untried += (barred | {pick} for pick in search.in_the_way or ())
    return max(results.values(), key=lambda r: r.mode if isinstance(r, Choice) else Mode.UNSUITED)


class _Search:
    def __init__(
        self,
        books: Books,
        queue: Queue,
        gang: Gang,
        find_victims: Callable[[Bid], list[Victim]],
        barred: frozenset[Pick] = frozenset(),
    ) -> None:
        self.in_the_way: list[Pick] | None = None  # of the role that is worst off
        self._barred = barred
        self._movable: list[tuple[Role, Flavor]] = []  # choices so far that had an alternative
        self._books = books
        self._queue = queue
        self._account: Account = books.tree.queues[queue.name]
        self._gang = gang
        self._find_victims = find_victims
        self._usage: dict[Slot, int] = defaultdict(int)  # of the roles settled so far
        self._grades: list[tuple[Slot, Grade]] = []
        self._notes: list[str] = []

    def run(self) -> Choice | Reason:
        assignments = []
        for role in self._gang.roles:
            assignment = self._assign(role)
            if isinstance(assignment, Reason):
                return assignment
            assignments.append(assignment)
        contested = frozenset(slot for slot, grade in self._grades if grade.mode < Mode.FIT)
        return Choice(
            Admission(self._queue.name, tuple(assignments)),
            dict(self._usage),
            mode=min((grade.mode for _, grade in self._grades), default=Mode.FIT),
            reach=max((grade.reach for _, grade in self._grades), default=0),
            contested=contested,
            reason=reasons.quota(self._queue.name, self._notes) if contested else None,
        )

    def _assign(self, role: Role) -> Assignment | Reason:
        covered = {resource for group in self._queue.groups for resource in group.resources}
        wanted = _wanted(role, count_pods=PODS in covered)
        free = self._books.setup.uncharged
        wanted = Amounts(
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
                flavor = self._choose(role, group, Amounts(part), labels)
                if isinstance(flavor, Reason):
                    return flavor
                chosen |= dict.fromkeys(part, flavor)
                labels |= flavor.node_labels
        names = {resource: flavor.name for resource, flavor in chosen.items()}
        tolerations = dict.fromkeys(t for flavor in chosen.values() for t in flavor.tolerations)
        return Assignment(role.name, role.count, names, wanted, labels, tuple(tolerations))

    def _choose(
        self, role: Role, group: ResourceGroup, wanted: Amounts, labels: Labels
    ) -> Flavor | Reason:
        policy = self._queue.fungibility
        options = []
        names = [name for name in group.flavors if (role.name, name) not in self._barred]
        for name in names or group.flavors:
            flavor = self._books.setup.flavors[name]
            grades = dict(self._grade_flavor(role, flavor, wanted, labels))
            worst = min(grades.values(), key=lambda grade: _merit(grade, policy))
            options.append((worst, flavor, grades))
            if _settles(worst, policy):
                break
        else:
            worst, flavor, grades = max(options, key=lambda option: _merit(option[0], policy))
        if worst.mode <= Mode.TOO_SMALL or (worst.mode < Mode.PREEMPT and self.in_the_way is None):
            suited = {each.name for grade, each, _ in options if grade.mode is not Mode.UNSUITED}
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
            return explain(self._queue.name, (option[0].note for option in options))
        if worst.mode < Mode.FIT:
            usable = [grade.note for grade, _, _ in options if Mode.BUSY <= grade.mode < Mode.FIT]
            self._notes.append(f"needs {', or '.join(usable)}")
        for slot, grade in grades.items():
            self._usage[slot] += wanted[slot.resource]
            self._grades.append((slot, grade))
        return flavor

    def _grade_flavor(
        self, role: Role, flavor: Flavor, wanted: Amounts, labels: Labels
    ) -> Iterator[tuple[Slot, Grade]]:
        objection = _objection(role, flavor, labels)
        for resource, amount in wanted.items():
            slot = Slot(flavor.name, resource)
            if objection:
                yield slot, Grade(Mode.UNSUITED, note=f"flavor {flavor.name} {objection}")
            else:
                yield slot, self._grade(slot, self._usage.get(slot, 0) + amount)

    def _grade(self, slot: Slot, amount: int) -> Grade:
        account, policy = self._account, self._queue.preemption
        source = account.source(slot, amount)
        if amount <= account.available(slot):
            return Grade(Mode.FIT, source.height)
        note = reasons.need(slot, amount)
        if amount > (ceiling := account.ceiling(slot)):
            note = f"it needs {note}, and can have {spell(slot.resource, ceiling)} at most"
            return Grade(Mode.TOO_SMALL, note=note)
        shares_fairly = account.fair_sharing and policy.in_cohort is not Victims.NONE
        if not (
            amount <= account.capacity[slot] or source.parent or policy.to_borrow or shares_fairly
        ):
            return Grade(Mode.BUSY, source.height, note)
        bid = Bid(self._gang, self._queue, account, {slot: amount}, frozenset([slot]))
        if not (victims := self._find_victims(bid)):
            return Grade(Mode.NO_VICTIMS, source.height, note)
        own = any(victim.holding.admission.queue == account.name for victim in victims)
        with self._books.without(victim.holding for victim in victims):
            reach = account.source(slot, amount).height
        return Grade(Mode.PREEMPT if own else Mode.RECLAIM, reach, note)


def _wanted(role: Role, *, count_pods: bool) -> Amounts:
    wanted = Amounts(role.requests | ({PODS: ONE} if count_pods else {})) * role.count
    return Amounts({resource: amount for resource, amount in wanted.items() if amount})


def _objection(role: Role, flavor: Flavor, labels: Labels) -> str:
    """Why this role's pods cannot run on the flavor's nodes, which also have `labels`."""
    if taint := repelling(flavor.taints, role.constraints.tolerations + flavor.tolerations):
        return f"has the taint {taint}"
    if any(labels.get(key, value) != value for key, value in flavor.node_labels.items()):
        return "is on other nodes than the flavor of its other resources"
    together = {**labels, **flavor.node_labels}
    if not any(choice.could_match(together) for choice in role.constraints.node_choices):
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
