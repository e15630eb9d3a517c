"""What a check finds, and the field that each finding is about."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from muster.api.documents import Path
from muster.api.k8s.meta import Json
from muster.api.schema.validate import format_path

Severity = Literal["error", "warning", "note"]


class Diagnostic(NamedTuple):
    """About one object, wherever that came from."""

    severity: Severity
    text: str
    path: Path | None = None  # None if only the text tells


class Finding(Struct, frozen=True):
    """As `-o json` shows it."""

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


def path_of(remark: Diagnostic, body: Json) -> Path:
    """The readers speak in sentences, so this looks for the field that fits most of one."""
    if remark.path is not None:
        return remark.path
    return _named_in(remark.text.partition("; ")[0], body) or _named_in(remark.text, body)


def _named_in(complaint: str, body: Json) -> Path:
    words = {word.strip(".") for word in re.findall(r"[\w./\[\]-]+", complaint)}
    quoted = set(re.findall(r"'([^']+)'", complaint))

    def fit(field: tuple[Path, Any]) -> tuple[bool, int]:
        path, value = field
        name, whole = str(path[-1]), format_path(path)
        if any(word == whole or word.startswith((f"{whole}.", f"{whole}[")) for word in words):
            return True, len(whole)
        is_named = any(name == word or word.endswith(f".{name}") for word in words)
        is_quoted = isinstance(value, str) and value in quoted
        is_no_english = not (name.isalpha() and name.islower()) and not name.isdigit()
        return False, len(name) if is_quoted or (is_named and is_no_english) else 0

    best = max(_fields(body, ()), key=fit, default=None)
    return best[0] if best and any(fit(best)) else ()


def _fields(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, step), inner
            yield from _fields(inner, (*path, step))
