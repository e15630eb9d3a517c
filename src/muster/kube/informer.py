"""An in-memory copy of one resource, fed by its watch and by the replies to our own writes.

Taking in replies means that a controller never acts twice because the watch lags its own write. It
also means two sources that can overtake each other. They are put in order by resourceVersion, which
only grows within one resource.
"""

import logging
from collections.abc import Callable, Collection, Hashable, Iterable
from functools import partial
from typing import Generic, Protocol, TypeVar

import msgspec

from muster import nesting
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


_decode_envelope = partial(nesting.decode, msgspec.json.Decoder(Envelope).decode)


def key_of(stored: Stored) -> Key:
    return Key(stored.metadata.namespace, stored.metadata.name)


def version_of(stored: Stored) -> int:
    return int(stored.metadata.resource_version or 0)  # a Status or a dry run has none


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
        if old is not None and (value := self._value(old)) is not None:
            del self._groups[value][old.metadata.uid]
            if not self._groups[value]:
                del self._groups[value]
        if new is not None and (value := self._value(new)) is not None:
            self._groups.setdefault(value, {})[new.metadata.uid] = new

    def _value(self, stored: T) -> Hashable:
        try:
            return self._value_of(stored)
        except Exception:
            log.exception("cannot index %s", key_of(stored))
            return None


class Informer(Generic[T]):
    def __init__(self, resource: Resource, read: Callable[[bytes], T]) -> None:
        self.resource = resource
        self.position = 0  # the watch has delivered everything up to this version
        # Gets each object with its JSON, before the informer takes it in. It must not raise.
        self.on_decode: Callable[[T, bytes], None] = lambda stored, body: None
        # Gets the stored object with the JSON of its DELETED event, before the listeners are told.
        self.on_deleted: Callable[[T, bytes], None] = lambda stored, body: None
        # Gives what is stored for each object: itself, or a copy with what the reader adds.
        self.amend: Callable[[T], T] = lambda stored: stored
        self._read = read
        self._objects: dict[Key, T] = {}
        self._indexes: list[Index[T]] = []
        self._listeners: list[Callable[[T | None, T | None], None]] = []
        # What replies have shown and the watch has not yet, with the last version seen of each.
        self._ahead: dict[
            Key, int
        ] = {}  # kept after a delete, to reject older objects of that name
        self._tombstones: dict[str, int] = {}  # by UID
        # What was known when the current list began.
        self._newest_before = 0
        self._tombstones_before: set[str] = set()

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

    def upsert(self, reply: bytes) -> None:
        """Take in an object that came from a write or a direct read."""
        seen = _decode_envelope(reply)
        key, version = key_of(seen), version_of(seen)
        is_newer = version > max(self.position, self._ahead.get(key, 0))
        if is_newer and seen.metadata.uid not in self._tombstones and (new := self.decode(reply)):
            self._ahead[key] = version
            self._set(key, new)

    def put(self, key: Key, new: T | None) -> None:
        """Store an object that was derived from others, and not read from the API server."""
        self._store(key, new)

    def tombstone(self, key: Key, uid: str) -> None:
        """Remove an object that a reply has shown to be gone. An unknown UID is ignored."""
        if (old := self._objects.get(key)) is not None and old.metadata.uid == uid:
            self._tombstones[uid] = version_of(old)
            self._set(key, None)

    def observe(self, event: str, body: bytes) -> None:
        """Take in one watch event.

        An object that a reply has already brought is not decoded again.
        """
        seen = _decode_envelope(body)
        key, uid, version = key_of(seen), seen.metadata.uid, version_of(seen)
        if version <= self.position:  # a list has overtaken the watch
            return
        self.position = version
        if event == "BOOKMARK":
            self._forget_unwatched()
            return
        if event == "DELETED":
            self._tombstones.pop(uid, None)
            if (old := self._objects.get(key)) is not None and old.metadata.uid == uid:
                self.on_deleted(old, body)
        known = self._ahead.get(key, 0)
        if version >= known:
            self._ahead.pop(key, None)
            if event == "DELETED" or uid in self._tombstones:
                self._set(key, None)
            elif version > known:
                self._set(key, self.decode(body))

    def begin_list(self) -> None:
        """A list is about to be read. It will be newer than every reply taken in so far."""
        self._newest_before = max([self.position, *self._ahead.values()])
        self._tombstones_before = set(self._tombstones)

    def replace(self, listed: Iterable[T], version: int) -> None:
        """Take in a whole list, reporting what changed and what vanished since the last event."""
        if version < self._newest_before:  # etcd was restored from a backup
            self._ahead, self._tombstones = {}, {}
        elif version < self.position:  # the watch has overtaken the list
            return
        fresh = {key_of(new): new for new in listed}
        uids = {new.metadata.uid for new in fresh.values()}
        self.position = version
        self._ahead = {key: known for key, known in self._ahead.items() if known > version}
        # A tombstone is needed for as long as its DELETED event is still to come.
        self._tombstones = {
            uid: known
            for uid, known in self._tombstones.items()
            if uid not in self._tombstones_before and (uid in uids or known > version)
        }
        for key in [key for key in self._objects if key not in fresh and key not in self._ahead]:
            self._set(key, None)
        for key, new in fresh.items():
            old = self._objects.get(key)
            outdated = key in self._ahead or new.metadata.uid in self._tombstones
            if not outdated and (old is None or old.metadata != new.metadata):
                self._set(key, new)

    def decode(self, body: bytes) -> T | None:
        """None if the object cannot be read: it counts as absent, and holds up no other."""
        try:
            stored = nesting.decode(self._read, body)
        except Exception as error:
            key = key_of(_decode_envelope(body))
            bug = not isinstance(error, msgspec.DecodeError)
            log.error("cannot read %s %s: %s", self.resource, key, error, exc_info=bug)
            return None
        self.on_decode(stored, body)
        return stored

    def _forget_unwatched(self) -> None:
        """Drop objects from replies that the watch has passed without reporting them.

        They are outside its selectors, and would never be updated.
        """
        for key in [key for key, known in self._ahead.items() if known <= self.position]:
            del self._ahead[key]
            self._set(key, None)

    def _set(self, key: Key, new: T | None) -> None:
        self._store(key, None if new is None else self.amend(new))

    def _store(self, key: Key, new: T | None) -> None:
        old = self._objects.get(key)
        if old is not None and new is not None and old.metadata.uid != new.metadata.uid:
            self._store(key, None)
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
