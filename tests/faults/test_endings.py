"""How a job's end is recorded and released when it is deleted, or its user writes odd things."""

from asyncio import sleep

import pytest

from muster import keys
from muster.integrations.batch.job import INDEX
from tests.faults.model.store import Refusal
from tests.logs.world import in_virtual_time
from tests.support import manifests
from tests.support.kubectl import dig


def job(program, name="train", **fields):
    container = manifests.container({"cpu": "100m"}, command=[program, "3"])
    pod = {"containers": [container], "restartPolicy": "Never"}
    return manifests.job(name, pods=1, pod=pod, **fields)


@pytest.mark.parametrize("cascade", ["Background", "Foreground"])
@pytest.mark.parametrize(
    ("program", "cause"),
    [("succeeds", "Succeeded"), ("fails", "Crashed"), ("endless", "Cancelled")],
)
@in_virtual_time
async def test_a_job_that_is_deleted_as_it_ends_keeps_its_cause(world, program, cause, cascade):
    causes = []

    def see(kind, stored, event):
        if kind == "Workload":
            causes[:] = [each.get("cause") for each in dig(stored, "status.muster.attempts") or ()]

    def refuse_the_finish(kind, old, new):
        conditions = dig(new, "status.conditions") or ()
        if world.store.all("Job") and any(each["type"] == "Finished" for each in conditions):
            raise Refusal(500, "the job is deleted first")

    world.store.listeners.append(see)
    world.store.gates.append(refuse_the_finish)
    await world.start()
    await world.kubectl.create(job(program))
    await sleep(8)
    world.store.delete("Job", ("lab", "train"), None, None, cascade)
    await sleep(60)
    assert (causes, world.store.all("Workload")) == ([cause], [])


@in_virtual_time
async def test_a_job_in_no_queue_is_released_if_its_dependent_went_unseen(world):
    await world.start()
    await world.kubectl.create(job("endless", "first", queue=None))
    uid = dig(await world.kubectl.get("Job", "first"), "metadata.uid")
    await world.kubectl.create(job("endless", "second", annotations={keys.AFTER_OK: uid}))
    await sleep(5)
    assert dig(await world.kubectl.get("Job", "first"), "metadata.finalizers") == [keys.AWAITED]
    world.kill()
    for name in ("second", "first"):
        await world.kubectl.delete("Job", name)
    await sleep(5)
    world.lead()
    await sleep(20)
    assert world.store.all("Job") == []


@in_virtual_time
async def test_a_made_up_index_is_not_copied_into_the_workload(world):
    made = job("fails")
    made["spec"]["template"]["metadata"] = {"annotations": {INDEX: "1" * 200_000}}
    await world.start()
    await world.kubectl.create(made)
    await sleep(10)
    (attempt,) = dig(await world.kubectl.workload("train"), "status.muster.attempts")
    assert (attempt["cause"], len(str(attempt)) < 2000) == ("Crashed", True)
