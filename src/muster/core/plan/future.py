"""Finding when a waiting gang can start, by lifting the running ones off the books as they end."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from msgspec.structs import replace

from muster.core.bargaining import make_offer
from muster.core.books import Books, Holding, Tenure
from muster.core.gang import Admission, Gang
from muster.core.offers import Offer, is_viable
from muster.core.plan.reservation import Reservation, end_of
from muster.core.queues import Queue
from muster.core.seating import seat

NEAREST_ENDS = 200  # the gangs whose nodes are counted on, if the gang's own tree has enough


def earliest(books: Books, queue: Queue, gang: Gang) -> Reservation | None:
    """None if there would be no room for it even once every running gang had ended."""
    relatives, misses = _relatives(books, queue.name), books.site.misses
    found = _among(books, relatives, queue, gang)
    if books.site.misses == misses:
        return found  # only quota was in its way, which other trees have no part in
    if found is None:
        strangers = len(books.holdings) > len(relatives)
        return _among(books, books.holdings.values(), queue, gang) if strangers else None
    sooner = [h for h in books.soonest(NEAREST_ENDS) if end_of(books, h).at < found.at]
    if {each.gang.uid for each in sooner} <= {each.gang.uid for each in relatives}:
        return found
    return _among(books, (*relatives, *sooner), queue, gang) or found


def _among(books: Books, ending: Iterable[Holding], queue: Queue, gang: Gang) -> Reservation | None:
    with _Future(books, ending) as future:
        return future.first_room(queue, gang)


def stands(books: Books, reservation: Reservation) -> bool:
    """Whether its room will still be there at its time."""
    site, relatives = books.site, _relatives(books, reservation.admission.queue)
    jobs = {pod.job for node in reservation.admission.nodes for pod in site.floor.occupants(node)}
    neighbours = (books.holdings[uid] for uid in site.gangs_of(sorted(jobs)))
    everyone = reservation.gang.namespace in site.allowances
    with _Future(
        books, books.holdings.values() if everyone else (*relatives, *neighbours)
    ) as future:
        future.lift_to(reservation.at)
        return reservation.is_free(books)


def _relatives(books: Books, queue: str) -> list[Holding]:
    leaves = books.tree.queues[queue].root.leaves
    return [holding for leaf in leaves for holding in books.in_queue(leaf.name)]


class _Future:
    """The books as they will be once the first so many of some gangs have ended."""

    def __init__(self, books: Books, holdings: Iterable[Holding]) -> None:
        movable = {each.gang.uid: each for each in holdings if each.tenure is not Tenure.IMMOVABLE}
        self._ends = sorted((end_of(books, each).at, uid, each) for uid, each in movable.items())
        self._books = books
        self._lifted = 0

    def __enter__(self) -> "_Future":
        return self

    def __exit__(self, *_: object) -> None:
        self._lift(0)

    def lift_to(self, time: float) -> None:
        self._lift(bisect_right(self._ends, time, key=lambda end: end[0]))

    def first_room(self, queue: Queue, gang: Gang) -> Reservation | None:
        books, meek, everyone = self._books, queue.meek(), len(self._ends)
        least = replace(gang, roles=tuple(replace(role, count=role.least) for role in gang.roles))
        if not any(role.count for role in least.roles):
            least = gang

        def offer_after(count: int) -> Offer | None:
            self._lift(count)
            offer = make_offer(books, meek, least, ())
            return offer if is_viable(offer) else None

        # Galloping, since the answer is mostly near and each step lifts gangs off the books.
        low, high = 0, min(1, everyone)
        while not offer_after(high):
            if high == everyone:
                return None
            low, high = high + 1, min(2 * high + 1, everyone)
        count = bisect_left(range(high), True, low, key=lambda count: bool(offer_after(count)))
        if (offer := offer_after(count)) is None:
            return None
        seated = seat(books, least, offer.choice.admission, self._freed_on_nodes())
        choice = replace(offer.choice, admission=seated) if isinstance(seated, Admission) else None
        offer = replace(offer, gang=gang, queue=queue, choice=choice or offer.choice)
        return Reservation(offer, self._ends[count - 1][0] if count else books.now, books.now)

    def _lift(self, count: int) -> None:
        for _, _, holding in self._ends[self._lifted : count]:
            self._books.charge(holding, -1)
        for _, _, holding in self._ends[count : self._lifted]:
            self._books.charge(holding, +1)
        self._lifted = count

    def _freed_on_nodes(self) -> dict[str, float]:
        """How much of each node's room is yet to come. Taking that keeps the least idle."""
        freed: dict[str, float] = {}
        for _, _, holding in self._ends[: self._lifted]:
            for each in holding.admission.assignments:
                for node, count in each.nodes.items():
                    share = self._books.site.floor.share(node, each.amounts) * count
                    freed[node] = freed.get(node, 0) + share / (each.count or 1)
        return freed
