"""The edits by which a user could take quota, refused by the API server itself.

So they are refused while muster is down too. Whoever may write a Workload's status can admit
anything anyway, and is exempt: the controller under any account, and an admin.

The kinds whose pods muster makes need no rule. No edit gives them a pod that was not admitted.
"""

from collections.abc import Iterable

from muster.api.installation import by_group, manifest
from muster.api.k8s.expressions import (
    IS_ADMIN,
    IS_OURS,
    IS_QUEUED,
    REPLACES_SOONER,
    is_labelled,
    may,
    queue_label,
)
from muster.api.k8s.meta import Json, Object
from muster.api.kueue import constants as kueue
from muster.api.kueue.grants import EXCLUSIVE, SYSTEM_NAMESPACE, VOLCANO_QUEUE
from muster.api.kueue.queues import LocalQueue
from muster.api.kueue.workload import Workload
from muster.core.model.queues import DEFAULT
from muster.integrations.batch import job as batch
from muster.integrations.clearml import job as clearml
from muster.integrations.volcano.command import Command
from muster.integrations.volcano.queue import Queue

API_VERSION = "admissionregistration.k8s.io/v1"


_NO_LARGER = " && ".join(
    f"object.spec.?{size}.orValue(0) <= oldObject.spec.?{size}.orValue(0)"
    for size in ("parallelism", "completions")
)


def manifests() -> list[Json]:
    return [
        *_new_jobs(),
        *_jobs(),
        *_beside_local_queues(),
        *_beside_a_volcano_queue(),
        *_workloads(),
        *_commands(),
        *_clearml_jobs(),
    ]


def _new_jobs() -> list[Json]:
    """Policies come after every webhook, so this holds whatever those have made of the Job."""
    return policy(
        "muster-new-jobs",
        on([batch.Job], "CREATE"),
        f"{is_labelled('object')} && {IS_OURS} && !object.spec.suspend && !{IS_ADMIN}",
        {"false": "a queued Job is started by muster; submit it with spec.suspend: true"},
    )


def _jobs() -> list[Json]:
    waited, undo = "oldObject.spec.suspend", f"metadata.?annotations[?'{batch.UNDO}']"
    same_queue = f"{queue_label('object')} == {queue_label('oldObject')}"
    same_annotation = _same(f"metadata.?annotations[?'{VOLCANO_QUEUE}']")
    return policy(
        "muster-jobs",
        on([batch.Job], "UPDATE"),
        f"{IS_QUEUED} && {IS_OURS} && !{IS_ADMIN}",
        {
            f"!{waited} || object.spec.suspend": (
                "a queued Job is started by muster; `muster why` says what it waits for"
            ),
            f"{is_labelled('object')} || !({is_labelled('oldObject')})": (
                "a Job cannot leave the queues; name another queue, or delete it"
            ),
            f"{waited} || {same_queue} && {same_annotation}": (
                "an admitted Job cannot change its queue; `muster hold` it first"
            ),
            f"{waited} || {_NO_LARGER}": "an admitted Job cannot grow; `muster hold` it first",
            f"!({REPLACES_SOONER})": (
                "a queued Job's pods would overlap; leave its spec.podReplacementPolicy as it is"
            ),
            _same(undo): f"the annotation {batch.UNDO} is muster's; leave it as it is",
        },
    )


def _beside_local_queues() -> list[Json]:
    """It is judged once for each LocalQueue of the Job's namespace, and not at all without one."""
    return _unlabelled_jobs(
        "muster-unlabelled-jobs",
        LocalQueue,
        {"selector": {}},
        f"params.metadata.?annotations[?'{EXCLUSIVE}'].orValue('').lowerAscii() == 'false'",
        "this namespace has a LocalQueue, so its Jobs are queued; give this one the label"
        f" {kueue.QUEUE}, with a name that `muster queues` lists",
    )


def _beside_a_volcano_queue() -> list[Json]:
    """Only muster gives a Queue conditions, so this leaves a cluster that has Volcano alone."""
    return _unlabelled_jobs(
        "muster-unannotated-jobs",
        Queue,
        {"name": DEFAULT},
        f"!has(namespaceObject.metadata.annotations)"
        f" || namespaceObject.metadata.annotations[?'{VOLCANO_QUEUE}'].orValue('') == ''"
        " || !params.?status.?conditions.hasValue()",
        "this namespace has a Volcano Queue, so its Jobs are queued; submit this one with"
        f" spec.suspend: true and the annotation {VOLCANO_QUEUE}",
    )


def _unlabelled_jobs(
    name: str, params: type[Object], which: Json, is_open: str, message: str
) -> list[Json]:
    """Unless `is_open` holds, no Job gets a pod but through a queue."""
    annotated = " || ".join(
        f"{each}.?annotations[?'{VOLCANO_QUEUE}'].orValue('') != ''"
        for each in ("object.metadata", "object.spec.template.?metadata")
    )
    no_more_pods = f"object.spec.suspend || !oldObject.spec.suspend && {_NO_LARGER}"
    harmless = f"oldObject == null ? object.spec.suspend && ({annotated}) : {no_more_pods}"
    rule, binding = policy(
        name,
        on([batch.Job], "CREATE", "UPDATE"),
        f"request.namespace != '{SYSTEM_NAMESPACE}' && {IS_OURS}"
        f" && !({is_labelled('object')} && (oldObject == null || {is_labelled('oldObject')}))"
        f" && !{IS_ADMIN}",
        {f"{is_open} || ({harmless})": message},
    )
    # It fails only while the API server does not know this kind, which must not stop every Job.
    kind = {"apiVersion": params.API_VERSION, "kind": params.KIND}
    rule["spec"] |= {"paramKind": kind, "failurePolicy": "Ignore"}
    binding["spec"]["paramRef"] = which | {"parameterNotFoundAction": "Allow"}
    return [rule, binding]


def _workloads() -> list[Json]:
    ownerless = " && ".join(
        f"({each} == null || !has({each}.metadata.ownerReferences)"
        f" && !{each}.metadata.?labels[?'{kueue.JOB_UID}'].hasValue())"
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
    return policy(
        "muster-workloads",
        on([Workload], "CREATE", "UPDATE"),
        f"!({IS_ADMIN} || {ownerless} && {may('create', Workload)})",
        {
            " && ".join(only_active): (
                "a Workload is muster's record of a job, and you may set only its spec.active;"
                " edit the job instead"
            )
        },
    )


def _commands() -> list[Json]:
    """A Command lives in a namespace, and can open or close a Queue of the whole cluster."""
    return policy(
        "muster-commands",
        on([Command], "CREATE", "UPDATE"),
        f"!{may('update', Queue)}",
        {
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
    is_a_task = f"object.{task}.hasValue() || oldObject != null && oldObject.{task}.hasValue()"
    return policy(
        "muster-clearml-jobs",
        on([batch.Job], "CREATE", "UPDATE"),
        f"({is_a_task}) && !{IS_ADMIN}",
        {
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


def on(kinds: Iterable[type[Object] | str], *operations: str) -> list[Json]:
    return [
        {
            "apiGroups": [group],
            "apiVersions": ["*"],
            "resources": plurals,
            "operations": [*operations],
        }
        for group, plurals in by_group(kinds).items()
    ]


def policy(name: str, resources: list[Json], applies: str, rules: dict[str, str]) -> list[Json]:
    """A policy and its binding. `rules` gives the message for each expression that must hold."""
    spec = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": resources},
        "matchConditions": [{"name": "applies", "expression": applies}],
        "validations": [
            {"expression": rule, "message": message, "reason": "Forbidden"}
            for rule, message in rules.items()
        ],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    return [
        manifest(API_VERSION, "ValidatingAdmissionPolicy", name, spec=spec),
        manifest(API_VERSION, "ValidatingAdmissionPolicyBinding", name, spec=binding),
    ]
