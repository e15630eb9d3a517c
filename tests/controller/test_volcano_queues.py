"""Volcano's Queues, against the real API server."""

import pytest

from muster.kube.errors import Invalid
from tests.support.kubectl import condition, dig, message
from tests.support.manifests import GPU, group, job, manifest, node, queue, volcano_queue
from tests.support.volcano import command, task, vcjob


def gpu_job(name, queue, pods=1, gpus=1, **spec):
    worker = task(replicas=pods, requests={GPU: gpus})
    return vcjob(name, worker, local_queue=None, queue=queue, **spec)


async def shows(kubectl, name, gpus=None, **fields):
    def matches(found):
        status = found.get("status", {})
        return (
            fields.items() <= status.items()
            and dig(status, "allocated") is not None
            and (gpus is None or status["allocated"].get(GPU, "0") == str(gpus))
        )

    return await kubectl.until("Queue", name, matches)


async def mark_preemptable(kubectl, name, value):
    await kubectl.patch("vcjob", name, metadata={"annotations": {"volcano.sh/preemptable": value}})


@pytest.fixture
async def gpus(kubectl, muster):
    """Four, on a node that comes after the controller has started."""
    await kubectl.create(node("gpus", {GPU: 4}))


async def test_default_and_root_exist_by_themselves_and_come_back(kubectl, kubelets, gpus):
    await kubectl.create(vcjob("j", task(replicas=2, requests={GPU: 1}), local_queue=None))
    pod, _ = await kubelets.running("j", 2)
    assert pod["metadata"]["labels"]["volcano.sh/queue-name"] == "default"
    first = await shows(kubectl, "default", 2, state="Open", running=1)
    await shows(kubectl, "root", 2, running=1)
    await kubectl.delete("Queue", "default")
    again = await shows(kubectl, "default", 2)
    assert again["metadata"]["uid"] != first["metadata"]["uid"]
    row = (await kubectl.run("get", "queue", "default")).splitlines()[1].split()
    assert row[:6] == ["default", "root", "Open", "1", "0", "1"]
    await kubelets.finish("j", 2)
    await shows(kubectl, "default", 0, running=0)
    assert kubelets.seen["j"] == 2


async def test_volcano_and_kueue_never_book_a_gpu_twice(kubectl, kubelets, gpus):
    await kubectl.create(*queue(exclusive=False, resourceGroups=[group(any={GPU: 4})]))
    await kubectl.create(job("kueue", requests={GPU: 1}, pods=3))
    await kubelets.running("kueue", 3)
    await kubectl.create(gpu_job("volcano", "default", pods=4))
    await kubectl.waits("volcano", "Nodes", "vcjob")
    await kubelets.finish("kueue", 3)
    await kubelets.running("volcano", 4)
    await kubectl.create(job("again", requests={GPU: 1}))
    await kubelets.running("again")
    assert not kubelets.live("volcano")  # which ran on no grant
    assert kubelets.most_at_once() == 4


async def test_weights_divide_the_nodes_by_reclaiming(kubectl, kubelets, gpus):
    await kubectl.create(volcano_queue("light"), volcano_queue("heavy", weight=3))
    await kubectl.create(*(gpu_job(f"light-{n}", "light") for n in range(4)))
    await shows(kubectl, "light", 4, running=4)
    await kubectl.create(*(gpu_job(f"heavy-{n}", "heavy") for n in range(4)))
    await shows(kubectl, "heavy", 3, running=3, pending=1)
    await shows(kubectl, "light", 1, running=1, pending=3)
    assert kubelets.most_at_once() == 4


async def test_capability_guarantee_and_what_may_be_taken_back(kubectl, kubelets, gpus):
    await kubectl.create(
        volcano_queue("owner", deserved={GPU: 4}, guarantee={"resource": {GPU: 1}}),
        volcano_queue("guest", capability={GPU: 2}, reclaimable=False),
    )
    await kubectl.create(gpu_job("first", "guest", pods=2))
    await kubelets.running("first", 2)
    await kubectl.create(gpu_job("second", "guest"))
    assert await kubectl.waits("second", "Quota", "vcjob") == (
        f"waiting for quota in Queue guest: needs 1 {GPU}"
    )
    await kubectl.create(gpu_job("third", "guest"), gpu_job("huge", "guest", gpus=8))
    assert "the largest has 4" in await kubectl.waits("huge", "NoNode", "vcjob")

    await kubectl.patch("Queue", "guest", spec={"capability": None})
    await shows(kubectl, "guest", 3, pending=2)  # the last GPU is guaranteed to another
    await kubectl.create(gpu_job("own", "owner", pods=4))
    await kubectl.waits("own", "Quota", "vcjob")
    assert len(kubelets.live("first")) == 2

    await mark_preemptable(kubectl, "first", "false")
    await kubectl.workload(
        "first", lambda w: "muster/preemptable" in w["metadata"]["annotations"], "vcjob"
    )
    await kubectl.patch("Queue", "guest", spec={"reclaimable": True})
    await kubelets.running("own", 4)  # a job cannot opt out of what its queue owes
    await shows(kubectl, "guest", 0, pending=4)


async def test_a_job_may_opt_out_of_preemption_by_its_own_queue(kubectl, kubelets, gpus):
    high = manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=100)
    await kubectl.create(high, volcano_queue("lab"), gpu_job("low", "lab", pods=4))
    await kubelets.running("low", 4)
    await mark_preemptable(kubectl, "low", "false")
    await kubectl.workload(
        "low", lambda w: "muster/preemptable" in w["metadata"]["annotations"], "vcjob"
    )
    await kubectl.create(gpu_job("urgent", "lab", priorityClassName="high"))
    await kubectl.waits("urgent", kind="vcjob")
    assert len(kubelets.live("low")) == 4

    await mark_preemptable(kubectl, "low", "true")
    await kubelets.running("urgent")


async def test_closing_a_parent_and_deleting_a_queue_in_use(kubectl, kubelets, gpus):
    await kubectl.create(volcano_queue("lab"), volcano_queue("x", parent="lab"))
    await kubectl.create(gpu_job("old", "x"))
    await kubelets.running("old")
    await kubectl.create(command("CloseQueue", "lab"))
    await shows(kubectl, "x", state="Closing")
    await kubectl.create(gpu_job("new", "x"))
    assert "Queue lab: it is closed" in await kubectl.waits("new", "QueueInactive", "vcjob")
    await kubelets.finish("old")
    await shows(kubectl, "lab", state="Closed", pending=1)
    await kubectl.create(command("OpenQueue", "lab"))
    await kubelets.running("new")
    await shows(kubectl, "x", 1, state="Open")

    await kubectl.delete("Queue", "x")
    await shows(kubectl, "x", 1, state="Closing")
    await kubelets.finish("new")
    await kubectl.until_gone("Queue", "x")


async def test_what_is_wrong_with_a_queue_is_said(kubectl, muster):
    for spec, words in [
        ({"weight": 0}, "spec.weight"),
        ({"parent": "bad"}, "its own parent"),
        ({"capability": {"cpu": "-1"}}, "spec.capability.cpu"),
        ({"capability": {"cpu": 1}, "deserved": {"cpu": "1500m"}}, "deserved is above capability"),
        ({"capability": {"cpu": "1"}, "guarantee": {"resource": {"cpu": 2}}}, "guarantee.resource"),
    ]:
        with pytest.raises(Invalid, match=words):
            await kubectl.create(volcano_queue("bad", **spec))
    await kubectl.create(volcano_queue("a", parent="b"), volcano_queue("b", parent="a", priority=1))
    found = await kubectl.until("Queue", "b", lambda q: condition(q, "FieldsIgnored"))
    assert "spec.priority" in message(found, "FieldsIgnored")
    assert "cycle (b -> a -> b)" in message(found, "Active")
    old_style = {"annotations": {"volcano.sh/hierarchy": "root/b"}}
    await kubectl.patch("Queue", "b", metadata=old_style, spec={"parent": None})
    await kubectl.until("Queue", "b", lambda q: "/hierarchy" in message(q, "FieldsIgnored"))
    await kubectl.until("Queue", "a", lambda q: condition(q, "Active") == ("True", "Ready"))
