"""The outcome is the same whatever happens to the controller, or to its connection."""

import asyncio
import math
import signal

import pytest

from muster.local.control_plane import Component
from tests.support.controller import Controller
from tests.support.kubectl import condition, dig
from tests.support.manifests import (
    job,
    local_queue,
    manifest,
    priority_class,
    queue,
    template,
    workload,
)
from tests.support.waiting import until


@pytest.fixture
async def proxied(proxy, controller):
    controller.kubeconfig = proxy.kubeconfig
    return await controller.start()


async def one_runs_and_one_waits(kubectl, kubelets, **fields):
    await kubectl.create(*queue(cpu=1), job("first", **fields))
    await kubelets.running("first")
    await kubectl.create(job("second"))
    await kubectl.waits("second")


async def both_ran_in_turn(kubectl, kubelets):
    await kubelets.finish("second")
    await kubectl.workload("second", lambda w: condition(w, "Finished"))
    await kubectl.usage("team", {})
    assert kubelets.most_at_once() == 1
    assert (kubelets.seen["first"], kubelets.seen["second"]) == (1, 1)


async def test_kill_9(muster, kubectl, kubelets):
    await one_runs_and_one_waits(kubectl, kubelets)
    await muster.kill()
    await kubectl.create(job("third"))
    await muster.start()
    await kubectl.waits("third")
    await kubectl.delete("Job", "third")
    await muster.kill()
    await kubelets.finish("first")
    await muster.start()
    await both_ran_in_turn(kubectl, kubelets)


async def test_a_restart_of_the_api_server(plane, muster, kubectl, kubelets):
    await one_runs_and_one_waits(kubectl, kubelets)
    # A booting API server answers before it has read the roles, so until it is ready a 403 is no
    # fault of muster's. The wait for one write lets the controller log the last of those replies.
    with muster.excusing_forbidden():
        await plane.restart(Component.API_SERVER, kill=True)
        await kubectl.create(local_queue("after-the-restart"))
        await kubectl.until("LocalQueue", "after-the-restart", lambda found: "status" in found)
    await kubelets.finish("first")
    await both_ran_in_turn(kubectl, kubelets)


async def test_a_job_that_vanishes_while_the_watches_are_expired(proxy, proxied, kubectl, kubelets):
    await one_runs_and_one_waits(kubectl, kubelets)
    lists = proxy.hold_requests("GET")
    expired = proxy.refuse(410, "WATCH", times=math.inf)
    await expired.struck(proxy.cut_watches())
    await kubectl.delete("Job", "first")
    await kubelets.gone("first")
    assert (await kubectl.get("Job", "second"))["spec"]["suspend"]

    expired.lift()
    lists.lift()

    await both_ran_in_turn(kubectl, kubelets)


@pytest.mark.parametrize(
    "write", [("POST", "/workloads"), ("PATCH", "/workloads/"), ("PATCH", "/jobs/")]
)
async def test_a_lost_reply_while_the_watches_lag(proxy, proxied, kubectl, kubelets, write):
    await kubectl.create(*queue(cpu=1))
    await kubectl.usage("team", {})
    lost = proxy.drop_reply(*write)
    with proxy.hold_watches("/workloads"):
        await kubectl.create(job("first"))
        await lost.struck()
        await kubelets.running("first")
        await kubectl.create(job("second"))
        await kubectl.waits("second")
    await kubelets.finish("first")
    await both_ran_in_turn(kubectl, kubelets)


async def test_nothing_is_admitted_until_usage_is_whole(proxy, controller, kubectl, kubelets):
    await controller.start()
    await one_runs_and_one_waits(kubectl, kubelets)
    await controller.kill()
    controller.kubeconfig = proxy.kubeconfig
    controller.flags.append("--no-webhook")
    # The first request for Workloads only checks that the CRD is there.
    passed = proxy.hold_requests("GET", "/workloads", times=1)
    controller.launch()
    await passed.struck()
    with proxy.hold_requests("GET", "/pods") as held:
        passed.lift()
        await held.struck()
        assert await until(lambda: controller.get("readyz")) == "loading"
        assert proxy.writes("kueue|/jobs/") == []
    await kubelets.finish("first")
    await both_ran_in_turn(kubectl, kubelets)


async def test_pods_that_the_watch_has_not_shown_still_count(proxy, proxied, kubectl, kubelets):
    with proxy.hold_watches("/pods"):
        # A pod that names its node gets no gate, so muster writes nothing to it.
        await one_runs_and_one_waits(kubectl, kubelets, pod={"nodeName": "node"})
        await kubectl.delete("Job", "first", cascade="Orphan")
        await kubectl.event("Orphaned")
    await kubelets.finish("first")
    await both_ran_in_turn(kubectl, kubelets)


async def test_an_orphaned_pod_is_not_left_at_the_gate(proxy, proxied, kubectl, kubelets):
    with proxy.hold_watches("/pods"):
        await kubectl.create(*queue(cpu=1), job("first"))
        await until(lambda: kubelets.live("first"))
        await kubectl.delete("Job", "first", cascade="Orphan")
        await kubectl.create(job("second"))
        await kubelets.gone("first")
    await kubelets.running("second")


async def test_jobs_submitted_during_an_outage_start_by_priority(controller, kubectl, kubelets):
    await kubectl.create(*queue(cpu=1), priority_class("high", 10))
    await kubectl.create(*(job(f"low-{n}") for n in range(40)), job("urgent", priority="high"))
    await controller.start()
    await kubelets.running("urgent")
    await kubelets.finish("urgent")
    await kubelets.running("low-0")
    assert set(+kubelets.seen) == {"urgent", "low-0"}


async def test_hundreds_of_short_lived_jobs_and_a_restart(muster, kubectl, kubelets):
    await kubectl.create(*queue(cpu=3), job("anchor"))
    await kubelets.running("anchor")
    most = 0

    async def churn(lane):
        for n in range(50):
            await kubectl.create(job(f"job-{lane}-{n}"))
            if n >= 3:
                await kubectl.delete("Job", f"job-{lane}-{n - 3}")
            if (lane, n) == (0, 25):
                await muster.kill()
                await muster.start()

    async def audit():
        nonlocal most
        while not churning.done():
            workloads = await kubectl.list("Workload")
            charged = [
                w for w in workloads if dig(w, "status.admission") and not condition(w, "Finished")
            ]
            most = max(most, len(charged))

    churning = asyncio.gather(*map(churn, range(4)))
    await asyncio.gather(churning, audit())
    for lane in range(4):
        for n in range(47, 50):
            await kubectl.delete("Job", f"job-{lane}-{n}")

    await kubectl.usage("team", {"any/cpu": "1"})
    await kubectl.until_none(
        "Workload", f"kueue.x-k8s.io/job-uid!={await uid_of(kubectl, 'anchor')}"
    )
    assert most == 3


async def uid_of(kubectl, name):
    return (await kubectl.get("Job", name))["metadata"]["uid"]


async def test_one_malformed_object_holds_up_no_other(muster, kubectl, kubelets):
    bad_type, bad_quantity = workload("bad-type"), workload("bad-quantity", cpu="lots")
    bad_type["spec"]["podSets"][0]["template"]["spec"]["containers"] = "nonsense"
    await kubectl.create(*queue(cpu=1, queueingStrategy="StrictFIFO"), bad_type, bad_quantity)
    await kubectl.create(job("bad-label", labels={"kueue.x-k8s.io/max-exec-time-seconds": "1h"}))
    await kubectl.create(job("bad-size", annotations={"kueue.x-k8s.io/job-min-parallelism": "0"}))
    await kubectl.create(manifest("v1", "Pod", "vast", **template(requests={"memory": "1e102"})))
    await kubectl.create(manifest("v1", "ResourceQuota", "vast", spec={"hard": {"pods": "1e102"}}))
    await muster.kill()
    await muster.start()
    await kubectl.create(job("good"))

    await kubelets.running("good")

    assert "job-min-parallelism is '0'" in await kubectl.waits("bad-size", "Invalid")
    assert "max-exec-time-seconds is '1h'" in await kubectl.waits("bad-label", "Invalid")
    for name, text in (("bad-type", "$.containers"), ("bad-quantity", "requests[cpu] is 'lots'")):
        found = await kubectl.until("Workload", name, lambda w: dig(w, "status.muster.reason"))
        assert text in found["status"]["muster"]["reason"]


async def test_a_frozen_leader_is_replaced_and_writes_nothing_when_it_wakes(
    proxy, controller, kubectl, kubelets, tmp_path
):
    election = {"leaderElection": {"leaseDuration": "4s", "resourceNamespace": kubectl.namespace}}
    standby = Controller(controller.kubeconfig, tmp_path, "standby")
    controller.kubeconfig = proxy.kubeconfig
    controller.flags = standby.flags = ["--no-webhook"]
    await controller.start(**election)
    await one_runs_and_one_waits(kubectl, kubelets)
    await standby.start(**election)
    try:
        assert "muster_leader 0.0" in await standby.get("metrics")
        controller.process.send_signal(signal.SIGSTOP)
        await kubelets.finish("first")
        await kubelets.running("second")
        proxy.requests.clear()

        controller.process.send_signal(signal.SIGCONT)

        await until(lambda: "lost the Lease" in controller.log)
        await both_ran_in_turn(kubectl, kubelets)
        assert proxy.writes("kueue|/jobs|/events") == []
    finally:
        assert await standby.stop() == 0
