"""Finding the jobs that a user has named in the history, when the cluster no longer has them."""

import asyncio
import contextlib
import math
import time
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from msgspec.structs import replace

from muster.api.k8s.meta import seconds
from muster.api.sweeps import member_of
from muster.cli.errors import CommandError
from muster.cli.lookup import NoSuchJob, each_once, find, parse_reference
from muster.cli.parents import find_parent
from muster.cli.terminal import say
from muster.history.client import History, HistoryUnavailable, NoHistory
from muster.history.records import JobFilter, JobRecord
from muster.integrations.interface import GenericJob
from muster.kube.client import Client
from muster.kube.errors import Forbidden, KubeError
from muster.view.names import array_handle, with_letter_first
from muster.view.phrases import some

CATCH_UP_WITHIN = 10.0  # the history learns of a deletion a moment after it


class LiveAndDeleted(NamedTuple):
    jobs: list[GenericJob]
    records: list[JobRecord]  # without their manifests


async def find_live_or_deleted(client: Client, references: Sequence[str]) -> LiveAndDeleted:
    """The history is asked only for what no live job matches, and for an array that lacks jobs."""
    try:
        live = await find(client, references)
    except NoSuchJob as error:
        if len(references) == 1:
            return await _of_parent_or_deleted(client, references[0], error)
    else:
        members = each_once(each for each in live if each.is_array)
        return LiveAndDeleted(each_once(live), await deleted_members(client, members))
    try:
        found = [await find_live_or_deleted(client, [each]) for each in references]
    except CommandError as error:
        raise type(error)(f"nothing was done for any of the jobs: {error}") from None
    jobs = {job.metadata.uid: job for each in found for job in each.jobs}
    records = {record.job.uid: record for each in found for record in each.records}
    return LiveAndDeleted([*jobs.values()], [*records.values()])


async def _of_parent_or_deleted(
    client: Client, reference: str, missing: NoSuchJob
) -> LiveAndDeleted:
    if (parent := await find_parent(client, reference)) and parent.jobs:
        say(parent.describe())
        return LiveAndDeleted(parent.jobs, [])
    try:  # a PodGroup, say, outlives the job of its name
        return LiveAndDeleted([], await find_deleted(client, reference, missing))
    except NoSuchJob:
        if parent:
            raise NoSuchJob(parent.describe()) from None
        raise


async def find_job_or_record(client: Client, reference: str) -> GenericJob | JobRecord:
    """One job. A record has its manifest, if the user may read that."""
    jobs, records = await find_live_or_deleted(client, [reference])
    names = [job.metadata.name for job in jobs] + [record.job.name for record in records]
    if len(names) > 1:
        raise CommandError(f"{reference!r} stands for {some(names)}; name one of them")
    if jobs:
        return jobs[0]
    return await History(client).job(client.access.namespace, records[0].job.uid) or records[0]


async def find_deleted(client: Client, reference: str, missing: NoSuchJob) -> list[JobRecord]:
    """The latest job of each name that matches. If there is none, it raises `missing`."""
    deadline = time.monotonic() + CATCH_UP_WITHIN
    try:
        while records := await _matching(History(client), client.access.namespace, reference):
            if all(each.job.ended for each in records) or time.monotonic() > deadline:
                return records
            await asyncio.sleep(0.2)
    except HistoryUnavailable as error:
        unknown = f"cannot tell whether {reference!r} is a deleted job"
        here = f"no live job in namespace {client.access.namespace} matches it"
        raise NoSuchJob(f"{unknown}, and {here}\n{error}") from None
    except (NoHistory, Forbidden) as error:
        raise NoSuchJob(f"{missing}\n{error}") from None
    raise missing


async def deleted_members(client: Client, live: Sequence[GenericJob]) -> list[JobRecord]:
    """The rest of the arrays that these jobs are in, as far as a history has them."""
    members = [member for job in live if (member := member_of(job.metadata))]
    present = Counter(each.array for each in members)
    lacking = {each.array: each.name for each in members if present[each.array] < each.size}
    here, uids, records = (client.access.namespace,), {job.metadata.uid for job in live}, []
    with contextlib.suppress(KubeError):
        for name in set(lacking.values()):
            records += await History(client).jobs(JobFilter(here, name=f"{name}-*"))
    deleted = (each for each in records if each.job.ended and each.job.uid not in uids)
    return sorted((each for each in deleted if each.job.array_id in lacking), key=_in_order)


def with_past(live: JobRecord, stored: JobRecord | None) -> JobRecord:
    """The cluster knows the present. Only the history knows earlier waits, and every attempt."""
    if stored is None:
        return live
    attempts = {each.number: each for each in (*stored.attempts, *live.attempts)}
    return replace(live, waits=stored.waits, attempts=tuple(attempts.values()))


async def _matching(history: History, namespace: str, reference: str) -> list[JobRecord]:
    """A job's own name comes before an array's, and that before a UID."""
    name = reference.removeprefix(array_handle(""))
    arrays_only = name != reference
    kinds, name = parse_reference(name)
    wanted = {(kind.API_VERSION, kind.KIND) for kind in kinds}

    async def found(question: JobFilter) -> list[JobRecord]:
        records = await history.jobs(question)
        return [each for each in records if (each.job.api_version, each.job.kind) in wanted]

    here = (namespace,)
    records = [] if arrays_only else await found(JobFilter(here, name=name))
    if not records:
        numbered = await found(JobFilter(here, name=f"{name}-*"))
        members = [each for each in numbered if fnmatchcase(each.job.array or "", name)]
        last = {each.job.array: each.job.array_id for each in sorted(members, key=_in_time)}
        records = [each for each in members if each.job.array_id == last[each.job.array]]
    records = records or await found(JobFilter(here, uid=name))
    if not records and (lettered := with_letter_first(name)) != name:
        return await _matching(history, namespace, reference.removesuffix(name) + lettered)
    latest = {each.job.name: each for each in sorted(records, key=_in_time)}
    return sorted(latest.values(), key=_in_order)


def _in_time(record: JobRecord) -> tuple[float, float]:
    """A name can be used again within the second that its creation is counted in."""
    return seconds(record.job.created_at), seconds(record.deleted_at) or math.inf


def _in_order(record: JobRecord) -> tuple[str, int]:
    return record.job.name_order
