"""Decisions that stand in the books, and that the ledger does not show yet.

A grant is charged at once, while quota comes back only when the ledger says so. Whichever of the
writes survive a crash, then, the ledger is within quota, and the rest is decided again.

A preemptor gets a promise: it is charged while its victims still are, so that nobody else can take
what they free.
"""

from msgspec import Struct
from msgspec.structs import replace

from muster.core.cache.cache import Books, Holding, Tenure
from muster.core.model.admission import Admission, Eviction
from muster.core.placement.assign import seat
from muster.core.scheduler.nomination import Offer

# Seconds that a preemptor waits for its victims before it looks elsewhere. It is a little more than
# the longest grace period that they get by default.
PROMISE_LASTS = 660.0
PROMISE_LINGERS = 5.0  # after they have gone, for a ResourceQuota's count to catch up


class Promise(Struct, frozen=True):
    victims: frozenset[str]
    expires_at: float


class Commitments:
    """Everything is keyed by the gang's UID."""

    def __init__(self, books: Books) -> None:
        self.granted: set[str] = set()
        self.evictions: dict[str, Eviction] = {}
        self.promises: dict[str, Promise] = {}
        self.overstaying: set[str] = set()
        self.news: dict[str, None] = {}  # gangs with something new to be written
        self._books = books

    def accept(self, offer: Offer, now: float) -> None:
        gang = offer.gang
        holding = Holding(gang, offer.choice.admission, offer.choice.usage, now)
        if not offer.victims:
            self._grant(holding, now)
            return
        for victim in offer.victims:
            # Even one that is leaving is told, as a finalizer on its job may be keeping its pods.
            self._books.enter(replace(victim.holding, tenure=Tenure.LEAVING))
            self.evictions.setdefault(victim.holding.gang.uid, Eviction(victim.cause, gang))
            self.news[victim.holding.gang.uid] = None
        self._books.enter(replace(holding, tenure=Tenure.PROMISED))
        awaited = frozenset(victim.holding.gang.uid for victim in offer.victims)
        self.promises[gang.uid] = Promise(awaited, now + PROMISE_LASTS)

    def amend(self, holding: Holding, admission: Admission) -> None:
        """Move or resize a running gang. What that gives up stays charged until it is written."""
        old, new = holding.usage, admission.usage(holding.gang)
        usage = {fr: max(old.get(fr, 0), new.get(fr, 0)) for fr in (*old, *new)}
        self._grant(replace(holding, admission=admission, usage=usage), holding.since)

    def settle_promises(self, now: float) -> list[Holding]:
        """Admit each preemptor whose room is free. Returns the promises that have ended."""
        ended = []
        for uid, promise in list(self.promises.items()):
            holding = self._books.holdings[uid]
            if not self.spoken_for():
                lingers = PROMISE_LINGERS * (holding.gang.namespace in self._books.site.allowances)
                promise = replace(promise, expires_at=min(promise.expires_at, now + lingers))
                self.promises[uid] = promise
            if admission := self._room_for(holding, promise):
                del self.promises[uid]
                self._grant(replace(holding, admission=replace(admission, preempted=True)), now)
            elif now >= promise.expires_at:
                for victim in self._still_leaving(promise):
                    self.overstaying.add(victim.gang.uid)
                    self._books.enter(replace(victim, tenure=Tenure.IMMOVABLE))
                self.drop(uid)
            else:
                continue
            ended.append(holding)
        return ended

    def spoken_for(self) -> list[Holding]:
        """The victims that are on their way out."""
        return [h for promise in self.promises.values() for h in self._still_leaving(promise)]

    def drop(self, uid: str) -> Holding | None:
        self.granted.discard(uid)
        self.overstaying.discard(uid)
        self.evictions.pop(uid, None)
        self.promises.pop(uid, None)
        return self._books.strike(uid)

    def _grant(self, holding: Holding, now: float) -> None:
        self._books.enter(replace(holding, tenure=Tenure.ADMITTED, since=now))
        self.granted.add(holding.gang.uid)
        self.news[holding.gang.uid] = None

    def _still_leaving(self, promise: Promise) -> list[Holding]:
        victims = (self._books.holdings.get(uid) for uid in sorted(promise.victims))
        return [victim for victim in victims if victim and victim.tenure is Tenure.LEAVING]

    def _room_for(self, holding: Holding, promise: Promise) -> Admission | None:
        """It takes the seats that it was promised, or others that nobody was."""
        books, gang = self._books, holding.gang
        cleared = not self._still_leaving(promise)
        # Other promises stand beside their victims, and so count twice until those are gone.
        others = [books.holdings[uid] for uid in self.promises if cleared and uid != gang.uid]
        with books.without(others):
            as_promised = cleared and books.site.holds(gang)
            with books.without([holding]):
                if not books.tree.queues[holding.admission.queue].fits(holding.usage):
                    return None
        if as_promised:
            return holding.admission
        with books.without([holding]):
            seated = seat(books, gang, holding.admission)
        return seated if isinstance(seated, Admission) else None
