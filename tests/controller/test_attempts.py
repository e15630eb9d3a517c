"""What the cluster remembers of each attempt, and of who submitted a job."""

import pytest

from muster import keys
from muster.install.manifests import rbac
from muster.kube.errors import Forbidden
from tests.support.kubectl import dig
from tests.support.manifests import GPU, QUEUE, group, job, node, priority_class, queue
from tests.support.training import pytorch_job, reaches, variables
from tests.support.volcano import vcjob
from tests.support.waiting import until


async def attempts(kubectl, name, kind="Job"):
    """Once the job's last attempt has ended."""
    path = "status.muster.attempts"
    return dig(await kubectl.workload(name, lambda w: dig(w, f"{path}.-1.endedAt"), kind), path)


def causes(listed):
    return [(each["number"], each["cause"]) for each in listed]


async def test_every_attempt_is_remembered_under_the_number_that_its_pods_had(
    muster, kubectl, kubelets
):
    quota = {"resourceGroups": [group(any={"cpu": 2, GPU: 2})]}
    await kubectl.create(
        node("gpus", {GPU: 2}),
        *queue(preemption={"withinClusterQueue": "LowerPriority"}, **quota),
        priority_class("high", 10),
        job("plain", requests={"cpu": 1, GPU: 2}),
        pytorch_job("train", {"Worker": 1}, policy="ExitCode", labels={QUEUE: "team"}),
    )

    async def pod_of(name, attempt):
        def probe():
            running = (p for p in kubelets.live(name) if p["status"]["phase"] == "Running")
            wanted = str(attempt)
            return next(
                (p for p in running if p["metadata"]["annotations"][keys.ATTEMPT] == wanted), None
            )

        return await until(probe, lambda: f"attempt {attempt} of {name}: {kubelets.live(name)}")

    kubelets.slow_to_stop.add("plain")
    await kubectl.evict(drained := (await pod_of("plain", 1))["metadata"]["name"])
    await kubectl.until("Pod", drained, lambda pod: not dig(pod, "metadata.finalizers"))
    kubelets.let_go("plain")
    await kubelets.exit(await pod_of("train", 1), 139)
    await pod_of("plain", 2), await pod_of("train", 2)
    await kubectl.create(job("urgent", cpu=2, priority="high"))
    await kubelets.finish("urgent")
    last = await pod_of("train", 3)
    assert variables(last)["MUSTER_ATTEMPT"] == "3"
    await kubelets.exit(last)
    await kubelets.exit(await pod_of("plain", 3), 7)
    await reaches(kubectl, "Succeeded")
    await kubectl.until("Job", "plain", lambda found: dig(found, "status.failed"))

    plain, train = await attempts(kubectl, "plain"), await attempts(kubectl, "train", "PyTorchJob")
    assert causes(plain) == [(1, "LostNode"), (2, "Preempted"), (3, "Crashed")]
    assert causes(train) == [(1, "Crashed"), (2, "Preempted"), (3, "Succeeded")]
    assert {(each["gpus"], *each["nodes"]) for each in plain} == {(2, "gpus")}
    assert plain[0]["endedAt"] == plain[1]["admittedAt"]
    assert plain[1]["preemptor"].items() >= {"queue": "team", "job": "urgent"}.items()
    assert plain[2]["firstFailure"]["exitCode"] == 7
    assert train[0]["firstFailure"].items() >= {"rank": "0", "container": "pytorch"}.items()
    assert "SIGSEGV" in train[0]["reason"]
    assert causes(await attempts(kubectl, "urgent")) == [(1, "Succeeded")]


async def test_the_submitter_is_who_the_api_server_says(muster, kubectl, become):
    user, _ = await become(rbac.USER)
    name = f"system:serviceaccount:{kubectl.namespace}:{rbac.USER}"
    forged = {keys.SUBMITTED_BY: "alice"}
    kinds = {"Job": job("j"), "PyTorchJob": pytorch_job("j"), "vcjob": vcjob("j")}

    def submitter(stored):
        return stored["metadata"].get("annotations", {}).get(keys.SUBMITTED_BY)

    def claiming(manifest, **meta):
        return manifest | {"metadata": manifest["metadata"] | {"annotations": forged, **meta}}

    await kubectl.create(*queue(cpu=0))
    for kind, manifest in kinds.items():
        assert submitter(await user.create(claiming(manifest))) == name
        assert submitter(await kubectl.workload("j", kind=kind)) == name
        for edit in (forged, {keys.SUBMITTED_BY: None}):
            assert submitter(await kubectl.patch(kind, "j", metadata={"annotations": edit})) == name

    await muster.kill()
    for kind, manifest in kinds.items():
        with pytest.raises(Forbidden, match="take it out of the manifest"):
            await user.create(claiming(manifest, name="copy"))
        with pytest.raises(Forbidden, match="take it out of the manifest"):
            await user.patch(kind, "j", metadata={"annotations": forged})
        assert not submitter(await user.create(claiming(manifest, name="new", annotations={})))
