"""`muster show`."""

import contextlib
import time

from msgspec.structs import replace

from muster.api.k8s.meta import Json
from muster.cli import job_report, tables
from muster.cli.connection import connect
from muster.cli.live import LiveJob, live_job, read_routes
from muster.cli.options import Format, Target
from muster.cli.past import find_job_or_record, with_past
from muster.cli.terminal import printable, warn
from muster.history.changes import record_of
from muster.history.client import History, HistoryUnavailable, NoHistory
from muster.history.records import JobRecord
from muster.integrations.interface import GenericJob
from muster.kube.client import Client
from muster.kube.errors import Forbidden, NotFound
from muster.kube.informer import key_of
from muster.kube.resource import resource_of
from muster.view.why import domains_held


async def show(target: Target, reference: str, output: Format) -> int:
    async with connect(target) as client:
        found = await find_job_or_record(client, reference)
        if isinstance(found, JobRecord):
            record, domains = found, ""
        else:
            live = await live_job(client, found)
            record = await _record_of(client, live)
            domains = domains_held(record.job, live.workload)
    now = time.time()
    if output is Format.JSON:
        tables.print_json(job_report.as_json(record, now) | {"domains": domains or None})
        return 0
    facts = list(job_report.facts(record, now, domains))
    margin = max(len(label) for label, _ in facts) + 3
    for label, text in facts:
        print(printable(f"{label}:".ljust(margin) + text).replace("\n", "\n" + " " * margin))
    if rows := [job_report.attempt_row(each, now) for each in record.attempts]:
        print()
        tables.print_table(rows, namespaces=False)
    return 0


async def _record_of(client: Client, live: LiveJob) -> JobRecord:
    job, meta = live.job, live.job.metadata
    routes = await read_routes(client, meta.namespace)
    record = replace(record_of(*live, routes, time.time()), manifest=await _manifest(client, job))
    try:
        stored = await History(client).job(meta.namespace, meta.uid)
    except (NoHistory, Forbidden):
        return record
    except HistoryUnavailable as error:
        warn(str(error))
        return record
    return with_past(record, stored)


async def _manifest(client: Client, job: GenericJob) -> Json | None:
    if not job.is_stored():
        return None
    with contextlib.suppress(NotFound, Forbidden):
        body = await client.get(resource_of(type(job)), key_of(job), Json)
        body.pop("status", None)
        body["metadata"].pop("managedFields", None)
        return body if body["metadata"]["uid"] == job.metadata.uid else None
    return None
