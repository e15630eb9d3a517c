"""A cluster in racks, and short ways to ask for one."""

from msgspec.structs import replace

from muster.core.model.constraints import HOSTNAME
from muster.core.model.queues import Flavor
from muster.core.model.topology import Slice, Topology, TopologyRequest
from tests.core.harness import Cluster, SchedulerHarness, role

RACKS = Topology("racks", ("rack", HOSTNAME))
IN_A_RACK = TopologyRequest("rack", required=True)
PREFERS_A_RACK = TopologyRequest("rack")
PAIRS = TopologyRequest("rack", slices=(Slice(2, "rack"),))


def pods(count, topology=IN_A_RACK, gpus=4, **fields):
    return role(gpus, count, topology=topology, **fields)


class Racks(Cluster):
    """`Racks(a=2, b=1)` has the nodes `a0`, `a1` and `b0`, of four GPUs."""

    def __init__(self, *parts, config=None, flavor=None, **sizes):
        super().__init__(parts=parts, **config or {})
        flavors = {"any": Flavor("any", topology=RACKS, **flavor or {})}
        self.configure(replace(self.config, flavors=flavors))
        for rack, size in sizes.items():
            for n in range(size):
                self.move(f"{rack}{n}", rack)

    def move(self, node, rack, **fields):
        return self.node(node, 4, {"rack": rack}, **fields)

    def put(self, name, nodes, gpus=4, queue="q", **fields):
        """Admit a gang with one pod on each of these nodes."""
        nodes = nodes.split()
        with self.cluster.nodes.closing(lambda node: node not in nodes):
            return self.submit_to(name, queue, role(gpus, len(nodes)), **fields)

    def submit_to(self, name, queue, *roles, **fields):
        SchedulerHarness.enqueue(self, name, queue, *roles, job=name, **fields)
        return self.schedule()

    def racks_of(self, name):
        return {self.cluster.nodes.by_name[n].node.labels["rack"] for n in self.nodes_of(name)}
