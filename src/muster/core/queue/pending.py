"""All pending queues, and which of them need another cycle. Kueue calls this the queue manager.

The work for one event grows with the number of equivalence classes, not of gangs, so a long backlog
costs no more than a short one.
"""

from collections.abc import Callable, Container, Hashable

from muster.core import reasons
from muster.core.cache.cache import Cache
from muster.core.cache.quota_tree import QuotaNode
from muster.core.model.gang import Gang, Role
from muster.core.model.queues import ANY_DEFAULT, DEFAULT, Queue, QueueConfig, StopPolicy
from muster.core.model.resources import Usage
from muster.core.model.wait_reason import WaitReason
from muster.core.nomination.nomination import Blockers
from muster.core.queue.cluster_queue import EquivalenceClass, PendingQueue

# When one transient wait reason replaces another, only this many gangs at the front of a class are
# updated. Otherwise every job that ends could cause a write for each waiting gang.
REASONS_KEPT_CURRENT = 8


class PendingQueues:
    def __init__(self, cache: Cache) -> None:
        self.by_name: dict[str, PendingQueue] = {}
        self.gangs: dict[str, Gang] = {}
        self.reason_changed: dict[str, None] = {}  # gangs whose reason may have changed, by UID
        # Classes that found no room on the nodes. The value says whether they looked for victims.
        self.unschedulable: dict[EquivalenceClass, bool] = {}
        self._cache = cache
        self._affinity_keys = frozenset[str]()  # pod labels that equivalence keys include
        self._dirty: dict[PendingQueue, None] = {}
        self._freed: dict[QuotaNode, None] = {}  # roots of the trees whose usage has decreased
        self._filled: dict[QuotaNode, None] = {}  # and increased
        self._strict: dict[QuotaNode, list[PendingQueue]] = {}  # StrictFIFO queues, by root
        self._classes: dict[Hashable, EquivalenceClass] = {}
        self._class_of: dict[str, EquivalenceClass] = {}

    def misrouted(self) -> set[str]:
        """The queues that hold a class which the present config routes elsewhere."""
        return {
            pending.queue.name
            for eq_class in self._classes.values()
            if (pending := eq_class.pending) and route(self._cache, eq_class.head) != pending.queue
        }

    def reroute(self, changed: Container[str]) -> None:
        """Rebuild the pending queues whose config has changed, and route their classes again."""
        kept = {name: pending for name, pending in self.by_name.items() if name not in changed}
        queues, unchanged = self._cache.config.queues, set(kept.values())
        self.by_name = {
            name: kept.get(name) or PendingQueue(queue, self._cache.past_usage)
            for name, queue in queues.items()
        }
        roots = {self._root(name) for name in kept}
        self._dirty = {pending: None for pending in self._dirty if pending in unchanged}
        self._freed = {root: None for root in self._freed if root in roots}
        self._filled = {root: None for root in self._filled if root in roots}
        self.unschedulable = {
            eq_class: sought_victims
            for eq_class, sought_victims in self.unschedulable.items()
            if eq_class.pending in unchanged
        }
        self._strict = {}
        for name, pending in self.by_name.items():
            if pending.queue.strict:
                self._strict.setdefault(self._root(name), []).append(pending)
            if name not in kept:
                self.on_usage_decreased(name)
        for eq_class in self._classes.values():
            if eq_class.pending not in unchanged:
                self._route(eq_class)
        self.on_past_usage_changed()

    @property
    def is_dirty(self) -> bool:
        return bool(self._dirty or self._freed or self._filled)

    def on_usage_decreased(self, queue: str) -> None:
        """A queue uses less than it did, so any gang in its tree may fit now."""
        if queue in self.by_name:
            self._freed[self._root(queue)] = None

    def on_usage_increased(self, queue: str) -> None:
        """A queue uses more than it did, so a preemptor in its tree may have new candidates."""
        if queue in self.by_name:
            self._filled[self._root(queue)] = None

    def on_past_usage_changed(self) -> None:
        """In each queue that goes by it, another gang may now be first, or pass a reservation."""
        for queue in self._cache.past_usage.scales:
            self.by_name[queue].reorder()
            self.on_usage_decreased(queue)

    def add_entry_penalty(self, queue: str, gang: Gang, usage: Usage) -> None:
        past_usage = self._cache.past_usage
        if queue in past_usage.scales:
            past_usage.add_entry_penalty(queue, gang, usage)
            self.by_name[queue].reorder(past_usage.key_of(queue, gang))
            self.on_usage_decreased(queue)

    def note_blockers(self, eq_class: EquivalenceClass, blockers: Blockers) -> None:
        """Record what the head has just run into, in place of what it ran into before."""
        if blockers.no_nodes:
            self.unschedulable[eq_class] = blockers.sought_victims
        else:
            self.unschedulable.pop(eq_class, None)

    def on_capacity_freed(self, helps: Callable[[Gang], bool]) -> None:
        """Requeue the classes that new room on nodes, or in a ResourceQuota, may help.

        A preemptor may be helped by any room, since that adds to what its victims free.
        """
        for eq_class, sought_victims in list(self.unschedulable.items()):
            if sought_victims or helps(eq_class.head):
                self.requeue(eq_class)

    def on_scale_up_possible(self) -> None:
        """Nominate again each class that lacks room, whatever `RequeueHints` knows of it.

        In the spare tree a lack of quota is a lack of room too.
        """
        spare = (self.by_name[each.name] for each in self._cache.tree.spare_queues)
        for eq_class in [*self.unschedulable, *(c for each in spare for c in each.classes())]:
            eq_class.forget_last_try()
            self.requeue(eq_class)

    def requeue(self, eq_class: EquivalenceClass) -> None:
        """Have a class tried in the next cycle, if it still waits in a queue."""
        pending = eq_class.pending
        if pending and eq_class.gangs and self.by_name.get(pending.queue.name) is pending:
            self.unschedulable.pop(eq_class, None)
            pending.activate(eq_class)
            self.mark_dirty(pending)

    def requeue_all(self, queue: str) -> None:
        if pending := self.by_name.get(queue):
            pending.activate(*pending.inadmissible())
            self.mark_dirty(pending)

    def class_of(self, gang: Gang) -> EquivalenceClass:
        return self._class_of[gang.uid]

    def queue_of(self, uid: str) -> str:
        """The name of the queue that a gang waits in; empty if there is none."""
        pending = self._class_of[uid].pending if uid in self._class_of else None
        return pending.queue.name if pending else ""

    def mark_dirty(self, *pending_queues: PendingQueue) -> None:
        self._dirty |= dict.fromkeys(pending_queues)

    def take_dirty(
        self, still_inadmissible: Callable[[PendingQueue, EquivalenceClass], WaitReason | None]
    ) -> list[PendingQueue]:
        """The queues that the next cycle should try.

        In trees whose usage has changed, inadmissible classes become active again, except for those
        to which `still_inadmissible` gives a reason.
        """
        if len(self._cache.cluster.nodes.anti_affinity_keys) > len(self._affinity_keys):
            self._reclassify()
        for root in self._freed | self._filled:
            # What a StrictFIFO head withholds from other queues changes with any usage.
            everyone = root in self._freed or root in self._strict
            for pending in (self.by_name[leaf.name] for leaf in root.leaves):
                if everyone or pending.queue.preemption.enabled:
                    self._requeue_inadmissible(pending, still_inadmissible)
        dirty = dict.fromkeys(pending for pending in self._dirty if pending.first_active())
        for root in dict.fromkeys(self._root(pending.queue.name) for pending in dirty):
            dirty |= dict.fromkeys(self._strict.get(root, ()))
        self._dirty, self._freed, self._filled = {}, {}, {}
        return list(dirty)

    def _requeue_inadmissible(
        self,
        pending: PendingQueue,
        still_inadmissible: Callable[[PendingQueue, EquivalenceClass], WaitReason | None],
    ) -> None:
        for eq_class in pending.inadmissible():
            if (reason := still_inadmissible(pending, eq_class)) is None:
                pending.activate(eq_class)
            elif reason is not eq_class.reason:
                self._set_reason(eq_class, reason)
        self.mark_dirty(pending)

    def add(self, gang: Gang) -> None:
        self.gangs[gang.uid] = gang
        self.reason_changed[gang.uid] = None
        if (eq_class := self._classes.get(self._equivalence_key(gang))) is None:
            eq_class = self._classes[self._equivalence_key(gang)] = EquivalenceClass(gang)
            self._route(eq_class)
        elif eq_class.pending:
            # An older gang may have the right to preempt where a newer one had not.
            stays = eq_class.pending.remove(eq_class) and gang.rank > eq_class.head.rank
            eq_class.add(gang)
            eq_class.pending.add(eq_class, inadmissible=stays and not _may_backfill(eq_class, gang))
            self.mark_dirty(eq_class.pending)
        else:
            eq_class.add(gang)
        self._class_of[gang.uid] = eq_class
        pending = eq_class.pending
        if pending and pending.queue.strict and pending.first_active() is eq_class:
            self.on_usage_increased(pending.queue.name)  # a new head may withhold quota

    def remove(self, uid: str) -> None:
        if (gang := self.gangs.pop(uid, None)) is None:
            return
        self.reason_changed.pop(uid, None)
        eq_class = self._class_of.pop(uid)
        pending = eq_class.pending
        inadmissible = pending is not None and pending.remove(eq_class)
        eq_class.remove(gang)
        if eq_class.has_stale_reasons and len(eq_class.gangs) >= REASONS_KEPT_CURRENT:
            self.reason_changed[eq_class.gangs[REASONS_KEPT_CURRENT - 1].uid] = None
        if not eq_class.gangs:
            del self._classes[self._equivalence_key(gang)]
            self.unschedulable.pop(eq_class, None)
        elif pending:
            pending.add(eq_class, inadmissible=inadmissible)
        if pending and pending.blocked_head and pending.blocked_head[0] == gang:
            pending.blocked_head = None
            self.on_usage_decreased(pending.queue.name)  # it may have withheld quota

    def mark_inadmissible(self, pending: PendingQueue, gang: Gang, reason: WaitReason) -> None:
        """The head of a queue cannot start. Under StrictFIFO it stays, and blocks the rest."""
        if not pending.queue.strict:
            eq_class = self._class_of[gang.uid]
            pending.remove(eq_class)
            pending.add(eq_class, inadmissible=True)
            self._set_reason(eq_class, reason)
        elif pending.blocked_head != (gang, reason):
            if pending.blocked_head:
                self.reason_changed[pending.blocked_head[0].uid] = None
            pending.blocked_head = (gang, reason)
            self.reason_changed[gang.uid] = None

    def reason(self, uid: str) -> WaitReason | None:
        """Why a gang waits; None if it has not been tried yet."""
        if (gang := self.gangs.get(uid)) is None:
            return None
        eq_class = self._class_of[uid]
        pending = eq_class.pending
        if pending and pending.blocked_head and pending.blocked_head[0] == gang:
            return pending.blocked_head[1]
        return eq_class.reason

    def _equivalence_key(self, gang: Gang) -> Hashable:
        """Everything about a gang that decides whether it fits."""
        terms = (term for role in gang.roles for term in role.all_constraints.required_terms())
        read = self._affinity_keys.union(*(term.label_keys for term in terms))
        roles = tuple(self._role_key(role, read) for role in gang.roles)
        placement = (bool(gang.job), gang.control, gang.avoid_nodes, gang.unpinned)
        urgency = (gang.priority, gang.boost, gang.preempts, gang.preempted_by)
        quota = gang.uid if gang.holds_quota else gang.min_resources
        return gang.namespace, gang.local_queue, urgency, roles, placement, quota

    def _role_key(self, role: Role, read: frozenset[str]) -> Hashable:
        """Pod labels differ from job to job, so they count only if some term reads them."""
        labels = frozenset(label for label in role.labels.items() if label[0] in read)
        size = (role.count, role.min_count, role.requests, role.quota_usage, role.priority)
        rules = (role.constraints, role.by_rank, role.topology)
        return role.name, size, role.device_charge, rules, labels

    def _reclassify(self) -> None:
        """Build the classes again, because anti-affinity has begun to read another pod label."""
        gangs, self._classes = list(self.gangs.values()), {}
        self._affinity_keys = frozenset(self._cache.cluster.nodes.anti_affinity_keys)
        self.reroute(self.by_name)
        for gang in gangs:
            self.add(gang)

    def _root(self, queue: str) -> QuotaNode:
        return self._cache.tree.queues[queue].root

    def _route(self, eq_class: EquivalenceClass) -> None:
        queue, eq_class.has_transient_reason = route(self._cache, eq_class.head), False
        eq_class.forget_last_try()
        if isinstance(queue, WaitReason):
            eq_class.pending = None
            self._set_reason(eq_class, queue)
        else:
            eq_class.pending = self.by_name[queue.name]
            eq_class.pending.add(eq_class)
            self.mark_dirty(eq_class.pending)
            if queue.strict:
                self.on_usage_increased(queue.name)
                self._set_reason(eq_class, reasons.turn(queue))

    def _set_reason(self, eq_class: EquivalenceClass, reason: WaitReason) -> None:
        must_catch_up = eq_class.has_stale_reasons and not eq_class.has_transient_reason
        if reason != eq_class.reason or must_catch_up:
            front_only = eq_class.has_transient_reason and reason.code.is_transient
            updated = eq_class.gangs.islice(0, REASONS_KEPT_CURRENT if front_only else None)
            self.reason_changed.update(dict.fromkeys(gang.uid for gang in updated))
            eq_class.reason, eq_class.has_stale_reasons = reason, front_only
        eq_class.has_transient_reason = reason.code.is_transient


def _may_backfill(eq_class: EquivalenceClass, gang: Gang) -> bool:
    return eq_class.shortest is gang and eq_class.reason == reasons.reserved()


def not_granted(config: QueueConfig, namespace: str, local_queue: str) -> WaitReason | None:
    name = config.resolve(namespace, local_queue)
    if config.may_use(namespace, name):
        return None
    confined = config.local_queues["", name].namespaces is None
    return reasons.not_granted(config.kind_of(name).title(name), namespace, confined=confined)


def route(cache: Cache, gang: Gang) -> Queue | WaitReason:
    """The queue that a gang waits in, or why no queue accepts it."""
    config = cache.config
    name = config.resolve(gang.namespace, gang.local_queue)
    if (local := config.local_queue(gang.namespace, name)) is None:
        if gang.local_queue == ANY_DEFAULT and name == DEFAULT:
            return reasons.no_default_queue(gang.namespace)
        others = (other for owner, other in config.local_queues if owner in (gang.namespace, ""))
        return reasons.no_local_queue(gang.namespace, name, others, config.kind_of)
    if refusal := not_granted(config, gang.namespace, name):
        return refusal
    if local.stop is not StopPolicy.NO:
        return reasons.local_queue_stopped(name)
    if (queue := config.queues.get(local.queue)) is None:
        return reasons.no_queue(name, local.queue)
    if inactive := cache.tree.inactive.get(queue.name):
        return reasons.queue_inactive(queue, inactive)
    labels = config.namespaces.get(gang.namespace, {})
    if queue.namespaces is None or not queue.namespaces.matches(labels):
        return reasons.wrong_namespace(queue.name, gang.namespace)
    return queue
