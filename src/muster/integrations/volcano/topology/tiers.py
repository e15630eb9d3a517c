"""The tiers of the HyperNodes, as the levels of one topology."""

import re
from collections.abc import Collection

from muster.api.network_topology import HYPER_NODES, LOWEST_TIER, level_of
from muster.core.model.topology import Path, Topology
from muster.integrations.volcano.topology.hyper_node import HyperNode

MOST_TIERS = 16


class Tiers(Topology, frozen=True, cache_hash=True):
    """A request may give any number as its highest tier, whether or not a HyperNode has it."""

    numbers: tuple[int, ...] = ()  # of its levels

    def depth(self, level: str) -> int | None:
        """As in Volcano, the whole cluster is the tier above the highest, and at least tier 1."""
        if level == LOWEST_TIER:
            return len(self.levels)
        if not (number := re.fullmatch(r"\(tier ([0-9]{1,10})\)", level)):
            return super().depth(level)
        allowed = int(number[1])
        if allowed > max(self.numbers, default=0):
            return 0
        return next((n for n, tier in enumerate(self.numbers, 1) if tier <= allowed), None)

    def name_of(self, domain: Path) -> str:
        name = domain[-1]
        return f"of node {name.strip('()')} alone" if name.startswith("(") else name


def read_tiers(hyper_nodes: Collection[HyperNode]) -> Tiers:
    """A name that several tiers have means the lowest of them."""
    specs = [each.spec for each in hyper_nodes if not each.unreadable]
    numbers = sorted({spec.tier for spec in specs})[:MOST_TIERS][::-1]
    named = {(spec.tier, spec.tier_name) for spec in specs if spec.tier_name}
    highest_first = sorted((each for each in named if each[0] in numbers), reverse=True)
    titles = {tier: f"tier-{tier} HyperNode" for tier in numbers} | dict(highest_first)
    return Tiers(
        HYPER_NODES,
        tuple(map(level_of, numbers)),
        tuple({name: level_of(tier) for tier, name in highest_first}.items()),
        tuple((level_of(tier), title) for tier, title in titles.items()),
        tuple(numbers),
    )
