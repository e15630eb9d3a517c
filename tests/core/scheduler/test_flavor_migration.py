"""Moving a running gang to a flavor that its queue prefers."""

import random

import pytest

from muster.core.model.admission import EvictionReason
from muster.core.model.checks import PodUpdate
from muster.core.model.gang import PodControl
from muster.core.model.queues import Flavor, Timing
from muster.core.scheduler.assumed import PREEMPTION_TIMEOUT
from tests.core.harness import Cluster, SchedulerHarness, queue, queue_config, role
from tests.core.racks import RACKS, pods

FLAVORS = {"best": 4, "good": 4, "spot": 8}


def migrating(flavors=FLAVORS, to=None, **policies):
    return queue("q", flavors, migrate_to=to or tuple(flavors), **policies)


def on_spot(the_queue=None, **fields):
    """`mover` runs on spot, because `first` and `second` have the better flavors."""
    world = SchedulerHarness(the_queue or migrating())
    return world.submit("first", "q", 4).submit("second", "q", 4).submit("mover", "q", 4, **fields)


def flavor_of(world, name):
    ((flavor, _),) = world.assigned(name)
    return flavor


@pytest.mark.parametrize("restarts", [False, True])
def test_its_room_is_kept_while_it_stops(restarts):
    world = on_spot().finish("second")
    assert world.evictions == [("mover", EvictionReason.BETTER_FLAVOR)]
    if restarts:
        world.restart()
    world.submit("newcomer", "q", 4, priority=9)
    assert flavor_of(world, "newcomer") == "spot"
    world.enqueue("urgent", "q", 4, priority=9)
    world.release()
    assert (flavor_of(world, "mover"), flavor_of(world, "urgent")) == ("good", "spot")
    assert set(world.scheduler.cache.workloads) == world.running


@pytest.mark.parametrize(
    ("the_queue", "fields"),
    [
        (queue("q", FLAVORS), {}),
        (migrating(to=("best",)), {}),
        (migrating(), {"preemptable": False}),
        (migrating(), {"control": PodControl.COMPOSED}),
    ],
    ids=["no policy", "not acceptable", "opts out", "made of pods"],
)
def test_who_stays(the_queue, fields):
    assert on_spot(the_queue, **fields).finish("second").evictions == []


def test_a_waiting_gang_comes_first():
    world = on_spot().submit("filler", "q", 4).submit("waiting", "q", 4).finish("second")
    assert (world.evictions, flavor_of(world, "waiting")) == ([], "good")


def test_it_stays_for_its_minimum_run_time():
    world = on_spot(migrating(timing=Timing(min_run_time=600))).finish("second")
    assert world.evicted == set()
    world.now = world.scheduler.due_at()
    assert (round(world.now), world.schedule().evicted) == (600, {"mover"})


def test_room_is_not_kept_for_a_gang_that_does_not_stop():
    world = on_spot().finish("second").submit("filler", "q", 4).submit("waiting", "q", 4)
    assert "waiting" not in world.running
    world.now += PREEMPTION_TIMEOUT
    assert flavor_of(world.schedule(), "waiting") == "good"


def test_room_is_given_back_if_it_is_deleted():
    world = on_spot().finish("second").finish("mover")
    assert set(world.scheduler.cache.workloads) == {"first"}


def test_more_quota_moves_it():
    world = SchedulerHarness(migrating({"best": 0, "spot": 4})).submit("mover", "q", 4)
    world.configure(queue_config(migrating({"best": 4, "spot": 4})))
    assert flavor_of(world.schedule().release(), "mover") == "best"


def test_it_moves_only_once_all_its_pods_have_nodes():
    flavors = [Flavor(name, {"kind": name}) for name in ("best", "spot")]
    world = Cluster(parts=[migrating({"best": 8, "spot": 8}), *flavors])
    world.node("s", 8, {"kind": "spot"}).node("b0", 4, {"kind": "best"})
    elastic = role(4, count=2, min_count=1)
    world.submit("mover", elastic, control=PodControl.MANAGED).bind("mover")
    assert (world.nodes_of("mover"), world.evictions) == ({"s": 2}, [])
    world.node("b1", 4, {"kind": "best"}).schedule().submit("newcomer", 4)
    assert (world.evicted, world.running) == ({"mover"}, set())
    world.end_pods(job="mover").release()
    assert (world.nodes_of("mover"), world.nodes_of("newcomer")) == ({"b0": 1, "b1": 1}, {"s": 1})


def test_it_leaves_its_rack_and_the_nodes_that_a_check_gave_it():
    flavors = [Flavor(name, {"kind": name}, topology=RACKS) for name in ("best", "spot")]
    world = Cluster(parts=[migrating({"best": 8, "spot": 8}), *flavors])
    for node in ("s0", "s1"):
        world.node(node, 4, {"kind": "spot", "rack": "s", "order": "1"})
    info = world.submit("mover", pods(2)).bind("mover").infos["mover"]
    bought = {"main": PodUpdate(node_labels={"order": "1"})}
    world.write(info, admission=info.admission.updated(bought))
    for node in ("b0", "b1"):
        world.node(node, 4, {"kind": "best", "rack": "b"})
    assert world.schedule().evicted == {"mover"}
    assert world.end_pods(job="mover").release().nodes_of("mover") == {"b0": 1, "b1": 1}


@pytest.mark.parametrize("seed", range(30))
def test_every_move_is_to_a_better_flavor(seed):
    chance, world, order = random.Random(seed), SchedulerHarness(migrating()), list(FLAVORS)
    for step in range(60):
        if world.running and chance.random() < 0.4:
            world.finish(chance.choice(sorted(world.running)))
        elif world.evicted and chance.random() < 0.5:
            name = chance.choice(sorted(world.evicted))
            before = order.index(flavor_of(world, name))
            assert order.index(flavor_of(world.release(name), name)) < before
        else:
            world.submit(f"job-{step}", "q", chance.randint(1, 4), priority=chance.randint(0, 2))
        charged = [info for info in world.infos.values() if info.admission]
        for flavor, quota in FLAVORS.items():
            here = (info for info in charged if flavor_of(world, info.gang.uid) == flavor)
            assert sum(info.gang.roles[0].requests["gpu"] for info in here) <= quota * 1000
