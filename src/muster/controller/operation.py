"""What a reconciler decides on: one thing to do now, or a time to look again."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

# A reason or a status waits this many seconds to be written, since it is often overtaken.
SETTLE = 0.25


class Operation(Struct, frozen=True):
    name: str
    run: Callable[[], Awaitable[None]]
    low_priority: bool = False  # it only reports, and can wait for more urgent work

    def __str__(self) -> str:
        return self.name
