"""Listing, holding, resuming and cancelling."""

from unittest.mock import ANY

from tests.cli.shell import SMALL
from tests.support.training import reaches


async def test_a_jobs_life_as_the_listings_show_it(muster, kubectl):
    assert "there are no jobs" in (await muster.ok("jobs")).err
    flags = ("--name", "a", "--gpus", 1, "--cpu", "500m", "--memory", "1Mi")
    assert (await muster.ok("run", "-d", *flags, "sleep", 600)).out == "pytorchjob/a\n"
    await reaches(kubectl, "Running", "a")
    assert (await muster.listed())["a"] == {
        "kind": "PyTorchJob",
        "apiVersion": "kubeflow.org/v1",
        "namespace": kubectl.namespace,
        "name": "a",
        "uid": (await kubectl.get("PyTorchJob", "a"))["metadata"]["uid"],
        "queue": "default",
        "state": "Running",
        "wait": None,
        "reason": None,
        "exitCode": None,
        "pods": {"wanted": 1, "running": 1, "succeeded": 0, "failed": 0},
        "requests": {"cpu": 0.5, "memory": 2**20, "nvidia.com/gpu": 1},
        "createdAt": ANY,
        "admittedAt": ANY,
        "finishedAt": None,
        "runTime": None,
        "expectedStart": None,
        "startIsLowerBound": False,
        "reserved": False,
        "user": ANY,
        "cause": None,
        "timeUsed": ANY,
        "array": None,
        "arrayId": None,
        "arrayIndex": None,
        "deletedAt": None,
    }
    await kubectl.until(
        "ClusterQueue", kubectl.namespace, lambda q: q["status"]["admittedWorkloads"]
    )
    assert "cpu=500m/2, memory=1Mi/1Gi, nvidia.com/gpu=1/1" in (await muster.ok("queues")).out
    quota = {"flavor": "default", "resource": "cpu", "used": 0.5, "nominal": 2, "capability": None}
    assert (await muster.listed("queues"))["default"]["quotas"][0] == quota

    await muster.ok("hold", "a")
    await kubectl.waits("a", "Held", "PyTorchJob")
    row = (await muster.ok("jobs")).out.splitlines()[1]
    assert row.split()[:3] == ["pytorchjob/a", "default", "Held"]
    assert kubectl.namespace in (await muster.ok("jobs", "-A")).out
    waited = await muster("wait", "a", "--timeout", "0.1s")
    assert (waited.code, "is on hold" in waited.err) == (124, True)

    await muster.ok("resume", "pytorchjobs.kubeflow.org/a")
    await reaches(kubectl, "Running", "a")
    await muster.ok("cancel", "a")
    assert await kubectl.get("PyTorchJob", "a") is None
    assert all(pod["status"]["phase"] == "Failed" for pod in await kubectl.list("Pod"))


async def test_a_wrong_name_stops_the_whole_command(muster, kubectl):
    await muster.ok("run", "--name", "train", *SMALL, "true")
    (await muster("cancel", "train", "trian")).refused(
        "no job 'trian'", "did you mean 'train'?", "nothing was done"
    )
    (await muster("logs", "a,b=c")).refused("no job 'a,b=c'", "muster jobs")
    (await muster("wait", "secret/train")).refused("'secret' is not a kind of job")
    (await muster("hold", "train")).refused("already succeeded")
    assert await kubectl.get("PyTorchJob", "train")
