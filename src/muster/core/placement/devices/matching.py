"""Trying one pod's claims on many nodes, once for all the nodes that they cannot tell apart."""

from collections.abc import Hashable, Sequence
from functools import cache
from itertools import chain

from muster.core.model.constraints import DeviceClaim
from muster.core.placement.devices.demands import Demands, PodDemand
from muster.core.placement.devices.node_devices import Match, NodeDevices
from muster.core.placement.devices.selection import Selection


class Matching:
    def __init__(self, resource: str, claims: Sequence[DeviceClaim], selection: Selection) -> None:
        self._resource, self._claims, self._selection = resource, claims, selection
        self._matches: dict[Hashable, Match] = {}  # by signature
        self._demands: dict[tuple[Demands, Hashable], Demands] = {}  # what each becomes
        self._is_read = cache(self._reads)

    def apply(self, node: NodeDevices) -> None:
        """Raises `NotModelled`."""
        signature = node.signature(self._is_read)
        if (match := self._matches.get(signature)) is None:
            match = self._matches[signature] = node.match(self._claims, self._selection)
        node.matches[self._resource] = match
        self._set(node, match.demand)

    def remove(self, node: NodeDevices) -> None:
        node.matches.pop(self._resource, None)
        self._set(node, None)

    def _set(self, node: NodeDevices, demand: PodDemand | None) -> None:
        if demand != node.demands.get(self._resource):
            key = node.demands, demand and (demand.own, *demand.shared.items())
            if key not in self._demands:
                self._demands[key] = node.demands.changed(self._resource, demand)
            node.demands = self._demands[key]

    def _reads(self, name: str) -> bool:
        requests = (each for claim in self._claims for each in chain(*claim.requests))
        return any(name in claim.match_attributes for claim in self._claims) or any(
            selector.may_read(name) for each in requests for selector in each.filter.selectors
        )
