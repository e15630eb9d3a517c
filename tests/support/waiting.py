import asyncio
import inspect
import time

PATIENCE = 45
SHORTEST_PAUSE, LONGEST_PAUSE = 0.03, 0.2


async def until(probe, what="", timeout=PATIENCE, pause=None):
    """The first truthy result of `probe`, which may be async.

    An async probe usually costs a server some CPU, so it is tried less often the longer the wait
    lasts. `pause`, if given, is awaited between two tries, and returns when another is worthwhile.
    """
    began = time.monotonic()
    while True:
        result = probe()
        is_costly = inspect.isawaitable(result)
        if result := await result if is_costly else result:
            return result
        waited = time.monotonic() - began
        if waited > timeout:
            raise AssertionError(
                f"gave up waiting for {what() if callable(what) else what or probe}"
            )
        if pause:
            await pause()
        else:
            await asyncio.sleep(min(SHORTEST_PAUSE + is_costly * waited / 4, LONGEST_PAUSE))
