"""Pools that grow from zero, with the real kube-scheduler and stand-ins for the autoscalers."""

import json

from muster.controller.state.node_pools import NodePools
from tests.support.autoscalers import ClusterAutoscaler, Karpenter, write_event
from tests.support.kubectl import condition, dig
from tests.support.manifests import GPU, cluster_queue, flavor, group, job, local_queue, node
from tests.support.volcano import task, vcjob
from tests.support.waiting import until


def gpu_queue(quota):
    return flavor(), cluster_queue(resourceGroups=[group(any={GPU: quota})]), local_queue()


def plan_of(workload):
    assignments = dig(workload, "status.admission.podSetAssignments") or ()
    return sorted(each["node"] for role in assignments for each in role.get("nodes", ()))


def evictions(workload):
    counts = dig(workload, "status.schedulingStats.evictions") or ()
    return {each["reason"]: each["count"] for each in counts}


async def test_the_cluster_autoscaler_adds_nodes_or_says_why_not(controller, kubectl, kubelets):
    async with ClusterAutoscaler(kubectl, kubelets, most=2) as autoscaler:
        await controller.start()
        await kubectl.create(*gpu_queue(8), job("giant", requests={GPU: 8}))
        reason = await kubectl.waits("giant", "NoNode")
        assert f"autoscaler says: pod didn't trigger scale-up: 1 Insufficient {GPU}" in reason
        assert (kubelets.seen["giant"], kubelets.live("giant")) == (1, [])

        autoscaler.paused = True
        await kubectl.create(job("pair", requests={GPU: 4}, pods=2))
        await until(lambda: len(autoscaler.unanswered()) == 2)
        why = await controller.command("why", "pair", "-n", kubectl.namespace, "-o", "json")
        shown = json.loads(why)["job"]
        assert (shown["state"], shown["wait"]) == ("Starting", "NewNodes")
        waiting = await kubectl.workload("pair")
        stranger = autoscaler.unanswered()[0]
        await write_event(kubectl.client, "default", stranger, *autoscaler.TOO_LARGE)
        await controller.kill()
        await controller.start()
        autoscaler.paused = False

        await kubelets.running("pair", 2)
        workload = await kubectl.workload("pair", plan_of)
        assert (plan_of(workload), evictions(workload)) == (["new-1", "new-2"], {})
        assert not dig(workload, "status.muster.wait")
        assert dig(workload, "status.muster.admittedAt") > dig(waiting, "status.muster.admittedAt")
        assert evictions(await kubectl.workload("giant")) == {"NoNewNodes": 1}


async def test_karpenter_grows_the_default_queue_from_no_nodes(
    controller, kubectl, kubelets, become
):
    def pods(name, count, gpus):
        return vcjob(name, task(replicas=count, requests={GPU: gpus}), local_queue=None)

    await kubectl.delete("Node", "node")
    async with Karpenter(kubectl, kubelets, most=2):
        await controller.start()
        await kubectl.create(pods("wide", 3, 4), pods("giant", 1, 8))
        assert "too near its limits" in await kubectl.waits("wide", "NoNode", "vcjob")
        assert "no instance type has" in await kubectl.waits("giant", "NoNode", "vcjob")
        await kubectl.delete("vcjob", "wide")

        await kubectl.create(pods("pair", 2, 4))

        await kubelets.running("pair", 2)
        workload = await kubectl.workload("pair", plan_of, "vcjob")
        assert dig(workload, "status.admission.podSetAssignments")[0]["resourceUsage"][GPU] == "8"
        assert (kubelets.seen["wide"], kubelets.seen["pair"]) == (0, 2)

        without_rights = NodePools((await become("view"))[0].client)
        await without_rights.read()
        assert without_rights.pools == []
        assert ["is forbidden" in problem for problem in without_rights.problems] == [True, True]


async def test_half_a_gang_has_a_deadline_and_a_tenants_status_counts_for_nothing(
    controller, kubectl, kubelets
):
    autoscaler = ClusterAutoscaler(kubectl, kubelets, most=9)
    await autoscaler.publish(kubectl.namespace)
    await controller.start(placement={"scaleUpTimeout": "2s"})
    pair = vcjob("pair", task(replicas=2, requests={GPU: 4}))
    await kubectl.create(*gpu_queue(8), node("old", {GPU: 4}), pair)
    assert "If an autoscaler would" in await kubectl.waits("pair", "NoNode", "vcjob")
    await controller.kill()
    assert kubelets.seen["pair"] == 0

    autoscaler.paused = True
    async with autoscaler:
        await controller.start(placement={"scaleUpTimeout": "2s"})
        await kubectl.workload("pair", lambda found: condition(found, "Evicted"), "vcjob")
        assert "none came within" in await kubectl.waits("pair", "NoNode", "vcjob")
        assert (kubelets.seen["pair"], kubelets.live("pair")) == (2, [])
