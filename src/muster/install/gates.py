"""Taking muster's scheduling gate out of every Job and pod, so that they go on without muster.

A Job's template can change only while the Job is suspended and has no start time. So each running
Job is suspended for a moment, and Kubernetes would then delete its pods. It first removes a pod's
finalizer, and gives up if it cannot, so an admission policy that refuses this keeps the pods.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterable

from muster import keys
from muster.api.installation.policies import on, policy
from muster.api.k8s.meta import Json, Object, title
from muster.api.k8s.patch import Patch, conditional, with_finalizer
from muster.api.k8s.pod import Pod, SchedulingGate
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import Workload
from muster.api.podspec import inject
from muster.api.podspec.pod_info import role_of
from muster.controller.state.discovery import unmanaged_kinds
from muster.core.model.admission import Assignment
from muster.core.model.gang import PodControl
from muster.core.model.resources import Resources
from muster.install import apply as install_apply
from muster.install.objects import delete_if_ours, list_if_served
from muster.integrations.batch import job as batch
from muster.integrations.interface import GenericJob
from muster.integrations.registry import job_kinds
from muster.integrations.suspended.job import SuspendedJob
from muster.integrations.workload.reader import read_admission
from muster.kube.client import Client
from muster.kube.errors import ApiError, Conflict, Forbidden, KubeError, NotFound, is_refusal
from muster.kube.informer import key_of
from muster.kube.parallel import for_each_parallel
from muster.kube.resource import PODS, resource_of

POLICY = "muster-uninstalling"
POLICY_WITHIN = 30.0  # seconds in which the API server must begin to apply it
POLICY_SPREADS_IN = 2.0  # seconds; each API server of a cluster reloads its policies every second
LEAST_FOR_JOBS = 30.0  # seconds for Kubernetes' Job controller, even if the caller would not wait
MOST_WRITES = 20  # to one object, of which all but four can only be lost to other writers
_NO_FLAVOR = Assignment(batch.ROLE, 0, {}, Resources())
_FINALIZER = batch.Job.TRACKING_FINALIZER


class GateRemover:
    def __init__(self, client: Client, *, beside_kueue: bool = False) -> None:
        self.jobs: list[GenericJob] = []  # the running jobs that no longer have the gate
        self.pods = 0  # how many were let through
        self.failures: list[str] = []
        self._client = client
        self._beside_kueue = beside_kueue  # then the pods at Kueue's gate are its own
        self._flavors: dict[tuple[str | None, str], Assignment] = {}  # by the job's UID, and role
        self._deadline = 0.0

    async def run(self, within: float) -> None:
        """The controller must have stopped. The Jobs go first, since they make more gated pods."""
        for workload in await list_if_served(self._client, Workload):
            for each in admission.assignments if (admission := read_admission(workload)) else ():
                self._flavors[workload.job_uid, each.role] = each.unpinned()
        for kind in job_kinds(await unmanaged_kinds(self._client)).values():
            if issubclass(kind, SuspendedJob):
                marked = filter(self._step, await list_if_served(self._client, kind))
                await for_each_parallel(marked, self._free_suspended_job)
        jobs = [job for job in await list_if_served(self._client, batch.Job) if self._step(job)]
        async with _keeping_pods(self._client, jobs):
            self._deadline = time.monotonic() + max(within, LEAST_FOR_JOBS)
            await for_each_parallel(jobs, self._free_job)
        pods = await list_if_served(self._client, Pod)
        if self._beside_kueue:
            pods = [pod for pod in pods if SchedulingGate(keys.GATE) in pod.spec.scheduling_gates]
        await for_each_parallel(filter(self._step, pods), self._free_pod)

    def _step(self, stored: Object) -> Patch | None:
        """The next write, chosen from the present state, so that a later run can go on with it."""
        if isinstance(stored, batch.Job):
            return _next_write(stored, self._flavors.get(_charged_as(stored), _NO_FLAVOR))
        if isinstance(stored, SuspendedJob):
            return stored.without_gate()
        if isinstance(stored, Pod) and stored.live and stored.spec.is_gated:
            return inject.ungate(
                stored, self._flavors.get((stored.job_uid, role_of(stored)), _NO_FLAVOR)
            )
        return None

    async def _free_job(self, job: batch.Job) -> None:
        was_running = not job.spec.suspend or keys.RESUME in job.metadata.annotations
        with contextlib.suppress(NotFound):
            is_free = await self._write_all(job)
            if was_running and is_free:
                self.jobs.append(job)
            elif was_running:
                with contextlib.suppress(ApiError):  # the failure is reported already
                    await self._client.patch(resource_of(batch.Job), key_of(job), _RESUME)
            await self._until_seen_running(job)

    async def _free_suspended_job(self, job: SuspendedJob) -> None:
        with contextlib.suppress(NotFound):
            if await self._write_all(job) and not job.is_suspended:
                self.jobs.append(job)

    async def _free_pod(self, pod: Pod) -> None:
        with contextlib.suppress(NotFound):
            is_free = await self._write_all(pod)
            self.pods += is_free

    async def _write_all(self, stored: Object) -> bool:
        """False if it fails, which must not keep the other objects gated."""
        resource, key = resource_of(type(stored)), key_of(stored)
        why = "others keep changing it"
        try:
            for _ in range(MOST_WRITES):
                if (patch := self._step(stored)) is None:
                    return True
                with contextlib.suppress(Conflict):
                    await self._client.patch(resource, key, patch.body, patch.part)
                stored = await self._client.get(resource, key, type(stored))
        except ApiError as error:
            if not is_refusal(error):
                raise
            why = str(error)
        self.failures.append(f"{title(stored)} keeps the gate {keys.GATE}: {why}")
        return False

    async def _until_seen_running(self, job: batch.Job) -> None:
        """A new start time shows that Kubernetes no longer acts on an older version of the Job."""
        while time.monotonic() < self._deadline:
            job = await self._client.get(resource_of(batch.Job), key_of(job), batch.Job)
            if job.spec.suspend or job.status.start_time:
                return
            await asyncio.sleep(install_apply.POLL_EVERY)


_RESUME: Json = {"metadata": {"annotations": {keys.RESUME: None}}, "spec": {"suspend": False}}


def _charged_as(job: batch.Job) -> tuple[str, str]:
    """The UID of the job that its pods belong to, and their role."""
    labels = job.spec.template.metadata.labels
    if job.is_gated_part():
        return labels[keys.JOB_UID], labels.get(kueue.POD_SET, "")
    return job.metadata.uid, batch.ROLE


def _next_write(job: batch.Job, flavors: Assignment) -> Patch | None:
    is_paused = keys.RESUME in job.metadata.annotations
    is_ending = any(each.holds and each.type != "Suspended" for each in job.status.conditions)
    is_gated = job.pod_control() is PodControl.GATED or job.is_gated_part()
    if is_ending or job.metadata.deleting or not is_gated:
        return conditional(job, _RESUME) if is_paused else None
    if not job.spec.suspend:
        paused = {"annotations": {keys.RESUME: "true"}}
        return conditional(job, {"metadata": paused, "spec": {"suspend": True}})
    if job.status.start_time:
        # Kubernetes may never see the suspension. With this condition it confirms the resumption.
        status = {"startTime": None, "conditions": [{"type": "Suspended", "status": "True"}]}
        return conditional(job, {"status": status}, "status")
    return job.without_gate(flavors if is_paused else _NO_FLAVOR)


@contextlib.asynccontextmanager
async def _keeping_pods(client: Client, jobs: Iterable[batch.Job]) -> AsyncIterator[None]:
    """After an error the policy stays, since a Job may still be suspended. A later run ends it."""
    if uids := {_charged_as(job)[0] for job in jobs}:
        await install_apply.apply(client, _policy())
        await _until_refused(client, uids)
    yield
    for manifest in reversed(_policy()):
        await delete_if_ours(client, *install_apply.address(manifest))


def _policy() -> list[Json]:
    was_tracked, is_tracked = (
        f"'{_FINALIZER}' in {pod}.metadata.?finalizers.orValue([])"
        for pod in ("oldObject", "object")
    )
    stays = (
        "!has(oldObject.metadata.deletionTimestamp)"
        " && !(oldObject.status.phase in ['Succeeded', 'Failed'])"
    )
    message = "`muster uninstall` keeps this pod running; if it was interrupted, run it again"
    rules = {f"{is_tracked} || !({was_tracked})": message}
    rule, binding = policy(POLICY, on([Pod], "UPDATE"), stays, rules)
    # The pods of a Job that Kueue started, with its topology gate, have no label of muster's.
    of_a_job = {"matchExpressions": [{"key": kueue.POD_SET, "operator": "Exists"}]}
    rule["spec"]["matchConstraints"]["objectSelector"] = of_a_job
    return [rule, binding]


async def _until_refused(client: Client, job_uids: set[str]) -> None:
    """Try as a dry run what the policy must refuse, on one of the pods that it is to keep."""
    deadline = time.monotonic() + POLICY_WITHIN
    while time.monotonic() < deadline:
        pods = (pod for pod in await list_if_served(client, Pod) if pod.job_uid in job_uids)
        if (pod := next(filter(_is_kept, pods), None)) is None:
            return None
        untrack = with_finalizer(pod, _FINALIZER, present=False).body
        try:
            with contextlib.suppress(NotFound, Conflict):
                await client.patch(PODS, key_of(pod), untrack, "", {"dryRun": "All"})
        except Forbidden:
            return await asyncio.sleep(POLICY_SPREADS_IN)
        await asyncio.sleep(install_apply.POLL_EVERY)
    raise KubeError(
        f"the API server does not apply the admission policy {POLICY}, without which running Jobs"
        " would restart; run this again"
    )


def _is_kept(pod: Pod) -> bool:
    meta = pod.metadata
    is_ours = kueue.POD_SET in meta.labels
    return is_ours and _FINALIZER in meta.finalizers and not (pod.ended or meta.deleting)
