"""Why a job waits, in words that its user can act on.

A reason says what is needed, and not how much happens to be free, so that it stays true from one
moment to the next and need not be written again. Only a ResourceQuota's gives the shortfall.
"""

import difflib
from collections.abc import Iterable
from functools import cache

from muster.core.model.admission import Cause
from muster.core.model.queues import VOLCANO, Fault
from muster.core.model.resources import Slot, describe
from muster.core.model.wait_reason import Reason, Wait

_SCALED = "the flavor"
_IF_SCALED = "If an autoscaler would add nodes"


def title(queue: str) -> str:
    """A queue, as its user knows it."""
    bare = queue.removeprefix(VOLCANO)
    return f"ClusterQueue {queue}" if bare == queue else f"Queue {bare}"


def need(slot: Slot, amount: int) -> str:
    flavor = "" if slot.flavor.startswith(VOLCANO) else f" of flavor {slot.flavor}"
    return describe(slot.resource, amount) + flavor


def no_local_queue(namespace: str, name: str, others: Iterable[str]) -> Reason:
    text = f"LocalQueue {name!r} does not exist in namespace {namespace}"
    alike = [other for other in others if other.startswith(VOLCANO) == name.startswith(VOLCANO)]
    if name.startswith(VOLCANO):
        name, alike = name.removeprefix(VOLCANO), [each.removeprefix(VOLCANO) for each in alike]
        text = f"Queue {name!r} does not exist"
    if close := difflib.get_close_matches(name, sorted(alike), n=1):
        return Reason(Wait.NO_QUEUE, f"{text}; did you mean {close[0]!r}?")
    return Reason(Wait.NO_QUEUE, f"{text}; create it, or choose one that `muster queues` lists")


def no_queue(local_queue: str, queue: str) -> Reason:
    text = f"LocalQueue {local_queue} points to ClusterQueue {queue!r}, which does not exist"
    return Reason(Wait.NO_QUEUE, f"{text}; create it")


def local_queue_stopped(name: str) -> Reason:
    text = f"LocalQueue {name} is stopped; set its spec.stopPolicy to None"
    return Reason(Wait.QUEUE_INACTIVE, text)


def queue_inactive(name: str, fault: Fault) -> Reason:
    return Reason(Wait.QUEUE_INACTIVE, f"{title(name)} is inactive: {fault.text}")


def wrong_namespace(queue: str, namespace: str) -> Reason:
    text = f"the spec.namespaceSelector of ClusterQueue {queue} excludes namespace {namespace}"
    return Reason(Wait.WRONG_NAMESPACE, f"{text}; label the namespace, or set the selector to {{}}")


def not_granted(queue: str, namespace: str, *, confined: bool) -> Reason:
    text = f"namespace {namespace} may not use {title(queue)}"
    own = ", as it has a LocalQueue; choose one that `muster queues` lists, or" if confined else ";"
    remedy = "ask an admin to list the namespace in that Queue's annotation muster/namespaces"
    return Reason(Wait.WRONG_NAMESPACE, f"{text}{own} {remedy}")


def uncovered(queue: str, resource: str) -> Reason:
    text = f"ClusterQueue {queue} has no quota for {resource}"
    return Reason(Wait.TOO_LARGE, f"{text}; drop the request, or add it to the queue's resources")


def too_large(queue: str, details: Iterable[str]) -> Reason:
    remedy = "or raise the quota"
    if queue.startswith(VOLCANO):
        remedy = "raise its spec.capability, lower other queues' spec.guarantee, or add nodes"
    text = f"too large for {title(queue)}: {'; '.join(details)}"
    return Reason(Wait.TOO_LARGE, f"{text}. Ask for less, {remedy}")


def no_flavor(queue: str, details: Iterable[str]) -> Reason:
    text = f"no flavor of {title(queue)} suits it: {'; '.join(details)}"
    return Reason(Wait.NO_FLAVOR, f"{text}. Change its nodeSelector, affinity or tolerations")


def quota(queue: str, details: Iterable[str]) -> Reason:
    return Reason(Wait.QUOTA, f"waiting for quota in {title(queue)}: {'; '.join(details)}")


def nodes(pods: str) -> Reason:
    return Reason(Wait.NODES, f"waiting for room on the nodes: needs {pods}")


def guaranteed(resource: str) -> Reason:
    text = f"the {resource} that is free is another Queue's spec.guarantee"
    return Reason(Wait.NODES, f"waiting for room on the nodes: {text}")


def no_node(detail: str) -> Reason:
    remedy = f'annotate {_SCALED} muster/autoscaled: "true", or use --placement quota-only'
    return Reason(Wait.NO_NODE, f"no node can hold it: {detail}. {_IF_SCALED}, {remedy}")


def no_node_ever(text: str) -> Reason:
    """The text of `no_node`, for a cluster to which no node will be added."""
    remedy = "Change what it asks for, or the cluster's nodes"
    return Reason(Wait.TOO_LARGE, text.partition(_IF_SCALED)[0] + remedy)


def in_words_of(queue: str, reason: Reason) -> Reason:
    """The nodes give their reasons without knowing which kind of queue has asked."""
    if reason.wait is Wait.NO_NODE and queue.startswith(VOLCANO):
        return Reason(reason.wait, reason.text.replace(_SCALED, "the Queue root"))
    return reason


def resource_quota(name: str, shortfalls: Iterable[str]) -> Reason:
    return Reason(Wait.RESOURCE_QUOTA, f"ResourceQuota {name} is short by {', '.join(shortfalls)}")


def unstated(quota: str, fields: Iterable[str]) -> Reason:
    text = f"ResourceQuota {quota} needs every container to state {', '.join(fields)}"
    return Reason(Wait.INVALID, f"{text}; add that, or a LimitRange with defaults")


def turn(queue: str) -> Reason:
    order = "whose dequeueStrategy is fifo" if queue.startswith(VOLCANO) else "which is StrictFIFO"
    return Reason(Wait.TURN, f"waiting for its turn in {title(queue)}, {order}")


@cache
def reserved() -> Reason:
    text = "the room that is free is kept for another job that has waited"
    return Reason(Wait.RESERVED, f"{text}; only jobs that end before that one is due may use it")


def min_run_time(reason: Reason) -> Reason:
    text = "jobs that it may preempt have yet to have their queue's minimum run time"
    return Reason(Wait.MIN_RUN_TIME, f"{reason.text}; {text}")


def withheld(reason: Reason, queue: str) -> Reason:
    text = f"what is free is kept for the first job of {title(queue)}, which lets none pass it"
    return Reason(reason.wait, f"{reason.text}; {text}")


def preempting() -> Reason:
    return Reason(Wait.PREEMPTING, "waiting for the jobs that it preempted to stop")


def backoff(eviction: str) -> Reason:
    return Reason(Wait.BACKOFF, f"backing off. {eviction}")


def set_aside() -> Reason:
    text = "muster met a fault of its own in deciding on it, and has set it aside for a while"
    return Reason(Wait.BACKOFF, f"{text}; report the traceback in the controller's log")


def refused(what: str, refusal: str) -> Reason:
    return Reason(Wait.REFUSED, f"the API server does not let muster {what}: {refusal}")


def namespace_deleted() -> Reason:
    return Reason(Wait.INVALID, "its namespace is being deleted")


def copied() -> Reason:
    return Reason(Wait.INVALID, "its job has another Workload, so this one is being removed")


def orphaned() -> Reason:
    text = "its job was deleted and left pods running, which stay charged until they end"
    return Reason(Wait.ORPHANED, f"{text}; delete them to free the quota")


def held(cause: Cause | None) -> Reason:
    because = f" because {cause.value}" if cause in (Cause.OUT_OF_TIME, Cause.NEVER_READY) else ""
    return Reason(Wait.HELD, f"on hold{because}; `muster resume` puts it back in line")
