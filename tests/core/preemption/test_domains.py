"""Preemption for a gang whose pods are to share a domain."""

import itertools
import random
from unittest import mock

import pytest

from muster.core.model.admission import EvictionReason
from muster.core.model.constraints import Constraints, HostPort
from muster.core.model.queues import FairSharing, Preemption, PreemptionPolicy, Timing
from muster.core.model.resources import ONE, Resources
from muster.core.model.wait_reason import WaitCode
from muster.core.nomination import search
from muster.integrations.volcano.queue_tree import to_quota_tree
from tests.core.harness import queue
from tests.core.racks import IN_A_RACK, PAIRS, PREFERS_A_RACK, Racks, pods
from tests.integrations.volcano import test_queues as volcano

LOWER = Preemption(PreemptionPolicy.LOWER_PRIORITY)
RECLAIM = Preemption(PreemptionPolicy.LOWER_PRIORITY, PreemptionPolicy.ANY)
EITHER_RULES = pytest.mark.parametrize("rules", [(), tuple(FairSharing)], ids=["classic", "fair"])


@pytest.mark.parametrize(
    ("running", "request_", "victims"),
    [
        # The nodes, GPUs and priority of each gang, the oldest first.
        ([("a0", 4, 0), ("b0", 4, 0), ("b1", 4, 0), ("a1", 4, 1)], IN_A_RACK, {1, 2}),
        ([("a0 a1", 4, 0), ("b0", 4, 0), ("b1", 4, 0)], IN_A_RACK, {0}),
        ([("a0 a1", 4, 1), ("b0", 4, 0), ("b1", 4, 0)], IN_A_RACK, {1, 2}),
        ([("a0", 1, 0), ("b0", 1, 0), ("b0", 1, 0), ("b1", 1, 0)], IN_A_RACK, {0}),
        ([("a0", 4, 0), ("b0", 4, 0), ("a1", 4, 0), ("b1", 4, 0)], IN_A_RACK, {1, 3}),
        ([("a0", 1, 0), ("b0", 4, 0)], IN_A_RACK, {0}),  # older, but far smaller
        ([("a0", 4, 9), ("b0", 4, 9), ("a1", 4, 0), ("b1", 4, 0)], IN_A_RACK, set()),
        ([("a0", 4, 0), ("b0", 4, 0), ("a1", 4, 0), ("b1", 4, 0)], PREFERS_A_RACK, {1, 3}),
        ([("a0", 4, 0), ("b0", 4, 0), ("a1", 4, 1), ("b1", 4, 1)], PREFERS_A_RACK, {0, 1}),
        ([("a0", 4, 0), ("b0", 4, 0)], PREFERS_A_RACK, set()),
    ],
)
def test_the_rack_whose_victims_come_to_the_least_harm(running, request_, victims):
    env = Racks(a=2, b=2)
    for n, (nodes, gpus, priority) in enumerate(running):
        env.put(f"job{n}", nodes, gpus, priority=priority)
    env.now += 60
    assert env.submit("new", pods(2, request_), priority=5).evicted == {f"job{n}" for n in victims}
    assert ("new" in env.release().running) == bool(victims or not request_.required)


def test_slices_free_the_racks_that_cost_least():
    env = Racks(a=2, b=2, c=2).put("a", "a0 a1").put("c", "c0 c1")
    env.put("b0", "b0").put("b1", "b1")
    assert env.submit("new", pods(4, PAIRS), priority=5).evicted == {"a", "c"}


def test_part_of_a_rack_is_freed_where_the_fewest_run():
    env = Racks(a=3).put("x", "a0").put("y", "a1", 2).put("z", "a1", 2)
    for n in range(4):
        env.put(f"small{n}", "a2", 1)
    assert env.submit("new", pods(2), priority=5).evicted == {"x", "y", "z"}


@EITHER_RULES
def test_a_victim_outside_the_rack_is_only_for_quota(rules):
    env = Racks(queue("q", 12, preemption=LOWER), config={"fair_sharing": rules}, a=2, b=1, c=1)
    env.put("inside", "a0", priority=2).put("low", "b0").put("higher", "c0", priority=1)
    assert env.submit("new", pods(2), priority=5).evicted == {"inside", "low"}


@EITHER_RULES
def test_a_borrower_gives_back_one_rack_and_no_more_than_it_borrows(rules):
    """Taken newest first, the borrower would be back within its quota before any rack was free."""
    queues = queue("q", 8, "all", preemption=RECLAIM), queue("other", 16, "all")
    env = Racks(*queues, config={"fair_sharing": rules}, a=2, b=2, c=2)
    for node in ("a0", "b0", "c0", "a1", "b1", "c1"):
        env.put(node, node, queue="other")
    env.submit("new", pods(2))
    assert sorted(env.evictions) == [("c0", EvictionReason.RECLAIM), ("c1", EvictionReason.RECLAIM)]
    assert env.release().racks_of("new") == {"c"}


@EITHER_RULES
def test_its_own_queue_gives_way_where_the_borrowers_need_not(rules):
    racks = dict.fromkeys("abcdefghijkl", 2)
    queues = queue("q", 20, "all", preemption=RECLAIM), queue("other", 76, "all")
    env = Racks(*queues, config={"fair_sharing": rules}, **racks).put("one", "a0 a1")
    env.put("b0", "b0").put("b1", "b1")
    for rack, n in itertools.product("cdefghijkl", "01"):
        env.put(rack + n, rack + n, queue="other")
    assert env.submit("new", pods(2), priority=1).evicted == {"one"}


def test_nodes_are_taken_from_another_tree_in_one_rack():
    env = Racks(queue("q", 8, preemption=Preemption(across_trees=True)), a=2, b=2)
    on_nodes = Resources(gpu=16, pods=440) * ONE
    env.configure(to_quota_tree(env.config, [volcano.queue("v")], on_nodes, Timing()))
    env.put("wide", "a0 a1", queue="volcano:v")
    env.put("b0", "b0", queue="volcano:v").put("b1", "b1", queue="volcano:v")
    assert env.submit("new", pods(2)).evicted == {"wide"}


def test_a_rack_that_its_other_constraints_rule_out_is_left_alone():
    port = Constraints(ports=(HostPort(80),))
    env = Racks(a=2, b=2).pod("server", "a0", {"cpu": 1}, constraints=port)
    env.put("a", "a0 a1").put("b0", "b0").put("b1", "b1")
    assert env.submit("new", pods(2, constraints=port), priority=5).evicted == {"b0", "b1"}


def test_it_waits_out_the_minimum_run_time():
    env = Racks(queue("q", 99, preemption=LOWER, timing=Timing(min_run_time=60)), a=2)
    env.put("young", "a0").submit("new", pods(2), priority=5)
    assert env.reason("new").code is WaitCode.MIN_RUN_TIME
    env.now += 60
    assert env.schedule().evicted == {"young"}


@pytest.mark.parametrize("seed", range(20))
def test_no_rack_could_be_emptied_at_a_lower_priority_or_with_fewer_victims(seed):
    rng, env = random.Random(seed), Racks(a=2, b=2, c=2, d=2)
    inside = {rack: [] for rack in "abcd"}
    for rack, n in itertools.product(inside, "01"):
        for m, gpus in enumerate(rng.choice([[4], [2, 1], [1, 1, 2], [1]])):
            inside[rack].append(priority := rng.choice([0, 0, 0, 1, 2]))
            env.put(f"{rack}{n}-{m}", rack + n, gpus, priority=priority)
    (rack,) = {name[0] for name in env.submit("new", pods(2), priority=5).evicted}
    assert (max(inside[rack]), len(env.evicted)) == min((max(p), len(p)) for p in inside.values())


def test_placement_is_not_tried_for_each_gang_of_the_other_racks():
    env = Racks(**{f"r{n}-": 2 for n in range(100)})
    for n, rack in itertools.product(range(2), range(100)):
        env.put(f"{rack}-{n}", f"r{rack}-{n}")
    with mock.patch.object(search, "assign_nodes", wraps=search.assign_nodes) as placements:
        assert env.submit("new", pods(2), priority=5).evicted == {"99-0", "99-1"}
    assert placements.call_count < 10
