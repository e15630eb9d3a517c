"""Which jobs have changed since they were recorded, and the last that was seen of deleted ones.

The listeners run between the controller's decisions, so they only take notes. However often a job
changes, its record is worked out once, when the database is ready for it.
"""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter

from msgspec.structs import replace

from muster.api.k8s.meta import Meta, moment
from muster.api.k8s.pod import Pod
from muster.api.kueue.workload import Workload
from muster.controller.state.informers import Informers
from muster.history.changes import Change, Wait, observe, wait_of
from muster.history.sync.manifests import Manifests
from muster.integrations.interface import GenericJob
from muster.integrations.queue_order import Routes
from muster.kube.informer import key_of, version_of
from muster.view.jobs import PENDING

log = logging.getLogger(__name__)

MOST_WAITS = 32  # changes of one job's wait reason that are kept for the database


@dataclass(slots=True)
class _Tracked:
    job: GenericJob  # as it was last seen
    jobless: bool = False  # `job` is made up from its Workload
    workload: Workload | None = None  # as it was last seen
    deleted_at: datetime | None = None
    last_pods: tuple[Pod, ...] = ()  # those that it had when it was deleted
    waits: tuple[Wait, ...] = ()
    manifest_seen: bool = False


class Tracker:
    def __init__(self, informers: Informers, clock: Callable[[], float]) -> None:
        self.changed: dict[str, float] = {}  # since when, by UID; the oldest comes first
        self.deletion = asyncio.Event()
        self.manifests = Manifests(self._mark)
        self._informers = informers
        self._clock = clock
        self._jobs: dict[str, _Tracked] = {}
        self._gone: set[str] = set()  # neither the job nor its Workload is left
        for jobs in informers.jobs:
            jobs.on_decode, jobs.on_deleted = self._on_decode, self._on_deleted
            jobs.listen(self._on_job)
            for job in jobs.values():
                self._on_job(None, job)
        informers.workloads.listen(self._on_workload)
        for workload in informers.workloads.values():
            self._on_workload(None, workload)
        informers.pods.listen(self._on_pod)

    def compare(self, stored: Mapping[str, tuple[str, bool]]) -> list[str]:
        """Note each job that differs from its stored version. Returns the UIDs that have no job."""
        for uid in stored.keys() - self._jobs.keys():
            if job := self._informers.job(uid):  # it has left its queue
                self._jobs[uid] = _Tracked(job)
        for uid, tracked in self._jobs.items():
            version, has_manifest = stored.get(uid, ("", False))
            is_current = version == self._version(tracked)
            if not (tracked.deleted_at or (has_manifest and (is_current or tracked.manifest_seen))):
                self.manifests.want(tracked.job)
            if is_current and uid not in self.manifests and not tracked.deleted_at:
                self.changed.pop(uid, None)
                tracked.waits = ()
            else:
                self._mark(uid)
        return list(stored.keys() - self._jobs.keys())

    def want_unseen_manifests(self) -> None:
        """For when the database cannot say which it lacks. A job may go with no watch event."""
        for tracked in self._jobs.values():
            if not (tracked.deleted_at or tracked.manifest_seen):
                self.manifests.want(tracked.job)

    def take_gone(self, routes: Routes) -> Iterator[tuple[Change, float]]:
        """The last change of each job that is gone, which is then forgotten."""
        while self._gone:
            uid = self._gone.pop()
            taken = self._take(uid, routes, last=True)
            self.manifests.forget(uid)
            del self._jobs[uid]
            if taken:
                yield taken

    def take(self, routes: Routes) -> Iterator[tuple[Change, float]]:
        """The changes of other jobs, oldest first, and since when each has waited."""
        for uid in list(self.changed):
            if uid not in self._gone and (taken := self._take(uid, routes, last=False)):
                yield taken

    def put_back(self, change: Change, since: float) -> None:
        uid = change.record.job.uid
        tracked = self._jobs[uid]
        tracked.waits = (*change.waits, *tracked.waits)[:MOST_WAITS]
        if change.manifest and uid not in self.manifests:
            self.manifests.put(tracked.job, change.manifest, deleted=bool(tracked.deleted_at))
        self.changed[uid] = since

    def _take(self, uid: str, routes: Routes, *, last: bool) -> tuple[Change, float] | None:
        tracked, since = self._jobs[uid], self.changed.pop(uid, self._clock())
        waits, tracked.waits = tracked.waits, ()
        manifest = self.manifests.pop(uid)
        try:
            record = observe(tracked.job, self._workload(tracked), self._pods(tracked), routes)
        except Exception:
            log.exception("the history cannot record %s", key_of(tracked.job))
            return None
        record = replace(record, deleted_at=tracked.deleted_at)
        version = None if last else self._version(tracked)
        return Change(record, waits, version, manifest, tracked.jobless), since

    def _workload(self, tracked: _Tracked) -> Workload | None:
        """A deleted one still tells of a job that will not run again."""
        job = tracked.job
        if found := self._informers.workloads_by_job.first(job.metadata.uid):
            return found
        is_over = tracked.deleted_at or job.metadata.deleting or job.progress().outcome
        return tracked.workload if is_over else None

    def _pods(self, tracked: _Tracked) -> Collection[Pod]:
        uid = tracked.job.metadata.uid
        return tracked.last_pods if tracked.deleted_at else self._informers.pods_by_job[uid]

    def _version(self, tracked: _Tracked) -> str:
        job, pods = tracked.job, self._pods(tracked)
        workload = self._informers.workloads_by_job.first(job.metadata.uid)
        of_pods = sum(map(version_of, pods))
        return f"{version_of(job)} {version_of(workload) if workload else 0} {of_pods}"

    def _mark(self, uid: str) -> None:
        if uid in self._jobs and uid not in self.changed:
            self.changed[uid] = self._clock()

    def _on_decode(self, job: GenericJob, body: bytes) -> None:
        """Notes the job's JSON, unless only its status has changed."""
        tracked = self._jobs.get(job.metadata.uid)
        if tracked and version_of(job) < version_of(tracked.job):
            return
        if tracked is None and not _is_queued(job):
            return
        if not (tracked and tracked.manifest_seen and _same_manifest(job, tracked.job)):
            self.manifests.put(job, body)

    def _on_deleted(self, job: GenericJob, body: bytes) -> None:
        """The last chance for a manifest that is older than this leader, or that found no room."""
        uid = job.metadata.uid
        if (tracked := self._jobs.get(uid)) is None or uid in self.manifests:
            return
        if not tracked.manifest_seen or self.manifests.is_wanted(uid):
            self.manifests.put(job, body, deleted=True)

    def _on_job(self, old: GenericJob | None, new: GenericJob | None) -> None:
        job = new or old
        assert job
        uid = job.metadata.uid
        if uid not in self._jobs and not _is_queued(job):
            return
        tracked = self._jobs.setdefault(uid, _Tracked(job))
        # Kubernetes fails a Job whose pods go first, as in a foreground deletion. It was cancelled.
        if not (tracked.job.metadata.deleting and job.metadata.deleting):
            tracked.job, tracked.jobless = job, False
        tracked.manifest_seen |= uid in self.manifests
        if new:
            tracked.deleted_at = None
            self._gone.discard(uid)
        else:
            tracked.deleted_at = job.metadata.deletion_timestamp or moment(
                self._clock(), exact=True
            )
            tracked.last_pods = tuple(self._informers.pods_by_job[uid])
        self._note_change(uid, tracked)

    def _on_workload(self, old: Workload | None, new: Workload | None) -> None:
        workload = new or old
        assert workload
        uid = workload.job_uid
        if not (tracked := self._jobs.get(uid) or self._track_job_of(workload)):
            return
        tracked.workload = workload
        wait, before = wait_of(new), wait_of(old)
        if wait and not (before and before.code == wait.code):
            # The cluster does not say when a job was held or resumed.
            is_live = before and (wait.code == PENDING or not workload.spec.active)
            wait = wait._replace(since=self._clock()) if is_live else wait
            tracked.waits = (*tracked.waits[: MOST_WAITS - 1], wait)
        self._note_change(uid, tracked)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if (pod := new or old) and pod.job_uid:
            self._mark(pod.job_uid)

    def _note_change(self, uid: str, tracked: _Tracked) -> None:
        self._mark(uid)
        if tracked.deleted_at:
            self.deletion.set()
            has_workload = self._informers.workloads_by_job[uid]
            (self._gone.discard if has_workload else self._gone.add)(uid)

    def _track_job_of(self, workload: Workload) -> _Tracked | None:
        """A Workload can outlast a job that was deleted while no controller ran."""
        owner, meta = workload.metadata.controller, workload.metadata
        kind = self._informers.job_kinds.get((owner.api_version, owner.kind)) if owner else None
        if owner is None or kind is None:
            return None
        job = self._informers.of(kind).get(meta.namespace, owner.name)
        if job and job.metadata.uid == owner.uid:
            tracked = _Tracked(job)
            self.manifests.want(job)
        else:
            about = Meta(owner.name, meta.namespace, owner.uid)
            about.creation_timestamp = meta.creation_timestamp
            deleted_at = meta.deletion_timestamp or moment(self._clock(), exact=True)
            tracked = _Tracked(kind(metadata=about), jobless=True, deleted_at=deleted_at)
        self._jobs[owner.uid] = tracked
        return tracked


def _is_queued(job: GenericJob) -> bool:
    try:
        return bool(job.queue_name())
    except Exception:  # the controller quarantines such a job, and it must not stop the history
        return False


def _same_manifest(a: GenericJob, b: GenericJob) -> bool:
    parts = attrgetter("generation", "labels", "annotations")
    return bool(parts(a.metadata) == parts(b.metadata))
