"""A PodGroup's `subGroupPolicy`: which pods belong together, and what each subgroup asks for."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from muster.api import limits
from muster.api.k8s.pod import Pod
from muster.api.k8s.selectors import LabelSelector
from muster.api.podspec.pod_info import role_of
from muster.core import reasons
from muster.core.model.wait_reason import WaitReason
from muster.integrations.composed.headcount import has_succeeded, is_staying
from muster.integrations.interface import Partitions
from muster.integrations.volcano.pod_group import SubGroupPolicy


class _Unit(NamedTuple):
    """A subgroup, or one pod that is in none."""

    pods: list[Pod]
    policy: int | None = None


class Subgroups:
    def __init__(self, policies: Sequence[SubGroupPolicy], pods: Sequence[Pod]) -> None:
        """`pods` are in order of need. Policies that are over the limit are not looked at."""
        self.pods = pods
        self.by_pod: dict[str, str | None] = {}
        self.partitions: dict[str, Partitions] = {}
        self.not_acted_on: list[str] = []
        self._policies = policies if _conditions(policies) <= limits.MOST_POD_CONDITIONS else ()
        self._units: list[_Unit] = []
        self._needed = 0  # how many of the first units `minSubGroups` asks for
        self._lacking = +Counter(dict(enumerate(p.min_sub_groups for p in self._policies)))
        self._short: _Unit | None = None
        if self._policies:
            self._order(list(self._sort(pods)))
            self._find_partitions()

    def minimum(self, min_member: int) -> int:
        """Enough pods for `minMember` and every `minSubGroups`, in whole subgroups."""
        pods = 0
        for position, unit in enumerate(self._units):
            if position >= self._needed and pods >= max(min_member, 1):
                break
            pods += len(unit.pods)
        return max(pods, min_member)

    def vacancies(self) -> Counter[str]:
        """By role, the pods that running subgroups lack. They keep their whole slices."""
        vacant = Counter[str]()
        for pods, _ in self._units if self.partitions else ():
            staying, role = [*filter(is_staying, pods)], role_of(pods[0])
            if role in self.partitions and not all(pod.spec.is_gated for pod in staying):
                vacant[role] += self.partitions[role].size - len(staying)
        return +vacant

    def wait_reason(self) -> WaitReason | None:
        if self._lacking:
            index, missing = min(self._lacking.items())
        elif self._short and not self._units:
            index, missing = self._short.policy or 0, 1
        else:
            return None
        policy = self._policies[index]
        return reasons.incomplete_subgroups(policy.name, missing, policy.sub_group_size)

    def _sort(self, pods: Sequence[Pod]) -> Iterator[_Unit]:
        """As in Volcano, a pod belongs to the first policy whose selector and keys it has."""
        keyed = [
            (index, (each.label_selector or LabelSelector()).read(), each.match_label_keys)
            for index, each in enumerate(self._policies)
            if each.match_label_keys
        ]
        subgroups: dict[tuple[object, ...], _Unit] = {}
        for pod in (pod for pod in pods if is_staying(pod) or has_succeeded(pod)):
            labels = pod.metadata.labels
            for index, selector, keys in keyed:
                if all(values := [*map(labels.get, keys)]) and selector.matches(labels):
                    subgroups.setdefault((index, *values), _Unit([], index)).pods.append(pod)
                    break
            else:
                subgroups[pod.metadata.uid,] = _Unit([pod])
        yield from subgroups.values()

    def _order(self, units: Sequence[_Unit]) -> None:
        """A subgroup counts for nothing until it has all its pods, unless it has begun."""
        needed, others = [], []
        for unit in units:
            size = 1 if unit.policy is None else self._policies[unit.policy].sub_group_size
            if len(unit.pods) < size and all(pod.spec.is_gated for pod in unit.pods):
                self._short = self._short or unit
                self.by_pod |= dict.fromkeys(pod.metadata.name for pod in unit.pods)
            elif unit.policy is not None and self._lacking[unit.policy]:
                self._lacking -= Counter([unit.policy])
                needed.append(unit)
            else:
                others.append(unit)
        self._units, self._needed = needed + others, len(needed)
        self.pods = [pod for unit in self._units for pod in unit.pods] or self.pods
        self.by_pod |= {
            pod.metadata.name: "" if unit.policy is None else str(position)
            for position, unit in enumerate(self._units)
            for pod in unit.pods
        }

    def _find_partitions(self) -> None:
        """A role goes in slices if its pods are all in like subgroups, which have no others."""
        asked, indexes = (
            defaultdict[str, list[Partitions | None]](list),
            defaultdict[str, set[int]](set),
        )
        for pods, index in self._units:
            roles, parts = set(map(role_of, pods)), None
            if index is not None and (policy := self._policies[index]).network_topology:
                if len(roles) == 1 and len(pods) <= policy.sub_group_size:
                    parts = Partitions(policy.sub_group_size, policy.network_topology)
                for role in roles:
                    indexes[role].add(index)
            for role in roles:
                asked[role].append(parts)
        unmet = set[int]()
        for role, (parts, *others) in asked.items():
            if parts and all(each == parts for each in others):
                self.partitions[role] = parts
            else:
                unmet |= indexes[role]
        fields = (f"spec.subGroupPolicy[{index}].networkTopology" for index in sorted(unmet))
        self.not_acted_on = [f"its PodGroup's {field}" for field in fields]


def check_policies(policies: Sequence[SubGroupPolicy]) -> None:
    """Raises `BadField`."""
    what = "conditions in subGroupPolicy"
    limits.require_at_most(limits.MOST_POD_CONDITIONS, _conditions(policies), "it has", what)


def _conditions(policies: Sequence[SubGroupPolicy]) -> int:
    selectors = (each.label_selector.read() for each in policies if each.label_selector)
    keys = sum(len(each.match_label_keys) or 1 for each in policies)
    return keys + sum(len(selector.requirements) for selector in selectors)
