"""What a waiting gang could get now, and which of several such gangs goes first."""

import math
from typing import TypeGuard

from msgspec import Struct

from muster.core.cache.entitlement import Entitlement, entitlement_if_admitted
from muster.core.cache.quota_tree import QuotaNode, Share
from muster.core.model.gang import Gang
from muster.core.model.queues import PreemptionPolicy, Queue
from muster.core.model.resources import Usage
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.preemption.simulation import Victim
from muster.core.scheduler.fit import Mode, Need
from muster.core.scheduler.flavor_assigner import Choice


class Snags(Struct, frozen=True):
    """What the search for an offer ran into, and so what could lead to a better one."""

    crowded: bool = False  # its pods found no room, on nodes or in their namespace
    contending: bool = False  # then it looked for victims, with whom any room might do
    tempted: bool = False  # some flavor could be had by preemption
    lacking: frozenset[Need] = frozenset()  # the quota that it asked for, and that is not free
    reprieve: float = math.inf  # when a gang that was spared for its minimum run time has had it

    @property
    def only_quota(self) -> bool:
        return (
            bool(self.lacking) and not (self.crowded or self.tempted) and self.reprieve == math.inf
        )


class Offer(Struct, frozen=True):
    gang: Gang
    queue: Queue
    account: QuotaNode
    choice: Choice
    victims: tuple[Victim, ...] = ()
    # Under fair sharing, for each node from the root's child down to the queue, were it admitted:
    # whether the node borrows what the gang uses, and its share.
    standing: tuple[tuple[bool, Share], ...] = ()
    snags: Snags = Snags()

    @property
    def viable(self) -> bool:
        return self.choice.mode is Mode.FIT or bool(self.victims)

    @property
    def entitlement(self) -> Entitlement:
        return entitlement_if_admitted(self.account, self.choice.usage)

    @property
    def is_fixed(self) -> bool:
        """With no other flavor or size to try, quota decides."""
        rigid = all(role.minimum == role.count for role in self.gang.roles)
        return rigid and all(len(group.flavors) == 1 for group in self.queue.groups)

    @property
    def withholds(self) -> bool:
        """Whether a gang that cannot start keeps those ranked after it from borrowing its room.

        The head of a strict queue does, unless it could take the room back from them anyway.
        """
        return (
            self.queue.strict
            and self.account.parent is not None
            and self.choice.mode >= Mode.NO_VICTIMS
            and self.queue.preemption.in_cohort is not PreemptionPolicy.ANY
        )

    def withheld(self) -> Usage:
        """As much of what it needs as its queue could come to use."""
        withheld = {}
        for fr, amount in self.choice.usage.items():
            quota = self.queue.quotas[fr]
            extra = quota.borrowing_limit if self.choice.reach else 0
            room = amount if extra is None else quota.nominal + extra - self.account.used[fr]
            withheld[fr] = max(min(amount, room), 0)
        return withheld


def is_viable(result: Offer | WaitReason | None) -> TypeGuard[Offer]:
    return isinstance(result, Offer) and result.viable


def snags_of(result: Offer | WaitReason) -> Snags:
    return result.snags if isinstance(result, Offer) else Snags(result.code is WaitCode.NO_NODE)


def standing(quota: QuotaNode, usage: Usage) -> tuple[tuple[bool, Share], ...]:
    if not quota.fair_sharing:
        return ()
    quota.charge(usage)
    shares = tuple((node.borrows(usage), node.share()) for node in quota.path_to_root[-2::-1])
    quota.charge(usage, -1)
    return shares
