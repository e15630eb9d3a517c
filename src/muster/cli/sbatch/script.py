"""Recognising an sbatch script, and reading its `#SBATCH` lines."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from muster.api.documents import MOST_BYTES
from muster.api.limits import MIB
from muster.cli.errors import CommandError
from muster.cli.files import read_file
from muster.cli.sbatch.pod.options import split

SUFFIXES = (".sbatch", ".slurm")
_HAS_DIRECTIVE = re.compile(rb"(?m)^(\xef\xbb\xbf)?#SBATCH[ \t]+-")
_DIRECTIVE = re.compile(r"(\s*)#(SBATCH|sbatch)\b(.*)")
_PLAIN = str.maketrans({"\u00a0": " ", "\u2013": "--", "\u2014": "--"})  # pasted from a web page


class Directive(NamedTuple):
    name: str
    value: str
    origin: str  # its file and line

    def __str__(self) -> str:
        return f"{self.origin}: --{self.name}{'=' if self.value else ''}{self.value[:80]}"

    def refused(self, remedy: str) -> CommandError:
        return CommandError(f"{self}: {remedy}")


class Script(NamedTuple):
    source: str
    text: str
    directives: list[Directive]
    skipped: list[str]  # what to say of each line that Slurm would not read either

    def code(self) -> Iterator[tuple[str, str]]:
        """The origin and the text of each line that is no comment."""
        for number, line in enumerate(self.text.split("\n"), 1):
            if not line.lstrip().startswith("#"):
                yield f"{self.source}, line {number}", line

    def uses(self, pattern: str) -> str | None:
        """The origin of the first line that has these words."""
        word = re.compile(rf"(?<![\w./$-])({pattern})(?![\w./=-])")
        return next((origin for origin, line in self.code() if word.search(line)), None)


def has_directives(data: bytes) -> bool:
    return bool(_HAS_DIRECTIVE.search(data))


def is_script(word: str) -> bool:
    """Whether a command's first word names an sbatch script, by its name or by its lines."""
    try:
        if word.endswith(SUFFIXES) or not Path(word).is_file():
            return word.endswith(SUFFIXES)
        with Path(word).open("rb") as stream:
            head = stream.read(2**16)
    except (OSError, ValueError):
        return False
    return b"\0" not in head and has_directives(head)


def read_script(file: str) -> Script:
    data, source = read_file(file, MOST_BYTES, "name the sbatch script by its path")
    if len(data) > MOST_BYTES:
        raise CommandError(f"{source} is over {MOST_BYTES // MIB} MiB; send data with --workdir")
    if not data.strip():
        raise CommandError(f"{source} is empty; check that it was saved")
    if b"\0" in data:
        raise CommandError(f"{source} is not in UTF-8; save it in that encoding")
    # To a shell a script is bytes, so those that are not UTF-8 pass through unchanged.
    return parse(data.decode("utf-8-sig", "surrogateescape"), source)


def parse(text: str, source: str) -> Script:
    text = re.sub("\r\n?", "\n", text)
    directives, skipped, has_begun = list[Directive](), [], False
    for number, line in enumerate(text.split("\n"), 1):
        origin = f"{source}, line {number}"
        if not (found := _DIRECTIVE.match(line)):
            has_begun |= bool(line.strip()) and not line.lstrip().startswith("#")
        elif has_begun:
            skipped.append(f"{origin} comes after the first command, so it is only a comment")
        elif found[1] or found[2].islower():
            skipped.append(f"{origin} does not begin with #SBATCH, so it is only a comment")
        else:
            directives += _directives(found[3].translate(_PLAIN), origin)
    return Script(source, text, directives, skipped)


def _directives(line: str, origin: str) -> list[Directive]:
    try:
        options, rest = split(shlex.split(line, comments=True))
    except ValueError:
        raise CommandError(f"{origin} has a quote that is not closed; close it") from None
    if rest[:1] in (["hetjob"], ["packjob"]):
        raise CommandError(f"{origin}: a heterogeneous job needs a manifest with several roles")
    if rest:
        raise CommandError(f"{origin}: {rest[0][:40]!r} is no option; write each as --name=value")
    return [Directive(name, value, origin) for name, value in options]
