"""A group's new pods, as a tree in which each branch has to share a domain."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct

from muster.core.model.topology import Path
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.topology.groups import Group, Slicing
from muster.core.placement.topology.layout import paths_of
from muster.core.placement.topology.rooms import Room


class Part(NamedTuple):
    """Some ranks of a role. If it has slices, they make up whole ones."""

    pods: PodInfo
    ranks: Sequence[int]
    slices: Sequence[Slicing] = ()


class Need(NamedTuple):
    """All that a bundle has of one role."""

    role: PodInfo
    pods: int
    slices: Sequence[Slicing]
    whole: int  # the pods that are in whole slices

    def is_met(self, room: Room | None) -> bool:
        return room is not None and room.pods >= self.pods and room.whole >= self.whole


class Bundle(NamedTuple):
    """Pods that go in one domain: a group, or one slice."""

    group: Group
    depth: int
    home: Path  # that domain, if pods that are kept have settled it
    parts: list[Part]
    inner: list["Bundle"]
    needs: list[Need]  # of its parts and its inner bundles together

    def may_go(self, within: Path) -> bool:
        """Whether this domain and its home overlap."""
        return within[: len(self.home)] == self.home[: len(within)]


class Bundler(Struct, frozen=True):
    index: NodeIndex
    group: Group
    preferred: bool  # whether to keep to the slices that are only preferred
    one_by_one: bool  # whether each slice is a bundle, and not only those that are incomplete

    def bundle(self, roles: Sequence[PodInfo]) -> Bundle:
        group = self.group
        whole = self._empty(group.depth, group.kept)
        for role in roles:
            member = group.members[role.role]
            slices = [each for each in member.slices if each.required or self.preferred]
            self._add(whole, role, member.free_ranks(role.count), slices)
        return whole

    def _empty(self, depth: int, kept: Sequence[str]) -> Bundle:
        paths = paths_of(self.index, self.group.topology, kept)
        # If nodes have been relabelled since, most of the pods decide.
        homes = Counter(path[:depth] for path in paths.elements())
        home = max(homes, key=homes.__getitem__, default=())
        return Bundle(self.group, depth, home, [], [], [])

    def _add(
        self, bundle: Bundle, role: PodInfo, ranks: list[int], slices: Sequence[Slicing]
    ) -> None:
        if not slices:
            bundle.parts.append(Part(role, ranks))
            bundle.needs.append(Need(role, len(ranks), (), len(ranks)))
            return
        size, depth, _ = slices[0]
        kept, whole = self.group.members[role.role].kept, []
        for number, found in groupby(ranks, lambda rank: rank // size):
            if len(run := list(found)) == size:
                whole += run
            if len(run) < size or self.one_by_one:
                bundle.inner.append(self._empty(depth, kept[number * size : (number + 1) * size]))
                self._add(bundle.inner[-1], role, run, slices[1:])
        if whole and not self.one_by_one:
            bundle.parts.append(Part(role, whole, slices))
        bundle.needs.append(Need(role, len(ranks), slices, len(whole)))
