"""How a job's end is recorded and released when it is deleted, or its user writes odd things."""

import time
from asyncio import sleep

import pytest

from muster import keys
from muster.api.k8s.meta import moment
from muster.integrations.batch.job import INDEX
from tests.faults.model.store import Refusal
from tests.logs.world import in_virtual_time
from tests.support import manifests
from tests.support.kubectl import dig
from tests.support.training import pytorch_job, state_of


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


def gang(workers, **fields):
    container = manifests.container({"cpu": "100m"}, name="pytorch", command=["endless", "3"])
    template = {"spec": {"containers": [container]}}
    return pytorch_job(roles={"Worker": workers}, template=template, **fields)


async def causes_of(world):
    workload = await world.kubectl.workload("train", kind="PyTorchJob")
    return [(each["number"], each.get("cause")) for each in dig(workload, "status.muster.attempts")]


@in_virtual_time
async def test_a_drain_with_no_spare_node_ends_one_attempt(world):
    await world.start(nodes=1)
    await world.kubectl.create(gang(2))
    await sleep(10)
    await world.kubectl.patch("Node", "node-0", spec={"unschedulable": True})
    await world.kubectl.delete("Pod", "train-worker-1")
    await sleep(60)
    assert (await causes_of(world), world.store.all("Pod")) == ([(1, "LostNode")], [])
    await world.kubectl.patch("Node", "node-0", spec={"unschedulable": False})
    await sleep(60)
    assert await causes_of(world) == [(1, "LostNode"), (2, None)]
    assert [pod["metadata"]["annotations"][keys.ATTEMPT] for pod in world.store.all("Pod")] == [
        "2"
    ] * 2


@pytest.mark.parametrize("requeues", ["0", "1"])
@in_virtual_time
async def test_a_success_that_a_kubelet_reports_after_the_time_limit_counts(world, requeues):
    await world.start(nodes=1)
    made = gang(1, run={"activeDeadlineSeconds": 30})
    made["metadata"]["annotations"] = {keys.REQUEUE_ON_TIMEOUT: requeues}
    await world.kubectl.create(made)
    await sleep(10)
    world.kubelets.dead.add("node-0")
    end = {"terminated": {"exitCode": 0, "finishedAt": moment(time.time())}}
    await sleep(25)
    (pod,) = world.store.all("Pod")
    assert pod["metadata"]["deletionTimestamp"]
    status = {
        "phase": "Succeeded",
        "startTime": pod["metadata"]["creationTimestamp"],
        "observedGeneration": pod["metadata"]["generation"],
        "containerStatuses": [{"name": "pytorch", "restartCount": 0, "state": end}],
    }
    await world.kubectl.patch("Pod", "train-worker-0", "status", status=status)
    world.kubelets.revive("node-0", rebooted=False)
    await world.kubectl.delete("Pod", "train-worker-0", grace=0)
    await sleep(60)
    assert state_of(await world.kubectl.get("PyTorchJob", "train")) == "Succeeded"
    assert await causes_of(world) == [(1, "Succeeded")]
