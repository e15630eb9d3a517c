"""Muster in pods, as Helm installs it: through a leader's death and an upgrade."""

import asyncio
import contextlib
import time
from collections import Counter

import pytest

from muster.api.installation import names as installation
from muster.install import apply as install_apply
from muster.integrations.registry import DEFINED_KINDS
from muster.kube.resource import LEASES, Json, Key
from tests.cli.shell import Shell, environment, gate
from tests.real import image, pods
from tests.support import helm, manifests
from tests.support.kubectl import Kubectl, condition, dig, name_of
from tests.support.process import MUSTER
from tests.support.training import training_job
from tests.support.volcano import task, vcjob
from tests.support.waiting import until

LONG = {
    "PyTorchJob": {"Master": 1},
    "TFJob": {"Worker": 1},
    "XGBoostJob": {"Master": 1},
    "JAXJob": {"Worker": 1},
    "PaddleJob": {"Worker": 1},
    "MPIJob": {"Launcher": 1},
}
SHORT = [f"short-{number}" for number in range(8)]


@pytest.fixture(scope="module")
def built(booted, tmp_path_factory):
    helm.ensure()
    return image.muster(booted.infra.programs, tmp_path_factory.mktemp("image"))


class Release:
    def __init__(self, cluster, kubectl, home):
        self.kubectl = Kubectl(kubectl.client, installation.NAMESPACE, cluster.plane)
        self._cluster, self._home = cluster, home

    async def helm(self, *arguments):
        where = (f"--kubeconfig={self._cluster.plane.kubeconfig}", f"-n={installation.NAMESPACE}")
        return await helm.run(self._home, *arguments, *where)

    async def deploy(self, *settings):
        chosen = (f"image={image.MUSTER}", "resources.requests.cpu=100m", *settings)
        await self.helm("upgrade", "--install", "muster", helm.CHART, f"--set={','.join(chosen)}")
        await install_apply.until_ready(self.kubectl.client, installation.NAMESPACE, 120)

    async def leader(self):
        lease = await self.kubectl.client.get(LEASES, Key("kube-system", installation.LEASE), Json)
        return lease["spec"].get("holderIdentity")

    async def successor(self, old):
        async def another():
            return (now := await self.leader()) != old and now

        return await until(another, "a new leader")

    async def kill(self, leader):
        pod = await self.kubectl.get("Pod", leader.partition("_")[0])
        container = dig(pod, "status.containerStatuses.0.containerID").rpartition("/")[2]
        kill = ("ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL", container)
        await self._cluster.node_of(pod).run(*kill)

    async def logs(self):
        found = await self.kubectl.list("Pod")
        return "".join([await pods.log(self.kubectl, pod["metadata"]["name"]) for pod in found])


@pytest.fixture
async def release(built, cluster, kubectl, tmp_path):
    """In a namespace that admits only pods of the `restricted` security standard."""
    await cluster.load_image(built)
    strict = {"pod-security.kubernetes.io/enforce": "restricted"}
    await kubectl.create(
        manifests.manifest("v1", "Namespace", installation.NAMESPACE, labels=strict)
    )
    release = Release(cluster, kubectl, tmp_path)
    yield release
    with contextlib.suppress(Exception):
        print((await release.logs())[-4000:])
    muster = Shell(
        environment(tmp_path), tmp_path, (f"--kubeconfig={cluster.plane.kubeconfig}",), MUSTER
    )
    said = (await muster.ok("uninstall")).err
    await kubectl.clear(*map(name_of, DEFINED_KINDS))  # which a finalizer would prevent
    assert f"kept {len(DEFINED_KINDS)} CRDs" in said
    assert "helm uninstall" in said
    assert "warning" not in said
    await release.helm("uninstall", "muster")


async def test_jobs_of_every_kind_outlive_the_leader_and_an_upgrade(release, kubectl, shared):
    def noting(name, then):
        script = f"echo {name} >>{shared}/starts; {then}"
        return pods.template("sh", "-c", script, requests={"cpu": "10m"})

    def long(name):
        return noting(name, gate(shared / "end").replace("0.05", "1"))

    def short(name):
        # Its queue has room for two, so a third would find both locks taken.
        locked = " || ".join(f"flock -n {shared}/{lock} sleep 0.5" for lock in "ab")
        return manifests.job(name, "narrow", template=noting(name, locked))

    def starts():
        return Counter((shared / "starts").read_text().split())

    async def finished(name, kind="Job"):
        found = await kubectl.workload(name, lambda each: condition(each, "Finished"), kind)
        assert condition(found, "Finished") == ("True", "Succeeded"), found["status"]

    (shared / "starts").touch()
    await release.deploy()
    kinds = {kind.lower(): kind for kind in ("Job", "vcjob", *LONG)}
    await kubectl.create(
        *manifests.queue(exclusive=False),
        *manifests.queue("narrow", cpu="20m", exclusive=False)[1:],
        manifests.job("job", template=long("job"), suspend=False),
        vcjob("vcjob", task(template=long("vcjob"))),
        *(
            training_job(kind, kind.lower(), roles, template=long(kind.lower()))
            for kind, roles in LONG.items()
        ),
        *map(short, SHORT[:5]),
    )
    await until(lambda: starts().keys() >= {*kinds, SHORT[0]}, starts)

    first = await release.leader()
    await release.kill(first)
    died = time.monotonic()
    await kubectl.create(*map(short, SHORT[5:]))
    await release.successor(first)
    print(f"A standby took over after {time.monotonic() - died:.1f} s.")
    await install_apply.until_ready(kubectl.client, installation.NAMESPACE, 120)

    old = {pod["metadata"]["name"] for pod in await release.kubectl.list("Pod")}
    upgrade = asyncio.create_task(release.deploy("config.recovery.maxDisruptions=7"))
    eager = manifests.job("eager", suspend=False)
    while not upgrade.done():  # some replica answers all the while
        assert dig(await kubectl.create(eager, query={"dryRun": "All"}), "spec.suspend")
        await asyncio.wait([upgrade], timeout=0.25)
    await upgrade
    for name in old:
        await release.kubectl.until_gone("Pod", name)

    (shared / "end").touch()
    for name, kind in (kinds | dict.fromkeys(SHORT, "Job")).items():
        await finished(name, kind)
    assert starts() == Counter([*kinds, *SHORT])
    await kubectl.usage("narrow", {})
    logs = await release.logs()
    assert ("Traceback" in logs, "forbidden" in logs) == (False, False), logs
