import asyncio
import inspect
import time

PATIENCE = 45


async def until(probe, what="", timeout=PATIENCE):
    """The first truthy result of `probe`, which may be async."""
    deadline = time.monotonic() + timeout
    while True:
        result = probe()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        if time.monotonic() > deadline:
            raise AssertionError(
                f"gave up waiting for {what() if callable(what) else what or probe}"
            )
        await asyncio.sleep(0.03)
