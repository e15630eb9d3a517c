"""Letting gangs start around the reservations."""

from msgspec.structs import replace

from muster.core.bargaining import make_offer
from muster.core.books import Books
from muster.core.offers import Offer, is_viable
from muster.core.plan.register import Register
from muster.core.plan.reservation import Reservation, run_time
from muster.core.waiting import Batch, WaitingRoom

MOST_DETOURS = 4  # offers that are made to one gang, each around more reservations than the last


class Backfill:
    def __init__(self, books: Books, room: WaitingRoom, register: Register) -> None:
        self._books = books
        self._room = room
        self._register = register

    def allowed(self, batch: Batch, offer: Offer) -> Offer | None:
        """What the reservations leave of an offer to a batch's head: for it, or for a peer.

        Behind a reservation the shortest goes first, which shortens the waits of all.
        """
        if not self._register.by_queue:
            return offer
        offers, first = [offer], self._register.by_queue.get(offer.queue.name)
        in_order = offer.queue.strict or offer.victims or (first and first.gang is offer.gang)
        if not in_order and (peer := batch.shortest) and peer is not offer.gang:
            behind = first is not None and self._room.batch_of(first.gang) is not batch
            offers.insert(0 if behind else 1, replace(offer, gang=peer))
        return next(filter(None, (self._around(batch, each) for each in offers)), None)

    def _around(self, batch: Batch, offer: Offer) -> Offer | None:
        in_the_way: list[Reservation] = []
        for detours_left in range(MOST_DETOURS, -1, -1):
            if not (more := [r for r in self._binding(batch, offer) if r not in in_the_way]):
                return offer
            in_the_way += more
            if not detours_left or self._lacks_quota(offer, in_the_way):
                break
            with self._register.respected(*in_the_way):
                other = make_offer(self._books, offer.queue.meek(), offer.gang, ())
            if not is_viable(other):
                break
            offer = other
        self._hold_back(offer, in_the_way)
        return None

    def _lacks_quota(self, offer: Offer, reservations: list[Reservation]) -> bool:
        """The usual answer, found cheaply: with no other flavor or size to try, quota decides."""
        rigid = all(role.least == role.count for role in offer.gang.roles)
        if not rigid or any(len(group.flavors) > 1 for group in offer.queue.groups):
            return False
        with self._register.respected(*reservations, on_nodes=False):
            return not offer.account.fits(offer.choice.usage)

    def _binding(self, batch: Batch, offer: Offer) -> list[Reservation]:
        books, own = self._books, self._register.of(offer.gang.uid)
        ends = books.now + run_time(books, offer.gang)
        return [
            each
            for each in self._register.near(offer.gang, offer.choice.admission)
            if ends > each.at
            and self._room.batch_of(each.gang) is not batch
            and (own is None or each.precedence < own.precedence)
            and each.binds(books, offer)
        ]

    def _hold_back(self, offer: Offer, in_the_way: list[Reservation]) -> None:
        """If it has a reservation itself, others may use that room until the first has its own."""
        for each in in_the_way:
            self._register.hold_back(offer.queue.name, each)
        own, until = self._register.of(offer.gang.uid), min(each.at for each in in_the_way)
        if own and own.at < until:
            self._register.add(replace(own, at=until))
