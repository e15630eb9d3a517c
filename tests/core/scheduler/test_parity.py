"""Cases that came of running the same scenarios through Kueue and muster."""

import pytest
from msgspec.structs import replace

from muster.core.model.queues import Flavor, ResourceGroup
from muster.core.model.wait_reason import WaitCode
from tests.core.harness import SchedulerHarness, queue, role

TWO_GROUPS = (
    replace(
        queue("q", {"west": {"cpu": 4}, "east": {"cpu": 4}, "fast": {"gpu": 4}}),
        groups=(ResourceGroup(("cpu",), ("west", "east")), ResourceGroup(("gpu",), ("fast",))),
    ),
    Flavor("west", {"zone": "west"}),
    Flavor("east", {"zone": "east"}),
    Flavor("fast", {"zone": "east"}),
)


def roles(*requests):
    return [role(each, name=f"role{index}") for index, each in enumerate(requests)]


@pytest.mark.parametrize(
    ("parts", "requests", "flavors"),
    [
        pytest.param([queue("q", {"a": 4, "b": 1})], [1, 3], ["a", "a"], id="no need"),
        pytest.param([queue("q", {"a": 4, "b": 1})], [1, 4], ["b", "a"], id="for a later role"),
        pytest.param(
            [queue("q", {"a": 4, "b": 1, "c": 1})], [1, 1, 4], ["b", "c", "a"], id="two of them"
        ),
        pytest.param(TWO_GROUPS, [{"cpu": 1, "gpu": 1}], ["east+fast"], id="for a later group"),
    ],
)
def test_an_earlier_choice_of_flavor_makes_way(parts, requests, flavors):
    env = SchedulerHarness(*parts).submit("gang", "q", *roles(*requests))
    assert [flavor for flavor, _ in env.assigned("gang")] == flavors


def test_a_gang_that_fits_some_other_way_is_not_called_too_large():
    env = SchedulerHarness(queue("q", {"a": 4, "b": 1})).submit("first", "q", 1)
    assert env.submit("gang", "q", *roles(1, 4)).reason("gang").code is WaitCode.QUOTA
    assert env.submit("huge", "q", *roles(2, 4)).reason("huge").code is WaitCode.TOO_LARGE
    assert env.finish("first").running == {"gang"}


@pytest.mark.parametrize(
    ("count", "running"),
    [
        pytest.param(6, {"first"}, id="all of what it has a claim to"),
        pytest.param(9, {"first", "second"}, id="nothing if it has no claim to the whole"),
    ],
)
def test_a_strict_head_that_could_start_in_part_withholds_as_a_whole(count, running):
    env = SchedulerHarness(queue("strict", 6, "c", strict=True), queue("other", 0, "c"))
    env.submit("first", "other", 5).submit("head", "strict", role(1, count, min_count=2))
    assert env.submit("second", "other", 1).running == running
    assert env.reason("head").text.endswith("needs 2 gpu of flavor any")
