"""Each controller as a real process on a control plane of its own, with every port on loopback."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Protocol

import yaml

from muster.controller.install import install_crds, require_crds
from muster.kube import certificates, kubeconfig
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.resource import CRDS, NAMESPACES, SECRETS, Json
from muster.local import binaries
from muster.local.child import LOOPBACK, Child, Port
from muster.local.control_plane import Component, ControlPlane

_FAIR = {
    "fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]}
}
_FLAGS = {
    Component.ETCD: ["--unsafe-no-fsync"],
    Component.API_SERVER: ["--enable-priority-and-fairness=false"],
}


class Contender(Protocol):
    name: str

    async def prepare(self, client: Client, folder: Path) -> tuple[list[str], Json]:
        """Make the cluster ready for it. Returns its command and its configuration."""


class Muster:
    name = "muster"

    async def prepare(self, client: Client, folder: Path) -> tuple[list[str], Json]:
        await install_crds(client)
        flags = ["--no-leader-elect", "--no-webhook"]
        return [sys.executable, "-m", "muster", "controller", *flags], {}


class Kueue:
    """Its webhooks are not registered, and it insists on serving them, certificate and all."""

    name = "kueue"

    def __init__(self, binary: Path, crds: Path) -> None:
        self._binary, self._crds = binary.absolute(), crds

    async def prepare(self, client: Client, folder: Path) -> tuple[list[str], Json]:
        self._port = Port()
        for path in sorted(self._crds.glob("*.yaml")):
            await client.create(CRDS, "", self._definition(path))
        await client.create(NAMESPACES, "", {"metadata": {"name": "kueue-system"}})
        secret = {"metadata": {"name": "kueue-webhook-server-cert"}}
        await client.create(SECRETS, "kueue-system", secret)
        identity = certificates.issue(certificates.authority("ca"), "kueue", hosts=[LOOPBACK])
        (folder / "tls.crt").write_text(identity.certificate)
        (folder / "tls.key").write_text(identity.key)
        await _until_served(client)
        return [str(self._binary), "--zap-log-level=error"], {
            "apiVersion": "config.kueue.x-k8s.io/v1beta2",
            "kind": "Configuration",
            "namespace": "kueue-system",
            "health": {"healthProbeBindAddress": "0"},
            "metrics": {"bindAddress": "0"},
            "webhook": {"host": LOOPBACK, "port": self._port.number, "certDir": str(folder)},
            "featureGates": {"VisibilityOnDemand": False},
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"qps": 2000, "burst": 4000},
            "controller": {"groupKindConcurrency": {"Workload.kueue.x-k8s.io": 5}},
        }

    def _definition(self, path: Path) -> Json:
        """Kueue wants a conversion webhook to patch. With one version it is never called."""
        definition: Json = yaml.load(path.read_bytes(), yaml.CSafeLoader)
        spec = definition["spec"]
        spec["versions"] = [version for version in spec["versions"] if version["storage"]]
        webhook = {
            "clientConfig": {"url": f"https://{self._port}/convert"},
            "conversionReviewVersions": ["v1"],
        }
        spec["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        return definition


async def _until_served(client: Client) -> None:
    for _ in range(100):
        try:
            return await require_crds(client)
        except KubeError:
            await asyncio.sleep(0.2)
    raise KubeError("Kueue's CRDs are not served; --kueue-crds must be the folder that holds them")


@asynccontextmanager
async def running(
    contender: Contender, folder: Path, *, fair: bool
) -> AsyncIterator[tuple[Client, Child]]:
    components = (Component.ETCD, Component.API_SERVER)
    async with (
        ControlPlane(folder, binaries.ensure(), components=components, flags=_FLAGS) as plane,
        Client(kubeconfig.load([plane.kubeconfig]), timeout=120) as client,
    ):
        command, settings = await contender.prepare(client, plane.folder)
        config = plane.folder / "config.yaml"
        config.write_text(json.dumps(settings | (_FAIR if fair else {})))
        command += [f"--kubeconfig={plane.kubeconfig}", f"--config={config}"]
        child = Child(contender.name, command, plane.folder / "logs" / "controller.log")
        child.start()
        try:
            yield client, child
        finally:
            await child.stop()
