"""Set muster's plans against the real kube-scheduler, and count the outcomes.

`python -m tests.differential 0 10000` runs 10,000 cases, from the first. It prints each one that
disagrees, with its seed. With `--devices`, the pods have ResourceClaims.
"""

import argparse
import asyncio
import sys
import tempfile
from collections import Counter
from pathlib import Path

from muster.local import binaries
from tests.differential.comparison import (
    BY_LUCK,
    CASES_PER_SEED,
    DISAGREEMENTS,
    PLANNED,
    Seed,
    compare,
)
from tests.differential.device_comparison import DeviceSeed


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--devices", action="store_true")
    options, tally = parser.parse_args(), Counter(dict.fromkeys((BY_LUCK, *DISAGREEMENTS), 0))

    def record(seed, job, outcome):
        tally[outcome] += 1
        if outcome in (BY_LUCK, *DISAGREEMENTS):
            print(f"seed {seed}, {job}: {outcome}", flush=True)
        if tally.total() % 500 == 0:
            print(
                f"{tally.total():,} cases so far, {tally[PLANNED]:,} planned",
                file=sys.stderr,
                flush=True,
            )

    end = options.first + options.count
    numbers = range(options.first // CASES_PER_SEED, -(-end // CASES_PER_SEED))
    seeds = ((DeviceSeed if options.devices else Seed, number) for number in numbers)
    try:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(compare(Path(folder), binaries.ensure(), seeds, record))
    finally:
        for outcome, count in [*sorted(tally.items()), ("in all", tally.total())]:
            print(f"{count:>10,} {outcome}")
    return any(tally[outcome] for outcome in DISAGREEMENTS)


sys.exit(main())
