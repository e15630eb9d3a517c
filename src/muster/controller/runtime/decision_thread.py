"""A thread for decisions, with an event loop and a Client of its own.

However long a decision takes there, the main loop goes on renewing the Lease and answering the
webhook. A thread that is busy cannot be cancelled, so it is stopped from outside: its connections
are cut. That also stops a request which had passed the Lease's fence and had not yet been sent.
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
LOOK_EVERY = 1.0
YIELDS_WITHIN = 0.1  # work that is not busy ends by then, and logs no failures of cut requests
CLOSES_WITHIN = 1.0
_T = TypeVar("_T")


class Stuck(Exception):
    """Nothing but the end of the process frees the thread."""


class _Loop(asyncio.SelectorEventLoop):
    """One whose connections another thread can cut."""

    def __init__(self) -> None:
        super().__init__()
        self.over = threading.Event()  # of the work whose turn it is
        self._sockets = weakref.WeakSet[socket.socket]()
        self._sockets_lock = threading.Lock()

    async def sock_connect(self, sock: socket.socket, address: Any) -> None:
        await super().sock_connect(sock, address)
        with self._sockets_lock:
            if self.over.is_set():
                raise ConnectionAbortedError("this replica no longer leads")
            self._sockets.add(sock)

    def cut(self, over: threading.Event) -> None:
        with self._sockets_lock:
            over.set()
            for sock in self._sockets:
                with contextlib.suppress(OSError):
                    sock.shutdown(socket.SHUT_RDWR)


class DecisionThread:
    """Use as `async with Backroom(access) as backroom`, from the main loop."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._loop = _Loop()
        self._thread = threading.Thread(target=self._main, name="decisions", daemon=True)
        self._turn = asyncio.Lock()
        # Counted and not timed, so that a process which was frozen is not taken for stuck.
        self._looks_unanswered = 0

    async def __aenter__(self) -> Self:
        self._thread.start()
        self._client = await self.ask(lambda: Client(self._access))
        return self

    async def __aexit__(self, *error: object) -> None:
        """A thread that is still busy is left to end with the process."""
        asyncio.run_coroutine_threadsafe(self._close(), self._loop)
        await asyncio.to_thread(self._thread.join, CLOSES_WITHIN)

    async def ask(self, question: Callable[[], _T]) -> _T:
        """Call it on the thread, between two decisions."""

        async def answer() -> _T:
            return question()

        return await self._submit(answer())

    async def run(self, work: Callable[[Client], Awaitable[_T]]) -> _T:
        """It begins once all earlier work has ended, and can send nothing once this has."""
        over = threading.Event()
        outcome = self._submit(self._take_turn(work, over))
        try:
            while not (await asyncio.wait([outcome], timeout=LOOK_EVERY))[0]:
                self._check_progress()
        except BaseException:
            outcome.cancel()
            try:
                await asyncio.wait([self._submit(self._vacated())], timeout=YIELDS_WITHIN)
            finally:
                self._loop.cut(over)
            raise
        return outcome.result()

    def _submit(self, coroutine: Coroutine[Any, Any, _T]) -> asyncio.Future[_T]:
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, self._loop))

    def _check_progress(self) -> None:
        self._looks_unanswered += 1
        if self._looks_unanswered * LOOK_EVERY > STUCK_AFTER:
            stack = traceback.format_stack(sys._current_frames().get(self._thread.ident or 0))
            raise Stuck(f"one decision has taken {STUCK_AFTER:.0f} s, and is at\n{''.join(stack)}")
        self._loop.call_soon_threadsafe(self._answer_check)

    # The rest runs on the thread.

    def _main(self) -> None:
        with contextlib.closing(self._loop):
            self._loop.run_forever()

    def _answer_check(self) -> None:
        if not self._loop.over.is_set():  # work that outlasts its cancellation is stuck too
            self._looks_unanswered = 0

    async def _take_turn(
        self, work: Callable[[Client], Awaitable[_T]], over: threading.Event
    ) -> _T:
        async with self._turn:
            self._loop.over = over
            return await work(self._client.fenced(lambda: 0 if over.is_set() else math.inf))

    async def _vacated(self) -> None:
        async with self._turn:
            pass

    async def _close(self) -> None:
        async with self._client:
            await self._vacated()
        self._loop.stop()
