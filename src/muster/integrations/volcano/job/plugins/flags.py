"""A plugin's arguments: `--name=value`, `--name value`, or `--name` for true."""

from collections.abc import Sequence
from functools import cache

import msgspec

from muster.api.errors import BadField
from muster.integrations.volcano.job.plugins.plugin import Plugin

_TRUTH = {"t": "true", "f": "false"}


def parse(kind: type[Plugin], plugin: str, arguments: Sequence[str]) -> tuple[Plugin, list[int]]:
    """The plugin, and the positions of the arguments that mean nothing to it."""
    types, values, unknown = _types(kind), {}, []
    remaining = enumerate(arguments)
    for index, argument in remaining:
        name, equals, value = argument.lstrip("-").partition("=")
        if not argument.startswith("-") or name not in types:
            unknown.append(index)
            continue
        if types[name] is bool:
            value = _TRUTH.get(value.lower(), value) if equals else "true"
        elif not equals:
            _, value = next(remaining, (0, ""))
        try:
            values[name] = msgspec.convert(value, types[name], strict=False)
        except msgspec.ValidationError as error:
            raise BadField(
                f"spec.plugins.{plugin} has --{name}={value[:40]!r}: {error}; correct it"
            ) from None
    return msgspec.convert(values, kind), unknown


@cache
def _types(kind: type[Plugin]) -> dict[str, object]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
