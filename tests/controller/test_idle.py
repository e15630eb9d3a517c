"""A cluster in which nothing happens costs the API server nothing but the Lease."""

from tests.support import training, volcano
from tests.support.kubectl import condition
from tests.support.manifests import QUEUE, granted, job, queue, volcano_queue
from tests.support.waiting import until

# One every 4/3 s, so together they outlast every delay of a write and two start estimates.
QUIET_RENEWALS = 4


def one_of_each(state):
    """By kind. Those in Kueue's queue state their run time, so their starts are estimated."""
    limit = {"activeDeadlineSeconds": 3600}
    return {
        "Job": job(f"batch-{state}", **limit),
        "vcjob": volcano.vcjob(f"volcano-{state}", local_queue=None, queue="lab"),
        "PyTorchJob": training.pytorch_job(
            f"torch-{state}", {"Master": 1}, run=limit, labels={QUEUE: "team"}
        ),
    }


async def test_an_idle_cluster_causes_no_writes_but_the_leases(
    proxy, controller, kubectl, kubelets
):
    controller.kubeconfig, controller.flags = proxy.kubeconfig, []
    await kubectl.create(*queue(cpu=2), granted(volcano_queue("lab", capability={"cpu": 1})))
    await controller.start(
        leaderElection={"leaseDuration": "8s", "resourceNamespace": kubectl.namespace},
        planning={"reserveAfter": "0s"},
    )
    for state in ("finished", "running", "waiting"):
        await kubectl.create(*one_of_each(state).values())
        for kind, each in one_of_each(state).items():
            name = each["metadata"]["name"]
            if state == "finished":
                await kubelets.finish(name)
                await kubectl.workload(name, lambda w: condition(w, "Finished"), kind)
            elif state == "running":
                await kubectl.workload(name, lambda w: condition(w, "Admitted"), kind)
                await kubelets.running(name)
            else:
                await kubectl.waits(name, kind=kind)

    def quiet():
        latest = proxy.writes("^(?!.*/muster-heartbeat)")[-QUIET_RENEWALS:]
        return all("/leases/" in write.path for write in latest)

    await until(quiet, lambda: f"the writes to cease: {proxy.writes()[-QUIET_RENEWALS:]}")
    assert "lost the Lease" not in controller.log
