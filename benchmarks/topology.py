"""How long the core takes to place a gang by topology: `python -m benchmarks.topology`."""

import random
import statistics
import time

from msgspec.structs import replace

from muster.core.model.constraints import HOSTNAME, NODE_NAME
from muster.core.model.gang import Gang, Role
from muster.core.model.gpus import GPU
from muster.core.model.resources import ONE, Resources
from muster.core.model.topology import Slice, Topology, TopologyRequest
from muster.core.placement.feasible_nodes import Node
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.plan import Plan, plan
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.topology.groups import groups_of

NODES, NODES_PER_RACK, NODES_PER_BLOCK = 5000, 20, 2500
ROUNDS = 15
BLOCK, RACK = "block", "rack"
TOPOLOGY = Topology("network", (BLOCK, RACK, HOSTNAME))


def _amounts(gpus: int) -> Resources:
    return Resources({GPU: gpus, "cpu": 8 * gpus, "memory": gpus << 36}) * ONE


def _role(pods: int, gpus: int, request: TopologyRequest, name: str = "workers") -> Role:
    return Role(name, pods, _amounts(gpus), topology=request)


_IN_BLOCK = TopologyRequest(BLOCK, required=True, group="all")
_SLICED = replace(_IN_BLOCK, slices=(Slice(8, RACK),))
_NESTED = replace(_IN_BLOCK, slices=(Slice(40, RACK), Slice(4, HOSTNAME)))
CASES = {
    "1,000 pods of 8 GPUs, block required": [_role(1000, 8, _IN_BLOCK)],
    "1,000 pods of 8 GPUs, rack preferred": [_role(1000, 8, TopologyRequest(RACK))],
    "1,000 pods of 1 GPU, rack preferred": [_role(1000, 1, TopologyRequest(RACK))],
    "1,000 pods of 4 GPUs, each 8 in a rack": [_role(1000, 4, _SLICED)],
    "1,000 pods of 1 GPU, each 40 in a rack and each 4 on a node": [_role(1000, 1, _NESTED)],
    "A leader and 999 pods of 8 GPUs, block required": [
        _role(1, 1, _IN_BLOCK, "leader"),
        _role(999, 8, _IN_BLOCK),
    ],
    "4 pods of 8 GPUs, rack required": [_role(4, 8, TopologyRequest(RACK, required=True))],
    "1 pod of 1 GPU, unconstrained": [_role(1, 1, TopologyRequest())],
}


def part_filled(nodes: int) -> NodeIndex:
    """Nodes of 8 GPUs. Half of them, at random, have a pod of 1 to 8."""
    index, rng = NodeIndex(), random.Random(0)
    for n in range(nodes):
        name = f"node-{n}"
        domains = {BLOCK: f"b{n // NODES_PER_BLOCK}", RACK: f"r{n // NODES_PER_RACK}"}
        labels = {NODE_NAME: name, HOSTNAME: name, **domains}
        index.set_node(name, Node(labels, _amounts(8) + {"pods": 110 * ONE}))
        if rng.random() < 0.5:
            index.charge(PodInfo("others", _amounts(rng.randint(1, 8)), name))
    return index


def seconds_to_place(index: NodeIndex, roles: list[Role]) -> float:
    gang = Gang("uid", "team", "job", "queue", tuple(roles), job="job")
    pods = [PodInfo("team", role.requests, role=role.name, count=role.count) for role in roles]
    start = time.process_time()
    groups = groups_of(gang, dict.fromkeys(gang.counts, TOPOLOGY), {})
    if not isinstance(plan(index, gang, pods, {}, list, groups), Plan):
        raise SystemExit("a gang of the benchmark found no room")
    return time.process_time() - start


def main() -> None:
    for case, roles in CASES.items():
        index = part_filled(NODES)
        first, *later = (1000 * seconds_to_place(index, roles) for _ in range(1 + ROUNDS))
        print(f"{case}: median {statistics.median(later):.0f} ms of CPU, {first:.0f} ms at first")


if __name__ == "__main__":
    main()
