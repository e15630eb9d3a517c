"""How quick `muster jobs` is on the cluster in `$KUBECONFIG`: `python -m benchmarks.listing`.

`benchmarks.dashboard` runs this too, on the cluster that it fills.
"""

import resource
import statistics
import subprocess
import sys
import time

ROUNDS = 3
OPTIONS = ("", "-o json", "-o csv", "--since 1d")


def _cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    for options in OPTIONS:
        command, times, before = [sys.executable, "-m", "muster", "jobs"], [], _cpu()
        for _ in range(ROUNDS):
            start = time.monotonic()
            subprocess.run([*command, *options.split()], stdout=subprocess.DEVNULL, check=True)
            times.append(time.monotonic() - start)
        cpu = (_cpu() - before) / ROUNDS
        print(f"muster jobs {options}: median {statistics.median(times):.2f} s, {cpu:.2f} s of CPU")


if __name__ == "__main__":
    main()
