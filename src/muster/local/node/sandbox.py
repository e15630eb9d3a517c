"""A container's view of the machine: the same files, with its own mounts laid over them.

A mount needs a mount point, and none may be made on the machine. So the folder that would hold a
missing one is rebuilt in memory, from binds of all its entries, and the point is made in there.
This is a view and no barrier: a pod can do whatever its user can.
"""

import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path("/")
REMEDY = (
    "Allow unprivileged user namespaces (on Ubuntu: "
    "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`), then `muster down` and `up`."
)


class Mount(NamedTuple):
    source: Path
    target: Path
    writable: bool = False


def obstacle(bwrap: Path) -> str:
    """Why there can be no sandboxes on this machine, if there cannot."""
    trial = [*command(bwrap, "trial", [], ROOT), "--", "/bin/sh", "-c", ""]
    try:
        done = subprocess.run(trial, capture_output=True, text=True)
    except OSError as error:
        return f"cannot run {bwrap}: {error.strerror}"
    return (done.stderr.strip() or "bwrap failed") if done.returncode else ""


def command(bwrap: Path, hostname: str, mounts: Sequence[Mount], folder: Path) -> list[str]:
    """bwrap and its options, for a process that is to start in `folder`."""
    targets = [mount.target for mount in mounts]

    def covered(path: Path) -> bool:
        return any(target in path.parents for target in targets)

    def real(path: Path) -> Path:
        """bwrap would follow a link, such as /var/run, out of the root that it is building."""
        above = next((target for target in sorted(targets) if target in path.parents), path)
        return Path(os.path.realpath(above), path.relative_to(above))

    on_machine = [real(path) for path in (*targets, folder) if not covered(path)]
    rebuilt = {ROOT} | {_holder(path) for path in on_machine if not _exists(path)}
    options: list[str | Path] = [bwrap, "--die-with-parent", "--new-session", "--unshare-pid"]
    options += ["--unshare-uts", "--hostname", hostname]
    for holder in sorted(rebuilt):
        options += _rebuild(holder)
    options += ["--proc", "/proc"]

    sealed_last: list[str | Path] = []
    for mount in sorted(mounts, key=lambda mount: real(mount.target)):
        holds_others = any(mount.target in path.parents for path in (*targets, folder))
        bind = "--dev-bind" if mount.writable or holds_others else "--ro-bind"
        options += [bind, mount.source, real(mount.target)]
        if holds_others and not mount.writable:
            sealed_last += ["--remount-ro", real(mount.target)]
    if covered(folder) or not _exists(folder):
        options += ["--dir", real(folder)]
    return [str(option) for option in (*options, *sealed_last, "--chdir", folder)]


def _exists(path: Path) -> bool:
    return os.access(path, os.F_OK)  # unlike Path.exists, it never raises


def _holder(missing: Path) -> Path:
    return next(parent for parent in missing.parents if _exists(parent))


def _rebuild(folder: Path) -> Iterator[str | Path]:
    if folder != ROOT:
        yield from ("--tmpfs", folder)
    if not (os.access(folder, os.R_OK | os.X_OK) and folder.is_dir()):
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                yield from ("--symlink", Path(entry).readlink(), entry.path)
            elif entry.path != "/proc":
                yield from ("--dev-bind-try", entry.path, entry.path)
