"""Who has the better right to the nodes, when gangs of different quota trees want the same ones.

Quota is counted within a tree. Each cohort at the top is a tree, and so is each queue that has
none. The spare tree, which in practice has Volcano's Queues, hands out whatever the nodes have, and
so overlaps with every other. When one of its gangs and a gang of another tree compete for nodes,
the greater entitlement wins.
"""

from collections import Counter
from collections.abc import Callable
from enum import IntEnum

from muster.core.cache.quota_tree import QuotaNode, QuotaTree
from muster.core.model.queues import Queue
from muster.core.model.resources import Usage


class Entitlement(IntEnum):
    """Whose quota a gang runs on, from the weakest right to the strongest."""

    NONE = 0  # in a queue to which no admin has given anything
    SPARE = 1  # on its queue's share of what nobody is using
    BORROWED = 2  # on quota that its cohort lends
    OWN = 3


def entitlement(quota: QuotaNode, usage: Usage) -> Entitlement:
    """The entitlement of a gang whose `usage` is already charged to the queue `quota`."""
    if not _is_granted(quota):
        return Entitlement.NONE
    if any(_covers(each, usage) for each in quota.path_to_root[:-1] or quota.path_to_root):
        return Entitlement.OWN
    return Entitlement.SPARE if quota.is_spare else Entitlement.BORROWED


def entitlement_if_admitted(quota: QuotaNode, usage: Usage) -> Entitlement:
    quota.charge(usage)
    found = entitlement(quota, usage)
    quota.charge(usage, -1)
    return found


def are_ranked(ours: QuotaNode, theirs: QuotaNode) -> bool:
    """Whether entitlements decide between two queues' gangs, rather than the rules of a tree."""
    return ours.is_spare != theirs.is_spare or _is_granted(ours) != _is_granted(theirs)


def guaranteed_to_others(
    tree: QuotaTree, quota: QuotaNode, usage: Usage, free: Callable[[str], int]
) -> str | None:
    """A resource of which this usage would leave less free than other queues are guaranteed."""
    needs, own, others = Counter[str](), Counter[str](), Counter[str]()
    for fr, amount in usage.items():
        needs[fr.resource] += amount
    for each in tree.with_guarantees:
        unused = own if each in quota.path_to_root else others
        for fr in list(each.guaranteed):
            unused[fr.resource] += each.guaranteed_unused(fr)
    contested = (r for r in sorted(+others) if needs[r] > own[r])
    return next((r for r in contested if free(r) - needs[r] < others[r]), None)


def _is_granted(quota: QuotaNode) -> bool:
    return not isinstance(quota.spec, Queue) or quota.spec.granted


def _covers(quota: QuotaNode, usage: Usage) -> bool:
    """Quota for GPUs alone covers the CPUs and memory that go with them, but not the reverse."""
    counted = [fr for fr in usage if quota.capacity[fr] or "/" in fr.resource]
    return not quota.borrows(counted or usage)
