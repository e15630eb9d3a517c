"""Making pods, and watching what becomes of them on a local cluster."""

import secrets
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import psutil

from muster.kube.client import Client
from muster.kube.errors import NotFound
from muster.kube.resource import CONFIG_MAPS, EVENTS, PODS, Json, Key
from muster.local.node.pod import Pod
from tests.support.waiting import until

FOR_EVER = "echo up; while :; do sleep 0.05; done"


def container(script: str, name: str = "main", **fields: Any) -> Json:
    return {"name": name, "image": "unused", "command": ["sh", "-c", script], **fields}


def manifest(*containers: Json, metadata: Json | None = None, **spec: Any) -> Json:
    return {
        "metadata": {"name": f"pod-{secrets.token_hex(4)}", **(metadata or {})},
        "spec": {"restartPolicy": "Never", "containers": list(containers), **spec},
    }


def model(*containers: Json, **spec: Any) -> Pod:
    meta = {"name": "p", "namespace": "ns", "labels": {"b": "2", "a": 'x"y'}}
    return msgspec.convert(manifest(*containers, metadata=meta, **spec), Pod)


def gpus(number: int) -> Json:
    return {"limits": {"nvidia.com/gpu": str(number)}}


def state(pod: Json) -> Json:
    return pod["status"].get("containerStatuses", [{"state": {}}])[0]["state"]


def conditions(pod: Json) -> dict[str, tuple[str, str | None]]:
    return {c["type"]: (c["status"], c.get("reason")) for c in pod["status"]["conditions"]}


def mentioning(text: object) -> list[psutil.Process]:
    """The live processes that have this in their command line."""
    everyone = psutil.process_iter(["cmdline"])
    return [p for p in everyone if str(text) in " ".join(p.info["cmdline"] or ())]


class Pods:
    """The pods of one namespace."""

    def __init__(self, client: Client, namespace: str = "default") -> None:
        self.client = client
        self.namespace = namespace

    async def create(self, *containers: Json, **spec: Any) -> str:
        body = manifest(*containers, **spec)
        await self.client.create(PODS, self.namespace, body)
        return body["metadata"]["name"]

    async def config_map(self, name: str, **data: str) -> None:
        body = {"metadata": {"name": name}, "data": data}
        await self.client.create(CONFIG_MAPS, self.namespace, body)

    async def get(self, name: str) -> Json | None:
        try:
            return await self.client.get(PODS, Key(self.namespace, name), Json)
        except NotFound:
            return None

    async def until(self, name: str, holds: Callable[[Json], object]) -> Json:
        async def probe() -> Json | None:
            pod = await self.get(name)
            return pod if pod and holds(pod) else None

        return await until(probe)

    async def ended(self, name: str) -> Json:
        return await self.until(name, lambda pod: pod["status"]["phase"] in ("Succeeded", "Failed"))

    async def gone(self, name: str) -> None:
        async def probe() -> bool:
            return await self.get(name) is None

        await until(probe)

    async def delete(self, name: str, grace: int | None = None) -> None:
        await self.client.delete(PODS, Key(self.namespace, name), grace=grace)

    async def log(self, name: str, **query: str) -> list[str]:
        path = PODS.path(self.namespace, name, "log")
        return [line.decode() async for line in self.client.lines(path, query, 30)]

    async def says(self, name: str, line: str, **query: str) -> None:
        async def probe() -> bool:
            return line in await self.log(name, **query)

        await self.until(name, lambda pod: pod["status"]["phase"] != "Pending")
        await until(probe)

    async def output(self, *containers: Json, **spec: Any) -> list[str]:
        """The log of a pod that must succeed."""
        pod = await self.ended(name := await self.create(*containers, **spec))
        assert pod["status"]["phase"] == "Succeeded", (pod["status"], await self.log(name))
        return await self.log(name)

    async def event(self, name: str, reason: str) -> str:
        query = {"fieldSelector": f"involvedObject.name={name},reason={reason}"}
        found = await until(lambda: self.client.list(EVENTS, Json, self.namespace, query))
        return found[0]["message"]


def kubectl(
    programs: Path, home: Path, *arguments: str, stdin: str = ""
) -> subprocess.CompletedProcess[str]:
    options = [f"--kubeconfig={home / 'kubeconfig'}", f"--cache-dir={home.parent / 'kubectl'}"]
    command = [programs / "kubectl", *options, *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)
