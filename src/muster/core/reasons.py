"""Why a job waits, in words that its user can act on.

A reason says what is needed, and not how much happens to be free, so that it stays true from one
moment to the next and need not be written again.
"""

import difflib
from collections.abc import Iterable
from enum import Enum

from msgspec import Struct

from muster.core.gang import Cause
from muster.core.queues import Fault


class Wait(Enum):
    """The kinds of reason. The values are stored, and shown in JSON output."""

    QUOTA = "Quota"
    NODES = "Nodes"
    NO_NODE = "NoNode"
    RESOURCE_QUOTA = "ResourceQuota"
    TURN = "Turn"
    PREEMPTING = "Preempting"
    BACKOFF = "Backoff"
    HELD = "Held"
    QUEUE_INACTIVE = "QueueInactive"
    NO_QUEUE = "NoQueue"
    WRONG_NAMESPACE = "WrongNamespace"
    TOO_LARGE = "TooLarge"
    NO_FLAVOR = "NoFlavor"
    INVALID = "Invalid"
    GATED = "Gated"
    ORPHANED = "Orphaned"

    @property
    def hopeless(self) -> bool:
        """Whether somebody has to change the job or the queues before it can ever start."""
        return self in _HOPELESS


_HOPELESS = {Wait.NO_QUEUE, Wait.WRONG_NAMESPACE, Wait.TOO_LARGE, Wait.NO_FLAVOR, Wait.INVALID}


class Reason(Struct, frozen=True):
    wait: Wait
    text: str


def no_local_queue(namespace: str, name: str, others: Iterable[str]) -> Reason:
    text = f"LocalQueue {name!r} does not exist in namespace {namespace}"
    if close := difflib.get_close_matches(name, sorted(others), n=1):
        return Reason(Wait.NO_QUEUE, f"{text}; did you mean {close[0]!r}?")
    return Reason(Wait.NO_QUEUE, f"{text}; create it, or choose one that `muster queues` lists")


def no_queue(local_queue: str, queue: str) -> Reason:
    text = f"LocalQueue {local_queue} points to ClusterQueue {queue!r}, which does not exist"
    return Reason(Wait.NO_QUEUE, f"{text}; create it")


def local_queue_stopped(name: str) -> Reason:
    text = f"LocalQueue {name} is stopped; set its spec.stopPolicy to None"
    return Reason(Wait.QUEUE_INACTIVE, text)


def queue_inactive(name: str, fault: Fault) -> Reason:
    return Reason(Wait.QUEUE_INACTIVE, f"ClusterQueue {name} is inactive: {fault.text}")


def wrong_namespace(queue: str, namespace: str) -> Reason:
    text = f"the spec.namespaceSelector of ClusterQueue {queue} excludes namespace {namespace}"
    return Reason(Wait.WRONG_NAMESPACE, f"{text}; label the namespace, or set the selector to {{}}")


def uncovered(queue: str, resource: str) -> Reason:
    text = f"ClusterQueue {queue} has no quota for {resource}"
    return Reason(Wait.TOO_LARGE, f"{text}; drop the request, or add it to the queue's resources")


def too_large(queue: str, details: Iterable[str]) -> Reason:
    text = f"too large for ClusterQueue {queue}: {'; '.join(details)}"
    return Reason(Wait.TOO_LARGE, f"{text}. Ask for less, or raise the quota")


def no_flavor(queue: str, details: Iterable[str]) -> Reason:
    text = f"no flavor of ClusterQueue {queue} suits it: {'; '.join(details)}"
    return Reason(Wait.NO_FLAVOR, f"{text}. Change its nodeSelector, affinity or tolerations")


def quota(queue: str, details: Iterable[str]) -> Reason:
    return Reason(Wait.QUOTA, f"waiting for quota in ClusterQueue {queue}: {'; '.join(details)}")


def nodes(need: str) -> Reason:
    return Reason(Wait.NODES, f"waiting for room on the nodes: needs {need}")


def no_node(detail: str) -> Reason:
    remedy = 'If an autoscaler would add nodes, annotate the flavor muster/autoscaled: "true"'
    return Reason(
        Wait.NO_NODE, f"no node can hold it: {detail}. {remedy}, or use --placement quota-only"
    )


def resource_quota(name: str, shortfalls: Iterable[str]) -> Reason:
    return Reason(Wait.RESOURCE_QUOTA, f"ResourceQuota {name} is short by {', '.join(shortfalls)}")


def unstated(quota: str, fields: Iterable[str]) -> Reason:
    text = f"ResourceQuota {quota} needs every container to state {', '.join(fields)}"
    return Reason(Wait.INVALID, f"{text}; add that, or a LimitRange with defaults")


def turn(queue: str) -> Reason:
    return Reason(Wait.TURN, f"waiting for its turn in ClusterQueue {queue}, which is StrictFIFO")


def preempting() -> Reason:
    return Reason(Wait.PREEMPTING, "waiting for the jobs that it preempted to stop")


def backoff(eviction: str) -> Reason:
    return Reason(Wait.BACKOFF, f"backing off. {eviction}")


def orphaned() -> Reason:
    text = "its job was deleted and left pods running, which stay charged until they end"
    return Reason(Wait.ORPHANED, f"{text}; delete them to free the quota")


def held(cause: Cause | None) -> Reason:
    because = f" because {cause.value}" if cause in (Cause.OUT_OF_TIME, Cause.NEVER_READY) else ""
    return Reason(Wait.HELD, f"on hold{because}; `muster resume` puts it back in line")
