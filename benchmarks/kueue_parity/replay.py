"""One step of a scenario, decided by muster's core with some of Kueue's behaviours.

With none of them it is meant to be muster, and with all of them Kueue. What neither controller
decides is left to chance: when each victim's pods end, and which of two admissions is the newer.
"""

import random
from collections.abc import Set

from msgspec.structs import replace

from benchmarks.kueue_parity.behaviours import Behaviour, patched_in
from benchmarks.kueue_parity.pending import LONGEST_SCAN, PendingGangs
from benchmarks.kueue_parity.scenario import ENDLESS, MAX_EVICTIONS, NAMESPACE, Outcome, Share
from benchmarks.kueue_parity.step_state import StepState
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
    start: StepState,
    behaviours: Set[Behaviour],
    max_repeats: int,
    goal: Outcome | None = None,
    *,
    edits: bool = False,
) -> list[Outcome]:
    """Replay until `goal` comes out, or `max_repeats` replays in a row give nothing new.

    With `edits`, other scenarios may edit their queues meanwhile, which only muster minds.
    """
    found: list[Outcome] = []
    rng, repeats = random.Random(0), 0
    with patched_in(behaviours):
        while repeats < max_repeats and goal not in found:
            outcome = _Replay(behaviours, rng, edits).run(start)
            repeats = repeats + 1 if outcome in found else 0
            if not repeats:
                found.append(outcome)
    return found


class _Replay:
    def __init__(self, behaviours: Set[Behaviour], rng: random.Random, edits: bool) -> None:
        self._behaviours, self._rng, self._edits = behaviours, rng, edits
        self._cache = Cache()
        self._assumed = Assumed(self._cache)
        self._pending = PendingGangs(self._cache, self._assumed, behaviours)
        self._leaving: dict[str, Gang] = {}  # as they will be back in line
        self._evicted: list[tuple[str, str]] = []
        self._retry_due = False

    def run(self, start: StepState) -> Outcome:
        self._take_step(start)
        release_odds = self._rng.choice([0.1, 0.5, 0.9])
        retry_odds = self._rng.choice([0, 0, 0.1, 0.5])
        max_idle, idle = LONGEST_SCAN if Behaviour.RESUMED_SCAN in self._behaviours else 1, 0
        while len(self._evicted) < MAX_EVICTIONS:
            is_idle = idle >= max_idle
            if self._leaving and (is_idle or self._rng.random() < release_odds):
                self._release(self._rng.choice(sorted(self._leaving)))
            elif self._retry_due and (is_idle or self._rng.random() < retry_odds):
                self._retry_due = False
                self._pending.inadmissible.clear()
            elif is_idle:
                admitted = {uid: _shares(each) for uid, each in self._cache.workloads.items()}
                return Outcome(admitted, tuple(sorted(self._evicted)))
            elif not self._round():
                idle += 1
                continue
            idle = 0
        return ENDLESS

    def _take_step(self, start: StepState) -> None:
        cache, pending = self._cache, self._pending
        cache.configure(start.config_before)
        for admitted in start.admitted:
            cache.add(admitted)
        pending.gangs = {gang.uid: gang for gang in start.waiting}
        pending.guess_history(self._rng)
        cache.configure(start.config)
        if start.submitted:
            pending.gangs[start.submitted.uid] = start.submitted
            strict = cache.config.queues[start.submitted.local_queue].strict
            if strict and Behaviour.PREEMPTOR_NOT_RETRIED not in self._behaviours:
                self._retry()
        elif start.finished:
            pending.gangs.pop(start.finished.uid, None)
            cache.remove(start.finished.uid)
            self._freed_by(start.finished)
        elif (
            cache.config.local_queues == start.config_before.local_queues
            or Behaviour.MISSED_RETRY not in self._behaviours
        ):
            self._retry()
        for admitted in list(cache.workloads.values()):
            queue = admitted.admission.queue
            if cache.config.queues[queue].stop is StopPolicy.DRAIN:
                self._evict(admitted, EvictionReason.QUEUE_STOPPED, admitted.gang)
            elif cache.config.local_queues[NAMESPACE, queue].stop is StopPolicy.DRAIN:
                self._evict(admitted, EvictionReason.LOCAL_QUEUE_STOPPED, admitted.gang)
            if Behaviour.INACTIVE_SAFE in self._behaviours and queue in cache.tree.inactive:
                cache.add(replace(admitted, state=AdmissionState.STUCK))

    def _retry(self) -> None:
        if Behaviour.LATE_RETRY in self._behaviours:
            self._retry_due = True
        else:
            self._pending.inadmissible.clear()

    def _evict(self, admitted: AdmittedWorkload, reason: EvictionReason, afterwards: Gang) -> None:
        self._cache.add(replace(admitted, state=AdmissionState.EVICTED))
        self._leaving[afterwards.uid] = afterwards
        self._evicted.append((afterwards.uid, CONDITION_REASONS[reason]))

    def _release(self, uid: str) -> None:
        self._maybe_redo_preemptions()
        self._assumed.forget(uid)
        self._pending.gangs[uid] = self._leaving.pop(uid)
        self._maybe_redo_preemptions()
        self._complete_preemptions()
        self._freed_by(self._pending.gangs[uid])

    def _maybe_redo_preemptions(self) -> None:
        """An edit of any queue makes muster redo its pending preemptions."""
        if self._edits and self._assumed.preemptions and self._rng.random() < 0.1:
            preemptors = [self._cache.workloads[uid].gang for uid in self._assumed.preemptions]
            for gang in preemptors:
                self._assumed.forget(gang.uid)
                self._pending.gangs[gang.uid] = gang
            for gang in reversed(preemptors):
                queue = self._cache.config.queues[gang.local_queue]
                nomination = self._pending.nominate(queue, gang)
                if isinstance(nomination, Nomination) and nomination.viable:
                    self._serve(nomination, {})

    def _freed_by(self, gang: Gang) -> None:
        """Kueue has forgotten a stopped LocalQueue, and so does not always know whom to retry."""
        local = self._cache.config.local_queues[NAMESPACE, gang.local_queue]
        stopped = local.stop is not StopPolicy.NO
        may_miss = stopped and Behaviour.MISSED_RETRY in self._behaviours
        if not (may_miss and self._rng.random() < 0.8):
            self._retry()

    def _complete_preemptions(self) -> None:
        for admitted in self._assumed.complete_preemptions(_NOW + self._rng.random()):
            if admitted.gang.uid not in self._cache.workloads:
                self._pending.gangs[admitted.gang.uid] = admitted.gang
            self._retry()

    def _round(self) -> bool:
        """Try the heads of the queues, the best first. Returns whether anything changed."""
        cache, pending = self._cache, self._pending
        before, waited = self._progress(), set(pending.gangs)
        to_try = dict(cache.config.queues)
        heads = list(filter(None, map(pending.try_head, to_try.values())))
        blocked: list[tuple[QuotaNode, Usage]] = []  # charged for this round only
        taken: dict[str, AdmittedWorkload] = {}
        while heads:
            heads = [replace(n, shares=shares_if_admitted(n.quota, n.flavors.usage)) for n in heads]
            nomination = NominationOrder(heads).pop()
            heads.remove(nomination)
            usage = self._serve(nomination, taken) if nomination.viable else nomination.withheld()
            if usage is not None:
                blocked.append((nomination.quota, usage))
                nomination.quota.charge(usage)
                del to_try[nomination.queue.name]
            if Behaviour.CYCLES not in self._behaviours:
                heads = list(filter(None, map(pending.try_head, to_try.values())))
        for quota, usage in blocked:
            quota.charge(usage, -1)
        self._complete_preemptions()
        if set(pending.gangs) != waited and Behaviour.PREEMPTOR_NOT_RETRIED not in self._behaviours:
            self._retry()
        return self._progress() != before

    def _progress(self) -> object:
        waiting, inadmissible = set(self._pending.gangs), set(self._pending.inadmissible)
        return len(self._evicted), waiting, inadmissible, set(self._assumed.preemptions)

    def _serve(self, nomination: Nomination, taken: dict[str, AdmittedWorkload]) -> Usage | None:
        """None if the gang leaves its queue.

        Otherwise, what it blocks for the rest of the round.
        """
        uid = nomination.gang.uid
        victims = {victim.workload.gang.uid: victim.workload for victim in nomination.victims}
        pending_victims = self._assumed.pending_victims() if victims else []
        gone = taken | victims | {admitted.gang.uid: admitted for admitted in pending_victims}
        stale = any(self._cache.workloads.get(uid) != admitted for uid, admitted in victims.items())
        with self._cache.without(gone.values()):
            fits = nomination.quota.fits(nomination.flavors.usage)
            if stale or taken.keys() & victims or not fits:
                return {}
        self._pending.scans.bookmarks.pop(uid, None)
        keeps_no_room = bool(victims) and Behaviour.ROOM_NOT_KEPT in self._behaviours
        if keeps_no_room:
            taken |= victims
            self._pending.preempting.add(uid)
        else:
            del self._pending.gangs[uid]
            self._pending.preempting.discard(uid)
            self._assumed.assume(nomination, _NOW + self._rng.random())
        for victim in nomination.victims:
            if victim.must_stop:
                requeued = victim.workload.gang.after_preemption_by(nomination.gang)
                self._evict(victim.workload, victim.reason, requeued)
        return nomination.flavors.usage if keeps_no_room else None


def _shares(admitted: AdmittedWorkload) -> tuple[Share, ...]:
    return tuple(Share(each.count, dict(each.flavors)) for each in admitted.admission.assignments)
