"""A real `mpirun` from a Volcano Job, over ssh, across two nodes."""

import sys
from pathlib import Path

from tests.real import pods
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
