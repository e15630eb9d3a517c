"""Reading and writing pipes, terminals and files without holding up the event loop.

asyncio's own pipes refuse plain files, and make a descriptor non-blocking for all who share it,
such as the user's shell.
"""

import asyncio
import os
import select
from io import FileIO

CHUNK = 2**16


async def read(source: FileIO) -> bytes:
    """The next bytes, which are none at the end."""
    while True:
        await ready(source)
        if (data := read_now(source)) is not None:
            return data


def read_now(source: FileIO) -> bytes | None:
    """None if a non-blocking source has nothing yet."""
    try:
        return source.read(CHUNK)
    except OSError:  # which is how a terminal ends
        return b""


async def write(target: FileIO, data: bytes) -> None:
    left = memoryview(data)
    while left:
        await ready(target, to_write=True)
        left = left[target.write(left[: select.PIPE_BUF]) or 0 :]  # more than that could block


async def ready(file: FileIO, *, to_write: bool = False) -> None:
    loop, event = asyncio.get_running_loop(), asyncio.Event()
    own = os.dup(file.fileno())  # others may wait for the same file, or close it meanwhile
    try:
        (loop.add_writer if to_write else loop.add_reader)(own, event.set)
    except OSError:  # a plain file cannot be waited for, and is always ready
        await asyncio.sleep(0)
    else:
        await event.wait()
    finally:
        (loop.remove_writer if to_write else loop.remove_reader)(own)
        os.close(own)
