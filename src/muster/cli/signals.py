"""Cleaning up when a command is told to end."""

import asyncio
import contextlib
import signal
from collections.abc import Iterator

_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGTERM)


@contextlib.contextmanager
def orderly_exit() -> Iterator[None]:
    """Have a closed terminal, or `kill`, unwind the command as Ctrl-C does, and then end it."""
    loop, task, received = asyncio.get_running_loop(), asyncio.current_task(), list[int]()
    assert task is not None

    def unwind(signum: int) -> None:
        if not received:  # a closed terminal can send two, and the second must not end the clean-up
            task.cancel()
        received.append(signum)

    for signum in _ENDING_SIGNALS:
        if signal.getsignal(signum) != signal.SIG_IGN:  # as under nohup
            loop.add_signal_handler(signum, unwind, signum)
    try:
        yield
    finally:
        for signum in _ENDING_SIGNALS:
            loop.remove_signal_handler(signum)
        if received:
            signal.raise_signal(received[0])
