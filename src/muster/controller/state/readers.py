"""Which objects each Workload was read with, so that a change to one re-reads only its users."""

from collections.abc import Collection, Hashable, Iterable
from typing import Generic, TypeVar

_Key = TypeVar("_Key", bound=Hashable)


class Readers(Generic[_Key]):
    """Workloads are named by their UIDs."""

    def __init__(self) -> None:
        self._read_by: dict[str, Collection[_Key]] = {}
        self._readers: dict[_Key, dict[str, None]] = {}

    def of(self, key: _Key) -> Iterable[str]:
        return self._readers.get(key, ())

    def set(self, uid: str, read: Collection[_Key]) -> None:
        self.forget(uid)
        self._read_by[uid] = read
        for key in read:
            self._readers.setdefault(key, {})[uid] = None

    def forget(self, uid: str) -> None:
        for key in self._read_by.pop(uid, ()):
            del self._readers[key][uid]
            if not self._readers[key]:
                del self._readers[key]
