"""The job that `muster run -- COMMAND` submits.

It is a PyTorchJob, whatever the command. Muster creates that kind's pods itself, so it can tell a
lost machine from a failed program. It has only Workers, so it succeeds only if every rank does.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from muster import keys
from muster.api.k8s import quantity
from muster.api.k8s.meta import Json
from muster.cli.errors import CommandError
from muster.cli.submit import naming, payload, spellings
from muster.cli.submit.flags import Flags
from muster.cli.submit.payload import Payloads
from muster.core.model.gpus import GPU
from muster.integrations.kubeflow.pods import REPLICA_INDEX
from muster.integrations.kubeflow.pytorch import PyTorchJob

TORCH_PORT = 29500
MOST_NODES = 10_000


class Host(NamedTuple):
    """The user's own machine, on which the local cluster runs a command."""

    folder: str
    path: str
    port: int


class Plan(NamedTuple):
    name: str
    command: Sequence[str]
    nodes: int
    gpus: spellings.Gpus
    requests: dict[str, str]
    image: str | None
    seconds: int | None
    interactive: bool
    priority: str | None
    mounts: Sequence[spellings.Mount]
    within: Mapping[str, str] = {}  # the annotation that names a level, if any
    env: Mapping[str, str] = {}
    payloads: Payloads = Payloads()


def plan(command: Sequence[str], flags: Flags, suffix: str, title: str = "") -> Plan:
    """Check all that can be checked without a cluster. `suffix` makes names unique."""
    if not 1 <= (nodes := 1 if flags.nodes is None else flags.nodes) <= MOST_NODES:
        raise CommandError(f"--nodes is {nodes}; write a number from 1 to {MOST_NODES}")
    if not command[0]:
        raise CommandError("the command's first word is empty; name a program after --")
    words = (*command, flags.image or "", flags.priority or "")
    if odd := next((word for word in words if re.search("[\ud800-\udfff]", word)), None):
        raise CommandError(
            f"the word {odd!r} is not UTF-8, as Kubernetes needs; put it in a script"
        )
    made_up = f"{naming.slug(title or stem(command))}-{suffix}"
    return Plan(
        made_up if flags.name is None else naming.checked(flags.name),
        command,
        nodes,
        spellings.read_gpus("0" if flags.gpus is None else flags.gpus),
        _requests(flags),
        flags.image,
        None if flags.time is None else spellings.read_time(flags.time),
        flags.interactive,
        flags.priority,
        spellings.read_mounts(flags.volume or []),
        _within(flags),
    )


def stem(command: Sequence[str]) -> str:
    """A job is named after its script if it has one, and else after its program."""
    script = next((word for word in command if re.fullmatch(r"\S+\.(py|sh|R|jl)", word)), None)
    return PurePosixPath(script or command[0]).stem


def _within(flags: Flags) -> dict[str, str]:
    given = {keys.WITHIN: flags.within, keys.PREFER_WITHIN: flags.prefer_within}
    words = {key: word.strip() for key, word in given.items() if word is not None}
    if len(words) > 1:
        raise CommandError("--within requires what --prefer-within prefers; leave one out")
    if not all(word and word.isprintable() for word in words.values()):
        raise CommandError("--within and --prefer-within take a level; name one, such as rack")
    return words


def _requests(flags: Flags) -> dict[str, str]:
    asked = {"cpu": "1" if flags.cpu is None else flags.cpu.strip()}
    if flags.memory is not None:
        asked["memory"] = spellings.read_memory(flags.memory)
    return {name: text for name, text in asked.items() if quantity.parse(text, f"--{name}")}


def job(plan: Plan, host: Host | None) -> Json:
    if not (plan.image or host):
        raise CommandError(
            "this cluster runs containers, so --image must name one that has the command, such as"
            " --image python:3.12. To run it on this machine instead, use --local."
        )
    annotations = {
        keys.PORT: str(host.port if host else TORCH_PORT),
        keys.PRIORITY: plan.priority,
        **plan.within,
        keys.UPLOADS: ",".join(each.name for each in plan.payloads.all()),
    }
    template: Json = {"spec": _pod(plan, host)}
    if plan.gpus.flavor:
        template["metadata"] = {"annotations": {keys.GPU_FLAVOR: plan.gpus.flavor}}
    ranks = {"replicas": plan.nodes, "restartPolicy": "Never", "template": template}
    return {
        "apiVersion": PyTorchJob.API_VERSION,
        "kind": PyTorchJob.KIND,
        "metadata": {"name": plan.name, "annotations": {k: v for k, v in annotations.items() if v}},
        "spec": {
            "pytorchReplicaSpecs": {"Worker": ranks},
            "nprocPerNode": str(max(plan.gpus.each, 1)),
            "runPolicy": {"activeDeadlineSeconds": plan.seconds} if plan.seconds else {},
        },
    }


def _pod(plan: Plan, host: Host | None) -> Json:
    # A container's own 64 MB of shared memory is too little for NCCL and for data loaders.
    own = {"/dev/shm": {"name": "shm", "emptyDir": {"medium": "Memory"}}}
    own |= payload.volumes(plan.payloads)
    # A kubelet cannot mount one claim as two volumes.
    claims = {m.claim: f"claim-{index}" for index, m in enumerate(plan.mounts)}
    folder = payload.WORKDIR if plan.payloads.workdir else host and host.folder
    container = {
        "name": PyTorchJob.CONTAINER,
        "image": plan.image or "local",
        "command": [_literal(word) for word in (*payload.launcher(plan.payloads), *plan.command)],
        "env": _environment(plan, host),
        "resources": {
            "requests": plan.requests,
            "limits": {GPU: plan.gpus.each} if plan.gpus.each else {},
        },
        "volumeMounts": [
            *({"name": volume["name"], "mountPath": path} for path, volume in own.items()),
            *(
                {"name": claims[each.claim], "mountPath": each.path, "readOnly": each.read_only}
                for each in plan.mounts
            ),
        ],
        **({"workingDir": folder} if folder else {}),
        **({"stdin": True, "stdinOnce": True} if plan.interactive else {}),
    }
    claimed = [{"name": n, "persistentVolumeClaim": {"claimName": c}} for c, n in claims.items()]
    return {"containers": [container], "volumes": [*own.values(), *claimed]}


def _environment(plan: Plan, host: Host | None) -> list[Json]:
    """With the rendezvous variables, which a PyTorchJob sets only if it has a Master."""
    first = "127.0.0.1" if host or plan.nodes == 1 else f"{plan.name}-worker-0"
    values = {
        **dict.fromkeys(("MASTER_ADDR", "PET_MASTER_ADDR"), first),
        "WORLD_SIZE": plan.nodes,
        # These say that a launcher has started all the processes, so Lightning starts no more. That
        # is certain only with one GPU: with several, or none, the program may want one per device.
        **({"LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1} if plan.gpus.each == 1 else {}),
        **({"PATH": host.path} if host else {}),
        **plan.env,
    }
    rank = {"fieldRef": {"fieldPath": f"metadata.labels['{REPLICA_INDEX}']"}}
    variables: list[Json] = [
        *({"name": name, "valueFrom": rank} for name in ("RANK", "NODE_RANK", "PET_NODE_RANK")),
        *({"name": name, "value": _literal(str(value))} for name, value in values.items()),
        *payload.secret_variables(plan.payloads),
    ]
    return list({each["name"]: each for each in variables}.values())


def _literal(text: str) -> str:
    """Escape `$`, since Kubernetes expands `$(NAME)` and turns `$$` into `$`."""
    return text.replace("$", "$$")
