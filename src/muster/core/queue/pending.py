"""The gangs that wait, arranged so that a long backlog costs no more per event than a short one."""

from collections.abc import Callable, Container, Hashable

from muster.core import reasons
from muster.core.cache.cache import Cache
from muster.core.cache.quota_tree import QuotaNode
from muster.core.model.gang import Gang, Role
from muster.core.model.queues import Queue, QueueConfig, StopPolicy
from muster.core.model.wait_reason import WaitReason
from muster.core.queue.cluster_queue import Batch, Line
from muster.core.scheduler.nomination import Snags

KEPT_POSTED = 8  # gangs at the front of a batch, who are told of every passing change of reason


class WaitingRoom:
    def __init__(self, cache: Cache) -> None:
        self.lines: dict[str, Line] = {}
        self.gangs: dict[str, Gang] = {}
        self.reworded: dict[str, None] = {}  # gangs whose reason may have changed, by UID
        self.crowded: dict[Batch, bool] = {}  # those that found no room; True if they contend
        self._cache = cache
        self._telling_labels = frozenset[str]()
        self._stirred: dict[Line, None] = {}
        self._freed: dict[QuotaNode, None] = {}  # trees, by their root
        self._filled: dict[QuotaNode, None] = {}
        self._strict: dict[QuotaNode, list[Line]] = {}
        self._batches: dict[Hashable, Batch] = {}
        self._batch_of: dict[str, Batch] = {}

    def deserted(self) -> set[str]:
        """The queues in whose lines some batch no longer belongs, as the setup now is."""
        return {
            line.queue.name
            for batch in self._batches.values()
            if (line := batch.line) and destination(self._cache, batch.head) != line.queue
        }

    def reroute(self, changed: Container[str]) -> None:
        """The setup has changed for these queues: find each of their batches its line again."""
        kept = {name: line for name, line in self.lines.items() if name not in changed}
        queues, lines = self._cache.config.queues, set(kept.values())
        self.lines = {name: kept.get(name) or Line(queue) for name, queue in queues.items()}
        roots = {self._root(name) for name in kept}
        self._stirred = {line: None for line in self._stirred if line in lines}
        self._freed = {root: None for root in self._freed if root in roots}
        self._filled = {root: None for root in self._filled if root in roots}
        self.crowded = {batch: each for batch, each in self.crowded.items() if batch.line in lines}
        self._strict = {}
        for name, line in self.lines.items():
            if line.queue.strict:
                self._strict.setdefault(self._root(name), []).append(line)
            if name not in kept:
                self.freed(name)
        for batch in self._batches.values():
            if batch.line not in lines:
                self._route(batch)

    @property
    def restless(self) -> bool:
        return bool(self._stirred or self._freed or self._filled)

    def freed(self, queue: str) -> None:
        """A queue uses less than it did, so any gang in its tree may fit now."""
        if queue in self.lines:
            self._freed[self._root(queue)] = None

    def filled(self, queue: str) -> None:
        """A queue uses more than it did, so a preemptor in its tree may have new candidates."""
        if queue in self.lines:
            self._filled[self._root(queue)] = None

    def note(self, batch: Batch, snags: Snags) -> None:
        """What its head has just run into. Earlier snags no longer count."""
        if snags.crowded:
            self.crowded[batch] = snags.contending
        else:
            self.crowded.pop(batch, None)

    def uncrowd(self, helps: Callable[[Gang], bool]) -> None:
        """There is more room on the nodes, or in some namespace. A preemptor can use any."""
        for batch, contending in list(self.crowded.items()):
            if contending or helps(batch.head):
                self.wake(batch)

    def wake(self, batch: Batch) -> None:
        """Have it asked again, if it is still in a line."""
        if (line := batch.line) and batch.gangs and self.lines.get(line.queue.name) is line:
            self.crowded.pop(batch, None)
            line.unpark(batch)
            self.stir(line)

    def rouse(self, queue: str) -> None:
        if line := self.lines.get(queue):
            line.unpark(*line.parked())
            self.stir(line)

    def batch_of(self, gang: Gang) -> Batch:
        return self._batch_of[gang.uid]

    def queue_of(self, uid: str) -> str:
        """Empty if it is in no line."""
        line = self._batch_of[uid].line if uid in self._batch_of else None
        return line.queue.name if line else ""

    def stir(self, *lines: Line) -> None:
        self._stirred |= dict.fromkeys(lines)

    def take_stirred(self, foregone: Callable[[Line, Batch], WaitReason | None]) -> list[Line]:
        """The lines that are worth asking again. A batch whose answer is `foregone` is not."""
        if len(self._cache.cluster.floor.repelled_keys) > len(self._telling_labels):
            self._rebatch()
        for root in self._freed | self._filled:
            # What a strict queue withholds from the others changes with its every move.
            everyone = root in self._freed or root in self._strict
            for line in (self.lines[leaf.name] for leaf in root.leaves):
                if everyone or line.queue.preemption.enabled:
                    self._reopen(line, foregone)
        stirred = dict.fromkeys(line for line in self._stirred if line.next_up())
        for root in dict.fromkeys(self._root(line.queue.name) for line in stirred):
            stirred |= dict.fromkeys(self._strict.get(root, ()))
        self._stirred, self._freed, self._filled = {}, {}, {}
        return list(stirred)

    def _reopen(self, line: Line, foregone: Callable[[Line, Batch], WaitReason | None]) -> None:
        for batch in line.parked():
            if (reason := foregone(line, batch)) is None:
                line.unpark(batch)
            elif reason is not batch.reason:
                self._explain(batch, reason)
        self.stir(line)

    def add(self, gang: Gang) -> None:
        self.gangs[gang.uid] = gang
        self.reworded[gang.uid] = None
        if (batch := self._batches.get(self._likeness(gang))) is None:
            batch = self._batches[self._likeness(gang)] = Batch(gang)
            self._route(batch)
        elif batch.line:
            # An older gang may have the right to preempt where a newer one had not.
            parked = batch.line.remove(batch) and gang.rank > batch.head.rank
            batch.add(gang)
            batch.line.add(batch, parked=parked and not _may_backfill(batch, gang))
            self.stir(batch.line)
        else:
            batch.add(gang)
        self._batch_of[gang.uid] = batch
        if batch.line and batch.line.queue.strict and batch.line.next_up() is batch:
            self.filled(batch.line.queue.name)

    def remove(self, uid: str) -> None:
        if (gang := self.gangs.pop(uid, None)) is None:
            return
        self.reworded.pop(uid, None)
        batch = self._batch_of.pop(uid)
        parked = batch.line is not None and batch.line.remove(batch)
        batch.remove(gang)
        if batch.mixed and len(batch.gangs) >= KEPT_POSTED:
            self.reworded[batch.gangs[KEPT_POSTED - 1].uid] = None
        if not batch.gangs:
            del self._batches[self._likeness(gang)]
            self.crowded.pop(batch, None)
        elif batch.line:
            batch.line.add(batch, parked=parked)
        if batch.line and batch.line.blocked and batch.line.blocked[0] == gang:
            batch.line.blocked = None
            self.freed(batch.line.queue.name)

    def park(self, line: Line, gang: Gang, reason: WaitReason) -> None:
        """The head of a line cannot start. In a strict line it stays in everyone's way."""
        reason = reasons.in_words_of(line.queue.name, reason)
        if not line.queue.strict:
            batch = self._batch_of[gang.uid]
            line.remove(batch)
            line.add(batch, parked=True)
            self._explain(batch, reason)
        elif line.blocked != (gang, reason):
            if line.blocked:
                self.reworded[line.blocked[0].uid] = None
            line.blocked = (gang, reason)
            self.reworded[gang.uid] = None

    def reason(self, uid: str) -> WaitReason | None:
        """None if it has not been looked at yet."""
        if (gang := self.gangs.get(uid)) is None:
            return None
        batch = self._batch_of[uid]
        if batch.line and batch.line.blocked and batch.line.blocked[0] == gang:
            return batch.line.blocked[1]
        return batch.reason

    def _likeness(self, gang: Gang) -> Hashable:
        """Pods' labels differ from job to job, and count only where some affinity looks at them."""
        roles = tuple(
            (
                r.name,
                r.count,
                r.min_count,
                r.requests,
                r.constraints,
                r.quota_usage,
                self._telling(r),
            )
            for r in gang.roles
        )
        manner = (
            bool(gang.job),
            gang.resizable,
            gang.avoid_nodes,
            gang.unpinned,
            gang.preempted_by,
        )
        urgency = (gang.priority, gang.boost, gang.preempts)
        return gang.namespace, gang.local_queue, urgency, roles, manner

    def _telling(self, role: Role) -> frozenset[tuple[str, str]]:
        all_of_them = role.constraints.affinity or role.constraints.anti_affinity
        return frozenset(
            p for p in role.labels.items() if all_of_them or p[0] in self._telling_labels
        )

    def _rebatch(self) -> None:
        gangs, self._batches = list(self.gangs.values()), {}
        self._telling_labels = frozenset(self._cache.cluster.floor.repelled_keys)
        self.reroute(self.lines)
        for gang in gangs:
            self.add(gang)

    def _root(self, queue: str) -> QuotaNode:
        return self._cache.tree.queues[queue].root

    def _route(self, batch: Batch) -> None:
        queue, batch.settled = destination(self._cache, batch.head), False
        batch.shortage = batch.denied = batch.bid = None
        if isinstance(queue, WaitReason):
            batch.line = None
            self._explain(batch, queue)
        else:
            batch.line = self.lines[queue.name]
            batch.line.add(batch)
            self.stir(batch.line)
            if queue.strict:
                self.filled(queue.name)
                self._explain(batch, reasons.turn(queue.name))

    def _explain(self, batch: Batch, reason: WaitReason) -> None:
        if reason != batch.reason or (batch.mixed and not batch.settled):
            passing = batch.settled and reason.code.is_transient
            told = batch.gangs.islice(0, KEPT_POSTED if passing else None)
            self.reworded.update(dict.fromkeys(gang.uid for gang in told))
            batch.reason, batch.mixed = reason, passing
        batch.settled = reason.code.is_transient


def _may_backfill(batch: Batch, gang: Gang) -> bool:
    return batch.shortest is gang and batch.reason == reasons.reserved()


def not_granted(config: QueueConfig, namespace: str, local_queue: str) -> WaitReason | None:
    name = config.resolve(namespace, local_queue)
    if config.may_use(namespace, name):
        return None
    confined = config.local_queues["", name].namespaces is None
    return reasons.not_granted(name, namespace, confined=confined)


def destination(cache: Cache, gang: Gang) -> Queue | WaitReason:
    """The queue that a gang waits in, or why none will have it."""
    config = cache.config
    name = config.resolve(gang.namespace, gang.local_queue)
    if (local := config.local_queue(gang.namespace, name)) is None:
        others = (other for owner, other in config.local_queues if owner in (gang.namespace, ""))
        return reasons.no_local_queue(gang.namespace, name, others)
    if refusal := not_granted(config, gang.namespace, name):
        return refusal
    if local.stop is not StopPolicy.NO:
        return reasons.local_queue_stopped(name)
    if (queue := config.queues.get(local.queue)) is None:
        return reasons.no_queue(name, local.queue)
    if fault := cache.tree.inactive.get(queue.name):
        return reasons.queue_inactive(queue.name, fault)
    labels = config.namespaces.get(gang.namespace, {})
    if queue.namespaces is None or not queue.namespaces.matches(labels):
        return reasons.wrong_namespace(queue.name, gang.namespace)
    return queue
