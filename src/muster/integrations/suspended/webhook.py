"""The webhook that suspends a new job, and keeps what muster has set when it is applied again."""

from collections.abc import Iterator

from muster import keys
from muster.api.installation.policies import on
from muster.api.k8s.admission_review import OPTIONAL, Mutation, Request, add
from muster.api.k8s.meta import Json, Meta
from muster.api.kueue import constants as kueue
from muster.api.kueue import grants
from muster.api.kueue.expressions import IS_ADMIN, is_labelled, queue_label
from muster.integrations.integration import NamespaceQueues, Webhook
from muster.integrations.interface import GenericJob
from muster.integrations.suspended import expressions as cel
from muster.integrations.suspended.job import SuspendedJob

FIELD_MANAGER = "muster"  # marks the controller's own writes
BY_MUSTER = f"request.options.?fieldManager.orValue('') == '{FIELD_MANAGER}'"


def webhooks(*kinds: type[SuspendedJob]) -> list[Webhook]:
    return [
        Webhook(f"/{kind.PLURAL}", _registrations(kind), kind, _mutate, chooses_queue=True)
        for kind in kinds
    ]


def _registrations(kind: type[SuspendedJob]) -> list[Json]:
    """While muster is down, the policies refuse what this would have put right."""
    opts_out = f"{queue_label('object')} == optional.of('') && {IS_ADMIN}"
    in_system = f"request.namespace == '{grants.SYSTEM_NAMESPACE}' && !({is_labelled('object')})"
    is_queued = f"{cel.names_a_queue('oldObject')} || {cel.was_started('oldObject')}"
    needed = f"oldObject == null ? !({in_system} || {opts_out}) : !({BY_MUSTER}) && ({is_queued})"
    conditions = {
        "queued-by-muster": f"{cel.is_ours(kind)} && !{cel.is_part(kind, 'object')}",
        "needs-muster": needed,
    }
    registration = {
        "name": f"suspend.{kind.PLURAL}.muster.local",
        "rules": on([kind], "CREATE", "UPDATE"),
        "matchConditions": [{"name": n, "expression": e} for n, e in conditions.items()],
        "reinvocationPolicy": "IfNeeded",
    }
    return [registration | OPTIONAL]


def _mutate(request: Request[SuspendedJob], queues: NamespaceQueues) -> Mutation:
    if request.old_object is None:
        return Mutation(list(enqueue(request.object, queues)))
    return at_update(request.old_object, request.object)


def enqueue(job: GenericJob, queues: NamespaceQueues) -> Iterator[Json]:
    """Give a new job its namespace's default queue if it names none, and suspend it if queued."""
    local_queues, volcano_queue = queues.local_queues, queues.volcano_queue
    labels = job.metadata.labels
    confined = any(map(grants.is_exclusive, local_queues))
    if not (labels.get(kueue.QUEUE) if queues.volcano_runs else job.queue_name()):
        default = grants.default_local_queue(local_queues)
        if default and (confined or _stands_alone(job.metadata)):
            yield add("/metadata/labels", labels | {kueue.QUEUE: default})
        elif volcano_queue and not queues.volcano_runs:
            named = {grants.VOLCANO_QUEUE_ANNOTATION: volcano_queue}
            yield add("/metadata/annotations", job.metadata.annotations | named)
        elif not confined:
            return
    yield add("/spec/suspend", True)


def _stands_alone(meta: Meta) -> bool:
    """Whether the job is not part of a larger one, and has not opted out by an empty label."""
    owner = meta.controller
    return kueue.QUEUE not in meta.labels and (owner is None or owner.kind == "CronJob")


def at_update(old: SuspendedJob, new: SuspendedJob) -> Mutation:
    """A manifest has neither the marks on its templates nor muster's `spec.suspend`."""
    labels, warnings = old.added_labels(), []
    spec = new.spec if labels is None else new.marked(labels)
    if new.is_suspended != old.is_suspended and (labels or old.is_suspended):
        spec = spec | {"suspend": old.is_suspended}
        if "suspend" in new.spec:
            warnings.append(kept_as_it_is(old.KIND, suspended=old.is_suspended))
    changes = [add("/spec", spec)] if spec != new.spec else []
    if new.metadata.creation_timestamp is None:  # only a PUT of a manifest lacks it
        changes += kept_metadata(old, new)
    return Mutation(changes, warnings)


def kept_as_it_is(kind: str, *, suspended: bool) -> str:
    if suspended:
        return f"this {kind} waits in a queue, and was not started; `muster why` says what for"
    return f"this {kind} runs in a queue, and was not suspended; `muster hold` stops it"


def kept_metadata(old: GenericJob, new: GenericJob) -> Iterator[Json]:
    """A manifest lacks `muster/undo`, and the default queue that its job was given."""
    before, after, annotations = old.metadata, new.metadata, [keys.UNDO]
    if not new.queue_name():
        yield from keep("/metadata/labels", before.labels, after.labels, kueue.QUEUE)
        annotations.append(grants.VOLCANO_QUEUE_ANNOTATION)
    yield from keep("/metadata/annotations", before.annotations, after.annotations, *annotations)


def keep(path: str, stored: dict[str, str], given: dict[str, str], *names: str) -> Iterator[Json]:
    kept = {**given, **{name: stored[name] for name in names if name in stored}}
    if kept != given:
        yield add(path, kept)
