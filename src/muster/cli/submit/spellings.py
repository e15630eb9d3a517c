"""Reading an option's value as people type it, be they used to Kubernetes, Slurm or Docker."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from muster.api.k8s import quantity
from muster.api.k8s.duration import parse_duration
from muster.api.kueue.constants import INT32_MAX
from muster.cli.errors import CommandError
from muster.core.model.resources import ONE

OBJECT_NAME = r"[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?"
_RESERVED_PATHS = ("/", "/dev/shm", "/muster", "/muster/workdir")


class Gpus(NamedTuple):
    each: int
    flavor: str = ""


class Mount(NamedTuple):
    claim: str
    path: str
    read_only: bool


def read_gpus(text: str) -> Gpus:
    if not (found := re.fullmatch(f"(?:({OBJECT_NAME}):)?([0-9]{{1,4}})", text.strip().lower())):
        raise CommandError(
            f"--gpus is {text!r}; write how many GPUs each process needs, such as 1, or a flavor"
            " and how many, such as h100:8"
        )
    return Gpus(int(found[2]), found[1] or "") if int(found[2]) else Gpus(0)


def read_memory(text: str) -> str:
    """As a Kubernetes quantity. `512m` is in megabytes here, since nobody means half a byte."""
    spelled = quantity.meant_size(text) or text.strip()
    if 0 < quantity.parse(spelled, "--memory") < 10**6 * ONE:
        raise CommandError(f"--memory is {text!r}, which is under 1 MB; write 512Mi or 4Gi")
    return spelled


def read_time(text: str) -> int:
    """In seconds. Slurm's `30` and `2:30` are refused, as people disagree on their units."""
    if "-" in text or text.count(":") == 2:
        seconds = slurm_seconds(text)
    else:
        seconds = None if ":" in text else round(parse_duration(text, "--time"))
    if seconds is None:
        raise CommandError(f"--time is {text!r}; write 2h30m, 02:30:00 or 1-12:00:00")
    if not 1 <= seconds <= INT32_MAX:
        raise CommandError(f"--time is {text!r}; write at least 1s, or leave it out for no limit")
    return seconds


def slurm_seconds(text: str) -> int | None:
    """Of `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`. None for anything else."""
    if not (found := re.fullmatch(r"(?:(\d{1,9})-)?(\d{1,9}(?::\d{1,9}){0,2})", text.strip())):
        return None
    parts = [int(part) for part in found[2].split(":")]
    units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
    return int(found[1] or 0) * 86400 + sum(n * unit for n, unit in zip(parts, units, strict=False))


def read_mounts(texts: list[str]) -> list[Mount]:
    mounts: dict[str, Mount] = {}
    for text in texts:
        if not (found := re.fullmatch(f"({OBJECT_NAME}):(/[^:\ud800-\udfff]*)(:r[ow])?", text)):
            raise CommandError(
                f"--volume is {text!r}; write the name of a PersistentVolumeClaim and an absolute"
                " path, such as data:/data or data:/data:ro. To send a folder, use --workdir."
            )
        path = str(PurePosixPath(found[2]))
        if path in mounts or path in _RESERVED_PATHS:
            raise CommandError(f"--volume is {text!r}, and {path} is taken; choose another path")
        mounts[path] = Mount(found[1], path, found[3] == ":ro")
    return list(mounts.values())
