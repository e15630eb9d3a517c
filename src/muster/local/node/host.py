"""The machine that all the local nodes share."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import psutil

from muster.kube.client import Client
from muster.local.node.mount_points import MountPoints
from muster.local.node.sandbox import Sandbox

MOST_PODS = 110


@dataclass(frozen=True)
class Host:
    client: Client
    folder: Path  # has a folder for each pod, named by its UID
    files: Path  # what pods wrote in folders that were made for them
    sandbox: Sandbox | None  # None where there can be none
    mount_points: MountPoints
    api_port: int
    umask: int  # the user's own, for the files that pods write

    def logs(self, uid: str, container: str) -> Path:
        """Has `N.log`, or its later parts, for the container's run after N restarts."""
        return self.folder / uid / "logs" / container

    def scratch(self, uid: str) -> Path:
        """What is removed as soon as the pod ends, such as its copies of Secrets."""
        return self.folder / uid / "scratch"


def capacity(disk: Path) -> dict[str, str]:
    """Each node reports the whole machine, so that a small machine can run a multi-node job."""
    return {
        "cpu": str(len(os.sched_getaffinity(0))),
        "memory": f"{psutil.virtual_memory().total // 1024}Ki",
        "ephemeral-storage": f"{shutil.disk_usage(disk).total // 1024}Ki",
        "pods": str(MOST_PODS),
    }
