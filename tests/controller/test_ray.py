"""Ray's kinds under a stand-in for KubeRay's operator, and jobs that grow as they run."""

import pytest

from muster.kube.errors import Forbidden
from tests.support.admission_checks import activate, answer, is_reserved
from tests.support.kubectl import condition, dig, write_manifests
from tests.support.kuberay import ELASTIC, GROUP, kuberay, owned_by, ray_cluster, ray_job
from tests.support.manifests import admission_check, job, node, priority_class, queue
from tests.support.waiting import until

PREEMPTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


async def until_placed(kubelets, name, running, gated=0):
    """The job's running pods, once it has just these and so many at the gate."""

    def probe():
        pods = kubelets.live(name)
        up = [pod for pod in pods if pod["status"]["phase"] == "Running"]
        held = [pod for pod in pods if pod["spec"].get("schedulingGates")]
        return (len(up), len(held), len(pods)) == (running, gated, running + gated) and up

    return await until(probe, lambda: f"{running} + {gated} pods: {kubelets.live(name)}")


async def until_suspended_at_creation(tenant):
    """The API server takes a moment to apply the webhook and the tenant's role to a new kind."""

    async def probe():
        try:
            created = await tenant.create(ray_job("probe", queue=None), query={"dryRun": "All"})
        except Forbidden:
            return False
        return created["spec"].get("suspend")

    await until(probe)


async def test_a_ray_job_is_charged_once_and_returns_after_a_preemption(
    muster, kubectl, kubelets, become, tmp_path
):
    """KubeRay comes and goes while a batch Job runs. It has no more rights than a tenant."""
    tenant, _ = await become("edit")
    await kubectl.create(*queue(cpu=5, **PREEMPTING), priority_class("high", 10))
    await kubectl.patch("ClusterQueue", "team", spec=_with_memory(5))
    await tenant.create(job("bystander", priority="high"))
    bystander = uids(await kubelets.running("bystander"))

    async with kuberay(kubectl, tenant):
        await until_suspended_at_creation(tenant)
        with pytest.raises(Forbidden, match="shutdownAfterJobFinishes: true"):
            await tenant.create(ray_job("endless", shutdownAfterJobFinishes=False))
        train = ray_job("train", cluster={"group": {"numOfHosts": 2}}, ttlSecondsAfterFinished=999)
        write_manifests(tmp_path / "train.json", [train])
        apply = ("apply", "--server-side", "--validate=false", "-f", tmp_path / "train.json")
        await kubectl.run(*apply, check=True)
        first = uids(await kubelets.running("train", 4))
        await kubectl.usage("team", {"any/cpu": "4500m", "any/memory": "200Mi"})
        await kubectl.run(*apply, check=True)
        assert len(await kubectl.list("Workload")) == 2

        # What claims to be its part, and could run pods by itself, is queued like any other job.
        forged = owned_by(await kubectl.get("RayJob", "train"), ray_cluster("forged", queue=None))
        assert (await tenant.create(forged, query={"dryRun": "All"}))["spec"]["suspend"]
        with pytest.raises(Forbidden, match="out of the queues"):
            await tenant.patch("RayJob", "train", spec={"clusterSelector": {"a": "b"}})
        assert uids(await kubelets.running("train", 4)) == first

        await tenant.create(job("urgent", cpu=4, priority="high"))
        await kubelets.running("urgent")
        await kubectl.waits("train", kind="RayJob")
        stored = await kubectl.until("RayJob", "train", lambda j: "muster/undo" not in str(j))
        assert stored["spec"] == train["spec"] | {"suspend": True}
        await kubelets.finish("urgent")
        pods = await kubelets.running("train", 4)
        (submitter,) = (pod for pod in pods if GROUP not in pod["metadata"]["labels"])
        await kubelets.exit(submitter)

        # The cluster outlasts the job, and stays charged until its room is wanted.
        await kubectl.usage("team", {"any/cpu": "4"})
        await tenant.create(job("next", cpu=4, priority="high"))
        await kubelets.running("next")
        ended = await kubectl.workload("train", lambda w: condition(w, "Finished"), "RayJob")
        assert condition(ended, "Finished") == ("True", "Succeeded")
    await kubelets.finish("next")
    await tenant.create(job("afterwards"))
    await kubelets.running("afterwards")
    assert uids(await kubelets.running("bystander")) == bystander


def _with_memory(cpu):
    quotas = [{"name": "cpu", "nominalQuota": cpu}, {"name": "memory", "nominalQuota": "9Gi"}]
    group = {
        "coveredResources": ["cpu", "memory"],
        "flavors": [{"name": "any", "resources": quotas}],
    }
    return {"resourceGroups": [group]}


async def test_a_ray_cluster_grows_within_its_quota_and_outlasts_a_worker(
    controller, kubectl, kubelets, become
):
    tenant, _ = await become("edit")
    await kubectl.create(*queue(cpu=4), node("other"))
    await kubectl.patch("ClusterQueue", "team", spec=_with_memory(4))

    async def scale(kind, name, workers):
        """As Ray's autoscaler does."""
        (group,) = (await kubectl.get(kind, name))["spec"]["workerGroupSpecs"]
        await tenant.patch(kind, name, spec={"workerGroupSpecs": [group | {"replicas": workers}]})

    async with kuberay(kubectl, tenant):
        await controller.start()
        await until_suspended_at_creation(tenant)
        growing = {"enableInTreeAutoscaling": True}
        await tenant.create(ray_job("auto", 0, cluster=growing, submissionMode="InteractiveMode"))
        head = uids(await kubelets.running("auto"))
        await kubectl.workload("auto", lambda w: condition(w, "PodsReady"), "RayJob")
        (cluster,) = await kubectl.list("RayCluster")
        await scale("RayCluster", cluster["metadata"]["name"], 3)
        assert head < uids(await until_placed(kubelets, "auto", 3, gated=1))
        await kubectl.usage("team", {"any/cpu": "3500m", "any/memory": "512Mi"})
        await scale("RayCluster", cluster["metadata"]["name"], 0)
        await kubectl.usage("team", {"any/cpu": "1500m", "any/memory": "512Mi"})
        workload = await kubectl.workload("auto", kind="RayJob")
        await kubectl.patch("Workload", workload["metadata"]["name"], spec={"active": False})
        await kubectl.usage("team", {})

        def on(name):
            return {"nodeSelector": {"kubernetes.io/hostname": name}}

        pool = ray_cluster("pool", annotations=ELASTIC)
        pool["spec"]["headGroupSpec"]["template"]["spec"] |= on("node")
        pool["spec"]["workerGroupSpecs"][0]["template"]["spec"] |= on("other")
        await tenant.create(pool)
        before = uids(await kubelets.running("pool", 2))
        await kubectl.workload("pool", lambda w: condition(w, "PodsReady"), "RayCluster")
        await scale("RayCluster", "pool", 4)
        assert before < uids(await until_placed(kubelets, "pool", 4, gated=1))
        await kubectl.patch("Node", "other", spec={"taints": [_OUT_OF_SERVICE]})
        assert uids(await until_placed(kubelets, "pool", 1, gated=4)) < before
        await kubectl.usage("team", {"any/cpu": "1"})
        workload = await kubectl.workload("pool", kind="RayCluster")
        assert dig(workload, "status.schedulingStats") is None

        # In a queue with an admission check, it is checked before it starts and before it grows.
        await kubectl.create(admission_check())
        await activate(kubectl, "approval")
        checks = {"admissionChecksStrategy": {"admissionChecks": [{"name": "approval"}]}}
        await kubectl.patch("ClusterQueue", "team", spec=checks)
        await kubectl.workload("pool", lambda w: dig(w, "status.admissionChecks"), "RayCluster")
        await tenant.create(ray_cluster("checked", annotations=ELASTIC))
        workload = await kubectl.workload("checked", is_reserved, "RayCluster")
        updates = [{"name": s["name"], "labels": {"a": "b"}} for s in workload["spec"]["podSets"]]
        await answer(kubectl, workload, "Ready", podSetUpdates=updates)
        await kubelets.running("checked", 2)
        await scale("RayCluster", "checked", 2)
        asked = "status.admissionChecks.0.state"
        await kubectl.workload("checked", lambda w: dig(w, asked) == "Pending", "RayCluster")
        await until_placed(kubelets, "checked", 2, gated=1)
        await answer(kubectl, workload, "Ready")
        for pod in await kubelets.running("checked", 3):
            assert pod["metadata"]["labels"]["a"] == "b"


_OUT_OF_SERVICE = {"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}


async def test_an_elastic_batch_job_grows_and_shrinks_without_a_restart(
    muster, kubectl, kubelets, become
):
    tenant, _ = await become("edit")
    await kubectl.create(*queue(cpu=3))
    await tenant.create(job("sweep", annotations=ELASTIC, completions=100))
    first = uids(await kubelets.running("sweep"))
    await tenant.patch("Job", "sweep", spec={"parallelism": 4})
    assert first < uids(await until_placed(kubelets, "sweep", 3, gated=1))
    assert "waits at muster's gate" in str(
        await muster.command("why", "sweep", "-n", kubectl.namespace)
    )

    await tenant.create(job("other", cpu=2))
    await kubectl.waits("other")
    await tenant.patch("Job", "sweep", spec={"parallelism": 1})
    await kubelets.running("other")
    # What it has given back is no longer its own.
    await tenant.patch("Job", "sweep", spec={"parallelism": 2})
    await kubectl.workload("sweep", lambda w: dig(w, "spec.podSets.0.count") == 2)
    await until_placed(kubelets, "sweep", 1, gated=1)
    await kubelets.finish("other")
    await until_placed(kubelets, "sweep", 2)
    assert dig(await kubectl.workload("sweep"), "status.schedulingStats") is None
