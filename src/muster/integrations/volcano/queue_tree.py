"""Volcano's Queues, as one tree of the quota engine.

The root has what the nodes have. What a queue deserves is its nominal quota, and comes out of its
parent's; its guarantee is the part of that which it does not lend; its capability limits what it
borrows; and all the rest is shared by weight.
"""

from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.meta import Meta
from muster.api.k8s.quantity import parse_all
from muster.api.kueue.grants import listed_namespaces
from muster.api.kueue.queue_names import VOLCANO_QUEUE
from muster.api.timing import read_timing
from muster.core.model import queues as core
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
from muster.integrations.volcano.queue import BUILT_IN_QUEUES, Queue, QueueSpec

MOST_DEPTH = 32
_BOUNDLESS = 2**63 * ONE
_PREEMPTION = core.Preemption(
    in_queue=PreemptionPolicy.LOWER_PRIORITY, in_cohort=PreemptionPolicy.ANY, across_trees=True
)
NOT_A_LEAF = InactiveReason(
    "NotALeaf", "a Queue with children takes no jobs; submit to one of those"
)


class _Claim(Struct, frozen=True):
    """Of a queue together with all that are below it."""

    guarantee: Resources = Resources()
    deserved: Resources = Resources()
    capability: Resources = Resources()  # what it does not name has no limit


def to_quota_tree(
    config: QueueConfig, stored: Iterable[Queue], on_nodes: Resources, timing: Timing
) -> QueueConfig:
    """The setup, with these queues beside its own."""
    queues = {name: Queue(metadata=Meta(name)) for name in BUILT_IN_QUEUES}
    queues |= {queue.metadata.name: queue for queue in stored}
    autoscaled = queues[ROOT_QUEUE].metadata.annotations.get(keys.AUTOSCALED, "").lower() == "true"
    family = _Hierarchy(queues, on_nodes, boundless=autoscaled or config.quota_only)
    shared = {("", queue_name(name)): family.local_queue(name) for name in queues}
    return replace(
        config,
        flavors={**config.flavors, FLAVOR: core.Flavor(FLAVOR, autoscaled=autoscaled)},
        cohorts={**config.cohorts, **{queue_name(n): family.cohort(n) for n in family.children}},
        queues={
            **config.queues,
            **{queue_name(name): family.leaf(name, timing) for name in queues},
        },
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
        self, queues: Mapping[str, Queue], on_nodes: Resources, *, boundless: bool
    ) -> None:
        self.children: dict[str, list[str]] = {ROOT_QUEUE: []}
        self._queues = queues
        self._parents: dict[str, str] = {}
        self._faults: dict[str, InactiveReason] = {}
        self._claims: dict[str, _Claim] = {}
        for name in sorted(queues.keys() - {ROOT_QUEUE}):
            try:
                self._parents[name] = ancestry(queues, name)[1]
            except BadField as error:  # its running jobs still count against the root
                self._parents[name], self._faults[name] = (
                    ROOT_QUEUE,
                    InactiveReason("Invalid", str(error)),
                )
            self.children.setdefault(self._parents[name], []).append(name)
        self._settle(ROOT_QUEUE)
        named = (
            r for ground in self._claims.values() for r in (*ground.deserved, *ground.capability)
        )
        self._resources = tuple(sorted({"cpu", "memory", PODS, *on_nodes, *named}))
        root = self._claims[ROOT_QUEUE]
        whole = {r: _BOUNDLESS if boundless else on_nodes[r] for r in self._resources}
        whole = _capped(Resources(whole), root.capability).at_least(root.guarantee)
        self._claims[ROOT_QUEUE] = _Claim(deserved=whole)

    def cohort(self, name: str) -> core.Cohort:
        fault = self._fault(name)
        return core.Cohort(
            queue_name(name),
            queue_name(self._parents[name]) if name in self._parents else "",
            self._quotas(self._claims[name], self._sum(name).deserved),
            self._queues[name].spec.weight * ONE,
            fault and InactiveReason(fault.code, f"above it, Queue {name}: {fault.text}"),
            spare=True,
        )

    def local_queue(self, name: str) -> core.LocalQueue:
        """A queue that does not say who may use it takes that from its parent."""
        patterns, above = None, name
        while above and patterns is None:
            patterns = listed_namespaces(self._queues[above].metadata)
            above = self._parents.get(above, "")
        return core.LocalQueue(queue_name(name), namespaces=patterns)

    def leaf(self, name: str, timing: Timing) -> core.Queue:
        """A parent has one too, for the jobs that it admitted before it had children."""
        spec, is_parent = self._queues[name].spec, name in self.children
        fault = self._fault(name) or (NOT_A_LEAF if is_parent else None)
        try:
            timing = read_timing(self._queues[name].metadata.annotations, timing)
        except BadField as error:
            fault = fault or InactiveReason("Invalid", str(error))
        granted = is_parent or _is_granted(self._queues[name])
        return core.Queue(
            queue_name(name),
            queue_name(name if is_parent else self._parents[name]),
            self._quotas(_Claim() if is_parent else self._claims[name], Resources()),
            spec.weight * ONE if granted else 0,
            groups=(core.ResourceGroup(self._resources, (FLAVOR,)),),
            strict=spec.dequeue_strategy == "fifo",
            preemption=_PREEMPTION,
            inactive_reason=fault,
            open_ended=True,
            reclaimable=spec.reclaimable,
            timing=timing,
            granted=granted,
            kind=VOLCANO_QUEUE,
        )

    def _quotas(self, ground: _Claim, handed_down: Resources) -> dict[FlavorResource, core.Quota]:
        """Nominal quota is negative where children deserve more than there is: they compete."""
        return {
            FlavorResource(FLAVOR, r): core.Quota(
                ground.deserved[r] - handed_down[r],
                ground.capability[r] - ground.deserved[r] if r in ground.capability else None,
                ground.deserved[r] - ground.guarantee[r] if ground.guarantee[r] else None,
            )
            for r in self._resources
        }

    def _settle(self, name: str) -> None:
        for child in self.children.get(name, ()):
            self._settle(child)
        below = self._sum(name)
        try:
            self._claims[name] = _claim(self._queues[name], below)
        except BadField as error:
            self._claims[name] = below
            self._faults.setdefault(name, InactiveReason("Invalid", str(error)))

    def _sum(self, name: str) -> _Claim:
        claims = [self._claims[child] for child in self.children.get(name, ())]
        return _Claim(total(c.guarantee for c in claims), total(c.deserved for c in claims))

    def _fault(self, name: str) -> InactiveReason | None:
        queue = self._queues[name]
        if queue.metadata.deleting:
            return TERMINATING
        if queue.closed:
            return InactiveReason("Closed", "it is closed; open it with an OpenQueue Command")
        return self._faults.get(name)


def _is_granted(queue: Queue) -> bool:
    """`default` is there whether an admin wants it or not, so its own defaults grant nothing."""
    spec = queue.spec
    stated = spec.weight != QueueSpec().weight or spec.deserved or spec.guarantee.resource
    return queue.metadata.name != DEFAULT_QUEUE or bool(stated)


def _claim(queue: Queue, below: _Claim) -> _Claim:
    """What a parent leaves unsaid is the sum of its children's."""
    queue.require_readable()
    spec = queue.spec
    capability = parse_all(spec.capability, "spec.capability")
    guarantee = parse_all(spec.guarantee.resource, "spec.guarantee.resource")
    deserved = parse_all(spec.deserved, "spec.deserved")
    _require_room("spec.guarantee.resource", guarantee, below.guarantee)
    _require_room("spec.capability", capability, below.guarantee)
    guarantee = guarantee.at_least(below.guarantee)
    stated = Resources({r: max(amount, guarantee[r]) for r, amount in deserved.items()})
    _require_room("spec.deserved", stated, below.deserved)
    deserved = _capped(stated.at_least(below.deserved).at_least(guarantee), capability)
    return _Claim(_capped(guarantee, capability), deserved, capability)


def _require_room(field: str, limits: Resources, claimed: Resources) -> None:
    for resource, limit in limits.items():
        if claimed[resource] > limit:
            raise BadField(
                f"its {field} has {describe(resource, limit)}, and its children claim"
                f" {format_quantity(resource, claimed[resource])}; raise it, or lower theirs"
            )


def _capped(amounts: Resources, limits: Resources) -> Resources:
    return Resources({r: min(amount, limits.get(r, amount)) for r, amount in amounts.items()})
