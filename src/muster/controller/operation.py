"""What a reconciler decides to do next. With nothing to do, it gives a time to reconcile again."""

from collections.abc import Awaitable, Callable
from enum import Enum, auto

from msgspec import Struct

from muster.core.workload import actions

# A wait reason or a status is written after this many seconds, since it often changes again soon.
SETTLE = 0.25


class Purpose(Enum):
    """What an operation is for. If the API server refuses it, the job's user is told this."""

    START_JOB = auto()
    STOP_JOB = auto()
    RESET_JOB = auto()
    STORE_STATE = auto()
    STORE_COUNTS = auto()
    CREATE_WORKLOAD = auto()
    CHANGE_PODS = auto()
    OTHER = auto()


_PURPOSES: dict[type[actions.Action], Purpose] = {
    actions.Start: Purpose.START_JOB,
    actions.Stop: Purpose.STOP_JOB,
    actions.Reset: Purpose.RESET_JOB,
    actions.Fail: Purpose.STORE_STATE,
    actions.CreateWorkload: Purpose.CREATE_WORKLOAD,
    actions.DeletePods: Purpose.CHANGE_PODS,
}
_ONLY_REPORT = (
    actions.SetWaitReason,
    actions.SetExpectedStart,
    actions.SetPodsReady,
    actions.SetAwaitsReplacements,
)


class Operation(Struct, frozen=True):
    name: str  # tells it from the job's other operations, each of which has its own backoff
    run: Callable[[], Awaitable[None]]
    purpose: Purpose = Purpose.OTHER
    low_priority: bool = False  # it only reports, and can wait for more urgent work

    @classmethod
    def for_action(cls, action: actions.Action, run: Callable[[], Awaitable[None]]) -> "Operation":
        purpose = _PURPOSES.get(type(action), Purpose.OTHER)
        return cls(type(action).__name__, run, purpose, isinstance(action, _ONLY_REPORT))

    @classmethod
    def in_memory(cls, name: str, change: Callable[[], None] = lambda: None) -> "Operation":
        async def run() -> None:
            change()

        return cls(name, run)

    def __str__(self) -> str:
        return self.name
