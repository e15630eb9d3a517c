"""The arithmetic of shared quota.

Queues are the leaves of a tree of cohorts, and each node has an account. A node's capacity is its
own quota plus what its children lend. The part that a lending limit keeps back is spent first, and
only what is used beyond that counts against the parent.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from muster.core.cache.search_memo import Precedents
from muster.core.model.queues import STOPPED, Cohort, FairSharing, Fault, Queue, Setup, Stop
from muster.core.model.resources import ONE, Amounts, Slot, Usage, total

MAX_DEPTH = 64


class Share(NamedTuple):
    """How much of its cohort a node borrows, in its most borrowed resource, for its weight."""

    boundless: bool  # it borrows with a weight of zero, which ranks above any other share
    per_mille: float


NO_SHARE = Share(False, 0.0)


class Account:
    def __init__(self, spec: Queue | Cohort, parent: "Account | None") -> None:
        self.spec = spec
        self.name = spec.name
        self.parent = parent
        self.lineage: tuple[Account, ...] = (self, *(parent.lineage if parent else ()))
        self.root = self.lineage[-1]
        self.is_spare = isinstance(self.root.spec, Cohort) and self.root.spec.spare  # its tree
        self.children: list[Account] = []
        self.leaves: list[Account] = []
        self.fair_sharing: tuple[FairSharing, ...] = ()
        self.height = 0  # above its furthest leaf
        self.capacity: dict[Slot, int] = defaultdict(int)
        self.kept: dict[Slot, int] = defaultdict(int)
        self.used: dict[Slot, int] = defaultdict(int)
        self.edition = 0  # goes up whenever the holdings of a queue below it change
        self.precedents = Precedents()  # of a queue: the flavors that its gangs were given
        if parent:
            parent.children.append(self)

    def charge(self, usage: Usage, sign: int = 1) -> None:
        for slot, amount in usage.items():
            amount *= sign
            for account in self.lineage:
                above = account.seen_above(slot, amount)
                account.used[slot] += amount
                amount = above

    def seen_above(self, slot: Slot, change: int) -> int:
        """The part of a change in its use that would count against the parent."""
        if not (kept := self.kept[slot]):
            return change
        beyond = self.used[slot] - kept
        return max(beyond + change, 0) - max(beyond, 0)

    def available(self, slot: Slot) -> int:
        """How much more it can use now."""
        unused = self.capacity[slot] - self.used[slot]
        if self.parent is None:
            return max(unused, 0)
        available = self.kept_unused(slot) + self.parent.available(slot)
        limit = self._borrowing_limit(slot)
        return available if limit is None else max(min(available, unused + limit), 0)

    def ceiling(self, slot: Slot) -> int:
        """How much it could use if nothing else ran."""
        if self.parent is None:
            return self.capacity[slot]
        ceiling = self.kept[slot] + self.parent.ceiling(slot)
        limit = self._borrowing_limit(slot)
        return ceiling if limit is None else min(ceiling, self.capacity[slot] + limit)

    def fits(self, usage: Usage) -> bool:
        return all(amount <= self.available(slot) for slot, amount in usage.items())

    def borrows(self, slots: Iterable[Slot]) -> bool:
        return any(self.used[slot] > self.capacity[slot] for slot in slots)

    def borrows_anything(self) -> bool:
        return self.borrows(list(self.used))

    def owns(self, usage: Usage) -> bool:
        """Whether it could take this on without borrowing."""
        return all(self.used[s] + amount <= self.capacity[s] for s, amount in usage.items())

    def passed_up(self, usage: Usage) -> Usage:
        """The part of a new charge that would count against the parent."""
        return {s: max(amount - self.kept_unused(s), 0) for s, amount in usage.items()}

    def source(self, slot: Slot, amount: int) -> "Account":
        """The nearest node whose own capacity covers a new charge, or else the root."""
        for account in self.lineage:
            if account.used[slot] + amount <= account.capacity[slot]:
                return account
            amount -= account.kept_unused(slot)
        return self.root

    def share(self) -> Share:
        if self.parent is None:
            return NO_SHARE
        borrowed: dict[str, int] = defaultdict(int)
        for slot, used in self.used.items():
            if used > self.capacity[slot]:
                borrowed[slot.resource] += used - self.capacity[slot]
        lendable, weight = self.parent.lendable, self.spec.weight
        # One division of whole numbers, so that shares which are equal compare as equal.
        shares = [
            amount * 1000 * ONE / (lendable[resource] * (weight or ONE))
            for resource, amount in borrowed.items()
            if lendable[resource]
        ]
        return Share(weight == 0, max(shares)) if shares else NO_SHARE

    @cached_property
    def lendable(self) -> Amounts:
        slots = list(self.root.capacity)
        return total(Amounts({slot.resource: self.ceiling(slot)}) for slot in slots)

    def branches(self, other: "Account") -> "tuple[Account, Account]":
        """Our ancestor and theirs that are siblings: the two nodes whose claims are compared."""
        pairs = zip(reversed(self.lineage), reversed(other.lineage), strict=False)
        return next((ours, theirs) for ours, theirs in pairs if ours is not theirs)

    def kept_unused(self, slot: Slot) -> int:
        return max(self.kept[slot] - self.used[slot], 0)

    def _borrowing_limit(self, slot: Slot) -> int | None:
        quota = self.spec.quotas.get(slot)
        return quota.borrowing_limit if quota else None


class Tree:
    """The accounts of a setup, with nothing charged yet."""

    def __init__(self, setup: Setup) -> None:
        self.cohorts: dict[str, Account] = {}
        self.queues: dict[str, Account] = {}
        self.faults: dict[str, Fault] = {}  # of the queues that admit nothing
        for name in setup.cohorts:
            self._plant(_ancestry(setup, name)[0])
        for queue in setup.queues.values():
            chain, fault = _ancestry(setup, queue.parent)
            self.queues[queue.name] = Account(queue, self._plant(chain))
            if fault := _fault(setup, queue) or fault:
                self.faults[queue.name] = fault
        for account in (*self.cohorts.values(), *self.queues.values()):
            always = tuple(FairSharing) if account.is_spare else ()
            account.fair_sharing = always or setup.fair_sharing
            if account.parent is None:
                _sum_up(account)

    def adopt(self, old: "Tree") -> set[str]:
        """Take over its accounts, charges and all, for each root under which nothing has changed.

        Returns their queues.
        """
        kept = set[str]()
        for root in dict.fromkeys(account.root for account in self.queues.values()):
            before = (old.cohorts if root.children else old.queues).get(root.name)
            names = [leaf.name for leaf in root.leaves]
            faults = all(self.faults.get(name) == old.faults.get(name) for name in names)
            if before and before.parent is None and faults and _is_alike(root, before):
                kept.update(names)
                self._graft(before)
        return kept

    @cached_property
    def spare_queues(self) -> list[Account]:
        return [each for each in self.queues.values() if each.is_spare]

    @cached_property
    def has_quota_elsewhere(self) -> bool:
        """Whether there is a spare tree, and another that shares the nodes with it."""
        return 0 < len(self.spare_queues) < len(self.queues)

    @cached_property
    def guarantors(self) -> list[Account]:
        """The accounts of the spare tree that keep something back, from other trees too."""
        accounts = dict.fromkeys(each for queue in self.spare_queues for each in queue.lineage)
        return [each for each in accounts if any(each.kept.values())]

    def _graft(self, account: Account) -> None:
        (self.queues if isinstance(account.spec, Queue) else self.cohorts)[account.name] = account
        for child in account.children:
            self._graft(child)

    def _plant(self, chain: list[Cohort]) -> Account | None:
        account = None
        for cohort in reversed(chain):
            account = self.cohorts.get(cohort.name) or Account(cohort, account)
            self.cohorts[cohort.name] = account
        return account


def _is_alike(ours: Account, theirs: Account) -> bool:
    return (ours.spec, len(ours.children)) == (theirs.spec, len(theirs.children)) and all(
        map(_is_alike, ours.children, theirs.children)
    )


def cohort_fault(setup: Setup, name: str) -> Fault | None:
    return _ancestry(setup, name)[1]


def _ancestry(setup: Setup, name: str) -> tuple[list[Cohort], Fault | None]:
    """A cohort and its ancestors, or none if they form no tree. Naming a cohort makes it exist."""
    chain: dict[str, Cohort] = {}
    while name:
        if name in chain:
            cycle = " -> ".join([*list(chain)[list(chain).index(name) :], name])
            text = f"its cohorts form a cycle ({cycle}); clear one spec.parentName"
            return [], Fault("CohortCycle", text)
        if len(chain) == MAX_DEPTH:
            return [], Fault("Invalid", f"its cohorts are nested more than {MAX_DEPTH} deep")
        chain[name] = setup.cohorts.get(name) or Cohort(name)
        name = chain[name].parent
    return list(chain.values()), next((c.fault for c in chain.values() if c.fault), None)


def _fault(setup: Setup, queue: Queue) -> Fault | None:
    if queue.fault:
        return queue.fault
    if queue.stop is not Stop.NO:
        return STOPPED
    names = [name for group in queue.groups for name in group.flavors]
    if missing := [name for name in names if name not in setup.flavors]:
        text = f"ResourceFlavor {', '.join(missing)} does not exist; create it"
        return Fault("FlavorNotFound", text)
    return next(filter(None, (setup.flavors[name].fault for name in names)), None)


def _sum_up(account: Account) -> None:
    for slot, quota in account.spec.quotas.items():
        account.capacity[slot] = quota.nominal
    if isinstance(account.spec, Queue):
        account.leaves.append(account)
    for child in account.children:
        _sum_up(child)
        account.height = max(account.height, child.height + 1)
        account.leaves += child.leaves
        for slot, capacity in child.capacity.items():
            account.capacity[slot] += capacity - child.kept[slot]
    for slot, quota in account.spec.quotas.items():
        if quota.lending_limit is not None:
            account.kept[slot] = max(account.capacity[slot] - quota.lending_limit, 0)
