"""The logs of deleted pods, which stay on disk where a kubelet would remove them.

A pod's logs never move, so a reader cannot miss them. `by-owner/OWNER/POD` says what the pod was.
"""

import asyncio
import contextlib
import heapq
from collections.abc import Iterator
from pathlib import Path

import msgspec

from muster import keys
from muster.local.layout import remove, write_private
from muster.local.node.logs import LEAST_ROOM
from muster.local.node.pod import Pod

MOST_BYTES = 2 * 2**30
_DESCRIPTION = "pod.json"


class LogArchive:
    def __init__(self, pods: Path, most_bytes: int = MOST_BYTES) -> None:
        """`pods` has a folder for each pod, named by its UID."""
        self._pods = pods
        self._room = most_bytes
        self._oldest_first: list[tuple[float, str]] = []  # a heap
        self._sizes: dict[str, int] = {}

    def describe(self, pod: Pod) -> None:
        """Call this as a pod starts, and once it is deleted. One with no owner is not kept."""
        meta = pod.metadata
        owners = (each["uid"] for each in meta.owner_references if each.get("controller"))
        owner = meta.labels.get(keys.JOB_UID) or next(owners, "")
        if not owner.replace("-", "").isalnum():  # it becomes the name of a folder
            return
        inits = [
            {"name": c.name, "restartPolicy": c.restart_policy} for c in pod.spec.init_containers
        ]
        spec = {"nodeName": pod.spec.node_name, "initContainers": inits}
        description = {"metadata": meta, "spec": spec, "status": pod.status}
        entry, link = self._index(owner) / meta.uid, self._pods / meta.uid / _DESCRIPTION
        with contextlib.suppress(OSError):  # a full disk loses the log, and not the job
            for folder in (link.parent, entry.parent):
                folder.mkdir(parents=True, exist_ok=True)
            if not link.is_symlink():
                link.symlink_to(Path("..", "..") / entry.relative_to(self._pods.parent))
            write_private(entry, msgspec.json.encode(description).decode())

    async def take(self, uid: str) -> None:
        """Keep the folder of a pod that is gone, and remove the oldest that no longer fit."""
        if uid in self._sizes:
            return
        if (found := await asyncio.to_thread(self._measure, uid)) is None:
            await self._remove(uid)
            return
        deleted_at, self._sizes[uid] = found
        self._room -= self._sizes[uid]
        heapq.heappush(self._oldest_first, (deleted_at, uid))
        while self._room < 0:
            _, oldest = heapq.heappop(self._oldest_first)
            self._room += self._sizes.pop(oldest)
            await self._remove(oldest)

    def pods_of(self, owner: str) -> Iterator[tuple[bytes, Path]]:
        """The JSON of each pod as it was last described, and the folder of its containers' logs."""
        for entry in self._index(owner).glob("[!.]*"):
            with contextlib.suppress(FileNotFoundError):
                yield entry.read_bytes(), self._pods / entry.name / "logs"

    def _index(self, owner: str) -> Path:
        return self._pods.parent / "by-owner" / owner

    def _measure(self, uid: str) -> tuple[float, int] | None:
        """When it was deleted, and its size. None if there is nothing to keep."""
        description = self._pods / uid / _DESCRIPTION
        sizes = [part.stat().st_size for part in (self._pods / uid).glob("logs/*/*")]
        if not (sizes and description.exists()):
            return None
        return description.stat().st_mtime, max(sum(sizes), LEAST_ROOM)

    async def _remove(self, uid: str) -> None:
        if (link := self._pods / uid / _DESCRIPTION).is_symlink():
            with contextlib.suppress(OSError):  # the owner may have other pods
                (entry := link.resolve()).unlink()
                entry.parent.rmdir()
        await asyncio.to_thread(remove, self._pods / uid)
