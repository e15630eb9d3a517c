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
from tests.core.harness import queue, queue_config, quota, role

SEEDS = [*range(16), 262, 341]  # in the last two, the search for flavors and nodes misses


def random_cluster(rng, queues):
    scheduler, flavors = Scheduler(), "ab"[: rng.randint(1, 2)]

    def quotas():
        limits = (rng.choice([None, 8]), rng.choice([None, 4]))
        return {f: {"gpu": quota(rng.randint(8, 24), *limits), "cpu": 99} for f in flavors}

    timing = Timing(rng.choice([0, 300]))
    scheduler.configure(
        queue_config(
            *(Flavor(name, {"pool": name}) for name in flavors),
            *(queue(name, quotas(), rng.choice(["all", ""]), timing=timing) for name in queues),
        )
    )
    for name in map(str, range(rng.randint(2, 5))):
        labels = {NODE_NAME: name, HOSTNAME: name, "pool": rng.choice(flavors)}
        room = Resources(gpu=rng.choice([4, 8]), cpu=16, pods=110) * ONE
        scheduler.cache.cluster.set_node(name, Node(labels, room))
    return scheduler


def random_gangs(rng, queues, priorities):
    now = 0
    for name in map(str, range(40)):
        now += rng.randint(1, 400)
        roles = tuple(
            role(
                {"gpu": rng.choice([1, 1, 2, 4, 8]), "cpu": rng.randint(1, 8)},
                count,
                f"r{n}",
            )
            for n, count in enumerate(rng.choices([1, 1, 2], k=rng.choice([1, 1, 1, 2])))
        )
        placed = (rng.choice(queues), roles, rng.choice(priorities), now)
        yield Gang(name, "ns", name, *placed, job=name, run_time=rng.randint(100, 6000))


def simulate(seed, queues, priorities):
    """When each gang started, and every reservation that there was."""
    rng = random.Random(seed)
    scheduler = random_cluster(rng, queues)
    run = VirtualRun(scheduler, 0, lambda g: g.run_time * rng.choice([1, rng.random()]))
    starts, reservations = {}, {}

    def until(time):
        while (due := min(run.next_end(), time)) < math.inf:
            for kind, admitted in run.run_to(due):
                if kind is EventKind.STARTED:
                    starts[admitted.gang.uid] = run.now, admitted.gang
            reservations.update(dict.fromkeys(scheduler.planner.reservations.by_queue.values()))
            if due == time:
                break

    for gang in random_gangs(rng, queues, priorities):
        until(gang.queued_at)
        scheduler.upsert(WorkloadInfo(gang))
        until(gang.queued_at)
    until(math.inf)
    cache = scheduler.cache
    assert not any(n for queue in cache.tree.queues.values() for n in queue.root.used.values())
    assert all(each.free == each.node.allocatable for each in cache.cluster.nodes.by_name.values())
    return starts, reservations


def audit(starts, reservations):
    """How many reservations had to be kept, and how many gangs passed those."""
    counts = Counter()
    for each in reservations:
        start, _ = starts[each.gang.uid]
        own = (r for r in reservations if r.gang is each.gang)
        borrows = any(r.nomination.flavors.borrow_level for r in own)
        meanwhile = [gang for at, gang in starts.values() if each.made_at <= at <= each.at]
        others = [r.gang for r in reservations if r.made_at <= each.at and r.at >= each.made_at]
        if not any(has_a_better_right(gang, each.gang, borrows) for gang in (*meanwhile, *others)):
            assert start <= each.at, f"gang {each.gang.name} was delayed"
            passed = sum(each.made_at <= at < start for at, _ in starts.values())
            counts.update(kept=1, passed=passed)
    return counts


def has_a_better_right(gang, ours, borrows):
    if gang.local_queue == ours.local_queue:
        alike = (gang.roles, gang.priority) == (ours.roles, ours.priority)
        return gang.priority > ours.priority or (alike and gang.rank < ours.rank)
    return gang.rank < ours.rank or borrows


@pytest.mark.parametrize(("queues", "priorities"), [("q", [0]), ("qr", [0, 0, 0, 1])])
def test_backfill_never_delays_a_reservation_while_limits_hold(queues, priorities):
    counts = Counter()
    for seed in SEEDS:
        print("seed", seed)
        counts += audit(*simulate(seed, queues, priorities))
    assert min(counts["kept"], counts["passed"]) > 2 * len(SEEDS)


def test_the_property_fails_if_reservations_block_nobody(monkeypatch):
    monkeypatch.setattr(Reservation, "blocks", lambda *_: False)
    with pytest.raises(AssertionError, match="was delayed"):
        sum((audit(*simulate(seed, "q", [0])) for seed in SEEDS), Counter())
