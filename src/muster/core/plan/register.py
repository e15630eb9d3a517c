"""The reservations that stand, by what they draw on, and the lines that they hold back."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from muster.core.books import Books
from muster.core.gang import Admission, Gang
from muster.core.plan.claims import Claim, Stake
from muster.core.plan.reservation import Reservation
from muster.core.tree import Account
from muster.core.waiting import WaitingRoom


class Register:
    def __init__(self, books: Books, room: WaitingRoom) -> None:
        self.by_queue: dict[str, Reservation] = {}
        self.lifted = False  # some reservation has gone or moved, since this was last cleared
        self._books = books
        self._room = room
        self._index: dict[Hashable, dict[Reservation, None]] = {}  # by root, node and namespace
        self._claims: dict[Reservation, Claim] = {}
        self._held_back: dict[Reservation, dict[str, None]] = {}  # queues

    def of(self, uid: str) -> Reservation | None:
        reservation = self.by_queue.get(self._room.queue_of(uid))
        return reservation if reservation and reservation.gang.uid == uid else None

    def in_tree(self, account: Account) -> int:
        return len(self._index.get(account.root, ()))

    def near(self, gang: Gang, admission: Admission) -> list[Reservation]:
        """Those that share a tree, a node or a ResourceQuota with it."""
        keys = self._keys(gang, admission)
        if gang.namespace not in self._books.site.allowances:
            keys.remove((gang.namespace,))
        return list(dict.fromkeys(each for key in keys for each in self._index.get(key, ())))

    def add(self, reservation: Reservation) -> None:
        self.remove(reservation.admission.queue)
        self.by_queue[reservation.admission.queue] = reservation
        self._claims[reservation] = Claim(self._books, reservation)
        for key in self._keys(reservation.gang, reservation.admission):
            self._index.setdefault(key, {})[reservation] = None
        self._room.reworded[reservation.gang.uid] = None

    def remove(self, queue: str) -> None:
        if (reservation := self.by_queue.pop(queue, None)) is None:
            return
        self.lifted = True
        del self._claims[reservation]
        for key in self._keys(reservation.gang, reservation.admission):
            del self._index[key][reservation]
            if not self._index[key]:
                del self._index[key]
        self._room.reworded[reservation.gang.uid] = None
        for other in self._held_back.pop(reservation, ()):
            self._room.rouse(other)

    def hold_back(self, queue: str, reservation: Reservation) -> None:
        self._held_back.setdefault(reservation, {})[queue] = None

    @contextmanager
    def respected(self, *reservations: Reservation, on_nodes: bool = True) -> Iterator[None]:
        """Within this, the books show what these reservations need as taken."""
        claims = [self._claims[reservation] for reservation in reservations]
        stakes: list[Stake] = [claim.on_quota() for claim in claims]
        stakes += (claim.on_nodes() for claim in claims if on_nodes)
        for stake in stakes:
            stake(+1)
        try:
            yield
        finally:
            for stake in stakes:
                stake(-1)

    def _keys(self, gang: Gang, admission: Admission) -> list[Hashable]:
        account = self._books.tree.queues.get(admission.queue)
        return [account and account.root, (gang.namespace,), *admission.nodes]
