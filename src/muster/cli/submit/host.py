"""What a command needs from the user's machine, to run on the local cluster as in a shell."""

import contextlib
import os
import random
import shutil
import socket
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from muster import keys
from muster.cli.errors import CommandError
from muster.cli.lookup import objects
from muster.cli.submit.compose import Host
from muster.cli.submit.manifest import Item
from muster.integrations.kubeflow.job import TrainingJob
from muster.integrations.kubeflow.pytorch import PyTorchJob
from muster.kube.client import Client

PORTS = range(10_000, 32_768)  # below those that Linux gives to outgoing connections


async def describe(client: Client, program: str) -> Host:
    # A job that still waits has not bound its port, and only its annotation shows the claim.
    unfinished = [job for job in await objects(client, PyTorchJob) if not job.progress().outcome]
    port = free_port({job.metadata.annotations.get(keys.PORT, "") for job in unfinished})
    try:
        return Host(str(Path.cwd()), _search_path(program), port)
    except FileNotFoundError:
        raise CommandError("the current folder has been deleted; change to another") from None


async def with_own_ports(client: Client, items: Sequence[Item]) -> list[Item]:
    """Give a free port to each job whose ranks would otherwise connect to another job's."""
    claimed: dict[type[TrainingJob], set[str]] = {}  # empty text stands for the kind's usual port
    changed = []
    for item in items:
        if (kind := item.job_kind) and issubclass(kind, TrainingJob) and hasattr(kind, "PORT"):
            if kind not in claimed:
                jobs = (job for job in await objects(client, kind) if not job.progress().outcome)
                claimed[kind] = {job.metadata.annotations.get(keys.PORT, "") for job in jobs}
            port = (item.body["metadata"].get("annotations") or {}).get(keys.PORT) or ""
            if not port and "" in claimed[kind]:
                port = str(free_port(claimed[kind]))
                item = item.merged({"metadata": {"annotations": {keys.PORT: port}}})
            claimed[kind].add(port)
        changed.append(item)
    return changed


def free_port(claimed: Collection[str], ports: range = PORTS) -> int:
    for port in random.sample(ports, len(ports)):
        if str(port) not in claimed:
            with contextlib.suppress(OSError), socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
                return port
    raise CommandError(f"no port from {ports[0]} to {ports[-1]} is free; cancel some jobs")


def _search_path(program: str) -> str:
    """The user's PATH, plus muster's own `bin` if only that has the program, as with `python`."""
    path, ours = os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)
    if shutil.which(program, path=path) or not shutil.which(program, path=ours):
        return path
    return f"{path}{os.pathsep}{ours}"
