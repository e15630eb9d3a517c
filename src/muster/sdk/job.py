"""A submitted job, as a Python caller holds it."""

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from muster.api.logs.container_log import ContainerLog
from muster.cli.submit.creation import delete_job
from muster.kube.client import Client
from muster.logs.find import find_logs
from muster.sdk import following
from muster.sdk.blocking import Cluster
from muster.sdk.results import Ending, read_ending, text_of
from muster.view.jobs import JobView

_Result = TypeVar("_Result", covariant=True)


@dataclass(frozen=True)
class Job(Generic[_Result]):
    """It stands for one job by its UID. It may be pickled, and used from any thread."""

    name: str
    namespace: str
    uid: str = field(repr=False)
    cluster: Cluster = field(repr=False)
    is_function: bool = field(repr=False)

    @property
    def handle(self) -> str:
        """Its name for the `muster` command."""
        return self._identity.handle

    def status(self) -> JobView:
        """The fields of `muster jobs -o json`, such as `state`, `reason` and `exit_code`."""
        return self.cluster.call(lambda client: following.look(client, self._identity)).view

    def wait(self, timeout: float | None = None) -> JobView:
        """Its status once it has ended in any way. After a `TimeoutError`, the job goes on."""
        return self.cluster.call(
            lambda client: following.ended(client, self._identity, timeout)
        ).view

    def result(self, timeout: float | None = None, *, rank: int = 0) -> _Result:
        """Wait for what the function returns in that rank. For a command, that is None.

        If the function raised an exception in any rank, this raises it, with the remote traceback
        as its cause. If the job failed in another way, this raises `JobFailed`.
        """
        value: _Result = self._returned(timeout, rank)[0]
        return value

    def results(self, timeout: float | None = None) -> list[_Result]:
        """Like `result`, for every rank in order."""
        return self._returned(timeout, None)

    def logs(self, *, rank: int | None = None, attempt: int | None = None) -> str:
        """What it has written so far. With several ranks, each line begins with `[RANK] `."""

        async def read(client: Client) -> list[ContainerLog]:
            job = await following.find(client, self._identity)
            who = None if rank is None else str(rank)
            found = await find_logs(
                client, self.namespace, self.uid, job, attempt=attempt, rank=who
            )
            return [await found.read(log) for log in found.logs]

        if len(logs := self.cluster.call(read)) == 1:
            return text_of(logs[0])
        return "".join(
            f"[{log.rank}] {line}\n" for log in logs for line in text_of(log).splitlines()
        )

    def cancel(self) -> None:
        """Delete the job, as `muster cancel` does, but do not wait for its pods to stop."""

        async def delete(client: Client) -> None:
            if job := await following.find(client, self._identity):
                await delete_job(client, job)

        self.cluster.call(delete)

    @property
    def _identity(self) -> following.Identity:
        return following.Identity(self.namespace, self.name, self.uid)

    def _returned(self, timeout: float | None, rank: int | None) -> list[Any]:
        async def read(client: Client) -> Ending:
            seen = await following.ended(client, self._identity, timeout)
            return await read_ending(client, seen, rank, is_function=self.is_function)

        # The function's own exception is raised outside the call, which translates some.
        return self.cluster.call(read).returned(rank, is_function=self.is_function)
