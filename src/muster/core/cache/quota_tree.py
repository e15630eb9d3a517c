"""The quota tree: how much each queue and cohort has, uses and can borrow.

Queues are the leaves and cohorts the branches. A node's capacity is its own quota plus what its
children lend. The part that a lending limit keeps back is *guaranteed*. It is spent first, and only
usage beyond it counts against the parent.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

from muster.core.cache.search_memo import SearchMemo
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
    """A node's dominant resource share: the part of its cohort that it borrows, by its weight."""

    infinite: bool  # it borrows with a weight of zero, which ranks above any other share
    per_mille: float


NO_SHARE = Share(False, 0.0)


class QuotaNode:
    """A queue or a cohort, with its quota and its usage."""

    def __init__(self, spec: Queue | Cohort, parent: "QuotaNode | None") -> None:
        self.spec = spec
        self.name = spec.name
        self.parent = parent
        self.path_to_root: tuple[QuotaNode, ...] = (self, *(parent.path_to_root if parent else ()))
        self.root = self.path_to_root[-1]
        # It is in the spare tree.
        self.is_spare = isinstance(self.root.spec, Cohort) and self.root.spec.spare
        self.children: list[QuotaNode] = []
        self.leaves: list[QuotaNode] = []
        self.fair_sharing: tuple[FairSharing, ...] = ()
        self.height = 0  # above its furthest leaf
        self.capacity: dict[FlavorResource, int] = defaultdict(int)
        self.guaranteed: dict[FlavorResource, int] = defaultdict(int)
        self.used: dict[FlavorResource, int] = defaultdict(int)
        self.expected: dict[FlavorResource, int] = {}  # of a root: what new nodes are to add
        self.is_grown = False
        self.generation = 0  # goes up whenever the workloads of a queue below it change
        self.search_memo = SearchMemo()  # of a queue: the results of its flavor searches
        if parent:
            parent.children.append(self)

    def charge(self, usage: Usage, sign: int = 1) -> None:
        for fr, amount in usage.items():
            amount *= sign
            for quota in self.path_to_root:
                in_parent = quota.change_in_parent(fr, amount)
                quota.used[fr] += amount
                amount = in_parent

    def expect(self, usage: Usage, sign: int = 1) -> None:
        """Add to a root's quota, within its `growth`, what nodes that are yet to come will have.

        Without this a gang that waits for them would use up the quota of the nodes that are there.
        """
        growth = self.spec.growth if isinstance(self.spec, Cohort) else {}
        if growth and not self.expected:
            # Shares go by the nodes that are there, so have those figures cached first.
            _ = [each.lendable for leaf in self.leaves for each in leaf.path_to_root]
        for fr in usage.keys() & growth.keys():
            before = self.expected.get(fr, 0)
            after = self.expected[fr] = before + sign * usage[fr]
            self.capacity[fr] += min(after, growth[fr]) - min(before, growth[fr])

    @contextmanager
    def grown(self) -> Iterator[None]:
        """Within this block, a root has all the quota that new nodes could give it."""
        growth, before = self.spec.growth if isinstance(self.spec, Cohort) else {}, self.is_grown
        self.expect(growth)
        self.is_grown = True
        try:
            yield
        finally:
            self.is_grown = before
            self.expect(growth, -1)

    def change_in_parent(self, fr: FlavorResource, change: int) -> int:
        """The part of a change in this node's usage that would count against the parent."""
        if not (kept := self.guaranteed[fr]):
            return change
        beyond = self.used[fr] - kept
        return max(beyond + change, 0) - max(beyond, 0)

    def available(self, fr: FlavorResource) -> int:
        """How much more it can use now."""
        unused = self.capacity[fr] - self.used[fr]
        if self.parent is None:
            return max(unused, 0)
        available = self.guaranteed_unused(fr) + self.parent.available(fr)
        limit = self._borrowing_limit(fr)
        return available if limit is None else max(min(available, unused + limit), 0)

    def potential_available(self, fr: FlavorResource) -> int:
        """How much it could use if nothing else ran."""
        if self.parent is None:
            return self.capacity[fr]
        potential = self.guaranteed[fr] + self.parent.potential_available(fr)
        limit = self._borrowing_limit(fr)
        return potential if limit is None else min(potential, self.capacity[fr] + limit)

    def fits(self, usage: Usage) -> bool:
        return all(amount <= self.available(fr) for fr, amount in usage.items())

    def borrows(self, frs: Iterable[FlavorResource]) -> bool:
        return any(self.used[fr] > self.capacity[fr] for fr in frs)

    def borrows_anything(self) -> bool:
        return self.borrows(list(self.used))

    def owns(self, usage: Usage) -> bool:
        """Whether this usage could be added without borrowing."""
        return all(self.used[fr] + amount <= self.capacity[fr] for fr, amount in usage.items())

    def passed_up(self, usage: Usage) -> Usage:
        """The part of a new charge that would count against the parent."""
        return {fr: max(amount - self.guaranteed_unused(fr), 0) for fr, amount in usage.items()}

    def source(self, fr: FlavorResource, amount: int) -> "QuotaNode":
        """The nearest node whose own capacity covers a new charge, or else the root."""
        for quota in self.path_to_root:
            if quota.used[fr] + amount <= quota.capacity[fr]:
                return quota
            amount -= quota.guaranteed_unused(fr)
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
        """How much of each resource this node could use if nothing else ran, over all flavors."""
        frs = list(self.root.capacity)
        return total(Resources({fr.resource: self.potential_available(fr)}) for fr in frs)

    def branches(self, other: "QuotaNode") -> "tuple[QuotaNode, QuotaNode]":
        """Our ancestor and the other's that are siblings. Fair sharing compares these two."""
        pairs = zip(reversed(self.path_to_root), reversed(other.path_to_root), strict=False)
        return next((ours, theirs) for ours, theirs in pairs if ours is not theirs)

    def guaranteed_unused(self, fr: FlavorResource) -> int:
        return max(self.guaranteed[fr] - self.used[fr], 0)

    def _borrowing_limit(self, fr: FlavorResource) -> int | None:
        quota = self.spec.quotas.get(fr)
        return quota.borrowing_limit if quota else None


class QuotaTree:
    """The quota nodes of a queue config, with nothing charged yet."""

    def __init__(self, config: QueueConfig) -> None:
        self.cohorts: dict[str, QuotaNode] = {}
        self.queues: dict[str, QuotaNode] = {}
        self.inactive: dict[str, InactiveReason] = {}  # of the queues that admit nothing
        for name in config.cohorts:
            self._add_cohorts(_ancestry(config, name)[0])
        for queue in config.queues.values():
            chain, reason = _ancestry(config, queue.parent)
            self.queues[queue.name] = QuotaNode(queue, self._add_cohorts(chain))
            if reason := _inactive_reason(config, queue) or reason:
                self.inactive[queue.name] = reason
        for quota in (*self.cohorts.values(), *self.queues.values()):
            always = tuple(FairSharing) if quota.is_spare else ()
            quota.fair_sharing = always or config.fair_sharing
            if quota.parent is None:
                _sum_up(quota)

    def reuse_unchanged(self, old: "QuotaTree") -> set[str]:
        """Take over each tree of `old` in which nothing has changed, with its usage.

        Returns the queues of those trees.
        """
        kept = set[str]()
        for root in dict.fromkeys(quota.root for quota in self.queues.values()):
            before = (old.cohorts if root.children else old.queues).get(root.name)
            names = [leaf.name for leaf in root.leaves]
            same_activity = all(self.inactive.get(n) == old.inactive.get(n) for n in names)
            if before and before.parent is None and same_activity and _is_alike(root, before):
                kept.update(names)
                self._reuse_subtree(before)
        return kept

    @cached_property
    def spare_queues(self) -> list[QuotaNode]:
        return [each for each in self.queues.values() if each.is_spare]

    @cached_property
    def has_overlapping_trees(self) -> bool:
        """Whether there is a spare tree, and another that shares the nodes with it."""
        return 0 < len(self.spare_queues) < len(self.queues)

    @cached_property
    def with_guarantees(self) -> list[QuotaNode]:
        """The nodes of the spare tree that have a guarantee, which other trees respect too."""
        nodes = dict.fromkeys(each for queue in self.spare_queues for each in queue.path_to_root)
        return [each for each in nodes if any(each.guaranteed.values())]

    def _reuse_subtree(self, quota: QuotaNode) -> None:
        (self.queues if isinstance(quota.spec, Queue) else self.cohorts)[quota.name] = quota
        for child in quota.children:
            self._reuse_subtree(child)

    def _add_cohorts(self, chain: list[Cohort]) -> QuotaNode | None:
        quota = None
        for cohort in reversed(chain):
            quota = self.cohorts.get(cohort.name) or QuotaNode(cohort, quota)
            self.cohorts[cohort.name] = quota
        return quota


def _is_alike(ours: QuotaNode, theirs: QuotaNode) -> bool:
    if ours.spec != theirs.spec or len(ours.children) != len(theirs.children):
        return False
    return all(map(_is_alike, ours.children, theirs.children))


def cohort_inactive_reason(config: QueueConfig, name: str) -> InactiveReason | None:
    return _ancestry(config, name)[1]


def _ancestry(config: QueueConfig, name: str) -> tuple[list[Cohort], InactiveReason | None]:
    """A cohort and its ancestors, and why they are inactive, if they are.

    The list is empty if they form no tree. A cohort that is only named exists, with no quota.
    """
    chain: dict[str, Cohort] = {}
    while name:
        if name in chain:
            cycle = " -> ".join([*list(chain)[list(chain).index(name) :], name])
            text = f"its cohorts form a cycle ({cycle}); clear one spec.parentName"
            return [], InactiveReason("CohortCycle", text)
        if len(chain) == MAX_DEPTH:
            text = f"its cohorts are nested more than {MAX_DEPTH} deep"
            return [], InactiveReason("Invalid", text)
        chain[name] = config.cohorts.get(name) or Cohort(name)
        name = chain[name].parent
    inactive = (cohort.inactive_reason for cohort in chain.values() if cohort.inactive_reason)
    return list(chain.values()), next(inactive, None)


def _inactive_reason(config: QueueConfig, queue: Queue) -> InactiveReason | None:
    if queue.inactive_reason:
        return queue.inactive_reason
    if queue.stop is not StopPolicy.NO:
        return STOPPED
    names = [name for group in queue.groups for name in group.flavors]
    if missing := [name for name in names if name not in config.flavors]:
        text = f"ResourceFlavor {', '.join(missing)} does not exist; create it"
        return InactiveReason("FlavorNotFound", text)
    return next(filter(None, (config.flavors[name].inactive_reason for name in names)), None)


def _sum_up(node: QuotaNode) -> None:
    """Fill in the capacity, guarantee, height and leaves of a node and of all below it."""
    for fr, quota in node.spec.quotas.items():
        node.capacity[fr] = quota.nominal
    if isinstance(node.spec, Queue):
        node.leaves.append(node)
    for child in node.children:
        _sum_up(child)
        node.height = max(node.height, child.height + 1)
        node.leaves += child.leaves
        for fr, capacity in child.capacity.items():
            node.capacity[fr] += capacity - child.guaranteed[fr]
    for fr, quota in node.spec.quotas.items():
        if quota.lending_limit is not None:
            node.guaranteed[fr] = max(node.capacity[fr] - quota.lending_limit, 0)
