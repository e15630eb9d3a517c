"""Kubeflow Trainer's TrainJobs under muster's own CRD, from submission to their end."""

import pytest

from muster.kube.errors import Invalid
from tests.support import manifests
from tests.support.kubectl import condition, dig
from tests.support.trainer import runtime, step, train_job, with_dataset
from tests.support.training import costs
from tests.support.waiting import until

CLUSTERS = "ClusterTrainingRuntime"


@pytest.fixture
async def own(kubectl):
    """An admin's runtime that has the name of a built-in one, and is there first."""
    await kubectl.delete_all(CLUSTERS)
    yield await kubectl.create(runtime(name="torch-distributed", kind=CLUSTERS))
    await kubectl.delete(CLUSTERS, "torch-distributed")


async def has(kubectl, kind, name="train"):
    return await kubectl.until("TrainJob", name, lambda job: condition(job, kind))


async def test_it_waits_for_its_runtime_and_then_keeps_it_and_its_finished_work(
    muster, kubectl, kubelets
):
    await kubectl.create(*manifests.queue(cpu=3), train_job(queue="team", numNodes=2))
    reason = await kubectl.waits("train", "Invalid", "TrainJob")
    assert "its TrainingRuntime ours does not exist" in reason

    await kubectl.create(with_dataset())
    await kubelets.finish("train-dataset-initializer-0")
    first = await kubelets.running("train-node-0", 2)
    await kubectl.delete("TrainingRuntime", "ours")
    await kubectl.create(runtime(step(container={"image": "other"})))
    with pytest.raises(Invalid, match="runtimeRef cannot be changed"):
        await kubectl.patch("TrainJob", "train", spec={"runtimeRef": {"name": "other"}})

    await kubectl.evict("train-node-0-1")
    await until(lambda: kubelets.seen["train-node-0"] == 4, "both nodes to be replaced")
    await kubelets.running("train-node-0", 2)
    await kubectl.patch("TrainJob", "train", spec={"suspend": True})
    await has(kubectl, "Suspended")
    await kubelets.gone("train-node-0")
    await kubectl.usage("team", {})
    await kubectl.patch("TrainJob", "train", spec={"suspend": False})
    last = await kubelets.running("train-node-0", 2)
    await kubectl.until("TrainJob", "train", lambda job: not job["status"].get("conditions"))
    await kubelets.finish("train-node-0", 2)

    status = (await has(kubectl, "Complete"))["status"]
    assert {pod["spec"]["containers"][0]["image"] for pod in (*first, *last)} == {"none"}
    assert (kubelets.seen["train-dataset-initializer-0"], costs(status)) == (1, (0, 1))
    assert [(each["name"], each["succeeded"]) for each in status["jobsStatus"]] == [
        ("dataset-initializer", 1),
        ("node", 1),
    ]
    await kubectl.usage("team", {})


async def test_the_built_in_runtimes_leave_an_admins_alone_and_any_user_can_run_them(
    controller, kubectl, kubelets, become, own
):
    await controller.start()
    user, _ = await become("muster-batch-user")

    await user.create(
        train_job("late", "torch-distributed", spec={"activeDeadlineSeconds": 1}),
        train_job("far", "torch-distributed", spec={"managedBy": "kueue.x-k8s.io/multikueue"}),
        train_job("mpi", "deepspeed-distributed", numNodes=2),
    )

    await kubelets.running("mpi-node-0")
    await kubelets.finish("mpi-launcher-0")
    await has(kubectl, "Complete", "mpi")
    await kubelets.gone("mpi-node-0")
    assert condition(await has(kubectl, "Failed", "late"), "Failed")[1] == "DeadlineExceeded"
    assert dig(await user.get(CLUSTERS, "torch-distributed"), "spec") == own["spec"]
    assert "status" not in await user.get("TrainJob", "far")
    assert await user.list("TrainingRuntime") == []
