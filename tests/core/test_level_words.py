"""The level that `--within WORD` means."""

import pytest

from muster.core.model.level_words import ANY_TOPOLOGY, levels_called, why_unknown
from muster.core.model.queues import Flavor, QueueConfig
from muster.core.model.topology import Topology, TopologyRequest

TIERS = Topology("tiers", ("(tier 2)", "(tier 1)"), (("Leaf-Switch", "(tier 1)"),))


def labels(*levels):
    return Topology("-".join(levels), levels)


@pytest.mark.parametrize(
    ("word", "topologies", "level"),
    [
        ("rack", [labels("block", "rack")], "rack"),
        ("RACK", [labels("example.com/Rack")], "example.com/Rack"),
        ("rack", [labels("a.com/topology-rack", "rack.a.com/slot")], "a.com/topology-rack"),
        ("rack", [labels("rack", "example.com/rack")], "rack"),
        ("a.com/rack", [labels("a.com/rack"), labels("b.com/rack")], "a.com/rack"),
        ("block", [labels("gce-topology-block", "gce-topology-subblock")], "gce-topology-block"),
        ("rack", [labels("a/rack"), labels("block", "a/rack")], "a/rack"),
        ("leaf-switch", [labels("rack"), TIERS], "(tier 1)"),
        ("tier-2", [TIERS], "(tier 2)"),
    ],
)
def test_a_word_means_the_level_that_it_fits_best(word, topologies, level):
    assert {found for _, found in levels_called(word, topologies)} == {level}
    assert why_unknown(word, topologies) == ""


@pytest.mark.parametrize(
    ("word", "topologies", "words"),
    [
        (
            "rack",
            [labels("a/rack"), labels("b/rack", "row")],
            "several levels; write one of a/rack, b/rack",
        ),
        ("ack", [labels("a/rack"), TIERS], "write one of a/rack, tier 2, Leaf-Switch"),
        ("/", [labels("a/rack")], "no level '/'"),
        ("rack", [], "ask an admin"),
    ],
)
def test_any_other_word_is_answered_with_the_levels(word, topologies, words):
    assert words in why_unknown(word, topologies)


def test_the_flavors_own_topology_comes_first():
    own, other = labels("a/rack"), labels("b/row", "b/rack")
    config = QueueConfig(
        flavors={"a": Flavor("a", topology=own), "plain": Flavor("plain")},
        topologies={each.name: each for each in (other, own)},
    )

    def meant(word, flavor):
        found = config.topology_of(TopologyRequest(word, topology=ANY_TOPOLOGY), [flavor])
        return found and found.levels[found.depth(word) - 1]

    assert [meant("rack", "a"), meant("row", "a"), meant("rack", "plain")] == [
        "a/rack",
        "b/row",
        None,
    ]
