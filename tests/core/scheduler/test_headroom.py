"""Gangs that hold quota for pods which are yet to come, as a Spark driver does."""

import random

import pytest
from msgspec.structs import replace

from muster.core.model.gang import PodControl
from muster.core.model.queues import TERMINATING, StopPolicy, Timing
from muster.core.model.resources import ONE, Resources
from tests.core.harness import Cluster, queue, queue_config, role

DRIVER = role(1, name="driver")


def start(cluster, name, least):
    floor = Resources({"gpu": least * ONE})
    return cluster.submit(name, DRIVER, control=PodControl.GATED, min_resources=floor)


def ask_for(cluster, name, executors):
    """As the controller does, it stores the smaller admission before it takes a larger size."""
    info = cluster.infos[name]
    roles = (DRIVER, role(1, executors, "executor", min_count=0))
    admission = info.admission.trimmed(info.gang)
    cluster.write(info, gang=replace(info.gang, roles=roles), admission=admission)
    cluster.schedule()


def charge(cluster, name):
    info = cluster.infos[name]
    executors = info.admission.counts(info.gang).get("executor", 0)
    return executors, sum(info.admission.usage(info.gang).values()) // ONE


def test_executors_take_the_headroom_and_give_it_back():
    cluster = Cluster(4, 4, parts=[queue("q", 5)])
    start(start(cluster, "first", 4), "second", 4)
    assert cluster.running == {"first"}
    assert sum(cluster.nodes_of("first").values()) == 1

    for asked, expected in [(2, (2, 4)), (9, (4, 5)), (0, (0, 4)), (3, (3, 4))]:
        ask_for(cluster, "first", asked)
        assert charge(cluster, "first") == expected
        assert cluster.running == {"first"}

    assert cluster.finish("first").running == {"second"}


def test_a_reservation_does_not_keep_a_gang_from_its_own_headroom():
    cluster = Cluster(8, parts=[queue("q", 4, timing=Timing(reserve_after=0))])
    start(start(cluster, "first", 4), "second", 4)

    ask_for(cluster, "first", 3)

    assert charge(cluster, "first") == (3, 4)


@pytest.mark.parametrize("seed", range(10))
def test_every_driver_that_runs_gets_the_executors_that_it_was_promised(seed):
    dice, cluster = random.Random(seed), Cluster(8, 8, parts=[queue("q", 10)])
    for step in range(40):
        name = dice.choice(sorted(cluster.running)) if cluster.running else None
        if name is None or (throw := dice.random()) < 0.25:
            start(cluster, f"job-{step}", dice.randint(1, 6))
        elif throw < 0.4:
            cluster.finish(name)
        else:
            ask_for(cluster, name, asked := dice.randint(0, 8))
            least = cluster.infos[name].gang.min_resources["gpu"] // ONE
            executors, charged = charge(cluster, name)
            assert executors >= min(asked, least - 1)
            assert charged == max(least, executors + 1)
        assert sum(charge(cluster, each)[1] for each in cluster.running) <= 10


@pytest.mark.parametrize("why", [{"stop": StopPolicy.HOLD}, {"inactive_reason": TERMINATING}])
def test_in_an_inactive_queue_a_gang_uses_the_quota_that_it_holds_and_no_more(why):
    cluster = start(Cluster(8, 8, parts=[queue("q", 8)]), "first", 4)
    cluster.configure(queue_config(queue("q", 8, **why)))

    ask_for(cluster, "first", 6)
    assert charge(cluster, "first") == (3, 4)

    (lost,) = cluster.nodes_of("first")
    cluster.cluster.set_node(lost, None)
    assert lost not in cluster.schedule().nodes_of("first")
    assert charge(cluster, "first") == (3, 4)


@pytest.mark.parametrize(("least", "stays"), [(0, False), (2, True)])
def test_pods_that_an_inactive_queue_will_never_let_through_go_back_in_line(least, stays):
    cluster, floor = Cluster(8, parts=[queue("q", 8)]), Resources({"gpu": least * ONE})
    info = cluster.submit("g", DRIVER, control=PodControl.COMPOSED, min_resources=floor).infos["g"]
    cluster.configure(queue_config(queue("q", 8, inactive_reason=TERMINATING)))

    roles = (replace(DRIVER, count=0), role(1, 1, "later", min_count=0))
    cluster.write(info, gang=replace(info.gang, roles=roles))

    assert (cluster.scheduler.eviction("g") is None) == stays
