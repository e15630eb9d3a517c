"""An ended job's results, or its exception, read from its logs."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from muster.api.logs import result
from muster.api.logs.container_log import ContainerLog
from muster.cli.follow import progress
from muster.integrations.workload.attempts import first_failure
from muster.kube.client import Client
from muster.logs.find import LAST_LINES, find_logs
from muster.sdk import functions
from muster.sdk.errors import JobFailed, MusterError
from muster.sdk.following import Seen
from muster.view.jobs import JobView, State


class Ending(NamedTuple):
    """`logs` are those of the ranks that were asked for, or of the one that failed first."""

    view: JobView
    logs: Sequence[ContainerLog]

    def returned(self, rank: int | None, *, is_function: bool) -> list[Any]:
        """By that rank, or with None by each."""
        if self.view.state is not State.SUCCEEDED:
            self._raise(is_function=is_function)
        ranks = range(self.view.pods.wanted)
        if rank is not None and rank not in ranks:
            raise IndexError(f"rank is {rank}, and {self.view.handle} has ranks 0 to {ranks[-1]}")
        logs = {log.rank: log for log in self.logs}
        chosen = map(str, ranks if rank is None else [rank])
        return [self._value(each, logs.get(each)) if is_function else None for each in chosen]

    def _value(self, rank: str, log: ContainerLog | None) -> Any:
        who = f"rank {rank} of {self.view.handle}"
        if packed := log and result.read_result(log.plain()):
            return functions.outcome(packed, who)
        raise MusterError(
            f"what is left of the log of {who} has no result. One of over"
            f" {result.ALWAYS_KEPT // 1024} KiB outlasts its pod only where there is a history."
        )

    def _raise(self, *, is_function: bool) -> NoReturn:
        lines = [f"{self.view.handle} {progress.sentence(self.view)}"]
        for log in self.logs:
            if is_function and (packed := result.read_result(log.plain())):
                functions.outcome(packed, f"rank {log.rank} of {self.view.handle}")
            lines += text_of(log).splitlines()[-LAST_LINES:]
        raise JobFailed("\n  ".join(lines))


async def read_ending(client: Client, seen: Seen, rank: int | None, *, is_function: bool) -> Ending:
    view, tracked = seen
    if view.state is State.SUCCEEDED and not is_function:
        return Ending(view, [])
    found = await find_logs(client, view.namespace, view.uid, tracked.job if tracked else None)
    if view.state is State.SUCCEEDED:
        logs = [log for log in found.logs if rank is None or log.rank == str(rank)]
    else:
        blamed = tracked and first_failure(tracked.job, tracked.workload, tracked.pods.values())
        logs = [log for log in found.logs if log.failed]
        logs.sort(key=lambda log: (not blamed or log.pod != blamed.pod, log.ended_at or 0.0))
        del logs[1:]
    return Ending(view, [await found.read(log) for log in logs])


def text_of(log: ContainerLog) -> str:
    return result.without_result(log.plain()).decode(errors="replace")
