"""The nodes break as real ones do. The other tests rely on that."""

import io
import json
import tarfile

from muster.api.k8s.meta import reader
from muster.api.k8s.pod import Pod
from muster.core.lifecycle.state import PodPhase
from muster.integrations.managed.pods import read_pod_state
from tests.real import image, pods
from tests.support.kubectl import condition, dig
from tests.support.manifests import GPU

ASK_THE_API_SERVER = """
import os, ssl, urllib.request
account = "/var/run/secrets/kubernetes.io/serviceaccount"
tls = ssl.create_default_context(cafile=f"{account}/ca.crt")
token = {"Authorization": "Bearer " + open(f"{account}/token").read()}
for host in (os.environ["KUBERNETES_SERVICE_HOST"], "kubernetes.default.svc"):
    request = urllib.request.Request(f"https://{host}/version", headers=token)
    print(urllib.request.urlopen(request, context=tls, timeout=30).status)
"""


async def test_a_pod_has_our_packages_and_reaches_the_api_server(kubectl):
    await kubectl.create(pods.pod("asks", "python", "-c", f"import muster{ASK_THE_API_SERVER}"))

    assert await pods.output(kubectl, "asks") == "200\n200\n"


async def test_a_pod_runs_an_image_that_the_test_made(cluster, kubectl):
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        tar.add(cluster.infra.programs / "usr/bin/busybox", "id")
    settings = {"Entrypoint": ["/id", "-u"], "User": "1234"}
    await cluster.load_image(image.archive("localhost/own:test", layer.getvalue(), settings))

    await kubectl.create(pods.pod("own", container={"image": "localhost/own:test"}))

    assert await pods.output(kubectl, "own") == "1234\n"


async def test_a_container_outlives_its_kubelet(cluster, kubectl, shared):
    script = f"echo waiting; until [ -e {shared}/go ]; do sleep 0.1; done; echo done"
    await kubectl.create(pods.pod("patient", "sh", "-c", script))
    await pods.until_logged(kubectl, "patient", "waiting")
    pod = await pods.until_phase(kubectl, "patient", "Running")
    node = cluster.node_of(pod)
    await node.set_gpus(2)

    await node.stop_kubelet()
    assert node.running_pods() == {pod["metadata"]["uid"]}
    await node.start_kubelet()
    await node.restart_kubelet()
    (shared / "go").touch()

    assert await pods.output(kubectl, "patient") == "waiting\ndone\n"
    assert dig(await kubectl.get("Node", node.name), "status.allocatable")[GPU] == "2"


async def test_a_node_that_comes_back_without_its_gpus_rejects_its_pod(cluster, kubectl, shared):
    node = cluster.nodes["node-2"]
    await node.set_gpus(1)
    script = f"echo 7 > {shared}/step; echo saved; sleep 1000"
    await kubectl.create(
        pods.pod("trains", "sh", "-c", script, requests={GPU: 1}, restartPolicy="OnFailure")
    )
    await pods.until_logged(kubectl, "trains", "saved")

    await node.power_off()
    assert node.running_pods() == set()
    await kubectl.create(pods.pod("resumes", "cat", shared / "step", nodeName="node-3"))
    assert await pods.output(kubectl, "resumes") == "7\n"
    await kubectl.until("Node", node.name, lambda n: condition(n, "Ready")[0] == "Unknown")

    await node.set_gpus(0)
    await node.power_on()
    rejected = await pods.until_phase(kubectl, "trains", "Failed")
    assert rejected["status"]["reason"] == f"OutOf{GPU}"
    await kubectl.create(pods.pod("after", "echo", "back", nodeName=node.name))
    assert await pods.output(kubectl, "after") == "back\n"


async def test_healing_undoes_what_a_test_did(cluster, kubectl):
    await cluster.nodes["node-1"].power_off()
    await kubectl.delete("Node", "node-2")
    await cluster.nodes["node-3"].set_gpus(8)
    spec = {"unschedulable": True, "taints": [{"key": "spot", "effect": "NoSchedule"}]}
    await kubectl.patch("Node", "node-3", metadata={"labels": {"pool": "spot"}}, spec=spec)

    await cluster.heal()

    for name in cluster.nodes:
        await kubectl.create(pods.pod(name, "echo", "well", nodeSelector={pods.HOSTNAME: name}))
    for name in cluster.nodes:
        assert await pods.output(kubectl, name) == "well\n"
    healed = await kubectl.get("Node", "node-3")
    assert "pool" not in healed["metadata"]["labels"]
    assert GPU not in dig(healed, "status.allocatable")


async def test_a_pod_that_had_finished_is_told_from_one_that_was_told_to_go(kubectl):
    """Both end up as succeeded and deleted, with a timestamp from after their end."""
    scripts = {"finished": "true", "told": "trap 'exit 0' TERM; echo up; sleep 1000 & wait"}
    for name, script in scripts.items():
        pod = pods.pod(name, "sh", "-c", script, terminationGracePeriodSeconds=30)
        pod["metadata"]["finalizers"] = ["example.com/keep"]
        await kubectl.create(pod)
    await pods.until_phase(kubectl, "finished", "Succeeded")
    await pods.until_logged(kubectl, "told", "up")
    for name in scripts:
        await kubectl.delete("Pod", name)
    await kubectl.until("Pod", "told", lambda p: not p["metadata"]["deletionGracePeriodSeconds"])

    for name in scripts:
        stored = reader(Pod)(json.dumps(await kubectl.get("Pod", name)).encode())
        await kubectl.patch("Pod", name, metadata={"finalizers": None})
        pod_state = read_pod_state(stored, "", None, False)
        assert (pod_state.phase, pod_state.deleting) == (PodPhase.SUCCEEDED, name == "told")
