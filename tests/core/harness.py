"""A scheduler with a ledger in memory, and short ways to say what is in it."""

import itertools
from collections import Counter

from msgspec.structs import replace

from muster.core.model.constraints import HOSTNAME, NODE_NAME
from muster.core.model.gang import Gang, Role
from muster.core.model.queues import (
    Cohort,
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
from muster.core.placement.nodes import PodInfo
from muster.core.scheduler.scheduler import Scheduler
from muster.core.workload.info import WorkloadInfo


def quota(nominal, borrow=None, lend=None):
    return Quota(*(None if n is None else n * ONE for n in (nominal, borrow, lend)))


def quotas(flavors):
    """From `4`, `quota(4, lend=1)`, `{"a": 4, "b": 2}` or `{"a": {"cpu": 4, "gpu": 1}}`."""
    flavors = flavors if isinstance(flavors, dict) else {"any": flavors}
    return {
        FlavorResource(flavor, resource): each if isinstance(each, Quota) else quota(each)
        for flavor, value in flavors.items()
        for resource, each in (value if isinstance(value, dict) else {"gpu": value}).items()
    }


def queue(name, flavors, parent="", **policies):
    slots = quotas(flavors)
    resources = tuple(dict.fromkeys(slot.resource for slot in slots))
    group = ResourceGroup(resources, tuple(dict.fromkeys(slot.flavor for slot in slots)))
    return Queue(name, parent, slots, groups=(group,), **policies)


def cohort(name, flavors=None, parent="", **policies):
    return Cohort(name, parent, {} if flavors is None else quotas(flavors), **policies)


def setup(*parts, **fields):
    def named(kind):
        return {part.name: part for part in parts if isinstance(part, kind)}

    queues = named(Queue)
    plain = {s.flavor: Flavor(s.flavor) for each in queues.values() for s in each.quotas}
    local_queues = {("ns", name): LocalQueue(name) for name in queues}
    return QueueConfig(plain | named(Flavor), named(Cohort), queues, local_queues, **fields)


def role(requests, count=1, name="main", **fields):
    requests = requests if isinstance(requests, dict) else {"gpu": requests}
    return Role(name, count, Resources(requests) * ONE, **fields)


class Scene:
    """Gangs are known by name. Evicted ones stay charged until `leave` is called."""

    def __init__(self, *parts, **fields):
        self.config = setup(*parts, **fields)
        self.infos = {}
        self.evictions = []
        self.now = 0.0
        self._order = itertools.count()
        self.restart()

    def restart(self):
        self.scheduler = Scheduler()
        self.cluster = self.scheduler.cache.cluster
        self.scheduler.configure(self.config)
        self.scheduler.load(self.infos.values())

    def configure(self, changed):
        self.config = changed
        self.scheduler.configure(changed)

    def write(self, record, **changes):
        self.infos[record.gang.uid] = replace(record, **changes)
        self.scheduler.upsert(self.infos[record.gang.uid])

    def join(self, name, namespace, queue, *roles, priority=0, **fields):
        roles = tuple(each if isinstance(each, Role) else role(each) for each in roles)
        self.write(
            WorkloadInfo(
                Gang(name, namespace, name, queue, roles, priority, next(self._order), **fields)
            )
        )

    def enqueue(self, name, queue, *roles, **fields):
        self.join(name, "ns", queue, *roles, **fields)

    def submit(self, name, queue, *roles, **fields):
        self.enqueue(name, queue, *roles, **fields)
        return self.settle()

    def finish(self, name):
        del self.infos[name]
        self.scheduler.remove(name)
        return self.settle()

    def leave(self, *names):
        for name in names or sorted(self.leaving):
            self.write(self.infos[name], admission=None)
        return self.settle()

    def settle(self):
        for _ in range(1000):
            self.now += 0.001
            for uid in self.scheduler.schedule(self.now):
                self.carry_out(uid)
            if self.scheduler.due_at() > self.now:
                return self
        raise AssertionError("the scheduler does not settle")

    def carry_out(self, uid):
        if assumed := self.scheduler.assumed_admission(uid):
            self.write(self.infos[uid], admission=assumed, admitted_at=self.now, evicted=None)
        record = self.infos.get(uid)
        if (eviction := self.scheduler.eviction(uid)) and record.admission and not record.evicted:
            self.evictions.append((uid, eviction.reason))
            gang = (
                record.gang.after_preemption_by(eviction.preemptor)
                if eviction.preemptor
                else record.gang
            )
            self.write(record, evicted=eviction.reason, gang=gang)

    @property
    def running(self):
        return {uid for uid, r in self.infos.items() if r.admission and not r.evicted}

    @property
    def leaving(self):
        return {uid for uid, r in self.infos.items() if r.admission and r.evicted}

    def assigned(self, name):
        """As (flavor, count), for each role."""
        assignments = self.infos[name].admission.assignments
        return [("+".join(sorted(set(a.flavors.values()))), a.count) for a in assignments]

    def reason(self, name):
        return self.scheduler.reason(name)


class Cluster(Scene):
    """A scene with nodes. `Cluster(4, 4)` has two of four GPUs, `n0` and `n1`, and ample quota."""

    def __init__(self, *gpus, parts=(), **fields):
        super().__init__(
            *parts
            or [
                queue(
                    "q",
                    999,
                    preemption=Preemption(PreemptionPolicy.LOWER_PRIORITY),
                    open_ended=True,
                )
            ],
            **fields,
        )
        self.pods = {}
        for n, each in enumerate(gpus):
            self.node(f"n{n}", each)

    def node(self, name, gpus, labels=None, **fields):
        room = Resources(
            {"gpu": 0, "cpu": 64, "pods": 110} | (gpus if isinstance(gpus, dict) else {"gpu": gpus})
        )
        labels = {NODE_NAME: name, HOSTNAME: name, **(labels or {})}
        self.cluster.set_node(name, Node(labels, room * ONE, **fields))
        return self

    def pod(self, name, node, requests, **fields):
        """Somebody else's, unless it is given a job."""
        self.pods[name] = PodInfo("ns", role(requests).requests, node, **fields)
        self.cluster.set_pod(name, self.pods[name])
        return self

    def end(self, name):
        del self.pods[name]
        self.cluster.set_pod(name, None)
        return self

    def enqueue(self, name, *roles, **fields):
        super().enqueue(name, "q", *roles, job=name, **fields)

    def submit(self, name, *roles, **fields):
        self.enqueue(name, *roles, **fields)
        return self.settle()

    def bind(self, name):
        """Put a pod on each of a gang's vacancies."""
        gang = self.infos[name].gang
        for each in gang.roles:
            for node in Counter(self.cluster.assumed_pods(gang).get(each.name)).elements():
                uid = f"{name}-{next(self._order)}"
                like = (each.labels, each.constraints, each.quota_usage, name, each.name)
                self.pods[uid] = PodInfo("ns", each.requests, node, *like)
                self.cluster.set_pod(uid, self.pods[uid])
        return self.settle()

    def evacuate(self, **whose):
        """End the pods with these attributes."""
        for uid, pod in list(self.pods.items()):
            if all(getattr(pod, key) == value for key, value in whose.items()):
                self.end(uid)
        return self

    def plan(self, name):
        return dict(
            sum((Counter(a.nodes) for a in self.infos[name].admission.assignments), Counter())
        )
