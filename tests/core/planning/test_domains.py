"""A reservation for a gang that needs a whole rack."""

import math
import random

import pytest
from msgspec.structs import replace

from muster.core.estimation.estimate import Snapshot, estimate_starts
from muster.core.estimation.virtual_run import EventKind, VirtualRun
from muster.core.model.gang import Gang
from muster.core.model.queues import LocalQueue, Timing
from muster.core.model.wait_reason import WaitCode
from muster.core.planning.planner import HEAD_START
from muster.core.planning.reservation import Reservation
from muster.core.workload.info import WorkloadInfo
from tests.core.harness import queue, role
from tests.core.racks import Racks, pods

LONGEST, RESERVE_AFTER, ARRIVES, STREAM_ENDS = 600, 60, 600, 4000


def racks(reserve_after=0, **sizes):
    env = Racks(queue("q", 999, timing=Timing(reserve_after)), **sizes)
    env.now = 10  # the harness counts gangs for the times at which they were queued
    return env


def reservation(env) -> Reservation:
    return env.scheduler.planner.reservations.of("rack")


def waiting_for_a_rack():
    env = racks(a=2, b=2).put("a", "a0", run_time=900).put("b", "b0", run_time=500)
    return env.submit("rack", pods(2), run_time=100)


def test_the_rack_that_is_free_first_is_kept_and_backfilled():
    env = waiting_for_a_rack()
    assert reservation(env).domains(env.scheduler.cache) == "rack b"
    (start,) = estimate_starts(Snapshot.of(env.scheduler, env.now)).values()
    assert start.start == reservation(env).at == pytest.approx(510, abs=1)
    assert env.submit("long", 4, run_time=800).nodes_of("long") == {"a1": 1}
    assert env.submit("longer", 4, run_time=900).reason("longer").code is WaitCode.RESERVED
    assert env.submit("short", 4, run_time=400).nodes_of("short") == {"b1": 1}


def test_it_moves_only_to_a_rack_that_is_free_sooner():
    env = racks(a=2, b=2)
    env.put("wide", "a0 b0", run_time=500).put("a", "a1", run_time=900).submit("rack", pods(2))
    assert set(reservation(env).admission.nodes) == {"b0", "b1"}
    env.now += 60
    assert set(reservation(env.finish("a")).admission.nodes) == {"b0", "b1"}
    env = waiting_for_a_rack().put("brief", "a1", run_time=200)
    env.now += 60
    assert set(reservation(env.finish("a")).admission.nodes) == {"a0", "a1"}


def test_a_reserved_node_that_leaves_its_rack_is_not_used():
    env = waiting_for_a_rack().move("b1", "c").schedule()
    assert set(reservation(env).admission.nodes) == {"a0", "a1"}
    assert "rack" not in waiting_for_a_rack().move("b1", "c").finish("b").running


def test_a_long_job_is_passed_only_by_those_queued_within_its_run_time():
    env = racks(reserve_after=100, a=2).put("first", "a0 a1", run_time=500)
    for name, queued_at, run_time in [("long", 0, 50), ("short", 20, 10), ("late", 45, 10)]:
        gang = Gang(name, "ns", name, "q", (pods(2),), 0, queued_at, job=name, run_time=run_time)
        env.write(WorkloadInfo(gang))
    env.now = 200
    assert env.schedule().finish("first").running == {"short"}
    assert env.finish("short").running == {"long"}


@pytest.mark.parametrize(
    ("policy", "small", "waited", "starts"),
    [
        ({}, {}, 100, "rack"),
        ({}, {}, 99, "small"),
        ({}, {"queued_at": 1 - HEAD_START}, 100, "rack"),
        ({}, {"queued_at": -HEAD_START}, 100, "small"),
        ({}, {"priority": 1}, 100, "small"),
        ({}, {"boost": 1}, 100, "small"),
        ({"strict": True}, {}, 100, "small"),
        ({"timing": Timing(math.inf)}, {}, 100, "small"),
    ],
)
def test_a_free_rack_goes_to_a_job_that_has_waited_for_one(policy, small, waited, starts):
    env = Racks(queue("q", 999, **{"timing": Timing(100)} | policy), a=2)
    older = Gang("small", "ns", "small", "q", (role(1),), 0, -10, job="small")
    env.write(WorkloadInfo(replace(older, **small)))
    env.write(WorkloadInfo(Gang("rack", "ns", "rack", "q", (pods(2),), 0, 0, job="rack")))
    env.now = waited
    assert env.schedule().running == {starts}


@pytest.mark.parametrize("count", [1, 2])
def test_a_job_that_one_node_could_hold_gets_no_head_start(count):
    env = racks(a=1)
    env.enqueue("older", 4)
    env.enqueue("greedy", replace(pods(count), requests=role(1).requests))
    assert env.schedule().running == {"older"}


def test_it_does_not_pass_its_own_namespace_s_more_urgent_job_behind_an_older_one():
    env = racks(a=3)
    env.configure(replace(env.config, local_queues={("", "q"): LocalQueue("q")}))
    env.enqueue_in("oldest", "other", "q", 4, job="oldest")
    env.enqueue("rack", pods(2))
    env.enqueue("urgent", 4, boost=1)
    assert env.schedule().running == {"oldest", "urgent"}


@pytest.mark.parametrize(("older_by", "reserved"), [(1000, "rack"), (HEAD_START, "small")])
def test_the_head_start_counts_for_the_reservation_too(older_by, reserved):
    env = racks(a=2).put("first", "a0 a1", run_time=500)
    env.write(
        WorkloadInfo(Gang("small", "ns", "small", "q", (role(4),), 0, -older_by, job="small"))
    )
    env.write(WorkloadInfo(Gang("rack", "ns", "rack", "q", (pods(2),), 0, 0, job="rack")))
    assert env.schedule().scheduler.planner.reservations.by_queue["q"].gang.uid == reserved
    assert env.finish("first").running == {reserved}


def start_in_a_stream(seed, reserve_after):
    """When a job for a whole rack starts, while small jobs come faster than they can run."""
    rng, scheduler = random.Random(seed), racks(reserve_after, a=3, b=3).scheduler
    run = VirtualRun(scheduler, 0, lambda gang: gang.run_time * rng.uniform(0.5, 1))
    for now in range(0, STREAM_ENDS, 15):
        for kind, admitted in run.run_to(now):
            if kind is EventKind.STARTED and admitted.gang.uid == "rack":
                return run.now
        name, wanted = ("rack", pods(3)) if now == ARRIVES else (str(now), role(rng.choice([1, 2])))
        limit = rng.randint(200, LONGEST)
        gang = Gang(name, "ns", name, "q", (wanted,), 0, now, job=name, run_time=limit)
        scheduler.upsert(WorkloadInfo(gang))
    return math.inf


@pytest.mark.parametrize("seed", range(4))
def test_small_jobs_starve_a_job_for_a_rack_only_without_reservations(seed):
    # A small job may have the reservation first, and then each rack may have a new job.
    assert start_in_a_stream(seed, RESERVE_AFTER) <= ARRIVES + RESERVE_AFTER + 2 * LONGEST
    assert start_in_a_stream(seed, math.inf) == math.inf
