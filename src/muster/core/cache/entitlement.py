"""The one account of the nodes that all quota trees share.

Quota is counted within a tree. The spare tree hands out whatever the nodes have, and so overlaps
with every other. Where a gang of it and a gang of another tree want the same nodes, the greater
entitlement has them.
"""

from collections import Counter
from collections.abc import Callable
from enum import IntEnum

from muster.core.cache.quota_tree import Account, Tree
from muster.core.model.queues import Queue
from muster.core.model.resources import Usage


class Entitlement(IntEnum):
    """On what grant a gang runs."""

    NONE = 0  # in a queue to which no admin has given anything
    SPARE = 1  # on its queue's share of what nobody is using
    BORROWED = 2  # on quota that its cohort lends
    OWN = 3


def entitlement(account: Account, usage: Usage) -> Entitlement:
    """Of a gang that is charged to this queue."""
    if not _is_granted(account):
        return Entitlement.NONE
    if any(_covers(each, usage) for each in account.lineage[:-1] or account.lineage):
        return Entitlement.OWN
    return Entitlement.SPARE if account.is_spare else Entitlement.BORROWED


def entitlement_if_admitted(account: Account, usage: Usage) -> Entitlement:
    account.charge(usage)
    found = entitlement(account, usage)
    account.charge(usage, -1)
    return found


def are_ranked(ours: Account, theirs: Account) -> bool:
    """Whether entitlements decide between two queues' gangs, rather than the rules of a tree."""
    return ours.is_spare != theirs.is_spare or _is_granted(ours) != _is_granted(theirs)


def guaranteed_to_others(
    tree: Tree, account: Account, usage: Usage, free: Callable[[str], int]
) -> str | None:
    """A resource of which the nodes would have less free than other queues are guaranteed."""
    needs, own, others = Counter[str](), Counter[str](), Counter[str]()
    for fr, amount in usage.items():
        needs[fr.resource] += amount
    for each in tree.guarantors:
        for fr in list(each.kept):
            (own if each in account.lineage else others)[fr.resource] += each.kept_unused(fr)
    contested = (r for r in sorted(+others) if needs[r] > own[r])
    return next((r for r in contested if free(r) - needs[r] < others[r]), None)


def _is_granted(account: Account) -> bool:
    return not isinstance(account.spec, Queue) or account.spec.granted


def _covers(account: Account, usage: Usage) -> bool:
    """A grant of GPUs alone covers the cpus and memory beside them, but not the other way round."""
    counted = [fr for fr in usage if account.capacity[fr] or "/" in fr.resource]
    return not account.borrows(counted or usage)
