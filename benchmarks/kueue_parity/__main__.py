"""Run random scenarios through Kueue and muster. Exits with 1 if a difference is unexplained."""

import argparse
import asyncio
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.kueue_parity import report
from benchmarks.kueue_parity.arguments import add_kueue, kueue_of
from benchmarks.kueue_parity.attribution import first_difference
from benchmarks.kueue_parity.generator import generate
from benchmarks.kueue_parity.scenario import Scenario, Trace
from benchmarks.kueue_parity.traces import collect
from benchmarks.systems import Muster, System


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.kueue_parity", description=__doc__)
    add_kueue(parser)
    add = parser.add_argument
    add("--scenarios", type=int, default=300, metavar="N", help="how many to run (default: 300)")
    add("--seed", type=int, default=0, metavar="S", help="which ones (default: 0)")
    add("--only", type=int, nargs="+", metavar="NUMBER", help="run these, and show them in full")
    add("--traces", type=Path, metavar="FOLDER", help="keep traces here, and reuse those it has")
    arguments = parser.parse_args()
    arguments.kueue = kueue_of(parser, arguments)
    if arguments.scenarios < 1:
        parser.error("--scenarios must be 1 or more")
    return arguments


async def _collect(
    systems: Sequence[System], scenarios: Sequence[Scenario], kept: Path | None
) -> list[dict[str, Trace]]:
    return await asyncio.gather(*(collect(each, scenarios, kept) for each in systems))


def main() -> int:
    arguments = _arguments()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("benchmarks").setLevel(logging.INFO)
    numbers = dict.fromkeys(arguments.only or range(arguments.scenarios))
    scenarios = [generate(arguments.seed, number) for number in numbers]
    systems = (arguments.kueue, Muster())
    kueue, muster = asyncio.run(_collect(systems, scenarios, arguments.traces))
    differences = []
    for scenario in scenarios:
        if difference := first_difference(scenario, kueue[scenario.name], muster[scenario.name]):
            differences.append(difference)
            in_full = bool(arguments.only or difference.unexplained)
            print(*report.describe(difference, arguments.seed, in_full=in_full), "", sep="\n")
    print(*report.summary(muster, differences), sep="\n")
    return int(any(difference.unexplained for difference in differences))


if __name__ == "__main__":
    sys.exit(main())
