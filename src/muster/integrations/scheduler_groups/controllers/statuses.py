"""Keeping the status of others' PodGroups. It is written after a delay, in which changes merge."""

from collections.abc import Collection
from typing import Generic, TypeVar

import msgspec

from muster.api.k8s.meta import Model
from muster.api.k8s.patch import conditional, difference
from muster.api.k8s.pod import Pod
from muster.api.kueue.workload import Workload
from muster.controller.state.manager import Manager
from muster.integrations.scheduler_groups import coscheduling, status, volcano
from muster.integrations.volcano.pod_group import PodGroup
from muster.kube.informer import Informer, key_of
from muster.kube.resource import Key
from muster.kube.workqueue import WorkQueue

SETTLE = 0.5
_Group = TypeVar("_Group", PodGroup, coscheduling.PodGroup)


class _Statuses(Generic[_Group]):
    def __init__(self, manager: Manager, kind: type[_Group]) -> None:
        self.work = WorkQueue[Key](workers=1, namespace_of=lambda key: key.namespace)
        self._manager = manager
        self._groups: Informer[_Group] = manager.informers.of(kind)
        self._members = manager.informers.pods.index(self._key_of)
        for group in self._groups.values():
            self._enqueue(key_of(group))
        self._groups.listen(lambda _, new: self._enqueue(key_of(new) if new else None))
        manager.informers.pods.listen(self._pod_changed)

    async def reconcile(self, key: Key) -> None:
        group = self._groups.get(*key)
        if group and (due := self._status(group, self._members[key])) and due != group.status:
            changes = difference(msgspec.to_builtins(group.status), msgspec.to_builtins(due))
            part = "status" if group.STATUS_APART else ""
            await self._manager.writer.patch(group, conditional(group, {"status": changes}, part))

    def _name_in(self, pod: Pod) -> str | None:
        raise NotImplementedError

    def _status(self, group: _Group, pods: Collection[Pod]) -> Model | None:
        raise NotImplementedError

    def _key_of(self, pod: Pod) -> Key | None:
        name = self._name_in(pod)
        return Key(pod.metadata.namespace, name) if name else None

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for pod in filter(None, (old, new)):
            self._enqueue(self._key_of(pod))

    def _enqueue(self, key: Key | None) -> None:
        if key and self._groups.get(*key):
            self.work.add_after(key, SETTLE)


class VolcanoStatuses(_Statuses[PodGroup]):
    def __init__(self, manager: Manager) -> None:
        super().__init__(manager, PodGroup)
        manager.informers.workloads.listen(self._workload_changed)

    def _name_in(self, pod: Pod) -> str | None:
        return pod.metadata.annotations.get(volcano.GROUP_NAME)

    def _status(self, group: PodGroup, pods: Collection[Pod]) -> Model | None:
        if not group.is_anothers:
            return None
        informers, infos = self._manager.informers, self._manager.workloads.infos
        jobs = dict.fromkeys(pod.job_uid for pod in pods if pod.spec.is_gated)
        workloads = filter(None, map(informers.workloads_by_job.first, jobs))
        found = (infos[each.metadata.uid] for each in workloads)
        waits = next((info.reason for info in found if not info.charged), None)
        return status.of_volcanos(group, pods, waits, self._manager.clock())

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if new and (pod := self._manager.informers.pods_by_job.first(new.job_uid)):
            self._enqueue(self._key_of(pod))


class CoschedulingStatuses(_Statuses[coscheduling.PodGroup]):
    def __init__(self, manager: Manager) -> None:
        super().__init__(manager, coscheduling.PodGroup)

    def _name_in(self, pod: Pod) -> str | None:
        return pod.metadata.labels.get(coscheduling.LABEL)

    def _status(self, group: coscheduling.PodGroup, pods: Collection[Pod]) -> Model | None:
        return status.of_coschedulings(group, pods)
