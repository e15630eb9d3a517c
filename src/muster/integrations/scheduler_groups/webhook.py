"""Giving kube-scheduler the pods that name Volcano's scheduler, where that no longer runs.

A pod's scheduler cannot be changed once it exists. The pod webhook changes it for the pods that it
gates as Volcano's. This one is called after it for any other, such as a DaemonSet's.
"""

from typing import Any

from muster.api.installation.policies import on, policy, with_params
from muster.api.k8s.admission_review import OPTIONAL, Mutation, Request
from muster.api.k8s.meta import Json, Object
from muster.api.k8s.pod import DEFAULT_SCHEDULER, Pod
from muster.core.model.queues import DEFAULT
from muster.integrations.integration import NamespaceQueues, Webhook
from muster.integrations.scheduler_groups import coscheduling
from muster.integrations.scheduler_groups.volcano import SCHEDULER
from muster.integrations.volcano.pod_group import PodGroup
from muster.integrations.volcano.queue import Queue


def names_scheduler(name: str) -> str:
    return f"object.spec.?schedulerName.orValue('') == '{name}'"


def policies() -> list[Json]:
    """Only muster gives a Queue conditions, so this refuses nothing while Volcano still runs."""
    message = (
        f"muster stands in for the scheduler {SCHEDULER}, and its webhook has not answered, so"
        " nothing would bind this pod; try again once muster is back, or remove schedulerName"
    )
    applies = f"{names_scheduler(SCHEDULER)} && !has(object.spec.nodeName)"
    rules = {"!params.?status.?conditions.hasValue()": message}
    refusal = policy("muster-volcano-pods", on([Pod], "CREATE"), applies, rules)
    return with_params(refusal, Queue, DEFAULT)


def _mutate(request: Request[Any], queues: NamespaceQueues) -> Mutation:
    return Mutation([{"op": "remove", "path": "/spec/schedulerName"}])


_REGISTRATION = OPTIONAL | {
    "name": "scheduler.pods.muster.local",
    "rules": on([Pod], "CREATE"),
    "matchConditions": [{"name": "needs-muster", "expression": names_scheduler(SCHEDULER)}],
}
RESCHEDULE = Webhook("/pod-schedulers", [_REGISTRATION], Object, _mutate, needs=PodGroup)

# A manifest that is applied again names the old scheduler, which Kubernetes would refuse.
_NAMES_IT_AGAIN = (
    f"({names_scheduler(SCHEDULER)} || {names_scheduler(coscheduling.SCHEDULER)})"
    f" && oldObject.spec.schedulerName == '{DEFAULT_SCHEDULER}'"
)
_ON_UPDATE = OPTIONAL | {
    "name": "reapply.pods.muster.local",
    "rules": on([Pod], "UPDATE"),
    "matchConditions": [{"name": "needs-muster", "expression": _NAMES_IT_AGAIN}],
}
REAPPLY = Webhook("/pod-updates", [_ON_UPDATE], Object, _mutate)
