"""Creating the built-in runtimes, and waking the TrainJobs that wait for a runtime."""

import contextlib
from functools import partial

from muster.controller.state.manager import Manager
from muster.integrations.interface import Reference
from muster.integrations.trainer import built_in
from muster.integrations.trainer.job import TrainJob
from muster.integrations.trainer.queued import QueuedTrainJob
from muster.integrations.trainer.runtime import ClusterTrainingRuntime, Runtime, TrainingRuntime
from muster.kube.errors import Conflict
from muster.kube.resource import Key
from muster.kube.workqueue import WorkQueue


def setup(manager: Manager) -> None:
    for kind in (TrainingRuntime, ClusterTrainingRuntime):
        manager.informers.of(kind).listen(partial(_wake_jobs, manager))
    if TrainJob not in manager.informers.unmanaged_kinds:
        _create_built_in(manager)


def _create_built_in(manager: Manager) -> None:
    """Only as a session begins, so that an admin can delete one and then create their own."""
    bodies = {each["metadata"]["name"]: each for each in built_in.runtimes()}

    async def create(name: str) -> None:
        if not manager.informers.of(ClusterTrainingRuntime).get("", name):
            with contextlib.suppress(Conflict):
                await manager.writer.create(ClusterTrainingRuntime, Key("", name), bodies[name])

    work = WorkQueue[str](workers=len(bodies), namespace_of=lambda name: "")
    manager.add_controller(work, create)
    for name in bodies:
        work.add(name)


def _wake_jobs(manager: Manager, old: Runtime | None, new: Runtime | None) -> None:
    if old or not new:
        return
    named = Reference(type(new), new.metadata.namespace, new.metadata.name)
    for kind in (TrainJob, QueuedTrainJob):
        for job in manager.informers.of(kind).values():
            if job.unresolved() == named:
                manager.enqueue_job(job.metadata.uid)
