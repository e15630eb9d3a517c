"""The evidence of a job's attempts that only the running controller has."""

from collections import defaultdict

from muster import keys
from muster.api.k8s.pod import Pod
from muster.api.kueue.attempts import Attempt
from muster.api.kueue.workload import Workload
from muster.controller.state.manager import Manager
from muster.integrations.interface import GenericJob
from muster.integrations.workload.attempts import attempts_of, has_news, stored_attempts


class AttemptObserver:
    """Another controller's pod may be gone by the time that its job is reconciled.

    So each is remembered as it was when its deletion began, until the Workload has recorded that.
    So is a job that is deleted just after its end, as by a TTL of zero.
    """

    def __init__(self, manager: Manager) -> None:
        self._informers = manager.informers
        self._raised_at = manager.tracebacks.raised_at
        self._deleted = defaultdict[str, dict[str, Pod]](dict)  # by the job's UID, then their own
        self._ended_jobs: dict[str, tuple[GenericJob, list[Pod]]] = {}  # while they have a Workload
        manager.informers.pods.listen(self._pod_changed)
        manager.informers.workloads.listen(self._workload_changed)
        for jobs in manager.informers.jobs:
            jobs.listen(self._job_changed)

    def attempts(self, job: GenericJob | None, workload: Workload) -> tuple[Attempt, ...]:
        if job is None and (ended := self._ended_jobs.get(workload.job_uid)):
            return attempts_of(ended[0], workload, ended[1], self._raised_at)
        pods = {pod.metadata.uid: pod for pod in self._informers.pods_by_job[workload.job_uid]}
        pods |= self._deleted.get(workload.job_uid, {})
        return attempts_of(job, workload, pods.values(), self._raised_at)

    def has_news(self, job: GenericJob, workload: Workload) -> bool:
        return has_news(self.attempts(job, workload), stored_attempts(job, workload))

    def forget(self, job_uid: str) -> None:
        self._deleted.pop(job_uid, None)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not (old and new and new.job_uid and new.metadata.deleting):
            return
        meta = new.metadata
        is_placed = keys.ATTEMPT in meta.annotations and keys.JOB_TRACKING not in meta.finalizers
        if is_placed and old.live and not old.metadata.deleting:
            self._deleted[new.job_uid][meta.uid] = new

    def _job_changed(self, old: GenericJob | None, new: GenericJob | None) -> None:
        """A job that fails once its deletion has begun fails because its pods are deleted."""
        if old is None or old.metadata.deleting or (new and not new.metadata.deleting):
            return
        uid = old.metadata.uid
        if self._informers.workloads_by_job[uid] and old.progress().final_outcome:
            self._ended_jobs[uid] = old, list(self._informers.pods_by_job[uid])

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old and not self._informers.workloads_by_job[old.job_uid]:
            self._ended_jobs.pop(old.job_uid, None)
