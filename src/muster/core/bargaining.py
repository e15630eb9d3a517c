"""Finding the best offer for one gang: its size, flavors, nodes and victims."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache

from msgspec.structs import replace

from muster.core.amounts import Usage
from muster.core.books import Books, Holding, Tenure
from muster.core.flavors import Choice, Mode, Pick, choose_flavors
from muster.core.gang import Admission, Gang, Role
from muster.core.offers import Offer, is_viable
from muster.core.preemption import Bid, Victim, choose_victims
from muster.core.queues import VOLCANO, Queue
from muster.core.reasons import Reason, Wait
from muster.core.seating import NoRoom, no_node, seat
from muster.core.tree import Account, Share

MOST_HAGGLES = 128  # combinations of flavors whose nodes are looked at, for one gang


def make_offer(
    books: Books,
    queue: Queue,
    gang: Gang,
    spoken_for: Collection[Holding],
    ruled_out: frozenset[Pick] = frozenset(),
) -> Offer | Reason:
    """The whole gang if it can be had, else as much of it as it is willing to start with."""

    def attempt(roles: tuple[Role, ...]) -> Offer | Reason:
        # A gang that can grow later preempts only for the least that it needs.
        modest = (
            gang.flexible
            and any(r.count > full.least for r, full in zip(roles, gang.roles, strict=True))
            and sum(r.count for r in roles) > 1
        )
        haggle = _Haggle(
            books, queue, gang, roles, spoken_for, queue.preemption.enabled and not modest
        )
        return haggle.best(ruled_out)

    offer = attempt(gang.roles)
    if is_viable(offer) or all(role.least == role.count for role in gang.roles):
        return offer
    part = _shrink(gang.roles, attempt)
    if isinstance(part, Reason) or part.viable:
        return part
    # It is told of the least that would do, and withholds what the whole gang has a claim to.
    if isinstance(offer, Reason):
        return replace(part, choice=replace(part.choice, mode=Mode.BUSY))
    return replace(offer, choice=replace(offer.choice, reason=part.choice.reason))


class _Haggle:
    """Looking for flavors, nodes and victims together, for a gang of one given size."""

    def __init__(
        self,
        books: Books,
        queue: Queue,
        gang: Gang,
        roles: tuple[Role, ...],
        spoken_for: Collection[Holding],
        may_preempt: bool,
    ) -> None:
        self._books = books
        self._queue = queue
        self._account = books.tree.queues[queue.name]
        self._gang = gang
        self._sized = replace(gang, roles=roles)
        self._spoken_for = spoken_for
        self._may_preempt = may_preempt

    def best(self, ruled_out: frozenset[Pick]) -> Offer | Reason:
        """A flavor with quota but no room on its nodes is ruled out, and the search repeated."""
        results: dict[frozenset[Pick], Offer | Reason] = {}
        untried = deque([ruled_out])
        while untried and len(results) < MOST_HAGGLES:
            if (ruled_out := untried.popleft()) in results:
                continue
            choice = choose_flavors(self._books, self._queue, self._sized, self._victims, ruled_out)
            if isinstance(choice, Reason):
                results[ruled_out] = self._never(choice)
                continue
            offer, crowded = self._complete(choice)
            results[ruled_out] = offer
            if offer.viable and (
                not offer.victims or self._queue.fungibility.settle_for_preemption
            ):
                return offer
            untried += (ruled_out | {pick} for pick in self._movable(choice, crowded, ruled_out))
        return max(results.values(), key=_promise)

    def _never(self, reason: Reason) -> Reason:
        """The quota of Volcano's queues is what the nodes have, so it is the nodes that refuse."""
        if self._queue.name.startswith(VOLCANO):
            return no_node(self._books, self._queue, self._sized) or reason
        return reason

    def _complete(self, choice: Choice) -> tuple[Offer, str]:
        """The offer, and the role that finds no nodes as things stand, if there is one."""
        books, crowded = self._books, ""
        seated = seat(books, self._sized, choice.admission) if choice.mode >= Mode.PREEMPT else None
        if seated is None and (reason := no_node(books, self._queue, self._sized)):
            seated = NoRoom(reason)  # quota would not help it
        if choice.mode is Mode.FIT and isinstance(seated, Admission):
            return self._offer(replace(choice, admission=seated)), ""
        if isinstance(seated, NoRoom):
            crowded, futile = seated.role, seated.reason.wait in (Wait.NO_NODE, Wait.INVALID)
            if choice.mode is Mode.FIT or futile:
                mode = Mode.BUSY if futile else Mode.NO_VICTIMS
                contested = frozenset(choice.usage)
                choice = replace(choice, mode=mode, contested=contested, reason=seated.reason)
        if choice.mode < Mode.NO_VICTIMS:
            return self._offer(choice), crowded

        def has_room() -> bool:
            return isinstance(seat(books, self._sized, choice.admission), Admission)

        bid = Bid(self._gang, self._queue, self._account, choice.usage, choice.contested, has_room)
        victims = self._victims(bid)
        # A promise is never broken. Its holder is preempted as soon as it is admitted.
        if not victims or any(victim.holding.tenure is Tenure.PROMISED for victim in victims):
            return self._offer(choice), crowded
        gone = {h.gang.uid: h for h in (*self._spoken_for, *(v.holding for v in victims))}
        with books.without(gone.values()):
            seated = seat(books, self._sized, choice.admission)
        if isinstance(seated, NoRoom):
            return self._offer(choice), crowded
        offer = self._offer(replace(choice, admission=seated), victims)
        return offer, crowded if choice.mode is Mode.NO_VICTIMS else ""

    def _offer(self, choice: Choice, victims: Iterable[Victim] = ()) -> Offer:
        account = self._account
        standing = _standing(account, choice.usage) if account.fair_sharing else ()
        return Offer(self._gang, self._queue, account, choice, tuple(victims), standing)

    def _victims(self, bid: Bid) -> list[Victim]:
        return choose_victims(self._books, bid, self._spoken_for) if self._may_preempt else []

    def _movable(self, choice: Choice, role: str, ruled_out: frozenset[Pick]) -> Iterator[Pick]:
        """The flavors that the role was given, in groups that have others left."""
        assignments = choice.admission.assignments
        given = {
            name for each in assignments if each.role == role for name in each.flavors.values()
        }
        for group in reversed(self._queue.groups):
            left = [name for name in group.flavors if (role, name) not in ruled_out]
            yield from ((role, name) for name in left if name in given and len(left) > 1)


def _promise(result: Offer | Reason) -> tuple[bool, bool, bool]:
    is_offer = isinstance(result, Offer)
    return is_offer, is_viable(result), isinstance(result, Offer) and result.choice.mode > Mode.BUSY


def _shrink(
    roles: tuple[Role, ...], attempt: Callable[[tuple[Role, ...]], Offer | Reason]
) -> Offer | Reason:
    """Give up as few pods as possible, from each role in proportion to what it can spare."""
    spare = [role.count - role.least for role in roles]
    total = sum(spare)

    @cache
    def short_of(pods: int) -> Offer | Reason:
        cuts = (each * pods // (total or 1) for each in spare)
        return attempt(
            tuple(replace(r, count=r.count - cut) for r, cut in zip(roles, cuts, strict=True))
        )

    most = min(total, sum(role.count for role in roles) - 1)  # it starts with one pod at least
    return short_of(bisect_left(range(most), True, key=lambda pods: is_viable(short_of(pods))))


def _standing(account: Account, usage: Usage) -> tuple[tuple[bool, Share], ...]:
    account.charge(usage)
    standing = tuple((node.borrows(usage), node.share()) for node in account.lineage[-2::-1])
    account.charge(usage, -1)
    return standing
