"""Translating Volcano's Queues into one quota tree of cohorts and queues.

The root's quota is what the nodes have, and may grow with them up to its `capability`.
For every other Queue:

- `deserved` is its nominal quota, which is taken out of its parent's;
- `guarantee` is the part of that which it does not lend;
- `capability` limits what it borrows;
- `weight` sets its share of all the rest.
"""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s.meta import Meta
from muster.api.kueue.grants import listed_namespaces
from muster.api.kueue.queue_names import VOLCANO_QUEUE
from muster.api.kueue.queue_reader import read_autoscaled
from muster.api.timing import read_timing
from muster.core.model import queues as core
from muster.core.model.device_charge import IMPLICIT_PREFIX
from muster.core.model.queues import (
    TERMINATING,
    InactiveReason,
    PreemptionPolicy,
    QueueConfig,
    Timing,
)
from muster.core.model.resources import (
    ONE,
    PODS,
    FlavorResource,
    Resources,
    describe,
    format_quantity,
    total,
)
from muster.integrations.volcano.names import DEFAULT_QUEUE, FLAVOR, ROOT_QUEUE, queue_name
from muster.integrations.volcano.queue import BUILT_IN_QUEUES, Amounts, Queue, QueueSpec

MOST_DEPTH = 32
_UNLIMITED = 2**63 * ONE
_PREEMPTION = core.Preemption(
    in_queue=PreemptionPolicy.LOWER_PRIORITY, in_cohort=PreemptionPolicy.ANY, across_trees=True
)
NOT_A_LEAF = InactiveReason(
    "NotALeaf", "a Queue with children takes no jobs; submit to one of those"
)


def to_quota_tree(
    config: QueueConfig, stored: Iterable[Queue], on_nodes: Resources, timing: Timing
) -> QueueConfig:
    """The queue config with these Queues added. `on_nodes` is what all the nodes can allocate."""
    queues = {name: Queue(metadata=Meta(name)) for name in BUILT_IN_QUEUES}
    queues |= {queue.metadata.name: queue for queue in stored}
    autoscaled = read_autoscaled(queues[ROOT_QUEUE].metadata)
    unlimited = autoscaled or config.quota_only
    hierarchy = _Hierarchy(queues, on_nodes, config.device_resources, unlimited=unlimited)
    shared = {("", queue_name(name)): hierarchy.local_queue(name) for name in queues}
    cohorts = {queue_name(name): hierarchy.cohort(name) for name in hierarchy.children}
    leaves = {queue_name(name): hierarchy.leaf(name, timing) for name in queues}
    return replace(
        config,
        flavors={**config.flavors, FLAVOR: core.Flavor(FLAVOR, autoscaled=autoscaled)},
        cohorts={**config.cohorts, **cohorts},
        queues={**config.queues, **leaves},
        local_queues={**config.local_queues, **shared},
        shared_kinds=(*config.shared_kinds, VOLCANO_QUEUE),
    )


def ancestry(queues: Mapping[str, Queue], name: str) -> list[str]:
    """A queue and its ancestors, up to the root. Raises `BadField` if they do not lead there."""
    chain = [name]
    while chain[-1] != ROOT_QUEUE:
        parent = queues[chain[-1]].parent
        if parent in chain:
            cycle = " -> ".join([*chain[chain.index(parent) :], parent])
            raise BadField(f"its parents form a cycle ({cycle}); change one spec.parent")
        if parent not in queues and parent != ROOT_QUEUE:
            raise BadField(f"the spec.parent of {chain[-1]}, {parent!r}, does not exist; create it")
        if len(chain) == MOST_DEPTH:
            raise BadField(f"it is nested more than {MOST_DEPTH} deep; change its spec.parent")
        chain.append(parent)
    return chain


class _Hierarchy:
    def __init__(
        self,
        queues: Mapping[str, Queue],
        on_nodes: Resources,
        device_resources: Mapping[str, str],
        *,
        unlimited: bool,
    ) -> None:
        self.children: dict[str, list[str]] = {ROOT_QUEUE: []}
        self._queues = queues
        self._device_resources = device_resources
        self._parents: dict[str, str] = {}
        self._invalid: dict[str, InactiveReason] = {}
        self._amounts: dict[str, Amounts] = {}  # each includes the Queues below it
        for name in sorted(queues.keys() - {ROOT_QUEUE}):
            try:
                self._parents[name] = ancestry(queues, name)[1]
            except BadField as error:  # its running jobs still count against the root
                self._parents[name] = ROOT_QUEUE
                self._invalid[name] = InactiveReason("Invalid", str(error))
            self.children.setdefault(self._parents[name], []).append(name)
        self._read_subtree(ROOT_QUEUE)
        named = (r for own in self._amounts.values() for r in (*own.deserved, *own.capability))
        # A DeviceClass that is not mapped can be had only once an admin has named it in a Queue.
        offered = (r for r in on_nodes if not r.startswith(IMPLICIT_PREFIX))
        self._resources = tuple(sorted({"cpu", "memory", PODS, *offered, *named}))
        root = self._amounts[ROOT_QUEUE]
        whole = {r: _UNLIMITED if unlimited else on_nodes[r] for r in self._resources}
        whole = _capped(Resources(whole), root.capability).at_least(root.guarantee)
        self._amounts[ROOT_QUEUE] = Amounts(deserved=whole)
        self._growth = {
            FlavorResource(FLAVOR, r): max(root.capability.get(r, _UNLIMITED) - whole[r], 0)
            for r in self._resources
        }

    def cohort(self, name: str) -> core.Cohort:
        inactive = self._inactive_reason(name)
        return core.Cohort(
            queue_name(name),
            queue_name(self._parents[name]) if name in self._parents else "",
            self._quotas(self._amounts[name], self._sum_of_children(name).deserved),
            self._queues[name].spec.weight * ONE,
            inactive and InactiveReason(inactive.code, f"above it, Queue {name}: {inactive.text}"),
            spare=True,
            growth=self._growth if name == ROOT_QUEUE else {},
        )

    def local_queue(self, name: str) -> core.LocalQueue:
        """A Queue that lists no namespaces inherits its nearest ancestor's list."""
        patterns, above = None, name
        while above and patterns is None:
            patterns = listed_namespaces(self._queues[above].metadata)
            above = self._parents.get(above, "")
        return core.LocalQueue(queue_name(name), namespaces=patterns)

    def leaf(self, name: str, timing: Timing) -> core.Queue:
        """A parent also gets a leaf, for the jobs that it admitted before it had children."""
        spec, is_parent = self._queues[name].spec, name in self.children
        inactive = self._inactive_reason(name) or (NOT_A_LEAF if is_parent else None)
        try:
            timing = read_timing(self._queues[name].metadata.annotations, timing)
        except BadField as error:
            inactive = inactive or InactiveReason("Invalid", str(error))
        granted = is_parent or _is_granted(self._queues[name])
        return core.Queue(
            queue_name(name),
            queue_name(name if is_parent else self._parents[name]),
            self._quotas(Amounts() if is_parent else self._amounts[name], Resources()),
            spec.weight * ONE if granted else 0,
            groups=(core.ResourceGroup(self._resources, (FLAVOR,)),),
            strict=spec.dequeue_strategy == "fifo",
            preemption=_PREEMPTION,
            inactive_reason=inactive,
            open_ended=True,
            reclaimable=spec.reclaimable,
            timing=timing,
            granted=granted,
            kind=VOLCANO_QUEUE,
        )

    def _quotas(self, own: Amounts, of_children: Resources) -> dict[FlavorResource, core.Quota]:
        """If its children deserve more than it has, nominal quota is negative and they compete."""
        return {
            FlavorResource(FLAVOR, r): core.Quota(
                own.deserved[r] - of_children[r],
                own.capability[r] - own.deserved[r] if r in own.capability else None,
                own.deserved[r] - own.guarantee[r] if own.guarantee[r] else None,
            )
            for r in self._resources
        }

    def _read_subtree(self, name: str) -> None:
        for child in self.children.get(name, ()):
            self._read_subtree(child)
        below = self._sum_of_children(name)
        try:
            self._amounts[name] = _amounts_of(self._queues[name], below, self._device_resources)
        except BadField as error:
            self._amounts[name] = below
            self._invalid.setdefault(name, InactiveReason("Invalid", str(error)))

    def _sum_of_children(self, name: str) -> Amounts:
        children = [self._amounts[child] for child in self.children.get(name, ())]
        return Amounts(total(c.guarantee for c in children), total(c.deserved for c in children))

    def _inactive_reason(self, name: str) -> InactiveReason | None:
        queue = self._queues[name]
        if queue.metadata.deleting:
            return TERMINATING
        if queue.closed:
            return InactiveReason("Closed", "it is closed; open it with an OpenQueue Command")
        return self._invalid.get(name)


def _is_granted(queue: Queue) -> bool:
    """Whether an admin gave it a share. `default` always exists, so it must set one explicitly."""
    spec = queue.spec
    stated = spec.weight != QueueSpec().weight or spec.deserved or spec.guarantee.resource
    return queue.metadata.name != DEFAULT_QUEUE or bool(stated)


def _amounts_of(queue: Queue, below: Amounts, device_resources: Mapping[str, str]) -> Amounts:
    """A Queue's amounts. Those that a parent leaves out are the sum of its children's."""
    queue.require_readable()
    guarantee, deserved, capability = queue.spec.amounts(device_resources)
    _require_room("spec.guarantee.resource", guarantee, below.guarantee)
    _require_room("spec.capability", capability, below.guarantee)
    guarantee = guarantee.at_least(below.guarantee)
    stated = Resources({r: max(amount, guarantee[r]) for r, amount in deserved.items()})
    _require_room("spec.deserved", stated, below.deserved)
    deserved = _capped(stated.at_least(below.deserved).at_least(guarantee), capability)
    return Amounts(_capped(guarantee, capability), deserved, capability)


def _require_room(field: str, limits: Resources, claimed: Resources) -> None:
    for resource, limit in limits.items():
        if claimed[resource] > limit:
            raise BadField(
                f"its {field} has {describe(resource, limit)}, and its children claim"
                f" {format_quantity(resource, claimed[resource])}; raise it, or lower theirs"
            )


def _capped(amounts: Resources, limits: Resources) -> Resources:
    return Resources({r: min(amount, limits.get(r, amount)) for r, amount in amounts.items()})
