"""Labels and annotations that speak to muster, or to what it replaces, from the wrong place."""

import difflib
from collections.abc import Iterator

from muster import keys
from muster.api.k8s.meta import Json, Object
from muster.api.kueue import constants as kueue
from muster.api.kueue.queues import ClusterQueue, ResourceFlavor
from muster.api.kueue.workload import Workload
from muster.cli.check.findings import Diagnostic
from muster.integrations.interface import GenericJob
from muster.integrations.registry import INTEGRATIONS
from muster.integrations.volcano.queue import Queue

_JOBS, _QUEUES = (GenericJob, Workload), (ClusterQueue, Queue)
# What users write: whether it is a label or an annotation, and on which kinds.
_HOMES: dict[str, tuple[str, tuple[type[Object], ...]]] = {
    kueue.QUEUE: ("label", (GenericJob,)),
    kueue.PRIORITY_CLASS: ("label", (GenericJob,)),
    kueue.TIME_LIMIT: ("label", (GenericJob,)),
    kueue.GATED_BY: ("annotation", _JOBS),
    keys.ESTIMATE: ("annotation", _JOBS),
    keys.LAST_CHECKPOINT: ("annotation", _JOBS),
    keys.RESERVE_AFTER: ("annotation", _QUEUES),
    keys.MIN_RUN_TIME: ("annotation", _QUEUES),
    keys.AUTOSCALED: ("annotation", (ResourceFlavor, Queue)),
    **{key: ("annotation", (*each.jobs,)) for each in INTEGRATIONS for key in each.annotations},
}
_THEIRS = (f"{kueue.GROUP}/", "volcano.sh/", "scheduling.k8s.io/group-name")


def misplaced(stored: Object) -> Iterator[Diagnostic]:
    """Of an object of one of muster's kinds."""
    meta = stored.metadata
    for sort, found in (("label", meta.labels), ("annotation", meta.annotations)):
        for key in found:
            if remedy := _remedy(stored, sort, key):
                text = f"muster does not act on the {sort} {key}; {remedy}"
                yield Diagnostic("warning", text, ("metadata", f"{sort}s", key))
    if isinstance(stored, GenericJob):
        for pod_set in stored.pod_sets():
            inner = pod_set.template.metadata
            for key in sorted(_HOMES.keys() & {*inner.labels, *inner.annotations}):
                if key not in meta.labels | meta.annotations:
                    text = f"muster does not act on {key} in a pod template; put it on the job"
                    yield Diagnostic("warning", text)


def on_unsupported_kind(body: Json) -> Iterator[Diagnostic]:
    """Of an object of any other kind."""
    for sort in ("label", "annotation"):
        for key in body["metadata"].get(f"{sort}s") or ():
            if key in _HOMES or any(prefix in key for prefix in _THEIRS):
                text = f"muster does not act on the {sort} {key}: it queues no {body['kind']}"
                yield Diagnostic("warning", text, ("metadata", f"{sort}s", key))


def _remedy(stored: Object, sort: str, key: str) -> str:
    if key not in _HOMES:
        # Muster writes many keys of its own, so only a near miss is known for a mistake.
        near = difflib.get_close_matches(key, _HOMES, n=1, cutoff=0.9)
        is_on_a_queue = not isinstance(stored, (*_JOBS, Queue))
        if near and not (key.startswith(_THEIRS) and isinstance(stored, GenericJob)):
            return f"did you mean {near[0]}?"
        return "remove it" if is_on_a_queue and key.startswith(_THEIRS) else ""
    proper, kinds = _HOMES[key]
    if not isinstance(stored, kinds):
        return f"it means nothing on a {stored.KIND}"
    return "" if sort == proper else f"move it to metadata.{proper}s"
