"""The admission policy that keeps users from creating or altering the Job of a ClearML task."""

from muster import keys
from muster.api.installation.policies import on, policy, unchanged
from muster.api.k8s.meta import Json
from muster.api.kueue.expressions import IS_ADMIN
from muster.integrations.batch import job as batch
from muster.integrations.clearml import job as clearml


def policies() -> list[Json]:
    """The bridge uses muster's keys on the task that a Job names, so users may not name one."""
    task = f"metadata.?labels[?'{keys.CLEARML_TASK}']"
    annotations = (f"metadata.?annotations[?'{name}']" for name in clearml.PROTECTED_ANNOTATIONS)
    protected = [task, *annotations]
    has_finalizer = f"'{keys.CLEARML_FINALIZER}' in {{}}.metadata.?finalizers.orValue([])"
    kept = f"({has_finalizer.format('object')}) == ({has_finalizer.format('oldObject')})"
    is_a_task = f"object.{task}.hasValue() || oldObject != null && oldObject.{task}.hasValue()"
    return policy(
        "muster-clearml-jobs",
        on([batch.Job], "CREATE", "UPDATE"),
        f"({is_a_task}) && !{IS_ADMIN}",
        {
            "oldObject != null": (
                f"only muster makes a Job labelled {keys.CLEARML_TASK}; enqueue the task in ClearML"
            ),
            f"oldObject == null || {' && '.join([*map(unchanged, protected), kept])}": (
                "muster's labels, annotations and finalizer on a ClearML task's Job are its record;"
                " leave them as they are"
            ),
        },
    )
