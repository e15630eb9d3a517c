"""Finding what cannot be read in an object's JSON, and keeping the rest."""

from collections.abc import Iterator
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec
from msgspec import Raw

from muster.nesting import MOST_DEPTH, is_too_deep

DECODE_ERRORS = (msgspec.DecodeError, UnicodeError)  # the second is for bytes that are not UTF-8
_STEPS_SHOWN = 8
_Fields = dict[str, Raw]


def too_deep(body: bytes) -> str:
    """A message that names a field which is nested too deeply, or "" if there is none.

    `body` must already be truncated. `managedFields` does not count, since the API server writes it
    and muster never reads it.
    """
    path, value = "", Raw(body)
    for level in range(1, _STEPS_SHOWN + 1):
        deep = (
            (step, inner)
            for step, inner in _children(value)
            if len(inner) > MOST_DEPTH - level and is_too_deep(bytes(inner), MOST_DEPTH - level)
            if step != ".metadata" or path  # only `managedFields` can be deep there
        )
        if not (found := next(deep, None)):
            break
        path, value = path + found[0], found[1]
    return path and f"{path[1:]}... is nested more than {MOST_DEPTH} deep"


def _children(value: Raw) -> Iterator[tuple[str, Raw]]:
    match _decoded(value, _Fields | list[Raw]):
        case dict(fields):
            yield from ((f".{name[:63]}", inner) for name, inner in fields.items())
        case list(items):
            yield from ((f"[{index}]", inner) for index, inner in enumerate(items))


def readable_part(value: Raw, kind: Any) -> Raw | None:
    """The value without the smallest parts that keep it from decoding as a `kind`.

    None if no part of it can be decoded.
    """
    if _fits(value, kind):
        return value
    bare, rest = _bare(kind), None
    if get_origin(bare) is tuple and (items := _decoded(value, list[Raw])):
        parts = (readable_part(item, get_args(bare)[0]) for item in items)
        rest = msgspec.json.encode([part for part in parts if part is not None])
    elif fields := _decoded(value, _Fields):
        known = ((name, inner, _kind_of(bare, name)) for name, inner in fields.items())
        named = (
            (name, readable_part(inner, field_kind))
            for name, inner, field_kind in known
            if field_kind
        )
        rest = msgspec.json.encode({name: part for name, part in named if part is not None})
    return Raw(rest) if rest and _fits(Raw(rest), kind) else None


def _kind_of(container: Any, name: str) -> Any:
    if get_origin(container) is dict:
        return get_args(container)[1]
    return _fields_of(container).get(name)


@cache
def _fields_of(kind: Any) -> dict[str, Any]:
    is_struct = isinstance(kind, type) and issubclass(kind, msgspec.Struct)
    return {f.encode_name: f.type for f in msgspec.structs.fields(kind)} if is_struct else {}


def _bare(kind: Any) -> Any:
    """The type without `Annotated` and `| None`."""
    if get_origin(kind) in (Annotated, Union, UnionType):
        return _bare(next(each for each in get_args(kind) if each is not NoneType))
    return kind


def _fits(value: Raw, kind: Any) -> bool:
    try:
        msgspec.json.decode(value, type=kind)
    except DECODE_ERRORS:
        return False
    return True


def _decoded(value: Raw, kind: Any) -> Any:
    try:
        return msgspec.json.decode(value, type=kind)
    except DECODE_ERRORS:
        return None
