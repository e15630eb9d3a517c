"""Devices that pods claim are charged, with the real kube-scheduler allocating them."""

import csv
import json

import pytest

from tests.support import admission
from tests.support.claims import (
    GPUS,
    claim_template,
    claiming,
    device_class,
    exactly,
    resource_claim,
    resource_slice,
)
from tests.support.jobsets import jobset, replicated
from tests.support.kubectl import dig, message
from tests.support.manifests import group, job, manifest, queue, template, volcano_queue
from tests.support.pods import pod
from tests.support.training import pytorch_job
from tests.support.volcano import on, replaced, task, vcjob
from tests.support.waiting import until

NICS = "nic.example.com"


def mapped_to(name):
    return {"deviceClassMappings": [{"name": name, "deviceClassNames": [GPUS]}]}


def gpu_queue(gpus):
    return queue(resourceGroups=[group(any={"cpu": 64, "gpus": gpus, "renamed": gpus})])


@pytest.fixture
async def devices(kubectl):
    await kubectl.create(device_class(), resource_slice("node", 8))
    yield
    await kubectl.clear("DeviceClass", "ResourceSlice")


@pytest.fixture
async def muster(devices, controller):
    return await controller.start(resources=mapped_to("gpus"))


async def test_claims_are_charged_whatever_makes_the_pods(muster, kubectl, kubelets):
    own = {"job-name": "daemons"}
    pods = template(restartPolicy="Always", **claiming("one")) | {"metadata": {"labels": own}}
    daemons = {"selector": {"matchLabels": own}, "template": pods}
    await kubectl.create(*gpu_queue(7), job("batch", pods=2, pod=claiming("one", shared=["all"])))
    assert "ResourceClaimTemplate one, which does not" in await kubectl.waits("batch", "Claim")

    await kubectl.create(claim_template("one"), resource_claim("all", exactly(2)))
    await kubelets.running("batch", 2)
    await kubectl.usage("team", {"any/cpu": "2", "any/gpus": "4"})
    await kubectl.create(pod("bare", queue=None, **claiming("one")))
    await kubectl.create(manifest("apps/v1", "DaemonSet", "daemons", spec=daemons))
    await kubelets.running("bare")
    await kubectl.usage("team", {"any/cpu": "4", "any/gpus": "6"})

    await kubectl.create(vcjob("managed", task(replicas=2, pod=claiming("one"))))
    assert "2 gpus" in await kubectl.waits("managed", kind="vcjob")
    listed = json.loads(await muster.command("-n", kubectl.namespace, "jobs", "-o", "json"))
    gpus = {each["name"]: each["requests"].get("gpus") for each in listed["items"]}
    assert (gpus["batch"], gpus["bare"], gpus["managed"]) == (4, 1, 2)

    await kubectl.create(claim_template("every", exactly(None)), job("big", pod=claiming("every")))
    assert "needs 8 gpus" in await kubectl.waits("big", "TooLarge")

    await kubectl.create(device_class(NICS, NICS), claim_template("nic", exactly(of=NICS)))
    await kubectl.create(vcjob("unmapped", task(pod=claiming("nic")), local_queue=None))
    reason = await kubectl.waits("unmapped", "TooLarge", "vcjob")
    assert f"no quota for DeviceClass {NICS}; ask an admin to list the class in" in reason
    await kubectl.create(job("lacking", pod=claiming("tpu", "gone")))
    assert "ResourceClaimTemplate tpu" in await kubectl.waits("lacking", "Claim")
    await kubectl.create(claim_template("tpu", exactly(of="tpu")))
    checked = await muster.command("-n", kubectl.namespace, "check")
    for text in (reason, "DeviceClass tpu does not exist", "Template gone does not exist"):
        assert text in checked

    await kubelets.finish("batch", 2)
    await kubelets.running("managed", 2)
    await kubectl.delete("DaemonSet", "daemons", cascade="Background")

    cards = volcano_queue("cards", capability={f"deviceclass/{GPUS}": 1})
    cards["metadata"]["annotations"] = {"muster/namespaces": kubectl.namespace}
    await kubectl.create(cards)
    await kubectl.create(
        vcjob("capped", task(replicas=2, pod=claiming("one")), local_queue=None, queue="cards")
    )
    assert "needs 2 gpus" in await kubectl.waits("capped", "TooLarge", "vcjob")
    await kubectl.until("Queue", "cards", lambda found: dig(found, "status.muster.deviceResources"))
    records = await muster.command("-n", kubectl.namespace, "jobs", "--since=1d", "-o", "csv")
    gpus = {each["name"]: each["gpus"] for each in csv.DictReader(records.splitlines())}
    assert (gpus["batch"], gpus["managed"]) == ("4", "2")
    usage = await muster.command("-n", kubectl.namespace, "usage", "-o", "csv")
    assert float(next(csv.DictReader(usage.splitlines()))["total"]) > 0


async def test_a_charge_outlasts_its_template_and_mapping_and_follows_larger_claims(
    muster, kubectl, kubelets
):
    gang = task(replicas=2, pod=claiming("gpus"))
    train = vcjob("train", gang, policies=[on("PodFailed", "RestartJob")])
    await kubectl.create(*gpu_queue(4), claim_template("gpus"), train)
    first = await kubelets.running("train", 2)

    await muster.kill()
    await kubectl.delete("ResourceClaimTemplate", "gpus")
    await kubectl.create(claim_template("gpus", exactly(2)))
    await muster.start(resources=mapped_to("renamed"))
    await kubectl.create(job("next", pod=claiming("gpus")))
    await kubelets.running("next")
    await kubectl.usage("team", {"any/cpu": "3", "any/gpus": "2", "any/renamed": "2"})

    await kubelets.exit(first[0], 1)
    second = await replaced(kubelets, "train", first, 2)
    await kubectl.usage("team", {"any/cpu": "3", "any/gpus": "4", "any/renamed": "2"})

    await kubectl.delete("ResourceClaimTemplate", "gpus")
    await kubectl.create(*(claim_template(name, exactly(3)) for name in ("gpus", "later")))
    await kubectl.create(job("probe", pod=claiming("later")))
    assert "3 renamed" in await kubectl.waits("probe")  # so muster has seen both templates
    await kubelets.exit(second[0], 1)
    assert "6 renamed" in await kubectl.waits("train", "TooLarge", "vcjob")
    evicted = message(await kubectl.workload("train", kind="vcjob"), "Evicted")
    assert "its claims now ask for more devices" in evicted

    async def only_those_of_live_pods():
        return len(await kubectl.list("ResourceClaim")) == 1

    await until(only_those_of_live_pods)


async def test_a_gang_waits_whole_for_a_resource_quota_on_claims(muster, kubectl, kubelets):
    limited = [
        f"{GPUS}.deviceclass.resource.k8s.io/devices",
        "count/resourceclaims.resource.k8s.io",
    ]
    hard = dict.fromkeys(limited, 3)
    await kubectl.create(manifest("v1", "ResourceQuota", "claims", spec={"hard": hard}))
    await kubectl.until("ResourceQuota", "claims", lambda found: dig(found, "status.used"))
    await kubectl.create(
        *gpu_queue(8), claim_template("one"), job("a", pods=2, pod=claiming("one"))
    )
    await kubelets.running("a", 2)
    await kubectl.create(job("b", pods=2, pod=claiming("one")))
    reason = await kubectl.waits("b", "ResourceQuota")
    assert all(name in reason for name in limited)
    await kubelets.finish("a", 2)
    await kubelets.running("b", 2)
    assert not dig(await kubectl.workload("b"), "status.schedulingStats")


async def test_the_pods_of_each_kind_keep_their_claims_and_pay_for_a_webhooks(
    muster, kubectl, kubelets, tmp_path
):
    def add_a_claim(_):
        (added,) = claiming("added")["resourceClaims"]
        return [{"op": "add", "path": "/spec/resourceClaims/-", "value": added}]

    def pods(**spec):
        own = template(**claiming("one"), **spec)
        own["spec"]["containers"][0]["resources"]["claims"] = [{"name": "one"}]
        return own

    own = {"job-name": "served"}
    served = pods(restartPolicy="Always") | {"metadata": {"labels": own}}
    replicas = {"selector": {"matchLabels": own}, "template": served}
    await kubectl.create(*gpu_queue(6), claim_template("one"), claim_template("added"))
    async with admission.mutating(kubectl, tmp_path, "devices", "pods", add_a_claim):
        await kubectl.create(pytorch_job("torch", {"Worker": 1}, template=pods()))
        await kubectl.create(jobset("set", replicated(template=pods())))
        await kubectl.create(manifest("apps/v1", "Deployment", "served", spec=replicas))
        await kubectl.usage("team", {"any/cpu": "3", "any/gpus": "6"})
        await kubectl.create(job("late", pod=claiming("one")))
        assert "needs 2 gpus" in await kubectl.waits("late")

        def running():
            found = [p for p in kubelets.pods.values() if p["status"]["phase"] == "Running"]
            return found if len(found) == 3 else None

        for each in await until(running):
            assert dig(each, "spec.containers.0.resources.claims") == [{"name": "one"}]
        assert not kubelets.seen["late"]
        await kubectl.clear("Deployment", "ReplicaSet")
