"""Placement by topology, against brute force on small clusters and a greedy one on larger."""

import random
from collections import Counter
from itertools import combinations_with_replacement, product

import pytest

from muster.core.model.wait_reason import WaitCode
from tests.core.placement.racks import BLOCK, HOST, RACK, Racks, pods, preferred, required

DEPTHS = {"": 0, BLOCK: 1, RACK: 2, HOST: 3}


def random_racks(rng, blocks, racks, nodes, gpus):
    def some(most, draw):
        return [draw() for _ in range(rng.randint(1, most))]

    def rack():
        return "".join(some(nodes, lambda: str(rng.randint(0, gpus))))

    return Racks("|".join(some(blocks, lambda: " ".join(some(racks, rack)))))


def domains(nodes):
    return [len({node[:depth] for node in nodes}) for depth in (1, 2, 3)]


def is_allowed(cluster, roles, by_role):
    """Whether these nodes, for each role's ranks in turn, have room and are close enough."""
    used, request = Counter(), roles[0].topology
    for role, nodes in zip(roles, by_role, strict=True):
        for node in nodes:
            used[node] += role.requests["gpu"] // 1000
        for each in role.topology.slices:
            runs = (nodes[n : n + each.size] for n in range(0, len(nodes), each.size))
            if any(len({node[: DEPTHS[each.level]] for node in run}) > 1 for run in runs):
                return False
    depth = DEPTHS[request.level] * request.required
    return len({node[:depth] for node in used}) == 1 and all(
        gpus <= cluster.gpus[node] for node, gpus in used.items()
    )


def placements(cluster, role):
    """Whole slices can be put in order, so only a short one's place has to be tried."""
    nodes = sorted(node for node, gpus in cluster.gpus.items() if gpus)
    rest = role.count % role.topology.slices[0].size if role.topology.slices else 0
    parts = (combinations_with_replacement(nodes, n) for n in (role.count - rest, rest))
    return [whole + short for whole, short in product(*parts)]


def random_roles(rng):
    ask, level = rng.choice([required, preferred]), rng.choice([BLOCK, BLOCK, RACK, HOST])
    slices = rng.choice([[], [], [], [(2, RACK)], [(2, HOST)], [(3, RACK)], [(4, RACK), (2, HOST)]])
    leaders = rng.choice([0, 0, 0, 1, 1, 2])
    roles = [pods(rng.randint(1, 5 - leaders), ask(level, *slices, group="g"), rng.choice([1, 2]))]
    if leaders:
        roles.insert(0, pods(leaders, ask(level, group="g"), rng.randint(1, 3), "leader"))
    return roles


def split(ranks, roles):
    nodes = iter(ranks)
    return [[next(nodes) for _ in range(role.count)] for role in roles]


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_a_gang_is_admitted_whenever_it_can_be_and_in_the_fewest_domains(first):
    for seed in range(first, first + 100):
        rng = random.Random(seed)
        cluster, roles = random_racks(rng, 2, 2, 2, 5), random_roles(rng)
        every = product(*(placements(cluster, role) for role in roles))
        costs = [domains(sum(each, ())) for each in every if is_allowed(cluster, roles, each)]
        ranks = cluster.submit("job", *roles).ranks("job")
        assert bool(ranks) == bool(costs), seed
        if not ranks:
            assert len(roles) > 1 or cluster.reason("job").code is WaitCode.NO_NODE, seed
            continue
        assert is_allowed(cluster, roles, split(ranks, roles)), seed
        workers, slices = roles[-1], roles[-1].topology.slices
        is_whole = not (slices and workers.count % slices[0].size)
        if is_whole and (len(roles) == 1 or roles[0].count == 1):
            exact = DEPTHS[slices[0].level] if slices else 3
            assert domains(ranks)[:exact] == min(costs)[:exact], seed


def greedy(gpus, count):
    """At each level the roomiest domains, and the best fit for the last pods."""
    chosen = [""]
    for depth in (1, 2, 3):
        rooms = Counter()
        for node in (node for node in sorted(gpus) if node[: depth - 1] in chosen):
            rooms[node[:depth]] += gpus[node]
        chosen, left = [], count
        while left > 0:
            enough = [domain for domain in rooms if rooms[domain] >= left]
            chosen.append(min(enough, key=rooms.get) if enough else max(rooms, key=rooms.get))
            left -= rooms.pop(chosen[-1])
    return chosen


def test_a_search_that_is_cut_short_does_no_worse_than_a_greedy_descent():
    better = 0
    for seed in range(40):
        rng = random.Random(seed)
        cluster = random_racks(rng, 8, 10, 8, 8)
        count = rng.randint(1, sum(cluster.gpus.values()))
        ranks = cluster.submit("job", pods(count, preferred(BLOCK))).ranks("job")
        assert len(ranks) == count
        assert ranks == sorted(ranks)
        assert domains(ranks) <= domains(greedy(cluster.gpus, count)), seed
        better += domains(ranks) < domains(greedy(cluster.gpus, count))
    assert better > 5
