"""Admission policies that refuse the edits by which a suspended job could bypass its queue."""

from muster import keys
from muster.api.installation.policies import on, policy, unchanged
from muster.api.k8s.meta import Json, Object
from muster.api.kueue.expressions import IS_ADMIN, is_labelled, queue_label
from muster.api.kueue.grants import VOLCANO_QUEUE_ANNOTATION
from muster.integrations.suspended import expressions as cel
from muster.integrations.suspended import parts
from muster.integrations.suspended.job import SuspendedJob


def policies(*kinds: type[SuspendedJob]) -> list[Json]:
    return [each for kind in kinds for each in (*_new(kind), *_edits(kind))]


def _new(kind: type[SuspendedJob]) -> list[Json]:
    applies = f"{cel.is_ours(kind)} && {is_labelled('object')} && !{cel.is_part(kind, 'object')}"
    return new_job_policy(f"muster-new-{kind.PLURAL}", kind, applies)


def _edits(kind: type[SuspendedJob]) -> list[Json]:
    is_queued = f"({is_labelled('oldObject')} || {cel.was_started('oldObject')})"
    is_ours = f"({cel.is_ours(kind, 'oldObject')} || {cel.is_ours(kind)})"
    stays_part = f"{cel.is_part(kind, 'oldObject')} && {cel.is_part(kind, 'object')}"
    if kind.TEMPLATES:
        # Its pods wait at the gate, so muster can answer any other edit before it has an effect.
        own = f"{parts.job_label('t')} == optional.of(object.metadata.uid)"
        is_safe = f"{cel.templates(kind, 'object')}.all(t, {parts.has_our_gate('t')} && {own})"
        is_safe = f"{is_safe} || {unchanged('spec')}"
    else:
        is_safe = unchanged("spec")
    return policy(
        f"muster-{kind.PLURAL}",
        on([kind], "UPDATE"),
        f"{is_ours} && {is_queued} && !({stays_part}) && !{IS_ADMIN}",
        queue_rules(kind)
        | {
            cel.is_ours(kind): (
                f"this edit would take a {kind.KIND} out of the queues; submit another instead"
            ),
            f"{cel.is_suspended('object')} || {is_safe}": (
                f"this edit would let an admitted {kind.KIND} run pods without quota; `muster hold`"
                " it first"
            ),
        },
    )


def new_job_policy(name: str, kind: type[Object], applies: str) -> list[Json]:
    """Policies run after all webhooks, so this holds whatever another webhook did to the job."""
    message = f"a queued {kind.KIND} is started by muster; submit it with spec.suspend: true"
    is_running = f"{applies} && !{cel.is_suspended('object')} && !{IS_ADMIN}"
    return policy(name, on([kind], "CREATE"), is_running, {"false": message})


def queue_rules(kind: type[Object]) -> dict[str, str]:
    """For the update of a queued job: it starts, leaves and changes its queue only by muster."""
    was_suspended, name = cel.is_suspended("oldObject"), kind.KIND
    same_queue = f"{queue_label('object')} == {queue_label('oldObject')}"
    same_annotation = unchanged(f"metadata.?annotations[?'{VOLCANO_QUEUE_ANNOTATION}']")
    return {
        f"!{was_suspended} || {cel.is_suspended('object')}": (
            f"a queued {name} is started by muster; `muster why` says what it waits for"
        ),
        f"{is_labelled('object')} || !({is_labelled('oldObject')})": (
            f"a {name} cannot leave the queues; name another queue, or delete it"
        ),
        f"{was_suspended} || {same_queue} && {same_annotation}": (
            f"an admitted {name} cannot change its queue; `muster hold` it first"
        ),
        unchanged(f"metadata.?annotations[?'{keys.UNDO}']"): (
            f"the annotation {keys.UNDO} is muster's; leave it as it is"
        ),
    }
