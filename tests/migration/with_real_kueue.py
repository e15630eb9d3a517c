"""From a real Kueue to muster, and back by the manual's own commands. Not part of `./check`:

    KUEUE=BINARY KUEUE_SOURCE=FOLDER pytest tests/migration/with_real_kueue.py

Kueue has its own CRDs, conversion webhook and admission webhooks, all on loopback.
"""

import asyncio
import base64
import json
import os
import re
from pathlib import Path

import pytest
import yaml

from muster.kube.errors import KubeError
from muster.kube.resource import CRDS, NAMESPACES, SECRETS, Json, Key, Resource
from muster.local.child import Child
from muster.local.ports import LOOPBACK, Port
from tests.cli.shell import ROOT, environment
from tests.controller.test_kueue_topology import INDEX, by_rank, hosts, racks
from tests.migration.cluster import DEPLOYMENTS, POOL
from tests.support import accounts, incumbents, manifests, training
from tests.support.kubectl import condition, dig
from tests.support.manifests import KUEUE, QUEUE
from tests.support.volcano import uids
from tests.support.waiting import until

pytestmark = pytest.mark.timeout(600)
HOME = "kueue-system"
CONVERTED = ("clusterqueues", "cohorts", "localqueues", "multikueueclusters", "workloads")


async def shell(script, folder, **options):
    process = await asyncio.create_subprocess_exec("sh", "-ec", script, cwd=folder, **options)
    assert await process.wait() == 0


async def install_kueue(client, folder, port):
    source = Path(os.environ["KUEUE_SOURCE"]) / "config/components"
    names = f"IP:{LOOPBACK},DNS:kueue-webhook-service.{HOME}.svc,DNS:kueue-ca"
    await shell(
        "openssl genrsa -traditional -out tls.key 2048; openssl req -x509 -key tls.key -days 3650"
        f" -subj /CN=kueue-ca -addext subjectAltName={names} -out tls.crt",
        folder,
    )
    pem = {kind: (folder / f"tls.{kind}").read_text() for kind in ("crt", "key")}
    secret = {f"{who}.{kind}": text for who in ("ca", "tls") for kind, text in pem.items()}
    await client.create(NAMESPACES, "", {"metadata": {"name": HOME}})
    named = {"metadata": {"name": "kueue-webhook-server-cert"}}
    await client.create(SECRETS, HOME, named | {"stringData": secret})

    def at(path):
        bundle = base64.b64encode(pem["crt"].encode()).decode()
        return {"url": f"https://{port}{path}", "caBundle": bundle}

    for path in sorted(source.glob("crd/bases/*.yaml")):
        definition = yaml.load(path.read_bytes(), yaml.CSafeLoader)
        if definition["spec"]["names"]["plural"] in CONVERTED:
            webhook = {"clientConfig": at("/convert"), "conversionReviewVersions": ["v1"]}
            definition["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        await client.create(CRDS, "", definition)
    await client.create(
        CRDS, "", incumbents.definition("pytorchjobs", "kubeflow.org", "PyTorchJob", "v1")
    )
    await client.create(DEPLOYMENTS, "default", incumbents.deployment("kueue", "kueue:v0"))
    for hooks in yaml.safe_load_all((source / "webhook/manifests.yaml").read_text()):
        hooks["metadata"]["name"] = f"kueue-{hooks['metadata']['name']}"
        for hook in hooks["webhooks"]:
            hook["clientConfig"] = at(hook["clientConfig"]["service"]["path"])
            others = {"key": "app", "operator": "NotIn", "values": ["kueue"]}
            hook["objectSelector"] = {"matchExpressions": [others]}  # as its own namespace is
        await client.create(Resource(hooks["apiVersion"], f"{hooks['kind'].lower()}s"), "", hooks)


@pytest.fixture
async def kueue(plane, kubectl, kubelets, tmp_path):
    """Its process runs while its Deployment has a pod."""
    port = Port()
    await install_kueue(kubectl.client, tmp_path, port)
    config = {
        "apiVersion": f"config.{KUEUE}/v1beta2",
        "kind": "Configuration",
        "namespace": HOME,
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": LOOPBACK, "port": port.number, "certDir": str(tmp_path)},
        "featureGates": {"VisibilityOnDemand": False},
        "leaderElection": {"leaderElect": False},
        "integrations": {"frameworks": ["batch/job", "kubeflow.org/pytorchjob"]},
    }
    (tmp_path / "kueue.json").write_text(json.dumps(config))
    flags = [f"--kubeconfig={plane.kubeconfig}", f"--config={tmp_path / 'kueue.json'}"]

    def pods():
        return [p for p in kubelets.pods.values() if dig(p, "metadata.labels.app") == "kueue"]

    async def kubelet():
        while True:
            (pod,) = await until(pods, "Kueue's pod", timeout=600)
            name = pod["metadata"]["name"]
            kubelets.slow_to_stop.add(name)
            child = Child("kueue", [os.environ["KUEUE"], *flags], tmp_path / "kueue.log")
            child.start()
            try:
                await until(lambda: dig(pods(), "0.metadata.deletionTimestamp"), name, timeout=600)
            finally:
                await child.stop()
            kubelets.let_go(name)
            await until(lambda: not pods(), name)

    running = asyncio.create_task(kubelet())
    yield
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)


async def once_kueue_answers(kubectl, manifest):
    async def created():
        try:
            return await kubectl.create(manifest)
        except KubeError:
            return None

    await until(created, "Kueue's webhook", timeout=120)


async def go_back(plane, kubectl, tmp_path):
    manual = (ROOT / "docs/moving.md").read_text().partition("## The way back")[2]
    env = environment(tmp_path) | {"KUBECONFIG": str(plane.kubeconfig)}
    env["PATH"] += f"{os.pathsep}{plane.binaries}"
    await shell(re.search("```sh(.*?)```", manual, re.S)[1], tmp_path, env=env)
    assert not await kubectl.run("get", "configmaps", "-A", "-l", "muster/kept-from", "-o", "name")
    await once_kueue_answers(kubectl, manifests.flavor("other"))


@pytest.mark.usefixtures("kueue")
async def test_there_and_back(plane, kubectl, kubelets, controller, muster, tmp_path):
    tolerations = [{"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}]
    flavor = manifests.flavor(nodeLabels=POOL["nodeSelector"], tolerations=tolerations)
    await once_kueue_answers(kubectl, flavor)
    queue = manifests.cluster_queue(cpu=6, version="v1beta1", cohort="all")
    await kubectl.create(queue, manifests.local_queue(), manifests.priority_class("high", 9))
    await kubectl.create(manifests.job("plain", pods=2, suspend=False))
    await kubectl.create(
        training.pytorch_job("torch", {"Master": 1, "Worker": 1}, labels={QUEUE: "team"})
    )
    torch = await kubectl.until(
        "PyTorchJob",
        "torch",
        lambda job: dig(job, "spec.pytorchReplicaSpecs.Master.template.spec.nodeSelector"),
    )
    await kubectl.create(
        incumbents.pod("torch-master-0", torch), incumbents.pod("torch-worker-0", torch)
    )
    await kubelets.running("plain", 2)
    least = {f"{KUEUE}/job-min-parallelism": "1"}
    await kubectl.create(manifests.job("partial", pods=5, annotations=least))
    before = {job: uids(await kubelets.running(job, 2)) for job in ("plain", "torch", "partial")}
    line = {}
    for name, priority in (("a", None), ("b", None), ("c", None), ("d", None), ("urgent", "high")):
        await kubectl.create(manifests.job(name, pods=2, priority=priority, suspend=False))
        meta = (await kubectl.workload(name))["metadata"]
        line[not priority, meta["creationTimestamp"], meta["uid"]] = name
    first, second, third, fourth, fifth = (line[place] for place in sorted(line))
    workloads = uids(await kubectl.list("Workload"))

    assert (await muster("install", "--crds-only"))[0] == 1
    print((await muster("check"))[1])
    code, said = await muster("install", "--crds-only", "--take-over")
    assert code == 0, said
    await accounts.grant(plane)
    await controller.start()
    for name in line.values():
        await kubectl.waits(name)
    await kubectl.usage("team", {"any/cpu": "6"})
    assert {job: uids(kubelets.live(job)) for job in before} == before
    assert uids(await kubectl.list("Workload")) == workloads
    assert (await kubectl.get("ClusterQueue", "team"))["spec"]["cohortName"] == "all"
    assert (await muster("check", "--strict"))[0] == 0
    await kubelets.finish("torch", 2)
    await kubelets.running(first, 2)
    await kubelets.finish(first, 2)
    before[second] = uids(await kubelets.running(second, 2))
    del before["torch"]

    await kubelets.exit(kubelets.live(second)[0])
    await kubectl.workload(second, lambda found: dig(found, "status.reclaimablePods"))
    before[second] = uids(await kubelets.running(second, 1))

    await controller.stop()
    await go_back(plane, kubectl, tmp_path)
    definition = await kubectl.client.get(CRDS, Key("", f"workloads.{KUEUE}"), Json)
    assert definition["spec"]["conversion"]["strategy"] == "Webhook"
    assert "muster" not in json.dumps([definition["metadata"].get("labels"), definition["spec"]])
    await kubelets.finish("plain", 2)
    await kubelets.running(third, 2)
    del before["plain"]
    assert not kubelets.seen[fourth] + kubelets.seen[fifth]
    assert {job: uids(kubelets.live(job)) for job in before} == before

    for job in (second, "partial"):  # one that muster admitted, and one that it adopted
        name = dig(await kubectl.workload(job), "metadata.name")
        await kubectl.patch("Workload", name, spec={"active": False})
        await kubectl.workload(job, lambda found: not dig(found, "status.admission"))
    for job in (fourth, fifth):
        await kubelets.running(job, 2)


@pytest.mark.usefixtures("kueue")
async def test_there_and_back_by_topology(plane, kubectl, kubelets, controller, muster, tmp_path):
    def racked(name, size):
        written = manifests.asking(manifests.template(), required_topology="rack")
        return manifests.job(
            name, pods=size, template=written, completionMode="Indexed", backoffLimit=9
        )

    async def nodes(job, count):
        return by_rank(await kubelets.running(job, count), INDEX)

    await once_kueue_answers(kubectl, manifests.flavor("probe"))
    await kubectl.create(*racks())
    await kubectl.create(racked("first", 4))
    first = await nodes("first", 4)
    await kubectl.create(racked("small", 3))
    await nodes("small", 3)
    await kubectl.create(racked("second", 4), racked("third", 4))
    for name in ("second", "third"):
        await kubectl.workload(name)

    code, said = await muster("install", "--crds-only", "--take-over")
    assert code == 0, said
    await accounts.grant(plane)
    await controller.start()
    for pod in kubelets.live("first")[::3]:
        await kubectl.evict(pod["metadata"]["name"])
    await until(lambda: kubelets.seen["first"] == 6)
    assert await nodes("first", 4) == first == hosts(await kubectl.workload("first"))
    assert (await muster("check", "--strict"))[0] == 0
    await kubelets.finish("first", 4)
    next_one = await until(lambda: [name for name in ("second", "third") if kubelets.seen[name]])
    (last,) = {"second", "third"} - {*next_one}
    before = uids(await kubelets.running(*next_one, 4))

    await controller.stop()
    await go_back(plane, kubectl, tmp_path)
    assert uids(kubelets.live(*next_one)) == before
    await kubelets.finish(*next_one, 4)
    await kubectl.workload(*next_one, lambda found: condition(found, "Finished"))
    assert kubelets.seen["small"] == 3
    assert sorted(await nodes(last, 4)) == sorted(first)
