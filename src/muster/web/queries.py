"""Reading a request's parameters, which come from an address that anybody may have edited."""

from collections.abc import Mapping
from typing import Annotated, Generic, TypeVar

import msgspec
from msgspec import Meta, Struct

T = TypeVar("T")
Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][-\w.]*\Z", max_length=253)]


class Answer(Struct, Generic[T], frozen=True):
    value: T | None
    ignored: tuple[str, ...] = ()  # the parameters that were not valid
    problem: str | None = None  # why there is no value


def read_query(
    given: Mapping[str, str], into: type[T], required: tuple[str, ...] = ()
) -> tuple[T, tuple[str, ...]]:
    """The valid parameters, and the names of the others. Raises for a bad `required` one."""

    def convert(*names: str) -> T:
        chosen = {name: given[name] for name in (*required, *names) if name in given}
        return msgspec.convert(chosen, into, strict=False)

    def is_valid(name: str) -> bool:
        try:
            convert(name)
        except msgspec.ValidationError:
            return False
        return True

    ignored = tuple(name for name in given if not is_valid(name))
    return convert(*(name for name in given if name not in ignored)), ignored
