"""Reading the documents in a YAML or JSON file, as kubectl would send them to the API server.

Values are built from the YAML parser's events, and not by PyYAML's loader. That loader reads some
scalars differently from kubectl, silently keeps the last of two equal keys, and expands aliases
without limit.
"""

import contextlib
import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from muster.api.errors import BadField
from muster.api.k8s.meta import Json

MOST_BYTES = 4 * 2**20
MOST_DEPTH = 100
_MOST_COPIED = 2**20  # characters that all the aliases of a file may expand to

_MEANINGS = {"y yes true on": True, "n no false off": False, "null ~": None}
_WORDS = {
    spelling: meaning
    for words, meaning in _MEANINGS.items()
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|[1-9][0-9]{0,18})")
_OCTAL = re.compile(r"[-+]?0[oO]?[0-7]{1,22}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}
_TAGS = {None, "!", *_PLAIN_TAGS, *(f"tag:yaml.org,2002:{t}" for t in ("str", "map", "seq"))}
# Pasting from a web page leaves these behind. The parser fails on them without naming them.
_PASTE_REMEDIES = {
    "```": "remove the Markdown fence",
    "\t": "indent with spaces, not tabs",
    "\xa0": "replace the no-break space on this line or the one above with a plain one",
    "\u201c": "replace the curly quotes with straight ones",
}
_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Document(NamedTuple):
    body: Json
    line: int  # where it starts, from 1


Path = tuple[str | int, ...]  # the keys and indexes that lead to a field


class LineIndex:
    """The line of every key and list item that has been read."""

    def __init__(self) -> None:
        # Keyed by the `id` of a mapping or list. The object is kept too, so that its id is not
        # reused.
        self._lines: dict[int, tuple[object, dict[str | int, int]]] = {}

    def note(self, container: object, step: str | int, line: int) -> None:
        self._lines.setdefault(id(container), (container, {}))[1][step] = line

    def line_of(self, document: Document, path: Path) -> int:
        """The line of a field. One that came from an alias or a default gets its parent's line."""
        value: Any = document.body
        line = document.line
        for step in path:
            if (found := self._lines.get(id(value), (None, {}))[1].get(step)) is None:
                break
            value, line = value[step], found
        return line


class BadDocument(BadField):
    """A file that cannot be read, with the line at fault if there is one."""

    def __init__(self, source: str, line: int | None, problem: str) -> None:
        super().__init__(f"{source}, line {line}: {problem}" if line else f"{source} {problem}")
        self.line = line
        self.problem = problem if line else f"it {problem}"


class _LineError(Exception):
    """Raised with a line number and what is wrong on that line."""


def read_documents(data: bytes, source: str, lines: LineIndex | None = None) -> list[Document]:
    """Parse a file, or raise `BadDocument`. `source` is its name in messages.

    Empty documents are left out, and a `List` is replaced by its items. If `lines` is given, the
    line of every field is recorded in it.
    """
    if len(data) > MOST_BYTES:
        raise BadDocument(source, None, f"is larger than {MOST_BYTES // 2**20} MiB; split it")
    try:
        text, index = _decode(data), lines or LineIndex()
        values = _json_values(text, lines) or list(_YamlReader(text, index).values())
        return [found for value, line in values for found in _unpack(value, line, index)]
    except _LineError as error:
        raise BadDocument(source, *error.args) from None


def _decode(data: bytes) -> str:
    encoding = json.detect_encoding(data)  # YAML and JSON tell UTF-8, -16 and -32 apart alike
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        name = encoding.upper().removesuffix("-SIG")
        raise _LineError(line, f"this is not {name} text; save the file as UTF-8") from None
    # Files that were joined with `cat` have a byte order mark at the start of each.
    text = re.sub(r"(?m)^\ufeff+", "", re.sub(r"\r\n?", "\n", text))
    if odd := re.search(r"(?m)^ *(?:- +)*(\xa0)|([\x00-\x08\x0b\x0c\x0e-\x1f\x7f])", text):
        what = "a no-break space; indent with spaces" if odd[1] else "not text; remove it"
        character = ord(odd[1] or odd[2])
        raise _LineError(text.count("\n", 0, odd.start()) + 1, f"U+{character:04X} is {what}")
    return text


def _unpack(value: Any, line: int, lines: LineIndex) -> Iterator[Document]:
    if value is None:
        return
    if not isinstance(value, dict):
        what = "a list" if isinstance(value, list) else "a single value"
        raise _LineError(
            line, f"this is {what}; write fields as `name: value`, and `---` between objects"
        )
    if str(value.get("kind")).endswith("List") and isinstance(value.get("items"), list):
        for index, item in enumerate(value["items"]):
            item_line = lines.line_of(Document(value, line), ("items", index))
            yield from _unpack(item, item_line, lines)
    else:
        yield Document(value, line)


def _json_values(text: str, lines: LineIndex | None) -> list[tuple[Any, int]]:
    """Parse JSON objects that follow each other, and give each with its first line.

    On any error this gives nothing. The caller then parses the text as YAML, whose errors are
    better.
    """

    def fields(pairs: list[tuple[str, Any]]) -> Json:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError
        return found

    decoder = json.JSONDecoder(object_pairs_hook=fields, parse_constant=int)
    values, line, position, gap = [], 1, 0, re.compile(r"\s*")
    try:
        while (space := gap.match(text, position)) and (start := space.end()) < len(text):
            value, end = decoder.raw_decode(text, start)
            # Refuses infinity and lone surrogates.
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
            if not isinstance(value, dict) or _too_deep(value):
                return []
            first = line + text.count("\n", position, start)
            if lines:
                value = _with_lines(value, text[start:end], first, lines)
            values.append((value, first))
            line, position = line + text.count("\n", position, end), end
    except (ValueError, RecursionError):
        return []
    return values


def _with_lines(value: Json, text: str, first: int, lines: LineIndex) -> Any:
    """Parse JSON again as YAML to record its lines. That is dropped if the values differ."""
    with contextlib.suppress(_LineError):
        ((from_yaml, _),) = _YamlReader(text, lines, first - 1).values()
        return from_yaml if from_yaml == value else value
    return value


def _too_deep(value: Any, depth: int = 0) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > MOST_DEPTH or any(_too_deep(each, depth + 1) for each in inner)


def _plain_scalar(text: str) -> Any:
    """What an unquoted scalar means to kubectl, whose YAML is version 1.1 without its dates."""
    if text in _WORDS:
        return _WORDS[text]
    digits = text if text.startswith("_") else text.replace("_", "")
    if _INTEGER.fullmatch(digits) or _OCTAL.fullmatch(digits):
        return int(digits, 8 if _OCTAL.fullmatch(digits) else 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


class _YamlReader:
    def __init__(self, text: str, lines: LineIndex, lines_above: int = 0) -> None:
        self._events: Iterator[Any] = yaml.parse(text, _Parser)
        self._text = text
        self._line_index = lines
        self._lines_above = lines_above
        self._anchors: dict[str, tuple[Any, int]] = {}  # each value, and its expanded size
        self._copied = 0

    def values(self) -> Iterator[tuple[Any, int]]:
        try:
            for event in self._events:
                if isinstance(event, yaml.NodeEvent):
                    self._anchors.clear()
                    yield self._value(event, 0), _line(event)
        except yaml.MarkedYAMLError as error:
            index = (error.problem_mark or error.context_mark).line  # type: ignore[union-attr]
            nearby = "\n".join(self._text.split("\n")[max(index - 1, 0) : index + 1])
            clues = (remedy for clue, remedy in _PASTE_REMEDIES.items() if clue in nearby)
            remedy = next(clues, "check its indentation and quotes")
            problem = " ".join(filter(None, (error.problem, error.context)))
            raise _LineError(index + 1, f"not valid YAML ({problem}); {remedy}") from None
        except yaml.reader.ReaderError as error:
            line = self._text.count("\n", 0, self._text.find(chr(error.character))) + 1
            raise _LineError(line, f"U+{error.character:04X} is not text; remove it") from None

    def _value(self, event: Any, depth: int) -> Any:
        if depth > MOST_DEPTH:
            raise _error(event, f"this is nested more than {MOST_DEPTH} deep; flatten it")
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag not in _TAGS:
            raise _error(event, f"the tag {event.tag} means nothing here; remove or quote it")
        copied = self._copied
        if isinstance(event, yaml.ScalarEvent):
            plain = event.tag in _PLAIN_TAGS or (event.tag is None and event.implicit[0])
            value = _plain_scalar(event.value) if plain else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(depth + 1)
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            last: Any = event if isinstance(event, yaml.ScalarEvent) else self._end
            size = last.end_mark.index - event.start_mark.index + self._copied - copied
            self._anchors[event.anchor] = value, size
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise _error(event, f"*{event.anchor} has no anchor above it; add one, or quote it")
        value, size = self._anchors[event.anchor]
        self._copied += size
        if self._copied > _MOST_COPIED or _too_deep(value, depth):
            raise _error(event, "its aliases expand too far; use fewer")
        return _copy(value)

    def _sequence(self, depth: int) -> list[Any]:
        items: list[Any] = []
        for index, event in enumerate(self._inside()):
            items.append(self._value(event, depth))
            self._line_index.note(items, index, self._lines_above + _line(event))
        return items

    def _mapping(self, depth: int) -> Json:
        own, merged = Json(), Json()
        for event in self._inside():
            key, value = self._value(event, depth), self._value(next(self._events), depth)
            if isinstance(key, dict | list):
                raise _error(event, "a key must be text; fill in any {{ template }}, or quote it")
            if key == "<<" and getattr(event, "implicit", [False])[0]:
                for other in value if isinstance(value, list) else [value]:
                    if not isinstance(other, dict):
                        raise _error(event, "only mappings can follow <<; remove the rest")
                    merged = other | merged
            elif (name := key if isinstance(key, str) else json.dumps(key)) in own:
                raise _error(event, f"{name!r} is given twice; remove one, or add a missing ---")
            else:
                own[name] = value
                self._line_index.note(own, name, self._lines_above + _line(event))
        own |= {name: value for name, value in merged.items() if name not in own}
        return own

    def _inside(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event
        self._end = event


def _copy(value: Any) -> Any:
    """Copy an aliased value, so that editing it in one place does not change the others."""
    if isinstance(value, dict):
        return {key: _copy(inner) for key, inner in value.items()}
    return [_copy(inner) for inner in value] if isinstance(value, list) else value


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _error(event: Any, problem: str) -> _LineError:
    return _LineError(_line(event), problem)
