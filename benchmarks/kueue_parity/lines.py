"""The waiting gangs of a replay: who is at the head of each queue, and what it is offered."""

import random
from collections.abc import Set
from functools import partial

from msgspec.structs import replace

from benchmarks.kueue_parity.habits import Habit
from benchmarks.kueue_parity.scans import Scans
from muster.core.cache.cache import Cache
from muster.core.model.gang import Gang
from muster.core.model.queues import PreemptionPolicy, Queue
from muster.core.model.wait_reason import WaitReason
from muster.core.nomination.fit import FitMode
from muster.core.nomination.nominate import nominate
from muster.core.nomination.nomination import Nomination, is_viable
from muster.core.queue.pending import route
from muster.core.scheduler.assumed import Assumed

LONGEST_SCAN = 6  # tries in which a gang's bookmarks come full circle


class Lines:
    def __init__(self, cache: Cache, assumed: Assumed, habits: Set[Habit]) -> None:
        self.gangs: dict[str, Gang] = {}
        self.parked: set[str] = set()
        self.preempting: set[str] = set()  # these stay at the head until they are in or give up
        self.scans = Scans()
        self._cache, self._assumed, self._habits = cache, assumed, habits

    def guess_the_past(self, chance: random.Random) -> None:
        """Who was parked, and where a strict head's endless scan stood, cannot be seen."""
        for uid, gang in self.gangs.items():
            queue = route(self._cache, gang)
            if isinstance(queue, WaitReason):
                inadmissible = chance.random() < 0.5
            elif queue.strict:
                for _ in range(chance.randrange(6)):
                    self.offer(queue, gang)
                continue
            else:
                inadmissible = self._gives_up(queue, gang) or chance.random() < 0.5
                if inadmissible:
                    self.scans.bookmarks.pop(uid, None)
            if inadmissible:
                self.parked.add(uid)

    def ask(self, queue: Queue) -> Nomination | None:
        """An offer that is viable, or else one that keeps room from those ranked after it."""
        while gang := self._head(queue):
            nomination = self.offer(queue, gang)
            if is_viable(nomination):
                return nomination
            if not self.scans.bookmarks.get(gang.uid) and not queue.strict:
                self.parked.add(gang.uid)
                self.preempting.discard(gang.uid)
            if queue.strict or Habit.CYCLES in self._habits or gang.uid not in self.parked:
                return (
                    nomination
                    if isinstance(nomination, Nomination) and self._withholds(nomination)
                    else None
                )
        return None

    def _gives_up(self, queue: Queue, gang: Gang) -> bool:
        """The scans of several roles can chase each other so that they never end together."""
        for _ in range(LONGEST_SCAN):
            if is_viable(self.offer(queue, gang)):
                return False
            if not self.scans.bookmarks.get(gang.uid):
                return True
        return False

    def _withholds(self, nomination: Nomination) -> bool:
        if Habit.CYCLES not in self._habits:
            return nomination.withholds
        can_take_it_back = nomination.queue.preemption.in_cohort is PreemptionPolicy.ANY
        return nomination.flavors.mode >= FitMode.NO_VICTIMS and not can_take_it_back

    def _head(self, queue: Queue) -> Gang | None:
        gangs = [gang for gang in self.gangs.values() if route(self._cache, gang) is queue]
        if not queue.strict:
            untried = (gang for gang in gangs if gang.uid not in self.parked)
            return min(untried, key=lambda g: (g.uid not in self.preempting, g.rank), default=None)
        promised = (self._cache.workloads[uid] for uid in self._assumed.preemptions)
        gangs += (admitted.gang for admitted in promised if admitted.admission.queue == queue.name)
        head = min(gangs, key=lambda gang: gang.rank, default=None)
        return head if head and head.uid in self.gangs else None

    def offer(self, queue: Queue, gang: Gang) -> Nomination | WaitReason:
        if Habit.STRIKES_BACK in self._habits:
            gang = replace(gang, preempted_by=())
        make = partial(nominate, self._cache, queue, gang, self._assumed.pending_victims())
        return self.scans.offer(gang, make) if Habit.RESUMED_SCAN in self._habits else make()
