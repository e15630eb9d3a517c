"""Watching a cluster's Workloads, and doing for them what their jobs would."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NoReturn

from benchmarks.kueue_parity.scenario import (
    GROUP,
    MAX_EVICTIONS,
    NAMESPACE,
    Share,
    scenario_of,
)
from muster.api.k8s.conditions import Condition, true_condition
from muster.api.k8s.meta import reader
from muster.api.kueue.workload import Workload
from muster.kube.client import Client
from muster.kube.errors import Conflict
from muster.kube.informer import Informer
from muster.kube.resource import Json, Key, Resource
from muster.kube.watch import Watch

WORKLOADS = Resource(GROUP, "workloads")


def is_admitted(workload: Workload) -> bool:
    conditions = workload.status.conditions
    return bool(
        true_condition(conditions, "QuotaReserved") and not true_condition(conditions, "Finished")
    )


def shares(workload: Workload) -> tuple[Share, ...]:
    assert workload.status.admission
    assignments = sorted(workload.status.admission.pod_set_assignments, key=lambda a: a.name)
    return tuple(Share(each.count or 0, each.flavors) for each in assignments)


def eviction(workload: Workload) -> str | None:
    """Why it must give back the quota that it still holds."""
    conditions = workload.status.conditions
    if not (is_admitted(workload) and (evicted := true_condition(conditions, "Evicted"))):
        return None
    preempted = true_condition(conditions, "Preempted") if evicted.reason == "Preempted" else None
    return (preempted or evicted).reason


class Workloads:
    """Only the watch feeds it, so it sees each decision once, in the order of their writes."""

    def __init__(self, client: Client) -> None:
        self.informer = Informer(WORKLOADS, reader(Workload))
        # Since they were last cleared, by scenario:
        self.admissions: dict[str, list[str]] = defaultdict(list)
        self.evictions: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self.decisions: dict[str, list[str]] = defaultdict(list)
        self.changed_at: dict[str, float] = {}
        self._client = client
        self._leaving = asyncio.Queue[str]()
        self.informer.listen(self._changed)

    async def follow(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(Watch(self._client, self.informer, span=3600).follow())
            while True:
                tasks.create_task(self._release(await self._leaving.get()))

    def is_endless(self, scenario: str) -> bool:
        return len(self.evictions[scenario]) >= MAX_EVICTIONS

    def has_admitted(self, name: str) -> bool:
        workload = self.informer.get(NAMESPACE, name)
        return workload is not None and is_admitted(workload)

    async def finish(self, name: str) -> None:
        await self._update_status(
            name, lambda _: ([_condition("Finished", "True", "Succeeded")], {})
        )

    async def backdate(self, name: str, second: int) -> None:
        """Set its time of admission, wherever either controller stores that."""
        when = datetime.fromtimestamp(second, UTC)

        def change(workload: Workload) -> tuple[list[Condition], Json]:
            notes = {"muster": {"admittedAt": when}} if workload.status.muster.admitted_at else {}
            return [_condition("QuotaReserved", "True", "QuotaReserved", when)], notes

        await self._update_status(name, change)

    async def _release(self, name: str) -> None:
        conditions = [
            _condition("QuotaReserved", "False", "Pending"),
            _condition("Admitted", "False", "NoReservation"),
        ]
        await self._update_status(
            name, lambda w: (conditions, {"admission": None}) if eviction(w) else None
        )

    async def _update_status(
        self, name: str, change: Callable[[Workload], tuple[list[Condition], Json] | None]
    ) -> None:
        while (workload := self.informer.get(NAMESPACE, name)) and (changes := change(workload)):
            conditions = {each.type: each for each in (*workload.status.conditions, *changes[0])}
            patch = {
                "metadata": {"resourceVersion": workload.metadata.resource_version},
                "status": {"conditions": [_render(c) for c in conditions.values()], **changes[1]},
            }
            try:
                await self._client.patch(WORKLOADS, Key(NAMESPACE, name), patch, "status")
                return
            except Conflict:
                await asyncio.sleep(0.02)

    def _changed(self, old: Workload | None, new: Workload | None) -> None:
        if new is None:
            return
        name, scenario = new.metadata.name, scenario_of(new.metadata.name)
        before = (is_admitted(old), eviction(old)) if old else (False, None)
        if before == (is_admitted(new), eviction(new)):
            return
        self.changed_at[scenario] = time.monotonic()
        if is_admitted(new) and not before[0]:
            self.admissions[scenario].append(name)
            self.decisions[scenario].append(f"admit {name}")
        if (reason := eviction(new)) and not before[1]:
            self.evictions[scenario].append((name, reason))
            self.decisions[scenario].append(f"evict {name} ({reason})")
            if not self.is_endless(scenario):
                self._leaving.put_nowait(name)


def _condition(kind: str, status: str, reason: str, when: datetime | None = None) -> Condition:
    when = when or datetime.now(UTC).replace(microsecond=0)
    return Condition(type=kind, status=status, reason=reason, last_transition_time=when)


def _render(condition: Condition) -> Json:
    """In full, since Kueue's schema requires even an empty message."""
    return {
        "type": condition.type,
        "status": condition.status,
        "reason": condition.reason,
        "message": condition.message or "",
        "lastTransitionTime": condition.last_transition_time,
        "observedGeneration": condition.observed_generation,
    }
