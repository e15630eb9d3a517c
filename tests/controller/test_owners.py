"""Every way in which a job can vanish or change under its Workload."""

import pytest

from tests.support.kubectl import condition, dig
from tests.support.manifests import (
    GPU,
    KUEUE,
    QUEUE,
    cluster_queue,
    flavor,
    group,
    job,
    kueue,
    node,
    priority_class,
    queue,
)

VENDOR = "example.com/licence"


@pytest.mark.parametrize("controller_is", ["up", "down"])
async def test_an_orphan_is_charged_while_its_pods_live(muster, kubectl, kubelets, controller_is):
    plain = {"cpu": 16, "memory": "64Gi", "ephemeral-storage": "100Gi", "pods": 10, VENDOR: "10k"}
    groups = [group(plain=plain), group(a100={GPU: 2}, h100={GPU: 1})]
    await kubectl.create(
        node("a100", {GPU: 8, VENDOR: "100k"}, {"gpu": "a100"}),
        kueue("ResourceFlavor", "plain", "v1beta1"),
        *(kueue("ResourceFlavor", g, "v1beta1", nodeLabels={"gpu": g}) for g in ("a100", "h100")),
        cluster_queue(version="v1beta1", cohort="all", resourceGroups=groups),
        kueue("LocalQueue", "team", "v1beta1", clusterQueue="team"),
    )
    wants = {"cpu": "1500m", "memory": "1Gi", "ephemeral-storage": "1G", GPU: 2, VENDOR: "2k"}
    charged = {"plain/memory": "1Gi", "plain/ephemeral-storage": "1G", f"a100/{GPU}": "2"}
    charged |= {"plain/pods": "1", f"plain/{VENDOR}": "2k"}
    await kubectl.create(job("train", requests=wants))
    (old_pod,) = await kubelets.running("train")
    old = (await kubectl.workload("train"))["metadata"]["name"]

    if controller_is == "down":
        await muster.kill()
    await kubectl.delete("Job", "train", cascade="Orphan")
    await kubectl.until_gone("Job", "train")
    await kubectl.create(job("train", requests=wants | {"cpu": 2}))
    if controller_is == "down":
        await muster.start()

    assert f"needs 2 {GPU} of flavor a100" in await kubectl.waits("train")
    assert (await kubectl.workload("train"))["metadata"]["name"] != old
    assert "left pods running" in (await kubectl.event("Orphaned", old))["message"]
    await kubectl.usage("team", charged | {"plain/cpu": "1500m"})

    await kubelets.exit(old_pod)

    await kubectl.event("OwnerNotFound", old)
    await kubectl.until_gone("Workload", old)
    await kubectl.usage("team", charged | {"plain/cpu": "2"})
    (new_pod,) = await kubelets.running("train")
    assert new_pod["spec"]["nodeSelector"] == {"gpu": "a100"}
    assert kubelets.most_at_once() == 1


@pytest.mark.parametrize("cascade", ["Background", "Foreground", "Orphan"])
async def test_jobs_deleted_while_the_controller_is_down(muster, kubectl, kubelets, cascade):
    await kubectl.create(*queue(cpu=1), job("running"))
    (pod,) = await kubelets.running("running")
    await kubectl.create(job("waiting"))
    await kubectl.waits("waiting")
    await muster.kill()
    for name in ("running", "waiting"):
        await kubectl.delete("Job", name, cascade=cascade)
        await kubectl.until_gone("Job", name)
    if cascade == "Orphan":
        await kubelets.exit(pod)

    await muster.start()

    await kubectl.until_none("Workload")
    await kubectl.usage("team", {})


async def test_deleting_a_running_jobs_workload_requeues_the_job(muster, kubectl, kubelets):
    await kubectl.create(*queue(cpu=1), job("train"))
    await kubelets.running("train")
    old = (await kubectl.workload("train"))["metadata"]

    await kubectl.delete("Workload", old["name"])

    await kubectl.until("Workload", old["name"], lambda w: w["metadata"]["uid"] != old["uid"])
    await kubectl.workload("train", lambda w: condition(w, "PodsReady") == ("True", "Started"))
    assert (kubelets.seen["train"], kubelets.most_at_once()) == (2, 1)


async def test_a_finished_job_does_not_run_again_without_its_workload(muster, kubectl, kubelets):
    await kubectl.create(*queue(cpu=1), job("done"))
    await kubelets.finish("done")
    finished = await kubectl.workload("done", lambda w: condition(w, "Finished"))
    await kubectl.delete("Workload", finished["metadata"]["name"])
    await kubectl.create(job("next"))
    await kubelets.running("next")
    assert len(await kubectl.list("Workload")) == 1


async def test_a_job_that_grows_waits_for_quota_again(muster, kubectl, kubelets):
    await kubectl.create(*queue(cpu=3), job("other"), job("train", pods=2, completions=9))
    await kubelets.running("other")
    await kubelets.running("train", 2)

    await kubectl.patch("Job", "train", spec={"parallelism": 3})

    assert "needs 3 cpu" in await kubectl.waits("train")
    assert condition(await kubectl.workload("train"), "Evicted") == ("True", "OutOfSync")
    await kubelets.finish("other")
    await kubelets.running("train", 3)


async def test_a_job_that_shrinks_runs_on_and_is_charged_less(muster, kubectl, kubelets):
    await kubectl.create(*queue(cpu=3), job("train", pods=3, completions=9))
    await kubelets.running("train", 3)
    await kubectl.patch("Job", "train", spec={"parallelism": 1})
    await kubectl.usage("team", {"any/cpu": "1"})
    assert kubelets.seen["train"] == 3


async def test_a_running_job_that_moves_to_another_queue(muster, kubectl, kubelets):
    await kubectl.create(*queue("one"), *queue("two")[1:], job("train", "one"))
    await kubelets.running("train")
    await kubectl.patch("Job", "train", metadata={"labels": {QUEUE: "two"}})
    await kubectl.usage("two", {"any/cpu": "1"})
    await kubectl.usage("one", {})
    assert kubelets.most_at_once() == 1


async def test_a_job_that_loses_its_label(muster, kubectl, kubelets):
    await kubectl.create(*queue(cpu=1), job("running"))
    await kubelets.running("running")
    await kubectl.create(job("waiting"))
    await kubectl.waits("waiting")

    for name in ("running", "waiting"):
        await kubectl.patch("Job", name, metadata={"labels": {QUEUE: None}})

    await kubectl.event("Dequeued", "waiting")
    await kubectl.create(job("third"))
    await kubectl.waits("third")
    await kubelets.finish("running")
    await kubelets.running("third")


async def test_a_waiting_job_follows_its_edits(muster, kubectl, kubelets):
    await kubectl.create(*queue(cpu=1), priority_class("high", 7))
    await kubectl.create(job("train", "typo", pods=2, priority="missing"))
    assert "WorkloadPriorityClass 'missing' does not exist" in await kubectl.waits(
        "train", "Invalid"
    )
    await kubectl.patch("Job", "train", metadata={"labels": {f"{KUEUE}/priority-class": "high"}})
    await kubectl.waits("train", "NoQueue")
    await kubectl.patch("Job", "train", metadata={"labels": {QUEUE: "team"}})
    await kubectl.waits("train", "TooLarge")
    await kubectl.patch("Job", "train", spec={"parallelism": 1})
    await kubelets.running("train")
    assert dig(await kubectl.workload("train"), "spec.priority") == 7


async def test_unsuspending_by_hand_gives_no_quota(muster, kubectl):
    await kubectl.create(flavor(), job("sly"))
    await kubectl.waits("sly", "NoQueue")
    await kubectl.patch("Job", "sly", spec={"suspend": False})
    await kubectl.event("Stopped", "sly")
    assert (await kubectl.get("Job", "sly"))["spec"]["suspend"]


async def test_a_copy_of_a_workload_is_removed(muster, kubectl, kubelets):
    await kubectl.create(*queue(cpu=2), job("train"))
    await kubelets.running("train")
    original = await kubectl.workload("train")
    keep = {key: original["metadata"][key] for key in ("labels", "ownerReferences", "finalizers")}
    await kubectl.create(original | {"metadata": {"name": "copy", **keep}})
    await kubectl.until_gone("Workload", "copy")
    await kubectl.usage("team", {"any/cpu": "1"})
    assert kubelets.seen["train"] == 1
