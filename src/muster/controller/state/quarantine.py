"""The Workloads on which the scheduler raised an exception. Each is left out for a while."""

import math

# In seconds. The pause doubles each time.
FIRST_PAUSE = 5.0
LONGEST_PAUSE = 3600.0  # after each failure the whole cluster is listed again


class Quarantine:
    """By UID. It outlasts a leader session, since such an exception ends the session."""

    def __init__(self) -> None:
        self._until: dict[str, float] = {}
        self._last_pauses: dict[str, float] = {}

    def __contains__(self, uid: str) -> bool:
        return uid in self._until

    def add(self, uid: str, now: float) -> None:
        pause = min(2 * self._last_pauses.get(uid, FIRST_PAUSE / 2), LONGEST_PAUSE)
        self._last_pauses[uid], self._until[uid] = pause, now + pause

    def due_at(self) -> float:
        return min(self._until.values(), default=math.inf)

    def take_due(self, now: float) -> list[str]:
        """Those whose pause is over."""
        due = [uid for uid, until in self._until.items() if until <= now]
        for uid in due:
            del self._until[uid]
        return due

    def forget(self, uid: str) -> None:
        self._until.pop(uid, None)
        self._last_pauses.pop(uid, None)
