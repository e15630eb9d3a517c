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
    """

    def __init__(self, manager: Manager) -> None:
        self._informers = manager.informers
        self._raised_at = manager.tracebacks.raised_at
        self._deleted = defaultdict[str, dict[str, Pod]](dict)  # by the job's UID, then their own
        manager.informers.pods.listen(self._pod_changed)

    def attempts(self, job: GenericJob | None, workload: Workload) -> tuple[Attempt, ...]:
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
