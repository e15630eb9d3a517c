"""Running one case, and printing its table."""

from statistics import fmean, median

from msgspec.structs import replace

from benchmarks.scale.cluster import Scenario
from benchmarks.scale.measurement import Measurement
from muster.core.estimation.virtual_run import EventKind


def run_case(case: str, scenario: Scenario, warm_up: int, ends: int) -> None:
    measurement = Measurement(scenario)
    measurement.fill()
    measurement.warm_up(warm_up)
    before = measurement.cluster.events.copy()
    measurement.churn(ends)
    events = measurement.cluster.events - before
    measurement.large_events()
    memory = f"{scenario.waiting} waiting take {measurement.backlog_bytes / 2**20:.1f} MiB"
    starts, victims = events[EventKind.STARTED], events[EventKind.PREEMPTED]
    show(f"{case}: {memory}; {starts} starts, {victims} victims", measurement)


def run_large_gangs(scenario: Scenario) -> None:
    measurement = Measurement(replace(scenario, waiting=0))
    measurement.large_gangs(min(1000, scenario.nodes // 5))
    show("large gangs", measurement)


def show(title: str, measurement: Measurement) -> None:
    headings = "".join(f"{each:>10}" for each in ("median", "mean", "p99", "worst"))
    print(f"\n{title}\n{'':44}{'count':>6}{headings}")
    for what, times in measurement.times.items():
        figures = median(times), fmean(times), sorted(times)[len(times) * 99 // 100], max(times)
        print(f"{what:44}{len(times):6}{''.join(f'{each:10.2f}' for each in figures)}", flush=True)
