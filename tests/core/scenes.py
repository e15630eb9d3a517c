"""A scheduler with a ledger in memory, and short ways to say what is in it."""

import itertools

from msgspec.structs import replace

from muster.core.amounts import ONE, Amounts, Slot
from muster.core.gang import Gang, Role
from muster.core.queues import Cohort, Flavor, LocalQueue, Queue, Quota, ResourceGroup, Setup
from muster.core.record import Record
from muster.core.scheduler import Scheduler


def quota(nominal, borrow=None, lend=None):
    return Quota(*(None if n is None else n * ONE for n in (nominal, borrow, lend)))


def quotas(flavors):
    """From `4`, `quota(4, lend=1)`, `{"a": 4, "b": 2}` or `{"a": {"cpu": 4, "gpu": 1}}`."""
    flavors = flavors if isinstance(flavors, dict) else {"any": flavors}
    return {
        Slot(flavor, resource): each if isinstance(each, Quota) else quota(each)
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
    return Setup(plain | named(Flavor), named(Cohort), queues, local_queues, **fields)


def role(requests, count=1, name="main", **fields):
    requests = requests if isinstance(requests, dict) else {"gpu": requests}
    return Role(name, count, Amounts(requests) * ONE, **fields)


class Scene:
    """Gangs are known by name. Evicted ones stay charged until `leave` is called."""

    def __init__(self, *parts, **fields):
        self.setup = setup(*parts, **fields)
        self.records = {}
        self.evictions = []
        self.now = 0.0
        self._order = itertools.count()
        self.restart()

    def restart(self):
        self.scheduler = Scheduler()
        self.scheduler.configure(self.setup)
        self.scheduler.recall(self.records.values())

    def configure(self, changed):
        self.setup = changed
        self.scheduler.configure(changed)

    def write(self, record, **changes):
        self.records[record.gang.uid] = replace(record, **changes)
        self.scheduler.observe(self.records[record.gang.uid])

    def enqueue(self, name, queue, *roles, priority=0):
        roles = tuple(each if isinstance(each, Role) else role(each) for each in roles)
        self.write(Record(Gang(name, "ns", name, queue, roles, priority, next(self._order))))

    def submit(self, name, queue, *roles, priority=0):
        self.enqueue(name, queue, *roles, priority=priority)
        return self.settle()

    def finish(self, name):
        del self.records[name]
        self.scheduler.forget(name)
        return self.settle()

    def leave(self, *names):
        for name in names or sorted(self.leaving):
            self.write(self.records[name], admission=None)
        return self.settle()

    def settle(self):
        for _ in range(1000):
            self.now += 0.001
            for uid in self.scheduler.decide(self.now):
                self.carry_out(uid)
            if self.scheduler.due_at() > self.now:
                return self
        raise AssertionError("the scheduler does not settle")

    def carry_out(self, uid):
        if grant := self.scheduler.grant(uid):
            self.write(self.records[uid], admission=grant, admitted_at=self.now, evicted=None)
        record = self.records.get(uid)
        if (eviction := self.scheduler.eviction(uid)) and record.admission and not record.evicted:
            self.evictions.append((uid, eviction.cause))
            gang = record.gang.displaced(eviction.preemptor) if eviction.preemptor else record.gang
            self.write(record, evicted=eviction.cause, gang=gang)

    @property
    def running(self):
        return {uid for uid, r in self.records.items() if r.admission and not r.evicted}

    @property
    def leaving(self):
        return {uid for uid, r in self.records.items() if r.admission and r.evicted}

    def assigned(self, name):
        """As (flavor, count), for each role."""
        assignments = self.records[name].admission.assignments
        return [("+".join(sorted(set(a.flavors.values()))), a.count) for a in assignments]

    def reason(self, name):
        return self.scheduler.reason(name)
