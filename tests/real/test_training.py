"""Training jobs on machines that really fail."""

import re

from tests.real import pods
from tests.real.image import CHECKOUT
from tests.support.manifests import GPU
from tests.support.training import costs, pytorch_job, reaches, training_job
from tests.support.volcano import on, task, vcjob
from tests.support.waiting import until

EXAMPLE = CHECKOUT / "examples" / "resume_ddp.py"
NO_RETRY = {"backoffLimit": 0}
# A worker keeps calling its master, as a rank does at a rendezvous, and notes each try in a file.
CALL = """
import os, socket, sys, time
attempt, port = os.environ["MUSTER_ATTEMPT"], int(os.environ["MASTER_PORT"])
if os.environ["RANK"] == "0":
    server = socket.create_server(("", port))
    while True:
        print("called by attempt", server.accept()[0].recv(9).decode())
while True:
    address = None
    try:
        address = socket.gethostbyname(os.environ["MASTER_ADDR"])
        socket.create_connection((address, port), timeout=1).sendall(attempt.encode())
    except OSError:
        pass
    with open(f"{sys.argv[1]}/{attempt}", "a") as tries:
        print(address, file=tries)
    time.sleep(0.1)
"""
# The same over ssh: an MPIJob's launcher keeps logging in to its worker.
LOG_IN = """
[ "$K_MPI_JOB_ROLE" = worker ] && exec /usr/sbin/sshd -De -o StrictModes=no
host=$(cut -d ' ' -f 1 /etc/mpi/hostfile)
while sleep 0.3; do
    address=$(getent hosts $host | cut -d ' ' -f 1)
    ssh -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o BatchMode=yes \\
        -o ConnectTimeout=1 $address "echo called by attempt $MUSTER_ATTEMPT > /proc/1/fd/1"
    echo $address >> $0/$MUSTER_ATTEMPT
done
"""


async def give_each_node_a_gpu(cluster):
    """Nothing computes on them. They keep the pods apart."""
    for node in cluster.nodes.values():
        await node.set_gpus(1)


def ddp(name, script):
    template = pods.template("sh", "-c", script, requests={GPU: 1})
    return pytorch_job(name, {"Master": 1, "Worker": 1}, template=template, run=NO_RETRY)


async def test_ddp_loses_a_node_and_ends_with_the_weights_of_an_undisturbed_run(
    controller, cluster, kubectl, shared
):
    await give_each_node_a_gpu(cluster)
    await controller.start(recovery={"lostNodeTimeout": "1s"})
    await kubectl.create(ddp("calm", f"python {EXAMPLE} {shared}/calm.pt"))
    (weights,) = re.findall("final weights: .*", await pods.output(kubectl, "calm-master-0"))
    slow_at_first = '[ "$MUSTER_ATTEMPT" = 1 ] && slow=--pause=0.1'
    await kubectl.create(ddp("train", f"{slow_at_first}; python {EXAMPLE} {shared}/train.pt $slow"))
    await pods.until_logged(kubectl, "train-master-0", "saved step 20")
    lost = cluster.node_of(await kubectl.get("Pod", "train-worker-0"))

    await lost.power_off()

    await reaches(kubectl, "Running", attempt=2)
    status = await reaches(kubectl, "Succeeded")
    for name in ("train-master-0", "train-worker-0"):
        said = await pods.until_logged(kubectl, name, "final weights")
        assert weights in said
        assert 20 <= int(re.search(r"attempt 2 starts after step (\d+)", said)[1]) < 400
        assert cluster.node_of(await kubectl.get("Pod", name)) is not lost
    assert costs(status) == (0, 1)
    assert [(each["pod"], each["node"]) for each in status["muster"]["history"]] == [
        ("train-worker-0", lost.name)
    ]


async def test_a_rank_that_outlives_its_kubelet_cannot_join_the_next_attempt(
    controller, cluster, kubectl, shared
):
    home, failing, spare = cluster.nodes.values()
    await failing.set_gpus(4)
    await controller.start(recovery={"lostNodeTimeout": "1s"})

    def pair(name, /, *command, **container):
        """Templates of a pod that stays, and of one that needs a GPU. Both note in `name`."""
        (shared / name).mkdir()
        command = (*command, shared / name)
        return (
            pods.template(*command, container=container, nodeSelector={pods.HOSTNAME: home.name}),
            pods.template(*command, container=container, requests={GPU: 1}),
        )

    def calling(name, **container):
        job = pytorch_job(name, {"Master": 1, "Worker": 1})
        templates = pair(name, "python", "-c", CALL, name="pytorch", **container)
        for role, template in zip(
            job["spec"]["pytorchReplicaSpecs"].values(), templates, strict=True
        ):
            role["template"] = template
        return job

    master, worker = pair("volcano", "python", "-uc", CALL)
    mpi = training_job("MPIJob", "mpi", {"Launcher": 1, "Worker": 1})
    roles = mpi["spec"]["mpiReplicaSpecs"]
    roles["Worker"]["template"], roles["Launcher"]["template"] = pair("mpi", "sh", "-c", LOG_IN)
    await kubectl.create(
        calling("plain"),
        calling("named", ports=[{"name": "pytorchjob-port", "containerPort": 5000}]),
        vcjob(
            "volcano",
            task("master", template=master),
            task(template=worker),
            local_queue=None,
            plugins={"pytorch": []},
            policies=[on("PodEvicted", "RestartJob")],
        ),
        mpi,
    )
    called = {name: f"{name}-master-0" for name in ("plain", "named", "volcano")}
    called["mpi"] = "mpi-worker-0"
    for pod in called.values():
        await pods.until_logged(kubectl, pod, "called by attempt 1")
    await spare.set_gpus(4)

    await failing.stop_kubelet()

    for pod in called.values():
        await pods.until_logged(kubectl, pod, "called by attempt 2")
    for name, pod in called.items():
        address = (await kubectl.get("Pod", pod))["status"]["podIP"]

        def tries(name=name, address=address):
            return (shared / name / "1").read_text().split().count(address)

        await until(lambda: tries() > 2, f"the old pod of {name} to try the new one")
    logs = {name: await pods.log(kubectl, pod) for name, pod in called.items()}
    assert [name for name, log in logs.items() if "attempt 1" in log] == []


async def test_a_tfjob_survives_a_node_that_comes_back_without_its_gpu(
    controller, cluster, kubectl
):
    await give_each_node_a_gpu(cluster)
    await controller.start(recovery={"lostNodeTimeout": "10m"})  # so that the kubelet speaks first
    script = 'echo "attempt $MUSTER_ATTEMPT"; [ "$MUSTER_ATTEMPT" = 2 ] || sleep 1000'
    template = pods.template("sh", "-c", script, requests={GPU: 1})
    roles = {"PS": 1, "Worker": 1}
    await kubectl.create(
        training_job("TFJob", roles=roles, policy="OnFailure", template=template, run=NO_RETRY)
    )
    await pods.until_logged(kubectl, "train-worker-0", "attempt 1")
    spot = cluster.node_of(await pods.until_phase(kubectl, "train-worker-0", "Running"))

    await spot.power_off()
    await spot.set_gpus(0)
    await spot.power_on()

    status = await reaches(kubectl, "Succeeded", kind="TFJob")
    assert await pods.output(kubectl, "train-worker-0") == "attempt 2\n"
    assert cluster.node_of(await kubectl.get("Pod", "train-worker-0")) is not spot
    assert costs(status) == (0, 1)
    (incident,) = status["muster"]["history"]
    assert (incident["node"], incident["cause"].partition(":")[0]) == (spot.name, f"OutOf{GPU}")
