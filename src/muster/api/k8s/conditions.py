"""An object's `status.conditions`."""

from collections.abc import Iterable
from datetime import datetime

from muster.api.k8s.meta import Model, moment


class Condition(Model):
    type: str
    status: str
    reason: str = ""
    message: str | None = None
    last_transition_time: datetime | None = None
    observed_generation: int = 0

    @property
    def holds(self) -> bool:
        return self.status == "True"


def find_condition(conditions: Iterable[Condition], kind: str) -> Condition | None:
    return next((condition for condition in conditions if condition.type == kind), None)


def true_condition(conditions: Iterable[Condition], kind: str) -> Condition | None:
    """The condition of this type, if it is present and its status is True."""
    found = find_condition(conditions, kind)
    return found if found and found.holds else None


class Conditions:
    """Edits an object's conditions. A transition time changes only when the status does."""

    def __init__(self, conditions: Iterable[Condition], generation: int, now: float) -> None:
        self._by_type = {condition.type: condition for condition in conditions}
        self._generation = generation
        self._now = moment(now)

    def set(self, kind: str, holds: bool, reason: str, message: str) -> None:
        old = self._by_type.get(kind)
        since = old.last_transition_time if old and old.holds == holds else self._now
        self._by_type[kind] = Condition(kind, str(holds), reason, message, since, self._generation)

    def clear(self, kind: str, reason: str, message: str) -> None:
        """Set a condition to False if it is True. One that is absent stays absent."""
        if true_condition(self._by_type.values(), kind):
            self.set(kind, False, reason, message)

    def remove(self, kind: str) -> None:
        self._by_type.pop(kind, None)

    def done(self) -> tuple[Condition, ...]:
        return tuple(self._by_type.values())
