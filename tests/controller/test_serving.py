"""Deployments, StatefulSets and LeaderWorkerSets that have a queue label."""

import asyncio
import contextlib
from functools import partial

import pytest

from muster.cli.live import live_jobs
from tests.controller.test_gates import evictions, gated, uids
from tests.controller.test_placement import ZONE, claim, is_bound, make_available, volume
from tests.support import exclusive
from tests.support.admission import mutating
from tests.support.kubectl import condition, dig
from tests.support.manifests import (
    KUEUE,
    QUEUE,
    job,
    manifest,
    node,
    priority_class,
    queue,
)
from tests.support.serving import (
    EXCLUSIVE,
    LWS,
    LWS_CRD,
    LeaderWorkerSets,
    deployment,
    leader_worker_set,
    server,
    stateful_set,
)
from tests.support.waiting import until

PREEMPTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}


@pytest.fixture(autouse=True)
async def no_parents_left(controller, kubectl):
    yield
    await kubectl.clear("Deployment", "ReplicaSet", "StatefulSet")


async def some_workload(kubectl, test):
    async def probe():
        return next(filter(test, await kubectl.list("Workload")), None)

    return await until(probe)


def says(text):
    return lambda workload: text in (dig(workload, "status.muster.reason") or "")


async def test_a_deployment_follows_its_labels_and_cannot_slip_through(muster, kubectl, kubelets):
    await kubectl.create(*queue(cpu=2), priority_class("high", 9))
    written = await kubectl.create(deployment("web", 2, "misspelt"))
    await some_workload(kubectl, says("misspelt"))

    labels = {QUEUE: "team", f"{KUEUE}/priority-class": "high"}
    await kubectl.patch("Deployment", "web", metadata={"labels": labels})
    old = await kubelets.running("web", 2)
    await kubectl.usage("team", {"any/cpu": "2"})
    assert (await kubectl.get("Deployment", "web"))["spec"] == written["spec"]
    await some_workload(kubectl, lambda w: w["spec"]["priority"] == 9 and condition(w, "Admitted"))

    await kubectl.patch("Deployment", "web", spec={"template": server("web", hostname="new")})
    await some_workload(kubectl, says("set spec.strategy.rollingUpdate.maxUnavailable to 1"))
    strategy = {"rollingUpdate": {"maxUnavailable": 1}}
    await kubectl.patch("Deployment", "web", spec={"strategy": strategy})
    await until(lambda: not uids(old) & uids(kubelets.live("web")))
    await kubelets.running("web", 2)

    await muster.kill()
    await kubectl.patch("Deployment", "web", "scale", spec={"replicas": 3})
    await kubectl.create(deployment("free", queue=None))
    await kubelets.running("free")
    assert "once muster is back" in (await kubectl.event("FailedCreate"))["message"]
    assert len(kubelets.live("web")) == 2

    await muster.start()
    await kubectl.delete("Deployment", "web")
    await kubectl.until_none("Workload")


async def test_a_stateful_set_starts_whole_and_keeps_its_room(muster, kubectl, kubelets):
    async def change(**spec):
        await kubectl.patch("StatefulSet", "db", spec=spec)

    await kubectl.create(*queue(cpu=3, **PREEMPTING), priority_class("high", 9))
    await kubectl.create(stateful_set("db", 2, cpu=2))
    await some_workload(kubectl, says("4 cpu"))
    await change(template=server("db"))  # Kubernetes alone would wait for the first pod for ever
    old = await kubelets.running("db", 2)

    await kubectl.create(job("next", cpu=2))
    await kubectl.waits("next")
    await change(template=server("db", hostname="new"))
    await until(lambda: not uids(old) & uids(kubelets.live("db")))
    await kubelets.running("db", 2)
    assert not kubelets.seen["next"]
    await kubectl.delete("Job", "next")

    await change(replicas=4)
    await until(lambda: len(kubelets.live("db")) == 4)
    await kubectl.usage("team", {"any/cpu": "3"})
    assert len(gated(kubelets.live("db"))) == 1
    await change(replicas=2)
    await kubectl.usage("team", {"any/cpu": "2"})
    assert not evictions(await kubectl.workload("db", kind="StatefulSet"))

    await kubectl.create(job("urgent", cpu=2, priority="high"))
    await kubelets.finish("urgent")
    await kubelets.running("db", 2)

    await change(replicas=0)
    assert "no replicas" in await kubectl.waits("db", "Held", "StatefulSet")
    await kubectl.usage("team", {})
    held = await kubectl.workload("db", kind="StatefulSet")
    assert condition(held, "QuotaReserved") == ("False", "OnHold")
    listed = await live_jobs(kubectl.client, kubectl.namespace)
    assert "db" in [each.job.metadata.name for each in listed]
    await change(replicas=3)
    await kubelets.running("db", 3)
    await kubectl.delete("StatefulSet", "db")
    await kubectl.until_gone("Workload", held["metadata"]["name"])
    await kubectl.usage("team", {})


async def test_each_pod_of_a_stateful_set_goes_where_its_volume_is(muster, kubectl, kubelets):
    for ordinal, zone in enumerate("ba"):
        name = f"{kubectl.namespace}-{zone}"
        await make_available(kubectl, volume(name, {ZONE: zone}, hostPath={"path": "/disk"}))
        await kubectl.create(claim(f"data-db-{ordinal}", storageClassName="", volumeName=name))
        await until(partial(is_bound, kubectl, f"data-db-{ordinal}"))
    await kubectl.patch("Node", "node", metadata={"labels": {ZONE: "b"}})
    await kubectl.create(*queue(cpu=2))
    claims = [{"metadata": {"name": "data"}, "spec": claim("data")["spec"]}]
    await kubectl.create(stateful_set("db", 2, volumeClaimTemplates=claims))
    assert "data-db-1" in await kubectl.waits("db", "NoNode", "StatefulSet")

    await kubectl.create(node("a", labels={ZONE: "a"}))

    assert [pod["spec"]["nodeName"] for pod in await kubelets.running("db", 2)] == ["node", "a"]
    assert kubelets.seen["db"] == 2


def is_established(crd):
    return dig(crd, "status.conditions") and condition(crd, "Established")


@pytest.fixture
async def lws_controller(kubectl, controller):
    await kubectl.create(LWS_CRD)
    name = LWS_CRD["metadata"]["name"]
    await kubectl.until(LWS_CRD["kind"], name, is_established)
    running = asyncio.create_task(LeaderWorkerSets(kubectl).run())
    yield
    running.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await running
    await kubectl.delete(LWS_CRD["kind"], name)
    await kubectl.until_gone(LWS_CRD["kind"], name)


async def test_each_group_of_a_leader_worker_set_starts_whole(
    lws_controller, controller, kubectl, kubelets
):
    await controller.start()
    await kubectl.create(*queue(cpu=5, **PREEMPTING), priority_class("high", 9))
    await kubectl.create(leader_worker_set("llm", 2))
    await some_workload(kubectl, says("needs 3 cpu"))
    await until(lambda: (len(kubelets.live("llm")), len(gated(kubelets.live("llm")))) == (6, 3))
    await kubectl.patch("LeaderWorkerSet", "llm", spec={"replicas": 0})
    await kubectl.until_none("Workload")

    # Only the real workers show what a LimitRange adds to them.
    limits = [{"type": "Container", "defaultRequest": {"cpu": 2}}]
    await kubectl.create(manifest("v1", "LimitRange", "defaults", spec={"limits": limits}))
    worker = server("late", requests={})
    await kubectl.create(leader_worker_set("late", worker=worker, startupPolicy="LeaderReady"))
    await kubelets.running("late", 3)
    await kubectl.usage("team", {"any/cpu": "5"})

    await kubectl.create(job("urgent", cpu=1, priority="high"))
    await kubelets.finish("urgent")
    await kubelets.running("late", 3)
    await kubectl.usage("team", {"any/cpu": "5"})


async def test_each_exclusive_group_gets_a_rack_that_holds_all_of_it(
    lws_controller, controller, kubectl, kubelets, tmp_path
):
    await controller.start()
    written = leader_worker_set("llm", 3, queue="racks")
    written["metadata"]["annotations"] = {EXCLUSIVE: "rack"}
    async with mutating(kubectl, tmp_path, "lws", "pods", exclusive.of_leader_worker_set):
        await kubectl.create(*exclusive.racks(), written)

        def running():
            pods = [pod for pod in kubelets.live("llm") if pod["status"]["phase"] == "Running"]
            return len(pods) == 6 and pods

        assert exclusive.racks_by(f"{LWS}/group-key", await until(running)) == ["b", "c"]
        await some_workload(kubectl, lambda found: dig(found, "status.muster.wait"))
        await until(lambda: kubelets.seen["llm"] == 7)  # the third leader waits
    await kubectl.patch("LeaderWorkerSet", "llm", spec={"replicas": 0})
    await kubectl.until_none("Workload")
