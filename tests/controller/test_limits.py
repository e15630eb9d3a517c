"""A job that passes a limit is refused with the reason, and one that runs keeps what it has."""

from tests.support.kubectl import dig
from tests.support.manifests import job, queue
from tests.support.volcano import scale, task, vcjob


async def test_each_waits_with_the_limit_as_its_reason(muster, kubectl, kubelets):
    script = {"containers": [{"name": "main", "image": "none", "args": ["x" * 1_200_000]}]}
    await kubectl.create(
        *queue(), job("wide", pods=2**31 - 1), job("long", pod=script), job("next")
    )
    assert "the limit is 150000" in await kubectl.waits("wide", "Invalid")
    assert "more than 1 MiB" in await kubectl.waits("long", "Invalid")
    await kubelets.running("next")


async def test_a_job_that_is_scaled_past_a_limit_runs_on_as_it_was(muster, kubectl, kubelets):
    heavy = task()
    heavy["template"]["metadata"] = {"annotations": {"notes": "x" * 100_000}}
    await kubectl.create(*queue(cpu=3), vcjob("heavy", heavy))
    (first,) = await kubelets.running("heavy")
    await scale(kubectl, "heavy", 5000)
    await kubectl.create(job("next"))
    await kubelets.running("next")
    workload = await kubectl.workload("heavy", kind="vcjob")
    assert dig(workload, "status.admission.podSetAssignments.0.count") == 1
    assert "more than 256 MiB" in await muster.command("why", "heavy", "-n", kubectl.namespace)

    await scale(kubectl, "heavy", 2)
    assert (await kubelets.running("heavy", 2))[0]["metadata"]["uid"] == first["metadata"]["uid"]
    assert "level=error" not in muster.log
    assert "changed nothing" not in muster.log
