"""The schema of Volcano's HyperNode: a group of nodes, or of HyperNodes of lower tiers."""

from typing import Annotated, Literal

from msgspec import Meta, field

from muster.api.k8s.conditions import Condition
from muster.api.k8s.meta import Column, Model, Object
from muster.api.k8s.selectors import LabelSelector
from muster.api.kueue.workload import Count
from muster.api.network_topology import TierName

MOST_MEMBERS = 16_384


class ExactMatch(Model):
    name: Annotated[str, Meta(max_length=253, pattern="^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")]


class RegexMatch(Model):
    pattern: Annotated[str, Meta(min_length=1)]


class MemberSelector(Model):
    RULES = (
        (
            "(has(self.exactMatch) ? 1 : 0) + (has(self.regexMatch) ? 1 : 0)"
            " + (has(self.labelMatch) ? 1 : 0) == 1",
            "give exactly one of exactMatch, regexMatch and labelMatch",
        ),
    )

    exact_match: ExactMatch | None = None
    regex_match: RegexMatch | None = None
    label_match: LabelSelector | None = None


class Member(Model):
    type: Literal["Node", "HyperNode"]
    selector: MemberSelector


class HyperNodeSpec(Model):
    members: Annotated[tuple[Member, ...], Meta(min_length=1, max_length=MOST_MEMBERS)]
    tier: Count = 0  # Volcano's Go client leaves out a tier of 0
    tier_name: TierName = ""


class HyperNodeStatus(Model, omit_defaults=False):
    node_count: int = 0
    conditions: tuple[Condition, ...] = ()


class HyperNode(Object):
    API_VERSION = "topology.volcano.sh/v1alpha1"
    KIND = "HyperNode"
    PLURAL = "hypernodes"
    NAMESPACED = False
    VERSIONS = ("v1alpha1",)
    SHORT_NAMES = ("hn",)
    COLUMNS = (
        Column("Tier", ".spec.tier", "integer"),
        Column("TierName", ".spec.tierName"),
        Column("NodeCount", ".status.nodeCount", "integer"),
        Column("Valid", ".status.conditions[?(@.type=='Valid')].status"),
        Column("Age", ".metadata.creationTimestamp", "date"),
        Column("Message", ".status.conditions[?(@.type=='Valid')].message", wide=True),
    )

    spec: HyperNodeSpec = field(default_factory=lambda: HyperNodeSpec(()))
    status: HyperNodeStatus = field(default_factory=HyperNodeStatus)
