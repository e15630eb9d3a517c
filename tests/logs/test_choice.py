"""Which logs make up an attempt, and which of them a rank names."""

import pytest

from muster.api.logs.container_log import ContainerLog
from muster.logs.choice import of_attempt, of_rank


def log(rank, attempt=1, started_at=None, **fields):
    pod = f"pod-{rank}-{attempt}"
    return ContainerLog(
        **{"namespace": "lab", "job_uid": "j", "container": "main"} | fields,
        attempt=attempt,
        rank=rank,
        pod=pod,
        pod_uid=pod,
        started_at=started_at or 100.0 * attempt,
    )


@pytest.mark.parametrize(
    ("end", "is_shown"),
    [
        ({}, True),
        ({"exit_code": 0, "ended_at": 150.0}, True),
        ({"exit_code": 1, "ended_at": 250.0}, True),
        ({"exit_code": 1, "ended_at": 150.0}, False),
        ({"exit_code": 0, "ended_at": 150.0, "stopped": True}, False),
        ({"stopped": True}, False),
    ],
    ids=["runs on", "had succeeded", "failed later", "had failed", "was stopped", "was lost"],
)
def test_an_attempt_has_the_earlier_pods_that_it_did_not_replace(end, is_shown):
    other, failed, again = log("0", **end), log("1", exit_code=1, ended_at=150.0), log("1", 2)
    assert of_attempt([again, failed, other], 2) == [other] * is_shown + [again]
    assert of_attempt([again, failed, other], 1) == [other, failed]


def test_ranks_are_in_order_and_a_containers_runs_are_together():
    ordered = [
        log("ps-0"),
        log("worker-2", container="setup", init=True),
        log("worker-2", started_at=101.0),
        log("worker-2", started_at=103.0, run=1),
        log("worker-2", started_at=102.0, container="helper"),
        log("worker-10"),
    ]
    assert of_attempt(ordered[::-1], 1) == ordered


@pytest.mark.parametrize(
    ("ranks", "asked", "found"),
    [
        (["0", "1", "10"], "1", ["1"]),
        (["master-0", "worker-0", "worker-1"], "Worker-0", ["worker-0"]),
        (["master-0", "worker-0", "worker-1"], "1", ["worker-1"]),
        (["master-0", "worker-0", "worker-1"], "0", []),
        (["0", "1"], "pod-1-1", ["1"]),
        ([""], "0", [""]),
    ],
)
def test_what_names_a_rank(ranks, asked, found):
    assert [each.rank for each in of_rank([log(rank) for rank in ranks], asked)] == found
