"""Listings as tables for people, and as JSON for programs."""

import sys
from collections.abc import Sequence
from datetime import datetime

import msgspec

from muster.api.k8s import meta
from muster.cli.terminal import printable
from muster.core.model.gpus import gpus_in
from muster.core.model.resources import ONE, format_quantity
from muster.view.jobs import JobView
from muster.view.phrases import span
from muster.view.queues import QueueView, Quota

Row = dict[str, str]

_STYLES = {
    **dict.fromkeys(("Waiting", "Held", "Stopping"), "yellow"),
    **dict.fromkeys(("Starting", "Running"), "cyan"),
    **dict.fromkeys(("Succeeded", "Active"), "green"),
    **dict.fromkeys(("Failed", "Cancelled", "Inactive"), "red"),
}
_AGES = (("d", 86400), ("h", 3600), ("m", 60))
_SIZES = (("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20))


def job_row(job: JobView, now: datetime, *, deleted: bool = False) -> Row:
    left = meta.seconds(job.expected_start) - now.timestamp() if job.expected_start else None
    bound = " at the earliest" if job.start_is_lower_bound else ""
    expected = "" if left is None else f" (expected to start in {span(max(left, 1))}{bound})"
    return {
        "NAMESPACE": job.namespace,
        "NAME": job.handle,
        "QUEUE": job.queue or "-",
        "STATE": job.state,
        "PODS": f"{job.pods.succeeded if job.ended else job.pods.running}/{job.pods.wanted}",
        "GPUS": str(gpus_in(job.requests)),
        "AGE": age((now - (job.created_at or now)).total_seconds()),
        "REASON": "(deleted) " * deleted + (job.reason or "") + expected,
    }


def queue_row(queue: QueueView) -> Row:
    show_flavor = len({quota.flavor for quota in queue.quotas}) > 1
    use = [
        _use(quota, show_flavor)
        for quota in queue.quotas
        if quota.nominal or quota.used or quota.capability is not None
    ]
    own = (f"{name}={amount(name, used)}" for name, used in (queue.used or {}).items())
    return {
        "NAMESPACE": queue.namespace or "-",
        "NAME": queue.label,
        "CLUSTERQUEUE": queue.cluster_queue or "-",
        "STATE": "Active" if queue.active else "Inactive",
        "WAITING": str(queue.waiting),
        "ADMITTED": str(queue.admitted),
        "USED/QUOTA": queue.reason or ", ".join(use or own),
    }


def age(seconds: float) -> str:
    unit, size = next(((unit, size) for unit, size in _AGES if seconds >= 2 * size), ("s", 1))
    return f"{max(int(seconds // size), 0)}{unit}"


def _use(quota: Quota, show_flavor: bool) -> str:
    name = f"{quota.flavor}:{quota.resource}" if show_flavor else quota.resource
    text = f"{name}={amount(quota.resource, quota.used)}"
    if quota.flavor or quota.nominal:  # a Volcano Queue has no flavors, and may deserve nothing
        text += f"/{amount(quota.resource, quota.nominal)}"
    if quota.capability is not None:
        text += f" (at most {amount(quota.resource, quota.capability)})"
    return text


def amount(resource: str, value: float) -> str:
    """Rounded where the exact spelling is too long to take in."""
    if len(exact := format_quantity(resource, round(value * ONE))) <= 6:
        return exact
    return next((f"{value / size:.1f}{unit}" for unit, size in _SIZES if value >= size), exact)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def print_table(rows: Sequence[Row], *, namespaces: bool) -> None:
    headings = [heading for heading in rows[0] if namespaces or heading != "NAMESPACE"]
    cells = [[printable(" ".join(row[heading].split())) for heading in headings] for row in rows]
    (_print_fitted if sys.stdout.isatty() else print_plain)(headings, cells)


def print_plain(headings: list[str], cells: list[list[str]]) -> None:
    """One line a row, however long, for `grep` and `awk`."""
    widths = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]
    for row in (headings, *cells):
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _print_fitted(headings: list[str], cells: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    # Only the last column wraps, so that names can always be copied whole.
    *fixed, last = headings
    console = Console()
    widths = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]
    needed = sum(width + 2 for width in widths[:-1])
    if console.width - needed < 20:
        print_plain(headings, cells)
        return
    columns = [*(Column(heading, no_wrap=True) for heading in fixed), Column(last, overflow="fold")]
    table = Table(*columns, box=None, pad_edge=False)
    for row in cells:
        named = zip(headings, row, strict=True)
        table.add_row(*(Text(c, _STYLES[c] if heading == "STATE" else "") for heading, c in named))
    console.print(table)
