"""The webhook that suspends a new job, and keeps what muster has set when it is applied again."""

from collections.abc import Iterator

from muster import keys
from muster.api.installation.policies import on
from muster.api.k8s.admission_review import OPTIONAL, Mutation, Request, add
from muster.api.k8s.meta import Json, Meta
from muster.api.kueue import constants as kueue
from muster.api.kueue import grants
from muster.api.kueue.expressions import IS_ADMIN, is_labelled, names_a_queue, queue_label
from muster.integrations.integration import NamespaceQueues, Webhook
from muster.integrations.interface import GenericJob
from muster.integrations.suspended import expressions as cel
from muster.integrations.suspended import ownership
from muster.integrations.suspended.job import SuspendedJob


def webhooks(*kinds: type[SuspendedJob]) -> list[Webhook]:
    return [
        each
        for kind in kinds
        for each in (
            Webhook(f"/{kind.PLURAL}", _registrations(kind), kind, _mutate, chooses_queue=True),
            ownership.webhook(f"/{kind.PLURAL}/ownership", kind),
        )
    ]


def _registrations(kind: type[SuspendedJob]) -> list[Json]:
    """While muster is down, the policies refuse what this would have put right."""
    opts_out = f"{queue_label('object')} == optional.of('') && {IS_ADMIN}"
    in_system = f"request.namespace == '{grants.SYSTEM_NAMESPACE}' && !({is_labelled('object')})"
    is_queued = f"{names_a_queue('oldObject')} || {cel.was_started('oldObject')}"
    is_edited = f"!({cel.BY_MUSTER}) && ({is_queued})"
    needed = f"oldObject == null ? !({in_system} || {opts_out}) : {is_edited}"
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
        named = name_queue(request.object, queues)
        return Mutation([] if named is None else [*named, add("/spec/suspend", True)])
    return at_update(request.old_object, request.object)


def name_queue(job: GenericJob, queues: NamespaceQueues) -> list[Json] | None:
    """The changes that give a new job its namespace's default queue. None if it has no queue."""
    meta = job.metadata
    if job.queue_label() if queues.volcano_runs else job.queue_name():
        return []
    default = grants.default_local_queue(queues.local_queues)
    if default and (is_confined(queues) or _stands_alone(meta)):
        return [add("/metadata/labels", meta.labels | {kueue.QUEUE: default})]
    if queues.volcano_queue and not queues.volcano_runs:
        named = {grants.VOLCANO_QUEUE_ANNOTATION: queues.volcano_queue}
        return [add("/metadata/annotations", meta.annotations | named)]
    return None


def is_confined(queues: NamespaceQueues) -> bool:
    return any(map(grants.is_exclusive, queues.local_queues))


def _stands_alone(meta: Meta) -> bool:
    """Whether the job is not part of a larger one, and has not opted out by an empty label."""
    owner = meta.controller
    return kueue.QUEUE not in meta.labels and (
        owner is None or owner.kind in ("CronJob", "RayCronJob")
    )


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
