"""A batch Job's pods are born with a scheduling gate, and muster gives each its node."""

from muster.core.model.constraints import HOSTNAME
from tests.controller.test_placement import GPUS, gpu_nodes, gpus, nodes_of, resource_quota
from tests.support.kubectl import condition, dig, message
from tests.support.manifests import (
    GPU,
    QUEUE,
    cluster_queue,
    flavor,
    group,
    job,
    local_queue,
    node,
    priority_class,
    queue,
)
from tests.support.training import pytorch_job
from tests.support.waiting import until

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def evictions(workload):
    return dig(workload, "status.schedulingStats.evictions")


def uids(pods):
    return {each["metadata"]["uid"] for each in pods}


def gated(pods):
    return [each for each in pods if each["spec"].get("schedulingGates")]


async def test_the_node_goes_on_the_pod_and_the_job_gains_only_fields_that_it_lacks(
    muster, kubectl, kubelets
):
    taint = {"key": "pool", "value": "a100", "effect": "NoSchedule"}
    own = {"matchExpressions": [{"key": "disk", "operator": "Exists"}]}
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [own]}}}
    await kubectl.create(
        flavor(nodeLabels={"pool": "a100"}, tolerations=[taint]),
        cluster_queue(resourceGroups=[group(any={GPU: 99})]),
        local_queue(),
        *(node(name, {GPU: 2}, {"pool": "a100", "disk": "ssd"}, taints=[taint]) for name in "ab"),
    )
    pod = {"affinity": affinity, "tolerations": [{"key": "own", "operator": "Exists"}]}
    written = await kubectl.create(gpus("train", pods=4, pod=pod))

    pods = await kubelets.running("train", 4)

    gate = {"schedulingGates": [{"name": "muster/placement"}]}
    added = gate | {"nodeSelector": {"pool": "a100"}}  # it has tolerations of its own
    running = await kubectl.get("Job", "train")
    assert dig(running, "spec.template.spec") == dig(written, "spec.template.spec") | added
    workload = await kubectl.workload("train")
    assert "muster/real-pods" not in workload["metadata"]["annotations"]
    assert nodes_of(pods) == {"a": 2, "b": 2}
    for spec in (each["spec"] for each in pods):
        pin = {"key": "metadata.name", "operator": "In", "values": [spec["nodeName"]]}
        terms = dig(spec, f"affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms")
        assert (terms, spec["nodeSelector"]) == ([own | {"matchFields": [pin]}], {"pool": "a100"})


async def test_a_job_that_names_its_node_runs_with_no_gate(muster, kubectl, kubelets):
    await kubectl.create(*GPUS, *gpu_nodes(1, 1), gpus("train", pod={"nodeName": "gpu-1"}))
    assert nodes_of(await kubelets.running("train")) == {"gpu-1": 1}


async def test_a_cordon_restarts_no_pod_of_a_sweep(muster, kubectl, kubelets):
    await resource_quota(kubectl, hard={"pods": 3})
    sweep = gpus("sweep", pods=3, completions=6, completionMode="Indexed")
    await kubectl.create(*GPUS, *gpu_nodes(3), sweep)
    first, *others = await kubelets.running("sweep", 3)
    await kubectl.workload("sweep", lambda w: condition(w, "PodsReady"))
    await kubectl.patch("Node", "gpu-0", spec={"unschedulable": True})

    await kubelets.exit(first)

    await until(lambda: gated(kubelets.live("sweep")), "a pod that waits for a node")
    await kubectl.usage("team", {f"any/{GPU}": "2"})
    await kubectl.create(node("new", {GPU: 1}))
    pods = await kubelets.running("sweep", 3)
    assert nodes_of(pods) == {"gpu-0": 2, "new": 1}
    assert uids(others) < uids(pods)
    await kubectl.usage("team", {f"any/{GPU}": "3"})
    assert not evictions(await kubectl.workload("sweep"))


async def test_a_later_pod_keeps_away_from_a_newcomer_that_repels_it(muster, kubectl, kubelets):
    sweep = gpus("sweep", pods=2, completions=6, completionMode="Indexed")
    await kubectl.create(*GPUS, *gpu_nodes(2, 4), sweep)
    first, other = await kubelets.running("sweep", 2)
    await kubectl.workload("sweep", lambda w: condition(w, "PodsReady"))
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"job-name": "sweep"}}}
    spec = {"nodeName": "gpu-0", "affinity": {"podAntiAffinity": {REQUIRED: [term]}}}
    spec["containers"] = [{"name": "main", "image": "db"}]
    await kubectl.create(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db"}, "spec": spec}
    )

    await kubelets.exit(first)

    await until(lambda: kubelets.seen["sweep"] == 3, "the next index")
    pods = await kubelets.running("sweep", 2)
    assert nodes_of(pods) == {"gpu-0": 1, "gpu-1": 1}
    assert uids([other]) < uids(pods)


async def test_a_lost_node_costs_a_sweep_one_pod_and_restarts_all_the_ranks_of_a_program(
    controller, kubectl, kubelets
):
    await controller.start(recovery={"lostNodeTimeout": "1s"})
    await kubectl.create(*GPUS, *gpu_nodes(1, 1, 1, 1), gpus("sweep", pods=2, completions=4))
    await kubectl.create(gpus("ranks", pods=2, completionMode="Indexed"))
    before = {name: await kubelets.running(name, 2) for name in ("sweep", "ranks")}
    await kubectl.create(node("spare", {GPU: 2}))
    kubelets.slow_to_stop.add("sweep")

    for pods in before.values():
        await kubectl.delete("Node", pods[0]["spec"]["nodeName"])

    await until(lambda: (kubelets.seen["sweep"], kubelets.seen["ranks"]) == (3, 4))
    for name, kept in {"sweep": 1, "ranks": 0}.items():
        assert len(uids(await kubelets.running(name, 2)) & uids(before[name])) == kept
        assert dig(await kubectl.get("Job", name), "status.failed") is None
    assert not evictions(await kubectl.workload("sweep"))
    await kubectl.event("EvictedDueToNodeFailures")
    kubelets.let_go("sweep")


async def test_a_lost_pod_costs_no_retry_if_its_kubelet_returns_while_it_is_being_replaced(
    proxy, controller, kubectl, kubelets
):
    controller.kubeconfig = proxy.kubeconfig
    await controller.start(recovery={"lostNodeTimeout": "1s"})
    await kubectl.create(*GPUS, *gpu_nodes(1, 1, 1), gpus("sweep", pods=2, completions=4))
    lost, _ = await kubelets.running("sweep", 2)

    with proxy.hold_replies("DELETE", "/pods/") as deletion:
        await kubectl.delete("Node", lost["spec"]["nodeName"])
        await deletion.struck()
        await kubectl.until_gone("Pod", lost["metadata"]["name"])

    assert dig(await kubectl.get("Job", "sweep"), "status.failed") is None
    await kubelets.running("sweep", 2)


async def test_a_pod_whose_node_is_cordoned_before_it_binds_is_replaced_at_no_cost(
    proxy, controller, kubectl, kubelets
):
    controller.kubeconfig = proxy.kubeconfig
    await controller.start()
    own_policy = {"rules": [{"action": "Count", "onExitCodes": {"operator": "In", "values": [1]}}]}
    with proxy.hold_requests("PATCH", "/pods/") as ungating:
        await kubectl.create(*GPUS, *gpu_nodes(1, 2), gpus("train", podFailurePolicy=own_policy))
        await ungating.struck()
        await kubectl.patch("Node", "gpu-0", spec={"unschedulable": True})

    assert nodes_of(await kubelets.running("train")) == {"gpu-1": 1}
    assert dig(await kubectl.get("Job", "train"), "status.failed") is None


async def test_a_job_with_a_gate_of_its_own_waits_and_says_on_which(controller, kubectl, kubelets):
    await controller.start(placement={"bindTimeout": "1s"})
    gate = {"schedulingGates": [{"name": "example.com/data"}]}
    await kubectl.create(*GPUS, *gpu_nodes(3), gpus("train", pods=2, pod=gate))
    await until(lambda: len(kubelets.live("train")) == 2)
    # A later job has time to miss the bind timeout.
    await kubectl.create(gpus("late", pod={"schedulerName": "absent"}))
    assert "schedulerName is absent" in message(
        await kubectl.workload("late", evictions), "Evicted"
    )

    said = await controller.command("why", "train", "-n", kubectl.namespace)

    assert "scheduling gate example.com/data" in said
    for name in (each["metadata"]["name"] for each in kubelets.live("train")):
        await kubectl.patch("Pod", name, spec={"schedulingGates": [{"name": "muster/placement"}]})
    await kubelets.running("train", 2)
    assert kubelets.seen["train"] == 2


async def test_a_gang_that_kube_scheduler_refuses_lets_go_and_says_why(
    proxy, controller, kubectl, kubelets
):
    controller.kubeconfig = proxy.kubeconfig
    await controller.start()
    await kubectl.create(*GPUS, *gpu_nodes(1, 1), gpus("first"))
    await kubelets.finish("first")
    with proxy.hold_watches("/nodes"):
        taints = [{"key": "unseen", "effect": "NoSchedule"}]
        await kubectl.patch("Node", "gpu-1", spec={"taints": taints})
        await kubectl.create(gpus("pair", pods=2))

        evicted = await kubectl.workload("pair", evictions)

    assert "untolerated taint" in message(evicted, "Evicted")
    await kubectl.waits("pair", "NoNode")
    assert not kubelets.live("pair")


async def test_a_gang_with_a_gated_role_preempts_nobody_and_starts_whole(muster, kubectl, kubelets):
    preemption = {"withinClusterQueue": "LowerPriority"}
    await kubectl.create(
        *queue(cpu=2, preemption=preemption), priority_class("high", 9), job("low")
    )
    await kubelets.running("low")
    labels = {QUEUE: "team", "kueue.x-k8s.io/priority-class": "high"}
    gang = pytorch_job("gang", {"Master": 1, "Worker": 1}, labels=labels)
    worker = dig(gang, "spec.pytorchReplicaSpecs.Worker.template")
    worker["spec"] = worker["spec"] | {"schedulingGates": [{"name": "example.com/data"}]}
    await kubectl.create(gang)
    await kubectl.waits("gang", kind="PyTorchJob")

    await kubelets.finish("low")

    await until(lambda: kubelets.live("gang"))
    await kubectl.create(job("later"))
    await kubectl.waits("later")
    assert kubelets.seen["gang"] == 1
    await kubectl.patch("Pod", "gang-worker-0", spec={"schedulingGates": None})
    await kubelets.running("gang", 2)
