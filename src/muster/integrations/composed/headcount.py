"""Which pods count towards a job's size, and how many of each role it is charged for."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice, repeat
from typing import NamedTuple

from muster.api.k8s.pod import Pod
from muster.api.podspec.pod_info import role_of
from muster.core.model.gang import Counts


class Headcount(NamedTuple):
    members: list[Pod]  # those that are at work, wait for it, or have succeeded
    surplus: list[Pod]  # gated pods that are more than its total
    counts: Counter[str]  # the members, and the places that are kept for missing pods
    minimums: Counter[str]
    succeeded: Counter[str]
    optional: int = 0  # places in `counts` for pods that it need not wait for

    @property
    def vacancies(self) -> int:
        return self.counts.total() - len(self.members) - self.optional


def count_heads(
    pods: Sequence[Pod], total: int | None, minimum: int, before: Counts, *, serving: bool
) -> Headcount:
    """`pods` are oldest first. A missing pod keeps the role that it had in the counts `before`."""
    able = (pod for pod in pods if is_staying(pod) or (has_succeeded(pod) and not serving))
    counted = sorted(able, key=lambda pod: pod.spec.is_gated)
    size = max(len(counted), minimum) if total is None else total
    size = max(size, sum(not pod.spec.is_gated for pod in counted))
    members, surplus = counted[:size], counted[size:]
    roles = list(map(role_of, members))
    if usual := next(chain(roles, before, map(role_of, pods)), None):
        vacant = chain((Counter(before) - Counter(roles)).elements(), repeat(usual))
        roles += islice(vacant, size - len(members))
    succeeded = Counter(role_of(pod) for pod in members if has_succeeded(pod))
    return Headcount(members, surplus, Counter(roles), Counter(roles[:minimum]), succeeded)


def is_staying(pod: Pod) -> bool:
    return pod.live and not pod.metadata.deleting


def has_succeeded(pod: Pod) -> bool:
    """A program may exit with 0 when it is told to stop, and its work is not done then."""
    return pod.status.phase == "Succeeded" and not pod.was_disrupted
