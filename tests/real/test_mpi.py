"""A real `mpirun` from a Volcano Job and from both versions of MPIJob, across two nodes."""

import re
import sys
from pathlib import Path

from tests.real import pods
from tests.support import training
from tests.support.kubectl import condition
from tests.support.volcano import names, on, reaches, task, vcjob

PROGRAM = Path(__file__).with_name("all_reduce.py")
WORKERS = {"volcano.sh/task-spec": "worker"}

# A worker's name resolves, and its sshd listens, a moment after it is ready.
MPIRUN = f"""
for host in $(cat /etc/volcano/worker.host); do
    until ssh -o ConnectTimeout=5 $host true 2>/dev/null; do sleep 0.2; done
done
mpirun --allow-run-as-root --host $VC_WORKER_HOSTS --bind-to none \
    -np $VC_WORKER_NUM {sys.executable} {PROGRAM}
"""
# It runs on two workers, and again once only one is left. The options of ssh, and of sshd below,
# are those that an image for MPIJobs has in its files.
ELASTIC = f"""
ssh="ssh -o StrictHostKeyChecking=no"
for size in 2 1; do
    until [ $(/etc/mpi/discover_hosts.sh | wc -l) = $size ]; do sleep 0.2; done
    for host in $(/etc/mpi/discover_hosts.sh); do
        until $ssh -o ConnectTimeout=5 $host true 2>/dev/null; do sleep 0.2; done
    done
    mpirun --allow-run-as-root --bind-to none --mca plm_rsh_agent "$ssh" {sys.executable} {PROGRAM}
    echo ran on $size
done
"""


async def test_mpirun_reaches_workers_on_two_nodes_and_they_go_when_it_ends(kubectl, muster):
    master = task(
        "master",
        template=pods.template("sh", "-c", MPIRUN),
        policies=[on("TaskCompleted", "CompleteJob")],
    )
    sshd = pods.template("/usr/sbin/sshd", "-D", "-e", affinity=pods.apart(WORKERS))
    plugins = {"ssh": [], "svc": []}
    await kubectl.create(
        vcjob("mpi", master, task("worker", 2, template=sshd), local_queue=None, plugins=plugins)
    )
    workers = [await pods.until_phase(kubectl, f"mpi-worker-{rank}", "Running") for rank in (0, 1)]
    assert len({pod["spec"]["nodeName"] for pod in workers}) == 2

    said = await pods.output(kubectl, "mpi-master-0")

    ranks = sorted(line for line in said.splitlines() if line.startswith("rank"))
    assert ranks == ["rank 0 on mpi-worker-0 has 3", "rank 1 on mpi-worker-1 has 3"], said
    await reaches(kubectl, "mpi", "Completed", succeeded=1, failed=0, running=0, retryCount=0)
    await kubectl.until_none("Pod", "volcano.sh/task-spec=worker")
    assert names(await kubectl.list("Pod")) == ["mpi-master-0"]
    for kind, name in (("Service", "mpi"), ("Secret", "mpi-ssh"), ("ConfigMap", "mpi-svc")):
        await kubectl.until_gone(kind, name)
    await kubectl.workload("mpi", lambda found: condition(found, "Finished"), "vcjob")


async def test_an_elastic_mpijobs_launcher_finds_its_workers_as_they_change(muster, kubectl):
    sshd = pods.template("/usr/sbin/sshd", "-De", "-o", "StrictModes=no")
    job = training.training_job("MPIJob", roles={"Launcher": 1, "Worker": 2}, template=sshd)
    job["spec"]["mpiReplicaSpecs"]["Launcher"]["template"] = pods.template("sh", "-c", ELASTIC)
    await kubectl.create(job)
    await pods.until_logged(kubectl, "train-launcher", "ran on 2")

    await kubectl.patch("MPIJob", "train", spec={"mpiReplicaSpecs": {"Worker": {"replicas": 1}}})

    assert sorted(re.findall("(?m)^rank.*", await pods.output(kubectl, "train-launcher"))) == [
        "rank 0 on train-worker-0 has 1",
        "rank 0 on train-worker-0 has 3",
        "rank 1 on train-worker-1 has 3",
    ]
    status = await training.reaches(kubectl, "Succeeded", kind="MPIJob")
    assert status["muster"]["attempt"] == 1
    await kubectl.until_gone("Pod", "train-worker-0")


async def test_a_v1_mpijob_reaches_workers_that_have_no_sshd(muster, kubectl):
    worker = pods.template(affinity=pods.apart({"training.kubeflow.org/replica-type": "worker"}))
    job = training.v1_mpi_job(template=worker)
    mpirun = ("mpirun", "--allow-run-as-root", "--bind-to", "none", sys.executable, PROGRAM)
    job["spec"]["mpiReplicaSpecs"]["Launcher"]["template"] = pods.template(*mpirun)
    await kubectl.create(job)

    assert sorted(re.findall("(?m)^rank.*", await pods.output(kubectl, "train-launcher"))) == [
        "rank 0 on train-worker-0 has 3",
        "rank 1 on train-worker-1 has 3",
    ]
    await training.reaches(kubectl, "Succeeded", kind="MPIJob")
    await kubectl.until_gone("Pod", "train-worker-0")
