"""The schema of Kueue's Topology: the node labels that name a node's domains, widest first."""

from typing import Annotated

from msgspec import Meta, field

from muster.api.k8s.meta import Model
from muster.api.kueue.queues import KueueObject
from muster.api.schema.crd import schema
from muster.core.model import topology
from muster.core.model.constraints import HOSTNAME

MAX_LEVELS = 16
_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
LABEL_NAME = rf"^({_DNS_LABEL}(\.{_DNS_LABEL})*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$"
LONGEST_LABEL_NAME = 316
_IMMUTABLE = {"rule": "self == oldSelf", "message": "field is immutable; make a new Topology"}


class TopologyLevel(Model):
    node_label: Annotated[str, Meta(max_length=LONGEST_LABEL_NAME, pattern=LABEL_NAME)]


class TopologySpec(Model):
    RULES = (
        (
            "self.levels.all(a, self.levels.exists_one(b, b.nodeLabel == a.nodeLabel))",
            "levels must be unique",
        ),
        (
            f"!self.levels.exists(a, a.nodeLabel == '{HOSTNAME}')"
            f" || self.levels[size(self.levels) - 1].nodeLabel == '{HOSTNAME}'",
            f"the {HOSTNAME} label can only be used at the lowest level of topology",
        ),
    )

    levels: Annotated[
        tuple[TopologyLevel, ...],
        Meta(min_length=1, max_length=MAX_LEVELS),
        schema(x_validations=[_IMMUTABLE]),
    ]


class Topology(KueueObject):
    KIND = "Topology"
    PLURAL = "topologies"
    SHORT_NAMES = ("topo",)
    RULES = (("has(self.spec)", "spec.levels is required"),)

    spec: TopologySpec = field(default_factory=lambda: TopologySpec(()))

    def read(self) -> topology.Topology:
        levels = tuple(level.node_label for level in self.spec.levels)
        return topology.Topology(self.metadata.name, levels)
