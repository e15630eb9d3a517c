"""A job that has its minimum, and is refused the rest."""

import pytest
from msgspec.structs import replace

from muster.core.lifecycle import create_backoff
from muster.core.lifecycle.state import JobState
from muster.core.model.gang import PodControl
from tests.core.harness import Cluster, role
from tests.core.lifecycle.harness import BOSS, EVICTED, job_policy, running, worker


def backed_off(refusals):
    """It has two of its four workers."""
    job = running(workers=2, role={"minimum": 1})
    job.policy = job_policy(workers=4, role={"minimum": 1})
    for _ in range(refusals):
        if job.state.create_backoff:
            job.wait(job.due() - job.now)
        assert not create_backoff.current(job.state)
        job.state = create_backoff.begin(job.state, ["worker"], job.now)
    return job


@pytest.mark.parametrize(
    ("refusals", "pause", "keeps_room"),
    [(1, 1, True), (3, 4, True), (4, 8, False), (10, 512, False), (12, 600, False)],
)
def test_it_asks_less_and_less_often(refusals, pause, keeps_room):
    job = backed_off(refusals)
    assert job.due() == job.now + pause
    assert create_backoff.count_limits(job.state) == (None if keeps_room else {"worker": 2})
    assert create_backoff.count_limits(job.wait(pause)) is None


@pytest.mark.parametrize(
    "happen",
    [
        lambda job: job.exit(worker(1), 143, EVICTED),
        lambda job: job.exit(worker(1)),
        lambda job: job.stop(),
    ],
    ids=["a pod is lost", "a pod succeeds", "it is evicted"],
)
def test_a_pause_is_cut_short(happen):
    job = backed_off(12)
    happen(job)
    assert not create_backoff.current(job.sync())


@pytest.mark.parametrize(
    ("later", "creates", "pause"), [(0, False, 32), (0, True, 1), (600, False, 1)]
)
def test_old_refusals_are_forgotten(later, creates, pause):
    job = backed_off(5)
    job.wait(16 + later)
    if creates:
        job.create_pods()
    assert create_backoff.begin(job.state, ["worker"], job.now).create_backoff.pause == pause


@pytest.mark.parametrize(
    ("active", "succeeded", "needed"),
    [
        ([], [], [BOSS, worker(0), worker(1)]),
        ([BOSS, worker(1)], [], [worker(0)]),
        ([BOSS, worker(0)], [worker(1)], []),
        ([], [BOSS, worker(0), worker(1)], [worker(2)]),
    ],
    ids=["at the start", "one is lost", "one has succeeded", "it has no pod left"],
)
def test_its_minimum_is_created_first(active, succeeded, needed):
    state = JobState(active=frozenset(active), succeeded=frozenset(succeeded))
    missing = [
        replica for replica in (BOSS, *map(worker, range(4))) if replica not in state.created
    ]
    assert create_backoff.needed(state, job_policy(role={"minimum": 2}), missing) == needed


def test_a_refusal_holds_up_no_other_role():
    missing = [worker(2), worker(3), BOSS]
    assert create_backoff.spare(JobState(), missing) == [worker(2), worker(3)]
    state = backed_off(5).state
    assert create_backoff.spare(state, missing) == [BOSS]
    both = create_backoff.begin(state, ["boss"], 0)
    assert create_backoff.spare(both, missing) == []
    assert both.create_backoff.until == state.create_backoff.until


def capped(cluster, limit):
    info = cluster.infos["job"]
    cluster.write(info, gang=replace(info.gang, count_limits=limit))
    return cluster.schedule()


@pytest.mark.parametrize("quota_only", [False, True])
@pytest.mark.parametrize(
    ("pods", "limit", "replicas"),
    [(2, 2, 2), (3, 2, 3), (1, 3, 3), (0, 0, 2)],
    ids=["as seen", "one more is seen", "two are yet to be seen", "never below its minimum"],
)
def test_it_gives_back_the_room_for_pods_above_its_count_limit(pods, limit, replicas, quota_only):
    cluster = Cluster(4, quota_only=quota_only)
    cluster.submit("job", role(1, 4, min_count=2), control=PodControl.MANAGED)
    for n in range(pods):
        cluster.pod(f"job-{n}", "n0", 1, job="job", role="main")
    assert capped(cluster, {"main": limit}).assigned("job")[0][1] == replicas
    assert capped(cluster, None).assigned("job")[0][1] == 4


def test_other_roles_keep_their_room():
    roles = role(1, 3, min_count=2), role(1, 1, "launcher", min_count=0)
    cluster = Cluster(4).submit("job", *roles, control=PodControl.MANAGED)
    assert [count for _, count in capped(cluster, {"main": 2}).assigned("job")] == [2, 1]


def test_no_node_is_given_back_that_an_unbound_pod_may_be_pinned_to():
    cluster = Cluster(1, 1).submit("job", role(1, 2, min_count=1), control=PodControl.MANAGED)
    cluster.pod("job-0", "", 1, job="job", role="main")
    assert capped(cluster, {"main": 1}).nodes_of("job") == {"n0": 1, "n1": 1}
    assert cluster.pod("job-0", "n1", 1, job="job", role="main").schedule().nodes_of("job") == {
        "n1": 1
    }


def test_a_waiting_job_gets_the_room():
    cluster = Cluster(4).submit("job", role(1, 4, min_count=2), control=PodControl.MANAGED)
    cluster.submit("next", 2)
    assert cluster.running == {"job"}
    assert capped(cluster, {"main": 2}).running == {"job", "next"}
    assert capped(cluster, None).nodes_of("job") == {"n0": 2}
