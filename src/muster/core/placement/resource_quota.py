"""Namespaces' ResourceQuotas."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from muster.core import reasons
from muster.core.model.constraints import Selector
from muster.core.model.resources import Resources, describe
from muster.core.model.wait_reason import WaitReason
from muster.core.placement.nodes import Occupant


class Allowance(Struct, frozen=True):
    hard: Resources
    used: Resources = Resources()  # as the API server last reported
    scope: Selector = Selector()  # over a pod's traits

    def covers(self, pod: Occupant) -> bool:
        return self.scope.matches(dict(pod.footprint.scopes))


class Tab:
    """The reported usage and our own view of pods lag each other, so the larger of them counts."""

    def __init__(self, allowance: Allowance) -> None:
        self.allowance = allowance
        self.of_pods = Counter[str]()
        self.on_top = Counter[str]()  # pods that are yet to be made, less those supposed gone

    def add(self, column: Counter[str], pod: Occupant, sign: int) -> None:
        if self.allowance.covers(pod):
            column.update(pod.footprint.amounts * (sign * pod.count))

    def room(self, name: str, *, seen_only: bool = False) -> int:
        used = max(0 if seen_only else self.allowance.used[name], self.of_pods[name])
        return self.allowance.hard[name] - used - self.on_top[name]


class Allowances:
    def __init__(self) -> None:
        self._tabs: dict[str, dict[str, Tab]] = {}  # by namespace, then by name

    def __contains__(self, namespace: str) -> bool:
        return namespace in self._tabs

    def tabs(self, namespace: str) -> Iterable[Tab]:
        return self._tabs.get(namespace, {}).values()

    def untouched(self) -> list[tuple[str, str, Allowance]]:
        """Each by namespace and name, without what the API server reported as used."""
        return [
            (namespace, name, replace(tab.allowance, used=Resources()))
            for namespace, tabs in self._tabs.items()
            for name, tab in tabs.items()
        ]

    def set(
        self,
        namespace: str,
        name: str,
        allowance: Allowance | None,
        pods: Iterable[Occupant],
        unmade: Iterable[Occupant],
    ) -> None:
        tabs = self._tabs.setdefault(namespace, {})
        if allowance is None:
            tabs.pop(name, None)
            if not tabs:
                del self._tabs[namespace]
        elif name in tabs and tabs[name].allowance.scope == allowance.scope:
            tabs[name].allowance = allowance
        else:
            tab = tabs[name] = Tab(allowance)
            for column, occupants in ((tab.of_pods, pods), (tab.on_top, unmade)):
                for pod in occupants:
                    if pod.namespace == namespace:
                        tab.add(column, pod, +1)

    def count(self, pod: Occupant, sign: int) -> None:
        for tab in self.tabs(pod.namespace):
            tab.add(tab.of_pods, pod, sign)

    def reserve(self, pod: Occupant, sign: int) -> None:
        for tab in self.tabs(pod.namespace):
            tab.add(tab.on_top, pod, sign)

    def objection(
        self, namespace: str, roles: Iterable[Occupant], *, seen_only: bool = False
    ) -> WaitReason | None:
        """Why the API server would refuse some pod of these, if it would."""
        roles = list(roles)
        for name, tab in sorted(self._tabs.get(namespace, {}).items()):
            hard, wanted = tab.allowance.hard, Counter[str]()
            for role in filter(tab.allowance.covers, roles):
                if unstated := sorted(role.footprint.unstated & hard.keys()):
                    return reasons.unstated(name, unstated)
                tab.add(wanted, role, +1)
            asked = (each for each in sorted(hard) if wanted[each])
            short = {each: wanted[each] - tab.room(each, seen_only=seen_only) for each in asked}
            if shortfalls := [
                describe(each, amount) for each, amount in short.items() if amount > 0
            ]:
                return reasons.resource_quota(name, shortfalls)
        return None
