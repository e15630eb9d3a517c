"""CEL about a batch Job, for its webhooks' conditions and its admission policies."""

from muster.api.kueue.expressions import is_labelled
from muster.api.kueue.grants import VOLCANO_QUEUE_ANNOTATION
from muster.integrations.batch import job as batch
from muster.integrations.suspended import parts
from muster.integrations.suspended.expressions import was_started


def is_part(job: str) -> str:
    return parts.is_part_cel(job, f"[{job}.spec.template]")


def is_annotated(job: str) -> str:
    """Whether the Job or its template names a Volcano Queue."""
    return " || ".join(
        f"{job}.{meta}.?annotations[?'{VOLCANO_QUEUE_ANNOTATION}'].orValue('') != ''"
        for meta in ("metadata", "spec.template.?metadata")
    )


IS_OURS = f"object.spec.?managedBy.orValue('{batch.JOB_CONTROLLER}') == '{batch.JOB_CONTROLLER}'"
IS_QUEUED = f"({is_labelled('oldObject')} || {was_started('oldObject')})"
# The API server fills this in only after admission, so it is missing from a PUT of a manifest.
IS_REPLACED = "!has(object.metadata.creationTimestamp) || object.metadata.creationTimestamp == null"
REPLACES_SOONER = (
    f"{IS_QUEUED} && oldObject.spec.?podReplacementPolicy.orValue('') == '{batch.REPLACE_WHEN}'"
    f" && object.spec.?podReplacementPolicy.orValue('') != '{batch.REPLACE_WHEN}'"
)
