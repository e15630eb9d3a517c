"""Finding the table in a CSV file: its delimiter, its headings, and the rows below them."""

import contextlib
import csv
import io
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from muster.api.errors import BadField

MOST_ROWS_ABOVE = 100  # of titles and notes

Spellings = Mapping[str, Sequence[str]]  # of each column's heading, in lower-case letters


class BadLine(BadField):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Sheet(NamedTuple):
    delimiter: str
    headings: Row
    rows: Iterator[Row]  # without the blank ones


def read_sheet(data: bytes, spellings: Spellings, needed: Collection[str]) -> Sheet:
    """The headings are the first row that names the most of the `needed` columns."""
    # Excel's plain CSV is not UTF-8. That is an error only if it spoils a cell that is used.
    text = data.decode(json.detect_encoding(data), errors="replace")
    text = re.sub(r"\r\n?", "\n", text.replace("\ufeff", ""))
    if stated := re.match(r"sep=(.)\n", text):
        text = text[stated.end() - 1 :]
    # Each line is read by itself, so that a stray quote in a title swallows no headings.
    above = list(islice(re.finditer(r"(?m)^.*$", text), MOST_ROWS_ABOVE))
    best, found = Sheet(",", Row(1, []), iter(())), 0
    for number, line in enumerate(above, 1):
        for delimiter in stated[1] if stated else ",;\t":
            with contextlib.suppress(BadLine):
                rows = _rows(line[0], delimiter, number)
                named = _plain(next(rows, Row(number, [])).cells)
                count = sum(any(each in named for each in spellings[name]) for name in needed)
                if count > found:
                    rows = _rows(text[line.start() :], delimiter, number)
                    best, found = Sheet(delimiter, next(rows), rows), count
    return best


def find_columns(headings: Row, spellings: Spellings) -> dict[str, int]:
    """The index of each column that is there."""
    plain, columns = _plain(headings.cells), {}
    for name, choices in spellings.items():
        if spelling := next((each for each in choices if each in plain), None):
            columns[name] = plain.index(spelling)
            if plain.count(spelling) > 1:
                called = headings.cells[columns[name]]
                raise BadLine(headings.line, f"two columns are called {called!r}")
    return columns


def _plain(headings: list[str]) -> list[str]:
    return [re.sub(r"\([^()]*\)|[^a-z]", "", heading.lower()) for heading in headings]


def _rows(text: str, delimiter: str, first_line: int) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield Row(first_line + reader.line_num - 1, cells)
    except csv.Error as error:
        raise BadLine(first_line + reader.line_num - 1, f"this is not CSV: {error}") from None
