"""Single pods and Kueue's pod groups, from the webhook to the garbage collector."""

from muster.cli.live import live_jobs
from muster.view.jobs import view_job
from tests.support.kubectl import condition, dig, message
from tests.support.manifests import (
    KUEUE,
    cluster_queue,
    flavor,
    local_queue,
    manifest,
    priority_class,
    queue,
)
from tests.support.pods import member, pod, pod_group
from tests.support.waiting import until

REPLACEMENTS = "WaitingForReplacementPods"
KEEP = "example.com/keep"


def has(kind, status="True"):
    return lambda stored: (condition(stored, kind) or ("",))[0] == status


def says(words):
    return lambda workload: words in (dig(workload, "status.muster.reason") or "")


async def is_shown_with(kubectl, words):
    listed = await live_jobs(kubectl.client, kubectl.namespace)
    return any(words in (view_job(*each).reason or "") for each in listed)


async def test_single_pods_take_turns_and_need_no_finalizer(muster, kubectl, kubelets):
    hard = {"requests.cpu": "2"}  # room for these two, if each is counted once
    await kubectl.create(
        flavor(nodeLabels={"kubernetes.io/hostname": "node"}),
        cluster_queue(),
        local_queue(),
        manifest("v1", "ResourceQuota", "compute", spec={"hard": hard}),
    )
    await kubectl.until("ResourceQuota", "compute", lambda quota: dig(quota, "status.used"))
    await kubectl.create(pod("first"))
    (running,) = await kubelets.running("first")
    assert running["spec"]["nodeSelector"] == {"kubernetes.io/hostname": "node"}
    assert running["metadata"]["labels"][f"{KUEUE}/cluster-queue-name"] == "team"
    assert "finalizers" not in running["metadata"]

    await kubectl.create(pod("second"))
    await kubectl.waits("second", kind="Pod")
    await kubelets.finish("first", code=1)
    finished = await kubectl.workload("first", has("Finished"), kind="Pod")
    assert condition(finished, "Finished") == ("True", "Failed")
    assert finished["metadata"]["name"].startswith("pod-first-")

    await kubelets.running("second")
    await kubectl.delete_all("Pod")
    await kubectl.until_none("Workload")


async def test_a_group_starts_whole_and_its_failed_pod_is_replaced(muster, kubectl, kubelets):
    await kubectl.create(*queue(cpu=3), member("ring", 0, 3), member("ring", 1, 3))
    waiting = await kubectl.until("Workload", "ring", says("2 of 3 pods exist"))
    assert dig(waiting, "status.admission") is None
    await kubectl.create(member("ring", 2, 3))
    done, failed, _ = await kubelets.running("ring", 3)

    await kubelets.exit(done)
    await kubelets.exit(failed, 1)
    await kubectl.until("Workload", "ring", has(REPLACEMENTS))
    await kubectl.usage("team", {"any/cpu": "2"})
    await until(lambda: is_shown_with(kubectl, "it lacks pods"))
    await kubectl.delete("Pod", "ring-0")  # its success must still count

    await muster.kill()
    await muster.start()
    await kubectl.create(member("ring", 3, 3))
    await kubelets.running("ring", 2)
    await kubectl.until("Workload", "ring", has(REPLACEMENTS, "False"))
    await kubectl.create(member("ring", 4, 3))
    await kubectl.event("ExcessPodDeleted", "ring-4")
    await kubelets.finish("ring", 2)
    first = await kubectl.until("Workload", "ring", has("Finished"))
    assert condition(first, "Finished") == ("True", "Succeeded")
    await kubectl.until_gone("Pod", "ring-0")

    uid = f"{KUEUE}/job-uid"
    assert first["metadata"]["labels"][uid] == waiting["metadata"]["labels"][uid]
    await kubectl.create(member("ring", 5, 1))
    (again,) = await kubelets.running("ring")
    assert again["metadata"]["labels"]["muster/job-uid"] != first["metadata"]["labels"][uid]
    await kubectl.delete_all("Pod")
    await kubectl.until_none("Workload")


async def test_a_preempted_group_loses_its_pods_and_goes_on_with_others(muster, kubectl, kubelets):
    by_priority = {"withinClusterQueue": "LowerPriority"}
    await kubectl.create(*queue(cpu=3, preemption=by_priority), priority_class("high", 10))
    kept = member("low", 0, 2)
    kept["metadata"]["finalizers"] = [KEEP]  # however long the test takes to replace it
    await kubectl.create(kept, member("low", 1, 2, cpu=2))
    await kubelets.running("low", 2)

    urgent = {"labels": {f"{KUEUE}/priority-class": "high"}}
    early = {"pod-group-fast-admission": "true"}
    await kubectl.create(member("urgent", 0, 2, marks=early, **urgent))
    await kubelets.running("urgent")
    await kubectl.usage("team", {"any/cpu": "2"})
    stopped = await kubectl.get("Pod", "low-0")
    assert condition(stopped, "TerminationTarget") == ("True", "WorkloadEvictedDueToPreempted")
    assert "/urgent" in message(stopped, "DisruptionTarget")
    await kubectl.until("Workload", "low", says("0 of 2 pods exist"))

    await kubectl.create(member("low", 2, 2), member("low", 3, 2, cpu=2))
    await kubectl.until("Pod", "low-0", lambda old: old["metadata"]["finalizers"] == [KEEP])
    await kubectl.patch("Pod", "low-0", metadata={"finalizers": None})
    await kubectl.create(member("urgent", 1, 2, marks=early, **urgent))
    await kubelets.finish("urgent", 2)
    await kubelets.running("low", 2)
    attempts = dig(await kubectl.get("Workload", "low"), "status.muster.attempts")
    assert [each.get("cause") for each in attempts] == ["Preempted", None]


async def test_a_group_that_gets_no_replacement_gives_back_its_room(controller, kubectl, kubelets):
    await controller.start(waitForPodsReady={"recoveryTimeout": "1s"})
    await kubectl.create(*queue(cpu=2), *pod_group("ring", 2))
    failed, _ = await kubelets.running("ring", 2)
    await kubectl.until("Workload", "ring", has("PodsReady"))
    await kubelets.exit(failed, 1)
    await kubelets.gone("ring")
    await kubectl.usage("team", {})
