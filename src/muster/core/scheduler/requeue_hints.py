"""Requeue hints: knowing, without a search, that an inadmissible class still cannot fit.

When a job ends, every class in its tree might fit, but nearly all are still blocked by what blocked
them last time. Checking only that costs far less than a nomination.
"""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from muster.core import reasons
from muster.core.cache.cache import Cache
from muster.core.cache.quota_tree import QuotaNode
from muster.core.model.wait_reason import WaitReason
from muster.core.nomination.fit import Need
from muster.core.nomination.nomination import Nomination, shares_if_admitted
from muster.core.planning.planner import Planner
from muster.core.preemption.preemptor import may_find_victims
from muster.core.preemption.simulation import Preemptor, may_outrank
from muster.core.queue.cluster_queue import EquivalenceClass, PendingQueue
from muster.core.scheduler.assumed import Assumed


class RequeueHints:
    def __init__(self, cache: Cache, assumed: Assumed, planner: Planner) -> None:
        self._cache = cache
        self._planner = planner
        self._assumed = assumed

    def still_inadmissible(
        self, pending: PendingQueue, eq_class: EquivalenceClass
    ) -> WaitReason | None:
        """Why the class still has to wait; None if it must be nominated again."""
        quota, shortage = self._cache.tree.queues[pending.queue.name], eq_class.shortage
        needs: Iterable[Need]
        last = eq_class.reason
        if pending.queue.strict or last is None or not last.code.is_for_capacity:
            return None
        if not self._planner.is_up_to_date(pending, eq_class.head):
            return None
        denied, preempting = eq_class.denied_nomination, eq_class.preempting_nomination
        if shortage and _lacks(quota, shortage.needs):
            needs, reason = shortage
        elif denied and self._is_denied(eq_class, denied):
            needs, reason = denied.flavors.usage.items(), reasons.reserved()
        elif preempting and last in (reasons.reserved(), preempting.flavors.reason):
            lacks_quota = _lacks(quota, preempting.blockers.missing_quota)
            return last if lacks_quota and self._may_not_preempt(eq_class) else None
        else:
            return None
        preempts = pending.queue.preemption.enabled
        if preempts and self._might_preempt(pending, eq_class, quota, needs):
            return reason if self._may_not_preempt(eq_class) else None
        return reason

    def _may_not_preempt(self, eq_class: EquivalenceClass) -> bool:
        """Whether a reservation would block the head whichever victims it found."""
        if (preemptor := eq_class.preempting_nomination) is None:
            return False
        gang, quota, usage = eq_class.head, preemptor.quota, preemptor.flavors.usage
        own_victims = may_outrank(self._cache, gang, quota, preemptor.queue.preemption.in_queue)
        lowest_level = 0 if own_victims or quota.owns(usage) else 1
        flavors = replace(preemptor.flavors, borrow_level=lowest_level)
        preemptor = replace(
            preemptor, gang=gang, flavors=flavors, shares=shares_if_admitted(quota, usage)
        )
        return self._planner.backfill.denies_preemption(eq_class, preemptor)

    def _is_denied(self, eq_class: EquivalenceClass, nomination: Nomination) -> bool:
        """Whether the quota is free, but reservations still keep it from the class."""
        quota, usage = nomination.quota, nomination.flavors.usage
        if not quota.fits(usage):
            return False
        borrow_level = max(quota.source(fr, amount).height for fr, amount in usage.items())
        nomination = replace(
            nomination,
            flavors=replace(nomination.flavors, borrow_level=borrow_level),
            shares=shares_if_admitted(quota, usage),
        )
        return self._planner.backfill.denies_again(eq_class, nomination)

    def _might_preempt(
        self,
        pending: PendingQueue,
        eq_class: EquivalenceClass,
        quota: QuotaNode,
        needs: Iterable[Need],
    ) -> bool:
        gang, queue = eq_class.head, pending.queue
        preemptors = (Preemptor(gang, queue, quota, {fr: n}, frozenset([fr])) for fr, n in needs)
        if any(may_find_victims(self._cache, preemptor) for preemptor in preemptors):
            return True
        # Pending victims count as gone, which may give the gang a right to preempt.
        queues = (self._cache.workloads[uid].admission.queue for uid in self._assumed.preemptions)
        return any(self._cache.tree.queues[each].root is quota.root for each in queues)


def _lacks(quota: QuotaNode, needs: Collection[Need]) -> bool:
    return bool(needs) and all(amount > quota.available(fr) for fr, amount in needs)
