"""Nominating one gang: finding its best size, flavors, nodes and victims."""

from bisect import bisect_left
from collections.abc import Callable, Collection
from functools import cache, partial

from msgspec.structs import replace

from muster.core.cache.cache import AdmittedWorkload, Cache
from muster.core.model.gang import Counts, Gang, Role
from muster.core.model.queues import Queue
from muster.core.model.wait_reason import WaitReason
from muster.core.nomination.fit import FitMode
from muster.core.nomination.flavor_assigner import RoleFlavor
from muster.core.nomination.nomination import Nomination, is_viable
from muster.core.nomination.scale_up_search import ScaleUpSearch
from muster.core.nomination.search import Search


def nominate(
    cache: Cache,
    queue: Queue,
    gang: Gang,
    pending_victims: Collection[AdmittedWorkload],
    ruled_out: frozenset[RoleFlavor] = frozenset(),
    *,
    scale_up: bool = False,
) -> Nomination | WaitReason:
    """Nominate the whole gang if it fits, or else the largest part that it can start with.

    With `scale_up` it may count on nodes that an autoscaler has yet to add.
    """
    if not gang.holds_quota:
        return _nominate(cache, queue, gang, pending_victims, ruled_out, scale_up)
    # Its own quota counts as free, so that it has the same rights to victims as any gang.
    with cache.without([cache.workloads[gang.uid]], on_nodes=False):
        result = _nominate(cache, queue, gang, pending_victims, ruled_out, scale_up)
    if isinstance(result, WaitReason):
        return result
    return replace(result, flavors=replace(result.flavors, usage={}))  # it needs no more


def _nominate(
    cache: Cache,
    queue: Queue,
    gang: Gang,
    pending_victims: Collection[AdmittedWorkload],
    ruled_out: frozenset[RoleFlavor],
    scale_up: bool,
) -> Nomination | WaitReason:
    search = Search(cache, queue, gang, pending_victims, ruled_out)
    known = cache.workloads.get(gang.uid)
    have = known.admission.counts(known.gang) if known and known.is_running else {}
    if scale_up and cache.scale_ups.pools and gang.job:
        fallback = ScaleUpSearch(cache, queue, gang, pending_victims, ruled_out)
        result = _largest(gang, have, partial(fallback.improve_on, search))
    else:
        result = _largest(gang, have, search.best)
    return replace(result, blockers=search.blockers) if isinstance(result, Nomination) else result


def _largest(
    gang: Gang, have: Counts, attempt: Callable[[tuple[Role, ...]], Nomination | WaitReason]
) -> Nomination | WaitReason:
    nomination = attempt(gang.roles)
    if is_viable(nomination) or all(role.minimum == role.count for role in gang.roles):
        return nomination
    part = _shrink(gang.roles, lambda roles: attempt(_in_whole_slices(roles, gang, have)))
    if isinstance(part, WaitReason) or part.viable:
        return part
    # The wait reason names the smallest size, but quota is withheld for the whole gang.
    if isinstance(nomination, WaitReason):
        return replace(part, flavors=replace(part.flavors, mode=FitMode.NO_FIT))
    return replace(nomination, flavors=replace(nomination.flavors, reason=part.flavors.reason))


def _in_whole_slices(roles: tuple[Role, ...], gang: Gang, have: Counts) -> tuple[Role, ...]:
    """Above its minimum, a role that is cut gives up whole slices. At least one is left."""

    def rounded(role: Role, full: Role, more: int) -> Role:
        if role.slice_size == 1 or role.count in (0, full.count):
            return role
        count = role.in_whole_slices(role.count + more, beside=have.get(role.name, 0))
        return replace(role, count=min(max(count, full.minimum), full.count))

    pairs = list(zip(roles, gang.roles, strict=True))
    fewer = tuple(rounded(role, full, 0) for role, full in pairs)
    if any(role.count for role in fewer):
        return fewer
    return tuple(rounded(role, full, role.slice_size - 1) for role, full in pairs)


def _shrink(
    roles: tuple[Role, ...], attempt: Callable[[tuple[Role, ...]], Nomination | WaitReason]
) -> Nomination | WaitReason:
    """Give up as few pods as possible, from each role in proportion to what it can spare."""
    spare = [role.count - role.minimum for role in roles]
    total = sum(spare)

    @cache
    def short_of(pods: int) -> Nomination | WaitReason:
        cuts = [each * pods // (total or 1) for each in spare]
        # The rounding remainder comes off the last roles. Otherwise many small roles would all
        # shrink at the same step.
        uncut = [n for n in reversed(range(len(roles))) if cuts[n] < spare[n]]
        for n in uncut[: pods - sum(cuts)]:
            cuts[n] += 1
        return attempt(
            tuple(replace(r, count=r.count - cut) for r, cut in zip(roles, cuts, strict=True))
        )

    most = min(total, sum(role.count for role in roles) - 1)  # it starts with at least one pod
    return short_of(bisect_left(range(most), True, key=lambda pods: is_viable(short_of(pods))))
