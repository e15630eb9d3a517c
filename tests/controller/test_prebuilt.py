"""Jobs that name a Workload which somebody else makes."""

from tests.support.kubectl import condition, dig
from tests.support.manifests import KUEUE, QUEUE, job, queue, workload
from tests.support.training import pytorch_job
from tests.support.waiting import until

PREBUILT = f"{KUEUE}/prebuilt-workload-name"


def owner(found):
    return [each["name"] for each in dig(found, "metadata.ownerReferences") or ()]


async def until_it_says(kubectl, name, text):
    await kubectl.workload(name, lambda w: text in (dig(w, "status.muster.reason") or ""))


async def test_jobs_take_the_workloads_that_they_name_and_pay_for_their_real_pods(
    muster, kubectl, kubelets
):
    await kubectl.create(*queue(cpu=5), workload("fits"), workload("small"))
    for name in ("fits", "small"):
        await kubectl.until("Workload", name, lambda w: condition(w, "Admitted"))

    await kubectl.create(job("first", labels={PREBUILT: "fits"}))
    await kubelets.running("first")
    kept = await kubectl.get("Workload", "fits")
    assert (owner(kept), condition(kept, "Evicted")) == (["first"], None)

    await kubectl.create(job("second", labels={PREBUILT: "fits"}))
    await until_it_says(kubectl, "second", "fits, which belongs to Job first")

    await kubectl.create(job("large", pods=5, annotations={PREBUILT: "small"}))
    await until_it_says(kubectl, "large", "needs 5 cpu")
    await kubectl.usage("team", {"any/cpu": "1"})

    labels = {QUEUE: "team", PREBUILT: "later"}
    await kubectl.create(pytorch_job("late", {"Master": 1, "Worker": 1}, labels=labels))
    assert "later, which does not exist" in await kubectl.waits("late", "Gated", "PyTorchJob")
    await kubectl.create(workload("later"))
    await kubelets.running("late", 2)
    await kubectl.usage("team", {"any/cpu": "3"})

    async def only_the_prebuilt_one():
        found = await kubectl.list("Workload")
        return [w["metadata"]["name"] for w in found if owner(w) == ["late"]] == ["later"]

    await until(only_the_prebuilt_one)
    assert (kubelets.seen["second"], kubelets.seen["large"]) == (0, 0)
