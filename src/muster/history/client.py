"""Reading the history through the API server, with the user's own credentials."""

from typing import TypeVar

import msgspec
from msgspec.structs import replace

from muster.api.installation.names import HISTORY
from muster.api.logs.container_log import ContainerLog, RunId
from muster.history.records import JobFilter, JobPage, JobRecord, Usage, UsagePoint, UsageQuery
from muster.kube.client import Client
from muster.kube.discovery import discover
from muster.kube.errors import ApiError, Forbidden, KubeError, LostReply, NotFound
from muster.kube.resource import Resource

RECORDS, USAGES = Resource(HISTORY, "jobrecords"), Resource(HISTORY, "usages")
_T = TypeVar("_T")


class NoHistory(KubeError):
    def __init__(self) -> None:
        super().__init__(
            "this cluster keeps no history, so deleted jobs are missing; an admin turns it on by"
            " giving the controller a database (see docs/history.md)"
        )


class HistoryUnavailable(KubeError):
    def __init__(self, cause: KubeError) -> None:
        super().__init__(
            f"the history cannot be read now ({cause}); try again, or ask an admin to check"
            " muster's controller and its database"
        )


class History:
    """Each method can raise `NoHistory`, `HistoryUnavailable` and `Forbidden`.

    A question is about one namespace, or about all of them.
    """

    def __init__(self, client: Client) -> None:
        self._client = client

    async def page(self, wanted: JobFilter) -> JobPage:
        return await self._ask(RECORDS.path(_namespace(wanted)), JobPage, filter=wanted)

    async def jobs(self, wanted: JobFilter) -> list[JobRecord]:
        """Those of all pages, the last to be submitted first. They have no manifests."""
        found: list[JobRecord] = []
        while True:
            page = await self.page(wanted)
            found += page.jobs
            if not page.next:
                return found
            wanted = replace(wanted, after=page.next)

    async def job(self, namespace: str, name_or_uid: str) -> JobRecord | None:
        """The latest of that name. It has its manifest, if the user may list jobs of its kind."""
        path = RECORDS.path(namespace, name_or_uid)
        return await self._ask(path, JobRecord | None)  # type: ignore[arg-type]

    async def logs(self, namespace: str, job_uid: str) -> list[ContainerLog]:
        """Those of all the job's attempts, without their texts."""
        return await self._ask(RECORDS.path(namespace, job_uid, "logs"), list[ContainerLog])

    async def log(self, namespace: str, job_uid: str, run: RunId) -> ContainerLog | None:
        path = RECORDS.path(namespace, job_uid, "log")
        return await self._ask(path, ContainerLog | None, run=run)  # type: ignore[arg-type]

    async def usage(self, query: UsageQuery) -> list[Usage]:
        return await self._ask(USAGES.path(_namespace(query)), list[Usage], query=query)

    async def usage_series(self, query: UsageQuery, step: int) -> list[UsagePoint]:
        path = USAGES.path(_namespace(query))
        return await self._ask(path, list[UsagePoint], query=query, step=step)

    async def _ask(self, path: str, into: type[_T], **parameters: object) -> _T:
        query = {name: msgspec.json.encode(value).decode() for name, value in parameters.items()}
        try:
            try:
                return await self._client.read(path, into, query)
            except Forbidden:  # the API server says that before it looks for the group
                if await discover(self._client, HISTORY):
                    raise
                raise NoHistory from None
        except NotFound:
            raise NoHistory from None
        except (ApiError, LostReply) as error:
            if isinstance(error, ApiError) and error.code < 500:
                raise
            raise HistoryUnavailable(error) from None


def _namespace(question: JobFilter | UsageQuery) -> str:
    (namespace,) = ("",) if question.namespaces is None else question.namespaces
    return namespace
