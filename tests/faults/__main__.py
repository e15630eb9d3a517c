"""Put muster through faults, and check its invariants.

python -m tests.faults seeds 0 1000     those seeds, on the model
python -m tests.faults replay 17        one of them, with every write printed
python -m tests.faults chaos FOLDER     on a real control plane, whose data and logs stay there
"""

import argparse
import asyncio
import dataclasses
import gc
import multiprocessing
import os
import sys
import time
from collections import Counter
from pathlib import Path

from tests.faults.chaos import Chaos
from tests.faults.simulation import Simulation
from tests.faults.trace import Trace


def try_seed(seed):
    simulation = Simulation(seed)
    try:
        simulation.run()
    except Exception as error:
        print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
        simulation.tally["failures"] += 1
    return simulation.tally + Counter(seeds=1)


def seeds(options):
    gc.freeze()
    gc.set_threshold(50_000)
    tally = Counter()
    # Only a fork knows this module's functions, and from Python 3.14 it is not the default.
    with multiprocessing.get_context("fork").Pool(options.processes) as pool:
        for each in pool.imap(try_seed, range(options.first, options.end), 10):
            tally += each
            if tally["seeds"] % 1000 == 0:
                print(f"{tally['seeds']:,} seeds so far", file=sys.stderr, flush=True)
    report(tally)
    return bool(tally["failures"])


def replay(options):
    print(f"digest {Simulation(options.seed, on_change=Trace()).run().digest}")


def chaos(options):
    fields = {field.name: getattr(options, field.name) for field in dataclasses.fields(Chaos)}
    report(asyncio.run(Chaos(**fields).run(options.folder, Trace() if options.trace else None)))


def report(tally):
    for what, count in sorted(tally.items()):
        print(f"{count:>10,} {what}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    many, one, real = (commands.add_parser(each.__name__) for each in (seeds, replay, chaos))
    many.set_defaults(run=seeds)
    many.add_argument("first", type=int)
    many.add_argument("end", type=int)
    many.add_argument("--processes", type=int)
    one.set_defaults(run=replay)
    one.add_argument("seed", type=int)
    real.set_defaults(run=chaos)
    real.add_argument("folder", type=Path)
    real.add_argument("--trace", action="store_true", help="print every write afterwards")
    for field in dataclasses.fields(Chaos):
        how = {"action": "store_true"} if field.type is bool else {"type": int}
        real.add_argument(f"--{field.name.replace('_', '-')}", default=field.default, **how)
    options, began = parser.parse_args(), time.monotonic()
    failed = options.run(options)
    print(f"in {time.monotonic() - began:.0f} s", file=sys.stderr)
    return failed


if __name__ == "__main__":
    if os.environ.get("PYTHONHASHSEED") != "0":  # the order of a set is part of what a seed replays
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})
    sys.exit(main())
