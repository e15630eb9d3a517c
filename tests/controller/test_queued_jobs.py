"""A Job's way through a queue, when nothing goes wrong."""

import pytest

from muster.kube.errors import ApiError
from tests.support.kubectl import condition, dig
from tests.support.manifests import QUEUE, job, local_queue, manifest, optional, queue


async def test_two_jobs_on_a_quota_for_one_run_one_after_the_other(muster, kubectl, kubelets):
    await kubectl.create(*queue(cpu=1), job("first"))
    await kubelets.running("first")
    await kubectl.create(job("second"))
    assert "needs 1 cpu of flavor any" in await kubectl.waits("second")
    status = (await kubectl.usage("team", {"any/cpu": "1"}))["status"]
    assert (status["admittedWorkloads"], status["reservingWorkloads"]) == (1, 1)
    await kubectl.until("LocalQueue", "team", lambda q: q["status"]["pendingWorkloads"] == 1)

    await kubelets.finish("first")
    await kubelets.finish("second", code=1)

    for name, reason in (("first", "Succeeded"), ("second", "Failed")):
        done = await kubectl.workload(name, lambda w: "finalizers" not in w["metadata"])
        assert condition(done, "Finished") == ("True", reason)
    await kubectl.usage("team", {})
    assert kubelets.most_at_once() == 1


async def test_a_deleted_job_is_charged_until_its_pods_are_gone(muster, kubectl, kubelets):
    kubelets.slow_to_stop.add("first")
    await kubectl.create(*queue(cpu=1), job("first"))
    await kubelets.running("first")
    await kubectl.delete("Job", "first")
    await kubelets.stopping("first")
    await kubectl.create(job("second"))
    await kubectl.waits("second")

    kubelets.let_go("first")

    await kubelets.running("second")
    assert kubelets.most_at_once() == 1


async def test_a_job_without_suspend_starts_no_pod_early(muster, kubectl, kubelets):
    await kubectl.create(*queue(cpu=1), job("first"))
    await kubelets.running("first")
    eager = job("eager")
    del eager["spec"]["suspend"]

    assert (await kubectl.create(eager))["spec"]["suspend"] is True

    await kubectl.waits("eager")
    assert kubelets.seen["eager"] == 0
    await kubelets.finish("first")
    await kubelets.running("eager")


async def test_with_muster_down_only_jobs_that_would_jump_the_queue_are_refused(
    muster, kubectl, kubelets
):
    await muster.kill()
    await kubectl.create(job("suspended"), job("unrelated", queue=None, suspend=False))
    with pytest.raises(ApiError, match="muster"):
        await kubectl.create(job("eager", suspend=False))
    await kubelets.running("unrelated")


async def test_without_the_webhook_an_eager_job_is_stopped(controller, kubectl, kubelets):
    await kubectl.create(*queue(cpu=1), job("eager", cpu=2, suspend=False))
    await kubelets.running("eager")
    controller.flags.append("--no-webhook")
    await controller.start()

    await kubelets.gone("eager")

    assert "can have 1 at most" in await kubectl.waits("eager", "TooLarge")


async def test_the_default_local_queue_takes_jobs_without_a_label(muster, kubectl, kubelets):
    before = await kubectl.create(job("before", queue=None, suspend=False))
    await kubectl.create(*queue(exclusive=False), optional(local_queue("default", "team")))
    after = await kubectl.create(job("after", queue=None, suspend=False))
    part = job("part", queue=None, suspend=False)
    owner = {key: before[key] for key in ("apiVersion", "kind")} | {"name": "before"}
    part["metadata"]["ownerReferences"] = [
        owner | {"uid": before["metadata"]["uid"], "controller": True}
    ]

    assert QUEUE not in before["metadata"]["labels"]
    assert (after["metadata"]["labels"][QUEUE], after["spec"]["suspend"]) == ("default", True)
    assert (await kubectl.create(part))["spec"]["suspend"] is False
    await kubectl.workload("after", lambda w: dig(w, "status.admission.clusterQueue") == "team")


async def test_the_jobs_of_a_cron_job_are_queued(muster, kubectl, kubelets):
    each = job("ignored", queue=None, suspend=False)
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": each["spec"]}}
    await kubectl.create(*queue(), local_queue("default", "team"))
    await kubectl.create(manifest("batch/v1", "CronJob", "yearly", spec=spec))

    await kubectl.run("create", "job", "now", "--from=cronjob/yearly")

    assert dig(await kubectl.get("Job", "now"), "metadata.ownerReferences.0.kind") == "CronJob"
    await kubectl.workload("now", lambda w: condition(w, "Admitted") == ("True", "Admitted"))
    await kubelets.running("now")


async def test_a_job_takes_three_writes_to_start_and_none_after_a_restart(
    proxy, controller, kubectl, kubelets
):
    kubelets.never_ready.add("one")
    await kubectl.create(*queue())
    controller.kubeconfig = proxy.kubeconfig
    await controller.start()
    await kubectl.create(job("one"))
    await kubectl.event("Started", "one")
    await kubectl.usage("team", {"any/cpu": "1"})
    await kubectl.until("LocalQueue", "team", lambda q: q["status"]["admittedWorkloads"] == 1)

    applied = [w for w in proxy.writes("/workloads|/jobs/") if w.status < 300]
    assert [w.method for w in applied] == ["POST", "PATCH", "PATCH"]
    assert applied[1].query["fieldManager"] == "kueue-admission"

    await controller.kill()
    proxy.requests.clear()
    await controller.start()
    await kubectl.create(job("two"))
    await kubectl.waits("two")
    assert proxy.writes("-one-|/jobs/one") == []
