"""The Event. Each subclass has the `SELECTOR` of the few that muster watches."""

from datetime import datetime

from msgspec import field

from muster.api.k8s.meta import Model, Object


class _Subject(Model):
    name: str = ""
    uid: str = ""


class Event(Object):
    API_VERSION = "v1"
    KIND = "Event"
    PLURAL = "events"

    involved_object: _Subject = field(default_factory=_Subject)
    reason: str = ""
    message: str = ""
    last_timestamp: datetime | None = None
