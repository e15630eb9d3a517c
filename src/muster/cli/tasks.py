"""Background tasks that end with the command."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any


@contextlib.asynccontextmanager
async def background() -> AsyncIterator[Callable[[Coroutine[Any, Any, object]], asyncio.Task[Any]]]:
    """Tasks that end with the block. The first to fail ends the block with its own exception."""
    tasks: list[asyncio.Task[Any]] = []
    try:
        async with asyncio.TaskGroup() as group:

            def spawn(work: Coroutine[Any, Any, object]) -> asyncio.Task[Any]:
                tasks.append(group.create_task(work))
                return tasks[-1]

            yield spawn
            for task in tasks:
                task.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
