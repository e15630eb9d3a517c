"""A job that follows the labels of the object which keeps its pods running."""

import re
from collections.abc import Mapping
from typing import Self

from muster import keys
from muster.api.k8s.meta import Meta, Object
from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.core.model.wait_reason import WaitReason
from muster.integrations.composed.headcount import is_staying
from muster.integrations.composed.job import ComposedJob, Parts
from muster.integrations.integration import Claim


class ServingJob(ComposedJob):
    """The parent replaces any pod that is deleted, so a pod at the gate costs nothing to delete."""

    WHY_EXCESS = "it has never run, and what it was made from has changed"

    @classmethod
    def with_parents_labels(cls, parts: Parts) -> Self | None:
        """All but the queue, which changes as its pods are replaced, and so is always theirs."""
        if parts.parent is None:
            return cls.of(parts)
        meta = parts.parent.metadata
        return cls.of(parts, _for_queueing(meta.labels), _for_queueing(meta.annotations))

    def prebuilt_workload(self) -> str:
        """Not its pods', on which Kueue writes the name of the Workload that it made itself."""
        meta = self.parent.metadata if self.parent else Meta()
        return meta.annotations.get(kueue.PREBUILT) or meta.labels.get(kueue.PREBUILT, "")

    def excess_pods(self) -> list[Pod]:
        return [p for p in self.pods if p.spec.is_gated and is_staying(p) and self.is_outdated(p)]

    def is_outdated(self, pod: Pod) -> bool:
        """Whether its replacement would differ: be in another queue, or in none."""
        queue = pod.metadata.annotations.get(keys.PARENT_QUEUE)
        return bool(self.parent and queue and queue != queue_of(self.parent))


def queue_of(parent: Object) -> str:
    return parent.metadata.labels.get(kueue.QUEUE, "")


def claim_for(parent: Object, framework: str) -> Claim | None:
    """`framework` is Kueue's name for the parent's kind."""
    if not (queue := queue_of(parent)):
        return None
    marks = {keys.PARENT: parent.metadata.name, keys.PARENT_QUEUE: queue}
    return Claim({kueue.QUEUE: queue}, marks | {kueue.SUSPENDING_PARENT: framework})


def parent_name(pod: Pod, framework: str) -> str:
    """The parent for which `claim_for` claimed the pod. Empty if it did not."""
    annotations = pod.metadata.annotations
    is_claimed = annotations.get(kueue.SUSPENDING_PARENT) == framework
    return annotations.get(keys.PARENT, "")[:253] if is_claimed else ""


def allows_no_outage(max_unavailable: int | str, replicas: int) -> bool:
    """Whether a rolling update stops no old replica before a new one is ready."""
    if isinstance(max_unavailable, int):
        return max_unavailable == 0
    percent = re.fullmatch(r"([0-9]{1,9})%", max_unavailable)
    return percent is not None and int(percent[1]) * replicas < 100


def with_rollout_remedy(reason: WaitReason, field: str) -> WaitReason:
    if not reason.code.is_for_capacity:
        return reason
    remedy = (
        "in a rolling update, the old replicas keep their room until this one is ready; to have one"
        f" of them make way, set {field} to 1"
    )
    return WaitReason(reason.code, f"{reason.text}; {remedy}")


def _for_queueing(entries: Mapping[str, str]) -> dict[str, str]:
    kueues = ((k, v) for k, v in entries.items() if k.startswith(f"{kueue.GROUP}/"))
    return {key: value for key, value in kueues if value and key != kueue.QUEUE}
