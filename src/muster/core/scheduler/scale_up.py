"""Seeing a gang through its wait for new nodes.

Its pods are not pinned, so kube-scheduler binds each wherever room appears. The wait ends in one of
three ways:

- All its pods are bound. Their nodes become its plan, and it is a gang like any other.
- The autoscalers refuse, or time runs out. It is evicted and keeps its place in line, but does not
  ask again until the pools are changed or a backoff has passed.
- One of its pods takes room that is planned for a gang with a better claim. It is evicted.
"""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from muster.core.cache.cache import AdmissionState, AdmittedWorkload, Cache
from muster.core.cache.scale_ups import pod_kinds
from muster.core.model.admission import Assignment, Eviction, EvictionReason
from muster.core.model.gang import Role
from muster.core.model.node_pools import ScaleUpRefusal
from muster.core.model.queues import Queue
from muster.core.nomination.new_nodes import suitable
from muster.core.nomination.node_assigner import with_nodes
from muster.core.queue.pending import PendingQueues
from muster.core.scheduler.assumed import Assumed
from muster.core.scheduler.errors import attributed_to

FIRST_BACKOFF, LONGEST_BACKOFF = 60.0, 1800.0  # seconds
TIMED_OUT = "none came within placement.scaleUpTimeout"


class UnboundPod(NamedTuple):
    role: str
    since: float
    refusals: Mapping[str, str]  # by autoscaler, why it adds no node for the pod


def deadline(
    cache: Cache, uid: str, pods: list[UnboundPod], timeout: float, now: float
) -> tuple[float, Eviction] | None:
    """When a gang that waits for new nodes is to give up, and why."""
    admitted = cache.workloads.get(uid)
    if admitted is None or not admitted.admission.awaits_nodes:
        return None
    roles = {each[1].name: each for each in pod_kinds(admitted.gang, admitted.admission)}
    if not (pods := [pod for pod in pods if pod.role in roles]):
        return None
    pod = min(pods, key=lambda each: each.since)
    at, text = pod.since + timeout, TIMED_OUT
    for each in (each for each in pods if each.refusals):
        _, role, assignment = roles[each.role]
        asked = {pool.autoscaler for pool in suitable(cache.scale_ups.pools, role, assignment)}
        if asked <= each.refusals.keys():
            words = (f"{name} says: {said}" for name, said in sorted(each.refusals.items()))
            pod, at, text = each, now, "; ".join(words)
            break
    kind, role, assignment = roles[pod.role]
    tries, count = 1, assignment.count
    if (last := cache.scale_ups.refusal(kind)) and admitted.admitted_at < last.retry_at:
        tries, count = last.tries, min(count, last.count)  # they asked at about the same time
    elif last:
        tries = last.tries + 1
    retry_at = max(at, now) + min(FIRST_BACKOFF * 2 ** min(tries - 1, 32), LONGEST_BACKOFF)
    version = cache.scale_ups.version
    refusal = ScaleUpRefusal(role.name, kind.flavors, count, text, version, retry_at, tries)
    return at, Eviction(EvictionReason.NO_NEW_NODES, detail=text, scale_up_refusal=refusal)


def review(cache: Cache, queues: PendingQueues, assumed: Assumed) -> None:
    """Look at the waiting gangs whose pods have changed, and requeue those that may ask now."""
    for uid in list(cache.cluster.needs_recheck):
        admitted = cache.workloads.get(uid)
        if admitted and admitted.admission.awaits_nodes and uid not in assumed.admissions:
            with attributed_to(admitted.gang):
                _review(cache, assumed, admitted)
    cache.scale_ups.advance(cache.now)
    if cache.scale_ups.changed:
        cache.scale_ups.changed = False
        queues.on_scale_up_possible()


def _review(cache: Cache, assumed: Assumed, admitted: AdmittedWorkload) -> None:
    queue = cache.config.queues.get(admitted.admission.queue)
    if admitted.state is not AdmissionState.ADMITTED or queue is None:
        return
    gang, bound = admitted.gang, cache.cluster.bound(admitted.gang)
    if displaced := _displaced(cache, assumed, admitted):
        detail = "its pod took room that was planned for another job"
        assumed.evict_for(displaced, admitted, Eviction(EvictionReason.NODE_LOST, detail=detail))
        return
    admission = admitted.admission.trimmed(gang)
    if any(sum(bound.get(a.role, {}).values()) < a.count for a in admission.assignments):
        return
    charged = {}
    for kind, role, assignment in pod_kinds(gang, admission):
        cache.scale_ups.forget(kind, assignment.count)
        if queue.open_ended:
            charged[role.name] = _charged_in_full(cache, queue, role, assignment)
    admission = replace(
        admission, assignments=tuple(charged.get(a.role, a) for a in admission.assignments)
    )
    assumed.update(admitted, with_nodes(cache, gang, admission, bound))


def _displaced(cache: Cache, assumed: Assumed, intruder: AdmittedWorkload) -> list[str]:
    """The UIDs of the gangs that come first, and whose planned room this one's pods have taken."""
    cluster = cache.cluster
    used = {node for nodes in cluster.bound(intruder.gang).values() for node in nodes}
    if not (overfull := sorted(filter(cluster.nodes.overfull, used))):
        return []
    with cache.without({each.gang.uid: each for each in assumed.pending_victims()}.values()):
        overfull = list(filter(cluster.nodes.overfull, overfull))
        jobs = {pod.job for node in overfull for pod in cluster.nodes.pods_on(node) if pod.assumed}
    return [
        each.gang.uid
        for each in map(cache.workloads.__getitem__, cluster.gangs_of(sorted(jobs)))
        if each.state is AdmissionState.AWAITING_VICTIMS
        or (
            each.state is AdmissionState.ADMITTED
            and (each.admission.preempted or each.gang.precedes(intruder.gang))
        )
    ]


def _charged_in_full(cache: Cache, queue: Queue, role: Role, assignment: Assignment) -> Assignment:
    """An open-ended queue has quota only for what some node has, which the new nodes add to."""
    due = role.charge_for(assignment.count)
    flavors = {
        resource: group.flavors[0]
        for group in queue.groups
        for resource in group.resources
        if due[resource]
        and resource not in assignment.flavors
        and not resource.startswith(cache.config.uncharged)
    }
    more = {resource: due[resource] for resource in flavors}
    return replace(
        assignment, flavors={**assignment.flavors, **flavors}, resources=assignment.resources + more
    )
