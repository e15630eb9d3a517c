"""Muster charges and places a pod as the API server makes it, and not as its template says."""

import pytest

from tests.controller.test_gates import evictions
from tests.controller.test_placement import nodes_of, pod, resource_quota
from tests.support import admission
from tests.support.kubectl import condition, dig
from tests.support.manifests import QUEUE, container, job, node, priority_class, queue
from tests.support.training import pytorch_job
from tests.support.waiting import until

SIDECAR = {"op": "add", "path": "/spec/containers/-", "value": container({"cpu": 2}, "sidecar")}
SELECTOR = {"op": "add", "path": "/spec/nodeSelector", "value": {"mesh": "on"}}
KINDS = {"Job": lambda name: job(name, pods=2), "PyTorchJob": lambda name: training(name)}


def training(name):
    return pytorch_job(name, {"Master": 1, "Worker": 1}, labels={QUEUE: "team"})


def is_dry_run(made):
    """Every real pod of a job has a finalizer by which it is tracked."""
    return not made["metadata"].get("finalizers")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("in_dry_runs", [True, False], ids=["foreseen", "unforeseen"])
async def test_a_webhooks_sidecar_is_charged_and_its_selector_is_obeyed(
    muster, kubectl, kubelets, tmp_path, kind, in_dry_runs
):
    def respond(made):
        return [SIDECAR, SELECTOR] if in_dry_runs or not is_dry_run(made) else []

    await kubectl.create(*queue(cpu=9), node("mesh", {"cpu": 99}, {"mesh": "on"}))
    async with admission.mutating(kubectl, tmp_path, "mesh", "pods", respond):
        await kubectl.create(KINDS[kind]("first"))
        assert nodes_of(await kubelets.running("first", 2)) == {"mesh": 2}
        await kubectl.usage("team", {"any/cpu": "6"})
        assert not evictions(await kubectl.workload("first", kind=kind))

        await kubectl.create(KINDS[kind]("second"))

        assert "needs 6 cpu" in await kubectl.waits("second", kind=kind)
    assert not kubelets.live("second")
    assert bool(kubelets.seen["second"]) != in_dry_runs
    annotations = dig(await kubectl.workload("second", kind=kind), "metadata.annotations")
    assert ("muster/real-pods" in annotations) != in_dry_runs


async def test_a_sweep_pays_for_one_dry_run(proxy, controller, kubectl, kubelets):
    controller.kubeconfig = proxy.kubeconfig
    await controller.start()
    await kubectl.create(*queue(cpu=9))
    for number in range(5):
        made = job(f"trial-{number}")
        own = {"args": [f"--seed={number}"], "env": [{"name": "RATE", "value": f"0.{number}"}]}
        dig(made, "spec.template.spec.containers.0").update(own)
        await kubectl.create(made)
    for number in range(5):
        await kubelets.running(f"trial-{number}")
    assert len(proxy.seen("DRY_RUN", "/pods")) == 1


@pytest.mark.parametrize("kind", KINDS)
async def test_a_pod_that_would_be_refused_holds_nothing_and_evicts_nobody(
    muster, kubectl, kubelets, kind
):
    preemption = {"withinClusterQueue": "LowerPriority"}
    await kubectl.create(*queue(cpu=2, preemption=preemption), priority_class("high", 9))
    await kubectl.create(job("running", cpu=2))
    await kubelets.running("running")
    level = "pod-security.kubernetes.io/enforce"
    await kubectl.patch("Namespace", kubectl.namespace, metadata={"labels": {level: "restricted"}})
    await admission.until_pod_security_is_enforced(kubectl)
    urgent = KINDS[kind]("urgent")
    urgent["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] = "high"
    await kubectl.create(urgent)

    assert 'violates PodSecurity "restricted' in await kubectl.waits("urgent", "Refused", kind)

    assert not evictions(await kubectl.workload("running"))
    await kubectl.patch("Namespace", kubectl.namespace, metadata={"labels": {level: None}})
    await kubelets.running("urgent", 2)


async def test_a_policy_that_refuses_only_muster_stops_no_batch_job(muster, kubectl, kubelets):
    async with admission.refusing(kubectl, "pods", f"oldObject == null && {admission.BY_MUSTER}"):
        await kubectl.create(*queue(cpu=9), job("train"), training("managed"))
        await kubelets.running("train")
        assert "the policy says no" in await kubectl.waits("managed", "Refused", "PyTorchJob")


async def test_a_policy_that_refuses_everyone_is_believed_after_one_trial(
    muster, kubectl, kubelets
):
    async with admission.refusing(kubectl, "pods", "true"):
        await kubectl.create(*queue(cpu=9), job("train"))
        assert "the policy says no" in await kubectl.waits("train", "Refused")
        assert [each["count"] for each in evictions(await kubectl.workload("train"))] == [1]
    await kubelets.running("train")


async def test_a_full_resource_quota_refuses_the_dry_run_and_the_job_keeps_its_place(
    muster, kubectl, kubelets
):
    await resource_quota(kubectl, hard={"requests.cpu": 2})
    await kubectl.create(*queue(cpu=9), pod("other", {"cpu": 2}), job("train", cpu=2))
    assert "compute is short by 2" in await kubectl.waits("train", "ResourceQuota")
    await kubectl.create(job("unstated", requests={}))
    assert "must specify requests.cpu" in await kubectl.waits("unstated", "Refused")

    await kubelets.finish("other")

    await kubelets.running("train")


async def test_a_slow_dry_run_is_a_reason_and_holds_up_no_other_shape(
    proxy, controller, kubectl, kubelets
):
    controller.kubeconfig = proxy.kubeconfig
    await controller.start()
    with proxy.hold_requests("DRY_RUN", "/pods", times=1) as held:
        await kubectl.create(*queue(cpu=9), job("slow"))
        await held.struck()
        await kubectl.create(job("other", cpu=2))
        assert "a webhook for pods is slow" in await kubectl.waits("slow", "DryRun")
        await kubelets.running("other")
    await until(lambda: kubelets.live("slow"))


async def test_a_full_resource_quota_says_how_large_the_pod_is_and_nobody_is_preempted_in_vain(
    muster, kubectl, kubelets, tmp_path
):
    await resource_quota(kubectl, hard={"requests.cpu": 3})
    preemption = {"withinClusterQueue": "LowerPriority"}
    await kubectl.create(*queue(cpu=9, preemption=preemption), priority_class("high", 9))
    async with admission.mutating(kubectl, tmp_path, "mesh", "pods", lambda _: [SIDECAR]):
        await kubectl.create(job("low"))
        await kubelets.running("low")
        await kubectl.create(job("high", cpu=2, priority="high"))
        assert "even with no other pod" in await kubectl.waits("high", "ResourceQuota")
    assert not evictions(await kubectl.workload("low"))


async def test_a_sweep_gives_back_the_quota_of_pods_that_are_refused(muster, kubectl, kubelets):
    await kubectl.create(*queue(cpu=3), job("sweep", pods=3, completions=9))
    first, second, _ = await kubelets.running("sweep", 3)
    await kubectl.workload("sweep", lambda w: condition(w, "PodsReady"))
    async with admission.refusing(kubectl, "pods", "oldObject == null"):
        await kubelets.exit(first)
        await kubelets.exit(second)
        await kubectl.usage("team", {"any/cpu": "1"})
    await kubelets.running("sweep", 3)
    assert not evictions(await kubectl.workload("sweep"))
