"""What devices ask of a gang as a whole. What they ask of each node is in the node index."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeVar

from msgspec.structs import replace

from muster.core.model.device_selector import DeviceId
from muster.core.model.devices import resource_for
from muster.core.model.resources import ONE, Resources
from muster.core.placement.candidates import Choice, NodeAssignment, candidates
from muster.core.placement.devices.allocator import all_fit, allocate, bits
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.volumes import within


class _Plan(Protocol):
    @property
    def nodes(self) -> NodeAssignment: ...


_P = TypeVar("_P", bound=_Plan)


def modelled(index: NodeIndex, pods: Sequence[PodInfo]) -> tuple[list[PodInfo], bool]:
    """The pods without the claims that are left to kube-scheduler, and whether none is."""
    kept = [pod if index.track(pod) else pod.without_claims() for pod in pods]
    return kept, all(a is b for a, b in zip(pods, kept, strict=True))


def sharing_claims(index: NodeIndex, roles: Sequence[PodInfo]) -> list[PodInfo]:
    """Pods that share a claim that is not allocated must all reach what the first of them gets."""
    users, allocated = Counter[str](), index.devices.allocations.by_claim
    for role in roles:
        for claim in role.constraints.devices:
            if claim.shared and claim.shared not in allocated:
                users[claim.shared] += role.count
    for name, count in users.items():
        roles = [_sharing(index, role, name, count) for role in roles]
    return list(roles)


def _sharing(index: NodeIndex, role: PodInfo, claim: str, users: int) -> PodInfo:
    if not any(each.shared == claim for each in role.constraints.devices):
        return role
    keys = index.devices.domain_keys(resource_for(role.constraints.devices), claim)
    planned = index.devices.allocations.planned_on.get(claim, ())
    if node := next(filter(None, map(index.devices.listed.get, planned)), None):
        return within(role, tuple((key, node.labels.get(key)) for key in sorted(keys)))
    if users == 1:
        return role
    same_domain = role.constraints.same_domain | keys
    return replace(role, constraints=replace(role.constraints, same_domain=same_domain))


def all_get_devices(index: NodeIndex, pods: Sequence[PodInfo]) -> bool:
    """Whether pods that each fit on their nodes also get their devices together."""
    return not _may_clash(index, pods) or _Shares(index).give_all(pods)


def plan_sharing(
    index: NodeIndex, roles: Sequence[PodInfo], plan: Callable[[], _P | PodInfo]
) -> _P | PodInfo:
    """What `plan` gives, unless that counts a device twice.

    It can, since a device that several nodes reach is in the room of each. Then the devices are
    shared out among the nodes, and the gang is planned again within those shares.
    """

    def pods_of(found: _P) -> list[PodInfo]:
        return [r.on(node, n) for r in roles for node, n in found.nodes.get(r.role, {}).items()]

    found = plan()
    if isinstance(found, PodInfo) or not _may_clash(index, roles):
        return found
    if (shares := _Shares(index)).give_all(pods_of(found)):
        return found
    wanting = [role for role in roles if index.devices.concerns(role)]
    for role in wanting:
        for node_info, _, room, _ in candidates(index, role, Choice()):
            shares.give(role.on(node_info.name, min(room, role.count)))
    with index.adjusted(shares.limits(wanting)):
        found = plan()
    is_settled = isinstance(found, PodInfo) or all_get_devices(index, pods_of(found))
    return found if is_settled else wanting[0]


def _may_clash(index: NodeIndex, pods: Iterable[PodInfo]) -> bool:
    wanted = index.devices.awaited(pods)
    return len(wanted) > 1 or bool(wanted and index.devices.contended)


class _Shares:
    """Devices, given out pod by pod, after those that other gangs' assumed pods will need."""

    def __init__(self, index: NodeIndex) -> None:
        self._index = index
        self._given: dict[str, Counter[str]] = {}  # by node, then by resource
        self._taken_by: dict[DeviceId, str] = {}  # a node
        self._allocated_on: dict[str, str] = {}  # by shared claim, a node
        for name in index.devices.contended:
            if awaited := index.devices.awaited(index.pods_on(name)):
                self._take(name, awaited, must_fit=False)

    def give_all(self, pods: Iterable[PodInfo]) -> bool:
        given = list(map(self.give, pods))
        return all(given)

    def give(self, pods: PodInfo) -> bool:
        """Give devices to as many of the pods as can have them. Returns whether all could."""
        devices, name = self._index.devices, pods.node
        if name not in devices.nodes or not (each := devices.awaited([pods.on(name, 1)])):
            return True
        given = self._given.setdefault(name, Counter())
        awaited = devices.awaited(self._index.pods_on(name))
        for _ in range(pods.count):
            if not self._take(name, awaited + given + each, must_fit=True):
                return False
            given.update(each)
        return True

    def limits(self, roles: Iterable[PodInfo]) -> dict[str, Resources]:
        """What to add to each node's room so that it has only what it was given."""
        resources, limits = self._index.devices.awaited(roles), {}
        for name, devices in self._index.devices.nodes.items():
            free, given = self._index.by_name[name].free, self._given.get(name, Counter())
            ours = resources.keys() & devices.demands.keys()
            limits[name] = Resources({r: min(given[r] * ONE - free[r], 0) for r in ours})
        return limits

    def _take(self, name: str, pods: Counter[str], *, must_fit: bool) -> bool:
        devices = self._index.devices.nodes[name]
        is_taken = self._index.devices.allocations.is_taken
        before = stock = devices.stock(lambda d: is_taken(d) or self._taken_by.get(d, name) != name)
        elsewhere = {claim for claim, node in self._allocated_on.items() if node != name}
        pending = devices.demands.pending(pods, elsewhere)
        if must_fit and not all_fit(stock, pending):
            return False
        for demand, count in pending.items():
            stock = allocate(demand, count, stock)[1]
        self._taken_by.update((devices.ids[n], name) for n in bits(before.free & ~stock.free))
        for resource in pods.keys() & devices.demands.keys():
            for claim in devices.demands[resource].shared:
                self._allocated_on.setdefault(claim, name)
        return True
