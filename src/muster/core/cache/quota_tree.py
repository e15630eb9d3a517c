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
from muster.core.model.queues import (
    STOPPED,
    Cohort,
    FairSharing,
    InactiveReason,
    Queue,
    QueueConfig,
    StopPolicy,
)
from muster.core.model.resources import ONE, FlavorResource, Resources, Usage, total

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
        self.capacity: dict[FlavorResource, int] = defaultdict(int)
        self.kept: dict[FlavorResource, int] = defaultdict(int)
        self.used: dict[FlavorResource, int] = defaultdict(int)
        self.edition = 0  # goes up whenever the holdings of a queue below it change
        self.precedents = Precedents()  # of a queue: the flavors that its gangs were given
        if parent:
            parent.children.append(self)

    def charge(self, usage: Usage, sign: int = 1) -> None:
        for fr, amount in usage.items():
            amount *= sign
            for account in self.lineage:
                above = account.seen_above(fr, amount)
                account.used[fr] += amount
                amount = above

    def seen_above(self, fr: FlavorResource, change: int) -> int:
        """The part of a change in its use that would count against the parent."""
        if not (kept := self.kept[fr]):
            return change
        beyond = self.used[fr] - kept
        return max(beyond + change, 0) - max(beyond, 0)

    def available(self, fr: FlavorResource) -> int:
        """How much more it can use now."""
        unused = self.capacity[fr] - self.used[fr]
        if self.parent is None:
            return max(unused, 0)
        available = self.kept_unused(fr) + self.parent.available(fr)
        limit = self._borrowing_limit(fr)
        return available if limit is None else max(min(available, unused + limit), 0)

    def ceiling(self, fr: FlavorResource) -> int:
        """How much it could use if nothing else ran."""
        if self.parent is None:
            return self.capacity[fr]
        ceiling = self.kept[fr] + self.parent.ceiling(fr)
        limit = self._borrowing_limit(fr)
        return ceiling if limit is None else min(ceiling, self.capacity[fr] + limit)

    def fits(self, usage: Usage) -> bool:
        return all(amount <= self.available(fr) for fr, amount in usage.items())

    def borrows(self, frs: Iterable[FlavorResource]) -> bool:
        return any(self.used[fr] > self.capacity[fr] for fr in frs)

    def borrows_anything(self) -> bool:
        return self.borrows(list(self.used))

    def owns(self, usage: Usage) -> bool:
        """Whether it could take this on without borrowing."""
        return all(self.used[s] + amount <= self.capacity[s] for s, amount in usage.items())

    def passed_up(self, usage: Usage) -> Usage:
        """The part of a new charge that would count against the parent."""
        return {s: max(amount - self.kept_unused(s), 0) for s, amount in usage.items()}

    def source(self, fr: FlavorResource, amount: int) -> "Account":
        """The nearest node whose own capacity covers a new charge, or else the root."""
        for account in self.lineage:
            if account.used[fr] + amount <= account.capacity[fr]:
                return account
            amount -= account.kept_unused(fr)
        return self.root

    def share(self) -> Share:
        if self.parent is None:
            return NO_SHARE
        borrowed: dict[str, int] = defaultdict(int)
        for fr, used in self.used.items():
            if used > self.capacity[fr]:
                borrowed[fr.resource] += used - self.capacity[fr]
        lendable, weight = self.parent.lendable, self.spec.weight
        # One division of whole numbers, so that shares which are equal compare as equal.
        shares = [
            amount * 1000 * ONE / (lendable[resource] * (weight or ONE))
            for resource, amount in borrowed.items()
            if lendable[resource]
        ]
        return Share(weight == 0, max(shares)) if shares else NO_SHARE

    @cached_property
    def lendable(self) -> Resources:
        frs = list(self.root.capacity)
        return total(Resources({fr.resource: self.ceiling(fr)}) for fr in frs)

    def branches(self, other: "Account") -> "tuple[Account, Account]":
        """Our ancestor and theirs that are siblings: the two nodes whose claims are compared."""
        pairs = zip(reversed(self.lineage), reversed(other.lineage), strict=False)
        return next((ours, theirs) for ours, theirs in pairs if ours is not theirs)

    def kept_unused(self, fr: FlavorResource) -> int:
        return max(self.kept[fr] - self.used[fr], 0)

    def _borrowing_limit(self, fr: FlavorResource) -> int | None:
        quota = self.spec.quotas.get(fr)
        return quota.borrowing_limit if quota else None


class Tree:
    """The accounts of a setup, with nothing charged yet."""

    def __init__(self, config: QueueConfig) -> None:
        self.cohorts: dict[str, Account] = {}
        self.queues: dict[str, Account] = {}
        self.faults: dict[str, InactiveReason] = {}  # of the queues that admit nothing
        for name in config.cohorts:
            self._plant(_ancestry(config, name)[0])
        for queue in config.queues.values():
            chain, fault = _ancestry(config, queue.parent)
            self.queues[queue.name] = Account(queue, self._plant(chain))
            if fault := _fault(config, queue) or fault:
                self.faults[queue.name] = fault
        for account in (*self.cohorts.values(), *self.queues.values()):
            always = tuple(FairSharing) if account.is_spare else ()
            account.fair_sharing = always or config.fair_sharing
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


def cohort_fault(config: QueueConfig, name: str) -> InactiveReason | None:
    return _ancestry(config, name)[1]


def _ancestry(config: QueueConfig, name: str) -> tuple[list[Cohort], InactiveReason | None]:
    """A cohort and its ancestors, or none if they form no tree. Naming a cohort makes it exist."""
    chain: dict[str, Cohort] = {}
    while name:
        if name in chain:
            cycle = " -> ".join([*list(chain)[list(chain).index(name) :], name])
            text = f"its cohorts form a cycle ({cycle}); clear one spec.parentName"
            return [], InactiveReason("CohortCycle", text)
        if len(chain) == MAX_DEPTH:
            return [], InactiveReason(
                "Invalid", f"its cohorts are nested more than {MAX_DEPTH} deep"
            )
        chain[name] = config.cohorts.get(name) or Cohort(name)
        name = chain[name].parent
    return list(chain.values()), next(
        (c.inactive_reason for c in chain.values() if c.inactive_reason), None
    )


def _fault(config: QueueConfig, queue: Queue) -> InactiveReason | None:
    if queue.inactive_reason:
        return queue.inactive_reason
    if queue.stop is not StopPolicy.NO:
        return STOPPED
    names = [name for group in queue.groups for name in group.flavors]
    if missing := [name for name in names if name not in config.flavors]:
        text = f"ResourceFlavor {', '.join(missing)} does not exist; create it"
        return InactiveReason("FlavorNotFound", text)
    return next(filter(None, (config.flavors[name].inactive_reason for name in names)), None)


def _sum_up(account: Account) -> None:
    for fr, quota in account.spec.quotas.items():
        account.capacity[fr] = quota.nominal
    if isinstance(account.spec, Queue):
        account.leaves.append(account)
    for child in account.children:
        _sum_up(child)
        account.height = max(account.height, child.height + 1)
        account.leaves += child.leaves
        for fr, capacity in child.capacity.items():
            account.capacity[fr] += capacity - child.kept[fr]
    for fr, quota in account.spec.quotas.items():
        if quota.lending_limit is not None:
            account.kept[fr] = max(account.capacity[fr] - quota.lending_limit, 0)
