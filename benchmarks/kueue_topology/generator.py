"""Seeded clusters of blocks, racks and nodes, and the gangs that are tried on each."""

from random import Random
from typing import NamedTuple

from msgspec import Struct

from muster.api.kueue.topology_request import SliceConstraint, TopologyRequest
from muster.core.model.constraints import HOSTNAME

LEVELS = BLOCK, RACK, _ = ("example.com/block", "example.com/rack", HOSTNAME)
GPUS = 8  # of a node
SORTS = ("required", "preferred", "unconstrained", "slices", "nested slices", "group")


class Node(NamedTuple):
    block: str
    rack: str
    name: str
    used: int  # GPUs, by a pod that is in no queue


class PodSet(NamedTuple):
    name: str
    size: int  # pods
    gpus: int  # of each
    request: TopologyRequest


class Gang(Struct, frozen=True):
    name: str
    sort: str
    pod_sets: tuple[PodSet, ...]


class Cluster(Struct, frozen=True):
    """Each has a flavor and a queue of its own, so that many share one API server."""

    name: str
    nodes: tuple[Node, ...]
    gangs: tuple[Gang, ...]


def generate(seed: int, number: int, gangs: int) -> Cluster:
    chance, name = Random(f"{seed}/{number}"), f"c{number}"
    busy = chance.choice((0.2, 0.4, 0.6, 0.8))
    nodes = tuple(
        Node(f"b{b}", f"b{b}r{r}", f"{name}-b{b}r{r}n{n}", _used(chance, busy))
        for b in range(chance.randint(2, 3))
        for r in range(chance.randint(2, 4))
        for n in range(chance.randint(2, 5))
    )
    sorts = (SORTS[index % len(SORTS)] for index in range(gangs))
    tried = (Gang(f"{name}-{i}", s, _pod_sets(chance, s, nodes)) for i, s in enumerate(sorts))
    return Cluster(name, nodes, tuple(tried))


def _used(chance: Random, busy: float) -> int:
    return chance.choice((1, 2, 3, 4, 6, GPUS)) if chance.random() < busy else 0


def _pod_sets(chance: Random, sort: str, nodes: tuple[Node, ...]) -> tuple[PodSet, ...]:
    """It asks for up to a little more than the roomiest domain that it may use has free."""
    gpus, level = chance.choice((1, 2, 4, GPUS)), chance.choice((BLOCK, RACK, RACK, HOSTNAME))
    is_required = sort == "required" or (sort != "preferred" and chance.random() < 0.5)
    if sort == "unconstrained":
        request = TopologyRequest(unconstrained=True)
    else:
        level = BLOCK if "slices" in sort else level
        request = TopologyRequest(required=level) if is_required else TopologyRequest("", level)
    depth = LEVELS.index(request.required) + 1 if request.required else 0
    room = max(
        sum((GPUS - each.used) // gpus for each in nodes if each[:depth] == domain)
        for domain in {node[:depth] for node in nodes}
    )
    size, unit = chance.randint(1, room + room // 8 + 1), 1
    if sort == "slices":
        unit = request.pod_set_slice_size = chance.choice((2, 3, 4))
        request.pod_set_slice_required_topology = chance.choice((RACK, HOSTNAME))
    elif sort == "nested slices":
        inner = chance.choice((1, 2)) if gpus < GPUS else 1
        unit = inner * chance.choice((2, 3))
        layers = SliceConstraint(RACK, unit), SliceConstraint(HOSTNAME, inner)
        request.podset_slice_required_topology_constraints = layers
    workers = PodSet("workers", max(size // unit, 1) * unit, gpus, request)
    if sort != "group":
        return (workers,)
    request.pod_set_group_name = "all"
    return PodSet("leader", 1, chance.choice((1, gpus)), request), workers
