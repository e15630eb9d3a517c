"""Using the commands' asynchronous code from any thread, and from inside a running event loop."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from muster.api.errors import BadField
from muster.cli import connection, local_cluster
from muster.cli.errors import CommandError
from muster.cli.options import Target
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.local import cluster as local
from muster.local.errors import LocalClusterError
from muster.sdk.errors import MusterError

_T = TypeVar("_T")

logging.getLogger("muster").addHandler(logging.NullHandler())  # or Python would print warnings


class Cluster(NamedTuple):
    """Where to connect. It holds no credentials, so it may be pickled."""

    target: Target
    server: str = ""  # what the target must still lead to

    def pinned(self, client: Client) -> "Cluster":
        """The client's cluster and namespace, even if the user's defaults change later."""
        access = client.access
        if connection.is_local(access):  # whose port is new at each start
            return Cluster(Target(access.namespace, kubeconfig=local.kubeconfig()))
        return Cluster(self.target._replace(namespace=access.namespace), access.server.server)

    def call(self, work: Callable[[Client], Awaitable[_T]]) -> _T:
        try:
            return _in_a_thread(lambda: self._connected(work))
        except (CommandError, BadField, KubeError, LocalClusterError) as error:
            raise MusterError(str(error)) from None

    async def _connected(self, work: Callable[[Client], Awaitable[_T]]) -> _T:
        connection.check(self.target)
        if self.target.local and not local.is_up():
            await local_cluster.start_quietly()
        async with connection.connect(self.target) as client:
            if self.server not in ("", client.access.server.server):
                raise MusterError(
                    f"the job is in the cluster at {self.server}, and {client.access.origin} is"
                    " another one; switch back, or submit jobs with context=NAME"
                )
            return await work(client)


def _in_a_thread(work: Callable[[], Awaitable[_T]]) -> _T:
    """Ctrl-C cancels the work, and waits until it has cleaned up."""
    started = Future[asyncio.Task[object] | None]()

    async def main() -> _T:
        started.set_result(asyncio.current_task())
        return await work()

    with ThreadPoolExecutor(1, "muster") as thread:
        done = thread.submit(asyncio.run, main())
        try:
            return done.result()
        finally:
            if not done.done() and (task := started.result()):
                with contextlib.suppress(RuntimeError):  # its loop has just closed
                    task.get_loop().call_soon_threadsafe(task.cancel)
