"""Asking the API server what a job's pods will be, by creating one with `dryRun=All`."""

import asyncio
import contextlib
from collections.abc import Callable

import msgspec

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.meta import Json, Object, reader
from muster.api.k8s.pod import Pod
from muster.api.k8s.quantity import parse_valid
from muster.api.k8s.resource_quota import ResourceQuota
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import PodSet, Workload
from muster.api.podspec.inject import for_kube_scheduler
from muster.api.podspec.shape import PodShape, copies_labels
from muster.controller.state.informers import Informers
from muster.controller.state.pod_shapes import PodShapes, ShapeKey
from muster.controller.state.refusals import LONGEST_REFUSAL
from muster.controller.state.shape_answers import Doubt, Refused
from muster.core import reasons
from muster.core.model.gang import PodControl
from muster.core.model.wait_reason import WaitCode
from muster.integrations.interface import GenericJob
from muster.kube import errors
from muster.kube.client import Client
from muster.kube.resource import PODS
from muster.kube.workqueue import WorkQueue, drained

WORKERS = 8
HEAD_START = 5.0  # seconds that a new leader waits for the first answers
_read_pod = reader(Pod)


class DryRuns:
    def __init__(self, client: Client, informers: Informers, clock: Callable[[], float]) -> None:
        self.shapes = PodShapes(clock)
        self.work = WorkQueue[ShapeKey](workers=WORKERS, namespace_of=lambda key: key.namespace)
        self.shapes.on_due = self.work.add
        self._client = client
        self._informers = informers
        self._clock = clock
        informers.limit_ranges.listen(self._edited)
        informers.runtime_classes.listen(self._edited)
        informers.priority_classes.listen(self._edited)
        informers.namespaces.listen(self._namespace_changed)
        informers.resource_quotas.listen(self._quota_changed)

    async def prefetch(self) -> None:
        """Ask about the Workloads that exist, so that each needs reading only once."""
        for workload in self._informers.workloads.values():
            if keys.ADOPTED not in workload.metadata.labels:
                self.shapes.track(workload, self._informers.job(workload.job_uid))
        async with asyncio.TaskGroup() as tasks:
            asking = tasks.create_task(self.work.run(self.reconcile))
            await drained([self.work], HEAD_START)
            asking.cancel()

    async def reconcile(self, key: ShapeKey) -> None:
        self.work.cancel_timer(key)
        while key in self.shapes:
            (due, uid), now = self.shapes[key].next_question(), self._clock()
            if now < due:
                self.work.add_after(key, due - now)
                return
            if not uid:
                del self.shapes[key]
                return
            (workload,), role = (
                self._informers.workloads_by_uid[uid],
                self.shapes.role_with(key, uid),
            )
            pod_set = next(each for each in workload.spec.pod_sets if each.name == role)
            self.shapes.record(key, uid, await self._ask(workload, pod_set), now)

    async def _ask(self, workload: Workload, pod_set: PodSet) -> PodShape | Refused:
        job = self._informers.job(workload.job_uid)
        body, namespace = sample_pod(workload, pod_set, job), workload.metadata.namespace
        try:
            pod = _read_pod(await self._client.create(PODS, namespace, body, {"dryRun": "All"}))
        except errors.ApiError as error:
            if not errors.is_refusal(error):
                raise
            # The pods of a Workload with no job are another's, and it may add what they lack.
            return _refused(error, job) if job else PodShape(pod_set.template.pod_spec())
        own = body["metadata"]["labels"]
        return PodShape(pod.spec, {k: v for k, v in pod.metadata.labels.items() if own.get(k) != v})

    def _edited(self, old: Object | None, new: Object | None) -> None:
        if either := new or old:
            self.shapes.invalidate(either.metadata.namespace)

    def _namespace_changed(self, old: Object | None, new: Object | None) -> None:
        if either := new or old:
            self.shapes.invalidate(either.metadata.name)

    def _quota_changed(self, old: ResourceQuota | None, new: ResourceQuota | None) -> None:
        if old and new and (old.spec, old.status.hard) == (new.spec, new.status.hard):
            self.shapes.quota_freed(new.metadata.namespace)
        else:
            self._edited(old, new)


def sample_pod(workload: Workload, pod_set: PodSet, job: GenericJob | None) -> Json:
    draft = pod_set.template.as_pod()
    if job:
        with contextlib.suppress(BadField):  # its Workload says so, or is about to
            draft = job.sample_pod(pod_set)
    meta, owner = draft["metadata"], workload.metadata.controller
    # The API server would copy one pod's rank labels into the selectors of the whole role.
    labels = (
        pod_set.template.metadata.labels if copies_labels(pod_set.template) else meta.get("labels")
    )
    ours = {keys.JOB_UID: workload.job_uid, kueue.POD_SET: pod_set.name}
    metadata = {
        "generateName": f"{workload.job_name}-",
        "labels": (labels or {}) | ours,
        "annotations": meta.get("annotations"),
        "ownerReferences": [msgspec.to_builtins(owner)] if owner else [],
    }
    spec = for_kube_scheduler(draft["spec"])
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _refused(error: errors.ApiError, job: GenericJob) -> Refused:
    text = errors.without_subject(error)[:LONGEST_REFUSAL]
    if isinstance(error, errors.Malformed):
        return Refused(reasons.pod_refused(WaitCode.INVALID, text))
    if (requested := errors.over_quota(error)) is not None:
        usage = parse_valid(dict(requested))
        return Refused(reasons.pod_refused(WaitCode.RESOURCE_QUOTA, text), Doubt.QUOTA, usage)
    by_another = job.POD_CONTROL is not PodControl.MANAGED
    doubt = Doubt.IDENTITY if by_another and errors.is_by_site_policy(error) else None
    return Refused(reasons.pod_refused(WaitCode.REFUSED, text), doubt)
