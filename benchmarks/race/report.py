"""Medians side by side, and whether each target is met."""

import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from benchmarks.race.testbed import Result

Rounds = Mapping[str, Sequence[Result]]  # by system
FAULTS_SHOWN = 5


class Target(NamedTuple):
    figure: str
    bound: float
    peer: str = ""  # if given, the bound is on the ratio to that system's figure
    at_least: bool = False


def verdict(target: Target, rounds: Rounds) -> tuple[bool, str]:
    """Whether it is missed, and that in words. A run that fails its audit has no figure."""
    times = f" times {target.peer}'s" if target.peer else ""
    aim = f"{target.figure}, at {'least' if target.at_least else 'most'} {target.bound:g}{times}"
    names = ["muster", *filter(None, [target.peer])]
    if absent := [name for name in names if not rounds.get(name)]:
        return False, f"{aim}: not judged, as {absent[0]} did not run"
    if faulty := [name for name in names if any(result.faults for result in rounds[name])]:
        return True, f"{aim}: VOID, as {faulty[0]} failed the audit"
    value = _median(rounds["muster"], target.figure)
    if target.peer:
        value /= _median(rounds[target.peer], target.figure)
    missed = value < target.bound if target.at_least else value > target.bound
    return missed, f"{aim}: {value:.3f}, {'MISSED' if missed else 'met'}"


def table(rounds: Rounds) -> Iterator[str]:
    """Each cell is a median, with the least and the most if there were several rounds."""
    figures = dict.fromkeys(f for results in rounds.values() for f in results[0].figures)
    rows = [["", *rounds]]
    rows += ([f, *(_cell(results, f) for results in rounds.values())] for f in figures)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "   ".join(map(str.ljust, row, widths)).rstrip()


def details(rounds: Rounds) -> Iterator[str]:
    for name, results in rounds.items():
        writes = sum((result.writes for result in results), Counter[str]())
        kinds = (f"{count / len(results):.0f} {what}" for what, count in writes.most_common())
        yield f"{name} wrote, in a mean round: {', '.join(kinds)}"
        faults = [fault for result in results for fault in result.faults]
        yield f"{name} {'FAILED' if faults else 'passed'} the audit"
        yield from (f"  {fault}" for fault in faults[:FAULTS_SHOWN])


def _median(results: Sequence[Result], figure: str) -> float:
    return statistics.median(result.figures[figure] for result in results)


def _cell(results: Sequence[Result], figure: str) -> str:
    values = [result.figures[figure] for result in results]
    spread = f" ({min(values):.2f}-{max(values):.2f})" if len(values) > 1 else ""
    return f"{_median(results, figure):.2f}{spread}"
