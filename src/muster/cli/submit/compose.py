"""The job that `muster run -- COMMAND` submits.

It is a PyTorchJob, whatever the command. Muster creates that kind's pods itself, so it can tell a
lost machine from a failed program. It has only Workers, so it succeeds only if every rank does.
"""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from muster import keys
from muster.api.k8s import quantity
from muster.api.k8s.duration import parse_duration
from muster.api.k8s.meta import Json
from muster.api.kueue import constants as kueue
from muster.cli.errors import CommandError
from muster.cli.submit.flags import Flags
from muster.core.model.gpus import GPU
from muster.core.model.resources import ONE
from muster.integrations.kubeflow.pods import REPLICA_INDEX
from muster.integrations.kubeflow.pytorch import PyTorchJob

TORCH_PORT = 29500
MOST_NODES = 10_000
LONGEST_NAME = 51  # so that a host name has room for `-worker-9999`


class Host(NamedTuple):
    """The user's own machine, on which the local cluster runs a command."""

    folder: str
    path: str
    port: int


class Plan(NamedTuple):
    name: str
    command: Sequence[str]
    nodes: int
    gpus: int
    requests: dict[str, str]
    image: str | None
    seconds: int | None
    interactive: bool


def plan(command: Sequence[str], flags: Flags, suffix: str) -> Plan:
    """Check all that can be checked without a cluster. `suffix` makes names unique."""
    nodes, gpus = 1 if flags.nodes is None else flags.nodes, _gpus(flags.gpus or "0")
    if not 1 <= nodes <= MOST_NODES:
        raise CommandError(f"--nodes is {nodes}; write a number from 1 to {MOST_NODES}")
    seconds = None if flags.time is None else round(parse_duration(flags.time, "--time"))
    if seconds is not None and not 1 <= seconds <= kueue.INT32_MAX:
        raise CommandError(
            f"--time is {flags.time!r}; write at least 1s, or leave it out for no limit"
        )
    if not command[0]:
        raise CommandError("the command's first word is empty; name a program after --")
    if odd := next((word for word in command if re.search("[\ud800-\udfff]", word)), None):
        raise CommandError(
            f"the word {odd!r} is not UTF-8, as Kubernetes needs; put it in a script"
        )
    name = f"{_stem(command)}-{suffix}" if flags.name is None else _checked_name(flags.name)
    return Plan(
        name, command, nodes, gpus, _requests(flags), flags.image, seconds, flags.interactive
    )


def _gpus(text: str) -> int:
    if not re.fullmatch("[0-9]{1,4}", text):
        raise CommandError(f"--gpus is {text!r}; write how many GPUs each process needs, such as 1")
    return int(text)


def _stem(command: Sequence[str]) -> str:
    """A job is named after its script if it has one, and else after its program."""
    script = next((word for word in command if re.fullmatch(r"\S+\.(py|sh|R|jl)", word)), None)
    return _slug(PurePosixPath(script or command[0]).stem)


def _slug(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower()).lstrip("0123456789-")[:40].rstrip("-") or "job"


def _checked_name(name: str) -> str:
    if len(name) > LONGEST_NAME or not re.fullmatch("[a-z]([-a-z0-9]*[a-z0-9])?", name):
        raise CommandError(
            f"--name is {name!r}; write up to {LONGEST_NAME} lower-case letters, digits and"
            f" hyphens, starting with a letter, such as {_slug(name)!r}"
        )
    return name


def _requests(flags: Flags) -> dict[str, str]:
    asked = {"cpu": "1" if flags.cpu is None else flags.cpu, "memory": flags.memory}
    given = {name: text.strip() for name, text in asked.items() if text is not None}
    amounts = {name: quantity.parse(text, f"--{name}") for name, text in given.items()}
    if 0 < amounts.get("memory", 0) < 10**6 * ONE:
        raise CommandError(f"--memory is {flags.memory!r}, which is under 1 MB; write 512Mi or 4Gi")
    return {name: text for name, text in given.items() if amounts[name]}


def job(plan: Plan, host: Host | None) -> Json:
    if not (plan.image or host):
        raise CommandError(
            "this cluster runs containers, so --image must name one that has the command, such as"
            " --image python:3.12. To run it on this machine instead, use --local."
        )
    port = host.port if host else TORCH_PORT
    container = {
        "name": PyTorchJob.CONTAINER,
        "image": plan.image or "local",
        "command": [_literal(word) for word in plan.command],
        "env": _environment(plan, host),
        "resources": {"requests": plan.requests, "limits": {GPU: plan.gpus} if plan.gpus else {}},
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
        **({"workingDir": host.folder} if host else {}),
        **({"stdin": True, "stdinOnce": True} if plan.interactive else {}),
    }
    pod = {
        "containers": [container],
        # A container's own 64 MB of shared memory is too little for NCCL and for data loaders.
        "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}],
    }
    ranks = {"replicas": plan.nodes, "restartPolicy": "Never", "template": {"spec": pod}}
    return {
        "apiVersion": PyTorchJob.API_VERSION,
        "kind": PyTorchJob.KIND,
        "metadata": {"name": plan.name, "annotations": {keys.PORT: str(port)}},
        "spec": {
            "pytorchReplicaSpecs": {"Worker": ranks},
            "nprocPerNode": str(max(plan.gpus, 1)),
            "runPolicy": {"activeDeadlineSeconds": plan.seconds} if plan.seconds else {},
        },
    }


def _environment(plan: Plan, host: Host | None) -> list[Json]:
    """The rendezvous variables, which a PyTorchJob sets only if it has a Master."""
    first = "127.0.0.1" if host or plan.nodes == 1 else f"{plan.name}-worker-0"
    values = {
        **dict.fromkeys(("MASTER_ADDR", "PET_MASTER_ADDR"), first),
        "WORLD_SIZE": plan.nodes,
        # These say that a launcher has started all the processes, so Lightning starts no more. That
        # is certain only with one GPU: with several, or none, the program may want one per device.
        **({"LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1} if plan.gpus == 1 else {}),
        **({"PATH": host.path} if host else {}),
    }
    rank = {"fieldRef": {"fieldPath": f"metadata.labels['{REPLICA_INDEX}']"}}
    return [
        *({"name": name, "valueFrom": rank} for name in ("RANK", "NODE_RANK", "PET_NODE_RANK")),
        *({"name": name, "value": _literal(str(value))} for name, value in values.items()),
    ]


def _literal(text: str) -> str:
    """Escape `$`, since Kubernetes expands `$(NAME)` and turns `$$` into `$`."""
    return text.replace("$", "$$")
