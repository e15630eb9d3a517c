"""The slips that people make in a pod's `resources`, each with what was probably meant."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import msgspec

from muster.api.k8s import quantity
from muster.api.k8s.malformed import DECODE_ERRORS
from muster.api.k8s.memo import per_text
from muster.api.k8s.meta import Json
from muster.api.k8s.pod import Template
from muster.api.podspec.builder import ALL
from muster.core.model.gpus import GPU
from muster.core.model.resources import ONE

_GPU_WORDS = ("gpu", "gpus", "GPU", "GPUs")
_MOST = 4
_SIZES = ("memory", "ephemeral-storage")


class Slips(NamedTuple):
    errors: tuple[str, ...]
    doubts: tuple[str, ...]  # valid, and yet hardly meant


def slips_in(template: Template) -> Slips:
    return _in_text(bytes(template.spec))


def slips_in_spec(spec: Json) -> Slips:
    """The spec may be malformed in any way."""
    return Slips(tuple(islice(_errors(spec), _MOST)), tuple(islice(_doubts(spec), _MOST)))


@per_text
def _in_text(spec: bytes) -> Slips:
    try:
        return slips_in_spec(msgspec.json.decode(spec, type=Json))
    except DECODE_ERRORS:
        return Slips((), ())  # reading it as a pod says what is wrong


def _errors(spec: Json) -> Iterator[str]:
    for subject, path, name, value in _entries(spec):
        if name in _GPU_WORDS or (name == GPU and path in ("", "resources.")):
            remedy = f"write `{GPU}: {str(value)[:9]}` under resources.limits"
            yield f"{subject}: Kubernetes knows no {path}{name}; {remedy}"
        elif name in _SIZES and not quantity.is_valid(value) and quantity.meant_size(str(value)):
            yield f"{subject}: {path}{name} is {value!r}; write {quantity.meant_size(str(value))}"


def _doubts(spec: Json) -> Iterator[str]:
    for subject, path, name, value in _entries(spec):
        amount = (
            quantity.parse(str(value), name) if name in _SIZES and quantity.is_valid(value) else 0
        )
        if 0 < amount < 10**6 * ONE:
            meant = quantity.meant_size(str(value)) or "a size with a unit, such as 512Mi"
            yield (
                f"{subject}: {path}{name} is {str(value)[:40]}, which means {amount / ONE:g}"
                f" bytes; you probably want {meant}"
            )


def _entries(spec: Json) -> Iterator[tuple[str, str, str, object]]:
    """Each field of each container, of its resources, and of their requests and limits."""
    lists = (spec[kind] for kind in ALL if isinstance(spec.get(kind), list))
    for container in (each for listed in lists for each in listed if isinstance(each, dict)):
        subject, resources = (
            f"container {str(container.get('name'))[:63]}",
            _inner(container, "resources"),
        )
        places = {"": container, "resources.": resources}
        places |= {f"resources.{part}.": _inner(resources, part) for part in ("requests", "limits")}
        for path, fields in places.items():
            yield from ((subject, path, name, value) for name, value in fields.items())


def _inner(fields: Json, name: str) -> Json:
    return value if isinstance(value := fields.get(name), dict) else {}
