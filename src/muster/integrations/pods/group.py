"""Kueue's pod group: the pods of a namespace that have the same `pod-group-name`."""

import contextlib
import re
from operator import itemgetter

from muster.api.errors import BadField
from muster.api.k8s.conditions import true_condition
from muster.api.k8s.memo import per_version
from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.api.podspec.pod_info import role_of
from muster.core.model.ranks import RankLabel
from muster.core.workload.info import Outcome
from muster.integrations.composed.composition import Composition
from muster.integrations.composed.headcount import has_succeeded, is_staying
from muster.integrations.composed.job import NOT_ADMITTED, ComposedJob
from muster.integrations.composed.key import JobKey
from muster.integrations.interface import as_rank

_OBJECT_NAME = re.compile(
    r"(?=.{1,240}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"
)


class PodGroup(ComposedJob):
    API_VERSION = kueue.API_VERSION
    KIND = COMPOSITION = "Group"
    PLURAL = "groups"

    def total(self) -> int:
        """While it is admitted, the count in a pod that joins it changes nothing."""
        if self.workload and self.is_admitted():
            return sum(each.count for each in self.workload.spec.pod_sets)
        with contextlib.suppress(BadField):
            return total_count(self.metadata.annotations)
        return len(self.pods)

    def is_serving(self) -> bool:
        return self.metadata.annotations.get(kueue.GROUP_SERVING) == "true"

    def admits_early(self) -> bool:
        return self.metadata.annotations.get(kueue.GROUP_FAST_ADMISSION) == "true"

    def outcome(self) -> Outcome | None:
        if self.is_serving():
            return None
        is_last_try = any(
            pod.metadata.annotations.get(kueue.RETRIABLE_IN_GROUP) == "false"
            for pod in self.pods
            if not pod.spec.is_gated
        )
        has_failed = is_last_try and not any(pod.live for pod in self.pods)
        return super().outcome() or (Outcome.FAILED if has_failed else None)

    def validate(self) -> None:
        first = total_count(self.metadata.annotations), self.queue_label()
        for meta in (pod.metadata for pod in self.pods if is_staying(pod)):
            own = total_count(meta.annotations), meta.labels.get(kueue.QUEUE, "")
            for key, one, other in zip(
                (kueue.POD_GROUP_COUNT, kueue.QUEUE), first, own, strict=True
            ):
                if one != other:
                    raise BadField(
                        f"pod {meta.name} has {key} {other!r}, and another of its group has"
                        f" {one!r}; give them all the same"
                    )

    def is_cancelled(self) -> bool:
        """Pods that were taken from it, as by a preemption or a drain, may be replaced."""
        if not all(pod.metadata.deleting for pod in self.pods):
            return False
        unfinished = [pod for pod in self.pods if not has_succeeded(pod)]
        return not (unfinished and all(map(_was_taken, unfinished)))

    def excess_pods(self) -> list[Pod]:
        """None while its pods disagree, since the first may be the one that is wrong.

        None once it has ended, since they then begin the next job of its name.
        """
        if self.outcome():
            return []
        if not self.is_admitted():
            try:
                self.validate()
            except BadField:
                return []
        return self.headcount().surplus

    def keeps_pods(self) -> bool:
        return not self.is_serving()

    def workload_name(self) -> str:
        name = self.metadata.name
        return name if _OBJECT_NAME.fullmatch(name) else f"group-{self.metadata.uid}"

    def workload_annotations(self) -> dict[str, str]:
        return super().workload_annotations() | {kueue.IS_GROUP_WORKLOAD: "true"}

    def rank_labels(self, role: str) -> tuple[RankLabel, ...]:
        return _rank_labels(self).get(role, ())

    def rank_of(self, pod: Pod) -> str:
        return as_rank(pod.metadata.labels.get(_index_label(pod), ""))


def _index_label(pod: Pod) -> str:
    return pod.metadata.annotations.get(kueue.GROUP_INDEX_LABEL, kueue.GROUP_INDEX)


@per_version
def _rank_labels(group: PodGroup) -> dict[str, tuple[RankLabel, ...]]:
    """The index counts through the whole group, so a role starts where the ones before it end."""
    indexed = [(int(rank), pod) for pod in group.pods if (rank := group.rank_of(pod))]
    counts, before, labels = group.headcount().counts, 0, dict[str, tuple[RankLabel, ...]]()
    for _, pod in sorted(indexed, key=itemgetter(0)):
        if (role := role_of(pod)) not in labels:
            offset = as_rank(pod.metadata.annotations.get(kueue.INDEX_OFFSET, ""))
            index = RankLabel(_index_label(pod), first=int(offset or before))
            labels[role], before = (index,) * (counts[role] > 1), before + counts[role]
    return labels


def group_name(pod: Pod) -> str:
    meta = pod.metadata
    return meta.labels.get(kueue.POD_GROUP) or meta.annotations.get(kueue.POD_GROUP, "")[:253]


def total_count(annotations: dict[str, str]) -> int:
    """Raises `BadField`."""
    if total := kueue.whole_number(annotations, kueue.POD_GROUP_COUNT, "annotation"):
        return total
    raise BadField(
        f"a pod of a group needs the annotation {kueue.POD_GROUP_COUNT}; add it to each, under"
        " metadata.annotations and not as a label"
    )


def _was_taken(pod: Pod) -> bool:
    """Deleting its Workload cancels a group, as it does under Kueue."""
    target = true_condition(pod.status.conditions, "DisruptionTarget")
    return target is not None and target.reason != NOT_ADMITTED


def _key_of(pod: Pod) -> JobKey | None:
    name = group_name(pod)
    return JobKey(PodGroup.COMPOSITION, pod.metadata.namespace, name) if name else None


COMPOSITION = Composition(kind=PodGroup, key_of=_key_of, compose=PodGroup.of, is_fallback=True)
