"""Admission checks, with the test as an outside controller that was written for Kueue."""

import msgspec
import pytest

from muster.api.kueue.queues import ClusterQueue
from muster.kube.errors import Forbidden
from muster.view.queues import view_cluster_queue
from tests.controller.test_ray import until_placed
from tests.controller.test_serving import some_workload
from tests.support import metrics
from tests.support.admission_checks import activate, answer, is_reserved, now
from tests.support.jobsets import jobset
from tests.support.kubectl import condition, dig, message
from tests.support.kuberay import ELASTIC
from tests.support.manifests import (
    KUEUE,
    admission_check,
    cluster_queue,
    flavor,
    job,
    local_queue,
    node,
    topology,
)
from tests.support.pods import pod, pod_group
from tests.support.serving import deployment
from tests.support.trainer import runtime, train_job
from tests.support.training import pytorch_job
from tests.support.volcano import vcjob

BOUGHT = {"key": "bought", "operator": "Exists", "effect": "NoSchedule"}
DELAYED = "status.admission.podSetAssignments.0.delayedTopologyRequest"
UPDATE = {
    "labels": {"order": "17"},
    "annotations": {"example.com/order": "17"},
    "nodeSelector": {"order": "17"},
    "tolerations": [BOUGHT],
}


def entry(workload, check="approval"):
    return next(e for e in workload["status"]["admissionChecks"] if e["name"] == check)


def says(words):
    return lambda workload: words in (dig(workload, "status.muster.reason") or "")


def is_whole(workload):
    return condition(workload, "PodsReady") == ("True", "Started")


def for_all(workload, update):
    return [update | {"name": each["name"]} for each in workload["spec"]["podSets"]]


def as_in_go(workload):
    """Its status, with only the fields that Kueue's types have."""
    status = {name: value for name, value in workload["status"].items() if name != "muster"}
    admission, known = status["admission"], ("name", "count", "flavors", "resourceUsage")
    assignments = [{k: each[k] for k in known} for each in admission["podSetAssignments"]]
    admission = {"clusterQueue": admission["clusterQueue"], "podSetAssignments": assignments}
    return status | {"admission": admission}


async def test_every_kind_waits_for_its_check_and_gets_the_nodes_that_it_brings(
    muster, kubectl, kubelets, become
):
    strategy = {"admissionChecks": [{"name": "approval", "onFlavors": ["any"]}]}
    await kubectl.create(
        admission_check(),
        topology("pools", "pool"),
        flavor(nodeLabels={"pool": "cloud"}, topologyName="pools"),
        cluster_queue(cpu=20, admissionChecksStrategy=strategy),
        local_queue(),
        job("batch"),
    )
    assert "example.com/approver, has yet to" in await kubectl.waits("batch", "QueueInactive")
    await activate(kubectl, "approval")
    await kubectl.create(job("named", pod={"nodeName": "new"}), pod("single"), vcjob("volcano"))
    await kubectl.create(pytorch_job("torch"), *pod_group("group", 2))
    await kubectl.create(jobset(queue="team"), runtime(), train_job(queue="team"))
    await kubectl.create(deployment("web"))
    kinds = {"batch": "Job", "named": "Job", "single": "Pod", "volcano": "vcjob"}
    kinds |= {"torch": "PyTorchJob", "set": "JobSet", "train": "TrainJob"}
    held = [await kubectl.workload(name, is_reserved, kind) for name, kind in kinds.items()]
    held.append(await kubectl.until("Workload", "group", is_reserved))
    replica = await some_workload(kubectl, lambda w: "web-" in w["metadata"]["name"])
    held.append(await kubectl.until("Workload", replica["metadata"]["name"], is_reserved))
    assert {entry(each)["state"] for each in held} == {"Pending"}
    assert dig(held[0], DELAYED) == "Pending"
    assert not any(dig(each, "status.muster.attempts") for each in held)
    status = await kubectl.until(
        "ClusterQueue", "team", lambda q: dig(q, "status.reservingWorkloads") == len(held)
    )
    assert status["status"]["admittedWorkloads"] == 0
    assert all(each["spec"].get("schedulingGates") for each in await kubectl.list("Pod"))

    assert view_cluster_queue(msgspec.convert(status, ClusterQueue)).waiting == len(held)

    tenant, _ = await become("muster-batch-user")
    with pytest.raises(Forbidden):
        await answer(tenant, held[0], "Ready")

    await answer(kubectl, held[0], "Pending", message="ordered")
    await kubectl.workload("batch", says("ordered"))
    said = await muster.command("why", "batch", "-n", kubectl.namespace)
    assert "approval (of example.com/approver), which says: ordered" in " ".join(said.split())

    for each in held:
        await answer(kubectl, each, "Ready", podSetUpdates=for_all(each, UPDATE))
    await kubectl.workload("batch", says("has passed its admission checks"))
    taint = {"key": "bought", "effect": "NoSchedule"}
    await kubectl.create(node("new", labels={"pool": "cloud", "order": "17"}, taints=[taint]))
    for each in held:
        await kubectl.until("Workload", each["metadata"]["name"], is_whole)
    assert dig(await kubectl.workload("batch"), DELAYED) == "Ready"
    pods = await kubectl.list("Pod")
    assert len(pods) == sum(s["count"] for each in held for s in each["spec"]["podSets"])
    for each in pods:
        assert each["spec"]["nodeSelector"] == {"pool": "cloud", "order": "17"}
        assert BOUGHT in each["spec"]["tolerations"]
        assert each["metadata"]["labels"]["order"] == "17"
        assert each["metadata"]["annotations"]["example.com/order"] == "17"
    await metrics.shows(muster, [("kueue_admission_checks_wait_time_seconds_count", {}, len(held))])
    await kubectl.event("Admitted", "batch")

    for name, each in zip(("batch", "named"), held, strict=False):
        await answer(kubectl, each, "Retry", message="the order was cancelled")
        again = await kubectl.workload(
            name, lambda w: is_reserved(w) and entry(w).get("retryCount")
        )
        assert (entry(again)["state"], entry(again)["retryCount"]) == ("Pending", 1)
        assert "Reset" not in dig(again, "status.muster.reason")
        await answer(kubectl, each, "Ready", podSetUpdates=for_all(each, {"tolerations": [BOUGHT]}))
        (fresh,) = await kubelets.running(name)
        assert fresh["spec"]["nodeSelector"] == {"pool": "cloud"}
        assert "order" not in fresh["metadata"]["labels"]
        assert "example.com/order" not in fresh["metadata"].get("annotations", {})
    await kubectl.clear("Deployment", "ReplicaSet")


async def test_each_answer_and_silence(muster, kubectl, kubelets):
    both, misspelt = ["approval", "budget"], {"name": "budget", "onFlavors": ["ayn"]}
    await kubectl.create(
        *map(admission_check, both),
        admission_check("silent", **{"muster/timeout": "1s"}),
        admission_check("remote", f"{KUEUE}/multikueue"),
        flavor(nodeLabels={"kubernetes.io/hostname": "node"}),
        cluster_queue("team", 9, "v1beta1", admissionChecks=both),
        *(
            cluster_queue(each, 1, "v1beta1", admissionChecks=[each])
            for each in ("silent", "remote")
        ),
        cluster_queue("typo", 1, admissionChecksStrategy={"admissionChecks": [misspelt]}),
        *map(local_queue, ("team", "silent", "remote", "typo")),
    )
    for name in (*both, "silent", "remote"):
        await activate(kubectl, name)
    names = ("rejected", "conflict", "later", "typed")
    await kubectl.create(*map(job, names), job("silent", "silent"), job("remote", "remote"))
    rejected, conflict, later, typed = [await kubectl.workload(n, is_reserved) for n in names]
    await kubectl.create(job("typo", "typo"))
    assert "ayn, in onFlavors of the check budget" in await kubectl.waits("typo", "QueueInactive")
    assert "MultiKueue" in await kubectl.waits("remote", "QueueInactive")
    assert "did not answer in time: silent" in await kubectl.waits("silent", "Backoff")

    await answer(kubectl, later, "Retry", message="no stock", requeueAfterSeconds=3600)
    assert "approval says: no stock" in await kubectl.waits("later", "Backoff")
    later = await kubectl.workload("later")
    assert dig(later, "status.requeueState.requeueAt") > now()
    assert condition(later, "Evicted") == ("True", "AdmissionCheck")
    assert not dig(later, "status.muster.attempts")

    for check in both:
        await answer(kubectl, rejected, "Ready", check)
        update = for_all(conflict, {"labels": {"paid-by": check}})
        await answer(kubectl, conflict, "Ready", check, podSetUpdates=update)
    said = await kubectl.waits("conflict", "Held")
    assert "budget sets the label paid-by of main to 'budget', and approval has 'approval'" in said
    await kubectl.create(job("invalid"))
    invalid = await kubectl.workload("invalid", is_reserved)
    update = for_all(invalid, {"labels": {"paid-by": "x y"}})
    await answer(kubectl, invalid, "Ready", podSetUpdates=update)
    assert "'x y', which Kubernetes does not allow" in await kubectl.waits("invalid", "Held")
    await kubelets.running("rejected")
    await answer(kubectl, rejected, "Rejected", "budget", "no money left")
    assert "budget says: no money left" in await kubectl.waits("rejected", "Held")
    await kubelets.gone("rejected")
    rejected = await kubectl.workload("rejected")
    assert condition(rejected, "Evicted") == ("True", "DeactivatedDueToAdmissionCheck")
    assert "no money left" in message(rejected, "Evicted")
    await kubectl.event("AdmissionCheckRejected", "rejected")

    await answer(kubectl, typed, "Ready")
    await kubectl.workload("typed", says("admission check budget"))
    await kubectl.patch("ClusterQueue", "team", spec={"admissionChecks": ["approval"]})
    (running,) = await kubelets.running("typed")
    assert running["spec"]["nodeSelector"] == {"kubernetes.io/hostname": "node"}
    await kubectl.patch("ClusterQueue", "team", spec={"admissionChecks": both})
    grown = await kubectl.workload("typed", lambda w: len(dig(w, "status.admissionChecks")) == 2)
    assert condition(grown, "Admitted") == ("True", "Admitted")

    before = await kubectl.workload("typed", is_whole)
    name, bare = before["metadata"]["name"], as_in_go(before)
    for written in (bare | {"muster": None}, {"admission": bare["admission"]}):
        await kubectl.patch("Workload", name, "status", status=written)
        after = await kubectl.get("Workload", name)
        assert dig(after, "status.admission") == dig(before, "status.admission")
        assert dig(after, "status.muster.attempts.0.number") == 1


async def test_a_job_that_grows_is_checked_again_and_runs_meanwhile(muster, kubectl, kubelets):
    await kubectl.create(
        admission_check(),
        flavor(),
        cluster_queue("team", 9, "v1beta1", admissionChecks=["approval"]),
        local_queue(),
        job("sweep", annotations=ELASTIC, completions=100),
    )
    await activate(kubectl, "approval")
    workload = await kubectl.workload("sweep", is_reserved)
    await answer(kubectl, workload, "Ready", podSetUpdates=[{"name": "mian"}])
    await kubectl.event("FieldsIgnored", "sweep", "of approval for mian")
    (first,) = await kubelets.running("sweep")

    await kubectl.patch("Job", "sweep", spec={"parallelism": 3})
    asked = await kubectl.workload("sweep", lambda w: entry(w)["state"] == "Pending")
    assert dig(asked, "spec.podSets.0.count") == 3
    await until_placed(kubelets, "sweep", 1, gated=2)
    said = await muster.command("why", "sweep", "-n", kubectl.namespace)
    assert "further pods wait for the admission check approval" in " ".join(said.split())

    await answer(kubectl, workload, "Ready")
    pods = await kubelets.running("sweep", 3)
    assert first["metadata"]["uid"] in {each["metadata"]["uid"] for each in pods}
