"""What the queues allow, worked out afresh from their specs."""

from tests.faults.invariants.snapshot import amounts
from tests.support.kubectl import dig

VOLCANO = "volcano:"


def name_of(kind, queue):
    """As a Workload would spell it. A Cohort has a prefix, since a queue may have its name."""
    return {"Queue": VOLCANO, "Cohort": "cohort:"}.get(kind, "") + queue["metadata"]["name"]


def allows(specs, usage, quota_key):
    """Whether a queue may use what `usage` has under this key. `specs` is by `name_of`."""
    queue, _, resource = quota_key
    if queue.startswith(VOLCANO):
        limit = amounts(dig(specs.get(queue), "capability")).get(resource)
        return limit is None or usage[quota_key] <= limit
    return specs.get(queue) is not None and _Tree(specs, usage, *quota_key[1:]).fits(queue)


class _Tree:
    """For one resource of one flavor."""

    def __init__(self, specs, usage, flavor, resource):
        self._specs = {name: spec for name, spec in specs.items() if spec is not None}
        self._usage, self._flavor, self._resource = usage, flavor, resource

    def fits(self, name):
        used, parent = self._used(name), self._parent(name)
        if parent is None:
            return used <= self._owned(name)
        limit = self._stated(name, "borrowingLimit")
        within = limit is None or used <= self._owned(name) + limit
        return used <= self._kept(name) or (within and self.fits(parent))

    def _owned(self, name):
        lent = sum(self._owned(child) - self._kept(child) for child in self._children(name))
        return (self._stated(name, "nominalQuota") or 0) + lent

    def _kept(self, name):
        limit = self._stated(name, "lendingLimit")
        return 0 if limit is None else max(self._owned(name) - limit, 0)

    def _used(self, name):
        shared = (max(self._used(each) - self._kept(each), 0) for each in self._children(name))
        return self._usage[name, self._flavor, self._resource] + sum(shared)

    def _parent(self, name):
        spec = self._specs.get(name, {})
        parent = spec.get("cohortName") or spec.get("parentName")
        return f"cohort:{parent}" if parent else None

    def _children(self, name):
        parents = (each for child in self._specs for each in (child, self._parent(child)) if each)
        return [each for each in dict.fromkeys(parents) if self._parent(each) == name]

    def _stated(self, name, field):
        for group in self._specs.get(name, {}).get("resourceGroups") or ():
            for flavor in group["flavors"]:
                for quota in flavor["resources"]:
                    if (flavor["name"], quota["name"]) == (self._flavor, self._resource):
                        return int(quota[field]) if field in quota else None
        return None
