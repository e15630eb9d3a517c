"""Pods for Volcano's scheduler and for the coscheduling plugin, with others' PodGroups."""

import contextlib
import json

from muster.kube.errors import Forbidden, NotFound
from muster.kube.resource import CRDS, Json, Key, Resource
from tests.support import incumbents, manifests
from tests.support.kubectl import condition, dig, message
from tests.support.manifests import manifest, template, volcano_queue
from tests.support.scheduler_groups import (
    COSCHEDULING,
    KubeRay,
    Spark,
    coscheduling_crd,
    pod_group,
    volcano_pod,
)
from tests.support.volcano import names, uids
from tests.support.waiting import until


async def has_status(kubectl, group, **expected):
    def test(found):
        return all(dig(found, f"status.{name}") == value for name, value in expected.items())

    return await kubectl.until("PodGroup", group, test)


async def waits(kubectl, group, saying):
    def test(found):
        is_waiting = (condition(found, "Unschedulable") or ("",))[0] == "True"
        return is_waiting and saying in message(found, "Unschedulable")

    return await kubectl.until("PodGroup", group, test)


async def allocated(kubectl, cpu):
    await kubectl.until("Queue", "lab", lambda q: dig(q, "status.allocated.cpu") == cpu)


async def test_a_spark_driver_starts_only_with_room_for_its_executors(
    muster, kubectl, kubelets, become
):
    tenant, _ = await become("edit")
    await kubectl.create(volcano_queue("lab", capability={"cpu": 7}))
    spec = {"minMember": 1, "minResources": {"cpu": 5}, "queue": "lab"}
    first = await Spark(tenant, "first").submit(**spec)
    (driver,) = await kubelets.running("first")
    assert driver["spec"]["schedulerName"] == "default-scheduler"
    await tenant.patch("Pod", "first-driver", spec={"schedulerName": "volcano"})  # applied again
    second = await Spark(kubectl, "second").submit(**spec)
    await waits(kubectl, second.group, "cpu")
    await kubectl.until(
        "Queue", "lab", lambda q: [dig(q, f"status.{n}") for n in ("running", "pending")] == [1, 1]
    )
    await allocated(kubectl, "5")
    why = await muster.command("why", "-n", kubectl.namespace, "second-driver")
    assert f"{second.group} is waiting" in why
    listed = json.loads(await muster.command("jobs", "-n", kubectl.namespace, "-o", "json"))
    assert sorted(job["name"] for job in listed["items"]) == [first.group, second.group]

    await first.request_executors(4)  # one more than there is room for
    executors = await until(
        lambda: len(up := _running(kubelets, first.executors)) == 3 and up, "three executors"
    )
    await allocated(kubectl, "7")
    await has_status(kubectl, first.group, phase="Running", running=4)

    await kubectl.delete("Pod", names(executors)[0])
    await kubelets.running(first.executors, 3)
    for name in names(kubelets.live(first.executors)):
        await kubectl.delete("Pod", name)
    await allocated(kubectl, "5")
    assert not _running(kubelets, "second")

    await kubelets.finish("first")
    await has_status(kubectl, first.group, phase="Completed", succeeded=1)
    await kubelets.running("second")
    await kubectl.delete("Pod", "second-driver")
    await allocated(kubectl, None)


def _running(kubelets, job):
    return [pod for pod in kubelets.live(job) if pod["status"]["phase"] == "Running"]


async def test_a_ray_cluster_starts_whole_and_is_resized_as_it_runs(muster, kubectl, kubelets):
    await kubectl.create(volcano_queue("lab", capability={"cpu": 4}))
    first = await KubeRay(kubectl, "first", "lab").create(workers=2)
    before = await kubelets.running("first", 3)
    second = await KubeRay(kubectl, "second", "lab").create(workers=1)
    await waits(kubectl, second.group, "cpu")

    await first.scale(4)  # its new minimum does not fit, and it runs on
    await has_status(kubectl, first.group, running=4)
    assert uids(_running(kubelets, "first")[:3]) == uids(before)
    assert not _running(kubelets, "second")

    await first.scale(1)
    await kubelets.running("second", 2)
    assert uids(await kubelets.running("first", 2)) == uids(before[:2])
    await has_status(kubectl, second.group, phase="Running", running=2)


async def test_the_pod_group_may_come_first_or_last_and_sets_the_priority(
    muster, kubectl, kubelets
):
    policy = {"withinClusterQueue": "LowerPriority"}
    urgent = manifest("scheduling.k8s.io/v1", "PriorityClass", kubectl.namespace, value=9)
    await kubectl.create(*manifests.queue(cpu=2, preemption=policy), urgent)
    await kubectl.create(*(volcano_pod(f"late-{n}", "late") for n in range(2)))
    await until(lambda: _says(kubectl, "there is no PodGroup late"))
    await kubectl.create(pod_group("late", minMember=2))
    await kubelets.running("late", 2)

    spec = {"minMember": 2, "minTaskMember": {"ps": 1}, "minMembers": 2}
    await kubectl.create(pod_group("early", priorityClassName=kubectl.namespace, **spec))
    await has_status(kubectl, "early", phase="Inqueue")
    await kubectl.create(*(volcano_pod(f"early-{n}", "early", task="worker") for n in range(2)))
    await waits(kubectl, "early", "'ps' lacks 1")
    await kubectl.create(volcano_pod("early-ps", "early", task="ps"))

    await kubelets.gone("late")
    await until(lambda: names(_running(kubelets, "early")) == ["early-0", "early-ps"])
    await kubectl.usage("team", {"any/cpu": "2"})
    assert "spec.minMembers" in (await kubectl.event("FieldsIgnored"))["message"]

    await kubectl.create(*(volcano_pod(f"again-{n}", "late") for n in range(2)))
    await kubectl.delete("PodGroup", "early")  # which stops no pod
    await until(lambda: _is_owned_by_a_pod_alone(kubectl, "early"))
    assert len(_running(kubelets, "early")) == 2
    for name in ("early-1", "early-0", "early-ps"):
        await kubectl.delete("Pod", name)
    await kubelets.running("late", 2)
    await kubectl.delete("PriorityClass", kubectl.namespace)


async def _says(kubectl, words):
    reasons = (dig(each, "status.muster.reason") or "" for each in await kubectl.list("Workload"))
    return any(words in reason for reason in reasons)


async def _is_owned_by_a_pod_alone(kubectl, group):
    found = (each["metadata"] for each in await kubectl.list("Workload"))
    owners = [o["kind"] for meta in found if group in meta["name"] for o in meta["ownerReferences"]]
    return owners == ["Pod"]


def replica_set(name, replicas, **annotations):
    marks = {f"scheduling.volcano.sh/{k.replace('_', '-')}": v for k, v in annotations.items()}
    labels, spec = {"job-name": name}, volcano_pod(name, restartPolicy="Always")["spec"]
    pod = {"metadata": {"labels": labels}, "spec": spec}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": pod}
    return manifest("apps/v1", "ReplicaSet", name, annotations=marks, spec=spec)


async def test_pods_that_name_no_group_and_pods_from_while_muster_was_down(
    controller, kubectl, kubelets
):
    async def refusal():
        try:
            await kubectl.create(volcano_pod("refused"), query={"dryRun": "All"})
        except Forbidden as error:
            return str(error)

    async def accepted():
        return not await refusal()

    await kubectl.create(volcano_queue("lab", capability={"cpu": 3}))
    with contextlib.suppress(NotFound):  # as in a cluster where no muster has run yet
        await kubectl.delete("Queue", "default")
    await until(accepted)
    await kubectl.create(volcano_pod("bare"), replica_set("owned", 1, queue_name="lab"))
    await until(lambda: kubelets.live("owned"))
    await controller.start()
    await kubelets.running("owned")
    event = await kubectl.event("FailedScheduling", "bare")
    assert "delete the pod, and create it again" in event["message"]

    await kubectl.create(replica_set("trio", 3, queue_name="lab", group_min_member="3"))
    await until(lambda: _says(kubectl, "3 cpu"))
    assert not _running(kubelets, "trio")
    await kubectl.delete("ReplicaSet", "owned")
    await kubelets.running("trio", 3)
    await kubectl.delete("ReplicaSet", "trio")

    await kubectl.until("Queue", "default", lambda q: dig(q, "status.conditions"))
    await controller.kill()
    assert "once muster is back" in await until(refusal)


async def test_coscheduled_pods_start_whole_if_the_plugins_crd_exists(
    controller, kubectl, kubelets
):
    def member(name, group, **spec):
        labels = {"scheduling.x-k8s.io/pod-group": group, "job-name": group}
        return manifest("v1", "Pod", name, labels=labels, spec=template(**spec)["spec"])

    client, groups = kubectl.client, Resource(COSCHEDULING, "podgroups")
    plugin = {"schedulerName": "scheduler-plugins-scheduler"}

    async def phase():
        return dig(await client.get(groups, Key(kubectl.namespace, "pair"), Json), "status.phase")

    async def has_phase(expected):
        return await phase() == expected

    await controller.start()
    assert not dig(await kubectl.create(member("free", "none")), "spec.schedulingGates")
    await client.create(CRDS, "", coscheduling_crd())
    try:
        group = pod_group("pair", COSCHEDULING, minMember=2)
        group["metadata"]["namespace"] = kubectl.namespace
        await incumbents.create(client, group)
        await controller.kill()
        await controller.start()
        await kubectl.create(*manifests.queue(cpu=2), member("pair-0", "pair", **plugin))
        await until(lambda: _says(kubectl, "1 of 2 pods"))
        await until(lambda: has_phase("Pending"))
        await kubectl.create(member("pair-1", "pair", **plugin))
        await until(lambda: has_phase("Running"))
        await kubectl.usage("team", {"any/cpu": "2"})
        await kubelets.finish("pair", 2)
        await until(lambda: has_phase("Finished"))
        await kubectl.usage("team", {})
    finally:
        await controller.kill()
        await client.delete(CRDS, Key("", "podgroups.scheduling.x-k8s.io"))
