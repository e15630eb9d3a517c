"""Aborts at the worst moment, changes of configuration, and tenants who share the namespace."""

import base64
import json

import pytest

from muster.api.k8s.crd import MANAGED_BY
from muster.install.manifests import rbac
from muster.kube.errors import Forbidden
from tests.integrations.clearml.test_bridge import (
    TASK,
    lab,  # noqa: F401
)
from tests.support.kubectl import dig
from tests.support.manifests import job, manifest
from tests.support.waiting import until

# ruff: noqa: F811

FINALIZER = "muster/clearml"


async def test_an_abort_before_any_write_that_puts_a_lost_task_back_stands(
    lab, clearml, gateway, kubectl, kubelets
):
    await lab.start()
    for write in ("tasks.dequeue", "tasks.enqueue", "tasks.update"):
        task, pod = await lab.running()

        async def abort(action, task=task, write=write):
            if action == write:
                gateway.before = None
                await clearml.call("tasks.stop", task=task)

        gateway.before = abort
        await kubectl.delete("Pod", pod["metadata"]["name"])

        await until(lambda: gateway.before is None, write)
        await until(lambda task=task: is_settled(lab, task), f"an abort before {write} to stand")
        assert (await clearml.task(task))["status"] == "stopped", write
        assert await clearml.entries(lab.queue) == []
    assert kubelets.seen.total() == 3


async def is_settled(lab, task):
    """It has been given up, or has a second Job."""
    jobs = await lab.jobs(task)
    return len(jobs) > 1 or not any("finalizers" in each["metadata"] for each in jobs)


async def test_disruptions_are_counted_however_briefly_jobs_are_kept(lab, clearml, kubectl):
    lab.controller.settings["recovery"] = {"maxDisruptions": 1}
    task, pod = await (await lab.start(keepJobsFor="0s")).running()
    lab.gateway.refused.add("tasks.enqueue")
    await kubectl.delete("Pod", pod["metadata"]["name"])
    await clearml.until(task, "queued", "back in line")
    other = await lab.enqueue()
    await lab.pod(other)

    async def go_down(action):
        """Once the first Job is closed, and before the next is made."""
        if not any("finalizers" in each["metadata"] for each in await lab.jobs(task)):
            lab.gateway.down, lab.gateway.before = True, None

    lab.gateway.before = go_down
    lab.gateway.refused.clear()
    await until(lambda: lab.gateway.down)
    # Only the cleanup removes this pod, so it has had its turn at the closed Job too.
    await kubectl.delete("Job", (await lab.jobs(other))[0]["metadata"]["name"])
    await until(lambda: not lab.pods(other))
    await lab.controller.stop()
    lab.gateway.down = False
    await lab.controller.start()

    second = await lab.pod(task, other_than=pod)
    assert await clearml.begin(task)
    await kubectl.until_gone("Job", pod["metadata"]["labels"]["job-name"])

    await kubectl.delete("Pod", second["metadata"]["name"])

    await clearml.until(task, "failed", "after 1 disruptions")
    await kubectl.until_none("Job")


@pytest.mark.parametrize("left", ["nothing", "another queue"])
async def test_a_queue_that_is_no_longer_served_leaves_nothing_behind(
    lab, clearml, controller, kubectl, kubelets, left
):
    running, pod = await (await lab.start()).running()
    waiting = await lab.enqueue()
    await clearml.until(waiting, "queued", "waiting for quota")
    await controller.stop()
    elsewhere = [f"--clearml-queue=not {lab.name}=default/team"] * (left != "nothing")
    controller.flags = ["--no-leader-elect", *elsewhere]

    await controller.start()

    async def only_the_running_job_is_left():
        found = await kubectl.list("Job")
        return [
            (dig(j, "metadata.labels")[TASK], dig(j, "metadata.finalizers")) for j in found
        ] == [(running, None)]

    await until(only_the_running_job_is_left)
    assert await clearml.entries(lab.queue) == [waiting]
    assert (await lab.pod(running))["metadata"]["uid"] == pod["metadata"]["uid"]
    await kubelets.exit(pod)
    await kubectl.until_none("Job")
    assert (await kubectl.list("Secret"), kubelets.seen.total()) == ([], 1)


def copy_of(real, name, **annotations):
    forged = job(name)
    meta = forged["metadata"]
    meta["labels"][TASK] = real["metadata"]["labels"][TASK]
    meta["annotations"] = real["metadata"]["annotations"] | annotations
    meta["finalizers"] = [FINALIZER]
    return forged


async def test_a_tenant_cannot_make_or_alter_a_tasks_job(lab, kubectl, become):
    tenant, _ = await become(rbac.USER)
    task, _ = await (await lab.start()).running()
    (real,) = await lab.jobs(task)
    name = real["metadata"]["name"]
    await tenant.create(job("own"))

    with pytest.raises(Forbidden, match="enqueue the task in ClearML"):
        await tenant.create(copy_of(real, "copy"))
    notes = ("clearml-queue-id", "clearml-disruptions", "clearml-closed-at", "once", "verdict")
    for target, meta in [
        ("own", {"labels": {TASK: task}}),
        (name, {"labels": {TASK: "another"}}),
        (name, {"labels": {TASK: None}}),
        (name, {"finalizers": None}),
        *((name, {"annotations": {f"muster/{note}": "1"}}) for note in notes),
    ]:
        with pytest.raises(Forbidden, match="are its record"):
            await tenant.patch("Job", target, metadata=meta)

    await tenant.patch("Job", name, metadata={"labels": {"team": "vision"}})
    await tenant.delete("Job", name)
    await lab.clearml.until(task, "stopped", "cancelled")


async def test_a_forged_job_that_gets_past_the_policy_does_nothing(lab, clearml, kubectl):
    task, pod = await (await lab.start()).running()
    (real,) = await lab.jobs(task)
    digits = "9" * 5000
    closed = copy_of(real, "closed", **{"muster/clearml-closed-at": digits})
    del closed["metadata"]["finalizers"]

    await kubectl.create(
        copy_of(real, "copy"),
        copy_of(real, "count", **{"muster/clearml-disruptions": digits}),
        closed,
    )
    for name in ("copy", "count"):
        await kubectl.delete("Job", name)
    for name in ("copy", "count"):
        await kubectl.until_gone("Job", name)

    await clearml.until(await lab.enqueue(), "queued", "waiting for quota")
    assert (await clearml.task(task))["status"] == "in_progress"
    assert (await lab.pod(task))["metadata"]["uid"] == pod["metadata"]["uid"]


async def test_tasks_get_a_token_and_nothing_of_musters_own(lab, clearml, kubectl, tmp_path):
    (tmp_path / "clearml.conf").write_text('sdk.aws.s3.secret: "the-operators-own"')
    (tmp_path / "agent.conf").write_text("agent.git_user: reader")
    stale = manifest("v1", "Secret", "muster-clearml", stringData={"key": clearml.keys[1]})
    stale["metadata"]["labels"] = MANAGED_BY
    await kubectl.create(stale)

    await (await lab.start(agentConfig="agent.conf")).running()

    (secret,) = await kubectl.list("Secret")
    contents = {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
    assert clearml.keys[1] not in str(contents)
    assert contents["clearml.conf"] == "agent.git_user: reader"
    claims = json.loads(
        base64.urlsafe_b64decode(contents["CLEARML_AUTH_TOKEN"].split(".")[1] + "==")
    )
    assert await clearml.login_with(contents["CLEARML_AUTH_TOKEN"])
    assert claims["exp"] <= await kubectl.client.server_time() + 86400 + 1
