"""A write that an admission policy or webhook refuses is the job's wait reason.

The job keeps no quota from others.
"""

import json

import pytest

from tests.support import admission
from tests.support.kubectl import dig
from tests.support.manifests import QUEUE, job, local_queue, priority_class, queue
from tests.support.training import pytorch_job, reaches
from tests.support.volcano import vcjob
from tests.support.waiting import until

ON_BANNED = f"{admission.BY_MUSTER} && request.name.contains('banned')"
STARTS = f"{ON_BANNED} && !object.spec.suspend"


async def shown(muster, kubectl, name):
    listed = json.loads(await muster.command("-n", kubectl.namespace, "jobs", "-o", "json"))
    return next(each for each in listed["items"] if each["name"] == name)


@pytest.mark.parametrize(
    ("make", "resource", "when"),
    [
        pytest.param(job, "jobs", STARTS, id="the unsuspend"),
        pytest.param(vcjob, "jobs/status", ON_BANNED, id="the job's status"),
        pytest.param(job, "workloads", ON_BANNED, id="the Workload"),
        pytest.param(vcjob, "workloads/status", ON_BANNED, id="the admission"),
    ],
)
async def test_it_is_the_reason_and_the_quota_goes_to_the_next(
    muster, kubectl, kubelets, make, resource, when
):
    async def says_why():
        found = await shown(muster, kubectl, "banned")
        return found["wait"] == "Refused" and "the policy says no" in found["reason"]

    async with admission.refusing(kubectl, resource, when):
        await kubectl.create(*queue(cpu=1), make("banned"))
        await kubectl.event("Refused", "banned")
        await kubectl.create(job("next"))
        await kubelets.running("next")
        await until(says_why)
        await kubelets.finish("next")
        await kubectl.usage("team", {})
    await kubectl.patch(
        "Job" if make is job else "vcjob", "banned", metadata={"labels": {"fixed": "yes"}}
    )
    await kubelets.running("banned")
    await until(lambda: _has_no_note(kubectl, "Job" if make is job else "vcjob"))


async def test_a_batch_job_whose_pods_are_refused_says_so_and_holds_nothing(
    muster, kubectl, kubelets
):
    async with admission.refusing(kubectl, "pods", "object.metadata.name.startsWith('banned')"):
        await kubectl.create(*queue(cpu=1), job("banned"))
        await kubectl.event("FailedCreate", "banned")
        await kubectl.create(job("next"))
        await kubelets.running("next")
        said = await muster.command("-n", kubectl.namespace, "why", "banned")
        assert "the policy says no" in " ".join(said.split())


async def _has_no_note(kubectl, kind):
    return not dig(await kubectl.get(kind, "banned"), "metadata.annotations.muster/refused")


async def test_quota_comes_back_though_the_workload_cannot_say_so(muster, kubectl, kubelets):
    await kubectl.create(*queue(cpu=1), job("banned"))
    await kubelets.running("banned")
    await kubectl.create(job("next"))
    async with admission.refusing(kubectl, "workloads/status", ON_BANNED):
        await kubelets.finish("banned")
        await kubelets.running("next")


async def test_a_job_whose_status_cannot_be_written_is_still_preempted(muster, kubectl, kubelets):
    preemption = {"withinClusterQueue": "LowerPriority"}
    await kubectl.create(*queue(cpu=1, preemption=preemption), priority_class("high", 9))
    await kubectl.create(vcjob("banned"))
    await kubelets.running("banned")
    async with admission.refusing(kubectl, "jobs/status", ON_BANNED):
        await kubectl.create(job("urgent", priority="high"))
        await kubelets.running("urgent")
    assert kubelets.most_at_once() == 1


LIKE_A_FLAW = 'Pod "train-worker-0" is invalid: it cannot be handled as a Pod here'


@pytest.mark.parametrize(
    ("by", "wait"), [("policy", "Refused"), ("webhook", "Refused"), ("late policy", "Backoff")]
)
async def test_a_refusal_is_not_taken_for_a_flaw_whatever_it_says(
    muster, kubectl, kubelets, tmp_path, by, wait
):
    causes = [{"reason": "FieldValueInvalid", "field": "spec"}]
    status = {
        "code": 422,
        "reason": "Invalid",
        "message": LIKE_A_FLAW,
        "details": {"causes": causes},
    }
    refusing = {
        "policy": admission.refusing(kubectl, "pods", message=LIKE_A_FLAW),
        "late policy": admission.refusing(kubectl, "pods", "!request.dryRun", LIKE_A_FLAW),
        "webhook": admission.mutating(kubectl, tmp_path, "refuser", "pods", lambda _: status),
    }
    async with refusing[by]:
        await kubectl.create(pytorch_job(roles={"Worker": 1}))
        assert LIKE_A_FLAW in await kubectl.waits("train", wait, "PyTorchJob")
    await reaches(kubectl, "Running")


@pytest.mark.parametrize("name", ["before-muster", "past-muster"])
async def test_another_webhook_may_name_the_queue(muster, kubectl, kubelets, tmp_path, name):
    def label(created):
        labels = created["metadata"].get("labels", {}) | {QUEUE: "team"}
        return [
            {"op": "add", "path": "/metadata/labels", "value": labels},
            {"op": "add", "path": "/spec/suspend", "value": False},
        ]

    await kubectl.create(*queue(cpu=1), local_queue("spare"), job("first"))
    await kubelets.running("first")
    async with admission.mutating(kubectl, tmp_path, name, "jobs", label):
        for each in (job("unlabelled", None, suspend=False), job("labelled", "spare")):
            assert (await kubectl.create(each))["spec"]["suspend"]
            await kubectl.waits(each["metadata"]["name"])
    assert kubelets.seen == {"first": 1}
