"""Choosing which gangs get a reservation, and keeping the reservations up to date."""

import math
from collections.abc import Iterable
from functools import partial
from itertools import islice

from muster.core import reasons
from muster.core.cache.cache import AdmittedWorkload, Cache
from muster.core.model.gang import Gang
from muster.core.model.resources import total
from muster.core.nomination.node_assigner import assigned_pods
from muster.core.nomination.nomination import Nomination
from muster.core.nomination.required_domains import stray_nodes
from muster.core.planning.backfill import Backfill
from muster.core.planning.earliest_start import earliest, is_still_valid
from muster.core.planning.reservation import end_of
from muster.core.planning.reservations import Reservations
from muster.core.queue.cluster_queue import EquivalenceClass, PendingQueue
from muster.core.queue.pending import PendingQueues

# Planning is costly, so a reservation is not computed again for this many seconds:
REPLAN_AFTER = 30.0  # after a gang of its queue, or on its nodes, has ended early
REPLAN_FOR_OTHERS_AFTER = 600.0  # after another gang of its tree has
REPLAN_ANYWAY_AFTER = 3600.0  # in any case, since nodes and other pods come and go too
REPLAN_APART = 0.25  # between the replans of one tree, so that no cycle has to do them all
RETRY_AFTER = 300.0  # for a gang that would not fit even if all running gangs ended
MOST_TRIES = 4  # gangs of one queue that are planned for in one go
MOST_COMPARED = 100  # gangs of one class that wait for a domain
MOST_IN_A_TREE = 16  # reservations, as each holds back other queues; further queues take turns
HEAD_START = 86400.0  # of a gang that waits for a domain; limited, so that no other gang starves


class Planner:
    def __init__(self, cache: Cache, queues: PendingQueues) -> None:
        self.reservations = Reservations(cache, queues)
        self.backfill = Backfill(cache, queues, self.reservations)
        # Gangs that had a reservation before a restart or a config change. They get it back first.
        self.previously_reserved: set[str] = set()
        cache.scale_ups.has_idle_room = self._has_idle_room
        self._cache = cache
        self._queues = queues
        self._planned: dict[str, float] = {}  # when each queue's reservation was last computed
        self._stale: dict[str, float] = {}  # and when it is due to be computed again
        self._requeues: dict[str, float] = {}  # when each queue is to be tried again
        self._first_requeue = math.inf
        self._retry_after: dict[str, float] = {}  # until when a gang is not planned for, by UID
        # Queues that wait for a turn at `MOST_IN_A_TREE`, each with its expiry.
        self._turns: dict[str, float] = {}

    def due_at(self) -> float:
        return self._first_requeue

    def requeue_at(self, queue: str, at: float) -> None:
        if at < self._requeues.get(queue, math.inf):
            self._requeues[queue] = at
            self._first_requeue = min(self._first_requeue, at)

    def requeue_due(self, now: float) -> None:
        if now < self._first_requeue:
            return
        for queue in [queue for queue, at in self._requeues.items() if at <= now]:
            del self._requeues[queue]
            self._queues.requeue_all(queue)
        self._first_requeue = min(self._requeues.values(), default=math.inf)

    def reset(self, queues: Iterable[str]) -> None:
        """Drop the reservations of queues whose config has changed."""
        for queue in queues:
            if reservation := self.reservations.by_queue.get(queue):
                self.reservations.remove(queue)
                self.previously_reserved.add(reservation.gang.uid)
            for times in (self._planned, self._stale, self._turns):
                times.pop(queue, None)
        self._retry_after = {}

    def release(self, uid: str) -> None:
        """Drop the gang's reservation, if it has one, and let the next queue have its turn."""
        self._retry_after.pop(uid, None)
        self.previously_reserved.discard(uid)
        if reservation := self.reservations.of(uid):
            queue = reservation.admission.queue
            self.reservations.remove(queue)
            self._queues.requeue_all(queue)
            for each in self._turns_in(queue)[:1]:
                self._queues.requeue_all(each)

    def freed(self, admitted: AdmittedWorkload) -> None:
        """A gang has ended. If it was expected to outlast a reservation, that may now be sooner."""
        end, admission = end_of(self._cache, admitted), admitted.admission
        for place, each in enumerate(self.reservations.near(admitted.gang, admission), 1):
            if end.at >= each.at:
                queue = each.admission.queue
                adjacent = queue == admission.queue or admission.nodes & each.admission.nodes
                due = self._planned[queue] + (REPLAN_AFTER if adjacent else REPLAN_FOR_OTHERS_AFTER)
                if not adjacent:
                    due = max(due, self._cache.now + place * REPLAN_APART)
                self._stale[queue] = min(self._stale[queue], due)
                self.requeue_at(queue, due)

    def review_nodes(self, changed: Iterable[str]) -> None:
        """Replan each reservation of which a node is lost, or has left its domain.

        Such a reservation holds others back for nothing.
        """
        cache = self._cache
        for each in dict.fromkeys(r for node in changed for r in self.reservations.on_node(node)):
            is_whole = all(map(cache.cluster.nodes.is_usable, each.admission.nodes))
            if not is_whole or stray_nodes(cache, each.gang, each.admission):
                self._stale[each.admission.queue] = cache.now
                self._queues.requeue_all(each.admission.queue)

    def next_class(self, pending: PendingQueue) -> EquivalenceClass | None:
        """The class to try next: the first in line, or one that may pass it for a domain."""
        first, other = pending.first_active(), pending.first_for_domain()
        return other if first and other and self._passes(pending, other.head, first.head) else first

    def is_up_to_date(self, pending: PendingQueue, blocked: Gang) -> bool:
        """Whether `consider` would do nothing."""
        queue, known = pending.queue.name, self.reservations.by_queue.get(pending.queue.name)
        stays = known and not known.yields_to(self._cache, blocked)
        due = self._stale[queue] if stays else self._eligible_at(pending, blocked)
        requeue_at = self._requeues.get(queue, math.inf)
        if self._cache.now < due:
            return requeue_at <= due
        taken = self.reservations.in_tree(self._cache.tree.queues[queue])
        return not known and len(taken) >= MOST_IN_A_TREE and requeue_at < self._turns.get(queue, 0)

    def consider(self, pending: PendingQueue, blocked: Gang) -> bool:
        """A gang cannot start, so its queue may need a reservation. Returns if one was planned."""
        queue, now = pending.queue.name, self._cache.now
        known = self.reservations.by_queue.get(queue)
        if known and not known.yields_to(self._cache, blocked):
            if now < self._stale[queue]:
                self.requeue_at(queue, self._stale[queue])
                return False
            return self._plan(pending, known.gang) or self.consider(pending, blocked)
        if now < (eligible_at := self._eligible_at(pending, blocked)):
            self.requeue_at(queue, eligible_at)
            return False
        if not (known or self._has_its_turn(queue)):
            return False
        planned = any(self._plan(pending, gang) for gang in self._candidates(pending, blocked))
        if not planned:
            self._release_behind(pending, blocked)
        return planned

    def ready(self, gang: Gang) -> Nomination | None:
        """The gang's reserved nomination, if all of that room is free now."""
        reservation = self.reservations.of(gang.uid)
        return reservation.nomination if reservation and reservation.is_free(self._cache) else None

    def confirm(self, pending: PendingQueue, gang: Gang) -> bool:
        """For a gang that seems never to fit: whether it has a reservation that is still valid."""
        self._release_behind(pending, gang)
        reservation = self.reservations.of(gang.uid)
        if reservation and not is_still_valid(self._cache, reservation):
            self.release(gang.uid)
        return self.reservations.of(gang.uid) is not None

    def _has_idle_room(self, gang: Gang) -> bool:
        """Whether some node of the gang's reservation has part of what its pods need there."""
        reservation, nodes = self.reservations.of(gang.uid), self._cache.cluster.nodes.by_name
        return reservation is not None and any(
            all(nodes[pod.node].free[name] > 0 for name, amount in pod.per_pod.items() if amount)
            for pod in assigned_pods(reservation.gang, reservation.admission)
            if pod.node in nodes
        )

    def _release_behind(self, pending: PendingQueue, stuck: Gang) -> None:
        """Drop the reservation of a gang that is never tried, because it is behind `stuck`."""
        known = self.reservations.by_queue.get(pending.queue.name)
        if known is None or known.gang.uid == stuck.uid:
            return
        same_class = self._queues.class_of(known.gang) is self._queues.class_of(stuck)
        if pending.queue.strict or same_class:
            self.release(known.gang.uid)

    def _has_its_turn(self, queue: str) -> bool:
        """When a tree has too many reservations, the queue that has waited longest is next."""
        taken = len(self.reservations.in_tree(self._cache.tree.queues[queue]))
        waiting = self._turns_in(queue)
        ahead = waiting.index(queue) if queue in waiting else len(waiting)
        if taken + ahead < MOST_IN_A_TREE:
            self._turns.pop(queue, None)
            return True
        self._turns[queue] = self._cache.now + 2 * RETRY_AFTER
        self.requeue_at(queue, self._cache.now + RETRY_AFTER)
        return False

    def _turns_in(self, queue: str) -> list[str]:
        queues, now = self._cache.tree.queues, self._cache.now
        self._turns = {name: until for name, until in self._turns.items() if until > now}
        return [name for name in self._turns if queues[name].root is queues[queue].root]

    def _eligible_at(self, pending: PendingQueue, gang: Gang) -> float:
        waited = gang.queued_at + pending.queue.timing.reserve_after
        return max(waited, self._retry_after.get(gang.uid, -math.inf))

    def _passes(self, pending: PendingQueue, gang: Gang, peer: Gang) -> bool:
        """Whether a gang that requires a domain goes before a peer that could run anywhere.

        The peer would break up a domain that has just come free, and can use the next gap instead.
        """
        return (
            not pending.queue.strict
            and self._eligible_at(pending, gang) <= self._cache.now
            and gang.queued_at - HEAD_START < peer.queued_at
            and self._spans_nodes(gang)
        )

    def _spans_nodes(self, gang: Gang) -> bool:
        """Any node is in some domain, so a smaller gang would ask for one only to go first."""
        asked = total(role.charge_for(role.minimum) for role in gang.roles)
        return sum(role.minimum for role in gang.roles) > 1 and not any(
            all(size[name] >= amount for name, amount in asked.items())
            for size in self._cache.cluster.nodes.sizes
        )

    def _candidates(self, pending: PendingQueue, blocked: Gang) -> list[Gang]:
        """The gangs to reserve for, best first: by usage, by priority, then by wait times size.

        Size counts because small gangs find gaps without a reservation, and large ones do not.
        """
        if pending.queue.strict:
            return [blocked]
        now, whole = self._cache.now, self._cache.tree.queues[pending.queue.name].lendable

        def order(gang: Gang) -> tuple[object, ...]:
            asked = total(role.charge_for(role.minimum) for role in gang.roles)
            size = max((n / whole[name] for name, n in asked.items() if whole[name]), default=0)
            had_one = gang.uid in self.previously_reserved
            need = math.inf if had_one else size * (now - gang.queued_at)
            return -gang.priority, -need, gang.rank

        heads = (c.head for c in pending.classes() if not c.reason or c.reason.code.is_for_capacity)
        queue, past_usage = pending.queue.name, self._cache.past_usage
        heads = (gang for gang in heads if gang.holds_quota == blocked.holds_quota)
        eligible = [
            (past_usage.of(queue, g), g)
            for g in heads
            if not past_usage.outranks(queue, blocked, g) and self._eligible_at(pending, g) <= now
        ]
        by_priority = sorted(eligible, key=lambda each: each[1].priority + each[1].boost)
        firsts = {(used, g.namespace): g for used, g in by_priority}
        ranked = sorted(
            (used, firsts[used, g.namespace].outranks(g), order(g), g) for used, g in eligible
        )
        best = [gang for *_, gang in ranked]
        peers = [gang for used, outranked, _, gang in ranked if (used, outranked) == ranked[0][:2]]
        if peers and (due := self._first_due(pending, peers)):
            best.insert(0, due)
        return list({gang.uid: gang for gang in best}.values())[:MOST_TRIES]

    def _first_due(self, pending: PendingQueue, heads: list[Gang]) -> Gang | None:
        """Of the gangs that wait for a domain, the one that would end first had none waited.

        Domains come free one at a time, so a short gang should not wait out a long one's whole
        run. The long one is passed only by gangs that were queued within its run time.
        None if the first of `heads` requires no domain, and none of them may pass it.
        """
        cache, first = self._cache, heads[0]
        peers = [h for h in heads if h.requires_domain and h.priority == first.priority]
        if not first.requires_domain:
            had_one = first.uid in self.previously_reserved
            peers = [h for h in peers if not had_one and self._passes(pending, h, first)]
        classes = (self._queues.class_of(head) for head in peers)
        gangs = (gang for each in classes for gang in islice(each.gangs, MOST_COMPARED))
        return min(
            (gang for gang in gangs if self._eligible_at(pending, gang) <= cache.now),
            key=lambda g: (g.uid not in self.previously_reserved, g.queued_at + cache.run_time(g)),
            default=None,
        )

    def _plan(self, pending: PendingQueue, gang: Gang) -> bool:
        """Bin packing can miss a fit, so a valid reservation is replaced only by a sooner one."""
        cache, queue, known = self._cache, pending.queue.name, self.reservations.of(gang.uid)
        overbooked = partial(self.reservations.is_overbooked, cache.tree.queues[queue])
        sooner_than = partial(earliest, cache, pending.queue, gang, overbooked)
        reservation = known and sooner_than(known.at)
        if reservation is None:
            reservation = known if known and is_still_valid(cache, known) else sooner_than(math.inf)
        if reservation is None:
            self.release(gang.uid)
            self._retry_after[gang.uid] = cache.now + RETRY_AFTER
            return False
        if not (known and known.is_like(reservation)):
            self.reservations.add(reservation)
        if not known and self._queues.class_of(gang).reason == reasons.reserved():
            self._queues.requeue_all(queue)  # it may now come before those that held it back
        overdue = max(reservation.at, cache.now + REPLAN_AFTER)
        self._planned[queue] = cache.now
        self._stale[queue] = min(overdue, cache.now + REPLAN_ANYWAY_AFTER)
        self.requeue_at(queue, self._stale[queue])
        return True
