"""One step of a scenario, decided by muster's core with some of Kueue's habits.

With no habit it is meant to be muster, and with all of them Kueue. What neither controller has a
say in is left to chance: when each victim lets go, and which of two admissions is the newer.
"""

import random
from collections.abc import Set

from msgspec.structs import replace

from benchmarks.kueue_parity.habits import Habit, adopted
from benchmarks.kueue_parity.lines import LONGEST_SCAN, Lines
from benchmarks.kueue_parity.position import Position
from benchmarks.kueue_parity.scenario import ENDLESS, MAX_EVICTIONS, NAMESPACE, Outcome, Share
from muster.api.kueue.evictions import CONDITION_REASONS
from muster.core.cache.cache import AdmissionState, AdmittedWorkload, Cache
from muster.core.cache.quota_tree import QuotaNode
from muster.core.model.admission import EvictionReason
from muster.core.model.gang import Gang
from muster.core.model.queues import StopPolicy
from muster.core.model.resources import Usage
from muster.core.nomination.nomination import Nomination, shares_if_admitted
from muster.core.scheduler.assumed import Assumed
from muster.core.scheduler.ordering import NominationOrder

_NOW = 100.0  # later than every earlier admission


def outcomes(
    position: Position,
    habits: Set[Habit],
    patience: int,
    goal: Outcome | None = None,
    *,
    edits: bool = False,
) -> list[Outcome]:
    """Replay until `goal` comes out, or nothing new has for `patience` times in a row.

    With `edits`, other scenarios may edit their queues meanwhile, which only muster minds.
    """
    found: list[Outcome] = []
    chance, repeats = random.Random(0), 0
    with adopted(habits):
        while repeats < patience and goal not in found:
            outcome = _Replay(habits, chance, edits).run(position)
            repeats = repeats + 1 if outcome in found else 0
            if not repeats:
                found.append(outcome)
    return found


class _Replay:
    def __init__(self, habits: Set[Habit], chance: random.Random, edits: bool) -> None:
        self._habits, self._chance, self._edits = habits, chance, edits
        self._cache = Cache()
        self._assumed = Assumed(self._cache)
        self._lines = Lines(self._cache, self._assumed, habits)
        self._leaving: dict[str, Gang] = {}  # as they will be back in line
        self._evicted: list[tuple[str, str]] = []
        self._retry_due = False

    def run(self, position: Position) -> Outcome:
        self._take_the_step(position)
        haste, delay = self._chance.choice([0.1, 0.5, 0.9]), self._chance.choice([0, 0, 0.1, 0.5])
        patience, idle = LONGEST_SCAN if Habit.RESUMED_SCAN in self._habits else 1, 0
        while len(self._evicted) < MAX_EVICTIONS:
            settled = idle >= patience
            if self._leaving and (settled or self._chance.random() < haste):
                self._release(self._chance.choice(sorted(self._leaving)))
            elif self._retry_due and (settled or self._chance.random() < delay):
                self._retry_due = False
                self._lines.parked.clear()
            elif settled:
                admitted = {uid: _shares(holding) for uid, holding in self._cache.workloads.items()}
                return Outcome(admitted, tuple(sorted(self._evicted)))
            elif not self._round():
                idle += 1
                continue
            idle = 0
        return ENDLESS

    def _take_the_step(self, position: Position) -> None:
        cache, lines = self._cache, self._lines
        cache.configure(position.setup_before)
        for admitted in position.holdings:
            cache.add(admitted)
        lines.gangs = {gang.uid: gang for gang in position.waiting}
        lines.guess_the_past(self._chance)
        cache.configure(position.setup)
        if position.submitted:
            lines.gangs[position.submitted.uid] = position.submitted
            strict = cache.config.queues[position.submitted.local_queue].strict
            if strict and Habit.NO_SECOND_LOOK not in self._habits:
                self._retry()
        elif position.finished:
            lines.gangs.pop(position.finished.uid, None)
            cache.remove(position.finished.uid)
            self._freed_by(position.finished)
        elif (
            cache.config.local_queues == position.setup_before.local_queues
            or Habit.LOST_WAKEUP not in self._habits
        ):
            self._retry()
        for admitted in list(cache.workloads.values()):
            queue = admitted.admission.queue
            if cache.config.queues[queue].stop is StopPolicy.DRAIN:
                self._evict(admitted, EvictionReason.QUEUE_STOPPED, admitted.gang)
            elif cache.config.local_queues[NAMESPACE, queue].stop is StopPolicy.DRAIN:
                self._evict(admitted, EvictionReason.LOCAL_QUEUE_STOPPED, admitted.gang)
            if Habit.INACTIVE_SAFE in self._habits and queue in cache.tree.inactive:
                cache.add(replace(admitted, state=AdmissionState.STUCK))

    def _retry(self) -> None:
        if Habit.LATE_RETRY in self._habits:
            self._retry_due = True
        else:
            self._lines.parked.clear()

    def _evict(self, admitted: AdmittedWorkload, reason: EvictionReason, afterwards: Gang) -> None:
        self._cache.add(replace(admitted, state=AdmissionState.EVICTED))
        self._leaving[afterwards.uid] = afterwards
        self._evicted.append((afterwards.uid, CONDITION_REASONS[reason]))

    def _release(self, uid: str) -> None:
        self._perhaps_reconsider()
        self._assumed.forget(uid)
        self._lines.gangs[uid] = self._leaving.pop(uid)
        self._perhaps_reconsider()
        self._settle_promises()
        self._freed_by(self._lines.gangs[uid])

    def _perhaps_reconsider(self) -> None:
        """An edit of any queue makes muster decide its promises anew."""
        if self._edits and self._assumed.preemptions and self._chance.random() < 0.1:
            owed = [self._cache.workloads[uid].gang for uid in self._assumed.preemptions]
            for gang in owed:
                self._assumed.forget(gang.uid)
                self._lines.gangs[gang.uid] = gang
            for gang in reversed(owed):
                nomination = self._lines.offer(self._cache.config.queues[gang.local_queue], gang)
                if isinstance(nomination, Nomination) and nomination.viable:
                    self._serve(nomination, {})

    def _freed_by(self, gang: Gang) -> None:
        """Kueue has forgotten a stopped LocalQueue, and so does not always know whom to retry."""
        stopped = (
            self._cache.config.local_queues[NAMESPACE, gang.local_queue].stop is not StopPolicy.NO
        )
        if not (stopped and Habit.LOST_WAKEUP in self._habits and self._chance.random() < 0.8):
            self._retry()

    def _settle_promises(self) -> None:
        for admitted in self._assumed.complete_preemptions(_NOW + self._chance.random()):
            if admitted.gang.uid not in self._cache.workloads:
                self._lines.gangs[admitted.gang.uid] = admitted.gang
            self._retry()

    def _round(self) -> bool:
        """Serve the heads of the queues, the best first. Returns whether anything changed."""
        cache, lines = self._cache, self._lines
        before = (
            len(self._evicted),
            set(lines.gangs),
            set(lines.parked),
            set(self._assumed.preemptions),
        )
        asking = dict(cache.config.queues)
        heads = [nomination for queue in asking.values() if (nomination := lines.ask(queue))]
        blocked: list[tuple[QuotaNode, Usage]] = []  # charged for this round only
        taken: dict[str, AdmittedWorkload] = {}
        while heads:
            heads = [replace(o, shares=shares_if_admitted(o.quota, o.flavors.usage)) for o in heads]
            nomination = NominationOrder(heads).pop()
            heads.remove(nomination)
            usage = self._serve(nomination, taken) if nomination.viable else nomination.withheld()
            if usage is not None:
                blocked.append((nomination.quota, usage))
                nomination.quota.charge(usage)
                del asking[nomination.queue.name]
            if Habit.CYCLES not in self._habits:
                heads = [
                    nomination for queue in asking.values() if (nomination := lines.ask(queue))
                ]
        for quota, usage in blocked:
            quota.charge(usage, -1)
        self._settle_promises()
        if set(lines.gangs) != before[1] and Habit.NO_SECOND_LOOK not in self._habits:
            self._retry()
        after = (
            len(self._evicted),
            set(lines.gangs),
            set(lines.parked),
            set(self._assumed.preemptions),
        )
        return before != after

    def _serve(self, nomination: Nomination, taken: dict[str, AdmittedWorkload]) -> Usage | None:
        """None if it leaves the line. Otherwise, what it blocks for the rest of the round."""
        uid, victims = (
            nomination.gang.uid,
            {v.workload.gang.uid: v.workload for v in nomination.victims},
        )
        pending_victims = self._assumed.pending_victims() if victims else []
        gone = taken | victims | {admitted.gang.uid: admitted for admitted in pending_victims}
        stale = any(self._cache.workloads.get(uid) != admitted for uid, admitted in victims.items())
        with self._cache.without(gone.values()):
            if (
                stale
                or taken.keys() & victims
                or not nomination.quota.fits(nomination.flavors.usage)
            ):
                return {}
        self._lines.scans.bookmarks.pop(uid, None)
        unpromised = bool(victims) and Habit.NO_PROMISE in self._habits
        if unpromised:
            taken |= victims
            self._lines.preempting.add(uid)
        else:
            del self._lines.gangs[uid]
            self._lines.preempting.discard(uid)
            self._assumed.assume(nomination, _NOW + self._chance.random())
        for victim in nomination.victims:
            if victim.must_stop:
                self._evict(
                    victim.workload,
                    victim.reason,
                    victim.workload.gang.after_preemption_by(nomination.gang),
                )
        return nomination.flavors.usage if unpromised else None


def _shares(admitted: AdmittedWorkload) -> tuple[Share, ...]:
    return tuple(Share(each.count, dict(each.flavors)) for each in admitted.admission.assignments)
