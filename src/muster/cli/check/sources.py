"""Checking the files and folders that are named on the command line."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from muster.api.documents import MOST_BYTES
from muster.cli.check.findings import Finding
from muster.cli.check.manifests import check_file
from muster.cli.errors import CommandError
from muster.cli.files import read_file

SUFFIXES = (".yaml", ".yml", ".json")


def check_files(names: Iterable[str]) -> tuple[list[Finding], list[bool]]:
    """Returns the findings, and for each object whether muster knows its kind.

    A file that cannot be read is one finding, and the other files are still checked.
    """
    findings, objects = list[Finding](), list[bool]()
    for name in dict.fromkeys(names):
        before = len(findings), len(objects)
        for file in _manifests_in(Path(name)) if name != "-" and Path(name).is_dir() else [name]:
            try:
                found, known = check_file(*read_file(file, MOST_BYTES, "check the path"))
            except CommandError as error:
                found, known = [Finding("error", str(error), file)], []
            findings, objects = findings + found, objects + known
        if (len(findings), len(objects)) == before:  # say, a pipe from a command that failed
            source = "standard input" if name == "-" else name
            findings.append(Finding("error", "there is no object in it to check", source))
    return findings, objects


def _manifests_in(folder: Path) -> Iterator[str]:
    """Hidden files and folders, such as `.github`, are skipped."""
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.suffix.lower() in SUFFIXES and path.is_file() and not hidden:
            yield str(path)
