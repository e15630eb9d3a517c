"""The waiting gangs of a replay: the head of each queue, and its nomination."""

import random
from collections.abc import Set
from functools import partial

from msgspec.structs import replace

from benchmarks.kueue_parity.behaviours import Behaviour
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

LONGEST_SCAN = 6  # tries after which a gang's flavor scan has wrapped around


class PendingGangs:
    def __init__(self, cache: Cache, assumed: Assumed, behaviours: Set[Behaviour]) -> None:
        self.gangs: dict[str, Gang] = {}
        self.inadmissible: set[str] = set()
        # These stay at the head until they are admitted or give up.
        self.preempting: set[str] = set()
        self.scans = Scans()
        self._cache, self._assumed, self._behaviours = cache, assumed, behaviours

    def guess_history(self, rng: random.Random) -> None:
        """Which gangs were inadmissible, and where a strict head's scan stood, cannot be seen."""
        for uid, gang in self.gangs.items():
            queue = route(self._cache, gang)
            if isinstance(queue, WaitReason):
                inadmissible = rng.random() < 0.5
            elif queue.strict:
                for _ in range(rng.randrange(6)):
                    self.nominate(queue, gang)
                continue
            else:
                inadmissible = self._gives_up(queue, gang) or rng.random() < 0.5
                if inadmissible:
                    self.scans.bookmarks.pop(uid, None)
            if inadmissible:
                self.inadmissible.add(uid)

    def try_head(self, queue: Queue) -> Nomination | None:
        """A viable nomination, or else one that withholds quota from those ranked after it."""
        while gang := self._head(queue):
            nomination = self.nominate(queue, gang)
            if is_viable(nomination):
                return nomination
            if not self.scans.bookmarks.get(gang.uid) and not queue.strict:
                self.inadmissible.add(gang.uid)
                self.preempting.discard(gang.uid)
            if (
                queue.strict
                or Behaviour.CYCLES in self._behaviours
                or gang.uid not in self.inadmissible
            ):
                if isinstance(nomination, Nomination) and self._withholds(nomination):
                    return nomination
                return None
        return None

    def _gives_up(self, queue: Queue, gang: Gang) -> bool:
        """The scans of several roles can chase each other so that they never end together."""
        for _ in range(LONGEST_SCAN):
            if is_viable(self.nominate(queue, gang)):
                return False
            if not self.scans.bookmarks.get(gang.uid):
                return True
        return False

    def _withholds(self, nomination: Nomination) -> bool:
        if Behaviour.CYCLES not in self._behaviours:
            return nomination.withholds
        can_take_it_back = nomination.queue.preemption.in_cohort is PreemptionPolicy.ANY
        return nomination.flavors.mode >= FitMode.NO_VICTIMS and not can_take_it_back

    def _head(self, queue: Queue) -> Gang | None:
        gangs = [gang for gang in self.gangs.values() if route(self._cache, gang) is queue]
        if not queue.strict:
            untried = (gang for gang in gangs if gang.uid not in self.inadmissible)
            return min(untried, key=lambda g: (g.uid not in self.preempting, g.rank), default=None)
        preemptors = (self._cache.workloads[uid] for uid in self._assumed.preemptions)
        gangs += (
            admitted.gang for admitted in preemptors if admitted.admission.queue == queue.name
        )
        head = min(gangs, key=lambda gang: gang.rank, default=None)
        return head if head and head.uid in self.gangs else None

    def nominate(self, queue: Queue, gang: Gang) -> Nomination | WaitReason:
        if Behaviour.VICTIM_PREEMPTS_BACK in self._behaviours:
            gang = replace(gang, preempted_by=())
        make = partial(nominate, self._cache, queue, gang, self._assumed.pending_victims())
        return (
            self.scans.nominate(gang, make)
            if Behaviour.RESUMED_SCAN in self._behaviours
            else make()
        )
