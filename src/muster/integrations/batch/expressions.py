"""CEL about a batch Job, for its webhooks' conditions and its admission policies."""

from muster import keys
from muster.api.kueue.expressions import is_labelled
from muster.integrations.batch import job as batch


def was_started(job: str) -> str:
    return f"{job}.metadata.?annotations[?'{keys.UNDO}'].hasValue()"


IS_OURS = f"object.spec.?managedBy.orValue('{batch.JOB_CONTROLLER}') == '{batch.JOB_CONTROLLER}'"
IS_QUEUED = f"({is_labelled('oldObject')} || {was_started('oldObject')})"
REPLACES_SOONER = (
    f"{IS_QUEUED} && oldObject.spec.?podReplacementPolicy.orValue('') == '{batch.REPLACE_WHEN}'"
    f" && object.spec.?podReplacementPolicy.orValue('') != '{batch.REPLACE_WHEN}'"
)
