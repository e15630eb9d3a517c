"""Keeping muster's fields in a Workload's status when a client that lacks them writes it.

A Go client sends back only what Kueue's types have. Without this, a check's answer would cost a job
its attempts and the nodes that were planned for it.
"""

from msgspec import field

from muster.api.installation.policies import on
from muster.api.k8s.admission_review import Mutation, Request, add
from muster.api.k8s.meta import Json, Model
from muster.api.kueue.workload import Workload
from muster.integrations.integration import NamespaceQueues, Webhook

_ASSIGNMENTS = "podSetAssignments"


class _Written(Model):
    status: Json = field(default_factory=dict)


def _drops(path: str) -> str:
    return f"oldObject.?status.?{path}.hasValue() && !object.?status.?{path}.hasValue()"


def _mutate(request: Request[_Written], _: NamespaceQueues) -> Mutation:
    old, new = (request.old_object or request.object).status, request.object.status
    kept: Json = {"muster": old["muster"]} if "muster" in old else {}
    status, before, after = kept | new, old.get("admission"), new.get("admission")
    if before and after and _charge(before) == _charge(after):
        pairs = zip(before.get(_ASSIGNMENTS, ()), after.get(_ASSIGNMENTS, ()), strict=True)
        status["admission"] = before | after | {_ASSIGNMENTS: [was | now for was, now in pairs]}
    return Mutation([add("/status", status)] if status != new else [])


def _charge(admission: Json) -> object:
    """If this is changed on purpose, the plan for the old admission does not hold for the new."""
    each = admission.get(_ASSIGNMENTS, ())
    roles = [(a.get("name"), a.get("count"), a.get("flavors") or {}) for a in each]
    return admission.get("clusterQueue"), roles


# Muster's own writes always have both fields, so they never wait for the webhook.
_DROPS_PLAN = f"{_drops(f'admission.?{_ASSIGNMENTS}[?0].?pin')} && has(object.status.admission)"
_REGISTRATION = {
    "name": "status.workloads.muster.local",
    "rules": on([f"{Workload.PLURAL}/status.{Workload.group()}"], "UPDATE"),
    "matchConditions": [
        {"name": "needs-muster", "expression": f"{_drops('muster')} || {_DROPS_PLAN}"}
    ],
    "failurePolicy": "Fail",  # the writer tries again, whereas what is lost stays lost
    "timeoutSeconds": 10,
}
KEEP_STATUS = Webhook("/workload-statuses", [_REGISTRATION], _Written, _mutate)
