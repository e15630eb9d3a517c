"""A scheduler whose Workloads are kept in memory, and short ways to write queues and gangs."""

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
from muster.core.placement.pod_info import PodInfo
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
    by_resource = quotas(flavors)
    resources = tuple(dict.fromkeys(fr.resource for fr in by_resource))
    group = ResourceGroup(resources, tuple(dict.fromkeys(fr.flavor for fr in by_resource)))
    return Queue(name, parent, by_resource, groups=(group,), **policies)


def cohort(name, flavors=None, parent="", **policies):
    return Cohort(name, parent, {} if flavors is None else quotas(flavors), **policies)


def queue_config(*parts, **fields):
    def named(kind):
        return {part.name: part for part in parts if isinstance(part, kind)}

    queues = named(Queue)
    plain = {s.flavor: Flavor(s.flavor) for each in queues.values() for s in each.quotas}
    local_queues = {("ns", name): LocalQueue(name) for name in queues}
    return QueueConfig(plain | named(Flavor), named(Cohort), queues, local_queues, **fields)


def role(requests, count=1, name="main", **fields):
    requests = requests if isinstance(requests, dict) else {"gpu": requests}
    return Role(name, count, Resources(requests) * ONE, **fields)


class SchedulerHarness:
    """Stands in for the controller: it writes each decision back as a changed Workload.

    Gangs are known by name. An evicted one stays charged until `release` is called.
    """

    def __init__(self, *parts, **fields):
        self.config = queue_config(*parts, **fields)
        self.infos = {}
        self.evictions = []
        self.pools = []
        self.now = 0.0
        self._order = itertools.count()
        self.restart()

    def restart(self):
        self.scheduler = Scheduler()
        self.cluster = self.scheduler.cache.cluster
        self.scheduler.configure(self.config)
        self.scheduler.load(self.infos.values())
        self.scheduler.cache.scale_ups.set_pools(self.pools)

    def configure(self, changed):
        self.config = changed
        self.scheduler.configure(changed)

    def set_pools(self, *pools):
        self.pools = pools
        self.scheduler.cache.scale_ups.set_pools(pools)
        return self.schedule()

    def write(self, info, **changes):
        self.infos[info.gang.uid] = replace(info, **changes)
        self.scheduler.upsert(self.infos[info.gang.uid])

    def enqueue_in(self, name, namespace, queue, *roles, priority=0, **fields):
        roles = tuple(each if isinstance(each, Role) else role(each) for each in roles)
        gang = Gang(name, namespace, name, queue, roles, priority, next(self._order), **fields)
        self.write(WorkloadInfo(gang))

    def enqueue(self, name, queue, *roles, **fields):
        self.enqueue_in(name, "ns", queue, *roles, **fields)

    def submit(self, name, queue, *roles, **fields):
        self.enqueue(name, queue, *roles, **fields)
        return self.schedule()

    def finish(self, name):
        del self.infos[name]
        self.scheduler.remove(name)
        return self.schedule()

    def release(self, *names):
        """The pods of these evicted gangs, or of all, are gone, and their quota is freed."""
        for name in names or sorted(self.evicted):
            self.write(self.infos[name], admission=None)
        return self.schedule()

    def schedule(self):
        """Run cycles, and apply their decisions, until the scheduler is idle."""
        for _ in range(1000):
            self.now += 0.001
            for uid in self.scheduler.schedule(self.now):
                self.apply(uid)
            if self.scheduler.due_at() > self.now:
                return self
        raise AssertionError("the scheduler never becomes idle")

    def apply(self, uid):
        if assumed := self.scheduler.assumed_admission(uid):
            self.write(self.infos[uid], admission=assumed, admitted_at=self.now, evicted=None)
        info = self.infos.get(uid)
        if (eviction := self.scheduler.eviction(uid)) and info.admission and not info.evicted:
            self.evictions.append((uid, eviction.reason))
            preemptor = eviction.preemptor
            gang = info.gang.after_preemption_by(preemptor) if preemptor else info.gang
            self.write(info, evicted=eviction.reason, gang=gang)

    @property
    def running(self):
        return {uid for uid, r in self.infos.items() if r.admission and not r.evicted}

    @property
    def evicted(self):
        return {uid for uid, r in self.infos.items() if r.admission and r.evicted}

    def assigned(self, name):
        """As (flavor, count), for each role."""
        assignments = self.infos[name].admission.assignments
        return [("+".join(sorted(set(a.flavors.values()))), a.count) for a in assignments]

    def reason(self, name):
        return self.scheduler.reason(name)


class Cluster(SchedulerHarness):
    """The same with nodes. `Cluster(4, 4)` has `n0` and `n1`, of four GPUs, and ample quota."""

    def __init__(self, *gpus, parts=(), **fields):
        by_priority = Preemption(PreemptionPolicy.LOWER_PRIORITY)
        ample = queue("q", 999, preemption=by_priority, open_ended=True)
        super().__init__(*parts or [ample], **fields)
        self.pods = {}
        for n, each in enumerate(gpus):
            self.node(f"n{n}", each)

    def node(self, name, gpus, labels=None, **fields):
        given = gpus if isinstance(gpus, dict) else {"gpu": gpus}
        room = Resources({"gpu": 0, "cpu": 64, "pods": 110} | given)
        labels = {NODE_NAME: name, HOSTNAME: name, **(labels or {})}
        self.cluster.set_node(name, Node(labels, room * ONE, **fields))
        return self

    def pod(self, name, node, requests, **fields):
        """Somebody else's, unless it is given a job."""
        self.pods[name] = PodInfo("ns", role(requests).requests, node, **fields)
        self.cluster.set_pod(name, self.pods[name])
        return self

    def end_pod(self, name):
        del self.pods[name]
        self.cluster.set_pod(name, None)
        return self

    def enqueue(self, name, *roles, **fields):
        super().enqueue(name, "q", *roles, job=name, **fields)

    def submit(self, name, *roles, **fields):
        self.enqueue(name, *roles, **fields)
        return self.schedule()

    def bind(self, name):
        """Bind a real pod in place of each of a gang's assumed pods."""
        gang = self.infos[name].gang
        for each in gang.roles:
            for node in Counter(self.cluster.assumed_pods(gang).get(each.name)).elements():
                uid = f"{name}-{next(self._order)}"
                like = (each.labels, each.constraints, each.quota_usage, name, each.name)
                self.pods[uid] = PodInfo("ns", each.requests, node, *like)
                self.cluster.set_pod(uid, self.pods[uid])
        return self.schedule()

    def end_pods(self, **whose):
        """End the pods with these attributes."""
        for uid, pod in list(self.pods.items()):
            if all(getattr(pod, key) == value for key, value in whose.items()):
                self.end_pod(uid)
        return self

    def nodes_of(self, name):
        assignments = self.infos[name].admission.assignments
        return dict(sum((Counter(each.nodes) for each in assignments), Counter()))
