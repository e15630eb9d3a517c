"""The ends of running gangs, in the order in which a waiting gang may count on them."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, takewhile

from muster.core.cache.cache import AdmissionState, AdmittedWorkload, Cache
from muster.core.cache.quota_tree import QuotaNode
from muster.core.model.gang import Gang
from muster.core.model.resources import Resources
from muster.core.placement.pod_info import requests_of
from muster.core.placement.room import plus, room_for
from muster.core.planning.reservation import end_of

NEAREST_ENDS = 400  # other trees' gangs that are counted on, on either side of a time

# The end's time and the gang's UID, which give the sort order, and the workload.
ExpectedEnd = tuple[float, str, AdmittedWorkload]


def in_order(cache: Cache, workloads: Iterable[AdmittedWorkload]) -> list[ExpectedEnd]:
    leaving = (each for each in workloads if each.state is not AdmissionState.STUCK)
    return sorted((end_of(cache, each).at, each.gang.uid, each) for each in leaving)


def in_tree(cache: Cache, quota: QuotaNode) -> list[AdmittedWorkload]:
    return [admitted for leaf in quota.root.leaves for admitted in cache.in_queue(leaf.name)]


def around(
    cache: Cache,
    quota: QuotaNode,
    gang: Gang,
    at: float,
    before: float,
    same_tree: Iterable[ExpectedEnd],
) -> Iterator[ExpectedEnd]:
    """The ends that may free nodes for a gang that has its quota from `at` on.

    `same_tree` are the remaining ends of its own quota tree. Before those come other trees' gangs
    that end just before `at`, because their nodes would stand idle for the shortest time.
    """
    quota_nodes = cache.tree.queues
    if len(quota.root.leaves) == len(quota_nodes):
        return iter(same_tree)

    def is_other_tree(admitted: AdmittedWorkload) -> bool:
        theirs = quota_nodes.get(admitted.admission.queue)
        return theirs is None or theirs.root is not quota.root

    def of_other_trees(workloads: Iterator[AdmittedWorkload]) -> Iterator[ExpectedEnd]:
        for each in filter(is_other_tree, islice(workloads, NEAREST_ENDS)):
            if each.state is not AdmissionState.STUCK:
                yield end_of(cache, each).at, each.gang.uid, each

    sooner = (
        (at, uid, each) for end, uid, each in of_other_trees(cache.ending_by(at)) if end <= at
    )
    later = heapq.merge(same_tree, of_other_trees(cache.ending_after(at)))
    in_time = takewhile(lambda end: end[0] < before, chain(sooner, later))
    return _that_make_room(cache, gang, in_time, is_other_tree)


def _that_make_room(
    cache: Cache,
    gang: Gang,
    ends: Iterable[ExpectedEnd],
    can_wait: Callable[[AdmittedWorkload], bool],
) -> Iterator[ExpectedEnd]:
    """Put off an end that `can_wait` until its node has room for a pod, which saves work."""
    cluster, index = cache.cluster, cache.cluster.nodes
    constrained = any(role.all_constraints.depends_on_pods for role in gang.roles)
    displaces = any(index.with_pods_below(role.priority) for role in gang.roles)
    if (
        constrained
        or displaces
        or index.pods_with_anti_affinity
        or index.devices.tracked
        or gang.namespace in cluster.quotas
    ):
        yield from ends
        return
    wanted = [requests_of(role.requests, 1) for role in gang.roles]
    rooms: dict[str, Resources] = {}
    put_off: dict[str, list[AdmittedWorkload]] = {}
    given = set[str]()
    for at, _, admitted in ends:
        due = [] if can_wait(admitted) else [admitted]
        for pod in cluster.pods_on_nodes(admitted.gang):
            room = rooms.get(pod.node) or index.by_name[pod.node].free
            room = rooms[pod.node] = plus(room, requests_of(pod.requests, pod.count))
            put_off.setdefault(pod.node, []).append(admitted)
            if any(room_for(room, each) for each in wanted) and not index.is_closed(pod.node):
                due += put_off.pop(pod.node)
        for each in due:
            if each.gang.uid not in given:
                given.add(each.gang.uid)
                yield at, each.gang.uid, each
