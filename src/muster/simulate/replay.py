"""One replay: jobs arrive, run and end, and nodes fail, while the scheduler decides."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from muster.core.cache.cache import AdmittedWorkload
from muster.core.estimation.estimate import Snapshot, estimate_starts, is_worthwhile
from muster.core.estimation.virtual_run import Event, EventKind, VirtualRun
from muster.core.model.gang import Gang
from muster.core.scheduler.scheduler import Scheduler
from muster.core.workload.info import WorkloadInfo
from muster.simulate.cluster import SimulatedCluster
from muster.simulate.faults import Outage
from muster.simulate.racks import RACK
from muster.simulate.trace import Job

ESTIMATE_ROUNDS = 24  # in one replay, since each is a small replay itself
SAMPLES = 400


class JobResult(Struct):
    """What has happened to one job so far."""

    job: Job
    left: float  # seconds of work
    started: float | None = None  # for the first time
    ended: float | None = None
    waited: float = 0.0  # in all, over every start
    since: float = 0.0  # when it last began to wait or to run
    preemptions: int = 0
    faults: int = 0
    lost: float = 0.0  # seconds of work that were lost since a checkpoint
    first_estimate: tuple[float, float] | None = None  # when it was made, and the start it gave
    reason: str = ""  # why it never ended
    racks: tuple[int, int] | None = None  # of a job on several nodes: those it had, and the fewest


class Sample(NamedTuple):
    at: float
    busy: float  # GPU-seconds, since the start
    waiting: int


class Result(NamedTuple):
    jobs: list[JobResult]
    samples: list[Sample]  # up to the last submission
    gpus: int


class Replay:
    def __init__(
        self,
        cluster: SimulatedCluster,
        jobs: Sequence[Job],
        gangs: Sequence[Gang],
        checkpoint_every: float,
    ) -> None:
        self._cluster = cluster
        self._gangs = gangs
        self._checkpoint_every = checkpoint_every
        self._results = {
            gang.uid: JobResult(job, min(job.duration, job.limit or math.inf), since=job.submitted)
            for job, gang in zip(jobs, gangs, strict=True)
        }
        self._scheduler = Scheduler()
        self._run = VirtualRun(self._scheduler, 0, lambda gang: self._results[gang.uid].left)
        self._down = Counter[str]()
        self._ended = self._in_use = 0
        self._busy = self._counted_to = 0.0
        self._samples: list[Sample] = []

    def run(self, outages: Sequence[Outage], on_progress: Callable[[int], None]) -> Result:
        """`on_progress` is told how many jobs have ended."""
        self._scheduler.configure(self._cluster.config)
        for name, node in self._cluster.nodes.items():
            self._scheduler.cache.cluster.set_node(name, node)
        span = self._gangs[-1].queued_at
        estimate_times = (span * (n + 1) / ESTIMATE_ROUNDS for n in range(ESTIMATE_ROUNDS))
        timelines: list[Iterable[tuple[float, Callable[[], None]]]] = [
            ((gang.queued_at, partial(self._submit, gang)) for gang in self._gangs),
            ((outage.at, partial(self._apply_outage, outage)) for outage in outages),
            ((at, self._estimate_starts) for at in estimate_times),
            ((span * n / SAMPLES, self._sample) for n in range(SAMPLES + 1)),
        ]
        for at, act in heapq.merge(*timelines, key=lambda event: event[0]):
            self._run_to(at)
            act()
            on_progress(self._ended)
        self._run_to(self._run.now)
        while (end := self._run.next_end()) < math.inf:
            self._run_to(end)
            on_progress(self._ended)
        for uid in self._scheduler.pending.gangs:
            reason = self._scheduler.reason(uid)
            self._results[uid].reason = reason.text if reason else ""
        return Result(list(self._results.values()), self._samples, self._cluster.gpus)

    def _submit(self, gang: Gang) -> None:
        self._scheduler.upsert(WorkloadInfo(gang))

    def _run_to(self, time: float) -> None:
        for event in self._run.run_to(time):
            self._record(event)

    def _record(self, event: Event) -> None:
        result, now = self._results[event.workload.gang.uid], self._run.now
        self._count_use()
        spent, result.since = now - result.since, now
        if event.kind is EventKind.STARTED:
            self._in_use += result.job.gpus
            result.waited += spent
            result.started = now if result.started is None else result.started
            result.racks = self._racks_of(event.workload)
            return
        self._in_use -= result.job.gpus
        if event.kind is EventKind.ENDED:
            result.ended = now
            self._ended += 1
            return
        lost = spent % self._checkpoint_every if self._checkpoint_every else spent
        result.left, result.lost = result.left - spent + lost, result.lost + lost
        result.preemptions += event.kind is EventKind.PREEMPTED
        result.faults += event.kind is EventKind.LOST_NODE

    def _racks_of(self, admitted: AdmittedWorkload) -> tuple[int, int] | None:
        racks, nodes = self._cluster.racks, admitted.admission.nodes
        if racks is None or len(nodes) < 2:
            return None
        used = {self._cluster.nodes[name].labels[RACK] for name in nodes}
        return len(used), racks.fewest(admitted.gang.roles)

    def _count_use(self) -> None:
        now = self._run.now
        self._busy += self._in_use * (now - self._counted_to)
        self._counted_to = now

    def _apply_outage(self, outage: Outage) -> None:
        self._down[outage.node] = max(self._down[outage.node] + outage.change, 0)
        node = None if self._down[outage.node] else self._cluster.nodes[outage.node]
        self._scheduler.cache.cluster.set_node(outage.node, node)

    def _estimate_starts(self) -> None:
        now = self._run.now
        self._run_to(now)
        if is_worthwhile(self._scheduler):
            for uid, each in estimate_starts(Snapshot.of(self._scheduler, now)).items():
                if (result := self._results[uid]).started is None and each.start is not None:
                    result.first_estimate = result.first_estimate or (now, each.start)

    def _sample(self) -> None:
        self._count_use()
        waiting = len(self._scheduler.pending.gangs)
        self._samples.append(Sample(self._run.now, self._busy, waiting))
