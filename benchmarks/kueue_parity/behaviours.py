"""What Kueue does, by design or by mistake, where muster does otherwise on purpose.

The behaviours that concern one decision are patched into muster's core here, one function each, for
as long as a replay lasts. Those that concern the order of decisions are in `replay`.
"""

from collections.abc import Collection, Iterator, Set
from contextlib import ExitStack, contextmanager
from enum import Enum

from msgspec.structs import replace

from muster.core.cache.cache import AdmittedWorkload, Cache
from muster.core.cache.quota_tree import QuotaNode
from muster.core.model.admission import Assignment
from muster.core.model.constraints import Labels
from muster.core.model.gang import Role
from muster.core.model.queues import Flavor
from muster.core.model.resources import ONE, PODS, FlavorResource, Resources
from muster.core.model.wait_reason import WaitReason
from muster.core.nomination import flavor_assigner
from muster.core.nomination import search as gang_search
from muster.core.nomination.fit import FitMode
from muster.core.preemption import fair_sharing
from muster.core.preemption import preemptor as preemption
from muster.core.preemption.preemptor import Result, _attempt, choose_victims
from muster.core.preemption.simulation import Preemptor, Simulation


class Behaviour(Enum):
    """In the order in which they are ruled out."""

    ZERO_REQUEST = "gives a flavor to a request of zero"
    MIXED_LABELS = "combines flavors whose node labels conflict"
    PODS_FORGOTTEN = "leaves the quota of `pods` out when it chooses victims"
    FALSE_FIT = "fails to preempt for a gang that also borrows, under PreemptionOverBorrowing"
    MISSED_RETRY = "can fail to retry anyone when a gang of a stopped LocalQueue frees quota"
    OVERSPENT = "takes a cohort's overspending out of quota that a lending limit keeps back"
    INACTIVE_SAFE = "never reclaims from an inactive queue"
    NEWEST_VICTIMS = "takes the newest victims even where larger ones would be fewer"
    UNCHECKED_SHARES = "does not check the final set of victims for fairness"
    VICTIM_PREEMPTS_BACK = "lets a borrower preempt the gang that displaced it"
    NO_BACKTRACKING = (
        "does not try another flavor for one pod set or resource to make way for the next"
    )
    RESUMED_SCAN = "resumes the scan of flavors where the last try stopped"
    PREEMPTOR_NOT_RETRIED = "does not retry a preemptor when another gang is admitted"
    ROOM_NOT_KEPT = "does not hold what a preemption frees for the preemptor"
    CYCLES = "decides on one head of every queue at once"
    LATE_RETRY = "retries waiting gangs a second late, after strict heads and fresh victims"


_mismatch, _assign = flavor_assigner._mismatch, flavor_assigner._Search._assign


def _with_zeros(role: Role, *, count_pods: bool) -> Resources:
    return Resources(role.requests | ({PODS: ONE} if count_pods else {})) * role.count


def _alone(role: Role, flavor: Flavor, wanted: Resources, labels: Labels) -> str:
    return _mismatch(role, flavor, wanted, {})


def _without_pods(
    cache: Cache, preemptor: Preemptor, pending_victims: Collection[AdmittedWorkload]
) -> Result:
    """The fit of a flavor is found for one resource at a time, and there Kueue does count pods."""
    usage = {fr: amount for fr, amount in preemptor.usage.items() if fr.resource != PODS}
    if not usage or usage == preemptor.usage:
        return choose_victims(cache, preemptor, pending_victims)
    gone = {admitted.gang.uid for admitted in pending_victims}
    with cache.without(pending_victims):
        return Result(_attempt(Simulation(cache, replace(preemptor, usage=usage), gone, False)))


def _by_least_merit(search: flavor_assigner._Search, role: Role) -> Assignment | WaitReason:
    """A resource that fits by borrowing ranks worst, and then decides for its whole flavor."""
    start, policy = len(search._fits), search._queue.fungibility
    assignment = _assign(search, role)
    fits = sorted(search._fits[start:], key=lambda pair: flavor_assigner._merit(pair[1], policy))
    worst = {fr.flavor: fit for fr, fit in reversed(fits)}
    if all(fit.mode is FitMode.FIT for fit in worst.values()):
        search._fits[start:] = [(fr, fit._replace(mode=FitMode.FIT)) for fr, fit in fits]
    return assignment


def _balance(quota: QuotaNode, fr: FlavorResource) -> int:
    """Like `available`, but a debt is handed down the tree."""
    unused = quota.capacity[fr] - quota.used[fr]
    if quota.parent is None:
        return unused
    balance = quota.guaranteed_unused(fr) + _balance(quota.parent, fr)
    limit = quota._borrowing_limit(fr)
    return balance if limit is None else min(balance, unused + limit)


_SWAPS: dict[Behaviour, tuple[object, str, object]] = {
    Behaviour.ZERO_REQUEST: (flavor_assigner, "_wanted", _with_zeros),
    Behaviour.MIXED_LABELS: (flavor_assigner, "_mismatch", _alone),
    Behaviour.PODS_FORGOTTEN: (gang_search, "choose_victims", _without_pods),
    Behaviour.NO_BACKTRACKING: (flavor_assigner, "MOST_SEARCHES", 1),
    Behaviour.FALSE_FIT: (flavor_assigner._Search, "_assign", _by_least_merit),
    Behaviour.OVERSPENT: (QuotaNode, "available", lambda quota, fr: max(_balance(quota, fr), 0)),
    Behaviour.NEWEST_VICTIMS: (preemption, "_harm", lambda victims: 0),
    Behaviour.UNCHECKED_SHARES: (fair_sharing, "_still_fair", lambda simulation: True),
}


@contextmanager
def swapped(owner: object, name: str, substitute: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, substitute)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def patched_in(behaviours: Set[Behaviour]) -> Iterator[None]:
    with ExitStack() as swaps:
        for behaviour in behaviours & _SWAPS.keys():
            swaps.enter_context(swapped(*_SWAPS[behaviour]))
        yield
