"""A container's view of the machine: the same files, with its own mounts laid over them.

bubblewrap gives that view where the user may have namespaces, and `tracer/` where not. This is a
view and no barrier: a pod can do whatever its user can.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

ROOT = Path("/")
REMEDY = (
    "Allow unprivileged user namespaces (on Ubuntu: "
    "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`), then `muster down` and `up`."
)
# Isolated, since the environment is the pod's.
_TRACER = (
    "import sys; sys.path.append(sys.argv[1]);"
    "from muster.local.node.tracer.main import main; main(sys.argv[2:])"
)


class Mount(NamedTuple):
    source: Path
    target: Path
    writable: bool = False


class Bubblewrap(msgspec.Struct, tag=True, frozen=True):
    program: str

    def command(self, hostname: str, mounts: Sequence[Mount], folder: Path) -> list[str]:
        """For mounts as `MountPoints` arranged them.

        A target that could not be made needs the folder above it rebuilt in memory, from binds of
        its entries. That is read-only, as the real one is, so nothing written there can be lost.
        """
        targets = [mount.target for mount in mounts]
        on_machine = (path for path in targets if not set(targets).intersection(path.parents))
        rebuilt = sorted({nearest_existing(path) for path in on_machine if not _exists(path)})
        options: list[str | Path] = [self.program, "--die-with-parent", "--new-session"]
        options += ["--unshare-pid", "--unshare-uts", "--hostname", hostname]
        if ROOT not in rebuilt:
            options += ["--dev-bind", ROOT, ROOT]
        for path in rebuilt:
            options += _rebuild(path)
        options += ["--proc", "/proc"]
        for mount in mounts:
            options += ["--dev-bind" if mount.writable else "--ro-bind", mount.source, mount.target]
        for path in rebuilt:
            options += ["--remount-ro", path]
        return [str(option) for option in (*options, "--chdir", folder)]


class Tracer(msgspec.Struct, tag=True, frozen=True):
    def command(self, hostname: str, mounts: Sequence[Mount], folder: Path) -> list[str]:
        """The tracer takes its other arguments, and reports its status, as bwrap does."""
        table = [(os.path.realpath(m.source), str(m.target), m.writable) for m in mounts]
        config = {"hostname": hostname, "mounts": table, "folder": str(folder)}
        packages = str(Path(__file__).parents[3])
        return [sys.executable, "-I", "-S", "-c", _TRACER, packages, json.dumps(config)]


Sandbox = Bubblewrap | Tracer


def choose(bwrap: Path) -> tuple[Sandbox | None, str]:
    """Returns the better sandbox that works on this machine, or None and why neither does."""
    obstacles = []
    for sandbox in (Bubblewrap(str(bwrap)), Tracer()):
        if not (found := obstacle(sandbox)):
            return sandbox, ""
        obstacles.append(found)
    return None, "; ".join(obstacles)


def obstacle(sandbox: Sandbox) -> str:
    """Why this sandbox does not work on this machine. Empty if it does."""
    probe = [*sandbox.command("trial", [], ROOT), "--", "/bin/sh", "-c", ""]
    try:
        done = subprocess.run(probe, capture_output=True, text=True, errors="replace")
    except OSError as error:
        return f"cannot run {probe[0]}: {error.strerror}"
    return (done.stderr.strip() or f"{probe[0]} failed") if done.returncode else ""


def nearest_existing(missing: Path) -> Path:
    return next(parent for parent in missing.parents if _exists(parent))


def _exists(path: Path) -> bool:
    return os.access(path, os.F_OK)  # unlike Path.exists, it never raises


def _rebuild(folder: Path) -> Iterator[str | Path]:
    if folder != ROOT:
        yield from ("--tmpfs", folder)
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                yield from ("--symlink", Path(entry).readlink(), entry.path)
            elif entry.path != "/proc":
                yield from ("--dev-bind-try", entry.path, entry.path)
