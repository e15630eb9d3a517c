"""The base classes of all Kubernetes models, and decoding them.

A model has only the fields that muster uses, and is never changed once it is read.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, ClassVar, NamedTuple, TypeVar

import msgspec

from muster import nesting
from muster.api.errors import BadField, abridged
from muster.api.k8s import malformed

Json = dict[str, Any]
_T = TypeVar("_T")

# The JSON names of `Object.unreadable` and `Object.ignored`, which no real object has.
_UNREADABLE, _IGNORED = READER_FIELDS = ("muster/unreadable", "muster/ignored")
# A day inside the range of `datetime`, so that both can be written in any time zone.
_EARLIEST = datetime(1, 1, 2, tzinfo=UTC).timestamp()
_LATEST = datetime(9999, 12, 30, tzinfo=UTC).timestamp()


class Model(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    RULES: ClassVar[tuple[tuple[str, str], ...]] = ()  # for the CRD: each CEL rule, and its message


class OwnerReference(Model):
    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool = False


class Meta(Model):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    annotations: dict[str, str] = msgspec.field(default_factory=dict)
    owner_references: tuple[OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()

    @property
    def controller(self) -> OwnerReference | None:
        return next((owner for owner in self.owner_references if owner.controller), None)

    @property
    def deleting(self) -> bool:
        return self.deletion_timestamp is not None


class Column(NamedTuple):
    """A column of `kubectl get`."""

    name: str
    path: str
    type: str = "string"
    wide: bool = False


class Object(Model, kw_only=True):
    API_VERSION: ClassVar[str]
    KIND: ClassVar[str]
    PLURAL: ClassVar[str]
    NAMESPACED: ClassVar[bool] = True
    SELECTOR: ClassVar[str] = ""  # a field selector, if muster watches only some of them
    # For the kinds that muster itself defines:
    VERSIONS: ClassVar[tuple[str, ...]] = ()
    # If they mean different things: the field of its spec that notes which one it was written in.
    VERSION_FIELD: ClassVar[str] = ""
    SHORT_NAMES: ClassVar[tuple[str, ...]] = ()
    COLUMNS: ClassVar[tuple[Column, ...]] = ()
    SCALE: ClassVar[Json | None] = None  # the paths of its `/scale`
    STATUS_APART: ClassVar[bool] = True  # whether its status is a subresource

    metadata: Meta = msgspec.field(default_factory=Meta)
    # Set by the reader, and not part of the stored object: what was malformed, and the fields that
    # the model lacks.
    unreadable: str = msgspec.field(default="", name=_UNREADABLE)
    ignored: tuple[str, ...] = msgspec.field(default=(), name=_IGNORED)

    @classmethod
    def group(cls) -> str:
        """The API group, which is empty for the core group."""
        return cls.API_VERSION.rpartition("/")[0]

    @classmethod
    def api_versions(cls) -> list[str]:
        """Those by which a manifest or an owner reference may name this kind of job."""
        others = (f"{cls.group()}/{each}" for each in cls.VERSIONS if cls.VERSION_FIELD)
        return [*dict.fromkeys((cls.API_VERSION, *others))]

    def require_readable(self) -> None:
        if self.unreadable:
            raise BadField(f"it is malformed: {self.unreadable}; correct that field")

    def ignored_fields(self) -> list[str]:
        """The fields of this object that muster accepts and does not act on.

        An object of a kind that muster defines must have been read by a `noting_reader`.
        """
        return [*self.ignored, *self.fields_without_effect()]

    def fields_without_effect(self) -> list[str]:
        """The fields that its model has, and that have no effect as they are set here."""
        return []

    def reference(self) -> OwnerReference:
        return OwnerReference(self.API_VERSION, self.KIND, self.metadata.name, self.metadata.uid)


ObjectT = TypeVar("ObjectT", bound=Object)


def reader(model: type[ObjectT]) -> Callable[[bytes], ObjectT]:
    """Make a decoder that never raises. It drops malformed fields and sets `unreadable`.

    The rest is kept, because a Workload with a broken spec must still be charged for the admission
    in its status, and a job that cannot run must still be shown to its user.
    """
    decode = msgspec.json.Decoder(model).decode

    def read(body: bytes) -> ObjectT:
        problem = ""
        if nesting.is_too_deep(body):
            body = nesting.truncate(body, nesting.MOST_DEPTH)
            problem = malformed.too_deep(body)
        try:
            stored = decode(body)
        except malformed.DECODE_ERRORS as error:
            stored = decode(malformed.readable_part(msgspec.Raw(body), model) or b"{}")
            problem = problem or abridged(str(error))
        stored.unreadable, stored.ignored = problem, ()  # the object's own JSON must not set these
        return stored

    return read


def decode_annotation(text: str, into: type[_T]) -> _T | None:
    """Decode the JSON in an annotation. Users can edit those, so any error gives None."""
    data = text.encode(errors="replace")
    try:
        return None if nesting.is_too_deep(data) else msgspec.json.decode(data, type=into)
    except malformed.DECODE_ERRORS:
        return None


def seconds(moment: datetime | None) -> float:
    """A timestamp as seconds since the epoch, or 0 if there is none."""
    if moment is None:
        return 0.0
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def moment(now: float, *, exact: bool = False) -> datetime:
    """The inverse of `seconds`. Unless `exact`, it is in whole seconds, as Kubernetes' own are."""
    now = min(max(now, _EARLIEST), _LATEST)
    return datetime.fromtimestamp(now if exact else int(now), UTC)


def title(stored: Object) -> str:
    """An object's name in messages, such as `Job team/train`."""
    meta = stored.metadata
    return f"{stored.KIND} {meta.namespace}/{meta.name}".replace(" /", " ")
