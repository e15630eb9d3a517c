"""A placement in the making: the pods that have nodes so far, and the room that they leave."""

from collections import Counter
from collections.abc import Callable, Sequence, Set
from operator import attrgetter
from typing import NamedTuple

from muster.core.model.constraints import HOSTNAME, NODE_NAME
from muster.core.model.resources import Resources
from muster.core.model.topology import Path
from muster.core.placement.candidates import Candidate, Choice, candidates
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_affinity import InterPodAffinity, exclude_each_other
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.room import devices_in, plus, room_for
from muster.core.placement.topology.bundles import Bundle, Part
from muster.core.placement.topology.groups import Group
from muster.core.placement.topology.layout import nodes_in, paths_of
from muster.core.placement.topology.rooms import Room, roll_up
from muster.core.placement.topology_spread import spread_counts
from muster.core.placement.trial import Trial, selects

STEPS_PER_ROLE = 64
SCANS_PER_STEP = 8


class Placed(NamedTuple):
    group: Group
    part: Part
    nodes: Sequence[str]  # one for each of its ranks


class Draft:
    """Pods are charged to the index only when room is next looked at, which is often never."""

    def __init__(
        self, index: NodeIndex, roles: Sequence[PodInfo], choice: Choice, *, follows_others: bool
    ) -> None:
        """With `follows_others`, an affinity that selects none of these roles narrows the nodes."""
        self.index, self.choice = index, choice
        self.placed: list[Placed] = []
        self._tied = {
            role.role
            for role in (roles if follows_others else ())
            if not any(selects(index, role.constraints.affinity, own) for own in roles)
        }
        self._trial = Trial(index)
        self._charged: list[int] = []  # the trial's length before each that is charged
        self._open: dict[str, dict[str, Candidate]] = {
            role.role: {each[0].name: each for each in candidates(index, role, choice)}
            for role in roles
        }
        self._devices = self._by_node(devices_in)
        self._using: dict[Group, Counter[Path]] = {}

    def take_back(self, keep: int = 0) -> None:
        """Leave only the first so many of `placed`."""
        while len(self._charged) > keep:
            length = self._charged.pop()
            while len(self._trial.placed) > length:
                self._trial.undo()
            group, _, nodes = self.placed[len(self._charged)]
            self._using[group] -= self._domains(group, nodes)
        del self.placed[keep:]

    def charge(self) -> None:
        for group, part, nodes in self.placed[len(self._charged) :]:
            self._charged.append(len(self._trial.placed))
            for node, count in Counter(nodes).items():
                self._trial.place(part.pods.on(node, count))
            self._counts(group).update(self._domains(group, nodes))

    def using(self, group: Group) -> Set[Path]:
        """The domains and nodes in which the group has pods."""
        self.charge()
        return self._counts(group).keys()

    def nodes(
        self, group: Group, role: PodInfo, within: Path, leader: PodInfo | None = None
    ) -> list[Room]:
        """The nodes of a domain that have room for the role or the leader, in order."""
        ours = self._nodes(group, role, within)
        if leader is None:
            return ours
        by_path, hosts = {node.path: node for node in ours}, self._nodes(group, leader, within)
        beside = self._beside(leader, role, [host.path[-1] for host in hosts])
        for host in hosts:
            if node := by_path.get(host.path):
                node.beside_leader = min(beside[host.path[-1]], node.pods)
            else:
                host.pods = host.whole = host.beside_leader = 0
                ours.append(host)
        return sorted(ours, key=attrgetter("path"))

    def spread_out(self, role: PodInfo, nodes: Sequence[Room]) -> None:
        """Cut the room of these nodes to what the role's spread over hosts is sure to allow."""
        for spread in spread_counts(self._trial, role):
            is_per_node = spread.counts_itself and spread.key in (HOSTNAME, NODE_NAME)
            for node in nodes if is_per_node else ():
                node.pods = node.whole = min(node.pods, spread.room_on(node.path[-1]))
                node.beside_leader = min(node.beside_leader, node.pods)

    def size(self, bundle: Bundle, within: Path) -> int:
        """How many nodes there are to look at for a bundle in this domain."""
        topology = bundle.group.topology
        return sum(len(nodes_in(self.index, need.role, topology, within)) for need in bundle.needs)

    def steps_to_try(self, bundle: Bundle, home: Path) -> int:
        """What a try costs a search. Rules between pods take a quick look at every node's pods."""
        roles = [need.role for need in bundle.needs]
        scans = sum(role.constraints.depends_on_pods for role in roles) * len(self.index.by_name)
        return STEPS_PER_ROLE * len(roles) + self.size(bundle, home) + scans // SCANS_PER_STEP

    def homes(self, bundle: Bundle, within: Path) -> list[Room]:
        """The domains that have room for each of a bundle's roles alone, with its first's room."""
        rooms = [
            roll_up(self.nodes(bundle.group, need.role, within), need.slices)
            for need in bundle.needs
        ]
        return [
            room
            for path, room in rooms[0].items()
            if len(path) >= max(bundle.depth, len(within))
            and all(need.is_met(of.get(path)) for need, of in zip(bundle.needs, rooms, strict=True))
        ]

    def _nodes(self, group: Group, role: PodInfo, within: Path) -> list[Room]:
        self.charge()
        affinity, found = InterPodAffinity(self._trial, role), self._open[role.role]
        each, is_tied, nodes = role.per_pod, role.role in self._tied, []
        for path in nodes_in(self.index, role, group.topology, within):
            if candidate := found.get(path[-1]):
                node_info, node, room, tier = candidate
                if is_tied and not affinity.attracts(node.labels):
                    continue
                if self._charged:
                    room = min(room, room_for(node_info.free, each))
                if room := affinity.max_pods(node_info, node.labels, room):
                    devices = self._devices[node_info.name]
                    nodes.append(Room(path, room, room, tier=tier, devices=devices))
        return nodes

    def _beside(self, leader: PodInfo, role: PodInfo, hosts: Sequence[str]) -> dict[str, int]:
        """How many of the role's pods each of these nodes has room for, once it has the leader."""
        index, taken, each = self.index, leader.per_pod * -1, role.per_pod
        if exclude_each_other(index, role, leader):
            return dict.fromkeys(hosts, 0)
        if index.devices.concerns(leader):
            return {name: room_for(index.free_beside(leader.on(name, 1)), each) for name in hosts}
        return self._by_node(lambda free: room_for(plus(free, taken), each))

    def _by_node(self, measure: Callable[[Resources], int]) -> dict[str, int]:
        """Of what each usable node has free. It is worked out once for each bucket."""
        found: dict[str, int] = {}
        for free, nodes in self.index.by_free.items():
            found.update(dict.fromkeys(nodes, measure(free)))
        return found

    def _counts(self, group: Group) -> Counter[Path]:
        if group not in self._using:
            self._using[group] = self._domains(group, group.kept)
        return self._using[group]

    def _domains(self, group: Group, nodes: Sequence[str]) -> Counter[Path]:
        paths = paths_of(self.index, group.topology, nodes)
        return Counter(path[: depth + 1] for path in paths for depth in range(len(path)))
