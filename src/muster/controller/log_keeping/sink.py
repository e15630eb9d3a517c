"""What the controller needs of a history, to send it logs."""

from collections.abc import Collection, Sequence
from typing import Protocol

from muster.api.logs.container_log import ContainerLog, RunId


class LogSink(Protocol):
    """Either call may be slow, or raise anything. No job waits for it, and it is tried again."""

    async def final_logs(self, pod_uids: Collection[str]) -> set[RunId]:
        """The runs of these pods whose logs are stored, and are `final`."""

    async def store_logs(self, logs: Sequence[ContainerLog]) -> None:
        """Insert each by its `id`, or replace the stored one if it `supersedes` that.

        One that can never be stored is dropped, since it would hold up all that come after it.
        """
