"""What a reservation keeps from others: as much as makes today's books as full as its own time's.

So whatever fits the books while a claim is staked, fits both now and then.
"""

from collections import Counter
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

from muster.core.amounts import Amounts, Slot, total
from muster.core.books import Books, Holding
from muster.core.plan.reservation import Reservation, end_of
from muster.core.seating import planned_seats, seats_of
from muster.core.site import Occupant

_Entry = tuple[MutableMapping[Any, int], Any, int]  # a column of usage, a key, and what to add
Stake = Callable[[int], None]  # puts a claim on the books (+1), or takes it off again (-1)


class Claim:
    def __init__(self, books: Books, reservation: Reservation) -> None:
        self._books = books
        self._reservation = reservation
        self._wanted = seats_of(reservation.gang, reservation.admission.assignments)
        self._seats = planned_seats(reservation.gang, reservation.admission)
        # Each as of an edition of the books:
        self._entries: tuple[int, list[_Entry]] = (-1, [])
        self._freed: dict[str, tuple[int, Counter[Slot]]] = {}  # by queue, as negative amounts

    def on_quota(self) -> Stake:
        if self._entries[0] != self._books.edition:
            self._entries = self._books.edition, [*self._in_tree(), *self._in_namespace()]
        entries = self._entries[1]

        def stake(sign: int) -> None:
            for column, key, amount in entries:
                column[key] += sign * amount

        return stake

    def on_nodes(self) -> Stake:
        floor = self._books.site.floor
        seats = [s for s in self._seats if s.node in floor.berths and floor.berths[s.node].node]
        freed = self._credits(seats)

        def stake(sign: int) -> None:
            for seat in seats:
                floor.occupy(seat, sign)
            for node, credit in freed.items():
                floor.adjust(node, credit * sign)

        return stake

    def _is_gone(self, holding: Holding) -> bool:
        end = end_of(self._books, holding)
        return end.sure and end.at <= self._reservation.at

    def _leaving(self, job: str) -> bool:
        books = self._books
        return any(self._is_gone(books.holdings[uid]) for uid in books.site.gangs_of([job]))

    def _freed_in(self, queue: str) -> Counter[Slot]:
        edition = self._books.editions.get(queue, 0)
        if queue not in self._freed or self._freed[queue][0] != edition:
            self._freed[queue] = edition, Counter()
            for holding in filter(self._is_gone, self._books.in_queue(queue)):
                self._freed[queue][1].subtract(holding.usage)
        return self._freed[queue][1]

    def _in_tree(self) -> list[_Entry]:
        ours, usage = self._reservation.offer.account, self._reservation.usage
        changes = [(ours, usage), *((leaf, self._freed_in(leaf.name)) for leaf in ours.root.leaves)]
        cells = [(account.used, slot) for account in ours.lineage for slot in usage]
        for account, change in changes:
            account.charge(change)
        then = [used[slot] for used, slot in cells]
        for account, change in changes:
            account.charge(change, -1)
        return [
            (used, slot, later - used[slot])
            for (used, slot), later in zip(cells, then, strict=True)
            if later > used[slot]
        ]

    def _in_namespace(self) -> Iterator[_Entry]:
        books, namespace = self._books, self._reservation.gang.namespace
        for tab in books.site.allowances.tabs(namespace):
            change = Counter[str]()
            for role in self._wanted:
                tab.add(change, role, +1)
            for each in books.holdings.values():
                if each.gang.namespace == namespace and each.gang.job and self._is_gone(each):
                    for pod in books.site.pods_of(each.gang.job):
                        tab.add(change, pod, -1)
            yield from ((tab.on_top, name, n) for name, n in change.items() if n > 0)

    def _credits(self, seats: list[Occupant]) -> dict[str, Amounts]:
        """By node: the part of these seats that will have been freed."""
        needed: dict[str, Amounts] = {}
        for seat in seats:
            needed[seat.node] = seat.each * seat.count + needed.get(seat.node, {})
        credited = {}
        for node, need in needed.items():
            pods = self._books.site.floor.occupants(node)
            freed = total(pod.each * pod.count for pod in pods if self._leaving(pod.job))
            credited[node] = Amounts({name: min(n, freed[name]) for name, n in need.items()})
        return credited
