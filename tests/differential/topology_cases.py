"""Random topology requests, and a plain check of whether a placement meets them."""

import random
from dataclasses import dataclass, field

from msgspec.structs import replace

from muster.core.model.constraints import HOSTNAME
from muster.core.model.topology import Slice, Topology, TopologyRequest


@dataclass
class Requests:
    topology: Topology | None = None
    by_role: dict[str, TopologyRequest] = field(default_factory=dict)

    @classmethod
    def draw(cls, seed, zone, rack, roles):
        """They have a generator of their own, so the rest of a case is the same without them."""
        rng, levels = random.Random(seed), (zone, rack, HOSTNAME)

        def request():
            level = rng.choice(["", zone, zone, rack])
            return TopologyRequest(level, bool(level) and rng.random() < 0.6, topology="net")

        shared = replace(request(), group="all") if rng.random() < 0.5 else None
        by_role = {}
        for role in roles:
            slices = rng.choice([(), (), (Slice(2, rack),), (Slice(2, HOSTNAME),)])
            by_role[role] = replace(shared or request(), slices=slices)
        return cls(Topology("net", levels), by_role)

    def added_to(self, gang):
        roles = tuple(replace(role, topology=self.by_role.get(role.name)) for role in gang.roles)
        return replace(gang, roles=roles)

    def are_met(self, labels):
        """`labels` has those of each replica's node."""
        domains = {}
        for replica, of_node in labels.items() if self.topology else ():
            if (path := self.topology.path(of_node)) is None:
                return False
            request = self.by_role[replica.role]
            ties = {(replica.role, replica.rank // s.size): s.level for s in request.slices}
            ties[request.group or replica.role] = request.level * request.required
            for tie, level in ties.items():
                domain = path[: self.topology.depth(level)]
                if domains.setdefault(tie, domain) != domain:
                    return False
        return True
