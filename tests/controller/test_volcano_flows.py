"""JobFlows and CronJobs, as a tenant uses them, through a crash of the controller."""

import pytest

from muster import keys
from muster.install import apply as install_apply
from muster.install.manifests import rbac
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.errors import Forbidden
from tests.support import accounts
from tests.support.incumbents import LONG_AGO
from tests.support.kubectl import Kubectl, condition, dig
from tests.support.manifests import manifest, queue
from tests.support.volcano import cron_job, job_flow, job_template, names, on, reaches, vcjob


async def flow_says(kubectl, name, **state):
    def says(flow):
        return (dig(flow, "status.state") or {}).items() >= state.items()

    return (await kubectl.until("JobFlow", name, says))["status"]


async def test_steps_run_once_in_order_and_fail_with_what_they_need(
    muster, kubectl, kubelets, become
):
    user, _ = await become(rbac.USER)
    await kubectl.create(*queue(cpu=4))
    good = job_flow("good", {"a": "", "b": "a"}, jobRetainPolicy="delete")
    good["spec"]["flows"][0]["patch"] = {"jobSpec": {"ttlSecondsAfterFinished": 0}}
    good["spec"]["flows"][1]["patch"] = {"jobSpec": {"tasks": [{"name": "worker", "replicas": 2}]}}
    good["spec"]["flows"][1]["dependsOn"]["probe"] = {"tcpSocketList": [{"port": 80}]}
    fragile = job_template("a", policies=[on("PodFailed", "TerminateJob")])
    await user.create(good, job_flow("bad", {"a": "", "b": "a"}), fragile)
    await kubelets.running("good-a")
    status = await flow_says(kubectl, "good", phase="Running", reason="TemplateNotFound")
    assert status["ignoredFields"] == ["spec.flows[1].dependsOn.probe"]

    await user.create(job_template("b"))
    for flow in ("good", "bad"):
        await kubectl.until("vcjob", f"{flow}-b")
        waits = await kubectl.waits(f"{flow}-b", "Dependency", "vcjob")
        assert waits == f"waiting for {flow}-a to succeed"
    await kubelets.running("bad-a")
    await muster.kill()
    await kubelets.finish("good-a")
    await kubelets.finish("bad-a", code=1)
    await muster.start()

    await kubectl.until_gone("vcjob", "good-a")
    await kubelets.finish("good-b", 2)
    status = await flow_says(kubectl, "good", phase="Succeed")
    assert status["completedJobs"] == ["good-a", "good-b"]
    await kubectl.until_gone("vcjob", "good-b")
    status = await reaches(kubectl, "bad-b", "Failed")
    assert "its dependency bad-a failed" in status["state"]["message"]
    await flow_says(kubectl, "bad", phase="Failed", reason="StepFailed")
    assert (kubelets.seen["good-a"], kubelets.seen["bad-b"]) == (1, 0)

    await user.delete("JobFlow", "bad", cascade="Orphan")
    await kubectl.until_gone("JobFlow", "bad")
    await user.create(job_flow("bad", {"b": ""}))
    await flow_says(kubectl, "bad", phase="Pending", reason="NameTaken")
    await kubectl.until(
        "JobTemplate", "b", lambda t: dig(t, "status.jobDependsOnList") == ["bad-b"]
    )


async def test_a_cron_job_runs_once_and_lends_none_of_the_controllers_rights(
    muster, kubectl, kubelets, become, plane
):
    async def make_due():
        await kubectl.patch("cronvcjob", "c", "status", status={"lastScheduleTime": LONG_AGO})

    def is_ready(reason):
        return lambda found: reason in (condition(found, "Ready") or ())

    user, _ = await become(rbac.USER)
    forged = vcjob("c", annotations={keys.SUBMITTED_BY: "admin"})
    yearly = cron_job("c", "@every 8760h", forged, successfulJobsHistoryLimit=0)
    await kubectl.create(*queue())
    await user.create(yearly)
    await kubectl.until("cronvcjob", "c", is_ready("Scheduled"))
    await make_due()
    found = await kubectl.until("cronvcjob", "c", lambda each: dig(each, "status.active"))
    name = found["status"]["active"][0]["name"]
    job = await kubectl.until("vcjob", name, lambda each: not dig(each, "metadata.finalizers"))
    assert job["metadata"]["annotations"].get(keys.SUBMITTED_BY) != "admin"
    await kubelets.running(name)

    await muster.kill()
    await make_due()  # as if it had crashed before it could record the Job
    await muster.start()
    await kubectl.until("cronvcjob", "c", lambda c: c["status"]["lastScheduleTime"] != LONG_AGO)
    assert names(await kubectl.list("vcjob")) == [name]
    await kubelets.finish(name)
    await kubectl.until_none("vcjob")
    found = await kubectl.until("cronvcjob", "c", lambda each: not dig(each, "status.active"))
    assert (kubelets.seen[name], "lastSuccessfulTime" in found["status"]) == (1, True)

    await user.patch("cronvcjob", "c", spec={"timeZone": "Mars"})
    await kubectl.until("cronvcjob", "c", is_ready("Invalid"))
    rules = [
        {"apiGroups": ["batch.volcano.sh"], "resources": ["cronjobs"], "verbs": ["*"]},
        {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["list"]},
    ]
    role = manifest(f"{rbac.GROUP}/v1", "ClusterRole", "cron-only", rules=rules)
    await install_apply.apply(kubectl.client, [role])
    lesser, _ = await become("cron-only")
    with pytest.raises(Forbidden, match="creates Volcano Jobs"):
        await lesser.patch("cronvcjob", "c", spec={"suspend": True})
    async with Client(kubeconfig.load([accounts.of_controller(plane)])) as client:
        with pytest.raises(Forbidden, match="only the Volcano Jobs of CronJobs"):
            await Kubectl(client, kubectl.namespace, plane).create(vcjob("ownerless"))
