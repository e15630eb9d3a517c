"""The status of a Volcano Queue, from the books. A parent's counts take in its children's."""

from collections.abc import Callable, Mapping

from muster.api.k8s.conditions import Condition, Conditions
from muster.api.k8s.quantity import format_all
from muster.api.schema.ignored_fields import note_ignored
from muster.core.cache.cache import Books, Holding
from muster.core.cache.quota_tree import Account, cohort_fault
from muster.core.model.queues import InactiveReason
from muster.core.model.resources import Resources, total
from muster.core.workload.info import Readiness, Record
from muster.integrations.volcano.names import bare_name, queue_name
from muster.integrations.volcano.queue import Notes, Queue, QueueStatus, State


def admitted(queue: Queue, books: Books) -> list[Holding]:
    return [h for leaf in _account(queue, books).leaves for h in books.admitted_in(leaf.name)]


def queue_status(
    queue: Queue,
    books: Books,
    records: Mapping[str, Record],
    pending: Callable[[str], int],
    now: float,
) -> QueueStatus:
    account, holdings = _account(queue, books), admitted(queue, books)
    starting = sum(records[h.gang.uid].readiness is Readiness.STARTING for h in holdings)
    closed = (
        a.name
        for a in account.lineage[1:]
        if a.spec.inactive_reason and a.spec.inactive_reason.code == "Closed"
    )
    closed_by = "" if queue.closed else bare_name(next(closed, ""))
    state: State = "Open"
    if queue.closed or closed_by or queue.metadata.deleting:
        state = "Closing" if holdings else "Closed"
    is_parent = account.name in books.tree.cohorts
    fault = (
        cohort_fault(books.setup, account.name)
        if is_parent
        else books.tree.faults.get(account.name)
    )
    usage = (Resources({fr.resource: n for fr, n in h.usage.items()}) for h in holdings)
    return QueueStatus(
        state,
        format_all(total(usage)),
        sum(pending(leaf.name) for leaf in account.leaves),
        starting,
        len(holdings) - starting,
        _conditions(queue, fault, is_parent, now),
        Notes(closed_by, queue.status.muster.last_order),
    )


def _account(queue: Queue, books: Books) -> Account:
    name = queue_name(queue.metadata.name)
    return books.tree.cohorts.get(name) or books.tree.queues[name]


def _conditions(
    queue: Queue, fault: InactiveReason | None, is_parent: bool, now: float
) -> tuple[Condition, ...]:
    ignored = [*queue.ignored, *queue.idle_fields()]
    if is_parent and not queue.spec.reclaimable:
        ignored.append("spec.reclaimable of a Queue with children")
    conditions = Conditions(queue.status.conditions, queue.metadata.generation, now)
    if fault:
        conditions.set("Active", False, fault.code, f"Takes no new jobs: {fault.text}")
    else:
        conditions.set("Active", True, "Ready", "Its children take jobs" if is_parent else "Ready")
    note_ignored(conditions, ignored)
    return conditions.done()
