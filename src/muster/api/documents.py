"""The documents in a YAML or JSON file, as kubectl would send them to the API server.

Values are built from the parser's events, and not by PyYAML's loader: its scalars differ from
kubectl's, it keeps the last of two equal keys in silence, and it expands aliases without limit.
"""

import codecs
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
_MOST_COPIED = 2**20  # what all the aliases in a file may stand for

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # first, since it starts like the next
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF32_BE: "utf-32",
}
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
_CLUES = {  # what pasting leaves behind, which the parser stumbles over without naming it
    "```": "remove the Markdown fence",
    "\t": "indent with spaces, not tabs",
    "\xa0": "replace the no-break space on this line or the one above with a plain one",
    "\u201c": "replace the curly quotes with straight ones",
}
_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Document(NamedTuple):
    body: Json
    line: int  # where it starts, from 1


Path = tuple[str | int, ...]  # the way to a field


class LineIndex:
    """The line of every key and list item that has been read."""

    def __init__(self) -> None:
        # By the id of a mapping or list, which is kept so that no other comes by the same id.
        self._lines: dict[int, tuple[object, dict[str | int, int]]] = {}

    def note(self, container: object, step: str | int, line: int) -> None:
        self._lines.setdefault(id(container), (container, {}))[1][step] = line

    def line_of(self, document: Document, path: Path) -> int:
        """Of a field that an alias or a default brings, that of the nearest above it."""
        value: Any = document.body
        line = document.line
        for step in path:
            if (found := self._lines.get(id(value), (None, {}))[1].get(step)) is None:
                break
            value, line = value[step], found
        return line


class BadDocument(BadField):
    def __init__(self, source: str, line: int | None, problem: str) -> None:
        super().__init__(f"{source}, line {line}: {problem}" if line else f"{source} {problem}")
        self.line = line
        self.problem = problem if line else f"it {problem}"


class _Flaw(Exception):
    """Its arguments are a line, and what is wrong there."""


def read_documents(data: bytes, source: str, places: LineIndex | None = None) -> list[Document]:
    """Empty documents are left out, and a List gives its items. Raises `BadDocument`."""
    if len(data) > MOST_BYTES:
        raise BadDocument(source, None, f"is larger than {MOST_BYTES // 2**20} MiB; split it")
    try:
        text, noted = _decode(data), places or LineIndex()
        values = _json_values(text, places) or list(_Yaml(text, noted).values())
        return [found for value, line in values for found in _unpack(value, line, noted)]
    except _Flaw as flaw:
        raise BadDocument(source, *flaw.args) from None


def encoding_of(data: bytes) -> str:
    unmarked = "utf-16-be" if data[:1] == b"\0" else "utf-16-le" if data[1:2] == b"\0" else "utf-8"
    return next((name for mark, name in _MARKS.items() if data.startswith(mark)), unmarked)


def _decode(data: bytes) -> str:
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise _Flaw(line, f"this is not {encoding.upper()} text; save the file as UTF-8") from None
    # Files that were joined with `cat` have a byte order mark at the start of each.
    text = re.sub(r"(?m)^\ufeff+", "", re.sub(r"\r\n?", "\n", text))
    if odd := re.search(r"(?m)^ *(?:- +)*(\xa0)|([\x00-\x08\x0b\x0c\x0e-\x1f\x7f])", text):
        what = "a no-break space; indent with spaces" if odd[1] else "not text; remove it"
        character = ord(odd[1] or odd[2])
        raise _Flaw(text.count("\n", 0, odd.start()) + 1, f"U+{character:04X} is {what}")
    return text


def _unpack(value: Any, line: int, places: LineIndex) -> Iterator[Document]:
    if value is None:
        return
    if not isinstance(value, dict):
        what = "a list" if isinstance(value, list) else "a single value"
        raise _Flaw(
            line, f"this is {what}; write fields as `name: value`, and `---` between objects"
        )
    if str(value.get("kind")).endswith("List") and isinstance(value.get("items"), list):
        for index, item in enumerate(value["items"]):
            yield from _unpack(
                item, places.line_of(Document(value, line), ("items", index)), places
            )
    else:
        yield Document(value, line)


def _json_values(text: str, places: LineIndex | None) -> list[tuple[Any, int]]:
    """JSON objects, one after another. Nothing if anything is amiss: YAML will say what."""

    def fields(pairs: list[tuple[str, Any]]) -> Json:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError
        return found

    decoder = json.JSONDecoder(object_pairs_hook=fields, parse_constant=int)
    values, line, position, gap = [], 1, 0, re.compile(r"\s*")
    try:
        while (space := gap.match(text, position)) and (start := space.end()) < len(text):
            value, end = decoder.raw_decode(text, start)
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()  # it can be sent on
            if not isinstance(value, dict) or _too_deep(value):
                return []
            first = line + text.count("\n", position, start)
            values.append(
                (_placed(value, text[start:end], first, places) if places else value, first)
            )
            line, position = line + text.count("\n", position, end), end
    except (ValueError, RecursionError):
        return []
    return values


def _placed(value: Json, text: str, first: int, places: LineIndex) -> Any:
    """Only the YAML parser knows of lines, and it reads nearly all JSON alike."""
    with contextlib.suppress(_Flaw):
        ((twin, _),) = _Yaml(text, places, first - 1).values()
        return twin if twin == value else value
    return value


def _too_deep(value: Any, depth: int = 0) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > MOST_DEPTH or any(_too_deep(each, depth + 1) for each in inner)


def _plain(text: str) -> Any:
    """What an unquoted scalar means to kubectl, whose YAML is version 1.1 without its dates."""
    if text in _WORDS:
        return _WORDS[text]
    digits = text if text.startswith("_") else text.replace("_", "")
    if _INTEGER.fullmatch(digits) or _OCTAL.fullmatch(digits):
        return int(digits, 8 if _OCTAL.fullmatch(digits) else 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


class _Yaml:
    def __init__(self, text: str, places: LineIndex, lines_above: int = 0) -> None:
        self._events: Iterator[Any] = yaml.parse(text, _Parser)
        self._text = text
        self._places = places
        self._lines_above = lines_above
        self._anchors: dict[str, tuple[Any, int]] = {}  # a value, and its size with aliases in it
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
            clues = (remedy for clue, remedy in _CLUES.items() if clue in nearby)
            remedy = next(clues, "check its indentation and quotes")
            problem = " ".join(filter(None, (error.problem, error.context)))
            raise _Flaw(index + 1, f"not valid YAML ({problem}); {remedy}") from None
        except yaml.reader.ReaderError as error:
            line = self._text.count("\n", 0, self._text.find(chr(error.character))) + 1
            raise _Flaw(line, f"U+{error.character:04X} is not text; remove it") from None

    def _value(self, event: Any, depth: int) -> Any:
        if depth > MOST_DEPTH:
            raise _Flaw(_line(event), f"this is nested more than {MOST_DEPTH} deep; flatten it")
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag not in _TAGS:
            raise _Flaw(_line(event), f"the tag {event.tag} means nothing here; remove or quote it")
        copied = self._copied
        if isinstance(event, yaml.ScalarEvent):
            plain = event.tag in _PLAIN_TAGS or (event.tag is None and event.implicit[0])
            value = _plain(event.value) if plain else event.value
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
            raise _Flaw(
                _line(event), f"*{event.anchor} has no anchor above it; add one, or quote it"
            )
        value, size = self._anchors[event.anchor]
        self._copied += size
        if self._copied > _MOST_COPIED or _too_deep(value, depth):
            raise _Flaw(_line(event), "its aliases expand too far; use fewer")
        return _copy(value)

    def _sequence(self, depth: int) -> list[Any]:
        items: list[Any] = []
        for index, event in enumerate(self._inside()):
            items.append(self._value(event, depth))
            self._places.note(items, index, self._lines_above + _line(event))
        return items

    def _mapping(self, depth: int) -> Json:
        own, merged = Json(), Json()
        for event in self._inside():
            key, value = self._value(event, depth), self._value(next(self._events), depth)
            if isinstance(key, dict | list):
                raise _Flaw(
                    _line(event), "a key must be text; fill in any {{ template }}, or quote it"
                )
            if key == "<<" and getattr(event, "implicit", [False])[0]:
                for other in value if isinstance(value, list) else [value]:
                    if not isinstance(other, dict):
                        raise _Flaw(_line(event), "only mappings can follow <<; remove the rest")
                    merged = other | merged
            elif (name := key if isinstance(key, str) else json.dumps(key)) in own:
                raise _Flaw(
                    _line(event), f"{name!r} is given twice; remove one, or add a missing ---"
                )
            else:
                own[name] = value
                self._places.note(own, name, self._lines_above + _line(event))
        own |= {name: value for name, value in merged.items() if name not in own}
        return own

    def _inside(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event
        self._end = event


def _copy(value: Any) -> Any:
    """So that a change to one document's labels does not show wherever they were aliased."""
    if isinstance(value, dict):
        return {key: _copy(inner) for key, inner in value.items()}
    return [_copy(inner) for inner in value] if isinstance(value, list) else value


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
