"""The files of a folder that git does not ignore, whether or not the folder is in a repository."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from muster.cli.errors import CommandError

# With `--directory`, git does not descend into an ignored folder, such as a data set.
_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")


def walk(folder: Path, ignored: frozenset[Path] | None = None) -> Iterator[Path]:
    """Files, links and folders, in a fixed order, each folder before what is in it."""
    entries = sorted(folder.iterdir())
    if ignored is None or folder / ".git" in entries:  # a submodule has rules of its own
        ignored = _ignored(folder)
    if folder / ".gitignore" in entries and not shutil.which("git"):
        raise CommandError(f"git is needed to read {folder / '.gitignore'}; install it")
    for path in entries:
        if path.name != ".git" and path not in ignored:
            yield path
            if path.is_dir() and not path.is_symlink():
                yield from walk(path, ignored)


def _ignored(folder: Path) -> frozenset[Path]:
    if not shutil.which("git"):
        return frozenset()
    # 1 means that it is in a repository, and is not itself ignored there.
    if _git(folder, "check-ignore", "--quiet", ".").returncode == 1:
        listing = _git(folder, *_IGNORED)
    else:
        with tempfile.TemporaryDirectory() as empty:
            _git(folder, "init", "--bare", "--template=", empty)
            listing = _git(folder, f"--git-dir={empty}", "--work-tree=.", *_IGNORED)
    if listing.returncode:
        problem = listing.stderr.decode(errors="replace").strip()
        raise CommandError(f"git cannot say what it ignores in {folder}: {problem}")
    return frozenset(folder / os.fsdecode(name) for name in listing.stdout.split(b"\0") if name)


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    """A repository's settings may name a program to run, and a hook's variables another tree."""
    command = ["git", "-c", "core.fsmonitor=false", *arguments]
    elsewhere = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    env = {name: value for name, value in os.environ.items() if name not in elsewhere}
    return subprocess.run(
        command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True
    )
