"""Random clusters and arrivals, in which every gang ends within its limit."""

import math
import random
from collections import Counter

import pytest

from muster.core.estimation.virtual_run import EventKind, VirtualRun
from muster.core.model.constraints import HOSTNAME, NODE_NAME
from muster.core.model.gang import Gang
from muster.core.model.queues import Flavor, Timing
from muster.core.model.resources import ONE, Resources
from muster.core.placement.feasible_nodes import Node
from muster.core.planning.reservation import Reservation
from muster.core.scheduler.scheduler import Scheduler
from muster.core.workload.info import WorkloadInfo
from tests.core.harness import queue, quota, role, setup

SEEDS = [*range(16), 262, 341]  # in the last two, the search for flavors and nodes misses


def random_cluster(chance, queues):
    scheduler, flavors = Scheduler(), "ab"[: chance.randint(1, 2)]

    def quotas():
        limits = (chance.choice([None, 8]), chance.choice([None, 4]))
        return {f: {"gpu": quota(chance.randint(8, 24), *limits), "cpu": 99} for f in flavors}

    timing = Timing(chance.choice([0, 300]))
    scheduler.configure(
        setup(
            *(Flavor(name, {"pool": name}) for name in flavors),
            *(queue(name, quotas(), chance.choice(["all", ""]), timing=timing) for name in queues),
        )
    )
    for name in map(str, range(chance.randint(2, 5))):
        labels = {NODE_NAME: name, HOSTNAME: name, "pool": chance.choice(flavors)}
        room = Resources(gpu=chance.choice([4, 8]), cpu=16, pods=110) * ONE
        scheduler.cache.cluster.set_node(name, Node(labels, room))
    return scheduler


def random_gangs(chance, queues, priorities):
    now = 0
    for name in map(str, range(40)):
        now += chance.randint(1, 400)
        roles = tuple(
            role(
                {"gpu": chance.choice([1, 1, 2, 4, 8]), "cpu": chance.randint(1, 8)},
                count,
                f"r{n}",
            )
            for n, count in enumerate(chance.choices([1, 1, 2], k=chance.choice([1, 1, 1, 2])))
        )
        placed = (chance.choice(queues), roles, chance.choice(priorities), now)
        yield Gang(name, "ns", name, *placed, job=name, run_time=chance.randint(100, 6000))


def play(seed, queues, priorities):
    """When each gang started, and every reservation that there was."""
    chance = random.Random(seed)
    scheduler = random_cluster(chance, queues)
    run = VirtualRun(scheduler, 0, lambda g: g.run_time * chance.choice([1, chance.random()]))
    starts, reservations = {}, {}

    def until(time):
        while (due := min(run.next_end(), time)) < math.inf:
            for turn, admitted in run.run_to(due):
                if turn is EventKind.STARTED:
                    starts[admitted.gang.uid] = run.now, admitted.gang
            reservations.update(dict.fromkeys(scheduler.planner.reservations.by_queue.values()))
            if due == time:
                break

    for gang in random_gangs(chance, queues, priorities):
        until(gang.queued_at)
        scheduler.upsert(WorkloadInfo(gang))
        until(gang.queued_at)
    until(math.inf)
    cache = scheduler.cache
    assert not any(n for account in cache.tree.queues.values() for n in account.root.used.values())
    assert all(
        node_info.free == node_info.node.allocatable
        for node_info in cache.cluster.nodes.by_name.values()
    )
    return starts, reservations


def audit(starts, reservations):
    """How many reservations had to be kept, and how many gangs passed those."""
    tally = Counter()
    for each in reservations:
        start, _ = starts[each.gang.uid]
        borrows = any(
            r.nomination.flavors.borrow_level for r in reservations if r.gang is each.gang
        )
        meanwhile = [gang for at, gang in starts.values() if each.made_at <= at <= each.at]
        rivals = [r.gang for r in reservations if r.made_at <= each.at and r.at >= each.made_at]
        if not any(has_a_better_right(gang, each.gang, borrows) for gang in (*meanwhile, *rivals)):
            assert start <= each.at, f"gang {each.gang.name} was delayed"
            tally.update(
                kept=1, passed=sum(each.made_at <= at < start for at, _ in starts.values())
            )
    return tally


def has_a_better_right(gang, ours, borrows):
    if gang.local_queue == ours.local_queue:
        alike = (gang.roles, gang.priority) == (ours.roles, ours.priority)
        return gang.priority > ours.priority or (alike and gang.rank < ours.rank)
    return gang.rank < ours.rank or borrows


@pytest.mark.parametrize(("queues", "priorities"), [("q", [0]), ("qr", [0, 0, 0, 1])])
def test_backfill_never_delays_a_reservation_while_limits_hold(queues, priorities):
    tally = Counter()
    for seed in SEEDS:
        print("seed", seed)
        tally += audit(*play(seed, queues, priorities))
    assert min(tally["kept"], tally["passed"]) > 2 * len(SEEDS)


def test_the_property_fails_if_reservations_bind_nobody(monkeypatch):
    monkeypatch.setattr(Reservation, "binds", lambda *_: False)
    with pytest.raises(AssertionError, match="was delayed"):
        sum((audit(*play(seed, "q", [0])) for seed in SEEDS), Counter())
