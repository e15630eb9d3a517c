"""Running many independent writes concurrently."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

AT_ONCE = 32
_T = TypeVar("_T")


async def for_each_parallel(items: Iterable[_T], write: Callable[[_T], Awaitable[None]]) -> None:
    """After a failure no new write starts. Those under way finish, and then it is raised."""
    listed = list(items)
    pending, failures = iter(listed), list[Exception]()

    async def work() -> None:
        while not failures and (item := next(pending, None)) is not None:
            try:
                await write(item)
            except Exception as error:
                failures.append(error)

    await asyncio.gather(*(work() for _ in listed[:AT_ONCE]))
    if failures:
        raise failures[0]
