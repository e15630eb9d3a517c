"""The jobs that wait and run in each queue, read from Workloads, in the scheduler's order."""

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from muster.api.k8s.conditions import true_condition
from muster.api.k8s.quantity import parse_valid
from muster.api.kueue.past_usage import read_standing
from muster.api.kueue.queues import LocalQueue
from muster.api.kueue.workload import Workload
from muster.core.model.gang import Gang, in_queue_order
from muster.core.model.past_usage import Standing, in_usage_order
from muster.core.model.queues import ANY_DEFAULT
from muster.core.model.resources import ONE, PODS, Resources, total
from muster.core.model.wait_reason import WaitCode
from muster.integrations.volcano.names import DEFAULT_QUEUE, queue_name
from muster.integrations.workload.reader import read_queue_position

Routes = Mapping[tuple[str, str], str]  # from a LocalQueue's namespace and name to its ClusterQueue
# The wait codes of jobs that have a place in line. A job with no code has only just arrived.
IN_LINE = {"", *(wait.value for wait in WaitCode if wait.is_for_capacity or wait is WaitCode.TURN)}
# These jobs cannot start as things are, but under StrictFIFO they still block those behind them.
STUCK = {wait.value for wait in (WaitCode.TOO_LARGE, WaitCode.NO_FLAVOR, WaitCode.NO_NODE)}


class QueueOrder(Struct, frozen=True):
    queue: str
    waiting: Sequence[Workload]  # in order
    running: Sequence[Workload]
    all_namespaces: bool  # False if the user may see only their own namespace
    by_usage: bool = False  # the LocalQueue that has used least goes first


def queue_orders(
    workloads: Iterable[Workload], local_queues: Iterable[LocalQueue], *, all_namespaces: bool
) -> dict[str, QueueOrder]:
    """Maps the UID of each Workload that waits or runs to the order of its queue."""
    local_queues = list(local_queues)
    routes = routes_of(local_queues)
    standings: dict[str, dict[tuple[str, str], Standing]] = {}
    for local in local_queues:
        if standing := read_standing(local):
            meta = local.metadata
            standings.setdefault(local.spec.cluster_queue, {})[meta.namespace, meta.name] = standing
    by_queue: dict[str, list[Workload]] = {}
    for each in workloads:
        if not true_condition(each.status.conditions, "Finished"):
            by_queue.setdefault(_queue_of(each, routes), []).append(each)
    orders: dict[str, QueueOrder] = {}
    for queue, group in by_queue.items():
        strict = any(_waits_for(each, {WaitCode.TURN.value}) for each in group)
        waits = {*IN_LINE, *STUCK, WaitCode.PREEMPTING.value} if strict else IN_LINE
        in_line = [each for each in group if _waits_for(each, waits)]
        by_usage = queue in standings
        waiting = _by_usage(in_line, standings[queue]) if by_usage else _in_order(in_line)
        running = [each for each in group if each.status.admission]
        order = QueueOrder(queue, waiting, running, all_namespaces, by_usage)
        orders |= {each.metadata.uid: order for each in group}
    return orders


def pending_by_queue(
    workloads: Sequence[Workload], local_queues: Sequence[LocalQueue]
) -> dict[str, list[Workload]]:
    """The active Workloads that hold no quota. Those that have no place in line come last."""
    orders = queue_orders(workloads, local_queues, all_namespaces=True)
    pending = {order.queue: order.waiting for order in orders.values()}
    in_line = {each.metadata.uid for waiting in pending.values() for each in waiting}
    found = {queue: list(waiting) for queue, waiting in pending.items()}
    others = (each for each in workloads if each.metadata.uid not in in_line)
    for each in _in_order(w for w in others if w.spec.active and not w.status.admission):
        if order := orders.get(each.metadata.uid):
            found[order.queue].append(each)
    return found


def routes_of(local_queues: Iterable[LocalQueue]) -> Routes:
    return {(q.metadata.namespace, q.metadata.name): q.spec.cluster_queue for q in local_queues}


def route(namespace: str, name: str, routes: Routes) -> str:
    """The ClusterQueue or Volcano Queue behind the queue that a job names, else that name."""
    if name == ANY_DEFAULT:
        return routes.get((namespace, DEFAULT_QUEUE), queue_name(DEFAULT_QUEUE))
    return routes.get((namespace, name), name)


def _in_order(workloads: Iterable[Workload]) -> list[Workload]:
    by_uid = {each.metadata.uid: each for each in workloads}
    places = sorted(
        map(read_queue_position, by_uid.values()), key=attrgetter("namespace", "local_rank")
    )
    namespaces = [list(each) for _, each in groupby(places, attrgetter("namespace"))]
    return [by_uid[place.uid] for place in in_queue_order(namespaces)]


def _by_usage(
    workloads: Sequence[Workload], standings: Mapping[tuple[str, str], Standing]
) -> list[Workload]:
    """A LocalQueue that is too new to have a status has used nothing."""
    by_uid = {each.metadata.uid: each for each in workloads}
    lines: dict[tuple[str, str], list[Gang]] = {}
    for place in sorted(map(read_queue_position, workloads), key=attrgetter("local_rank")):
        name = by_uid[place.uid].local_queue.replace(ANY_DEFAULT, DEFAULT_QUEUE)
        lines.setdefault((place.namespace, name), []).append(place)
    unused = Standing(next(iter(standings.values())).scale)
    places = in_usage_order(
        ((standings.get(key, unused), line) for key, line in lines.items()),
        lambda place: _requests(by_uid[place.uid]),
    )
    return [by_uid[place.uid] for place in places]


def _requests(workload: Workload) -> Resources:
    """As the controller has stored them with the wait reason."""
    pods = sum(each.count for each in workload.spec.pod_sets)
    stored = (parse_valid(each.resources) for each in workload.status.resource_requests)
    return total(stored).at_least({PODS: pods * ONE})


def _queue_of(workload: Workload, routes: Routes) -> str:
    if admission := workload.status.admission:
        return admission.cluster_queue
    return route(workload.metadata.namespace, workload.local_queue, routes)


def _waits_for(workload: Workload, waits: Container[str]) -> bool:
    status = workload.status
    return workload.spec.active and not status.admission and status.muster.wait in waits
