"""Jobs on a cluster that is set up as GKE or EKS is. `cluster.py` says how."""

import asyncio
from collections import Counter

from muster.integrations.registry import EXTERNAL_KINDS, JOB_KIND_BY_NAME
from muster.integrations.volcano.job.plugins import registry as plugins
from tests.controller.test_gates import evictions, uids
from tests.controller.test_placement import nodes_of
from tests.managed_cluster import cluster, jobs
from tests.support import manifests
from tests.support.kubectl import condition, dig
from tests.support.manifests import GPU, cluster_queue, flavor, group, local_queue, node
from tests.support.waiting import until

QUOTA = 24  # GPUs: as many as the jobs need together
POD_CPU = jobs.CPU + cluster.SIDECAR_CPU
PODS_PER_NODE = (cluster.NODE_CPU - cluster.DAEMON_CPU) // POD_CPU


def test_no_kind_of_job_and_no_plugin_is_left_out():
    """But for those that need an operator of their own."""
    written = (job.manifest() for job in jobs.from_manifests())
    assert {(each["apiVersion"], each["kind"]) for each in written} == {
        name for name, kind in JOB_KIND_BY_NAME.items() if kind not in EXTERNAL_KINDS
    }
    assert jobs.PLUGINS.keys() == plugins._PLUGINS.keys()


async def test_a_gpu_job_needs_no_toleration_for_the_gpus_taint(controller, kubectl, kubelets):
    await controller.start()
    quota = group(any={"cpu": 8, GPU: 8})
    await kubectl.create(flavor(), cluster_queue(resourceGroups=[quota]), local_queue())
    await kubectl.create(node("gpus", {"cpu": 2, GPU: 8}, taints=[cluster.GPU_TAINT]))
    discouraged = [cluster.GPU_TAINT, cluster.DISCOURAGED]
    await kubectl.create(node("best-fit", {"cpu": 1, GPU: 1}, taints=discouraged))

    await kubectl.create(
        manifests.job("no-gpu"), manifests.job("train", requests={"cpu": 1, GPU: 1})
    )

    assert nodes_of(await kubelets.running("train")) == {"gpus": 1}
    assert nodes_of(await kubelets.running("no-gpu")) == {"node": 1}


async def test_every_kind_succeeds_through_a_preemption_and_a_lost_node(
    plane, clearml, gateway, controller, kubectl, kubelets, tmp_path
):
    task = jobs.ClearmlTask("task", "b", clearml)
    every = [*jobs.from_manifests(), task]
    controller.flags += await task.flags(kubectl.namespace, tmp_path)
    async with cluster.set_up(kubectl, plane, tmp_path) as system:
        await kubectl.create(*queue(), manifests.priority_class("high", 9))
        await controller.start(recovery={"lostNodeTimeout": "1s"}, clearml={"pollInterval": "0.2s"})

        for job in every:
            await job.submit(kubectl)
        first = await all_run(every, kubectl, kubelets)
        assert len(first) == kubelets.seen.total(), "a pod was created twice"
        assert max(nodes_of(first).values()) <= PODS_PER_NODE
        assert not any(map(evictions, await kubectl.list("Workload")))

        await preempt_all(every, kubectl, kubelets)
        second = await all_run(every, kubectl, kubelets, without=first)

        lost = nodes_under(every, kubelets)
        await cluster.reclaim(lost, system, kubelets)
        gone = [pod for pod in second if pod["spec"]["nodeName"] in lost]
        third = await all_run(every, kubectl, kubelets, without=gone)
        assert lost.isdisjoint(nodes_of(third))

        for job in every:
            await job.finish(kubelets)
        retries = {job.name: await job.retries_at_success(kubectl) for job in every}
        assert retries == dict.fromkeys(retries, 0)
        await kubectl.usage("team", {})


def queue():
    return [
        flavor("spot", nodeLabels=cluster.SPOT, tolerations=[cluster.SPOT_TAINT]),
        cluster_queue(
            resourceGroups=[group(spot={"cpu": 99, GPU: QUOTA})],
            preemption={"withinClusterQueue": "LowerPriority"},
        ),
        local_queue(),
    ]


async def all_run(every, kubectl, kubelets, without=()):
    """The pods of all the jobs, once each runs whole, on the right nodes and rightly charged."""

    async def runs(job):
        def probe():
            pods = job.pods(kubelets)
            working = (p for p in pods if condition(p, "Ready") == ("True", None))
            staying = [p for p in working if "deletionTimestamp" not in p["metadata"]]
            return len(pods) == len(uids(staying) - uids(without)) == job.size

        try:
            await until(probe, f"the pods of {job.name}")
        except AssertionError as error:
            error.add_note(await kubectl.run("get", "workloads,pods", "--output=wide"))
            raise
        await job.began()
        await check_placement(job, job.pods(kubelets), kubectl)

    await asyncio.gather(*map(runs, every))
    cpu, gpus = POD_CPU * sum(job.size for job in every), sum(job.gpus for job in every)
    await kubectl.usage("team", {"spot/cpu": str(cpu), f"spot/{GPU}": str(gpus)})
    return [pod for job in every for pod in job.pods(kubelets)]


async def check_placement(job, pods, kubectl):
    def is_on_record(workload):
        charged = Counter()
        for each in dig(workload, "status.admission.podSetAssignments") or ():
            charged.update({name: int(n) for name, n in each["resourceUsage"].items()})
        return charged == {"cpu": POD_CPU * job.size, GPU: job.gpus}

    await kubectl.workload(dig(pods, "0.metadata.ownerReferences.0.name"), is_on_record, job.kind)
    for pod in pods:
        sidecar, main = pod["spec"]["containers"]
        pools = ("gpu", "spare") if GPU in main["resources"]["requests"] else ("cpu",)
        zone, pool, *_ = pod["spec"]["nodeName"].split("-")
        assert (sidecar["name"], zone, pool in pools) == ("proxy", job.zone, True), pod
        assert pod["spec"]["nodeName"] == pod["metadata"]["annotations"]["muster/node"]


async def preempt_all(every, kubectl, kubelets):
    """By a job that needs the whole quota, and that then ends."""
    pods = QUOTA // 4
    template = jobs.UserJob("urgent", "a").template(gpus=4)
    del template["spec"]["volumes"]
    await kubectl.create(manifests.job("urgent", pods=pods, priority="high", template=template))
    await kubelets.running("urgent", pods)
    assert [job.name for job in every if job.pods(kubelets)] == []
    await kubectl.usage("team", {"spot/cpu": str(POD_CPU * pods), f"spot/{GPU}": str(QUOTA)})
    await kubelets.finish("urgent", pods)


def nodes_under(every, kubelets):
    """Nodes with GPUs, among which every job has one."""
    chosen = set()
    for job in every:
        if chosen.isdisjoint(nodes := list(nodes_of(job.pods(kubelets)))):
            chosen.add(nodes[-1])
    return chosen
