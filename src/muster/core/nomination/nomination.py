"""A nomination: what one waiting gang could get now."""

import math
from typing import TypeGuard

from msgspec import Struct

from muster.core.cache.entitlement import Entitlement, entitlement_if_admitted
from muster.core.cache.quota_tree import QuotaNode, Share
from muster.core.model.gang import Gang
from muster.core.model.queues import PreemptionPolicy, Queue
from muster.core.model.resources import Usage
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.nomination.fit import FitMode, Need
from muster.core.nomination.flavor_assigner import FlavorAssignment
from muster.core.preemption.simulation import Victim


class Blockers(Struct, frozen=True):
    """What a search ran into, and so which changes could lead to a better nomination."""

    no_nodes: bool = False  # its pods found no room, on nodes or in their namespace
    sought_victims: bool = False  # it then looked for victims, so any freed room may help
    could_preempt: bool = False  # some flavor could be had by preemption
    missing_quota: frozenset[Need] = frozenset()  # what it asked for that is not free
    min_run_time_ends: float = math.inf  # when a protected candidate can first be preempted

    @property
    def only_quota(self) -> bool:
        return (
            bool(self.missing_quota)
            and not (self.no_nodes or self.could_preempt)
            and self.min_run_time_ends == math.inf
        )


class Nomination(Struct, frozen=True):
    gang: Gang
    queue: Queue
    quota: QuotaNode
    flavors: FlavorAssignment
    victims: tuple[Victim, ...] = ()
    # Under fair sharing, as if the gang were admitted: for each node from the root's child down to
    # the queue, whether the node borrows what the gang uses, and its share.
    shares: tuple[tuple[bool, Share], ...] = ()
    blockers: Blockers = Blockers()

    @property
    def viable(self) -> bool:
        """Whether the gang can be admitted, at once or after preempting its victims."""
        return self.flavors.mode is FitMode.FIT or bool(self.victims)

    @property
    def entitlement(self) -> Entitlement:
        return entitlement_if_admitted(self.quota, self.flavors.usage)

    @property
    def is_fixed(self) -> bool:
        """Whether there is no other flavor or size to try."""
        rigid = all(role.minimum == role.count for role in self.gang.roles)
        return rigid and all(len(group.flavors) == 1 for group in self.queue.groups)

    @property
    def withholds(self) -> bool:
        """Whether a gang that cannot start keeps lower-ranked gangs from borrowing its quota.

        The head of a StrictFIFO queue does, unless it could reclaim the quota from them anyway.
        """
        return (
            self.queue.strict
            and self.quota.parent is not None
            and self.flavors.mode >= FitMode.NO_VICTIMS
            and self.queue.preemption.in_cohort is not PreemptionPolicy.ANY
        )

    def withheld(self) -> Usage:
        """The gang's usage, cut down to what its queue's limits would let it have."""
        withheld = {}
        for fr, amount in self.flavors.usage.items():
            quota = self.queue.quotas[fr]
            extra = quota.borrowing_limit if self.flavors.borrow_level else 0
            room = amount if extra is None else quota.nominal + extra - self.quota.used[fr]
            withheld[fr] = max(min(amount, room), 0)
        return withheld


def is_viable(result: Nomination | WaitReason | None) -> TypeGuard[Nomination]:
    return isinstance(result, Nomination) and result.viable


def reason_of(result: Nomination | WaitReason) -> WaitReason | None:
    return result.flavors.reason if isinstance(result, Nomination) else result


def blockers_of(result: Nomination | WaitReason) -> Blockers:
    if isinstance(result, Nomination):
        return result.blockers
    return Blockers(no_nodes=result.code is WaitCode.NO_NODE)


def shares_if_admitted(quota: QuotaNode, usage: Usage) -> tuple[tuple[bool, Share], ...]:
    if not quota.fair_sharing:
        return ()
    quota.charge(usage)
    shares = tuple((node.borrows(usage), node.share()) for node in quota.path_to_root[-2::-1])
    quota.charge(usage, -1)
    return shares
