"""The node index: a `NodeInfo` for each node, with the pods on it.

Nodes with the same free resources share a bucket. A cluster has far fewer buckets than nodes, so
finding the tightest fit does not need a look at every node.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from typing import Any, TypeVar

from muster.core.model.constraints import (
    Labels,
    Selector,
)
from muster.core.model.gang import PodPriority
from muster.core.model.resources import CLAIMS, Resources
from muster.core.placement.devices.index import DeviceIndex
from muster.core.placement.feasible_nodes import FeasibleNodes, Node
from muster.core.placement.pod_info import PodInfo, requests_of
from muster.core.placement.room import plus
from muster.core.placement.search_budget import SearchBudget

REMEMBERED_FILTERS = 256
REMEMBERED_PER_NODE = 64

_T = TypeVar("_T")


class NodeInfo:
    """A node and its pods. Pods may be bound to it before it is seen, and after it is gone."""

    __slots__ = ("free", "memo", "name", "node", "pods")

    def __init__(self, name: str) -> None:
        self.name = name
        self.node: Node | None = None
        self.free = Resources()
        self.pods: dict[PodInfo, None] = {}
        self.memo: dict[Hashable, Any] = {}  # valid until the node or its pods change

    def remember(self, key: Hashable, value: _T) -> _T:
        if len(self.memo) == REMEMBERED_PER_NODE:
            self.memo.clear()
        self.memo[key] = value
        return value


class NodeIndex:
    def __init__(self) -> None:
        self.by_name: dict[str, NodeInfo] = {}
        self.by_free: dict[Resources, dict[str, NodeInfo]] = {}  # the buckets of usable nodes
        self.sizes = Counter[Resources]()  # how many nodes have each allocatable
        self.devices = DeviceIndex()
        self.pods_with_anti_affinity: dict[PodInfo, None] = {}
        self.anti_affinity_keys: set[str] = set()  # the pod labels that those have ever selected on
        self.affinity_in_use = False  # some gang has pod affinity or spread: a new pod may help it
        self.search_budgets: dict[str, SearchBudget] = {}  # by namespace, for this cycle
        self.foreign: dict[int, Counter[str]] = {}  # how many foreign pods, by priority and node
        self.claims = Counter[tuple[str, str]]()  # the pods that use each, by namespace and name
        # The selectors of the PodDisruptionBudgets, by namespace and name.
        self.budgets: dict[str, dict[str, Selector]] = {}
        self.namespaces: Mapping[str, Labels] = {}
        self.suspects: Collection[str] = ()  # nodes that keep failing jobs
        self.is_closed: Callable[[str], bool] = lambda node: False
        self._feasible: dict[Hashable, FeasibleNodes] = {}  # by `PodInfo.filter_key`

    def set_node(self, name: str, node: Node | None) -> bool:
        """Returns whether anything changed."""
        node_info = self.by_name.setdefault(name, NodeInfo(name))
        node = self.devices.set_node(name, node)
        self._correct(name)
        if changed := node_info.node != node:
            self._unindex(node_info)
            before = node_info.node.allocatable if node_info.node else Resources()
            after = node.allocatable if node else Resources()
            _add(self.sizes, before, -bool(node_info.node))
            _add(self.sizes, after, +bool(node))
            node_info.node, node_info.free = node, _resized(node_info.free, before, after)
            self._index(node_info)
            node_info.memo.clear()
            for feasible in self._feasible.values():
                feasible.update(name, node)
        self._prune(node_info)
        return changed

    def charge(self, pod: PodInfo, sign: int = 1) -> None:
        if not pod.node:
            return
        if (has_devices := self.devices.concerns(pod)) and sign > 0:
            self.track(pod)
        if (node_info := self.by_name.get(pod.node)) is None:
            node_info = self.by_name[pod.node] = NodeInfo(pod.node)
        self.adjust(node_info.name, requests_of(pod.requests, -sign * pod.count))
        node_info.memo.clear()
        if pod.foreign:
            self._count_foreign(pod, sign)
        for claim in pod.constraints.claims:
            _add(self.claims, (pod.namespace, claim), sign)
        if sign < 0:
            del node_info.pods[pod]
            self.pods_with_anti_affinity.pop(pod, None)
        else:
            node_info.pods[pod] = None
            for term in pod.constraints.anti_affinity:
                self.pods_with_anti_affinity[pod] = None
                self.anti_affinity_keys.update(each.key for each in term.selector.requirements)
        if has_devices:
            self.devices.allocations.charge(pod.devices, sign)
            self.devices.allocations.plan(pod.constraints.devices, pod.node, sign)
            self.recount_devices({pod.node, *self.devices.nodes_with(pod.devices)})
        if sign < 0:
            self._prune(node_info)

    def track(self, pod: PodInfo) -> bool:
        """Give the nodes room for such pods' devices. False if muster cannot count their claims."""
        is_modelled = self.devices.track(pod)
        self.refresh_devices()
        return is_modelled

    def free_beside(self, pod: PodInfo) -> Resources:
        """What its node would have left. With devices, that takes more than a subtraction."""
        self.charge(pod)
        free = self.by_name[pod.node].free
        self.charge(pod, -1)
        return free

    def refresh_devices(self) -> list[str]:
        """Take in what has changed in the devices that nodes have. Returns those nodes."""
        stale, self.devices.stale = sorted(self.devices.stale), set()
        if len(stale) > REMEMBERED_FILTERS:  # few of the filters will be needed again
            self._feasible.clear()
        for name in stale:
            self.set_node(name, self.devices.listed.get(name))
        return stale

    def recount_devices(self, nodes: Iterable[str]) -> None:
        for name in sorted(nodes):
            self._correct(name)

    def adjust(self, node: str, room: Resources) -> None:
        node_info = self.by_name[node]
        self._unindex(node_info)
        node_info.free = plus(node_info.free, room)
        self._index(node_info)

    @contextmanager
    def adjusted(self, rooms: Mapping[str, Resources]) -> Iterator[None]:
        """Within this block, these nodes have so much more room."""
        for node, room in rooms.items():
            self.adjust(node, room)
        try:
            yield
        finally:
            for node, room in rooms.items():
                self.adjust(node, room * -1)

    @contextmanager
    def closing(self, is_closed: Callable[[str], bool]) -> Iterator[None]:
        """Within this block, bin packing skips the nodes for which `is_closed` is true."""
        before, self.is_closed = self.is_closed, is_closed
        try:
            yield
        finally:
            self.is_closed = before

    def free(self, resource: str) -> int:
        """Of a quota resource, on all usable nodes together."""
        names = self.devices.track_quota(resource)
        self.refresh_devices()
        rooms = self.by_free.items()
        return sum(max(room[name], 0) * len(nodes) for room, nodes in rooms for name in names)

    def share(self, node: str, amounts: Resources) -> float:
        """The largest fraction of any of the node's resources that these amounts take."""
        known = self.by_name[node].node if node in self.by_name else None
        whole = known.allocatable if known else Resources()
        return max((n / whole[name] for name, n in amounts.items() if whole[name]), default=0)

    def pods_on(self, node: str) -> Collection[PodInfo]:
        return self.by_name[node].pods if node in self.by_name else ()

    def is_usable(self, name: str) -> bool:
        node = self.by_name[name].node if name in self.by_name else None
        return node is not None and node.usable

    def overfull(self, node: str) -> bool:
        node_info = self.by_name.get(node)
        return node_info is not None and any(amount < 0 for amount in node_info.free.values())

    def with_pods_below(self, priority: PodPriority) -> Collection[str]:
        """The nodes that have a foreign pod which a pod of this priority might displace."""
        lower = (nodes for value, nodes in self.foreign.items() if value < priority.value)
        return dict.fromkeys(chain.from_iterable(lower)) if priority.preempts else ()

    def set_budget(self, namespace: str, name: str, selector: Selector | None) -> None:
        budgets = self.budgets.pop(namespace, {})
        budgets.pop(name, None)
        if budgets := budgets | ({name: selector} if selector else {}):
            self.budgets[namespace] = budgets
        for node_info in self.by_name.values():
            node_info.memo.clear()

    def feasible(self, wanted: PodInfo) -> FeasibleNodes:
        if (feasible := self._feasible.get(key := wanted.filter_key)) is None:
            if len(self._feasible) == REMEMBERED_FILTERS:
                del self._feasible[next(iter(self._feasible))]
            feasible = self._feasible[key] = FeasibleNodes(wanted.accepts)
            for name, node_info in self.by_name.items():
                feasible.update(name, node_info.node)
        return feasible

    def _correct(self, name: str) -> None:
        if change := self.devices.correct(name, self.pods_on(name)):
            self.adjust(name, change)
            self.by_name[name].memo.clear()

    def _count_foreign(self, pod: PodInfo, sign: int) -> None:
        nodes = self.foreign.setdefault(pod.priority.value, Counter())
        _add(nodes, pod.node, sign)
        if not nodes:
            del self.foreign[pod.priority.value]

    def _index(self, node_info: NodeInfo) -> None:
        if node_info.node and node_info.node.usable:
            self.by_free.setdefault(node_info.free, {})[node_info.name] = node_info

    def _unindex(self, node_info: NodeInfo) -> None:
        if node_info.node and node_info.node.usable:
            bucket = self.by_free[node_info.free]
            del bucket[node_info.name]
            if not bucket:
                del self.by_free[node_info.free]

    def _prune(self, node_info: NodeInfo) -> None:
        if node_info.node is None and not node_info.pods:
            del self.by_name[node_info.name]


@lru_cache(maxsize=4096)
def _resized(free: Resources, before: Resources, after: Resources) -> Resources:
    """Claims come and go with the jobs, so their names must not pile up."""
    amounts = (free + after + before * -1).items()
    return Resources({name: n for name, n in amounts if n or not name.startswith(CLAIMS)})


def _add(counter: Counter[_T], key: _T, change: int) -> None:
    counter[key] += change
    if not counter[key]:
        del counter[key]
