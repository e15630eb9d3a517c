"""A manifest is applied again and again with the real kubectl, as a GitOps tool does."""

import asyncio
import json

import pytest

from muster.kube.errors import Forbidden
from tests.support.kubectl import condition, dig, write_manifests
from tests.support.manifests import KUEUE, QUEUE, cluster_queue, flavor, job, local_queue
from tests.support.training import pytorch_job
from tests.support.volcano import uids, vcjob
from tests.support.waiting import until

# How each way creates a job, and how it sends the manifest again.
WAYS = {
    "client": (["apply"], ["apply"]),
    "server": (["apply", "--server-side"], ["apply", "--server-side"]),
    "put": (["create"], ["replace"]),
}
TERM = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
REQUIRED = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [TERM]}}
PARTICULAR = {
    "affinity": {"nodeAffinity": REQUIRED},
    "nodeSelector": {"kubernetes.io/hostname": "node"},
    "tolerations": [{"key": "spot", "operator": "Exists"}],
    "schedulerName": "volcano",
}
OWN_GATE = {"schedulingGates": [{"name": "example.com/data"}]}
IN_PART = {
    f"{KUEUE}/job-min-parallelism": "1",
    f"{KUEUE}/job-completions-equal-parallelism": "true",
}


def jobs_of(way):
    """By kind and name. Each gets one pod: the one that asks for three has a queue of one cpu."""
    batch = [
        job(f"{way}-true", "default", pod=PARTICULAR, podReplacementPolicy="TerminatingOrFailed"),
        job(f"{way}-false", None, pod=PARTICULAR | {"restartPolicy": "OnFailure"}, suspend=False),
        job(f"{way}-none", "default", pod=OWN_GATE),
        job(f"{way}-part", way, pods=3, annotations=IN_PART, completionMode="Indexed"),
    ]
    del batch[2]["spec"]["suspend"]
    if way == "put":  # Kubernetes refuses a PUT that lacks the selector which it has generated
        del batch[0]["spec"]["podReplacementPolicy"]
        for each in batch:
            labels = {"job-name": each["metadata"]["name"]}
            each["spec"] |= {"manualSelector": True, "selector": {"matchLabels": labels}}
            each["spec"]["template"]["metadata"] = {"labels": labels}
    torch = pytorch_job(
        f"{way}-torch", {"Worker": 1}, labels={QUEUE: "default"}, run={"suspend": True}
    )
    others = [("vcjob", vcjob(f"{way}-gang", local_queue=None)), ("PyTorchJob", torch)]
    every = [("Job", each) for each in batch] + others
    return {(kind, each["metadata"]["name"]): each for kind, each in every}


async def until_no_diff(kubectl, *flags):
    """Kubectl reads each object twice, so a status that is written meanwhile shows too."""
    failures = []

    async def is_clean():
        try:
            return await kubectl.run("diff", *flags, check=True) == ""
        except AssertionError as failure:
            failures.append(failure)

    await until(is_clean, lambda: f"an empty diff: {failures[-1]}")


async def test_applying_a_manifest_again_changes_nothing(
    muster, kubectl, kubelets, become, tmp_path
):
    _, tenant = await become("edit")
    quotas = {"default": 20} | dict.fromkeys(WAYS, 1)
    await kubectl.create(flavor())
    for name, cpu in quotas.items():
        await kubectl.create(cluster_queue(name, cpu, stopPolicy="Hold"), local_queue(name))
    jobs = [key for way in WAYS for key in jobs_of(way)]
    for way, (create, _) in WAYS.items():
        write_manifests(tmp_path / way, jobs_of(way).values())
        await kubectl.run(*create, f"--kubeconfig={tenant}", "-f", tmp_path / way, check=True)

    async def state(kind, name):
        stored = await kubectl.get(kind, name)
        meta = [stored["metadata"].get(each) for each in ("generation", "labels", "annotations")]
        return name, stored["spec"], meta, uids(kubelets.live(name))

    async def send_again(way):
        _, (verb, *flags) = WAYS[way]
        flags += ["-f", tmp_path / way]
        if verb == "apply":
            await until_no_diff(kubectl, *flags, f"--kubeconfig={tenant}")
        await kubectl.run(verb, *flags, f"--kubeconfig={tenant}", check=True)
        await kubectl.run(verb, *flags, check=True)  # as an admin

    async def nothing_changes():
        before = [await state(*key) for key in jobs]
        await asyncio.gather(*map(send_again, WAYS))
        assert [await state(*key) for key in jobs] == before

    for kind, name in jobs:
        await kubectl.workload(name, lambda w: dig(w, "status.muster.wait"), kind)
    await nothing_changes()
    assert not kubelets.seen

    for name in quotas:
        await kubectl.patch("ClusterQueue", name, spec={"stopPolicy": "None"})
    await until(lambda: all(kubelets.live(name) for _, name in jobs), lambda: kubelets.seen)
    await nothing_changes()
    assert kubelets.seen == {name: 1 for _, name in jobs}
    entries = dig(await kubectl.get("Job", "client-none"), "metadata.managedFields")
    assert "f:suspend" in str([each for each in entries if each["manager"] == "muster"])

    for name in ("server-false", "server-part"):  # stopping a Job takes no field over either
        held = (await kubectl.workload(name))["metadata"]["name"]
        await kubectl.patch("Workload", held, spec={"active": False})
        await kubectl.until("Job", name, lambda j: "muster/placement" not in str(j["spec"]))
    await send_again("server")
    part, held = [(await kubectl.get("Job", f"server-{n}"))["spec"] for n in ("part", "false")]
    assert (part["parallelism"], held["suspend"]) == (3, True)

    await muster.kill()  # the webhooks that only help an apply then block no edit
    edit = json.dumps({"spec": {"activeDeadlineSeconds": 3600}})
    await kubectl.run("patch", "job", "server-true", "server-false", "-p", edit, check=True)


async def test_a_tenant_gains_nothing_by_editing_a_job_or_its_pods(
    muster, kubectl, kubelets, become
):
    tenant, account = await become("edit")
    part = job("part", pods=3, annotations=IN_PART, completionMode="Indexed", pod=OWN_GATE)
    await kubectl.create(flavor(), cluster_queue(), local_queue(), part)
    (pod,) = await until(lambda: kubelets.live("part"))
    await tenant.create(job("waiting"))

    for name, spec in (("part", {"parallelism": 2}), ("waiting", {"suspend": False})):
        patch = json.dumps({"spec": spec})
        await kubectl.run("patch", "job", name, "-p", patch, f"--kubeconfig={account}")
        with pytest.raises(Forbidden):  # this write claims to be muster's, so skips the webhook
            await tenant.patch("Job", name, spec=spec)
    assert dig(await kubectl.get("Job", "part"), "spec.parallelism") == 1
    assert dig(await kubectl.get("Job", "waiting"), "spec.suspend")

    name = pod["metadata"]["name"]
    with pytest.raises(Forbidden, match="muster removes the gate"):
        await tenant.patch("Pod", name, spec={"schedulingGates": None})
    for uid in (None, "another"):
        with pytest.raises(Forbidden, match="label muster/job-uid is muster's"):
            await tenant.patch("Pod", name, metadata={"labels": {"muster/job-uid": uid}})
    ours = {"schedulingGates": [{"name": "muster/placement"}]}
    await tenant.patch("Pod", name, metadata={"labels": {"mine": "yes"}}, spec=ours)
    await kubectl.workload("part", lambda w: condition(w, "PodsReady") == ("True", "Started"))
