"""Finding the best offer for one gang: its size, flavors, nodes and victims."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache

from msgspec.structs import replace

from muster.core.cache.cache import AdmissionState, AdmittedWorkload, Cache
from muster.core.model.admission import Admission
from muster.core.model.gang import Gang, Role
from muster.core.model.queues import VOLCANO, Queue
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.placement.assign import NoRoom, no_node, seat
from muster.core.preemption.preemptor import choose_victims, has_prospects
from muster.core.preemption.simulation import Bid, Victim
from muster.core.scheduler.fit import Grade, Mode, Need, grade
from muster.core.scheduler.flavor_assigner import Choice, Pick, choose_flavors
from muster.core.scheduler.nomination import Offer, Snags, is_viable, standing

MOST_HAGGLES = 128  # combinations of flavors whose nodes are looked at, for one gang


def make_offer(
    cache: Cache,
    queue: Queue,
    gang: Gang,
    pending_victims: Collection[AdmittedWorkload],
    ruled_out: frozenset[Pick] = frozenset(),
) -> Offer | WaitReason:
    """The whole gang if it can be had, else as much of it as it is willing to start with."""
    haggle = _Haggle(cache, queue, gang, pending_victims, ruled_out)
    result = _largest(gang, haggle.best)
    return replace(result, snags=haggle.snags) if isinstance(result, Offer) else result


def _largest(
    gang: Gang, attempt: Callable[[tuple[Role, ...]], Offer | WaitReason]
) -> Offer | WaitReason:
    offer = attempt(gang.roles)
    if is_viable(offer) or all(role.minimum == role.count for role in gang.roles):
        return offer
    part = _shrink(gang.roles, attempt)
    if isinstance(part, WaitReason) or part.viable:
        return part
    # It is told of the least that would do, and withholds what the whole gang has a claim to.
    if isinstance(offer, WaitReason):
        return replace(part, choice=replace(part.choice, mode=Mode.BUSY))
    return replace(offer, choice=replace(offer.choice, reason=part.choice.reason))


class _Haggle:
    """Looking for flavors, nodes and victims together, for one size of a gang after another."""

    def __init__(
        self,
        cache: Cache,
        queue: Queue,
        gang: Gang,
        pending_victims: Collection[AdmittedWorkload],
        ruled_out: frozenset[Pick],
    ) -> None:
        self.snags = Snags()
        self._cache = cache
        self._queue = queue
        self._quota = cache.tree.queues[queue.name]
        self._gang = self._sized = gang
        self._pending_victims = pending_victims
        self._ruled_out = ruled_out

    def best(self, roles: tuple[Role, ...]) -> Offer | WaitReason:
        """A flavor with quota but no room on its nodes is ruled out, and the search repeated."""
        self._sized = replace(self._gang, roles=roles)
        results: dict[frozenset[Pick], Offer | WaitReason] = {}
        untried = deque([self._ruled_out])
        while untried and len(results) < MOST_HAGGLES:
            if (ruled_out := untried.popleft()) in results:
                continue
            choice = choose_flavors(self._cache, self._queue, roles, self._grade, ruled_out)
            if isinstance(choice, WaitReason):
                results[ruled_out] = self._never(choice)
                continue
            offer, crowded = self._complete(choice)
            results[ruled_out] = offer
            if offer.viable and (
                not offer.victims or self._queue.fungibility.settle_for_preemption
            ):
                return offer
            if crowded:
                untried += (ruled_out | {p} for p in self._movable(choice, crowded, ruled_out))
        return max(results.values(), key=_promise)

    def _grade(self, need: Need) -> Grade:
        preempts = self._queue.preemption.enabled and self._may_preempt()
        find_victims = self._victims if preempts else None
        found = grade(self._cache, self._queue, self._gang, find_victims, need)
        if found.mode is not Mode.FIT:
            tempted = self.snags.tempted or found.mode >= Mode.PREEMPT
            self.snags = replace(self.snags, lacking=self.snags.lacking | {need}, tempted=tempted)
        return found

    def _may_preempt(self) -> bool:
        """A gang that can grow later preempts only for the least that it needs."""
        roles, whole = self._sized.roles, self._gang.roles
        return self._gang.preempts and not (
            self._gang.resizable
            and any(role.count > full.minimum for role, full in zip(roles, whole, strict=True))
            and sum(role.count for role in roles) > 1
        )

    def _never(self, reason: WaitReason) -> WaitReason:
        """The quota of Volcano's queues is what the nodes have, so it is the nodes that refuse."""
        return (self._no_node() if self._queue.name.startswith(VOLCANO) else None) or reason

    def _no_node(self) -> WaitReason | None:
        if reason := no_node(self._cache, self._queue, self._sized):
            self.snags = replace(self.snags, crowded=True)
        return reason

    def _seat(self, choice: Choice) -> Admission | NoRoom:
        if isinstance(seated := seat(self._cache, self._sized, choice.admission), NoRoom):
            self.snags = replace(self.snags, crowded=True)
        return seated

    def _complete(self, choice: Choice) -> tuple[Offer, str]:
        """The offer, and the role that finds no nodes as things stand, if there is one."""
        cache, crowded = self._cache, ""
        seated = self._seat(choice) if choice.mode >= Mode.PREEMPT else None
        if seated is None and (reason := self._no_node()):
            seated = NoRoom(reason)  # quota would not help it
        if choice.mode is Mode.FIT and isinstance(seated, Admission):
            return self._offer(replace(choice, admission=seated)), ""
        if isinstance(seated, NoRoom):
            crowded, futile = (
                seated.role,
                seated.reason.code in (WaitCode.NO_NODE, WaitCode.INVALID),
            )
            if choice.mode is Mode.FIT or futile:
                mode = Mode.BUSY if futile else Mode.NO_VICTIMS
                contested = frozenset(choice.usage)
                choice = replace(choice, mode=mode, contested=contested, reason=seated.reason)
        policy = self._queue.preemption
        has_rights = policy.enabled or (policy.across_trees and choice.mode is Mode.NO_VICTIMS)
        if choice.mode < Mode.NO_VICTIMS or not (has_rights and self._may_preempt()):
            return self._offer(choice), crowded

        def has_room() -> bool:
            return isinstance(self._seat(choice), Admission)

        bid = Bid(self._gang, self._queue, self._quota, choice.usage, choice.contested, has_room)
        if not ((self._pending_victims and policy.enabled) or has_prospects(cache, bid)):
            return self._offer(choice), crowded
        self.snags = replace(self.snags, contending=True)
        victims = self._victims(bid)
        # A promise is never broken. Its holder is preempted as soon as it is admitted.
        if not victims or any(
            victim.holding.state is AdmissionState.AWAITING_VICTIMS for victim in victims
        ):
            return self._offer(choice), crowded
        gone = {h.gang.uid: h for h in (*self._pending_victims, *(v.holding for v in victims))}
        with cache.without(gone.values()):
            seated = self._seat(choice)
        if isinstance(seated, NoRoom):
            return self._offer(choice), crowded
        offer = self._offer(replace(choice, admission=seated), victims)
        return offer, crowded if choice.mode is Mode.NO_VICTIMS else ""

    def _offer(self, choice: Choice, victims: Iterable[Victim] = ()) -> Offer:
        shares = standing(self._quota, choice.usage)
        return Offer(self._gang, self._queue, self._quota, choice, tuple(victims), shares)

    def _victims(self, bid: Bid) -> list[Victim]:
        victims, reprieve = choose_victims(self._cache, bid, self._pending_victims)
        if reprieve < self.snags.reprieve:
            self.snags = replace(self.snags, reprieve=reprieve)
        return victims

    def _movable(self, choice: Choice, role: str, ruled_out: frozenset[Pick]) -> Iterator[Pick]:
        """The flavors that the role was given, in groups that have others left."""
        assignments = choice.admission.assignments
        given = {
            name for each in assignments if each.role == role for name in each.flavors.values()
        }
        for group in reversed(self._queue.groups):
            left = [name for name in group.flavors if (role, name) not in ruled_out]
            yield from ((role, name) for name in left if name in given and len(left) > 1)


def _promise(result: Offer | WaitReason) -> tuple[bool, ...]:
    """A flavor whose quota will come back is worth more than one that has no nodes."""
    if isinstance(result, WaitReason):
        return ()
    choice = result.choice
    worth_waiting = choice.reason is None or choice.reason.code.is_for_capacity
    return result.viable, choice.mode > Mode.BUSY, worth_waiting


def _shrink(
    roles: tuple[Role, ...], attempt: Callable[[tuple[Role, ...]], Offer | WaitReason]
) -> Offer | WaitReason:
    """Give up as few pods as possible, from each role in proportion to what it can spare."""
    spare = [role.count - role.minimum for role in roles]
    total = sum(spare)

    @cache
    def short_of(pods: int) -> Offer | WaitReason:
        cuts = [each * pods // (total or 1) for each in spare]
        # What rounding leaves comes off the last roles, or many small ones would go all or none.
        uncut = [n for n in reversed(range(len(roles))) if cuts[n] < spare[n]]
        for n in uncut[: pods - sum(cuts)]:
            cuts[n] += 1
        return attempt(
            tuple(replace(r, count=r.count - cut) for r, cut in zip(roles, cuts, strict=True))
        )

    most = min(total, sum(role.count for role in roles) - 1)  # it starts with one pod at least
    return short_of(bisect_left(range(most), True, key=lambda pods: is_viable(short_of(pods))))
