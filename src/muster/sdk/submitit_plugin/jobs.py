"""submitit's view of muster's jobs: Slurm's states, and one look at the cluster for an array."""

import asyncio
import time
from typing import Any, TypeVar

from submitit.core import core, logger, utils

from muster.cli.follow import progress
from muster.cli.follow.tracker import track
from muster.cli.objects import by_name, objects
from muster.cli.submit.creation import delete_job
from muster.core.model.causes import Cause
from muster.integrations.kubeflow.pytorch import PyTorchJob
from muster.kube.client import Client
from muster.sdk import following
from muster.sdk.errors import MusterError
from muster.sdk.job import Job
from muster.view.jobs import JobView, State

_Result = TypeVar("_Result", covariant=True)
LOOK_EVERY = 30  # seconds at most; a result is noticed sooner, by its file
_STATES = {
    State.RUNNING: "RUNNING",
    State.STOPPING: "COMPLETING",
    State.SUCCEEDED: "COMPLETED",
    State.FAILED: "FAILED",
}
_FAILURES = {Cause.TIMED_OUT: "TIMEOUT", Cause.OUT_OF_MEMORY: "OUT_OF_MEMORY"}


def info_of(view: JobView) -> dict[str, str]:
    state = _STATES.get(view.state, "PENDING")
    if view.state is State.FAILED and view.cause:
        state = _FAILURES.get(view.cause, state)
    return {"State": state, "Reason": f"{view.handle} {progress.sentence(view)}"}


class Watcher(core.InfoWatcher):
    """Of the jobs that were submitted together."""

    def __init__(self, jobs: dict[str, Job[Any]]) -> None:
        super().__init__(delay_s=LOOK_EVERY)
        self.jobs = jobs  # by submitit's id

    def get_state(self, job_id: str, mode: str = "standard") -> str:
        return self.get_info(job_id, mode).get("State", "UNKNOWN")

    def update(self) -> None:
        wanted = {key: job for key, job in self.jobs.items() if not self.is_done(key, "cache")}
        if wanted:
            self._num_calls += 1
            try:
                self._info_dict |= next(iter(wanted.values())).cluster.call(
                    lambda client: _look(client, wanted)
                )
            except MusterError as error:
                logger.get_logger().warning(f"The jobs' states may be out of date: {error}")
        self._last_status_check = time.time()

    def cancel(self, job_id: str) -> None:
        job, was_done = self.jobs[job_id], self.is_done(job_id, "force")
        if not was_done:  # scancel too leaves an ended job as it is
            job.cancel()
            self._info_dict[job_id] = _deleted(job)


async def _look(client: Client, jobs: dict[str, Job[Any]]) -> dict[str, dict[str, str]]:
    infos = {key: _deleted(job) for key, job in jobs.items()}
    keys, first = {job.uid: key for key, job in jobs.items()}, next(iter(jobs.values()))
    query = by_name(first.name) if len(jobs) == 1 else None
    listed = await objects(client, PyTorchJob, first.namespace, query)
    async with track(client, [job for job in listed if job.metadata.uid in keys]) as tracked:
        stuck = await asyncio.gather(*map(following.is_stuck, tracked))
        for each, is_stuck in zip(tracked, stuck, strict=True):
            info = infos[keys[each.job.metadata.uid]] = info_of(each.view())
            if is_stuck and not each.was_admitted():  # sbatch would have refused it
                await delete_job(client, each.job)
                info["State"] = "FAILED"
    return infos


def _deleted(job: Job[Any]) -> dict[str, str]:
    return {"State": "CANCELLED", "Reason": f"{job.handle} was deleted"}


class MusterJob(core.Job[_Result]):
    watcher: Watcher

    def watched_by(self, watcher: Watcher) -> "MusterJob[_Result]":
        for each in (self, *self._sub_jobs):
            each.watcher = watcher
        watcher.register_job(self.job_id)
        return self

    def _register_in_watcher(self) -> None:
        """Its watcher knows it from the start, and is pickled with it."""

    @property
    def muster_job(self) -> Job[None]:
        return self.watcher.jobs[self.job_id]

    def cancel(self, check: bool = True) -> None:
        try:
            self.watcher.cancel(self.job_id)
        except MusterError:
            if check:
                raise

    def _get_outcome_and_result(self) -> tuple[str, Any]:
        """submitit knows only the job's files, which a job that never started has not written."""
        if self.paths.result_pickle.exists() or self.state == "COMPLETED":
            return super()._get_outcome_and_result()
        if not self.paths.stdout.exists():
            self._results_timeout_s = 0
        try:
            return super()._get_outcome_and_result()
        except utils.UncompletedJobError as error:
            reason = self.get_info("cache").get("Reason")
            hint = f"`muster logs {self.muster_job.name}` may say more"
            raise utils.UncompletedJobError(f"{reason}; {hint}\n{error}") from None
