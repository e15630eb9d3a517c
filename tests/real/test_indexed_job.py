"""A `batch/v1` Job, from its queue to real containers."""

from tests.real import pods
from tests.support.kubectl import condition
from tests.support.manifests import job, queue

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


async def test_an_indexed_job_waits_and_then_its_pods_meet_by_name(muster, kubectl):
    ours = {"job-name": "pair"}
    template = pods.template("python", "-c", GREET, subdomain="pair", affinity=pods.apart(ours))
    pair = job("pair", pods=2, completionMode="Indexed", template=template)
    del pair["spec"]["suspend"]  # the webhook has to hold it
    ahead = job("ahead", template=pods.template("sleep", 1000))
    await kubectl.create(*queue(cpu="200m"), pods.headless_service("pair", ours), ahead)
    await kubectl.started("ahead")

    assert (await kubectl.create(pair))["spec"]["suspend"] is True
    await kubectl.waits("pair")
    await kubectl.delete("Job", "ahead")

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
