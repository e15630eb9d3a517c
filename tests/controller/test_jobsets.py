"""JobSets under muster's own CRD, from submission to their end."""

from tests.support import jobsets, manifests
from tests.support.jobsets import EXCLUSIVE, PREFIX, jobset, replicated
from tests.support.kubectl import condition, dig, message
from tests.support.training import costs


def claim_policy(name, when_deleted):
    spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    template = {"metadata": {"name": name}, "spec": spec | {"storageClassName": "disks"}}
    return {"templates": [template], "retentionPolicy": {"whenDeleted": when_deleted}}


async def test_steps_run_in_turn_and_only_the_programs_faults_are_counted(
    muster, kubectl, kubelets
):
    steps = (
        replicated("fetch", activeDeadlineSeconds=3600),
        replicated("train", 2, 2, after={"fetch": "Complete"}),
    )
    await kubectl.create(
        *manifests.queue(cpu=5),
        jobset("set", *steps, queue="team", suspend=True, failurePolicy={"maxRestarts": 1}),
    )
    (fetch,) = (await jobsets.running(kubelets, "set", 1)).values()
    await kubectl.usage("team", {"any/cpu": "5"})
    await kubelets.exit(fetch)
    first = await jobsets.running(kubelets, "set", 4)
    await kubectl.usage("team", {"any/cpu": "4"})
    spec = first["set-train-1-0"]["spec"]
    assert (spec["hostname"], spec["subdomain"]) == ("set-train-1-0", "set")
    selector = (await kubectl.get("Service", "set"))["spec"]["selector"]
    assert selector.items() <= first["set-train-1-0"]["metadata"]["labels"].items()
    await kubectl.until(
        "JobSet", "set", lambda s: dig(s, "status.replicatedJobsStatus.1.ready") == 2
    )

    await kubectl.evict("set-train-0-1")
    second = await jobsets.running(kubelets, "set", 4, unlike=first.values())
    assert kubelets.seen["set-fetch-0"] == 1

    await kubelets.exit(second["set-train-1-1"], 42)
    (fetch,) = (await jobsets.running(kubelets, "set", 1, unlike=second.values())).values()
    assert fetch["metadata"]["labels"][f"{PREFIX}restart-attempt"] == "2"
    await kubelets.exit(fetch)
    for pod in (await jobsets.running(kubelets, "set", 4)).values():
        await kubelets.exit(pod)

    await kubectl.run(
        "wait", "--for=condition=Completed", "--timeout=150s", "jobset/set", check=True
    )
    status = (await jobsets.ends(kubectl, "set", "Completed"))["status"]
    assert (costs(status), status["restarts"], status["restartsCountTowardsMax"]) == ((1, 1), 2, 1)
    assert [each["succeeded"] for each in status["replicatedJobsStatus"]] == [1, 2]
    await kubectl.usage("team", {})
    assert await kubectl.list("Job") == []


async def test_completions_take_turns_and_each_job_gets_a_rack_to_itself(muster, kubectl, kubelets):
    await kubectl.create(
        *(
            manifests.node(f"{rack}{n}", {"cpu": 1}, {"rack": rack})
            for rack in "ab"
            for n in (0, 1)
        ),
        jobset("apart", replicated("work", 2, 2), annotations={EXCLUSIVE: "rack"}),
    )
    pods = await jobsets.running(kubelets, "apart", 4)
    racks = "".join(pods[name]["spec"]["nodeName"][0] for name in sorted(pods))
    assert racks in ("aabb", "bbaa")

    await kubectl.create(
        jobset("turns", replicated("work", 2, completions=2), ttlSecondsAfterFinished=0),
        jobset("bad", failurePolicy={"restartStrategy": "InPlaceRestart"}),
        jobset("theirs", managedBy="example.org/other"),
    )
    pods = {}
    for index in (0, 1):
        pods = await jobsets.running(kubelets, "turns", 2, unlike=pods.values())
        assert sorted(pods) == [f"turns-work-{job}-{index}" for job in (0, 1)]
        for pod in pods.values():
            await kubelets.exit(pod)
    await kubectl.until_gone("JobSet", "turns")
    assert "InPlaceRestart" in message(await jobsets.ends(kubectl, "bad", "Failed"), "Failed")
    assert "status" not in await kubectl.get("JobSet", "theirs")


async def test_suspend_holds_it_and_a_retained_claim_serves_the_next_of_its_name(
    muster, kubectl, kubelets
):
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in ("kept", "scratch")]
    template = manifests.template(containers=[manifests.container({"cpu": 1}, volumeMounts=mounts)])
    policies = [claim_policy("kept", "Retain"), claim_policy("scratch", "Delete")]
    manifest = jobset("set", replicated(template=template), volumeClaimPolicies=policies)
    disks = manifests.manifest("storage.k8s.io/v1", "StorageClass", "disks", provisioner="none")
    await kubectl.create(disks, manifest | {"spec": manifest["spec"] | {"suspend": True}})
    await kubectl.waits("set", "Held", "JobSet")
    assert "its spec.suspend is true" in await muster.command("why", "set", "-n", kubectl.namespace)
    await kubectl.until(
        "JobSet", "set", lambda s: condition(s, "Suspended") == ("True", "SuspendedJobs")
    )

    await kubectl.patch("JobSet", "set", spec={"suspend": False})
    await kubectl.until("Pod", "set-work-0-0")
    kept = (await kubectl.get("PersistentVolumeClaim", "kept-set"))["metadata"]
    scratch = (await kubectl.get("PersistentVolumeClaim", "scratch-set"))["metadata"]
    assert (kept.get("ownerReferences"), dig(scratch, "ownerReferences.0.name")) == (None, "set")
    await kubectl.delete("JobSet", "set")
    await kubectl.until_gone("Pod", "set-work-0-0")
    await kubectl.until_gone("PersistentVolumeClaim", "scratch-set")

    await kubectl.create(manifest)
    await kubectl.until("Pod", "set-work-0-0")
    assert (
        dig(await kubectl.get("PersistentVolumeClaim", "kept-set"), "metadata.uid") == kept["uid"]
    )
    await kubectl.delete("PersistentVolumeClaim", "kept-set")
    await kubectl.delete("StorageClass", "disks")
