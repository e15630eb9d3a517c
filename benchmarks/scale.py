"""How long the core takes to decide, on a large cluster with a long backlog.

    python -m benchmarks.scale --nodes 5000 --queues 1000 --waiting 100000

Times are CPU time. An event is everything that follows from it, until the scheduler is at rest.
"""

import argparse
import gc
import itertools
import random
import time
from collections.abc import Callable
from statistics import fmean

import psutil

from muster.core.amounts import ONE, Amounts, Slot
from muster.core.constraints import HOSTNAME, NODE_NAME
from muster.core.gang import Gang, Role
from muster.core.queues import Flavor, LocalQueue, Queue, Quota, ResourceGroup, Setup
from muster.core.record import Record
from muster.core.rehearsal import Rehearsal, Turn
from muster.core.scheduler import Scheduler
from muster.core.site import Node

GPU = "nvidia.com/gpu"
NODE = Amounts({GPU: 8, "cpu": 96, "memory": 2**40, "pods": 110}) * ONE
SHAPES = [(1, 1)] * 6 + [(1, 2), (1, 4), (1, 8), (2, 8)]  # pods, and the GPUs of each
HOUR = 3600


def role(pods: int, gpus: int) -> Role:
    return Role("main", pods, Amounts({GPU: gpus, "cpu": 8 * gpus, "memory": gpus << 36}) * ONE)


class Cluster:
    """The queues' quotas add up to the nodes, and so many of them share each cohort."""

    def __init__(self, nodes: int, queues: int, cohort_size: int, *, limits: bool) -> None:
        self.scheduler = Scheduler()
        self._chance = random.Random(0)
        self._limits = limits
        self._queues = [f"queue-{n}" for n in range(queues)]
        self._serial = itertools.count()
        self.rehearsal = Rehearsal(self.scheduler, 0, self._lasts)
        resources = (GPU, "cpu", "memory")
        quotas = {Slot("any", r): Quota(NODE[r] * nodes // queues) for r in resources}
        groups = (ResourceGroup(resources, ("any",)),)
        self.scheduler.configure(
            Setup(
                {"any": Flavor("any")},
                queues={
                    name: Queue(name, f"cohort-{n // cohort_size}", quotas, groups=groups)
                    for n, name in enumerate(self._queues)
                },
                local_queues={("", name): LocalQueue(name) for name in self._queues},
            )
        )
        for name in (f"node-{n}" for n in range(nodes)):
            node = Node({NODE_NAME: name, HOSTNAME: name}, NODE)
            self.scheduler.books.site.set_node(name, node)

    def enqueue(self, shape: tuple[int, int] | None = None) -> None:
        chance, serial = self._chance, next(self._serial)
        uid, roles = f"job-{serial}", (role(*shape or chance.choice(SHAPES)),)
        limit = chance.randint(HOUR, 24 * HOUR) if self._limits else None
        placed = (chance.choice(self._queues), roles, 0, self.rehearsal.now, serial)
        self.scheduler.observe(Record(Gang(uid, "lab", uid, *placed, job=uid, run_time=limit)))

    def run_to(self, moment: float) -> int:
        """Returns how many gangs have started."""
        return sum(turn is Turn.STARTED for turn, _ in self.rehearsal.run_to(moment))

    def arrival(self, shape: tuple[int, int] | None = None) -> int:
        self.enqueue(shape)
        return self.run_to(self.rehearsal.now)

    def departure(self) -> int:
        return self.run_to(self.rehearsal.next_end())

    def _lasts(self, gang: Gang) -> float:
        return (gang.run_time or 12 * HOUR) * self._chance.uniform(0.1, 1)


def report(what: str, event: Callable[[], int], count: int) -> None:
    times, starts = [], 0
    for _ in range(count):
        began = time.process_time()
        starts += event()
        times.append((time.process_time() - began) * 1000)
    times.sort()
    spread = f"median {times[count // 2]:.2f}, mean {fmean(times):.2f}, worst {times[-1]:.2f} ms"
    print(f"{what}: {spread} ({count} times, {starts} starts)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {
        "nodes": 5000,
        "queues": 1000,
        "cohort-size": 10,
        "waiting": 100_000,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--no-limits", action="store_true", help="no job states a time limit")
    options = parser.parse_args()

    empty = Cluster(options.nodes, 1, 1, limits=False)
    large = (min(1000, options.nodes), 8)
    report(f"a gang of {large[0]} pods", lambda: empty.arrival(large), options.nodes // large[0])

    memory = psutil.Process().memory_info
    cluster = Cluster(
        options.nodes, options.queues, options.cohort_size, limits=not options.no_limits
    )
    for _ in range(options.nodes * 4):
        cluster.enqueue()
    report("filling the cluster", lambda: cluster.run_to(0), 1)
    before = memory().rss
    while len(cluster.scheduler.room.gangs) < options.waiting:
        cluster.enqueue()
    print(f"the backlog takes {(memory().rss - before) / 2**20:.0f} MiB")
    report("every queue's first reservation", lambda: cluster.run_to(HOUR / 4), 1)
    gc.freeze()
    report("a job arrives", cluster.arrival, 300)
    report("a job ends", cluster.departure, 300)


if __name__ == "__main__":
    main()
