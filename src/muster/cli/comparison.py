"""The table in which `muster simulate` compares its replays."""

from collections.abc import Iterator, Sequence

from muster.cli.tables import print_plain
from muster.cli.terminal import counted, printable, warn
from muster.simulate.report import SIZES, Report, Waits
from muster.view.phrases import span

MOST_QUEUES = 20
MOST_REASONS = 3


def show(reports: Sequence[Report]) -> None:
    columns = [dict(_figures(report)) for report in reports]
    labels = dict.fromkeys(label for column in columns for label in column)
    rows = [[printable(label), *(column.get(label, "-") for column in columns)] for label in labels]
    print_plain(["", *(printable(report.name) for report in reports)], rows)
    for report in reports:
        for reason, count in list(report.never_ended.items())[:MOST_REASONS]:
            warn(f"under {report.name}, {counted(count, 'job')} never ended: {reason}")


def _figures(report: Report) -> Iterator[tuple[str, str]]:
    yield "Wait: mean / 95th percentile", _waits(report.waits)
    for size in SIZES:
        if waits := report.waits_by_gpus.get(size):
            yield f"  {size} GPU{'s' * (size != '1')}", _waits(waits)
    if 1 < len(report.waits_by_queue) <= MOST_QUEUES:
        for queue, waits in report.waits_by_queue.items():
            yield f"  queue {queue}", _waits(waits)
    if large := report.multi_node:
        yield "  on several nodes", _waits(large.waits)
        racks = f"{large.mean_racks:.2f} / {large.in_fewest_racks:.0%}"
        yield "Their racks: mean / in the fewest", racks
    yield "Utilisation", "-" if report.utilisation is None else f"{report.utilisation:.1%}"
    yield "Last job ends after", span(report.makespan)
    yield "Preemptions", str(report.preemptions)
    yield "Restarts for node faults", str(report.fault_restarts)
    yield "GPU-hours lost", f"{report.lost_gpu_hours:.0f}"
    yield "Jobs that never ended", str(sum(report.never_ended.values()))
    if estimates := report.estimates:
        errors = f"{span(estimates.median_error)} / {span(estimates.p95_error)}"
        yield "Start estimate's error: median / 95th", errors
        yield "  started by the estimate", f"{estimates.kept:.0%} of {estimates.jobs}"


def _waits(waits: Waits | None) -> str:
    return f"{span(waits.mean)} / {span(waits.p95)}" if waits else "-"
