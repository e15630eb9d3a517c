"""`discover_hosts.sh` follows an MPIJob's workers, and an elastic job's other pods run on."""

import re
import time

from muster import keys
from tests.support import manifests
from tests.support.kubectl import dig
from tests.support.training import costs, reaches, training_job
from tests.support.waiting import until

SMALL = manifests.template("10m")


def listed(config):
    return [int(rank) for rank in re.findall(r"worker-(\d+)", config["data"]["discover_hosts.sh"])]


async def discovers(kubectl, *ranks):
    return await kubectl.until("ConfigMap", "train-config", lambda found: listed(found) == [*ranks])


def uids(pods):
    return {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in pods}


async def test_an_elastic_job_loses_a_worker_grows_and_shrinks(muster, kubectl, kubelets):
    job = training_job("MPIJob", roles={"Launcher": 1, "Worker": 2}, template=SMALL)
    launcher = dig(job, "spec.mpiReplicaSpecs.Launcher.template")
    command = ["horovodrun", "--host-discovery-script", "/etc/mpi/discover_hosts.sh"]
    launcher["spec"] = {"containers": [manifests.container({}, "mpi", command=command)]}
    await kubectl.create(job)
    first = uids(await kubelets.running("train", 3))
    await discovers(kubectl, 0, 1)

    kubelets.never_ready.add("train")
    await kubectl.evict("train-worker-0")
    await discovers(kubectl, 1)
    await kubectl.patch("MPIJob", "train", spec={"mpiReplicaSpecs": {"Worker": {"replicas": 3}}})
    await kubectl.until("Pod", "train-worker-2")
    config = await kubectl.get("ConfigMap", "train-config")
    assert (listed(config), len(config["data"]["hostfile"].splitlines())) == ([1], 3)

    kubelets.let_go("train")
    await discovers(kubectl, 0, 1, 2)
    await kubectl.patch("MPIJob", "train", spec={"mpiReplicaSpecs": {"Worker": {"replicas": 2}}})
    await discovers(kubectl, 0, 1)

    pods = await kubelets.running("train", 3)
    kept = [name for name, uid in uids(pods).items() if first[name] == uid]
    assert kept == ["train-launcher", "train-worker-1"]
    assert keys.HOSTS_CHANGED in pods[0]["metadata"]["annotations"]
    assert costs(await reaches(kubectl, "Running", kind="MPIJob")) == (0, 1)


async def test_a_gang_starts_with_few_writes_and_its_launcher_finds_it_whole(
    controller, proxy, kubectl, kubelets
):
    controller.kubeconfig, workers = proxy.kubeconfig, 30
    await controller.start()
    kubelets.never_ready.add("train")
    roles, began = {"Launcher": 1, "Worker": workers}, time.monotonic()
    waits = {"launcherCreationPolicy": "WaitForWorkersReady"}
    await kubectl.create(training_job("MPIJob", roles=roles, template=SMALL, **waits))
    await until(lambda: len(kubelets.live("train")) == workers)
    await discovers(kubectl)

    for pod in kubelets.live("train"):
        await kubelets.report(pod, "Running", {"running": {}})

    launcher = await kubectl.until("Pod", "train-launcher")
    config = await kubectl.get("ConfigMap", "train-config")
    assert listed(config) == list(range(workers))
    assert int(config["metadata"]["resourceVersion"]) < int(launcher["metadata"]["resourceVersion"])
    # One to create it, one when it is whole, and no more than one a second in between.
    assert len(proxy.writes("configmaps")) <= 2 + (time.monotonic() - began)
