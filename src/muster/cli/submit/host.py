"""What a command needs from the user's machine, to run on the local cluster as in a shell."""

import contextlib
import itertools
import os
import random
import shutil
import socket
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from muster import keys
from muster.cli.connection import is_local
from muster.cli.errors import CommandError
from muster.cli.objects import objects
from muster.cli.submit.compose import TORCH_PORT, Host
from muster.cli.submit.manifest import Item
from muster.cli.submit.report import Report
from muster.integrations.interface import GenericJob
from muster.integrations.kubeflow.pytorch import PyTorchJob
from muster.kube.client import Client
from muster.kube.errors import Conflict
from muster.kube.resource import CLAIMS
from muster.local import cluster

PORTS = range(10_000, 32_768)  # below those that Linux gives to outgoing connections


def describe(program: str, port: int) -> Host:
    try:
        return Host(str(Path.cwd()), _search_path(program), port)
    except FileNotFoundError:
        raise CommandError("the current folder has been deleted; change to another") from None


async def ports(client: Client) -> Iterator[int]:
    """One for each new job of a command. Only the local cluster's pods share their ports."""
    if not is_local(client.access):
        return itertools.repeat(TORCH_PORT)
    # A job that still waits has not bound its port, and only its annotation shows the claim.
    unfinished = [job for job in await objects(client, PyTorchJob) if not job.progress().outcome]
    return free_ports({job.metadata.annotations.get(keys.PORT, "") for job in unfinished})


def with_port(item: Item, port: int | str) -> Item:
    return item.merged({"metadata": {"annotations": {keys.PORT: str(port)}}})


async def provide_claims(client: Client, names: Iterable[str], report: Report) -> None:
    """Whoever tries the local cluster may have no kubectl to create a claim with."""
    namespace = client.access.namespace
    spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Ti"}}}
    for name in names:
        with contextlib.suppress(Conflict):
            await client.create(CLAIMS, namespace, {"metadata": {"name": name}, "spec": spec})
            folder = cluster.volumes() / namespace / name
            report.say(f"created the volume claim {name}, which is the folder {folder}")


async def with_own_ports(client: Client, items: Sequence[Item]) -> list[Item]:
    """Give a free port to each job whose ranks would otherwise connect to another job's."""
    claimed: dict[type[GenericJob], set[str]] = {}  # empty text stands for the kind's usual port
    changed = []
    for item in items:
        if (kind := item.job_kind) and hasattr(kind, "PORT"):
            if kind not in claimed:
                jobs = (job for job in await objects(client, kind) if not job.progress().outcome)
                claimed[kind] = {job.metadata.annotations.get(keys.PORT, "") for job in jobs}
            port = (item.body["metadata"].get("annotations") or {}).get(keys.PORT) or ""
            if not port and "" in claimed[kind]:
                port = str(next(free_ports(claimed[kind])))
                item = with_port(item, port)
            claimed[kind].add(port)
        changed.append(item)
    return changed


def free_ports(claimed: Collection[str], ports: range = PORTS) -> Iterator[int]:
    for port in random.SystemRandom().sample(ports, len(ports)):
        if str(port) not in claimed and _can_bind(port):
            yield port
    raise CommandError(f"no port from {ports[0]} to {ports[-1]} is free; cancel some jobs")


def _can_bind(port: int) -> bool:
    with contextlib.suppress(OSError), socket.socket() as probe:
        probe.bind(("127.0.0.1", port))
        return True
    return False


def _search_path(program: str) -> str:
    """The user's PATH, plus muster's own `bin` if only that has the program, as with `python`."""
    path, ours = os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)
    if shutil.which(program, path=path) or not shutil.which(program, path=ours):
        return path
    return f"{path}{os.pathsep}{ours}"
