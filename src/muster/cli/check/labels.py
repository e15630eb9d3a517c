"""Labels and annotations that have no effect: misplaced, misspelled or unsupported."""

import difflib
from collections.abc import Iterator

from muster import keys
from muster.api.k8s.meta import Json, Object
from muster.api.kueue import constants as kueue
from muster.api.kueue.grants import VOLCANO_QUEUE_ANNOTATION
from muster.api.kueue.queues import ClusterQueue, ResourceFlavor
from muster.api.kueue.workload import Workload
from muster.api.network_topology import MODE, TIER
from muster.cli.check.findings import Diagnostic
from muster.integrations.interface import GenericJob
from muster.integrations.registry import INTEGRATIONS
from muster.integrations.scheduler_groups.volcano import GROUP_NAME, MIN_MEMBER
from muster.integrations.volcano.flows.job_flow import JobFlow
from muster.integrations.volcano.flows.job_template import PASSED_ON, JobTemplate
from muster.integrations.volcano.queue import Queue


def _jobs_with(annotation: str) -> tuple[type[Object], ...]:
    return tuple(
        job for each in INTEGRATIONS if annotation in each.annotations for job in each.jobs
    )


_JOBS, _QUEUES = (GenericJob, Workload), (ClusterQueue, Queue)
# The keys that users write: whether each is a label or an annotation, and on which kinds.
_KNOWN_KEYS: dict[str, tuple[str, tuple[type[Object], ...]]] = {
    **dict.fromkeys(PASSED_ON, ("label", (GenericJob, JobFlow, JobTemplate))),
    kueue.GATED_BY: ("annotation", _JOBS),
    kueue.ELASTIC: ("annotation", (GenericJob,)),
    keys.WITHIN: ("annotation", (GenericJob,)),
    keys.PREFER_WITHIN: ("annotation", (GenericJob,)),
    keys.ESTIMATE: ("annotation", _JOBS),
    keys.LAST_CHECKPOINT: ("annotation", _JOBS),
    keys.RESERVE_AFTER: ("annotation", _QUEUES),
    keys.MIN_RUN_TIME: ("annotation", _QUEUES),
    keys.AUTOSCALED: ("annotation", (ResourceFlavor, Queue)),
    **{key: ("annotation", _jobs_with(key)) for each in INTEGRATIONS for key in each.annotations},
}
_INCUMBENT_PREFIXES = (f"{kueue.GROUP}/", "volcano.sh/", "scheduling.k8s.io/group-name")
_FOR_VOLCANOS_PODS = (GROUP_NAME, MIN_MEMBER, VOLCANO_QUEUE_ANNOTATION, MODE, TIER)


def misplaced(stored: Object) -> Iterator[Diagnostic]:
    """For an object of a kind that muster serves."""
    meta = stored.metadata
    for key_type, found in (("label", meta.labels), ("annotation", meta.annotations)):
        for key in found:
            if remedy := _remedy(stored, key_type, key):
                text = f"muster does not act on the {key_type} {key}; {remedy}"
                yield Diagnostic("warning", text, ("metadata", f"{key_type}s", key))
    if isinstance(stored, GenericJob):
        for pod_set in stored.pod_sets():
            inner = pod_set.template.metadata
            for key in sorted(_KNOWN_KEYS.keys() & {*inner.labels, *inner.annotations}):
                if key not in meta.labels | meta.annotations:
                    text = f"muster does not act on {key} in a pod template; put it on the job"
                    yield Diagnostic("warning", text)


def on_unsupported_kind(body: Json) -> Iterator[Diagnostic]:
    """For an object of any other kind, such as a DaemonSet with a queue's label."""
    return _without_effect(body, f"it queues no {body['kind']}")


def on_unqueued(body: Json) -> Iterator[Diagnostic]:
    return _without_effect(body, f"this {body['kind']} names no queue in the label {kueue.QUEUE}")


def _without_effect(body: Json, why: str) -> Iterator[Diagnostic]:
    for key_type in ("label", "annotation"):
        for key in body["metadata"].get(f"{key_type}s") or ():
            if body["apiVersion"] in ("v1", "apps/v1") and key in _FOR_VOLCANOS_PODS:
                continue
            if key in _KNOWN_KEYS or any(prefix in key for prefix in _INCUMBENT_PREFIXES):
                text = f"muster does not act on the {key_type} {key}: {why}{_hint(key_type, key)}"
                yield Diagnostic("warning", text, ("metadata", f"{key_type}s", key))


def _hint(key_type: str, key: str) -> str:
    """For a key that was meant to be the queue's label."""
    if key == kueue.QUEUE:
        return "; move it to metadata.labels" * (key_type != "label")
    is_near = difflib.get_close_matches(key, [kueue.QUEUE], cutoff=0.9)
    return f"; did you mean {kueue.QUEUE}?" if is_near else ""


def _remedy(stored: Object, key_type: str, key: str) -> str:
    if key not in _KNOWN_KEYS:
        # Muster writes many keys of its own, so only a near miss is surely a mistake.
        near = difflib.get_close_matches(key, _KNOWN_KEYS, n=1, cutoff=0.9)
        is_on_a_queue = not isinstance(stored, (*_JOBS, Queue))
        if near and not (key.startswith(_INCUMBENT_PREFIXES) and isinstance(stored, GenericJob)):
            return f"did you mean {near[0]}?"
        return "remove it" if is_on_a_queue and key.startswith(_INCUMBENT_PREFIXES) else ""
    expected, kinds = _KNOWN_KEYS[key]
    if not isinstance(stored, kinds):
        return f"it means nothing on a {stored.KIND}"
    return "" if key_type == expected else f"move it to metadata.{expected}s"
