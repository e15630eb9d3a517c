"""Playing one case, and printing its table."""

from statistics import fmean, median

from msgspec.structs import replace

from benchmarks.scale.cluster import Scenario
from benchmarks.scale.trial import Trial
from muster.core.estimation.virtual_run import EventKind


def play(case: str, scenario: Scenario, warm_up: int, ends: int) -> None:
    trial = Trial(scenario)
    trial.fill()
    trial.warm_up(warm_up)
    before = trial.cluster.turns.copy()
    trial.churn(ends)
    turns = trial.cluster.turns - before
    trial.upheavals()
    memory = f"{scenario.waiting} waiting take {trial.backlog_bytes / 2**20:.1f} MiB"
    starts, victims = turns[EventKind.STARTED], turns[EventKind.PREEMPTED]
    show(f"{case}: {memory}; {starts} starts, {victims} victims", trial)


def place(scenario: Scenario) -> None:
    trial = Trial(replace(scenario, waiting=0))
    trial.large_gangs(min(1000, scenario.nodes // 5))
    show("large gangs", trial)


def show(title: str, trial: Trial) -> None:
    headings = "".join(f"{each:>10}" for each in ("median", "mean", "p99", "worst"))
    print(f"\n{title}\n{'':44}{'count':>6}{headings}")
    for what, times in trial.times.items():
        figures = median(times), fmean(times), sorted(times)[len(times) * 99 // 100], max(times)
        print(f"{what:44}{len(times):6}{''.join(f'{each:10.2f}' for each in figures)}", flush=True)
