"""Volcano's `networkTopology`, and the annotations and labels that stand for one."""

from typing import Annotated, Literal

from msgspec import Meta as Bounds

from muster.api.errors import BadField
from muster.api.k8s.meta import Meta, Model
from muster.api.k8s.pod import TemplateMeta
from muster.api.kueue.constants import whole_number
from muster.api.kueue.workload import Count

HYPER_NODES = "(HyperNodes)"  # the name of their topology, which no Topology can have
LOWEST_TIER = "(lowest tier)"

MODE = "volcano.sh/network-topology-mode"
TIER = "volcano.sh/network-topology-highest-tier"
KUBERAYS_TIER = f"{TIER}-allowed"  # a label, as its mode is

TierName = Annotated[str, Bounds(max_length=253)]
_ONE_TIER = "give highestTierAllowed or highestTierName, and not both"


def level_of(tier: int) -> str:
    """A label of the core's nodes. No real label can be spelled so."""
    return f"(tier {tier})"


class NetworkTopology(Model):
    RULES = (
        ("!has(self.highestTierAllowed) || self.?highestTierName.orValue('') == ''", _ONE_TIER),
    )

    mode: Literal["hard", "soft"] = "hard"
    highest_tier_allowed: Count | None = None
    highest_tier_name: TierName = ""

    def required_level(self) -> str:
        """Empty if it only prefers. As in Volcano, that is so if it is soft or names no tier."""
        tier, name = self.highest_tier_allowed, self.highest_tier_name
        if tier is not None and name:
            raise BadField(f"in its networkTopology, {_ONE_TIER}")
        return "" if self.mode == "soft" else name if tier is None else level_of(tier)


def read_network_topology(meta: Meta | TemplateMeta) -> NetworkTopology | None:
    """Raises `BadField`."""
    for found, sort, key in (
        (meta.annotations, "annotation", TIER),
        (meta.labels, "label", KUBERAYS_TIER),
    ):
        if MODE in found or key in found:
            mode = found.get(MODE, "hard").strip().lower()
            if mode not in ("hard", "soft"):
                raise BadField(f"the {sort} {MODE} is {mode[:40]!r}; write hard or soft")
            tier = whole_number(found, key, sort, least=0)
            return NetworkTopology("soft" if mode == "soft" else "hard", tier)
    return None
