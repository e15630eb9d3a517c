"""A Volcano Job from its creation to its end."""

from tests.support import manifests
from tests.support.kubectl import condition, dig
from tests.support.volcano import names, on, reaches, replaced, task, vcjob
from tests.support.waiting import until

DEPENDENTS = [("Service", "mpi"), ("NetworkPolicy", "mpi"), ("ConfigMap", "mpi-svc")]


async def test_an_mpi_job_completes_with_its_master_and_keeps_its_counts(kubectl, muster, kubelets):
    master = task("master", policies=[on("TaskCompleted", "CompleteJob")])
    job = vcjob("mpi", master, task("worker", 2), plugins={"mpi": []})
    await kubectl.create(*manifests.queue(cpu=3), job)

    pods = await kubelets.running("mpi", 3)
    status = await reaches(kubectl, "mpi", "Running", running=3, minAvailable=3)
    assert [p["spec"]["hostname"] for p in pods] == ["mpi-master-0", "mpi-worker-0", "mpi-worker-1"]
    assert status["taskStatusCount"]["worker"] == {"phase": {"Running": 2}}
    assert set(status["controlledResources"]) == {"plugin-mpi", "plugin-ssh", "plugin-svc"}
    for kind, name in [*DEPENDENTS, ("Secret", "mpi-ssh")]:
        assert await kubectl.get(kind, name)

    await kubelets.exit(pods[0])

    status = await reaches(kubectl, "mpi", "Completed", succeeded=1, running=0, terminating=0)
    phases = [each["status"] for each in status["conditions"]]
    assert phases == ["Pending", "Running", "Completing", "Completed"]
    for worker in names(pods[1:]):  # they have ended, and their kubelet removes them
        await kubectl.until_gone("Pod", worker)
    assert names(await kubectl.list("Pod")) == ["mpi-master-0"]
    for kind, name in [*DEPENDENTS, ("Secret", "mpi-ssh")]:
        await kubectl.until_gone(kind, name)
    await kubectl.workload("mpi", lambda w: condition(w, "Finished"), "vcjob")
    await kubectl.usage("team", {})


async def test_a_task_waits_for_those_that_it_depends_on(kubectl, muster, kubelets):
    kubelets.never_ready.add("train")
    master = task("master", dependsOn={"name": ["worker"]})
    await kubectl.create(*manifests.queue(cpu=3), vcjob("train", master, task(replicas=2)))
    await reaches(kubectl, "train", "Pending", pending=2)
    assert kubelets.seen["train"] == 2
    await kubectl.usage("team", {"any/cpu": "3"})

    kubelets.let_go("train")

    await reaches(kubectl, "train", "Running", running=3)


async def test_a_job_fails_when_a_task_that_others_wait_for_has(kubectl, muster, kubelets):
    kubelets.never_ready.add("train")
    tasks = task("fetch"), task(dependsOn={"name": ["fetch"]})
    await kubectl.create(*manifests.queue(cpu=2), vcjob("train", *tasks))

    await kubelets.exit(await kubectl.until("Pod", "train-fetch-0"), 1)

    await reaches(kubectl, "train", "Failed", failed=1)
    await kubectl.usage("team", {})


async def test_a_new_claim_outlasts_the_job_until_its_ttl(kubectl, muster, kubelets):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    volumes = [{"mountPath": "/data", "volumeClaim": claim}]
    placed = task(pod={"nodeName": "node"})  # no volume will ever be bound here
    await kubectl.create(
        *manifests.queue(cpu=2),
        vcjob("kept", placed, volumes=volumes, ttlSecondsAfterFinished=3600),
        vcjob("brief", ttlSecondsAfterFinished=1),
    )
    (pod,) = await kubelets.running("kept")
    name = dig(pod, "spec.volumes.0.persistentVolumeClaim.claimName")

    await kubelets.finish("kept")
    await kubelets.finish("brief")

    for kind, each in (("vcjob", "brief"), ("Pod", "brief-worker-0")):
        await kubectl.until_gone(kind, each)
    status = await reaches(kubectl, "kept", "Completed")
    assert status["controlledResources"] == {f"volume-pvc-{name}": name}
    stored = await kubectl.get("PersistentVolumeClaim", name)
    assert dig(stored, "metadata.ownerReferences.0.name") == "kept"
    assert "deletionTimestamp" not in stored["metadata"]


async def test_a_config_map_of_the_users_is_left_alone_and_named(kubectl, muster, kubelets):
    own = manifests.manifest("v1", "ConfigMap", "train-svc", data={"mine": "yes"})
    await kubectl.create(*manifests.queue(), own, vcjob("train", plugins={"svc": []}))

    reason = await kubectl.waits("train", "Backoff", "vcjob")

    assert "ConfigMap train-svc is in the way" in reason
    assert (await kubectl.get("ConfigMap", "train-svc"))["data"] == {"mine": "yes"}
    assert kubelets.seen["train"] == 0
    await kubectl.delete("ConfigMap", "train-svc")
    await kubelets.running("train")


async def test_a_foreground_delete_waits_for_the_pods_which_stay_charged(kubectl, muster, kubelets):
    train = vcjob("train", task(replicas=2), plugins={"svc": []})
    await kubectl.create(*manifests.queue(cpu=2), train)
    await kubelets.running("train", 2)
    kubelets.slow_to_stop.add("train")

    await kubectl.run("delete", "vcjob", "train", "--cascade=foreground", "--wait=false")
    await kubelets.stopping("train")
    await kubectl.create(vcjob("next"))
    await kubectl.waits("next", "Quota", "vcjob")
    assert await kubectl.get("vcjob", "train")

    kubelets.let_go("train")

    await kubelets.running("next")
    await kubectl.until_gone("vcjob", "train")
    await kubectl.until_gone("Service", "train")
    assert kubelets.seen["train"] == 2


async def test_a_namesake_is_untouched_by_its_predecessors_pods(kubectl, muster, kubelets):
    train = vcjob(
        "train", task(replicas=2), plugins={"ssh": [], "svc": []}, policies=[on("*", "AbortJob")]
    )
    await kubectl.create(*manifests.queue(cpu=4), train)
    old = await kubelets.running("train", 2)
    kubelets.slow_to_stop.add("train")

    await kubectl.delete("vcjob", "train")
    uid = (await kubectl.create(train))["metadata"]["uid"]
    await kubectl.until("vcjob", "train", lambda job: dig(job, "status.muster.fixtures"))
    await kubelets.exit(old[0], 1)
    kubelets.let_go("train")

    await replaced(kubelets, "train", old, 2)
    assert "history" not in (await reaches(kubectl, "train", "Running", running=2))["muster"]
    for kind, name in (("Service", "train"), ("Secret", "train-ssh"), ("ConfigMap", "train-svc")):
        assert dig(await kubectl.get(kind, name), "metadata.ownerReferences.0.uid") == uid


async def test_a_crash_among_the_writes_changes_nothing(proxy, controller, kubectl, kubelets):
    async def crash_once(fault, hits=1):
        await fault.struck(hits)
        await controller.kill()
        fault.lift()

    controller.kubeconfig = proxy.kubeconfig
    policies = [on("PodFailed", "RestartJob"), on("PodEvicted", "TerminateJob")]
    await kubectl.create(
        *manifests.queue(cpu=4),
        vcjob("train", task(replicas=4), plugins={"ssh": []}, policies=policies),
    )
    fault = proxy.hold_replies("POST", "/secrets$")
    await controller.start()
    await crash_once(fault)
    key = (await kubectl.get("Secret", "train-ssh"))["data"]

    fault = proxy.hold_requests("POST", "/pods$", times=2)
    await controller.start()
    await until(lambda: len(proxy.seen("POST", "/pods$")) == 4 and kubelets.seen["train"] >= 2)
    await crash_once(fault)

    await controller.start()
    first = await kubelets.running("train", 4)
    fault = proxy.hold_replies("DELETE", "/pods/")
    await kubelets.exit(first[0], 1)
    await crash_once(fault)

    await controller.start()
    await replaced(kubelets, "train", first, 4)
    await reaches(kubectl, "train", "Running", running=4, retryCount=1)
    assert (kubelets.seen["train"], kubelets.most_at_once()) == (8, 4)
    assert (await kubectl.get("Secret", "train-ssh"))["data"] == key
