"""A cgroup of our own in every hierarchy, for a node to take as its root."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

ROOT = Path("/sys/fs/cgroup")


class Hierarchy(NamedTuple):
    mount: Path
    kind: str
    options: str
    parent: Path


def hierarchies():
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = {names: path for _, names, path in (line.split(":", 2) for line in lines)}
    found = []
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        _, _, _, top, where, *_, kind, _, options = line.split()
        mount = Path(where)
        if kind not in ("cgroup", "cgroup2") or not mount.is_relative_to(ROOT):
            continue
        if mount == ROOT:
            # Under v2 alone, only the root may both hold processes and hand controllers down.
            return [Hierarchy(mount, kind, "rw", mount)]
        names = next((n for n in own if n.split(",")[0] in options.split(",")), "")
        # Beneath our own cgroup, so that whatever limits the tests limits the nodes too.
        parent = mount / Path(own[names]).relative_to(top)
        found.append(Hierarchy(mount, kind, names or "rw", parent))
    return found


class Cgroup:
    def __init__(self, name):
        self.hierarchies = hierarchies()
        self.folders = [hierarchy.parent / name for hierarchy in self.hierarchies]

    def create(self):
        for folder in self.folders:
            folder.mkdir()
            if (inherit := folder / "cgroup.clone_children").exists():
                inherit.write_text("1")
                # A new v1 cpuset is empty, and takes no process.
                for limit in (folder / "cpuset.cpus", folder / "cpuset.mems"):
                    if limit.exists():
                        limit.write_text((folder.parent / limit.name).read_text())

    def occupied(self):
        """The names of the cgroups within that have a process in or beneath them."""
        names = set()
        for top in self.folders:
            for folder, _, _ in os.walk(top):
                with contextlib.suppress(OSError):  # it has just been removed
                    if Path(folder, "cgroup.procs").read_text():
                        names.update(Path(folder).relative_to(top).parts)
        return names


def remove(folders):
    """Whether all are gone. The kernel refuses while a process is left in one."""
    for top in folders:
        for folder, _, _ in os.walk(top, topdown=False):
            with contextlib.suppress(OSError):
                Path(folder).rmdir()
    return not any(folder.exists() for folder in folders)
