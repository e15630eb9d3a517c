"""Checking the files and folders that are named on the command line."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from muster.api.documents import MOST_BYTES
from muster.cli.check.findings import Finding
from muster.cli.check.manifests import File, sources_of
from muster.cli.errors import CommandError
from muster.cli.files import read_file

SUFFIXES = (".yaml", ".yml", ".json")


def check_files(names: Iterable[str]) -> tuple[list[Finding], list[bool]]:
    """Returns the findings, and for each object whether muster knows its kind.

    A file that cannot be read is one finding, and the other files are still checked.
    """
    read = [each for name in dict.fromkeys(names) for each in _read(name)]
    files = [each for each in read if isinstance(each, File)]
    sources = sources_of(files)
    found = (each.findings(sources) if isinstance(each, File) else [each] for each in read)
    return list(chain.from_iterable(found)), [known for file in files for known in file.known]


def _read(name: str) -> list[File | Finding]:
    read = list[File | Finding]()
    for path in _manifests_in(Path(name)) if name != "-" and Path(name).is_dir() else [name]:
        try:
            read.append(File(*read_file(path, MOST_BYTES, "check the path")))
        except CommandError as error:
            read.append(Finding("error", str(error), path))
    if all(isinstance(each, File) and each.is_empty for each in read):  # say, a pipe that failed
        source = "standard input" if name == "-" else name
        return [Finding("error", "there is no object in it to check", source)]
    return read


def _manifests_in(folder: Path) -> Iterator[str]:
    """Hidden files and folders, such as `.github`, are skipped."""
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.suffix.lower() in SUFFIXES and path.is_file() and not hidden:
            yield str(path)
