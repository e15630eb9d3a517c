"""Namespaces' ResourceQuotas."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from muster.core import reasons
from muster.core.model.constraints import Selector
from muster.core.model.resources import Resources, describe
from muster.core.model.wait_reason import WaitReason
from muster.core.placement.pod_info import PodInfo


class NamespaceQuota(Struct, frozen=True):
    hard: Resources
    used: Resources = Resources()  # as the API server last reported
    scope: Selector = Selector()  # over a pod's `QuotaUsage.scopes`

    def covers(self, pod: PodInfo) -> bool:
        return self.scope.matches(dict(pod.quota_usage.scopes))


class QuotaTracker:
    """One ResourceQuota's usage.

    The reported usage and muster's own count of pods each lag the other, so the larger counts.
    """

    def __init__(self, quota: NamespaceQuota) -> None:
        self.quota = quota
        self.of_pods = Counter[str]()
        self.assumed = Counter[str]()  # uncreated pods, less those that a simulation removed

    def add(self, usage: Counter[str], pod: PodInfo, sign: int) -> None:
        if self.quota.covers(pod):
            usage.update(pod.quota_usage.amounts * (sign * pod.count))

    def room(self, name: str, *, seen_only: bool = False) -> int:
        used = max(0 if seen_only else self.quota.used[name], self.of_pods[name])
        return self.quota.hard[name] - used - self.assumed[name]


class NamespaceQuotas:
    def __init__(self) -> None:
        self._trackers: dict[str, dict[str, QuotaTracker]] = {}  # by namespace, then by name

    def __contains__(self, namespace: str) -> bool:
        return namespace in self._trackers

    def trackers(self, namespace: str) -> Iterable[QuotaTracker]:
        return self._trackers.get(namespace, {}).values()

    def without_usage(self) -> list[tuple[str, str, NamespaceQuota]]:
        """Each quota with its namespace and name, without the usage that was reported."""
        return [
            (namespace, name, replace(tracker.quota, used=Resources()))
            for namespace, trackers in self._trackers.items()
            for name, tracker in trackers.items()
        ]

    def set(
        self,
        namespace: str,
        name: str,
        quota: NamespaceQuota | None,
        pods: Iterable[PodInfo],
        uncreated: Iterable[PodInfo],
    ) -> None:
        trackers = self._trackers.setdefault(namespace, {})
        if quota is None:
            trackers.pop(name, None)
            if not trackers:
                del self._trackers[namespace]
        elif name in trackers and trackers[name].quota.scope == quota.scope:
            trackers[name].quota = quota
        else:
            tracker = trackers[name] = QuotaTracker(quota)
            for usage, counted in ((tracker.of_pods, pods), (tracker.assumed, uncreated)):
                for pod in counted:
                    if pod.namespace == namespace:
                        tracker.add(usage, pod, +1)

    def count(self, pod: PodInfo, sign: int) -> None:
        for tracker in self.trackers(pod.namespace):
            tracker.add(tracker.of_pods, pod, sign)

    def assume(self, pod: PodInfo, sign: int) -> None:
        for tracker in self.trackers(pod.namespace):
            tracker.add(tracker.assumed, pod, sign)

    def shortage(
        self, namespace: str, roles: Iterable[PodInfo], *, seen_only: bool = False
    ) -> WaitReason | None:
        """Why the API server would refuse one of these pods, if it would."""
        roles = list(roles)
        for name, tracker in sorted(self._trackers.get(namespace, {}).items()):
            hard, wanted = tracker.quota.hard, Counter[str]()
            for role in filter(tracker.quota.covers, roles):
                tracker.add(wanted, role, +1)
            asked = (each for each in sorted(hard) if wanted[each])
            short = {each: wanted[each] - tracker.room(each, seen_only=seen_only) for each in asked}
            shortfalls = [describe(each, amount) for each, amount in short.items() if amount > 0]
            if shortfalls:
                over_limit = any(wanted[each] > hard[each] for each in short)
                return reasons.resource_quota(name, shortfalls, over_limit=over_limit)
        return None
