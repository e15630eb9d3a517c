"""The texts of wait reasons: why a job waits, in words that its user can act on.

A reason says what is needed, not how much happens to be free, so that it stays true and need not be
written again. Only a ResourceQuota's reason gives the shortfall.
"""

import difflib
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime
from functools import cache

from muster import keys
from muster.core.model.admission import EvictionReason
from muster.core.model.checks import Answer, Check
from muster.core.model.device_charge import IMPLICIT_PREFIX
from muster.core.model.queues import CLUSTER_QUEUE, InactiveReason, Queue, QueueKind
from muster.core.model.resources import FlavorResource, describe
from muster.core.model.wait_reason import WaitCode, WaitReason

_UNAVAILABLE = "Nodes that would do, but for their state"
OVER_LIMIT = "and would be even with no other pod"
FOREIGN_PODS = "pods that belong to no queued job hold that room"
_CHANGE = "Change what it asks for, or the cluster's nodes"
_NO_NEW_NODES = "It gets no new nodes for now"
_IF_SCALED = "If an autoscaler would add nodes, run `muster check`"
_YEAR_3000 = 32503680000
LONGEST_MESSAGE = 500  # of an admission check


def need(queue: Queue, fr: FlavorResource, amount: int) -> str:
    flavor = f" of flavor {fr.flavor}" if queue.kind.has_flavors else ""
    return describe(fr.resource, amount) + flavor


def no_local_queue(
    namespace: str, name: str, others: Iterable[str], kind_of: Callable[[str], QueueKind]
) -> WaitReason:
    kind = kind_of(name)
    name = name.removeprefix(kind.prefix)
    alike = [other.removeprefix(kind.prefix) for other in others if kind_of(other) == kind]
    if kind == CLUSTER_QUEUE:
        text = f"LocalQueue {name!r} does not exist in namespace {namespace}"
    else:
        text = f"{kind.name} {name!r} does not exist"
    if close := difflib.get_close_matches(name, sorted(alike), n=1):
        return WaitReason(WaitCode.NO_QUEUE, f"{text}; did you mean {close[0]!r}?")
    remedy = "create it, or choose one that `muster queues` lists"
    return WaitReason(WaitCode.NO_QUEUE, f"{text}; {remedy}")


def no_default_queue(namespace: str) -> WaitReason:
    text = (
        f"it names no queue, and namespace {namespace} has no LocalQueue 'default'; give it the"
        " label kueue.x-k8s.io/queue-name, with a name that `muster queues` lists"
    )
    return WaitReason(WaitCode.NO_QUEUE, text)


def no_queue(local_queue: str, queue: str) -> WaitReason:
    text = f"LocalQueue {local_queue} points to ClusterQueue {queue!r}, which does not exist"
    return WaitReason(WaitCode.NO_QUEUE, f"{text}; create it")


def local_queue_stopped(name: str) -> WaitReason:
    text = f"LocalQueue {name} is stopped; set its spec.stopPolicy to None"
    return WaitReason(WaitCode.QUEUE_INACTIVE, text)


def queue_inactive(queue: Queue, inactive: InactiveReason) -> WaitReason:
    return WaitReason(WaitCode.QUEUE_INACTIVE, f"{queue.title} is inactive: {inactive.text}")


def wrong_namespace(queue: str, namespace: str) -> WaitReason:
    text = f"the spec.namespaceSelector of ClusterQueue {queue} excludes namespace {namespace}"
    remedy = "label the namespace, or set the selector to {}"
    return WaitReason(WaitCode.WRONG_NAMESPACE, f"{text}; {remedy}")


def not_granted(queue_title: str, namespace: str, *, confined: bool) -> WaitReason:
    text = f"namespace {namespace} may not use {queue_title}"
    own = ", as it has a LocalQueue; choose one that `muster queues` lists, or" if confined else ";"
    remedy = f"ask an admin to list the namespace in that Queue's annotation {keys.NAMESPACES}"
    return WaitReason(WaitCode.WRONG_NAMESPACE, f"{text}{own} {remedy}")


def uncovered(queue: Queue, resource: str) -> WaitReason:
    text = f"{queue.title} has no quota for {resource}"
    remedy = "drop the request, or add it to the queue's resources"
    if resource.startswith(IMPLICIT_PREFIX):
        text = (
            f"{queue.title} has no quota for DeviceClass {resource.removeprefix(IMPLICIT_PREFIX)}"
        )
        remedy = (
            "ask an admin to list the class in the setting resources.deviceClassMappings, or to"
            f" give the queue quota for {resource}"
        )
    return WaitReason(WaitCode.TOO_LARGE, f"{text}; {remedy}")


def too_large(queue: Queue, details: Iterable[str]) -> WaitReason:
    text = f"too large for {queue.title}: {'; '.join(details)}"
    return WaitReason(WaitCode.TOO_LARGE, f"{text}. Ask for less, {queue.kind.more_quota}")


def no_flavor(queue: Queue, details: Iterable[str]) -> WaitReason:
    text = f"no flavor of {queue.title} suits it: {'; '.join(details)}"
    remedy = "Change its nodeSelector, affinity or tolerations"
    return WaitReason(WaitCode.NO_FLAVOR, f"{text}. {remedy}")


def no_topology(queue: Queue, details: Iterable[str]) -> WaitReason:
    text = f"no flavor of {queue.title} suits it: {'; '.join(details)}"
    return WaitReason(WaitCode.NO_FLAVOR, f"{text}. Change the topology that it asks for")


def no_gpu_flavor(queue: str, flavor: str, offered: Iterable[str]) -> WaitReason:
    names = ", ".join(offered)
    remedy = (
        f"choose one of: {names}" if names else "it has none, so ask for a number of GPUs alone"
    )
    return WaitReason(WaitCode.NO_FLAVOR, f"{queue} has no GPU flavor {flavor[:63]!r}; {remedy}")


def quota(queue: Queue, details: Iterable[str]) -> WaitReason:
    return WaitReason(WaitCode.QUOTA, f"waiting for quota in {queue.title}: {'; '.join(details)}")


def nodes(pods: str) -> WaitReason:
    return WaitReason(WaitCode.NODES, f"waiting for room on the nodes: needs {pods}")


def no_pod_to_join(label_keys: Collection[str]) -> WaitReason:
    labels = f" (on {', '.join(sorted(label_keys))})" if label_keys else ""
    text = f"waiting for a pod to run beside: its required pod affinity{labels} matches no pod"
    remedy = "Start such a pod, or correct the term's labelSelector and namespaces"
    return WaitReason(WaitCode.NODES, f"{text}. {remedy}")


def held_by_foreign_pods(reason: WaitReason) -> WaitReason:
    return WaitReason(reason.code, f"{reason.text}; {FOREIGN_PODS}, and it may not preempt them")


def guaranteed(resource: str) -> WaitReason:
    text = f"the {resource} that is free is another Queue's spec.guarantee"
    return WaitReason(WaitCode.NODES, f"waiting for room on the nodes: {text}")


def no_node(detail: str, unavailable: Sequence[str] = ()) -> WaitReason:
    """`unavailable` counts the nodes that a cordon or a taint keeps from it."""
    text = f"no node can hold it: {detail}"
    if unavailable:
        return WaitReason(WaitCode.NO_NODE, f"{text}. {_UNAVAILABLE}: {'; '.join(unavailable)}")
    return WaitReason(WaitCode.NO_NODE, f"{text}. {_CHANGE}. {_IF_SCALED}")


def with_unlabelled(reason: WaitReason, label: str, nodes: Collection[str]) -> WaitReason:
    text = f"It cannot use nodes that lack the label {label}, such as {min(nodes)}"
    return WaitReason(reason.code, f"{reason.text}. {text}")


def new_nodes() -> WaitReason:
    return WaitReason(WaitCode.NEW_NODES, "waiting for an autoscaler to add nodes for its pods")


def no_new_nodes(reason: WaitReason, obstacle: str) -> WaitReason:
    """On a cluster that has an autoscaler, a reason with why that is of no help."""
    text = reason.text.partition(f". {_CHANGE}")[0]
    code = WaitCode.NO_NODE if reason.code.is_permanent else reason.code
    return WaitReason(code, f"{text}. {_NO_NEW_NODES}: {obstacle}")


def no_node_ever(text: str) -> WaitReason:
    """The text of `no_node`, for a cluster to which no node will be added.

    The job is too large for good, unless a node that is there could come back into use.
    """
    code = WaitCode.NO_NODE if _UNAVAILABLE in text else WaitCode.TOO_LARGE
    return WaitReason(code, text.replace(f". {_IF_SCALED}", ""))


def resource_quota(name: str, shortfalls: Iterable[str], *, over_limit: bool) -> WaitReason:
    text = f"ResourceQuota {name} is short by {', '.join(shortfalls)}"
    if over_limit:
        text += f", {OVER_LIMIT}"
    return WaitReason(WaitCode.RESOURCE_QUOTA, text)


@cache
def incomplete(present: int, needed: int, lost: int = 0) -> WaitReason:
    besides = f", not counting {lost} that failed or had to stop" if lost else ""
    text = f"{present} of {needed} pods exist{besides}; it gets in line once the others are created"
    return WaitReason(WaitCode.INCOMPLETE, text)


def incomplete_task(task: str, lacking: int) -> WaitReason:
    text = f"its task {task[:63]!r} lacks {lacking} of the pods that minTaskMember asks for"
    return WaitReason(WaitCode.INCOMPLETE, f"{text}; it gets in line once they are created")


def incomplete_subgroups(policy: str, lacking: int, size: int) -> WaitReason:
    text = f"its subGroupPolicy {policy[:63]!r} lacks {lacking} of its subgroups of {size} pods"
    return WaitReason(WaitCode.INCOMPLETE, f"{text}; it gets in line once they are created")


def no_pod_group(name: str, reference: str) -> WaitReason:
    text = f"there is no PodGroup {name}; create it, or create the pods without {reference}"
    return WaitReason(WaitCode.INCOMPLETE, text)


def dry_run() -> WaitReason:
    text = "waiting for the API server to say what its pods will be, by a dry run"
    return WaitReason(WaitCode.DRY_RUN, f"{text}; if this lasts, a webhook for pods is slow")


def pod_refused(code: WaitCode, refusal: str) -> WaitReason:
    return WaitReason(code, f"the API server would refuse its pods: {refusal}")


def volume(claim: str, problem: str) -> WaitReason:
    return WaitReason(
        WaitCode.VOLUME, f"waiting for PersistentVolumeClaim {claim}, which {problem}"
    )


def device_object(kind: str, name: str, problem: str) -> WaitReason:
    return WaitReason(WaitCode.CLAIM, f"waiting for {kind} {name}, which {problem}")


def unmade_claim(template: str) -> WaitReason:
    text = f"waiting for a pod's claim to be made from ResourceClaimTemplate {template}"
    return WaitReason(WaitCode.CLAIM, f"{text}; if this lasts, see the pod's events")


def claim_for_one_pod(claim: str, pods: int) -> WaitReason:
    text = f"PersistentVolumeClaim {claim} is ReadWriteOncePod, and {pods} of its pods use it"
    return WaitReason(WaitCode.INVALID, f"{text}; use a claim of another access mode")


def turn(queue: Queue) -> WaitReason:
    text = f"waiting for its turn in {queue.title}, {queue.kind.strict_order}"
    return WaitReason(WaitCode.TURN, text)


@cache
def reserved() -> WaitReason:
    text = "the room that is free is kept for another job that has waited"
    rule = "only jobs that end before that one is due may use it"
    return WaitReason(WaitCode.RESERVED, f"{text}; {rule}")


def min_run_time(reason: WaitReason) -> WaitReason:
    text = "jobs that it may preempt have yet to have their queue's minimum run time"
    return WaitReason(WaitCode.MIN_RUN_TIME, f"{reason.text}; {text}")


def withheld(reason: WaitReason, queue: Queue) -> WaitReason:
    text = f"what is free is kept for the first job of {queue.title}, which lets none pass it"
    return WaitReason(reason.code, f"{reason.text}; {text}")


def preempting() -> WaitReason:
    return WaitReason(WaitCode.PREEMPTING, "waiting for the jobs that it preempted to stop")


def said_by(answers: Iterable[Answer]) -> str:
    return "; ".join(
        f"{each.check} says: {each.message[:LONGEST_MESSAGE]}" if each.message else each.check
        for each in answers
    )


def checks(waiting: Iterable[tuple[Check, Answer]], until: float) -> WaitReason:
    def named(check: Check, answer: Answer) -> str:
        said = f", which says: {answer.message[:LONGEST_MESSAGE]}" if answer.message else ""
        return check.name + (f" (of {check.controller})" if check.controller else "") + said

    text = f"waiting for the admission check {'; and for '.join(named(*w) for w in waiting)}"
    return WaitReason(WaitCode.CHECK, f"{text.rstrip('.')}. It {_keeps_quota(until)}")


def provisioned_nodes(reason: WaitReason) -> WaitReason:
    """Nobody has to change anything, so the remedies are left out."""
    if reason.code not in (WaitCode.NODES, WaitCode.NO_NODE):
        return reason
    text = reason.text.partition(f". {_CHANGE}")[0].partition(f". {_NO_NEW_NODES}")[0]
    return WaitReason(WaitCode.NODES, f"waiting for the nodes of its ProvisioningRequest; {text}")


def past_checks(reason: WaitReason, until: float) -> WaitReason:
    text = f"{reason.text}. It has passed its admission checks, and {_keeps_quota(until)}"
    return WaitReason(reason.code, text)


def _keeps_quota(until: float) -> str:
    when = datetime.fromtimestamp(min(until, _YEAR_3000), UTC)
    return f"keeps its quota until {when:%Y-%m-%d %H:%M:%S} UTC at most"


def check_retry(answers: Iterable[Answer]) -> WaitReason:
    text = f"{EvictionReason.CHECK_RETRY.value}: {said_by(answers)}"
    return WaitReason(WaitCode.BACKOFF, f"backing off, as {text}")


def backoff(eviction: str) -> WaitReason:
    return WaitReason(WaitCode.BACKOFF, f"backing off. {eviction}")


def quarantined() -> WaitReason:
    text = "muster met a fault of its own in deciding on it, and has set it aside for a while"
    return WaitReason(WaitCode.BACKOFF, f"{text}; report the traceback in the controller's log")


def refused(what: str, refusal: str) -> WaitReason:
    return WaitReason(WaitCode.REFUSED, f"the API server does not let muster {what}: {refusal}")


def namespace_deleted() -> WaitReason:
    return WaitReason(WaitCode.INVALID, "its namespace is being deleted")


def grace_too_long(grace: int, longest: float) -> WaitReason:
    text = f"it asks for {grace}s of grace, and this cluster kills pods after {longest:.0f}s"
    remedy = "ask for less, or ask an admin to raise maxTerminationGracePeriod"
    return WaitReason(WaitCode.INVALID, f"{text}; {remedy}")


def copied() -> WaitReason:
    text = "its job has another Workload, so this one is being removed"
    return WaitReason(WaitCode.INVALID, text)


def orphaned() -> WaitReason:
    text = "its job was deleted and left pods running, which stay charged until they end"
    return WaitReason(WaitCode.ORPHANED, f"{text}; delete them to free the quota")


def scaled_to_zero() -> WaitReason:
    return WaitReason(WaitCode.HELD, "it has no replicas; scaling it up puts it back in line")


def held(reason: EvictionReason | None, eviction_message: str = "") -> WaitReason:
    automatic = (EvictionReason.OUT_OF_TIME, EvictionReason.NEVER_READY)
    because = f" because {reason.value}" if reason in automatic else ""
    if reason is EvictionReason.REJECTED:
        because = eviction_message.removeprefix("Evicted")
    return WaitReason(WaitCode.HELD, f"on hold{because}; `muster resume` puts it back in line")
