"""`muster check`."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

import msgspec

from muster.cli.check.cluster import check_cluster
from muster.cli.check.findings import Finding
from muster.cli.check.sources import check_files
from muster.cli.connection import connect
from muster.cli.csv_output import print_csv
from muster.cli.options import Listing, Target
from muster.cli.tables import print_json
from muster.cli.terminal import counted, printable, say
from muster.integrations.batch.job import Job
from muster.kube.client import Client
from muster.kube.errors import Forbidden
from muster.kube.resource import resource_of


async def check(target: Target, files: Sequence[str], output: Listing, *, strict: bool) -> int:
    unknown = 0
    if files:
        findings, known = check_files(files)
        objects, unknown = len(known), known.count(False)
    else:
        async with connect(target) as client:
            findings, objects = await check_cluster(
                client, target.namespace or await _scope(client)
            )
    counts = Counter(finding.severity for finding in findings)
    if output is Listing.JSON:
        totals = {"objects": objects, "errors": counts["error"], "warnings": counts["warning"]}
        print_json({"items": msgspec.to_builtins(findings), **totals})
    elif output is Listing.CSV:
        print_csv({name: attrgetter(name) for name in Finding.__struct_fields__}, findings)
    else:
        for finding in findings:
            print(printable(str(finding)).replace("\n", r"\n"))
        found = f"{counted(counts['error'], 'error')}, {counted(counts['warning'], 'warning')}"
        say(f"checked {counted(objects, 'object')}: {found}")
        if unknown:
            say(f"muster does not know the kind of {unknown} of them, and checked no schema there")
    return int(bool(counts["error"] or (strict and counts["warning"])))


async def _scope(client: Client) -> str:
    """All namespaces, or the user's own if they may not list jobs in all."""
    try:
        await client.read(resource_of(Job).path(""), msgspec.Raw, {"limit": "1"})
    except Forbidden:
        say(f"checking only namespace {client.access.namespace}, since you may not list all jobs")
        return client.access.namespace
    return ""
