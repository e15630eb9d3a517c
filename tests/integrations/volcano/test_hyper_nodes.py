"""HyperNodes: the domains that they give each node, their tiers, and their faults."""

import json

import pytest

from muster.api.k8s.meta import Meta, reader
from muster.api.network_topology import LOWEST_TIER, level_of
from muster.integrations.volcano.topology.hyper_node import HyperNode
from muster.integrations.volcano.topology.tree import HyperNodeTree
from tests.support.volcano import child, hyper_node, labelled, matching

NODES = [Meta(f"gpu-{n}", labels={"rack": "ab"[n // 2]}) for n in range(4)]


def tree_of(*bodies):
    return HyperNodeTree(reader(HyperNode)(json.dumps(body).encode()) for body in bodies)


def paths(tree):
    return ["/".join(tree.tiers.path(tree.labels(node))) for node in NODES]


def faults(tree):
    return {name: own for name, own in tree.survey(NODES).faults.items() if own}


@pytest.mark.parametrize(
    ("members", "chosen"),
    [
        (["gpu-1", "gpu-3"], [1, 3]),
        ([matching("[02]")], [0, 2]),  # anywhere in the name, as in Volcano
        ([matching(r"^gpu-[[:digit:]]\z")], [0, 1, 2, 3]),  # Go's syntax
        ([matching("^pu")], []),
        ([labelled(rack="b")], [2, 3]),
        ([labelled({"key": "rack", "operator": "In", "values": ["a", "b"]}, zone="z")], []),
        ([labelled({"key": "rack", "operator": "NotIn", "values": ["b"]})], [0, 1]),
        (["gpu-0", matching("0|3"), labelled(rack="a")], [0, 1, 3]),
    ],
)
def test_members_are_chosen_by_name_pattern_or_labels(members, chosen):
    tree = tree_of(hyper_node("leaf", 1, *members))

    assert [n for n, path in enumerate(paths(tree)) if path == "leaf"] == chosen
    assert tree.survey(NODES).node_counts["leaf"] == len(chosen)
    assert faults(tree) == {}


def test_an_uneven_tree_gives_every_node_a_domain_at_every_tier():
    tree = tree_of(
        hyper_node("core", 4, child("spine"), child("b")),
        hyper_node("spine", 2, child("a"), "gpu-0", "gpu-1"),
        hyper_node("a", 1, "gpu-0"),
        hyper_node("b", 1, "gpu-2"),
    )

    assert paths(tree) == [
        "core/spine/a",
        "core/spine/(gpu-1)",
        "core/b/b",
        "(gpu-3)/(gpu-3)/(gpu-3)",
    ]
    assert tree.survey(NODES).node_counts == {"core": 3, "spine": 2, "a": 1, "b": 1}
    assert faults(tree) == {}


def test_a_request_means_the_highest_tier_that_it_allows():
    tiers = tree_of(
        hyper_node("core", 4, child("a"), tierName="core"),
        hyper_node("a", 2, "gpu-0", tierName="rack"),
        hyper_node("b", 4, "gpu-1", tierName="rack"),
    ).tiers

    assert [tiers.depth(level_of(n)) for n in range(1, 6)] == [None, 2, 2, 1, 0]
    assert [tiers.depth(name) for name in ("core", "rack", LOWEST_TIER, "row")] == [1, 2, 2, None]
    assert [tree_of().tiers.depth(level) for level in (level_of(1), LOWEST_TIER)] == [0, 0]


@pytest.mark.parametrize(
    ("members", "reason", "words"),
    [
        (["gpu-0"], "TwoParents", "node gpu-0 is also in a,"),
        (["gone"], "MemberNotFound", "node gone"),
        ([child("gone")], "MemberNotFound", "HyperNode gone"),
        ([child("a")], "TierNotBelow", "a has tier 1"),
        ([child("b")], "Cycle", "b -> b"),
        ([matching("a", "HyperNode")], "Invalid", "spec.members[1]: only exactMatch"),
        ([labelled()], "Invalid", "labelMatch is empty"),
        ([matching("gpu-(")], "Invalid", "'gpu-(' is invalid"),
        ([matching("(?=gpu)")], "Invalid", "is invalid"),
        ([matching("[a-z]{1000}" * 9)], "Invalid", "too large"),
    ],
)
def test_a_faulty_member_is_named_and_the_rest_is_used(members, reason, words):
    tree = tree_of(hyper_node("b", 1, "gpu-2", *members), hyper_node("a", 1, labelled(rack="a")))

    assert paths(tree) == ["a", "a", "b", "(gpu-3)"]
    ((name, (fault, *_)),) = faults(tree).items()
    assert (name, fault.reason) == ("b", reason)
    assert words in fault.text


def test_a_second_parent_and_a_cycle_leave_a_tree():
    tree = tree_of(
        hyper_node("a", 1, labelled(rack="a"), child("s")),
        hyper_node("s", 2, child("a")),
        hyper_node("t", 2, child("a"), labelled(rack="b")),
    )

    assert paths(tree) == ["s/a", "s/a", "t/(gpu-2)", "t/(gpu-3)"]
    reasons = {name: own[0].reason for name, own in faults(tree).items()}
    assert reasons == {"a": "Cycle", "s": "Cycle", "t": "TwoParents"}


def test_a_pattern_that_would_backtrack_for_ever_is_answered():
    tree = tree_of(hyper_node("a", 1, matching("^(a+)+$"), *[matching("(a?){900}b")] * 40))

    assert tree.labels(Meta("a" * 200 + "-1")) == {level_of(1): f"({'a' * 200}-1)"}
    assert tree.labels(Meta("a" * 200)) == {level_of(1): "a"}


def test_there_is_a_limit_to_all_patterns_together():
    tree = tree_of(hyper_node("a", 1, "gpu-0", *[matching("[a-z]{1000}" * 4)] * 70))

    assert paths(tree)[0] == "a"
    assert "patterns of all HyperNodes are too large" in faults(tree)["a"][0].text
