"""How long the core takes to decide, on a large cluster with a long backlog.

    python -m benchmarks.scale --nodes 5000 --queues 1000 --waiting 100000

Each case is run with that backlog and with a tenth of it, in a process of its own. Times are
milliseconds of CPU, with the collector set as the controller sets it.
"""

import argparse
import gc
from concurrent.futures import ProcessPoolExecutor

from msgspec.structs import replace

from benchmarks.scale.cluster import Scenario
from benchmarks.scale.report import run_case, run_large_gangs
from muster.controller.runtime.main import GC_THRESHOLD

CASES = {
    "limits": {},
    "no-limits": {"limits": False},
    "preempting": {"preempting": True},
    "fair": {"preempting": True, "fair": True},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = {"nodes": 5000, "queues": 1000, "cohort-size": 10, "waiting": 100_000}
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--ends", type=int, default=500, help="jobs whose end is timed")
    parser.add_argument("--warm-up", type=int, default=500, help="jobs that end before those")
    parser.add_argument("--case", action="append", choices=[*CASES, "gangs"])
    given = parser.parse_args()
    whole = Scenario(given.nodes, given.queues, given.cohort_size, given.waiting)
    with ProcessPoolExecutor(
        1, None, gc.set_threshold, (GC_THRESHOLD,), max_tasks_per_child=1
    ) as pool:
        for case in given.case or [*CASES, "gangs"]:
            if case == "gangs":
                pool.submit(run_large_gangs, whole).result()
                continue
            for waiting in (given.waiting, given.waiting // 10):
                scenario = replace(whole, waiting=waiting, **CASES[case])
                pool.submit(run_case, case, scenario, given.warm_up, given.ends).result()


if __name__ == "__main__":
    main()
