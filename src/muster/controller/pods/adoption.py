"""Keeping a Workload for each pod that must be charged, and belongs to no job."""

from msgspec.structs import replace

from muster import keys
from muster.api.k8s.pod import Pod
from muster.api.kueue import grants, workload_status
from muster.api.kueue.workload import Workload
from muster.api.limits import LONGEST_OWNER_CHAIN
from muster.controller.state.manager import Manager
from muster.core.model.admission import Admission
from muster.core.model.gang import Role
from muster.core.workload import actions
from muster.core.workload.info import Readiness
from muster.integrations.pods import adoption
from muster.integrations.volcano.queue import Queue
from muster.kube.resource import Key
from muster.kube.workqueue import WorkQueue

WORKERS = 8


class PodAdopter:
    """Its keys are a pod's namespace and UID."""

    def __init__(self, manager: Manager) -> None:
        self.work = WorkQueue[Key](workers=WORKERS, namespace_of=lambda key: key.namespace)
        self._informers = informers = manager.informers
        self._workloads = manager.workloads
        self._writer = manager.writer
        self._clock = manager.clock
        self._candidates: dict[Key, Pod] = {}
        self._adoptions = informers.workloads.index(_adopted_by)
        for pod in informers.pods.values():
            self._pod_changed(None, pod)
        for workload in informers.workloads.values():
            self._workload_changed(None, workload)
        informers.device_classes.listen(lambda *_: self.enqueue_all())
        informers.pods.listen(self._pod_changed)
        informers.workloads.listen(self._workload_changed)

    def enqueue_all(self) -> None:
        """For when the queues have changed."""
        for key in self._candidates:
            self.work.add(key)

    def claim_changed(self, pod: Pod) -> None:
        if _key(pod) in self._candidates:
            self.work.add(_key(pod))

    async def reconcile(self, key: Key) -> None:
        """Each write brings the key back, for the next."""
        pod, workload = self._candidates.get(key), self._adoptions.first(key)
        queue = self._queue_for(pod) if pod else ""
        if pod and queue and workload is None:
            name = Key(key.namespace, adoption.workload_name(pod))
            await self._writer.create(Workload, name, adoption.new_workload(pod, queue))
        elif pod and workload and queue == workload.spec.queue_name:
            await self._charge(pod, workload)
        elif workload and not workload.metadata.deleting:
            await self._writer.delete_if_exists(workload)

    def _queue_for(self, pod: Pod) -> str:
        config, name = self._workloads.scheduler.cache.config, pod.metadata.namespace
        namespace = self._informers.namespaces.get("", name)
        if namespace is None or namespace.metadata.deleting:
            return ""
        has_volcano_queue = Queue not in self._informers.unmanaged_kinds and bool(
            grants.volcano_queue(namespace.metadata.annotations)
        )
        is_confined = name in config.confined or has_volcano_queue
        return adoption.queue_for(pod, self._role(pod), config, is_confined=is_confined)

    def _role(self, pod: Pod) -> Role:
        workload = self._adoptions.first(_key(pod))
        held = self._workloads.infos[workload.metadata.uid].admission if workload else None
        return adoption.as_role(pod, self._informers.device_claims, held)

    async def _charge(self, pod: Pod, workload: Workload) -> None:
        config, now = self._workloads.scheduler.cache.config, self._clock()
        node = self._informers.nodes.get("", pod.spec.node_name)
        labels = {node.metadata.name: node.metadata.labels} if node else {}
        due = adoption.admission_for(pod, self._role(pod), workload.spec.queue_name, config, labels)
        info = self._workloads.infos[workload.metadata.uid]
        if info.admission and _charges(info.admission) == _charges(due):
            return
        after, queue = workload, config.resolve(pod.metadata.namespace, workload.spec.queue_name)
        for action in (actions.Admit(due), actions.SetPodsReady(Readiness.READY)):
            after = replace(after, status=workload_status.after(action, after, info, queue, now))
        await self._writer.patch(workload, workload_status.as_patch(workload, after.status))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and self._candidates.pop(_key(old), None):
            self.work.add(_key(old))
        if new and self._is_candidate(new):
            self._candidates[_key(new)] = new
            self.work.add(_key(new))

    def _is_candidate(self, pod: Pod) -> bool:
        """A tenant can edit a pod's owner, so that does not end an adoption. The label does."""
        meta = pod.metadata
        if not adoption.may_be_due(pod) or self._is_queued(meta.labels.get(keys.JOB_UID, "")):
            return False
        return bool(self._adoptions[_key(pod)]) or not (meta.deleting or self._has_a_job(pod))

    def _has_a_job(self, pod: Pod) -> bool:
        """Whether the job that counts it among its pods is queued, or one above that."""
        uid = pod.job_uid
        for _ in range(LONGEST_OWNER_CHAIN):
            if not uid or self._is_queued(uid):
                return bool(uid)
            part = self._informers.stored_job(uid)
            uid = part.metadata.controller.uid if part and part.metadata.controller else None
        return False

    def _is_queued(self, job_uid: str) -> bool:
        job = self._informers.job(job_uid)
        return bool(self._informers.workloads_by_job[job_uid] or (job and job.queue_name()))

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        for each in filter(None, (old, new)):
            if key := _adopted_by(each):
                self.work.add(key)


def _key(pod: Pod) -> Key:
    return Key(pod.metadata.namespace, pod.metadata.uid)


def _adopted_by(workload: Workload) -> Key | None:
    uid = workload.metadata.labels.get(keys.ADOPTED)
    return Key(workload.metadata.namespace, uid) if uid else None


def _charges(admission: Admission) -> object:
    return admission.queue, [(each.flavors, each.resources) for each in admission.assignments]
