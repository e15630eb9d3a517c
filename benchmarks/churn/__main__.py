"""Whether churn leaves the controller's memory flat: `python -m benchmarks.churn --minutes 60`.

Jobs of each kind finish, fail, are preempted and are deleted, while namespaces, queues and nodes
come and go. No name is used twice. It exits with 1 if a job did not run as it should have.
"""

import argparse
import asyncio
import statistics
import sys
import time

import psutil

from benchmarks.churn.manifests import KINDS
from benchmarks.churn.testbed import Testbed, running
from benchmarks.churn.traffic import OUTCOMES, Traffic

SAMPLE_EVERY = 10.0
SAMPLES_A_LINE = 6
MIB = 2**20


async def watch_memory(testbed: Testbed, traffic: Traffic, seconds: float) -> dict[float, float]:
    """MiB by the minute, without mapped files, whose pages the kernel may drop at any time.

    It scrapes the metrics too, as Prometheus would.
    """
    process, began = psutil.Process(testbed.controller.pid), time.monotonic()
    samples: dict[float, float] = {}
    print("minute   jobs      MiB  files  series  CPU s")
    for number in range(int(seconds / SAMPLE_EVERY) + 1):
        await asyncio.sleep(began + number * SAMPLE_EVERY - time.monotonic())
        series = sum(line[0] != "#" for line in (await testbed.get("metrics")).splitlines())
        minute = (time.monotonic() - began) / 60
        memory = process.memory_info()
        samples[minute] = (memory.rss - memory.shared) / MIB
        if number % SAMPLES_A_LINE == 0:
            print(
                f"{minute:6.0f} {traffic.submitted:6} {samples[minute]:8.1f} {process.num_fds():6}"
                f" {series:7} {sum(process.cpu_times()[:2]):6.0f}",
                flush=True,
            )
    return samples


def report(samples: dict[float, float], traffic: Traffic) -> None:
    """The first half is the warm-up, in which the caches of bounded size fill."""
    late = {minute: rss for minute, rss in samples.items() if minute >= max(samples) / 2}
    slope = statistics.linear_regression(list(late), list(late.values())).slope
    print(
        f"\nFrom minute {min(late):.0f}: {min(late.values()):.1f} to {max(late.values()):.1f} MiB,"
        f" with a slope of {60 * slope:+.1f} MiB an hour"
    )
    for kind in KINDS:
        print(f"{kind}: {', '.join(f'{traffic.outcomes[kind, f]} {f.lower()}' for f in OUTCOMES)}")
    print(
        f"{traffic.tenants} tenants, {traffic.testbed.kubelets.started.total()} pods started,"
        f" {traffic.preemptions} preemptions"
    )


async def run(minutes: float, rate: float) -> list[str]:
    async with running() as testbed:
        traffic = Traffic(testbed, rate)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(traffic.run(60 * minutes))
            samples = await watch_memory(testbed, traffic, 60 * minutes)
        report(samples, traffic)
        # A new leader session starts with empty caches, which would hide a leak.
        signs = ("level=error", "Traceback", "lost the Lease", "starting over")
        log = testbed.controller.log.read_text().splitlines()
        return traffic.faults + [line for line in log if any(sign in line for sign in signs)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.churn", description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--rate", type=float, default=1, help="jobs a second")
    options = parser.parse_args()
    if options.minutes < 1 or options.rate <= 0:
        parser.error("give at least a minute, and a rate above 0")
    faults = asyncio.run(run(options.minutes, options.rate))
    print(*(faults or ["The audit found no fault."]), sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
