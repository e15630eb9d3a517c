"""Finding the fields that muster accepts and does not act on, which are those its models lack."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice

import msgspec
from msgspec import inspect as shapes

from muster import nesting
from muster.api.errors import abridged
from muster.api.k8s.conditions import Conditions
from muster.api.k8s.crd import RUN_BY
from muster.api.k8s.malformed import DECODE_ERRORS
from muster.api.k8s.memo import per_text
from muster.api.k8s.meta import READER_FIELDS, ObjectT, reader
from muster.api.k8s.pod import Template

MOST_NAMED = 200
_LONGEST_NAME = 100  # characters; a name is repeated in the path of every field below it
_shape_of = cache(shapes.type_info)
_decode_parts = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_STANDARD = ("apiVersion", "kind", "metadata", "status", RUN_BY)


def noting_reader(
    model: type[ObjectT], when: Callable[[ObjectT], bool] = lambda _: True
) -> Callable[[bytes], ObjectT]:
    """Like `reader`, but also sets `ignored` on each object for which `when` is true."""
    read = reader(model)

    def read_and_note(body: bytes) -> ObjectT:
        stored = read(body)
        if when(stored):
            body = nesting.truncate(body) if stored.unreadable else body
            with contextlib.suppress(*DECODE_ERRORS):  # such as a number that no float holds
                parts = nesting.decode(_decode_parts, body)
                own = {name: part for name, part in parts.items() if name not in _STANDARD}
                stored.ignored = _unknown_in_json(msgspec.json.encode(own), model)
        return stored

    return read_and_note


@per_text  # most updates change only the status, so this is usually cached
def _unknown_in_json(fields: bytes, model: type) -> tuple[str, ...]:
    return tuple(unknown_fields(model, msgspec.json.decode(fields)))


def unknown_fields(model: type, value: object) -> list[str]:
    """The paths in a decoded JSON value that the model has no field for."""
    return list(islice(_unknown(_shape_of(model), value, ""), MOST_NAMED))


def in_template(role: str, refusal: str) -> list[str]:
    """The unknown fields that the API server named when it refused a pod of this role."""
    found = re.findall(r'unknown field "([^"]+)"', refusal)
    return [f"{field} in the template of {role}" for field in found]


def note_ignored(conditions: Conditions, fields: Sequence[str]) -> None:
    if fields:
        conditions.set("FieldsIgnored", True, "NotSupported", warning(fields))
    else:
        conditions.remove("FieldsIgnored")


def warning(fields: Sequence[str]) -> str:
    named = ", ".join(fields[:10])[:800]
    return f"muster does not act on {named}; check the spelling, or remove it"


def _unknown(shape: shapes.Type, value: object, path: str) -> Iterator[str]:
    match shape, value:
        case shapes.Metadata(type=inner), _:
            yield from _unknown(inner, value, path)
        case shapes.UnionType(types=choices), _:
            for choice in choices:
                yield from _unknown(choice, value, path)
        case shapes.VarTupleType(item_type=inner), list(items):
            for index, item in enumerate(items):
                yield from _unknown(inner, item, f"{path}[{index}]")
        case shapes.DictType(value_type=inner), dict(entries):
            for name, entry in entries.items():
                yield from _unknown(inner, entry, _below(path, name))
        # Kubernetes acts on every field of a pod template, even those that muster does not read.
        case shapes.StructType(cls=model), dict(entries) if model is Template:
            yield from (_below(path, name) for name in entries if name not in ("metadata", "spec"))
        case shapes.StructType(fields=fields), dict(entries):
            known = {f.encode_name: f.type for f in fields if f.encode_name not in READER_FIELDS}
            for name, entry in entries.items():
                here = _below(path, name)
                yield from _unknown(known[name], entry, here) if name in known else [here]


def _below(path: str, name: str) -> str:
    name = abridged(name, _LONGEST_NAME)
    return f"{path}.{name}" if path else name
