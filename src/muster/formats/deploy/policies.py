"""The edits by which a user could take quota, refused by the API server itself.

So they are refused while muster is down too. Whoever may write a Workload's status can admit
anything anyway, and is exempt: the controller under any account, and an admin.

The kinds whose pods muster makes need no rule. No edit gives them a pod that was not admitted.
"""

from muster.formats import batch
from muster.formats.clearml import job as clearml
from muster.formats.deploy.names import manifest
from muster.formats.kueue import names
from muster.formats.kueue.workload import Workload
from muster.formats.objects import Json, Object
from muster.formats.volcano.command import Command
from muster.formats.volcano.queue import Queue

API_VERSION = "admissionregistration.k8s.io/v1"


def manifests() -> list[Json]:
    return [*_jobs(), *_workloads(), *_commands(), *_clearml_jobs()]


def _jobs() -> list[Json]:
    queue, undo = f"metadata.?labels[?'{names.QUEUE}']", f"metadata.?annotations[?'{batch.UNDO}']"
    waited = "oldObject.spec.suspend"
    no_larger = " && ".join(
        f"object.spec.?{size}.orValue(0) <= oldObject.spec.?{size}.orValue(0)"
        for size in ("parallelism", "completions")
    )
    return _policy(
        batch.Job,
        ["UPDATE"],
        concerns=f"oldObject.{queue}.orValue('') != ''",
        exempt=_may("patch", Workload, "status"),
        rules={
            f"!{waited} || object.spec.suspend": (
                "a queued Job is started by muster; `muster why` says what it waits for"
            ),
            f"object.{queue}.orValue('') != ''": (
                "a Job cannot leave the queues; name another queue, or delete it"
            ),
            f"{waited} || {_same(queue)}": (
                "an admitted Job cannot change its queue; `muster hold` it first"
            ),
            f"{waited} || {no_larger}": "an admitted Job cannot grow; `muster hold` it first",
            _same(undo): f"the annotation {batch.UNDO} is muster's; leave it as it is",
        },
    )


def _workloads() -> list[Json]:
    ownerless = " && ".join(
        f"({each} == null || !has({each}.metadata.ownerReferences)"
        f" && !{each}.metadata.?labels[?'{names.JOB_UID}'].hasValue())"
        for each in ("object", "oldObject")
    )
    kept = ("labels", "annotations", "finalizers", "ownerReferences")
    only_active = [
        "oldObject != null",
        *(_same(f"metadata.?{field}") for field in kept),
        *(
            f"{each}.spec.all(field, field == 'active' || {_same('spec[?field]')})"
            for each in ("object", "oldObject")
        ),
    ]
    return _policy(
        Workload,
        ["CREATE", "UPDATE"],
        exempt=f"{_may('patch', Workload, 'status')} || {ownerless} && {_may('create', Workload)}",
        rules={
            " && ".join(only_active): (
                "a Workload is muster's record of a job, and you may set only its spec.active;"
                " edit the job instead"
            )
        },
    )


def _commands() -> list[Json]:
    """A Command lives in a namespace, and can open or close a Queue of the whole cluster."""
    return _policy(
        Command,
        ["CREATE", "UPDATE"],
        exempt=_may("update", Queue),
        rules={
            f"object.?target.?kind.orValue('') != '{Queue.KIND}'": (
                "only those who may edit a Queue may send it a Command; ask a batch admin"
            )
        },
    )


def _clearml_jobs() -> list[Json]:
    """The bridge acts on the task that a Job names, with muster's own keys."""
    task = f"metadata.?labels[?'{clearml.TASK}']"
    record = [task, *(f"metadata.?annotations[?'{name}']" for name in clearml.RECORD)]
    guarded = f"'{clearml.FINALIZER}' in {{}}.metadata.?finalizers.orValue([])"
    kept = f"({guarded.format('object')}) == ({guarded.format('oldObject')})"
    return _policy(
        batch.Job,
        ["CREATE", "UPDATE"],
        name="muster-clearml-jobs",
        concerns=f"(object.{task}.hasValue() || oldObject != null && oldObject.{task}.hasValue())",
        exempt=_may("patch", Workload, "status"),
        rules={
            "oldObject != null": (
                f"only muster makes a Job labelled {clearml.TASK}; enqueue the task in ClearML"
            ),
            f"oldObject == null || {' && '.join([*map(_same, record), kept])}": (
                "muster's labels, annotations and finalizer on a ClearML task's Job are its record;"
                " leave them as they are"
            ),
        },
    )


def _same(field: str) -> str:
    return f"object.{field} == oldObject.{field}"


def _may(verb: str, kind: type[Object], part: str = "") -> str:
    check = f"authorizer.group('{kind.group()}').resource('{kind.PLURAL}')"
    check += f".subresource('{part}')" if part else ""
    check += ".namespace(request.namespace)" if kind.NAMESPACED else ""
    return f"{check}.check('{verb}').allowed()"


def _policy(
    kind: type[Object],
    operations: list[str],
    *,
    name: str = "",
    concerns: str = "",
    exempt: str,
    rules: dict[str, str],
) -> list[Json]:
    """A policy and its binding. `rules` gives the message for each expression that must hold."""
    name = name or f"muster-{kind.PLURAL}"
    resources = {"apiGroups": [kind.group()], "apiVersions": ["*"], "resources": [kind.PLURAL]}
    applies = f"{concerns} && !({exempt})" if concerns else f"!({exempt})"
    policy = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": [resources | {"operations": operations}]},
        "matchConditions": [{"name": "by-a-user", "expression": applies}],
        "validations": [
            {"expression": rule, "message": message, "reason": "Forbidden"}
            for rule, message in rules.items()
        ],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    return [
        manifest(API_VERSION, "ValidatingAdmissionPolicy", name, spec=policy),
        manifest(API_VERSION, "ValidatingAdmissionPolicyBinding", name, spec=binding),
    ]
