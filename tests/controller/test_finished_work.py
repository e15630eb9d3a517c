"""Work that has been done stays done, and what stopped a job is told for what it was."""

import pytest

from tests.support.kubectl import condition, dig
from tests.support.manifests import job, queue
from tests.support.training import costs, pytorch_job, reaches, training_job
from tests.support.waiting import until


@pytest.mark.parametrize(("code", "state"), [(0, "Succeeded"), (3, "Failed")])
async def test_a_pod_that_ends_and_is_collected_while_muster_is_down_counts(
    muster, kubectl, kubelets, code, state
):
    await kubectl.create(training_job("TFJob", roles={"Worker": 1}))
    await kubelets.running("train")
    await reaches(kubectl, "Running", kind="TFJob")
    await muster.kill()
    await kubelets.finish("train", code=code)
    await kubectl.delete("Pod", "train-worker-0")
    await muster.start()
    assert costs(await reaches(kubectl, state, kind="TFJob")) == (0, 0)
    await kubectl.until_none("Pod")
    assert kubelets.seen["train"] == 1


async def test_a_pod_that_exits_0_when_told_to_go_has_not_finished(muster, kubectl, kubelets):
    await kubectl.create(training_job("TFJob", roles={"Worker": 1}))
    await reaches(kubectl, "Running", kind="TFJob")
    await muster.kill()
    kubelets.slow_to_stop.add("train")
    await kubectl.delete("Pod", "train-worker-0")
    await kubelets.exit(await kubectl.get("Pod", "train-worker-0"), 0)
    await kubectl.delete("Pod", "train-worker-0", grace=0)
    kubelets.let_go("train")
    await muster.start()
    assert costs(await reaches(kubectl, "Running", kind="TFJob", attempt=2)) == (0, 1)


async def test_a_pod_that_succeeds_as_it_is_evicted_counts(proxy, controller, kubectl, kubelets):
    controller.kubeconfig = proxy.kubeconfig
    await controller.start()
    await kubectl.create(pytorch_job(roles={"Worker": 2}))
    first, last = await kubelets.running("train", 2)
    await kubelets.exit(first)
    await kubectl.until("PyTorchJob", "train", lambda j: dig(j, "status.muster.succeeded"))
    workload_name = (await kubectl.workload("train", kind="PyTorchJob"))["metadata"]["name"]
    with proxy.hold_requests("DELETE", "/pods/") as deletions:
        await kubectl.patch("Workload", workload_name, spec={"active": False})
        await deletions.struck()
        await kubelets.exit(last)
    await reaches(kubectl, "Succeeded")
    assert kubelets.seen["train"] == 2


async def test_no_finalizer_stays_on_the_pods_of_a_job_that_is_gone(muster, kubectl, kubelets):
    await kubectl.create(
        pytorch_job("deleted", {"Worker": 1}), pytorch_job("orphaned", {"Worker": 1})
    )
    for name in ("deleted", "orphaned"):
        await kubelets.running(name)
    await muster.kill()
    await kubectl.delete("PyTorchJob", "deleted")
    await kubectl.delete("PyTorchJob", "orphaned", cascade="Orphan")
    await muster.start()
    await kubectl.until_gone("Pod", "deleted-worker-0")
    await kubectl.until("Pod", "orphaned-worker-0", lambda p: "finalizers" not in p["metadata"])


async def test_a_deleted_namespace_is_no_machines_fault(muster, neighbour):
    theirs, kubelets = neighbour
    await theirs.create(pytorch_job(roles={"Worker": 1}))
    await reaches(theirs, "Running")
    kubelets.slow_to_stop.add("train")
    await theirs.delete("Namespace", theirs.namespace)
    await kubelets.stopping("train")
    state = dig(await theirs.get("PyTorchJob", "train"), "status.muster")
    assert (state["ending"], state["message"]) == ("Terminated", "its namespace is being deleted")
    kubelets.let_go("train")
    await theirs.until_gone("Namespace", theirs.namespace)
    assert "MachineFault" not in muster.log


@pytest.mark.parametrize(
    ("policy", "is_up", "code"),
    [("Never", False, 143), ("OnFailure", True, 143), ("Never", True, 0)],
)
async def test_a_drain_neither_fails_a_batch_job_nor_completes_it(
    muster, kubectl, kubelets, policy, is_up, code
):
    await kubectl.create(*queue(), job("train", pod={"restartPolicy": policy}, backoffLimit=0))
    (pod,) = await kubelets.running("train")
    name = pod["metadata"]["name"]
    if not is_up:
        await muster.kill()
    kubelets.slow_to_stop.add("train")
    await kubectl.evict(name)
    if is_up:
        await kubectl.until("Pod", name, lambda found: "finalizers" not in found["metadata"])
    going = await kubectl.get("Pod", name)
    state, conditions = {"terminated": {"exitCode": code}}, going["status"]["conditions"]
    await kubelets.report(going, "Failed" if code else "Succeeded", state, conditions=conditions)
    await until(lambda: name not in str(kubelets.live("train")))  # or they would end it again
    kubelets.let_go("train")
    await until(lambda: kubelets.seen["train"] == 2)
    if not is_up:
        await muster.start()  # the new pod waits at the gate
    await kubelets.finish("train")
    ended = await kubectl.until("Job", "train", lambda found: condition(found, "Complete"))
    assert not ended["status"].get("failed")
    assert kubelets.most_at_once() == 1


async def test_a_pod_that_is_deleted_by_force_does_not_fail_a_batch_job(muster, kubectl, kubelets):
    await kubectl.create(*queue(), job("train", backoffLimit=0))
    (pod,) = await kubelets.running("train")
    kubelets.slow_to_stop.add("train")
    await kubectl.run("delete", "pod", pod["metadata"]["name"], "--force", "--wait=false")
    await kubectl.until_gone("Pod", pod["metadata"]["name"])
    await until(lambda: kubelets.seen["train"] == 2)
    assert not (await kubectl.get("Job", "train"))["status"].get("failed")
