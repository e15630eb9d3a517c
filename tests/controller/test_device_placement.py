"""Gangs with claims start whole, with the real kube-scheduler allocating from ResourceSlices."""

import pytest

from tests.support.claims import (
    GPUS,
    claim_template,
    claiming,
    device,
    device_class,
    exactly,
    resource_claim,
    resource_slice,
    selecting,
)
from tests.support.manifests import group, job, node, priority_class, queue
from tests.support.volcano import task, vcjob

MAPPED = {"deviceClassMappings": [{"name": "gpus", "deviceClassNames": [GPUS]}]}
QUEUE = queue(
    resourceGroups=[group(any={"cpu": 64, "gpus": 99})],
    preemption={"withinClusterQueue": "LowerPriority"},
)


def cards(name, model):
    return resource_slice(name, [device(model=model)] * 2)


def nodes_of(pods):
    return sorted(each["spec"]["nodeName"] for each in pods)


@pytest.fixture
async def devices(kubectl):
    await kubectl.create(device_class(), node("a"), node("b"), cards("a", "old"), cards("b", "old"))
    yield
    await kubectl.clear("DeviceClass", "ResourceSlice")


@pytest.fixture
async def muster(devices, controller):
    return await controller.start(resources=MAPPED)


async def test_gangs_that_would_deadlock_pod_by_pod_run_in_turn(muster, kubectl, kubelets):
    one, new = claiming("one"), exactly(2, **selecting("it.model == 'new'"))
    await kubectl.create(*QUEUE, claim_template("one"), claim_template("new", new))
    await kubectl.create(job("first", pods=3, pod=one))
    await kubelets.running("first", 3)
    await kubectl.create(vcjob("second", task(replicas=3, pod=one), local_queue=None))
    await kubectl.create(job("third", pods=3, pod=one), job("picky", pod=claiming("new")))
    assert f"3 pods of 1 cpu, 1 device of class {GPUS}" in await kubectl.waits("third", "Nodes")
    assert "its selectors match are 0" in await kubectl.waits("picky", "NoNode")
    checked = await muster.command("-n", kubectl.namespace, "check")
    (warning,) = (line for line in checked.splitlines() if "device" in line)
    assert "picky: no node can hold it" in warning
    assert kubelets.seen["third"] == kubelets.seen["second"] == 0

    await kubectl.delete("Job", "third")
    await kubelets.finish("first", 3)
    await kubelets.running("second", 3)
    await kubectl.create(cards("node", "new"))
    assert nodes_of(await kubelets.running("picky")) == ["node"]


async def test_a_preemptor_gets_its_victims_devices_and_leaves_anothers_alone(
    muster, kubectl, kubelets
):
    taken = {"request": "request-0", "driver": GPUS, "pool": "a", "device": "device-0"}
    await kubectl.create(*QUEUE, priority_class("high", 10), resource_claim("theirs"))
    status = {"allocation": {"devices": {"results": [taken]}}}
    await kubectl.patch("ResourceClaim", "theirs", part="status", status=status)
    # Once muster knows a later claim, it knows that allocation too.
    await kubectl.create(resource_claim("ours", exactly(2)), claim_template("two", exactly(2)))
    await kubectl.create(job("low", pods=2, pod=claiming(shared=["ours"])))
    assert nodes_of(await kubelets.running("low", 2)) == ["b", "b"]

    await kubectl.create(job("urgent", pod=claiming("two"), priority="high"))
    assert nodes_of(await kubelets.running("urgent")) == ["b"]
    await kubectl.waits("low", "Nodes")
    await kubectl.delete("ResourceClaim", "theirs")
    assert nodes_of(await kubelets.running("low", 2)) == ["a", "a"]
