"""What `muster check` reports, and how it finds the field that a message is about."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from muster.api.documents import Path
from muster.api.k8s.meta import Json
from muster.api.schema.validate import format_path

Severity = Literal["error", "warning", "note"]


class Diagnostic(NamedTuple):
    """A problem in one object, not yet tied to a file or a cluster."""

    severity: Severity
    text: str
    path: Path | None = None  # None if it must be inferred from the text


class Finding(Struct, frozen=True):
    """A diagnostic with its location. The fields are those of `-o json`."""

    severity: Severity
    message: str
    file: str | None = None
    line: int | None = None
    object: str | None = None
    field: str | None = None

    def __str__(self) -> str:
        place = self.file and ":".join(map(str, filter(None, (self.file, self.line))))
        return ": ".join(filter(None, (place, self.severity, self.object, self.message)))


def title(body: Json) -> str | None:
    kind, meta = body.get("kind"), body.get("metadata")
    if not (isinstance(kind, str) and isinstance(meta, dict)):
        return None
    name = meta.get("name") or meta.get("generateName")
    return " ".join([kind, "/".join(str(part) for part in (meta.get("namespace"), name) if part)])


def path_of(diagnostic: Diagnostic, body: Json) -> Path:
    """The field that a diagnostic is about.

    The controller's readers report errors as sentences, with no path. For those, this picks the
    field of `body` whose path, name or value best matches the sentence.
    """
    if diagnostic.path is not None:
        return diagnostic.path
    return _named_in(diagnostic.text.partition("; ")[0], body) or _named_in(diagnostic.text, body)


def _named_in(message: str, body: Json) -> Path:
    words = {word.strip(".") for word in re.findall(r"[\w./\[\]-]+", message)}
    quoted = set(re.findall(r"'([^']+)'", message))

    def fit(field: tuple[Path, Any]) -> tuple[bool, int]:
        path, value = field
        name, whole = str(path[-1]), format_path(path)
        if any(word == whole or word.startswith((f"{whole}.", f"{whole}[")) for word in words):
            return True, len(whole)
        is_named = any(name == word or word.endswith(f".{name}") for word in words)
        is_quoted = isinstance(value, str) and value in quoted
        is_identifier = not (name.isalpha() and name.islower()) and not name.isdigit()
        return False, len(name) if is_quoted or (is_named and is_identifier) else 0

    best = max(_fields(body, ()), key=fit, default=None)
    return best[0] if best and any(fit(best)) else ()


def _fields(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, step), inner
            yield from _fields(inner, (*path, step))
