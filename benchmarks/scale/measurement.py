"""One scenario, run and timed.

An event is everything that follows from it, until the scheduler is idle. Some of the work that a
job's end causes is put off to a timer, so timers are shown alone, and also added to the next end.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
from msgspec.structs import replace

from benchmarks.scale.cluster import Cluster, Scenario, role
from muster.core.estimation.estimate import Snapshot
from muster.core.model.queues import Timing

ENDS_PER_RARE_EVENT = 10  # ends for each deletion, and for each change of a node
REPEATS = 3  # of each large event


class Measurement:
    def __init__(self, scenario: Scenario) -> None:
        self.times: dict[str, list[float]] = defaultdict(list)  # milliseconds of CPU, by event
        self.scenario = scenario
        self.cluster = cluster = Cluster(scenario)
        memory = psutil.Process().memory_info
        before = memory().rss
        for _ in range(scenario.waiting):
            cluster.enqueue(cluster.new_gang())
        self.backlog_bytes = memory().rss - before

    def fill(self) -> None:
        cluster = self.cluster
        for _ in range(self.scenario.nodes * 3):
            cluster.enqueue(cluster.new_gang())
        with self._event("the empty cluster is filled"):
            pass
        for uid, pod in cluster.take_pods():
            cluster.scheduler.cache.cluster.set_pod(uid, pod)
        cluster.run_until_idle()

    def warm_up(self, ends: int) -> None:
        """Past the moment at which every queue makes its first reservation, as after a restart."""
        cluster = self.cluster
        cluster.run_until_idle(until=Timing().reserve_after - 1)
        with self._event("every queue's first reservation", until=Timing().reserve_after):
            pass
        self._bind()
        once = {what: times for what, times in self.times.items() if len(times) == 1}
        self.churn(ends)
        self.times = defaultdict(list, once)

    def churn(self, ends: int) -> None:
        cluster, scheduler = self.cluster, self.cluster.scheduler
        for n in range(ends):
            self._next_end()
            missing = self.scenario.waiting - len(scheduler.pending.gangs)
            for _ in range(min(max(missing, 1), 3)):
                gang = cluster.new_gang()
                with self._event("a job arrives"):
                    cluster.enqueue(gang)
            if n % ENDS_PER_RARE_EVENT == 0:
                uid = cluster.any_waiting()
                with self._event("a waiting job is deleted"):
                    scheduler.remove(uid)
                self._bind()
                node = cluster.rng.randrange(self.scenario.nodes)
                for usable in (False, True):
                    with self._event("a node is cordoned, or back"):
                        cluster.set_node(node, usable)
            self._bind()

    def large_events(self) -> None:
        cluster = self.cluster
        for n in range(REPEATS):
            config = cluster.edit_queue(n % self.scenario.queues)
            with self._event("a queue is edited"):
                cluster.scheduler.configure(config)
            with self._event("a snapshot for start estimates"):
                Snapshot.of(cluster.scheduler, cluster.run.now)

    def large_gangs(self, pods: int) -> None:
        """On an empty cluster, and on one where small jobs take 44% of the GPUs."""
        scenario = replace(self.scenario, queues=1)
        for what, small in (("an empty", 0), ("a busy", scenario.nodes * 3 // 2)):
            self.cluster = cluster = Cluster(scenario)
            gangs = [cluster.new_gang() for _ in range(small * 5 // 4)]
            for gang in gangs:
                cluster.enqueue(replace(gang, roles=(role(1, cluster.rng.choice([1, 2, 4])),)))
            cluster.run_until_idle()
            for gang in cluster.rng.sample(gangs, len(gangs) - small):
                cluster.scheduler.remove(gang.uid)
            cluster.run_until_idle()
            for gpus in (8, 1, 4) * REPEATS:
                gang = replace(cluster.new_gang(), roles=(role(pods, gpus),))
                with self._event(f"{pods} pods are placed, on {what} cluster"):
                    cluster.enqueue(gang)
                assert gang.uid in cluster.scheduler.cache.workloads
                cluster.scheduler.remove(gang.uid)

    def _next_end(self) -> None:
        cluster, deferred = self.cluster, 0.0
        while (due := cluster.scheduler.due_at()) < cluster.run.next_end():
            with self._event("a timer", until=due):
                pass
            deferred += self.times["a timer"][-1]
        with self._event("a job ends", until=cluster.run.next_end()):
            pass
        self.times["a job ends, with timers"].append(self.times["a job ends"][-1] + deferred)

    def _bind(self) -> None:
        for uid, pod in self.cluster.take_pods():
            with self._event("a pod binds"):
                self.cluster.scheduler.cache.cluster.set_pod(uid, pod)

    @contextmanager
    def _event(self, what: str, until: float | None = None) -> Iterator[None]:
        began = time.process_time()
        yield
        self.cluster.run_until_idle(until)
        self.times[what].append((time.process_time() - began) * 1000)
