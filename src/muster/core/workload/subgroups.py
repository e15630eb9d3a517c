"""Giving ranks to pods that have only a subgroup, so that each subgroup lands in one slice."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Member(NamedTuple):
    name: str
    subgroup: str
    node: str  # empty while it is gated


def ranks_in_slices(members: Iterable[Member], nodes: Sequence[str], size: int) -> dict[str, int]:
    """The rank of each gated pod whose slice has a node for it. `nodes` has that of each rank.

    A subgroup that has begun keeps the slice that its pods are in. The others take the rest in
    turn, the fullest first.
    """
    placed, gated = defaultdict[str, Counter[str]](Counter), defaultdict[str, list[str]](list)
    for name, subgroup, node in members:
        if node:
            placed[subgroup][node] += 1
        else:
            gated[subgroup].append(name)
    free = {start: Counter(nodes[start : start + size]) for start in range(0, len(nodes), size)}
    on_node = defaultdict[str, list[int]](list)
    for start, its_nodes in free.items():
        for node in its_nodes:
            on_node[node].append(start)

    starts: dict[str, int] = {}
    for subgroup, own in sorted(placed.items(), key=lambda each: -each[1].total()):
        fitting = (s for s in on_node[next(iter(own))] if s in free and own <= free[s])
        if (found := next(fitting, None)) is not None:
            starts[subgroup] = found
            del free[found]
    new = (subgroup for subgroup in gated if subgroup not in placed)
    fullest = sorted(free, key=lambda start: free[start][""] - free[start].total())
    starts.update(zip(new, fullest, strict=False))

    ranks: dict[str, int] = {}
    for subgroup, start in starts.items():
        taken, vacant = placed[subgroup], []
        for rank, node in enumerate(nodes[start : start + size], start):
            if taken[node]:
                taken[node] -= 1
            elif node:
                vacant.append(rank)
        ranks.update(zip(gated[subgroup], vacant, strict=False))
    return ranks
