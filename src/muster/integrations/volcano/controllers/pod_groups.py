"""Keeping each Volcano Job's PodGroup in step with the Job.

A PodGroup only reports. So it is written after a delay, one write at a time in a namespace, and
gives way to more urgent writes.
"""

import asyncio
import contextlib

from muster.api.k8s.patch import conditional, difference
from muster.api.kueue.workload import Workload
from muster.controller.state.manager import Manager
from muster.integrations.volcano import pod_group
from muster.integrations.volcano.job.job import Job
from muster.integrations.volcano.names import group_name
from muster.integrations.volcano.pod_group import PodGroup, content_of
from muster.kube.errors import NotFound
from muster.kube.informer import key_of
from muster.kube.resource import Key
from muster.kube.workqueue import WorkQueue

SETTLE = 1.0  # seconds in which a job often passes through several phases
YIELD_FOR = 0.25
_UID_LENGTH = 36


class PodGroupReconciler:
    def __init__(self, manager: Manager) -> None:
        self.work = WorkQueue[Key](workers=1, namespace_of=lambda key: key.namespace)
        self._informers = informers = manager.informers
        self._workloads = manager.workloads
        self._writer = manager.writer
        self._busy = manager.throttle.busy
        self._clock = manager.clock
        for group in informers.of(PodGroup).values():
            self._group_changed(None, group)
        for job in informers.of(Job).values():
            self._job_changed(None, job)
        informers.of(PodGroup).listen(self._group_changed)
        informers.of(Job).listen(self._job_changed)
        informers.workloads.listen(self._workload_changed)

    async def reconcile(self, key: Key) -> None:
        if self._busy(key.namespace) and self._differs(key):
            await asyncio.sleep(YIELD_FOR)  # only briefly, so that no PodGroup waits for ever
        if not self._differs(key):
            return
        job, have, want = self._read(key)
        if job and want and not have:
            await self._writer.create(PodGroup, key, pod_group.new_group(job, content_of(want)))
        elif have and want:
            changes = difference(content_of(have), content_of(want))
            await self._writer.patch(have, conditional(have, changes))
        elif have:
            with contextlib.suppress(NotFound):
                await self._writer.delete(have)

    def _differs(self, key: Key) -> bool:
        _, have, want = self._read(key)
        if have and want:
            return (have.spec, have.status) != (want.spec, want.status)
        return bool(want) or bool(have and not have.metadata.deleting)

    def _read(self, key: Key) -> tuple[Job | None, PodGroup | None, PodGroup | None]:
        """The job that the name stands for, the PodGroup as it is, and as it should be."""
        have = self._informers.of(PodGroup).get(*key)
        job = self._informers.job(key.name[-_UID_LENGTH:])  # the name ends in the job's UID
        if not (isinstance(job, Job) and key == _key(job)):
            return None, have if have and have.is_ours else None, None
        if (workload := self._informers.workloads_by_job.first(job.metadata.uid)) is None:
            return job, have, None
        info = self._workloads.infos[workload.metadata.uid]
        return job, have, pod_group.mirror(job, info, have, self._clock())

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if group := new or old:
            self.work.add_after(key_of(group), SETTLE)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if job := new or old:
            self.work.add_after(_key(job), SETTLE)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if new and isinstance(job := self._informers.job(new.job_uid), Job):
            self._job_changed(None, job)


def _key(job: Job) -> Key:
    return Key(job.metadata.namespace, group_name(job.metadata))
