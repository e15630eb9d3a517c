"""Volcano Jobs among other jobs, on nodes that come and go."""

from tests.support.kubectl import dig
from tests.support.manifests import (
    GPU,
    cluster_queue,
    flavor,
    group,
    job,
    local_queue,
    manifest,
    node,
    priority_class,
    queue,
)
from tests.support.volcano import names, on, reaches, replaced, scale, task, uids, vcjob
from tests.support.waiting import until

URGENT = [priority_class("urgent", 100)]
PREEMPTS = {"preemption": {"withinClusterQueue": "LowerPriority"}}


def gpu_queue(gpus):
    return [flavor(), cluster_queue(resourceGroups=[group(any={GPU: gpus})]), local_queue()]


def gpu_job(name, gpus=1, replicas=1, **spec):
    return vcjob(name, task(replicas=replicas, requests={GPU: gpus}), **spec)


async def test_a_preempted_gang_goes_whole_and_spends_no_retry(kubectl, muster, kubelets):
    policies = [on("PodEvicted", "RestartJob"), on("PodFailed", "TerminateJob")]
    low = vcjob("low", task(replicas=3), maxRetry=3, policies=policies)
    await kubectl.create(*queue(cpu=3, **PREEMPTS), *URGENT, low)

    for turn in range(3):
        await kubelets.running("low", 3)
        await kubectl.create(job(f"high-{turn}", priority="urgent"))
        await kubelets.running(f"high-{turn}")
        assert not kubelets.live("low")
        await reaches(kubectl, "low", "Pending", running=0)
        await kubelets.finish(f"high-{turn}")

    status = await reaches(kubectl, "low", "Running", running=3, retryCount=0)
    assert "history" not in status["muster"]
    assert kubelets.most_at_once() == 3


async def test_a_jobs_own_priority_class_counts_and_may_change_as_it_runs(
    kubectl, muster, kubelets
):
    classes = {f"{kubectl.namespace}-{value}": value for value in (1, 2, 3)}
    low, middle, top = classes
    await kubectl.create(
        *(
            manifest("scheduling.k8s.io/v1", "PriorityClass", n, value=v)
            for n, v in classes.items()
        ),
        *queue(**PREEMPTS),
        vcjob("first", priorityClassName=low),
    )
    (pod,) = await kubelets.running("first")
    assert pod["spec"]["priorityClassName"] == low

    await kubectl.patch("vcjob", "first", spec={"priorityClassName": top})
    await kubectl.workload("first", lambda w: w["spec"]["priority"] == 3, "vcjob")
    await kubectl.create(vcjob("second", priorityClassName=middle))
    await kubectl.waits("second", "Quota", "vcjob")
    assert uids(await kubelets.running("first")) == uids([pod])

    await kubectl.patch("vcjob", "first", spec={"priorityClassName": low})
    await kubelets.running("second")


async def test_a_drained_gang_is_repaired_before_a_waiting_job_is_served(kubectl, muster, kubelets):
    nodes = [node(name, {GPU: 1}) for name in "abc"]
    await kubectl.create(*gpu_queue(9), *nodes, gpu_job("gang", replicas=2))
    kept, drained = await kubelets.running("gang", 2)
    await kubectl.create(gpu_job("waiter", replicas=2))
    await kubectl.waits("waiter", "Nodes", "vcjob")

    await kubectl.patch("Node", drained["spec"]["nodeName"], spec={"unschedulable": True})
    await kubectl.delete("Pod", drained["metadata"]["name"])

    first, second = await replaced(kubelets, "gang", [drained], 2)
    assert uids([first]) == uids([kept])
    assert second["spec"]["nodeName"] != drained["spec"]["nodeName"]
    assert kubelets.seen["waiter"] == 0


async def test_a_drained_gang_that_cannot_be_repaired_is_released_whole(kubectl, muster, kubelets):
    nodes = [node(name, {GPU: 1}) for name in "ab"]
    await kubectl.create(*gpu_queue(9), *nodes, gpu_job("gang", replicas=2))
    _, drained = await kubelets.running("gang", 2)
    await kubectl.create(gpu_job("waiter"))
    await kubectl.waits("waiter", "Nodes", "vcjob")

    await kubectl.patch("Node", drained["spec"]["nodeName"], spec={"unschedulable": True})
    await kubectl.delete("Pod", drained["metadata"]["name"])

    await kubelets.running("waiter")
    assert not kubelets.live("gang")
    await reaches(kubectl, "gang", "Pending", running=0, retryCount=0)


async def test_a_pod_that_no_node_can_hold_blocks_nobody(kubectl, muster, kubelets):
    nodes = [node(name, {GPU: 4}) for name in "ab"]
    await kubectl.create(*gpu_queue(8), *nodes, gpu_job("giant", 8), gpu_job("small"))
    await kubelets.running("small")
    assert "the largest has 4" in await kubectl.waits("giant", "NoNode", "vcjob")


async def test_elastic_pods_come_as_room_does(kubectl, muster, kubelets):
    await kubectl.create(*queue(cpu=4), job("other", cpu=2))
    await kubelets.running("other")
    await kubectl.create(vcjob("train", task("ps"), task(replicas=4, minAvailable=1)))
    before = await kubelets.running("train", 2)
    assert names(before) == ["train-ps-0", "train-worker-0"]
    await reaches(kubectl, "train", "Running", running=2, minAvailable=2)

    await kubelets.finish("other")
    grown = await kubelets.running("train", 4)
    assert uids(before) < uids(grown)

    await kubelets.exit(grown[1])
    await until(lambda: kubelets.seen["train"] == 5)
    await kubelets.finish("train", 4)
    await reaches(kubectl, "train", "Completed", succeeded=5)
    assert kubelets.most_at_once() == 4


async def test_scaling_leaves_the_other_pods_alone_and_raises_no_event(kubectl, muster, kubelets):
    policies = [on("PodEvicted", "TerminateJob")]
    train = vcjob("train", task(replicas=2), plugins={"svc": []}, policies=policies)
    await kubectl.create(*queue(cpu=3), train)
    before = await kubelets.running("train", 2)

    await scale(kubectl, "train", 4)
    assert uids(before) < uids(await kubelets.running("train", 3))
    assert dig(await kubectl.get("ConfigMap", "train-svc"), "data.VC_WORKER_NUM") == "4"

    await scale(kubectl, "train", 1)
    assert uids(await kubelets.running("train", 1)) == uids(before[:1])
    await kubectl.usage("team", {"any/cpu": "1"})
    await reaches(kubectl, "train", "Running", running=1, minAvailable=1)

    await scale(kubectl, "train", 0)
    await kubectl.usage("team", {})
    assert "raise its replicas" in await muster.command("jobs", "-n", kubectl.namespace)
    await scale(kubectl, "train", 2)
    await reaches(kubectl, "train", "Running", running=2, retryCount=0)


async def test_a_new_min_available_lets_a_waiting_job_start(kubectl, muster, kubelets):
    await kubectl.create(*queue(cpu=2), vcjob("train", task(replicas=3), minAvailable=3))
    await kubectl.workload("train", lambda w: dig(w, "status.muster.wait"), "vcjob")
    await kubectl.patch("vcjob", "train", spec={"minAvailable": 2})
    await reaches(kubectl, "train", "Running", running=2, minAvailable=2)

    await kubectl.patch("vcjob", "train", spec={"minAvailable": 1})
    await reaches(kubectl, "train", "Running", running=2, minAvailable=1)
