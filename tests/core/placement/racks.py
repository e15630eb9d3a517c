"""A cluster of blocks, racks and nodes, and short ways to ask for them."""

from muster.core.model.constraints import HOSTNAME
from muster.core.model.queues import Flavor
from muster.core.model.topology import Slice, Topology, TopologyRequest, nodes_by_rank
from tests.core.harness import Cluster, queue, role

BLOCK, RACK, HOST = "example.com/block", "example.com/rack", HOSTNAME
TOPOLOGY = Topology("net", (BLOCK, RACK, HOST))


def required(level, *slices, **fields):
    return TopologyRequest(level, True, tuple(Slice(*each) for each in slices), **fields)


def preferred(level="", *slices, **fields):
    return TopologyRequest(level, False, tuple(Slice(*each) for each in slices), **fields)


def pods(count, request, gpus=1, name="main", **fields):
    return role(gpus, count, name, topology=request, **fields)


class Racks(Cluster):
    """`Racks("44 2 | 8")` has the nodes `a0x` and `a0y`, `a1x`, and `b0x`, with so many GPUs.

    A name is that of the block, the rack and the node. Every block has a rack "r0".
    """

    def __init__(self, layout, parts=(), topology=TOPOLOGY, **fields):
        parts = parts or [queue("q", 99999, open_ended=True), Flavor("any", topology=topology)]
        super().__init__(parts=parts, **fields)
        self.gpus = {}
        for block, racks in zip("abcdefgh", layout.split("|"), strict=False):
            for rack, sizes in enumerate(racks.split()):
                for node, gpus in zip("xyzuvwst", sizes, strict=False):
                    self.add(f"{block}{rack}{node}", int(gpus))

    def add(self, name, gpus, labels=None, **fields):
        self.gpus[name] = gpus
        own = {BLOCK: name[0], RACK: f"r{name[1]}"}
        return self.node(name, gpus, own | (labels or {}), **fields)

    def ranks(self, name):
        """The node of each rank, role after role. Empty if the gang waits."""
        admission = self.infos[name].admission
        orders = (each.order for each in admission.assignments) if admission else ()
        return [node for order in orders for node in nodes_by_rank(order)]

    def place(self, *roles, name="job", **fields):
        return " ".join(self.submit(name, *roles, **fields).ranks(name))
