"""A `batch/v1` Job, from its queue to real containers."""

from muster import submit
from tests.cli.shell import SAVES, Shell, environment
from tests.real import pods
from tests.real.image import IMAGE
from tests.support.kubectl import condition
from tests.support.manifests import job, queue
from tests.support.process import MUSTER
from tests.support.waiting import until

GREET = """
import os, socket, time
index = int(os.environ["JOB_COMPLETION_INDEX"])
server = socket.create_server(("", 7000))
while True:
    try:
        peer = socket.create_connection((f"pair-{1 - index}.pair", 7000), timeout=5)
        break
    except OSError:
        time.sleep(0.1)
peer.sendall(socket.gethostname().encode())
print("greeted by", server.accept()[0].recv(100).decode())
"""


async def test_an_indexed_job_waits_and_then_its_pods_meet_by_name(
    muster, cluster, kubectl, tmp_path
):
    ours = {"job-name": "pair"}
    template = pods.template("python", "-c", GREET, subdomain="pair", affinity=pods.apart(ours))
    pair = job("pair", pods=2, completionMode="Indexed", template=template)
    del pair["spec"]["suspend"]  # the webhook has to hold it
    ahead = job("ahead", template=pods.template("sh", "-c", SAVES))
    await kubectl.create(*queue(cpu="200m"), pods.headless_service("pair", ours), ahead)
    await kubectl.started("ahead")

    assert (await kubectl.create(pair))["spec"]["suspend"] is True
    await kubectl.waits("pair")
    where = ("--kubeconfig", cluster.plane.kubeconfig, "-n", kubectl.namespace)
    shell = Shell(environment(tmp_path), tmp_path, where, MUSTER)
    (first,) = await until(lambda: kubectl.list("Pod", "job-name=ahead"))
    await pods.until_logged(kubectl, first["metadata"]["name"], "begun")
    await shell.ok("hold", "ahead")

    await kubectl.started("pair")
    await kubectl.until("Job", "pair", lambda found: condition(found, "Complete"))
    both = await kubectl.list("Pod", "job-name=pair")
    assert len({pod["spec"]["nodeName"] for pod in both}) == 2
    said = {
        pod["spec"]["hostname"]: await pods.log(kubectl, pod["metadata"]["name"]) for pod in both
    }
    assert said == {"pair-0": "greeted by pair-1\n", "pair-1": "greeted by pair-0\n"}
    done = await kubectl.workload("pair", lambda found: condition(found, "Finished"))
    assert condition(done, "Finished") == ("True", "Succeeded")
    await kubectl.usage("team", {})

    # The held pod is long gone. Its last line was written after its deletion began.
    assert await kubectl.list("Pod", "job-name=ahead") == []
    assert (await shell.ok("logs", "ahead")).out == "begun\nsaved\n"

    # An interactive job needs both attach and exec.
    options = ("-i", "--queue", "team", "--cpu", "100m", "--image", IMAGE)
    ran = await shell("run", *options, "sh", "-c", "cat; echo rank $RANK >&2; exit 3", stdin="in")
    assert (ran.code, ran.out, "rank 0" in ran.err) == (3, "in", True), ran
    await kubectl.usage("team", {})

    # A function's result comes back with no shared folder.
    there = {"kubeconfig": cluster.plane.kubeconfig, "namespace": kubectl.namespace}
    power = submit(pow, 2, 10, queue="team", cpu="100m", image=IMAGE, **there)
    assert power.result() == 1024
