"""The annotations on a Volcano Job that are hints for Volcano's scheduler."""

from collections.abc import Iterable, Iterator

from muster.api.k8s.meta import Meta
from muster.api.k8s.pod import TemplateMeta
from muster.api.network_topology import MODE, TIER
from muster.integrations.volcano.job.tasks import PREFIX, Tasks

PREEMPTABLE = f"{PREFIX}preemptable"
# By these a Job says what made it.
CREATED_BY_FLOW, CREATED_BY_TEMPLATE = f"{PREFIX}createdByJobFlow", f"{PREFIX}createdByJobTemplate"
SCHEDULED_AT = f"{PREFIX}cronjob-scheduled-timestamp"
_UNDERSTOOD = {PREEMPTABLE, CREATED_BY_FLOW, CREATED_BY_TEMPLATE, SCHEDULED_AT, MODE, TIER}
_DEADLINE = "sla-waiting-time"  # the only one without the prefix
_FALSE = ("false", "f", "0")


def preemptable(tasks: Tasks) -> bool:
    """A gang is preempted as a whole, so it is not preemptable if any one task says so."""
    return all_preemptable(_all_metadata(tasks))


def all_preemptable(metas: Iterable[Meta | TemplateMeta]) -> bool:
    values = ((meta.labels | meta.annotations).get(PREEMPTABLE, "") for meta in metas)
    return not any(value.lower() in _FALSE for value in values)


def ignored_annotations(tasks: Tasks) -> list[str]:
    keys = {key for meta in _all_metadata(tasks) for key in meta.annotations} - _UNDERSTOOD
    return sorted(key for key in keys if key.startswith(PREFIX) or key == _DEADLINE)


def _all_metadata(tasks: Tasks) -> Iterator[Meta | TemplateMeta]:
    yield tasks.meta
    yield from (task.template.metadata for task in tasks.tasks)
