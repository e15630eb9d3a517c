"""Why a job waits, in words that its user can act on.

A reason says what is needed, and not how much happens to be free, so that it stays true from one
moment to the next and need not be written again. Only a ResourceQuota's gives the shortfall.
"""

import difflib
from collections.abc import Iterable
from functools import cache

from muster.core.model.admission import EvictionReason
from muster.core.model.queues import VOLCANO, InactiveReason
from muster.core.model.resources import FlavorResource, describe
from muster.core.model.wait_reason import WaitCode, WaitReason

_SCALED = "the flavor"
_IF_SCALED = "If an autoscaler would add nodes"


def title(queue: str) -> str:
    """A queue, as its user knows it."""
    bare = queue.removeprefix(VOLCANO)
    return f"ClusterQueue {queue}" if bare == queue else f"Queue {bare}"


def need(fr: FlavorResource, amount: int) -> str:
    flavor = "" if fr.flavor.startswith(VOLCANO) else f" of flavor {fr.flavor}"
    return describe(fr.resource, amount) + flavor


def no_local_queue(namespace: str, name: str, others: Iterable[str]) -> WaitReason:
    text = f"LocalQueue {name!r} does not exist in namespace {namespace}"
    alike = [other for other in others if other.startswith(VOLCANO) == name.startswith(VOLCANO)]
    if name.startswith(VOLCANO):
        name, alike = name.removeprefix(VOLCANO), [each.removeprefix(VOLCANO) for each in alike]
        text = f"Queue {name!r} does not exist"
    if close := difflib.get_close_matches(name, sorted(alike), n=1):
        return WaitReason(WaitCode.NO_QUEUE, f"{text}; did you mean {close[0]!r}?")
    return WaitReason(
        WaitCode.NO_QUEUE, f"{text}; create it, or choose one that `muster queues` lists"
    )


def no_queue(local_queue: str, queue: str) -> WaitReason:
    text = f"LocalQueue {local_queue} points to ClusterQueue {queue!r}, which does not exist"
    return WaitReason(WaitCode.NO_QUEUE, f"{text}; create it")


def local_queue_stopped(name: str) -> WaitReason:
    text = f"LocalQueue {name} is stopped; set its spec.stopPolicy to None"
    return WaitReason(WaitCode.QUEUE_INACTIVE, text)


def queue_inactive(name: str, fault: InactiveReason) -> WaitReason:
    return WaitReason(WaitCode.QUEUE_INACTIVE, f"{title(name)} is inactive: {fault.text}")


def wrong_namespace(queue: str, namespace: str) -> WaitReason:
    text = f"the spec.namespaceSelector of ClusterQueue {queue} excludes namespace {namespace}"
    return WaitReason(
        WaitCode.WRONG_NAMESPACE, f"{text}; label the namespace, or set the selector to {{}}"
    )


def not_granted(queue: str, namespace: str, *, confined: bool) -> WaitReason:
    text = f"namespace {namespace} may not use {title(queue)}"
    own = ", as it has a LocalQueue; choose one that `muster queues` lists, or" if confined else ";"
    remedy = "ask an admin to list the namespace in that Queue's annotation muster/namespaces"
    return WaitReason(WaitCode.WRONG_NAMESPACE, f"{text}{own} {remedy}")


def uncovered(queue: str, resource: str) -> WaitReason:
    text = f"ClusterQueue {queue} has no quota for {resource}"
    return WaitReason(
        WaitCode.TOO_LARGE, f"{text}; drop the request, or add it to the queue's resources"
    )


def too_large(queue: str, details: Iterable[str]) -> WaitReason:
    remedy = "or raise the quota"
    if queue.startswith(VOLCANO):
        remedy = "raise its spec.capability, lower other queues' spec.guarantee, or add nodes"
    text = f"too large for {title(queue)}: {'; '.join(details)}"
    return WaitReason(WaitCode.TOO_LARGE, f"{text}. Ask for less, {remedy}")


def no_flavor(queue: str, details: Iterable[str]) -> WaitReason:
    text = f"no flavor of {title(queue)} suits it: {'; '.join(details)}"
    return WaitReason(
        WaitCode.NO_FLAVOR, f"{text}. Change its nodeSelector, affinity or tolerations"
    )


def quota(queue: str, details: Iterable[str]) -> WaitReason:
    return WaitReason(WaitCode.QUOTA, f"waiting for quota in {title(queue)}: {'; '.join(details)}")


def nodes(pods: str) -> WaitReason:
    return WaitReason(WaitCode.NODES, f"waiting for room on the nodes: needs {pods}")


def guaranteed(resource: str) -> WaitReason:
    text = f"the {resource} that is free is another Queue's spec.guarantee"
    return WaitReason(WaitCode.NODES, f"waiting for room on the nodes: {text}")


def no_node(detail: str) -> WaitReason:
    remedy = f'annotate {_SCALED} muster/autoscaled: "true", or use --placement quota-only'
    return WaitReason(WaitCode.NO_NODE, f"no node can hold it: {detail}. {_IF_SCALED}, {remedy}")


def no_node_ever(text: str) -> WaitReason:
    """The text of `no_node`, for a cluster to which no node will be added."""
    remedy = "Change what it asks for, or the cluster's nodes"
    return WaitReason(WaitCode.TOO_LARGE, text.partition(_IF_SCALED)[0] + remedy)


def in_words_of(queue: str, reason: WaitReason) -> WaitReason:
    """The nodes give their reasons without knowing which kind of queue has asked."""
    if reason.code is WaitCode.NO_NODE and queue.startswith(VOLCANO):
        return WaitReason(reason.code, reason.text.replace(_SCALED, "the Queue root"))
    return reason


def resource_quota(name: str, shortfalls: Iterable[str]) -> WaitReason:
    return WaitReason(
        WaitCode.RESOURCE_QUOTA, f"ResourceQuota {name} is short by {', '.join(shortfalls)}"
    )


def unstated(quota: str, fields: Iterable[str]) -> WaitReason:
    text = f"ResourceQuota {quota} needs every container to state {', '.join(fields)}"
    return WaitReason(WaitCode.INVALID, f"{text}; add that, or a LimitRange with defaults")


def turn(queue: str) -> WaitReason:
    order = "whose dequeueStrategy is fifo" if queue.startswith(VOLCANO) else "which is StrictFIFO"
    return WaitReason(WaitCode.TURN, f"waiting for its turn in {title(queue)}, {order}")


@cache
def reserved() -> WaitReason:
    text = "the room that is free is kept for another job that has waited"
    return WaitReason(
        WaitCode.RESERVED, f"{text}; only jobs that end before that one is due may use it"
    )


def min_run_time(reason: WaitReason) -> WaitReason:
    text = "jobs that it may preempt have yet to have their queue's minimum run time"
    return WaitReason(WaitCode.MIN_RUN_TIME, f"{reason.text}; {text}")


def withheld(reason: WaitReason, queue: str) -> WaitReason:
    text = f"what is free is kept for the first job of {title(queue)}, which lets none pass it"
    return WaitReason(reason.code, f"{reason.text}; {text}")


def preempting() -> WaitReason:
    return WaitReason(WaitCode.PREEMPTING, "waiting for the jobs that it preempted to stop")


def backoff(eviction: str) -> WaitReason:
    return WaitReason(WaitCode.BACKOFF, f"backing off. {eviction}")


def quarantined() -> WaitReason:
    text = "muster met a fault of its own in deciding on it, and has set it aside for a while"
    return WaitReason(WaitCode.BACKOFF, f"{text}; report the traceback in the controller's log")


def refused(what: str, refusal: str) -> WaitReason:
    return WaitReason(WaitCode.REFUSED, f"the API server does not let muster {what}: {refusal}")


def namespace_deleted() -> WaitReason:
    return WaitReason(WaitCode.INVALID, "its namespace is being deleted")


def copied() -> WaitReason:
    return WaitReason(
        WaitCode.INVALID, "its job has another Workload, so this one is being removed"
    )


def orphaned() -> WaitReason:
    text = "its job was deleted and left pods running, which stay charged until they end"
    return WaitReason(WaitCode.ORPHANED, f"{text}; delete them to free the quota")


def held(reason: EvictionReason | None) -> WaitReason:
    because = (
        f" because {reason.value}"
        if reason in (EvictionReason.OUT_OF_TIME, EvictionReason.NEVER_READY)
        else ""
    )
    return WaitReason(WaitCode.HELD, f"on hold{because}; `muster resume` puts it back in line")
