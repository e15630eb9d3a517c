"""Pods that belong to no job give way to a job whose pods have a higher priority."""

import random

import pytest
from msgspec.structs import replace

from muster.core import reasons
from muster.core.model.constraints import Selector, Taint
from muster.core.model.gang import PodPriority
from muster.core.model.queues import Timing
from muster.core.model.wait_reason import WaitCode
from tests.core.harness import Cluster, queue, role

WORK = PodPriority(100, granted=0)


def work(gpus, count=1, priority=WORK, **fields):
    return role(gpus, count, priority=priority, **fields)


def fill(cluster, node, *sizes, priority=-5, namespace="ns", **fields):
    for gpus in sizes:
        name = f"filler-{len(cluster.pods)}"
        cluster.pod(name, node, gpus, foreign=True, priority=PodPriority(priority), **fields)
        cluster.pods[name] = replace(cluster.pods[name], namespace=namespace)
        cluster.cluster.set_pod(name, cluster.pods[name])
    return cluster


@pytest.mark.parametrize(
    ("filler", "ours", "gives_way"),
    [
        ({}, WORK, True),
        ({}, PodPriority(), True),
        ({"priority": 99}, WORK, True),
        ({"priority": 100}, WORK, False),
        ({}, replace(WORK, preempts=False), False),
        ({"of_node": True}, WORK, False),
        ({"namespace": "other"}, WORK, True),
        ({"namespace": "other", "priority": 0}, WORK, False),
        ({"namespace": "other", "priority": 0}, PodPriority(100, granted=100), True),
    ],
)
def test_which_pods_give_way(filler, ours, gives_way):
    cluster = fill(Cluster(8), "n0", 8, **filler).submit("job", work(8, priority=ours))
    assert bool(cluster.running) == gives_way
    if gives_way:
        assert cluster.scheduler.lost_nodes("job") is None
    else:
        assert reasons.FOREIGN_PODS in cluster.reason("job").text


def test_a_job_that_never_preempts_displaces_nothing():
    assert not fill(Cluster(8), "n0", 8).submit("job", work(8), preempts=False).running


def test_jobs_are_blamed_only_for_what_they_hold():
    cluster = fill(Cluster(8), "n0", 2, priority=100).submit("first", 4).submit("job", work(6))
    assert cluster.reason("job") == reasons.nodes("1 pod of 6 gpu")


def test_free_room_goes_first_and_then_the_lowest_and_fewest():
    cluster = Cluster(4, 4, 4, 4, 4)
    fill(cluster, "n0", 4, priority=-1)
    fill(cluster, "n1", 1, 1, 1, 1)
    fill(cluster, "n2", 4, labels={"app": "guarded"}, priority=-9)
    fill(cluster, "n3", 4)
    cluster.cluster.set_budget("ns", "budget", Selector.of({"app": "guarded"}))
    assert cluster.submit("pair", work(4, 2)).nodes_of("pair") == {"n4": 1, "n3": 1}
    for node in ("n1", "n0", "n2"):
        assert cluster.submit(node, work(4)).nodes_of(node) == {node: 1}
    assert cluster.submit("late", work(4)).reason("late").code is WaitCode.NODES


def test_fillers_give_way_first_on_a_node_that_the_job_prefers():
    cluster = Cluster().node("n0", 4, taints=(Taint("spot", effect="PreferNoSchedule"),))
    fill(fill(cluster.node("n1", 4), "n0", 4), "n1", 2, 2)
    for node in ("n1", "n0"):
        assert cluster.submit(node, work(4)).nodes_of(node) == {node: 1}


def test_roles_share_a_node_and_each_displaces_only_what_it_may():
    cluster = fill(Cluster(8), "n0", *[1] * 8)
    meek = work(4, name="meek", priority=PodPriority(-5))
    assert not cluster.submit("mixed", work(4), meek).running
    assert cluster.submit("job", work(4), work(4, name="other")).nodes_of("job") == {"n0": 2}


@pytest.mark.parametrize(
    ("of_job", "budget", "starts"), [(0, False, True), (-5, False, False), (0, True, False)]
)
def test_no_node_is_used_on_which_a_running_job_could_be_the_victim(of_job, budget, starts):
    cluster = fill(Cluster(8).submit("old", 4), "n0", 4, job="old", role="main", priority=of_job)
    fill(cluster, "n0", 4, labels={"app": "guarded"})
    cluster.cluster.set_budget("ns", "b", Selector.of({"app": "guarded"}) if budget else None)
    assert cluster.submit("all", work(8)).running == {"old"}
    assert ("half" in cluster.submit("half", work(4)).running) == starts


def test_the_victim_of_each_pod_counts_and_not_only_those_of_all():
    """For the first pod alone, kube-scheduler would keep the filler and preempt the job."""
    cluster = fill(Cluster(8).submit("old", 2), "n0", 6, priority=50)
    assert cluster.submit("pair", work(2, 2)).running == {"old"}
    assert cluster.submit("roles", work(2), work(2, name="other")).running == {"old"}
    assert cluster.submit("one", work(4)).running == {"old", "one"}


@pytest.mark.parametrize(("priority", "starts"), [(-5, True), (50, False)])
def test_pods_that_are_not_pinned_count_only_on_what_is_below_every_job(priority, starts):
    cluster = fill(Cluster(8), "n0", 8, priority=priority).submit("job", work(8), unpinned=True)
    assert bool(cluster.running) == starts


def test_a_pod_that_was_there_before_its_job_was_known_is_not_foreign():
    cluster = Cluster(4, 4).pod("old-0", "n0", 4, job="old", role="main", foreign=True)
    assert cluster.submit("old", 4).submit("job", work(4, 2)).running == {"old"}


@pytest.mark.parametrize(("priority", "lost"), [(-5, None), (100, {"n0"})])
def test_a_pod_that_lands_on_an_assigned_node_takes_it_only_if_it_would_stay(priority, lost):
    cluster = Cluster(8).submit("job", work(8))
    assert fill(cluster, "n0", 8, priority=priority).schedule().scheduler.lost_nodes("job") == lost


def test_the_end_of_a_job_and_a_displacement_add_up():
    cluster = fill(Cluster(8), "n0", 4).pod("other", "n0", 4).submit("job", work(8))
    assert cluster.end_pod("other").schedule().running == {"job"}


def test_a_preemptor_counts_on_its_victims_and_on_foreign_pods():
    cluster = fill(Cluster(8), "n0", 4).submit("low", 4).submit("high", work(8), priority=1)
    assert cluster.evicted == {"low"}
    assert cluster.release().running == {"high"}


def test_room_is_reserved_where_foreign_pods_will_give_way():
    cluster = Cluster(8, parts=[queue("q", 99, timing=Timing(reserve_after=0))])
    cluster.now = 10
    fill(cluster, "n0", 2).submit("first", 4, run_time=100).submit("large", work(8))
    assert cluster.submit("small", 2).reason("small") == reasons.reserved()
    assert cluster.finish("first").running == {"large"}


@pytest.mark.parametrize("seed", range(40))
def test_jobs_get_exactly_the_room_that_staying_pods_leave(seed):
    rng, cluster, left = random.Random(seed), Cluster(8, 8, 8), {}
    for node in ("n0", "n1", "n2"):
        left[node] = 8 - (staying := rng.randint(0, 4))
        fill(cluster, node, staying, priority=100)
        for _ in range(rng.randint(0, 2)):
            fill(cluster, node, rng.randint(1, 2), priority=rng.randint(-9, 99))
    for name in "abcdef":
        gpus, count = rng.randint(1, 6), rng.randint(1, 3)
        fits = sum(room // gpus for room in left.values()) >= count
        assert (name in cluster.submit(name, work(gpus, count)).running) == fits
        for node, pods in cluster.nodes_of(name).items() if fits else ():
            left[node] -= gpus * pods
    assert min(left.values()) >= 0
