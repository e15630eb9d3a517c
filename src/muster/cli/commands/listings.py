"""`muster jobs` and `muster queues`."""

import contextlib
import time
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from muster.api.k8s.meta import moment, seconds
from muster.api.kueue.queues import ClusterQueue, LocalQueue
from muster.cli import csv_output, selection, tables
from muster.cli.connection import connect
from muster.cli.live import live_jobs, read_routes, warn_if_no_controller
from muster.cli.objects import objects
from muster.cli.options import Listing, Target
from muster.cli.past import with_past
from muster.cli.terminal import print_error, say, warn
from muster.history.changes import record_of
from muster.history.client import History, HistoryUnavailable, NoHistory
from muster.history.records import MOST_JOBS, JobFilter, JobRecord
from muster.integrations.volcano.names import ROOT_QUEUE
from muster.integrations.volcano.queue import Queue
from muster.kube.client import Client
from muster.kube.errors import Forbidden, MissingCrds
from muster.view.jobs import JobView, State, view_job
from muster.view.queues import view_queue, view_volcano_queue, without_controller


async def jobs(
    target: Target,
    output: Listing,
    states: Sequence[str],
    since: str | None,
    *,
    mine: bool,
    everywhere: bool,
) -> int:
    """If the history cannot be read, it lists the live jobs, and exits with 1."""
    start = None if since is None else selection.parse_since(since, time.time())
    wanted = JobFilter(states=selection.parse_states(states), since=start, limit=MOST_JOBS)
    async with connect(target) as client:
        namespace = "" if everywhere else client.access.namespace
        user = await selection.own_name(client) if mine else ""
        wanted = replace(wanted, user=user, namespaces=None if everywhere else (namespace,))
        live = await _live_records(client, namespace, whole=output is Listing.CSV)
        # The history is read last, so that it has any job that was deleted meanwhile.
        stored, code = await _stored_records(client, wanted)
    past = {each.job.uid: each for each in stored}
    present = (with_past(each, past.pop(each.job.uid, None)) for each in live)
    records = [each for each in present if selection.is_wanted(each.job, wanted)]
    records += past.values()
    records.sort(key=lambda each: listing_order(each.job))
    if output is Listing.JSON:
        items = [msgspec.to_builtins(each.job) | {"deletedAt": each.deleted_at} for each in records]
        tables.print_json({"items": items})
    elif output is Listing.CSV:
        csv_output.print_csv(csv_output.job_columns(time.time()), records)
    else:
        now = moment(time.time(), exact=True)
        rows = [tables.job_row(each.job, now, deleted=bool(each.deleted_at)) for each in records]
        _show(rows, "such jobs" if states or since or mine else "jobs", namespace)
    return code


async def _live_records(client: Client, namespace: str, *, whole: bool) -> list[JobRecord]:
    """Unless they must be `whole`, they have only the job's view."""
    found, now = await live_jobs(client, namespace), time.time()
    if whole:
        routes = await read_routes(client, namespace)
        records = [record_of(*each, routes, now) for each in found]
    else:
        records = [JobRecord(view_job(*each, now)) for each in found]
    if await warn_if_no_controller(client):
        records = [replace(each, job=each.job.without_controller()) for each in records]
    return records


async def _stored_records(client: Client, wanted: JobFilter) -> tuple[list[JobRecord], int]:
    """With the command's exit code."""
    try:
        if wanted.since:
            return await History(client).jobs(wanted), 0
        if State.CANCELLED in wanted.states:
            say("a cancelled job is a deleted one; add --since, as in --since 7d, to list those")
    except NoHistory as lack:
        warn(str(lack))
    except (HistoryUnavailable, Forbidden) as error:
        print_error(f"deleted jobs are missing: {error}")
        return [], 1
    return [], 0


def listing_order(job: JobView) -> tuple[float, str, str, int]:
    return seconds(job.created_at), job.namespace, *job.name_order


async def queues(target: Target, output: Listing, *, everywhere: bool) -> int:
    async with connect(target) as client:
        namespace, cluster_queues = "" if everywhere else client.access.namespace, {}
        found = await objects(client, LocalQueue, namespace)
        try:
            cluster_queues = {
                each.metadata.name: each for each in await objects(client, ClusterQueue)
            }
        except Forbidden:  # many users may read their own namespace alone
            if found:
                say("to see quotas beside your own use, ask for the role muster-queue-reader")
        if cluster_queues and namespace and not found:
            say(f"namespace {namespace} has no LocalQueue; -A lists those of all namespaces")
        views = [view_queue(queue, cluster_queues.get(queue.spec.cluster_queue)) for queue in found]
        with contextlib.suppress(Forbidden, MissingCrds):
            volcano_queues = await objects(client, Queue)
            views += [
                view_volcano_queue(q) for q in volcano_queues if q.metadata.name != ROOT_QUEUE
            ]
        if await warn_if_no_controller(client):
            views = [replace(view, reason=without_controller(view.reason)) for view in views]
    if output is Listing.JSON:
        tables.print_json({"items": views})
    elif output is Listing.CSV:
        rows = [(view, quota) for view in views for quota in view.quotas or (None,)]
        csv_output.print_csv(csv_output.QUEUE_COLUMNS, rows)
    else:
        _show([tables.queue_row(view) for view in views], "queues", namespace)
    return 0


def _show(rows: Sequence[tables.Row], what: str, namespace: str) -> None:
    if rows:
        tables.print_table(rows, namespaces=not namespace)
    else:
        say(f"there are no {what} in {f'namespace {namespace}' if namespace else 'any namespace'}")
