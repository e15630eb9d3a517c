"""The systems under test, as real processes, with every port on loopback and no webhook."""

import asyncio
import json
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import msgspec
import yaml

from muster.install.crds import install_crds
from muster.kube import certificates
from muster.kube.client import Client
from muster.kube.errors import KubeError, NotFound
from muster.kube.resource import CRDS, NAMESPACES, SECRETS, Json, Key, Resource
from muster.local.ports import LOOPBACK, Port

Command = list[str]


class System(Protocol):
    name: str

    async def prepare(self, client: Client, folder: Path, settings: Json) -> list[Command]:
        """Make the cluster ready for it. Returns its programs, which all take `--kubeconfig`.

        `settings` are fields of Kueue's Configuration, which muster reads too.
        """


class Muster:
    name = "muster"

    async def prepare(self, client: Client, folder: Path, settings: Json) -> list[Command]:
        await install_musters_crds(client)
        flags = ["--no-leader-elect", "--no-webhook", _config(folder, settings)]
        return [[sys.executable, "-m", "muster", "controller", *flags]]


class Release(Muster):
    """An earlier muster, from git's history, on today's CRDs."""

    name = "release"

    def __init__(self, commit: str) -> None:
        self._commit = commit

    async def prepare(self, client: Client, folder: Path, settings: Json) -> list[Command]:
        await asyncio.to_thread(self._unpack, folder)
        (command,) = await super().prepare(client, folder, settings)
        return [["env", f"PYTHONPATH={folder / 'src'}", *command]]

    def _unpack(self, folder: Path) -> None:
        archive = ["git", "-C", str(Path(__file__).parent.parent), "archive", self._commit, "src"]
        subprocess.run(["tar", "-xC", folder], input=subprocess.check_output(archive), check=True)


class Kueue:
    """Kueue always serves its webhooks, so it needs a port and a certificate."""

    name = "kueue"

    def __init__(self, binary: Path, crds: Path) -> None:
        self._binary, self._crds = binary.absolute(), crds

    async def prepare(self, client: Client, folder: Path, settings: Json) -> list[Command]:
        self._port = Port()
        await _define(client, map(self._with_one_version, _definitions(self._crds)))
        await client.create(NAMESPACES, "", {"metadata": {"name": "kueue-system"}})
        secret = {"metadata": {"name": "kueue-webhook-server-cert"}}
        await client.create(SECRETS, "kueue-system", secret)
        identity = certificates.issue(certificates.authority("ca"), "kueue", hosts=[LOOPBACK])
        (folder / "tls.crt").write_text(identity.certificate)
        (folder / "tls.key").write_text(identity.key)
        # The worker counts of its release manifest. Without this it has one of each.
        workers = {"Job.batch": 5, "Workload.kueue.x-k8s.io": 10}
        workers |= {f"{scope}Queue.kueue.x-k8s.io": 5 for scope in ("Local", "Cluster")}
        own = {
            "apiVersion": "config.kueue.x-k8s.io/v1beta2",
            "kind": "Configuration",
            "namespace": "kueue-system",
            "health": {"healthProbeBindAddress": "0"},
            "metrics": {"bindAddress": "0"},
            "webhook": {"host": LOOPBACK, "port": self._port.number, "certDir": str(folder)},
            "featureGates": {"VisibilityOnDemand": False},
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"qps": -1},  # no throttle
            "integrations": {"frameworks": ["batch/job"]},
            "controller": {"groupKindConcurrency": workers},
        }
        return [[str(self._binary), "--zap-log-level=error", _config(folder, own | settings)]]

    def _with_one_version(self, definition: Json) -> Json:
        """Kueue wants a conversion webhook to patch. With one version it is never called."""
        spec = definition["spec"]
        spec["versions"] = _stored_version(definition)
        webhook = {
            "clientConfig": {"url": f"https://{self._port}/convert"},
            "conversionReviewVersions": ["v1"],
        }
        spec["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        return definition


class Volcano:
    """With the scheduler's own default plugins. Neither program opens a port unless asked to."""

    name = "volcano"

    def __init__(self, scheduler: Path, controller: Path, crds: Path) -> None:
        self._programs, self._crds = (scheduler.absolute(), controller.absolute()), crds

    async def prepare(self, client: Client, folder: Path, settings: Json) -> list[Command]:
        await _define(client, _definitions(self._crds))
        flags = ["--kube-api-qps=100000", "--kube-api-burst=100000", "--leader-elect=false"]
        return [[str(program), *flags] for program in self._programs]


async def install_musters_crds(client: Client) -> None:
    """With one version, as Kueue has here: each one costs the API server a cache to keep up."""
    for name in await install_crds(client):
        versions = _stored_version(await client.get(CRDS, Key("", name), dict))
        await client.patch(CRDS, Key("", name), {"spec": {"versions": versions}})


def _stored_version(definition: Json) -> list[Json]:
    return [version for version in definition["spec"]["versions"] if version["storage"]]


def _config(folder: Path, settings: Json) -> str:
    path = folder / "config.yaml"
    path.write_text(json.dumps(settings))
    return f"--config={path}"


def _definitions(folder: Path) -> list[Json]:
    paths = sorted(folder.glob("*.yaml"))
    return [yaml.load(path.read_bytes(), yaml.CSafeLoader) for path in paths]


async def _define(client: Client, definitions: Iterable[Json]) -> None:
    resources = []
    for definition in definitions:
        await client.create(CRDS, "", definition)
        spec = definition["spec"]
        version = f"{spec['group']}/{spec['versions'][0]['name']}"
        resources.append(Resource(version, spec["names"]["plural"]))
    for resource in resources:
        await _until_served(client, resource)


async def _until_served(client: Client, resource: Resource) -> None:
    for _ in range(100):
        try:
            await client.list(resource, msgspec.Raw)
        except NotFound:
            await asyncio.sleep(0.2)
        else:
            return
    raise KubeError(f"the CRD of {resource} was created, and is not served")
