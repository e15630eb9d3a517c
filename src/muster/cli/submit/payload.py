"""What is sent with a job, as Secrets, and how its pods get at it. Nothing here does I/O."""

import base64
import secrets
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from muster.api.k8s.meta import Json
from muster.api.upload import PREFIX

WORKDIR, FILES, _PARTS = "/muster/workdir", "/muster/files", "/muster/parts"
STDIN = "stdin"  # the name in `FILES` of the job's standard input
PART = 1_000_000  # a Secret holds 1 MiB
PART_TO_APPLY = 180_000  # `kubectl apply` copies an object into an annotation of at most 256 KiB


class Payload(NamedTuple):
    """The contents of one Upload."""

    name: str
    parts: Sequence[Mapping[str, bytes]] = ()  # the data of each of its Secrets
    is_stored: bool = False  # for an earlier job

    def secret_names(self) -> list[str]:
        return [f"{self.name}-{index}" for index in range(len(self.parts))]

    def secrets(self) -> list[Json]:
        return [
            {
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": name},
                "immutable": True,  # so kubelets need not watch it
                "data": {key: base64.b64encode(value).decode() for key, value in data.items()},
            }
            for name, data in zip(self.secret_names(), self.parts, strict=True)
        ]


class Payloads(NamedTuple):
    """All that is sent with one job."""

    workdir: Payload | None = None
    files: Payload | None = None
    values: Payload | None = None  # of its secret variables
    has_stdin: bool = False

    def all(self) -> tuple[Payload, ...]:
        return tuple(each for each in (self.workdir, self.files, self.values) if each)


def new_name(what: str) -> str:
    return f"{PREFIX}{what}-{secrets.token_hex(6)}"


def holds(name: str) -> str:
    """What the Upload of this name holds: `workdir`, `files` or `secrets`."""
    return name.removeprefix(PREFIX).partition("-")[0]


def of_archive(what: str, archive: bytes, size: int) -> Payload:
    starts = enumerate(range(0, len(archive), size))
    return Payload(new_name(what), [{f"{what}.{n:03}": archive[i : i + size]} for n, i in starts])


def of_values(values: Mapping[str, str]) -> Payload:
    return Payload(new_name("secrets"), [{name: text.encode() for name, text in values.items()}])


def secret_variables(payloads: Payloads) -> list[Json]:
    if not (values := payloads.values):
        return []
    (secret,), (data,) = values.secret_names(), values.parts
    return [{"name": k, "valueFrom": {"secretKeyRef": {"name": secret, "key": k}}} for k in data]


def volumes(payloads: Payloads) -> dict[str, Json]:
    """By the path at which each is mounted."""
    archives = _archives(payloads)
    sources = [{"secret": {"name": n}} for each in archives.values() for n in each.secret_names()]
    unpacked = {path: {"name": holds(each.name), "emptyDir": {}} for path, each in archives.items()}
    parts = {"name": "parts", "projected": {"sources": sources}}
    return {_PARTS: parts, **unpacked} if archives else {}


def launcher(payloads: Payloads) -> list[str]:
    """The words that go before the command. An init container would take longer to start."""
    if not (archives := _archives(payloads)):
        return []
    unpack = " && ".join(
        f"cat {_PARTS}/{holds(each.name)}.* | tar -xzpf - -C {path}"
        for path, each in archives.items()
    )
    failed = shlex.quote("muster: cannot unpack the job's files; the image needs tar and gzip")
    redirection = f" < {FILES}/{STDIN}" if payloads.has_stdin else ""
    script = f'{unpack} || {{ echo {failed} >&2; exit 1; }}; exec "$@"{redirection}'
    return ["sh", "-c", script, "sh"]


def without_launcher(command: list[str]) -> list[str]:
    match command:
        case ["sh", "-c", script, "sh", *own] if script.startswith(f"cat {_PARTS}/"):
            return own
    return command


def _archives(payloads: Payloads) -> dict[str, Payload]:
    both = {WORKDIR: payloads.workdir, FILES: payloads.files}
    return {path: each for path, each in both.items() if each}
