"""The annotations with which a Job speaks to Volcano's scheduler."""

from collections.abc import Iterator

from muster.api.k8s.meta import Meta
from muster.api.k8s.pod import TemplateMeta
from muster.integrations.volcano.job.tasks import PREFIX, Roster

PREEMPTABLE = f"{PREFIX}preemptable"
_DEADLINE = "sla-waiting-time"  # the only one without the prefix
_FALSE = ("false", "f", "0")


def preemptable(roster: Roster) -> bool:
    """A gang goes whole, so one task's refusal holds for all."""
    said = ((meta.labels | meta.annotations).get(PREEMPTABLE, "") for meta in _speakers(roster))
    return not any(value.lower() in _FALSE for value in said)


def idle_hints(roster: Roster) -> list[str]:
    keys = {key for meta in _speakers(roster) for key in meta.annotations} - {PREEMPTABLE}
    return sorted(key for key in keys if key.startswith(PREFIX) or key == _DEADLINE)


def _speakers(roster: Roster) -> Iterator[Meta | TemplateMeta]:
    yield roster.meta
    yield from (task.template.metadata for task in roster.tasks)
