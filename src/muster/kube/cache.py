"""A local copy of one resource, fed by its watch and by the replies to our own writes.

Taking in replies means that a controller never acts twice because the watch lags its own write. It
also means two sources that can overtake each other. They are put in order by resourceVersion, which
is a counter that only grows within one resource.
"""

import logging
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Generic, Protocol, TypeVar

import msgspec

from muster.kube.resource import Key, Resource

log = logging.getLogger(__name__)


class Identity(Protocol):
    @property
    def namespace(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def uid(self) -> str: ...
    @property
    def resource_version(self) -> str: ...


class Stored(Protocol):
    @property
    def metadata(self) -> Identity: ...


T = TypeVar("T", bound=Stored)


class _Meta(msgspec.Struct, rename="camel"):
    namespace: str = ""
    name: str = ""
    uid: str = ""
    resource_version: str = "0"


class Envelope(msgspec.Struct):
    """The part of any object that can always be read."""

    metadata: _Meta


def key_of(stored: Stored) -> Key:
    return Key(stored.metadata.namespace, stored.metadata.name)


def version_of(stored: Stored) -> int:
    return int(stored.metadata.resource_version)


class Index(Generic[T]):
    """Objects by a value computed from each. Those that give None are left out."""

    def __init__(self, value_of: Callable[[T], Hashable]) -> None:
        self._value_of = value_of
        self._groups: dict[Hashable, dict[str, T]] = {}

    def __getitem__(self, value: Hashable) -> Collection[T]:
        group = self._groups.get(value)
        return group.values() if group else ()

    def first(self, value: Hashable) -> T | None:
        return next(iter(self[value]), None)

    def move(self, old: T | None, new: T | None) -> None:
        if old is not None and (value := self._value_of(old)) is not None:
            del self._groups[value][old.metadata.uid]
            if not self._groups[value]:
                del self._groups[value]
        if new is not None and (value := self._value_of(new)) is not None:
            self._groups.setdefault(value, {})[new.metadata.uid] = new


class Cache(Generic[T]):
    def __init__(self, resource: Resource, read: Callable[[bytes], T]) -> None:
        self.resource = resource
        self.position = 0  # the watch has delivered everything up to this version
        self._read = read
        self._objects: dict[Key, T] = {}
        self._indexes: list[Index[T]] = []
        self._listeners: list[Callable[[T | None, T | None], None]] = []
        self._ahead: set[Key] = set()  # known from a reply, and not yet from the watch
        self._buried: set[str] = set()  # UIDs known to be gone, likewise

    def get(self, namespace: str, name: str) -> T | None:
        return self._objects.get(Key(namespace, name))

    def values(self) -> Collection[T]:
        return self._objects.values()

    def index(self, value_of: Callable[[T], Hashable]) -> Index[T]:
        index = Index(value_of)
        for stored in self.values():
            index.move(None, stored)
        self._indexes.append(index)
        return index

    def listen(self, listener: Callable[[T | None, T | None], None]) -> None:
        """Call `listener(old, new)` on each change. Where both are given they have one UID."""
        self._listeners.append(listener)

    def absorb(self, reply: bytes) -> None:
        """Take in an object that came from a write or a direct read."""
        new = self.decode(reply)
        if new is not None and version_of(new) > self.position and self._offer(new):
            self._ahead.add(key_of(new))

    def bury(self, key: Key, uid: str) -> None:
        """A reply has shown that this object is gone."""
        if (old := self._objects.get(key)) is not None and old.metadata.uid == uid:
            self._buried.add(uid)
            self._set(key, None)

    def observe(self, event: str, body: bytes) -> None:
        """Take in one event of the watch."""
        new = self.decode(body) if event in ("ADDED", "MODIFIED") else None
        seen: Stored = new or msgspec.json.decode(body, type=Envelope)
        self.position = version_of(seen)
        key = key_of(seen)
        if new is not None:
            self._offer(new)
        elif event == "DELETED":
            self._buried.discard(seen.metadata.uid)
        old = self._objects.get(key)
        if old is None or version_of(old) <= self.position:
            self._ahead.discard(key)
            if new is None:
                self._set(key, None)

    def begin_list(self) -> None:
        """A list is about to be read. It will be newer than every reply taken in so far."""
        self._ahead.clear()
        self._buried.clear()

    def replace(self, listed: Iterable[T], version: int) -> None:
        """Take in a whole list, reporting what changed and what vanished since the last event."""
        fresh = {key_of(new): new for new in listed if new.metadata.uid not in self._buried}
        self._ahead = {
            key
            for key in self._ahead
            if key in self._objects and version_of(self._objects[key]) > version
        }
        self.position = version
        for key in [key for key in self._objects if key not in fresh and key not in self._ahead]:
            self._set(key, None)
        for key, new in fresh.items():
            old = self._objects.get(key)
            if key not in self._ahead and (old is None or old.metadata != new.metadata):
                self._set(key, new)

    def decode(self, body: bytes) -> T | None:
        """None if the object cannot be read: it counts as absent, and holds up no other."""
        try:
            return self._read(body)
        except msgspec.DecodeError as error:
            key = key_of(msgspec.json.decode(body, type=Envelope))
            log.error("cannot read %s %s: %s", self.resource, key, error)
            return None

    def _offer(self, new: T) -> bool:
        old = self._objects.get(key := key_of(new))
        if new.metadata.uid in self._buried:
            return False
        if old is not None and version_of(old) >= version_of(new):
            return False
        self._set(key, new)
        return True

    def _set(self, key: Key, new: T | None) -> None:
        old = self._objects.get(key)
        if old is not None and new is not None and old.metadata.uid != new.metadata.uid:
            self._set(key, None)
            old = None
        if new is not None:
            self._objects[key] = new
        elif self._objects.pop(key, None) is None:
            return
        for index in self._indexes:
            index.move(old, new)
        for listener in self._listeners:
            try:
                listener(old, new)
            except Exception:
                log.exception("a listener failed on %s %s", self.resource, key)
