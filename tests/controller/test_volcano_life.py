"""A Volcano Job from its creation to its end."""

from tests.support import manifests
from tests.support.kubectl import condition
from tests.support.volcano import on, reaches, task, vcjob

FIXTURES = [("Service", "mpi"), ("NetworkPolicy", "mpi"), ("ConfigMap", "mpi-svc")]


async def test_an_mpi_job_completes_with_its_master_and_keeps_its_counts(kubectl, muster, puppets):
    master = task("master", policies=[on("TaskCompleted", "CompleteJob")])
    job = vcjob("mpi", master, task("worker", 2), plugins={"mpi": []})
    await kubectl.create(*manifests.queue(cpu=3), job)

    pods = await puppets.running("mpi", 3)
    status = await reaches(kubectl, "mpi", "Running", running=3, minAvailable=3)
    assert [p["spec"]["hostname"] for p in pods] == ["mpi-master-0", "mpi-worker-0", "mpi-worker-1"]
    assert status["taskStatusCount"]["worker"] == {"phase": {"Running": 2}}
    assert set(status["controlledResources"]) == {"plugin-mpi", "plugin-ssh", "plugin-svc"}
    for kind, name in [*FIXTURES, ("Secret", "mpi-ssh")]:
        assert await kubectl.get(kind, name)

    await puppets.exit(pods[0])

    status = await reaches(kubectl, "mpi", "Completed", succeeded=1, running=0, terminating=0)
    phases = [each["status"] for each in status["conditions"]]
    assert phases == ["Pending", "Running", "Completing", "Completed"]
    assert [pod["metadata"]["name"] for pod in await kubectl.list("Pod")] == ["mpi-master-0"]
    for kind, name in [*FIXTURES, ("Secret", "mpi-ssh")]:
        await kubectl.until_gone(kind, name)
    await kubectl.workload("mpi", lambda w: condition(w, "Finished"), "vcjob")
    await kubectl.usage("team", {})
