"""What the dashboard reads from the history, with the user's own credentials."""

from typing import Annotated

from msgspec import Meta, Struct

from muster.api.k8s.meta import moment
from muster.api.kueue.workload import Workload
from muster.core.model.gpus import HOUR, gpus_in
from muster.history.client import History
from muster.history.records import GroupBy, JobFilter, JobRecord, UsagePoint, UsageQuery
from muster.view.job_detail import JobDetail
from muster.view.jobs import State
from muster.view.preemptions import Preemptions
from muster.view.search import PAGE_SIZE, Lookup
from muster.view.summaries import Row, count_preemptions
from muster.view.visibility import Visibility
from muster.web.cluster_cache import ClusterCache
from muster.web.queries import Name

DAY = 24 * HOUR
Days = Annotated[int, Meta(ge=1, le=366)]
Text = Annotated[str, Meta(max_length=253)]


class HistorySearch(Struct, frozen=True):
    q: Text = ""  # part of a name, or a glob
    namespace: Name | None = None
    user: Text = ""
    queue: Text = ""
    state: State | None = None
    days: Days = 7
    after: str = ""


class HistoryPage(Struct, frozen=True):
    rows: list[Row]
    next: str


class UsageSearch(Struct, frozen=True):
    by: GroupBy = GroupBy.QUEUE
    days: Days = 7


class UsageSeries(Struct, frozen=True):
    by: GroupBy
    step: int
    points: list[UsagePoint]


class Past:
    """Each method raises a `KubeError` that says why, if the history cannot be read."""

    def __init__(self, cache: ClusterCache) -> None:
        self._cache = cache
        self._history = History(cache.client)

    async def jobs(self, search: HistorySearch, now: float) -> HistoryPage:
        words = search.q.strip().lower()
        wanted = JobFilter(
            namespaces=self._namespaces(search.namespace),
            user=search.user,
            queue=search.queue,
            states=(search.state,) if search.state else (),
            name=f"*{words}*" if words and set("*?[").isdisjoint(words) else words,
            since=moment(now - search.days * DAY),
            limit=PAGE_SIZE,
            after=search.after,
        )
        page = await self._history.page(wanted)
        return HistoryPage([_row(record) for record in page.jobs], page.next)

    async def job(self, lookup: Lookup) -> JobDetail | None:
        name = "" if lookup.uid else lookup.name.rpartition("/")[2]
        namespaces = self._namespaces(lookup.namespace)
        wanted = JobFilter(namespaces=namespaces, name=name, uid=lookup.uid, limit=PAGE_SIZE)
        for record in (await self._history.page(wanted)).jobs:
            if lookup.matches(row := _row(record)):
                return JobDetail(row, (), record.attempts, Preemptions([], 0), [], 0)
        return None

    async def usage(self, search: UsageSearch, now: float) -> UsageSeries:
        """The buckets end on a whole hour, so that they stay put from one answer to the next."""
        step = int(HOUR if search.days <= 3 else 6 * HOUR if search.days <= 14 else DAY)
        since = moment((now // HOUR + 1) * HOUR - search.days * DAY)
        query = UsageQuery(since, by=search.by, namespaces=self._namespaces(None))
        return UsageSeries(search.by, step, await self._history.usage_series(query, step))

    def _namespaces(self, chosen: str | None) -> tuple[str, ...] | None:
        if chosen is None and self._cache.visibility(Workload) is Visibility.CLUSTER:
            return None
        return (chosen or self._cache.client.access.namespace,)


def _row(record: JobRecord) -> Row:
    job, attempts = record.job, record.attempts
    gpus = attempts[-1].gpus if attempts else gpus_in(job.requests)
    preemptions = count_preemptions(attempts)
    return Row(job, job.handle, record.cluster_queue, gpus, preemptions, record.deleted_at)
