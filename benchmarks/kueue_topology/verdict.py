"""Whether a placement keeps its gang's rules, and how two placements compare."""

from collections import Counter
from collections.abc import Iterator

from benchmarks.kueue_topology.driver import Placement
from benchmarks.kueue_topology.generator import GPUS, LEVELS, Cluster, Gang

FEWER, AS_MANY, MORE = "fewer domains", "as many", "more domains"
ONLY_MUSTER, ONLY_KUEUE, NEITHER = "only muster admits", "only Kueue admits", "neither admits"
VERDICTS = (FEWER, AS_MANY, MORE, ONLY_MUSTER, ONLY_KUEUE, NEITHER)


def faults(cluster: Cluster, gang: Gang, placement: Placement) -> Iterator[str]:
    if not placement:
        return
    used = Counter({node.name: node.used for node in cluster.nodes})
    for name, size, gpus, request in gang.pod_sets:
        hosts = placement.get(name, [])
        if len(hosts) != size:
            yield f"{len(hosts)} of the {size} pods of {name} have a node"
        used.update(hosts * gpus)
        for each in request.slices:
            runs = (hosts[first : first + each.size] for first in range(0, size, each.size))
            if any(_count(cluster, run, each.topology) > 1 for run in runs):
                yield f"a slice of {name} is in more than one {each.topology}"
    required = gang.pod_sets[0].request.required
    if required and domains(cluster, placement)[LEVELS.index(required)] > 1:
        yield f"it is in more than one {required}"
    yield from (f"node {name} is overfull" for name, gpus in used.items() if gpus > GPUS)


def domains(cluster: Cluster, placement: Placement) -> tuple[int, ...]:
    """How many blocks, racks and nodes it uses."""
    hosts = [host for each in placement.values() for host in each]
    return tuple(_count(cluster, hosts, level) for level in LEVELS)


def compare(kueues: tuple[int, ...], musters: tuple[int, ...]) -> str:
    """By `domains`, of which the widest level that differs decides."""
    if not (any(kueues) and any(musters)):
        return ONLY_KUEUE if any(kueues) else ONLY_MUSTER if any(musters) else NEITHER
    return AS_MANY if musters == kueues else FEWER if musters < kueues else MORE


def _count(cluster: Cluster, hosts: list[str], level: str) -> int:
    depth = LEVELS.index(level) + 1
    return len({node[:depth] for node in cluster.nodes if node.name in hosts})
