"""`muster usage`."""

import time
from operator import attrgetter

from muster.cli import csv_output, tables
from muster.cli.connection import connect
from muster.cli.live import live_jobs, read_routes
from muster.cli.options import Listing, Target
from muster.cli.selection import parse_since
from muster.cli.terminal import printable, say, warn
from muster.history.changes import record_of
from muster.history.client import History, NoHistory
from muster.history.records import GroupBy, Usage, UsageQuery
from muster.history.usage import Kind, usage_of
from muster.kube.client import Client

_HOURS = (*(kind.value for kind in Kind), "total")


async def usage(target: Target, by: str, since: str, output: Listing, *, everywhere: bool) -> int:
    start = parse_since(since, time.time())
    async with connect(target) as client:
        namespace = "" if everywhere else client.access.namespace
        query = UsageQuery(start, by=GroupBy(by), namespaces=None if everywhere else (namespace,))
        try:
            rows = await History(client).usage(query)
        except NoHistory as lack:
            rows = await _of_live_jobs(client, namespace, query)
            warn(str(lack))
    hours = {name: attrgetter(name) for name in _HOURS}
    if output is Listing.JSON:
        items = [{"name": row.name} | {name: of(row) for name, of in hours.items()} for row in rows]
        tables.print_json({"by": by, "since": start, "items": items})
    elif output is Listing.CSV:
        csv_output.print_csv({by: attrgetter("name"), **hours}, rows)
    else:
        where = f"namespace {namespace}" if namespace else "all namespaces"
        say(f"{'' if rows else 'no '}GPU-hours in {where} since {start:%Y-%m-%d %H:%M} UTC")
        cells = [
            [printable(row.name or "-"), *(f"{of(row):.2f}" for of in hours.values())]
            for row in rows
        ]
        if cells:
            tables.print_plain([heading.upper() for heading in (by, *_HOURS)], cells)
    return 0


async def _of_live_jobs(client: Client, namespace: str, query: UsageQuery) -> list[Usage]:
    jobs, routes = await live_jobs(client, namespace), await read_routes(client, namespace)
    now = time.time()
    return usage_of((record_of(*each, routes, now) for each in jobs), query, now)
