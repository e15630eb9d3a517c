"""The names of the jobs that `muster run` and `muster rerun` make. They go into host names."""

import random
import re
from collections.abc import Iterable

import msgspec

from muster.api.k8s.meta import Json
from muster.cli.errors import CommandError
from muster.integrations.kubeflow.spec import LONGEST_NAME as LONGEST_HOST_NAME
from muster.view.names import with_letter_first

LONGEST_NAME = 51  # so that a host name has room for `-worker-9999`
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # no vowels, so that it spells no word


def new_suffix() -> str:
    """A program that submits jobs may have seeded the usual generator."""
    return "".join(random.SystemRandom().choices(_SUFFIX_LETTERS, k=5))


def slug(text: str) -> str:
    words = re.sub("[^a-z0-9]+", "-", text.lower())
    return with_letter_first(re.sub(r"^(\d*-)+", "", words))[:40].rstrip("-") or "job"


def successor(name: str) -> str:
    stem = re.sub(f"-[{_SUFFIX_LETTERS}]{{5}}$", "", name)
    return f"{slug(stem)}-{new_suffix()}"


def checked(typed: str) -> str:
    name = with_letter_first(typed)
    if len(name) > LONGEST_NAME or not re.fullmatch("[a-z]([-a-z0-9]*[a-z0-9])?", name):
        raise CommandError(
            f"--name is {typed!r}; write up to {LONGEST_NAME} lower-case letters, digits and"
            f" hyphens, such as {slug(typed)!r}"
        )
    return name


def check_length(name: str, nodes: int) -> None:
    if (excess := len(f"{name}-worker-{nodes - 1}") - LONGEST_HOST_NAME) > 0:
        raise CommandError(f"{name} is too long for a host name; shorten --name by {excess}")


def renamed(body: Json, name: str, roles: Iterable[str] = ("worker",)) -> Json:
    """Wherever its spec names one of its pods, as for a rendezvous, it gets the new name too."""
    old, spec = re.escape(body["metadata"]["name"]), msgspec.json.encode(body["spec"]).decode()
    pods = rf"(?<![\w-]){old}(?=-({'|'.join(map(re.escape, roles))})-\d+\b)"
    spec = re.sub(pods, name, spec)
    return body | {"metadata": body["metadata"] | {"name": name}, "spec": msgspec.json.decode(spec)}
