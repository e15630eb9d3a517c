"""The thread on which a leader works, with an event loop and a `Client` of its own.

However long a decision takes there, the main loop goes on renewing the Lease and answering the
webhook. A busy thread cannot be cancelled, so it is stopped from outside, by cutting its
connections. That also stops a request that had passed the Lease's fence and was not yet sent.
"""

import asyncio
import contextlib
import math
import socket
import sys
import threading
import traceback
import weakref
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Self, TypeVar

from muster.kube.client import Client
from muster.kube.kubeconfig import Access

STUCK_AFTER = 300.0
CHECK_EVERY = 1.0
YIELDS_WITHIN = 0.1  # idle work ends by then, before the cut can make it log errors
CLOSES_WITHIN = 1.0
_T = TypeVar("_T")


class Stuck(Exception):
    """The thread does not respond, and only ending the process will stop it."""


class _Loop(asyncio.SelectorEventLoop):
    """An event loop whose connections another thread can cut."""

    def __init__(self) -> None:
        super().__init__()
        self.cancelled = threading.Event()  # set once the current work is cancelled
        self._sockets = weakref.WeakSet[socket.socket]()
        self._sockets_lock = threading.Lock()

    async def sock_connect(self, sock: socket.socket, address: Any) -> None:
        await super().sock_connect(sock, address)
        with self._sockets_lock:
            if self.cancelled.is_set():
                raise ConnectionAbortedError("this replica no longer leads")
            self._sockets.add(sock)

    def cut(self, cancelled: threading.Event) -> None:
        with self._sockets_lock:
            cancelled.set()
            for sock in self._sockets:
                with contextlib.suppress(OSError):
                    sock.shutdown(socket.SHUT_RDWR)


class DecisionThread:
    """Use it from the main loop, as an async context manager."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._loop = _Loop()
        self._thread = threading.Thread(target=self._main, name="decisions", daemon=True)
        self._running = asyncio.Lock()
        # Counted and not timed, so that a process which was frozen is not taken for stuck.
        self._missed_checks = 0

    async def __aenter__(self) -> Self:
        self._thread.start()
        self._client = await self.ask(lambda: Client(self._access))
        return self

    async def __aexit__(self, *error: object) -> None:
        """A thread that is still busy is left to end with the process."""
        asyncio.run_coroutine_threadsafe(self._close(), self._loop)
        await asyncio.to_thread(self._thread.join, CLOSES_WITHIN)

    async def ask(self, function: Callable[[], _T]) -> _T:
        """Call the function on the thread, between two decisions."""

        async def call() -> _T:
            return function()

        return await self._submit(call())

    async def run(self, work: Callable[[Client], Awaitable[_T]]) -> _T:
        """The work begins once all earlier work has ended. Once cancelled, it can send nothing."""
        cancelled = threading.Event()
        outcome = self._submit(self._run_alone(work, cancelled))
        try:
            while not (await asyncio.wait([outcome], timeout=CHECK_EVERY))[0]:
                self._check_progress()
        except BaseException:
            outcome.cancel()
            try:
                await asyncio.wait([self._submit(self._until_idle())], timeout=YIELDS_WITHIN)
            finally:
                self._loop.cut(cancelled)
            raise
        return outcome.result()

    def _submit(self, coroutine: Coroutine[Any, Any, _T]) -> asyncio.Future[_T]:
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, self._loop))

    def _check_progress(self) -> None:
        self._missed_checks += 1
        if self._missed_checks * CHECK_EVERY > STUCK_AFTER:
            stack = traceback.format_stack(sys._current_frames().get(self._thread.ident or 0))
            raise Stuck(f"one decision has taken {STUCK_AFTER:.0f} s, and is at\n{''.join(stack)}")
        self._loop.call_soon_threadsafe(self._answer_check)

    # The rest runs on the thread.

    def _main(self) -> None:
        with contextlib.closing(self._loop):
            self._loop.run_forever()

    def _answer_check(self) -> None:
        if not self._loop.cancelled.is_set():  # work that outlasts its cancellation is stuck too
            self._missed_checks = 0

    async def _run_alone(
        self, work: Callable[[Client], Awaitable[_T]], cancelled: threading.Event
    ) -> _T:
        async with self._running:
            self._loop.cancelled = cancelled
            return await work(self._client.fenced(lambda: 0 if cancelled.is_set() else math.inf))

    async def _until_idle(self) -> None:
        async with self._running:
            pass

    async def _close(self) -> None:
        async with self._client:
            await self._until_idle()
        self._loop.stop()
