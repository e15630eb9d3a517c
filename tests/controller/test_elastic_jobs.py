"""Elastic jobs of each kind change their size, and their other pods run on."""

import asyncio

from tests.controller.test_recovery import ONE_GPU, add_gpu_nodes, power_off
from tests.support import manifests
from tests.support.kubectl import dig
from tests.support.manifests import GPU
from tests.support.training import KINDS, costs, pytorch_job, reaches, training_job
from tests.support.volcano import names, replaced, scale, task, uids, vcjob

BOUNDS = {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 4}}
WORKERS = "spec.pytorchReplicaSpecs.Worker.replicas"
ELASTIC = {"PyTorchJob": BOUNDS, "PaddleJob": BOUNDS, "TFJob": {"enableDynamicWorker": True}}


async def test_each_kind_grows_shrinks_and_loses_a_node(controller, kubectl, kubelets):
    await controller.start(recovery={"lostNodeTimeout": "1s"})

    async def check(kind):
        """It has three nodes to itself, each with room for one pod."""
        name = kind.lower()
        nodes = [manifests.node(f"{name}-{n}", {GPU: 1}) for n in range(3)]
        for node in nodes:
            node["metadata"]["labels"]["pool"] = name
        template = manifests.template(requests={GPU: 1}, nodeSelector={"pool": name})
        if kind == "vcjob":
            job = vcjob(name, task(replicas=2, template=template), local_queue=None, minAvailable=1)
        else:
            job = training_job(kind, name, {"Worker": 2}, template=template, **ELASTIC[kind])

        async def resize(replicas):
            if kind == "vcjob":
                return await scale(kubectl, name, replicas)
            roles = {KINDS[kind][0]: {"Worker": {"replicas": replicas}}}
            return await kubectl.patch(kind, name, spec=roles)

        await kubectl.create(*nodes, job)
        first, second = await kubelets.running(name, 2)

        await resize(4)  # one more than there is room for
        *_, third = await kubelets.running(name, 3)

        await power_off(kubectl, third["spec"]["nodeName"])
        assert uids(await kubelets.running(name, 2)) == uids([first, second]), kind

        await resize(1)
        assert uids(await kubelets.running(name, 1)) == uids([first]), kind
        assert costs((await kubectl.get(kind, name))["status"]) == (0, 1), kind
        assert kubelets.seen[name] == 3, kind

    await asyncio.gather(*map(check, (*ELASTIC, "vcjob")))


async def test_worker_0_takes_anothers_node_if_its_own_is_lost(controller, kubectl, kubelets):
    await controller.start(recovery={"lostNodeTimeout": "1s"})
    await add_gpu_nodes(kubectl, "a", "b", "c")
    await kubectl.create(pytorch_job(roles={"Worker": 3}, template=ONE_GPU, **BOUNDS))
    before = await kubelets.running("train", 3)

    await power_off(kubectl, before[0]["spec"]["nodeName"])

    after = await replaced(kubelets, "train", before, 2)
    assert names(after) == ["train-worker-0", "train-worker-1"]
    assert costs(await reaches(kubectl, "Running", attempt=2)) == (0, 1)


async def test_an_autoscaler_resizes_a_job_within_its_quota(muster, kubectl, kubelets):
    """Kubernetes' own autoscaler has no metrics here, but still keeps a job within its bounds."""
    hpa = "HorizontalPodAutoscaler"
    target = {"type": "Utilization", "averageUtilization": 80}
    metrics = [{"type": "Resource", "resource": {"name": "cpu", "target": target}}]
    policy = {"minReplicas": 1, "maxReplicas": 4, "metrics": metrics}
    job = pytorch_job(roles={"Worker": 1}, template=manifests.template(1), elasticPolicy=policy)
    job["metadata"]["labels"][manifests.QUEUE] = "team"
    await kubectl.create(*manifests.queue(cpu=3), job)
    (first,) = await kubelets.running("train", 1)
    made = await kubectl.until(hpa, "train")
    assert made["spec"].items() >= policy.items()
    assert [owner["kind"] for owner in made["metadata"]["ownerReferences"]] == ["PyTorchJob"]

    await kubectl.patch(hpa, "train", spec={"minReplicas": 4})

    await kubectl.until("PyTorchJob", "train", lambda j: dig(j, WORKERS) == 4)
    assert uids((await kubelets.running("train", 3))[:1]) == uids([first])
    await kubectl.usage("team", {"any/cpu": "3"})

    await kubectl.patch("PyTorchJob", "train", spec={"elasticPolicy": {"maxReplicas": 2}})

    assert uids((await kubelets.running("train", 2))[:1]) == uids([first])
    await kubectl.usage("team", {"any/cpu": "2"})
    assert kubelets.most_at_once() == 3

    await kubectl.patch("PyTorchJob", "train", spec={"elasticPolicy": {"metrics": None}})

    await kubectl.until_gone(hpa, "train")
