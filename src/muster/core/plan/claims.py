"""What a reservation keeps from others: as much as makes today's books as full as its own time's.

So whatever fits the books while a claim is staked, fits both now and then.
"""

from collections import Counter
from collections.abc import Iterator, MutableMapping
from typing import Any

from msgspec import Struct

from muster.core.amounts import Amounts, Slot
from muster.core.books import Books, Holding
from muster.core.plan.reservation import Reservation, end_of
from muster.core.seating import planned_seats, seats_of
from muster.core.site import Occupant
from muster.core.site.floor import Floor

_Entry = tuple[MutableMapping[Any, int], Any, int]  # a column of usage, a key, and what to add


class Claim(Struct, frozen=True):
    floor: Floor
    entries: list[_Entry]
    seats: list[Occupant]
    credits: dict[str, Amounts]  # by node: the part of those seats that will have been freed

    def stake(self, sign: int) -> None:
        for column, key, amount in self.entries:
            column[key] += sign * amount
        for seat in self.seats:
            self.floor.occupy(seat, sign)
        for node, credit in self.credits.items():
            self.floor.adjust(node, credit * sign)


def claim_of(books: Books, reservation: Reservation) -> Claim:
    def gone(holding: Holding) -> bool:
        end = end_of(books, holding)
        return end.sure and end.at <= reservation.at

    floor = books.site.floor
    wanted = seats_of(reservation.gang, reservation.admission.assignments)
    planned = planned_seats(reservation.gang, reservation.admission)
    seats = [seat for seat in planned if seat.node in floor.berths and floor.berths[seat.node].node]
    ended = [holding for holding in books.holdings.values() if gone(holding)]
    jobs = {holding.gang.job for holding in ended} - {""}
    entries = [
        *_on_quota(books, reservation, ended),
        *_on_namespace(books, reservation.gang.namespace, wanted, jobs),
    ]
    return Claim(floor, entries, seats, _credits(floor, seats, jobs))


def _on_quota(books: Books, reservation: Reservation, ended: list[Holding]) -> list[_Entry]:
    ours = books.tree.queues[reservation.admission.queue]
    changes = {ours: Counter[Slot](reservation.usage)}
    for holding in ended:
        account = books.tree.queues.get(holding.admission.queue)
        if account and account.root is ours.root:
            changes.setdefault(account, Counter()).subtract(holding.usage)
    cells = [(account.used, slot) for account in ours.lineage for slot in reservation.usage]
    for account, change in changes.items():
        account.charge(change)
    then = [used[slot] for used, slot in cells]
    for account, change in changes.items():
        account.charge(change, -1)
    return [
        (used, slot, later - used[slot])
        for (used, slot), later in zip(cells, then, strict=True)
        if later > used[slot]
    ]


def _on_namespace(
    books: Books, namespace: str, wanted: list[Occupant], jobs: set[str]
) -> Iterator[_Entry]:
    for tab in books.site.allowances.tabs(namespace):
        change = Counter[str]()
        for role in wanted:
            tab.add(change, role, +1)
        for pod in (pod for job in jobs for pod in books.site.pods_of(job)):
            if pod.namespace == namespace:
                tab.add(change, pod, -1)
        yield from ((tab.on_top, name, amount) for name, amount in change.items() if amount > 0)


def _credits(floor: Floor, seats: list[Occupant], jobs: set[str]) -> dict[str, Amounts]:
    needed: dict[str, Amounts] = {}
    for seat in seats:
        needed[seat.node] = seat.each * seat.count + needed.get(seat.node, {})
    freed = {}
    for node, need in needed.items():
        leaving = [each for each in floor.occupants(node) if each.job in jobs]
        freed[node] = Amounts(
            {
                name: min(amount, sum(each.each[name] * each.count for each in leaving))
                for name, amount in need.items()
            }
        )
    return freed
