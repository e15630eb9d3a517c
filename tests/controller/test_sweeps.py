"""Arrays and chains in hand-written manifests, through crashes of the controller."""

from muster import keys
from tests.support.kubectl import condition, dig, message
from tests.support.manifests import KUEUE, job, queue
from tests.support.training import pytorch_job, reaches, variables


def marked(manifest, annotations, **labels):
    meta = manifest["metadata"]
    return manifest | {
        "metadata": meta | {"annotations": annotations, "labels": meta["labels"] | labels}
    }


def single(name, annotations, **labels):
    manifest = pytorch_job(name, {"Worker": 1}, labels={f"{KUEUE}/queue-name": "team"})
    return marked(manifest, annotations, **labels)


def after(stored, key=keys.AFTER_OK):
    return {key: "{name}={uid}".format_map(stored["metadata"])}


async def failure(kubectl, name):
    found = await kubectl.until("Job", name, lambda each: condition(each, "Failed"))
    return message(found, "Failed")


async def test_an_array_of_two_kinds_keeps_its_limit_and_its_order(muster, kubectl, kubelets):
    def member(index):
        notes = {keys.ARRAY_INDEX: str(index), keys.ARRAY_SIZE: "4", keys.ARRAY_LIMIT: "2"}
        name, labels = f"a-{index}", {keys.ARRAY: "a"}
        return (
            job(name, labels=labels, annotations=notes)
            if index % 2
            else single(name, notes, **labels)
        )

    await muster.kill()
    await kubectl.create(*queue(cpu=10), *map(member, (3, 2, 1, 0)))
    await kubectl.create(job("then", annotations={keys.AFTER_ANY: "a"}))
    await muster.start()
    (pod,) = await kubelets.running("a-0")
    assert variables(pod).items() >= {"MUSTER_JOB": "a-0", "MUSTER_ARRAY_INDEX": "0"}.items()
    assert "the array a, which runs 2" in await kubectl.waits("a-3", "ArrayLimit")
    assert await kubectl.waits("then", "Dependency") == "waiting for a to end"

    # A deleted member counts for as long as its pod lives, also for a new leader.
    await kubelets.running("a-1")
    kubelets.slow_to_stop.add("a-0")
    await kubectl.delete("PyTorchJob", "a-0")
    await kubelets.stopping("a-0")
    await muster.kill()
    await muster.start()
    await kubelets.finish("a-1", code=1)
    await kubelets.running("a-2")
    assert not kubelets.seen["a-3"]
    kubelets.let_go("a-0")
    await kubelets.finish("a-3")
    assert not kubelets.seen["then"]
    await kubelets.finish("a-2")
    await kubelets.running("then")
    assert kubelets.most_at_once() == 2
    await kubectl.until_none(
        "Workload", f"{KUEUE}/job-uid={pod['metadata']['labels'][keys.JOB_UID]}"
    )


async def test_a_dependency_that_goes_while_muster_is_down(muster, kubectl, kubelets):
    await kubectl.create(*queue(cpu=10))
    good = await kubectl.create(job("good"))
    cut = await kubectl.create(single("cut", {}))
    await kubectl.create(job("after-good", annotations=after(good)))
    second = await kubectl.create(job("second", annotations=after(cut)))
    third = await kubectl.create(single("third", after(second)))
    await kubectl.create(job("clean-up", annotations=after(third, keys.AFTER_ANY)))
    await kubelets.running("good")
    await kubectl.until("Job", "good", lambda each: dig(each, "metadata.finalizers"))
    await kubectl.waits("clean-up", "Dependency")

    await muster.kill()
    await kubelets.finish("good")
    await kubectl.until("Job", "good", lambda each: condition(each, "Complete"))
    await kubectl.delete("Job", "good", cascade="Foreground")  # as its TTL does
    await kubectl.delete("PyTorchJob", "cut")
    await muster.start()

    await kubelets.running("after-good")
    assert await failure(kubectl, "second") == "its dependency cut was deleted before it ended"
    status = await reaches(kubectl, "Failed", "third")
    assert status["muster"]["message"] == "its dependency second failed"
    await kubelets.running("clean-up")
    assert not kubelets.seen["second"] + kubelets.seen["third"]
    await kubectl.until_gone("Job", "good")


async def test_mistakes_in_annotations_and_a_batch_jobs_time_limit(muster, kubectl, kubelets):
    limit = {f"{KUEUE}/max-exec-time-seconds": "1"}
    await kubectl.create(
        *queue(cpu=10),
        job("timed", labels=limit, annotations={keys.REQUEUE_ON_TIMEOUT: "1"}),
        job("itself", labels={keys.ARRAY: "x"}, annotations={keys.AFTER_OK: "x"}),
        job("garbled", annotations={keys.AFTER_OK: "a=b=c"}),
        job("endless", annotations={keys.REQUEUE_ON_TIMEOUT: "1", keys.SIGNAL: "USR1"}),
        single("slow", {keys.GRACE: "11m"}),
        single("entrypoint", {keys.SIGNAL: "USR1"}, **limit),
    )
    assert "depends on itself" in await failure(kubectl, "itself")
    assert "write NAME=UID" in await kubectl.waits("garbled", "Invalid")
    assert "needs a time limit" in await kubectl.waits("endless", "Invalid")
    assert keys.SIGNAL in (await kubectl.event("FieldsIgnored", "endless"))["message"]
    assert "maxTerminationGracePeriod" in await kubectl.waits("slow", "Invalid", "PyTorchJob")
    assert "needs the command" in await kubectl.waits("entrypoint", "Invalid", "PyTorchJob")
    await kubectl.waits("timed", "Held")
    evictions = dig(await kubectl.workload("timed"), "status.schedulingStats.evictions")
    assert [(each["reason"], each["count"]) for each in evictions] == [
        ("RequeuedAtTimeLimit", 1),
        ("Deactivated", 1),
    ]
