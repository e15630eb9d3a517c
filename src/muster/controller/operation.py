"""What a reconciler decides on: one thing to do now, or a time to look again."""

from collections.abc import Awaitable, Callable

from msgspec import Struct


class Move(Struct, frozen=True):
    what: str
    make: Callable[[], Awaitable[None]]
    chore: bool = False  # it only reports, and can wait for more urgent work

    def __str__(self) -> str:
        return self.what
