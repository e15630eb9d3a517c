"""Reading a task's docker arguments. Only those that cannot grant a privilege take effect."""

import re
import shlex

from msgspec import Struct

from muster.api.errors import BadField

LONGEST = 64 * 1024
TOO_LONG = f"its docker arguments are over {LONGEST // 1024} KiB; shorten them"
_SUPPORTED = {
    "-e": "env",
    "--env": "env",
    "--shm-size": "shm",
    "-w": "folder",
    "--workdir": "folder",
}
_FLAG = re.compile(r"(--[a-zA-Z][-a-zA-Z0-9]*)(?:=(.*))?|(-[a-zA-Z])=?(.+)?", re.S)
# These variables would redirect the pod's credentials, or hand it GPUs that it is not charged for.
_RESERVED = re.compile(
    r"(CLEARML|TRAINS)_(API_.*|(WEB|FILES)_HOST|AUTH_TOKEN|CONFIG_FILE|WORKER_ID)"
    r"|NVIDIA_VISIBLE_DEVICES|MUSTER_.*"
)


class DockerOptions(Struct):
    env: dict[str, str] = {}
    shm_bytes: int | None = None
    folder: str | None = None
    ignored: list[str] = []  # without their values, which may be secrets


def read_arguments(text: str) -> DockerOptions:
    if len(text) > LONGEST:
        raise BadField(TOO_LONG)
    try:
        words = iter(shlex.split(text))
    except ValueError as error:
        raise BadField(
            f"its docker arguments cannot be split ({error}); correct their quotes"
        ) from None
    options = DockerOptions()
    for word in words:
        if match := _FLAG.fullmatch(word):
            flag, attached = (match[1], match[2]) if match[1] else (match[3], match[4])
            if flag in _SUPPORTED:
                _apply(options, flag, next(words, "") if attached is None else attached)
            else:
                options.ignored.append(flag)
    return options


def _apply(options: DockerOptions, flag: str, value: str) -> None:
    name, equals, content = value.partition("=")
    plain_name = re.fullmatch(r"[A-Za-z_][\w.-]*", name, re.A)
    size = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)(?:([kmgt])i?)?b?", value.lower())
    match _SUPPORTED[flag]:
        case "env" if plain_name and equals and not _RESERVED.fullmatch(name):
            options.env[name] = content
        case "env" if plain_name and equals:
            options.ignored.append(f"{flag} {name}")
        case "shm" if size:
            options.shm_bytes = int(float(size[1]) * 1024 ** " kmgt".index(size[2] or " "))
        case "folder" if value.startswith("/"):
            options.folder = value
        case _:
            options.ignored.append(flag)
