"""Admission policies that keep a pod from bypassing its queue. They run after every webhook."""

from collections.abc import Iterable

from muster import keys
from muster.api.installation.policies import on, policy, unchanged, with_params
from muster.api.k8s.meta import Json
from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.api.kueue.expressions import HAS_NO_VOLCANO_QUEUE, IS_NOT_EXCLUSIVE
from muster.api.kueue.grants import VOLCANO_QUEUE_ANNOTATION
from muster.api.kueue.queues import LocalQueue
from muster.api.podspec.accelerators import WANTS_DEVICES
from muster.core.model.queues import DEFAULT
from muster.integrations.integration import PodHook
from muster.integrations.pods.expressions import (
    IS_EXEMPT,
    has_gate,
    has_label,
    outside_system,
    without_labels,
)
from muster.integrations.volcano.queue import Queue

_OF_ANY_POD = (keys.JOB_UID, kueue.MANAGED, kueue.POD_SET)
_OF_A_QUEUED_POD = (
    *(kueue.POD_GROUP, kueue.POD_GROUP_COUNT, kueue.ROLE_HASH, kueue.SUSPENDING_PARENT),
    *(kueue.LOCAL_QUEUE, kueue.CLUSTER_QUEUE, keys.SUBMITTED_BY, keys.NODE, keys.ATTEMPT),
)


def of_new_pods(own_namespace: str) -> list[Json]:
    """Where the webhook would have gated a pod that has devices, it is refused without the gate."""

    def unless(is_open: str, name: str, queue: str) -> list[Json]:
        message = (
            f"this namespace has a {queue}, so a pod that asks for an accelerator waits in a queue,"
            " and muster's webhook has not queued this one. If muster is down, try again once it is"
            f" back; if another webhook adds the accelerator, give the pod the label {kueue.QUEUE}"
        )
        applies = f"!{has_gate('object')} && {WANTS_DEVICES} && !{IS_EXEMPT}"
        rule, binding = policy(name, on([Pod], "CREATE"), applies, {is_open: message})
        rule["spec"]["matchConstraints"] |= {
            "namespaceSelector": outside_system(own_namespace),
            # This spares the pods of jobs. If the label is forged, the webhook has to answer.
            "objectSelector": without_labels(keys.JOB_UID),
        }
        return [rule, binding]

    local = unless(IS_NOT_EXCLUSIVE, "muster-unlabelled-pods", "LocalQueue")
    volcano = unless(HAS_NO_VOLCANO_QUEUE, "muster-unannotated-pods", "Volcano Queue")
    return [*with_params(local, LocalQueue), *with_params(volcano, Queue, DEFAULT)]


def tenants_rules(hooks: Iterable[PodHook]) -> dict[str, str]:
    """What a tenant's edit of a pod must keep, each with the message for one that does not."""
    is_queued = has_label(kueue.MANAGED, "oldObject")
    is_gated = has_gate("oldObject", kueue.ADMISSION_GATE)
    fixed = [*dict.fromkeys([*_OF_A_QUEUED_POD, *(key for hook in hooks for key in hook.fixed)])]
    rules = {
        f"{has_gate('object', gate)} || !{has_gate('oldObject', gate)}": (
            f"muster removes the gate {gate}; `muster why` says what it waits for"
        )
        for gate in (keys.GATE, kueue.ADMISSION_GATE)
    }
    for key in _OF_ANY_POD:
        rules[unchanged(f"metadata.?labels[?'{key}']")] = (
            f"the label {key} is muster's; leave it as it is"
        )
    rules[f"!{is_queued} || {_keeps(fixed)}"] = (
        "a queued pod keeps its group, its count and what muster has written on it; delete the pod,"
        " and create another"
    )
    rules[f"!{is_queued} || {is_gated} || {_keeps([kueue.QUEUE, VOLCANO_QUEUE_ANNOTATION])}"] = (
        "an admitted pod cannot change its queue; delete it, and create another"
    )
    return rules


def _keeps(names: list[str]) -> str:
    same = (unchanged(f"metadata.?{part}[?k]") for part in ("labels", "annotations"))
    return f"{names}.all(k, {' && '.join(same)})"
