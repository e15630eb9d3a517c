"""A cluster that has the JobSet controller, and then gets Kubeflow Trainer's too."""

import pytest

from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.errors import Forbidden
from tests.support import (
    accounts,
    incumbents,
    jobset_controller,
    jobsets,
    manifests,
    trainer_controller,
)
from tests.support.kubectl import Kubectl, condition, dig
from tests.support.trainer import patch, runtime, train_job, with_dataset
from tests.support.waiting import until


async def test_muster_runs_train_jobs_until_the_trainer_comes_and_then_only_queues_them(
    plane, kubectl, kubelets, controller, muster, tmp_path
):
    await incumbents.create(kubectl.client, jobset_controller.DEFINITION)
    code, said = await muster("install", "--crds-only")
    assert code == 0, said
    await accounts.grant(plane)
    await controller.start()
    await kubectl.create(*manifests.queue(cpu=3), runtime(), train_job("own", queue="team"))
    await kubelets.finish("own-node-0")
    await kubectl.workload("own", lambda found: condition(found, "Finished"), "TrainJob")
    assert await kubectl.list("JobSet") == []
    await kubectl.clear("TrainJob", "Workload", "Pod")

    await controller.stop()
    for definition in trainer_controller.DEFINITIONS:
        await incumbents.delete(kubectl.client, definition)
        await incumbents.create(kubectl.client, definition)
    await incumbents.create(kubectl.client, with_dataset())
    await until(lambda: no_longer_serves_musters(kubectl), "discovery to show the Trainer's CRDs")
    await controller.start()
    path = await accounts.with_role(kubectl, plane, "muster-batch-user", tmp_path)
    async with (
        jobset_controller.running(kubectl),
        trainer_controller.running(kubectl),
        Client(kubeconfig.load([path])) as client,
    ):
        await it_is_queued(kubectl, Kubectl(client, kubectl.namespace, plane), kubelets)
    assert await kubectl.list("ClusterTrainingRuntime") == []


async def no_longer_serves_musters(kubectl):
    groups = (await kubectl.client.read("/apis", dict))["groups"]
    theirs = (each for each in groups if each["name"] == trainer_controller.GROUP)
    return [version["version"] for each in theirs for version in each["versions"]] == ["v1alpha1"]


async def it_is_queued(kubectl, user, kubelets):
    own = {"runtimePatches": [patch({"serviceAccountName": "default"})]}
    await incumbents.create(kubectl.client, train_job(queue="team", numNodes=2, spec=own))
    (fetch,) = (await jobsets.running(kubelets, "train", 1)).values()
    await kubectl.usage("team", {"any/cpu": "3"})
    await kubelets.exit(fetch)
    first = await jobsets.running(kubelets, "train", 2)
    await kubectl.usage("team", {"any/cpu": "2"})
    (workload,) = await kubectl.list("Workload")
    assert dig(workload, "metadata.ownerReferences.0.kind") == "TrainJob"
    with pytest.raises(Forbidden, match="without quota"):
        await user.patch("TrainJob", "train", spec={"trainer": {"numNodes": 9}})

    await kubectl.patch("Workload", workload["metadata"]["name"], spec={"active": False})
    await kubectl.usage("team", {})
    await kubectl.until(
        "TrainJob", "train", lambda job: job["spec"]["runtimePatches"] == own["runtimePatches"]
    )
    await kubectl.patch("Workload", workload["metadata"]["name"], spec={"active": True})
    for pod in (await jobsets.running(kubelets, "train", 2, unlike=first.values())).values():
        await kubelets.exit(pod)
    await kubectl.workload("train", lambda found: condition(found, "Finished"), "TrainJob")
