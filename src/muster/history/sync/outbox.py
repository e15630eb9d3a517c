"""The last changes of deleted jobs, which only this process still knows."""

from collections.abc import Iterator

import msgspec

from muster.history.changes import Change

MOST_BYTES = 32 * 2**20


class Outbox:
    """It outlasts a leader session. When it is nearly full it keeps records, and no manifests."""

    def __init__(self, most_bytes: int = MOST_BYTES) -> None:
        self._most_bytes = most_bytes
        self._size = 0
        self._changes: dict[str, tuple[Change, float, int]] = {}

    def __len__(self) -> int:
        return len(self._changes)

    def __contains__(self, uid: str) -> bool:
        return uid in self._changes

    def __iter__(self) -> Iterator[tuple[Change, float]]:
        """Each change, and since when it has waited."""
        return ((change, since) for change, since, _ in self._changes.values())

    def add(self, change: Change, since: float) -> bool:
        """Returns whether there was room."""
        uid = change.record.job.uid
        if uid in self._changes:  # a Workload that came after its job had gone
            return True
        if self._size > self._most_bytes * 3 / 4:
            change = change._replace(manifest=None)
        size = len(msgspec.json.encode(change.record)) + len(change.manifest or b"")
        if self._size + size > self._most_bytes:
            return False
        self._changes[uid] = change, since, size
        self._size += size
        return True

    def remove(self, uid: str) -> None:
        if found := self._changes.pop(uid, None):
            self._size -= found[2]
