"""A made-up cluster around the real scheduler, and the things that happen to it."""

import itertools
import random
from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from muster.core.estimation.virtual_run import EventKind, VirtualRun
from muster.core.model.constraints import HOSTNAME, NODE_NAME
from muster.core.model.gang import Gang, Role
from muster.core.model.queues import (
    FairSharing,
    Flavor,
    LocalQueue,
    Preemption,
    PreemptionPolicy,
    Queue,
    QueueConfig,
    Quota,
    ResourceGroup,
)
from muster.core.model.resources import ONE, FlavorResource, Resources
from muster.core.placement.feasible_nodes import Node
from muster.core.placement.pod_info import PodInfo
from muster.core.scheduler.scheduler import Scheduler
from muster.core.workload.info import WorkloadInfo

GPU = "nvidia.com/gpu"
NODE = Resources({GPU: 8, "cpu": 96, "memory": 2**40, "pods": 110}) * ONE
SHAPES = [(1, 1)] * 6 + [(1, 2), (1, 4), (1, 8), (2, 8)]  # pods, and the GPUs of each
URGENT = 0.1  # of the jobs, where queues preempt
HOUR = 3600


class Scenario(Struct, frozen=True):
    """The queues' quotas add up to the nodes, and so many of them share each cohort."""

    nodes: int
    queues: int
    cohort_size: int
    waiting: int
    limits: bool = True  # every job states a time limit
    preempting: bool = False
    fair: bool = False

    def queue_config(self) -> QueueConfig:
        resources, names = (GPU, "cpu", "memory"), [f"queue-{n}" for n in range(self.queues)]
        quotas = {
            FlavorResource("any", r): Quota(NODE[r] * self.nodes // self.queues) for r in resources
        }
        policy = Preemption(PreemptionPolicy.LOWER_PRIORITY, PreemptionPolicy.ANY)
        queue = Queue("", "", quotas, groups=(ResourceGroup(resources, ("any",)),))
        queue = replace(queue, preemption=policy) if self.preempting else queue
        return QueueConfig(
            {"any": Flavor("any")},
            queues={
                name: replace(queue, name=name, parent=f"cohort-{n // self.cohort_size}")
                for n, name in enumerate(names)
            },
            local_queues={("", name): LocalQueue(name) for name in names},
            fair_sharing=tuple(FairSharing) if self.fair else (),
        )


class Cluster:
    def __init__(self, scenario: Scenario) -> None:
        self.scheduler = Scheduler()
        self.run = VirtualRun(self.scheduler, 0, self._lasts)
        self.events = Counter[EventKind]()
        self.unbound: list[Gang] = []  # those that have started, and have no pods yet
        self.rng = random.Random(0)
        self._scenario = scenario
        self._cluster = self.scheduler.cache.cluster
        self._serial = itertools.count()
        self._uids: list[str] = []
        self.scheduler.configure(scenario.queue_config())
        for n in range(scenario.nodes):
            self.set_node(n, usable=True)

    def run_until_idle(self, until: float | None = None) -> None:
        """The controller decides after every change, whether the scheduler asks for it or not."""
        run = self.run
        first = () if until else run.decide()
        for kind, admitted in itertools.chain(first, run.run_to(until or run.now)):
            self.events[kind] += 1
            if kind is EventKind.STARTED:
                self.unbound.append(admitted.gang)
        self.scheduler.take_reason_changes()

    def new_gang(self) -> Gang:
        rng, scenario, serial = self.rng, self._scenario, next(self._serial)
        uid, queue = f"job-{serial}", f"queue-{rng.randrange(scenario.queues)}"
        priority = int(scenario.preempting and rng.random() < URGENT)
        limit = rng.randint(HOUR, 24 * HOUR) if scenario.limits else None
        placed = (queue, (role(*rng.choice(SHAPES)),), priority, self.run.now, serial)
        self._uids.append(uid)
        return Gang(uid, "lab", uid, *placed, job=uid, run_time=limit)

    def enqueue(self, gang: Gang) -> None:
        self.scheduler.upsert(WorkloadInfo(gang))

    def any_waiting(self) -> str:
        while (uid := self.rng.choice(self._uids)) not in self.scheduler.pending.gangs:
            pass
        return uid

    def take_pods(self) -> list[tuple[str, PodInfo]]:
        """A real pod for each assumed pod of the gangs that have started, by UID."""
        gangs, self.unbound = {gang.uid: gang for gang in self.unbound}.values(), []
        return [
            (
                f"pod-{next(self._serial)}",
                PodInfo("lab", each.requests, node, job=gang.job, role=each.name),
            )
            for gang in gangs
            for each in gang.roles
            for node in Counter(self._cluster.assumed_pods(gang).get(each.name)).elements()
        ]

    def set_node(self, number: int, usable: bool) -> None:
        name = f"node-{number}"
        self._cluster.set_node(name, Node({NODE_NAME: name, HOSTNAME: name}, NODE, usable=usable))

    def edit_queue(self, number: int) -> QueueConfig:
        """The queue config, with one more GPU for one queue."""
        config, fr = self.scheduler.cache.config, FlavorResource("any", GPU)
        queue = config.queues[f"queue-{number}"]
        quotas = {**queue.quotas, fr: Quota(queue.quotas[fr].nominal + ONE)}
        return replace(config, queues={**config.queues, queue.name: replace(queue, quotas=quotas)})

    def _lasts(self, gang: Gang) -> float:
        """The first gangs stand for ones that began earlier, so some are about to end."""
        part = self.rng.uniform(0.1, 1) * (1 if self.run.now else self.rng.random())
        return (gang.run_time or 12 * HOUR) * part


def role(pods: int, gpus: int) -> Role:
    return Role("main", pods, Resources({GPU: gpus, "cpu": 8 * gpus, "memory": gpus << 36}) * ONE)
