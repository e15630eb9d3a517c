"""A packing is found whenever brute force finds one, and the search for it is bounded."""

import random
from collections import Counter

import pytest

from muster.core.model.constraints import HOSTNAME, Constraints, HostPort, PodTerm, Selector, Spread
from muster.core.model.resources import ONE, Resources
from muster.core.placement import search_budget
from muster.core.placement.binpack import has_room_for, pack
from muster.core.placement.pod_info import PodInfo
from tests.core.harness import Cluster, role
from tests.core.placement.oracle import Oracle


def term(key, **labels):
    return PodTerm(Selector.of(labels), key, frozenset(["ns"]))


def random_rules(rng, names):
    def terms(chance):
        while rng.random() < chance:
            labels = rng.choice([{"app": "job"}, {"role": rng.choice(names)}])
            yield term(rng.choice([HOSTNAME, "zone", "zone", "rack"]), **labels)

    nodes = (Selector.of({"rack": "x"} if rng.random() < 0.1 else {}),)
    return Constraints(
        nodes,
        ports=(HostPort(80),) if rng.random() < 0.1 else (),
        affinity=tuple(terms(0.25)),
        anti_affinity=tuple(terms(0.15)),
        spread=tuple(
            Spread(each, rng.choice([1, 1, 2]), rng.choice([1, 1, 3]), rng.choice([nodes, None]))
            for each in terms(0.3)
        ),
        preferred_pods=tuple((each, rng.choice([-1, 1])) for each in terms(0.1)),
    )


def random_case(rng, constrained):
    cluster, names = Cluster(), "abc"[: rng.randint(1 if constrained else 2, 3)]
    for n in range(rng.randint(2, 4)):
        labels = {"zone": rng.choice("pqr"), "rack": rng.choice("xy")}
        labels = {key: value for key, value in labels.items() if rng.random() < 0.95}
        cluster.node(f"n{n}", {"gpu": rng.randint(4, 9), "cpu": rng.randint(5, 9)}, labels)
        if constrained and rng.random() < 0.25:
            labels = rng.choice([{"app": "job"}, {"role": "a"}])
            cluster.pod(f"p{n}", f"n{n}", 1, labels=labels, terminating=rng.random() < 0.3)
    roles = [
        PodInfo(
            "ns",
            Resources(gpu=rng.randint(1, 3 if constrained else 5), cpu=rng.randint(1, 4)) * ONE,
            labels={"app": "job", "role": name},
            constraints=random_rules(rng, names) if constrained else Constraints(),
            role=name,
            count=rng.randint(1, 6 // len(names) + (not constrained)),
        )
        for name in names
    ]
    return cluster, roles


def check_against_brute_force(seed, constrained):
    cluster, roles = random_case(random.Random(seed), constrained)
    index = cluster.cluster.nodes
    before = {name: (each.free, set(each.pods)) for name, each in index.by_name.items()}
    nodes = {name: each.node for name, each in index.by_name.items()}
    oracle, found = Oracle(nodes, list(cluster.pods.values()), roles), pack(index, roles, (), {})
    if isinstance(found, PodInfo):
        assert not any(map(oracle.is_sure, oracle.placements())), seed
    else:
        placement = [(name, node) for name, on in found.items() for node in Counter(on).elements()]
        assert Counter(name for name, _ in placement) == {r.role: r.count for r in roles}, seed
        assert oracle.is_reachable(placement), seed
        assert oracle.is_sure(placement), seed
        pods = [each.on(node, n) for each in roles for node, n in found[each.role].items()]
        assert has_room_for(index, pods), seed
    assert before == {name: (each.free, set(each.pods)) for name, each in index.by_name.items()}
    return isinstance(found, dict)


@pytest.mark.parametrize("constrained", [False, True])
def test_a_packing_is_found_if_and_only_if_there_is_one(constrained):
    found = Counter(check_against_brute_force(seed, constrained) for seed in range(400))
    assert min(found[True], found[False]) > 100


@pytest.mark.parametrize("nodes", [2, 64])
def test_sizes_are_mixed_on_a_node_when_nothing_else_fits(nodes):
    cluster = Cluster(*({"gpu": 10, "cpu": 64 + n} for n in range(nodes)))
    cluster.submit("job", role(4, nodes, "large"), role(3, 2 * nodes, "small"))
    assert cluster.nodes_of("job") == {f"n{n}": 3 for n in range(nodes)}


def test_roles_that_must_share_a_zone_get_the_one_that_holds_them_all():
    cluster = Cluster()
    for zone, nodes in (("a", 32), ("b", 1), ("c", 33)):
        for n in range(nodes):
            cluster.node(f"{zone}{n}", 8, {"zone": zone})
    together = {"constraints": Constraints(affinity=(term("zone", app="job"),))}
    roles = (
        role(8, n, name, labels={"app": "job"}, **together) for name, n in [("m", 1), ("w", 32)]
    )
    assert {node[0] for node in cluster.submit("job", *roles).nodes_of("job")} == {"c"}


def test_no_plan_counts_on_one_pod_being_bound_before_another():
    """Bound first, `picky` would start its group. After `far`, it would need to be beside that."""
    cluster = Cluster().node("n0", 2, {"zone": "a"}).node("n1", 3, {"zone": "b"})
    near = Constraints(affinity=(term("zone", app="job"),))
    far = role(3, name="far", labels={"app": "job"})
    picky = role(2, name="picky", labels={"app": "job"}, constraints=near)
    assert "with its pod affinity" in cluster.submit("job", far, picky).reason("job").text


def test_searches_that_fail_share_one_budget(monkeypatch):
    """No sum of these sizes is odd, so every node wastes a GPU, and there is one too few."""
    steps, spend = [], search_budget.SearchBudget.spend
    monkeypatch.setattr(search_budget, "MOST_STEPS", 10_000)
    monkeypatch.setattr(search_budget, "FEWEST_STEPS", 100)
    monkeypatch.setattr(
        search_budget.SearchBudget, "spend", lambda self, n: (steps.append(n), spend(self, n))
    )
    index = Cluster(*range(21, 61, 2)).cluster.nodes
    sizes = {6: 22, 10: 20, 14: 20, 34: 5}
    roles = [
        PodInfo("ns", Resources(gpu=gpus * ONE), role=str(gpus), count=count)
        for gpus, count in sizes.items()
    ]
    assert all(isinstance(pack(index, roles, (), {}), PodInfo) for _ in range(100))
    assert 10_000 < sum(steps) < 2 * 10_000 + 100 * 2 * 100
