"""Finding what the API server would refuse in a new object, by the CRD schema that muster installs.

A CRD's schema is more than JSON Schema. On a ClusterQueue that lists a flavor twice, jsonschema
4.26 reports nothing, since it knows none of the `x-kubernetes-` keywords, and for `4GB` it prints
the quantity's regular expression in place of a remedy. fastjsonschema 2.22 prints that too, and
stops at the first error. Either would replace only the comparisons below, and not the defaults, the
CEL rules or the messages.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from muster.api.documents import Path
from muster.api.errors import BadField
from muster.api.k8s import quantity
from muster.api.k8s.meta import Json
from muster.api.schema import cel

_TYPES: dict[str, tuple[type, str]] = {
    "object": (dict, "write a mapping"),
    "array": (list, "write a list"),
    "string": (str, "put it in quotes"),
    "integer": (int, "write a whole number"),
    "boolean": (bool, "write true or false"),
}
_SIZES = {"Length": "characters", "Items": "items", "Properties": "entries"}


class FieldError(NamedTuple):
    path: Path
    text: str


def format_path(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]


def as_stored(schema: Json, value: Any) -> Any:
    """The value as the API server would store it: with defaults added and nulls removed."""
    if isinstance(value, list):
        return [as_stored(schema.get("items", {}), item) for item in value]
    if not isinstance(value, dict):
        return value
    known = schema.get("properties", {})
    defaults = {name: inner["default"] for name, inner in known.items() if "default" in inner}
    given = {name: inner for name, inner in value.items() if inner is not None}
    return {
        name: as_stored(_schema_of_field(schema, name), v) for name, v in (defaults | given).items()
    }


def field_errors(schema: Json, stored: Any, path: Path = ()) -> list[FieldError]:
    """The errors in a value that has been through `as_stored`.

    CEL rules assume that the fields they read are valid, so they run only if nothing inside the
    value is wrong.
    """
    if problem := next(_problems(schema, stored), None):
        return [FieldError(path, f"{format_path(path)} {problem}")]
    if found := list(_errors_inside(schema, stored, path)):
        return found
    broken = [
        FieldError(path, ": ".join(filter(None, (format_path(path), rule["message"]))))
        for rule in schema.get("x-kubernetes-validations", ())
        if "oldSelf" not in rule["rule"] and not cel.holds(rule["rule"], stored)
    ]
    lacks_spec = not path and "spec" in schema["properties"] and "spec" not in stored
    return [FieldError(path, "spec is missing; add it")] if broken and lacks_spec else broken


def _schema_of_field(schema: Json, name: str) -> Json:
    inner: Json = schema.get("properties", {}).get(name, schema.get("additionalProperties", {}))
    return inner


def _errors_inside(schema: Json, value: Any, path: Path) -> Iterator[FieldError]:
    if schema.get("type") == "object":
        for name in schema.get("required", ()):
            if name not in value:
                yield FieldError(path, f"{format_path((*path, name))} is missing; add it")
        for name, inner in value.items():
            yield from field_errors(_schema_of_field(schema, name), inner, (*path, name))
    elif schema.get("type") == "array":
        for index, item in enumerate(value):
            yield from field_errors(schema["items"], item, (*path, index))


def _problems(schema: Json, value: Any) -> Iterator[str]:
    """What is wrong with the value itself.

    Take only the first: each check assumes those before it.
    """
    if schema.get("x-kubernetes-int-or-string"):
        yield from _quantity_problems(value)
        return
    if "type" not in schema:
        return
    wanted, remedy = _TYPES[schema["type"]]
    if type(value) is not wanted:
        is_collection = isinstance(value, dict | list)
        yield f"is {_shown(value)}; {'write text' if wanted is str and is_collection else remedy}"
    if value not in (choices := schema.get("enum", [value])):
        yield f"is {_shown(value)}; choose from {', '.join(filter(None, choices))}"
    if "pattern" in schema and not re.search(schema["pattern"], value):
        yield f"is {_shown(value)}; it must match {schema['pattern']}"
    yield from _out_of_bounds(schema, value)
    if schema.get("x-kubernetes-list-type") in ("map", "set"):
        keys = schema.get("x-kubernetes-list-map-keys")
        names = (item.get(keys[0]) if keys and isinstance(item, dict) else item for item in value)
        counts = Counter(name for name in names if isinstance(name, str))
        yield from (f"has {name!r} twice; keep one" for name, n in counts.items() if n > 1)


def _out_of_bounds(schema: Json, value: Any) -> Iterator[str]:
    if "minimum" in schema and value < schema["minimum"]:
        yield f"is {value}; write {schema['minimum']} or more"
    if "maximum" in schema and value > schema["maximum"]:
        yield f"is {value}; write {schema['maximum']} or less"
    for what, unit in _SIZES.items():
        if (least := schema.get(f"min{what}")) and len(value) < least:
            yield f"has {len(value)} {unit}; give it at least {least}"
        if (most := schema.get(f"max{what}")) and len(value) > most:
            yield f"has {len(value)} {unit}; give it at most {most}"


def _quantity_problems(value: Any) -> Iterator[str]:
    if isinstance(value, float):
        yield f"is {value}; put a fraction in quotes"
    try:
        quantity.parse(value, "")
    except BadField as error:
        yield str(error).lstrip()


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return repr(value[:40]) if isinstance(value, str) else json.dumps(value)
