"""Removes the cluster's cgroups and disks once the tests have ended, however they ended.

Processes, mounts and networks need no cleanup: the kernel ends them with the tests' process.
"""

import contextlib
import shutil
import subprocess
import sys
import time
from pathlib import Path

from tests.real import cgroups

PATIENCE = 60


@contextlib.contextmanager
def afterwards(disks, cgroup_folders):
    process = subprocess.Popen(
        [sys.executable, "-m", __name__, disks, *cgroup_folders],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        start_new_session=True,  # out of reach of a signal to the tests' process group
    )
    try:
        yield
    finally:
        process.communicate()
    assert process.returncode == 0, f"some of these are left: {cgroup_folders}"


def main(disks, *cgroup_folders):
    sys.stdin.read()  # the pipe closes when the tests' process does
    deadline = time.monotonic() + PATIENCE
    while not cgroups.remove(cgroup_folders):
        if time.monotonic() > deadline:
            return 1
        time.sleep(0.05)
    shutil.rmtree(disks, ignore_errors=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
