"""A job's state, reason and exit code, and the shape of a queue's JSON."""

import msgspec
import pytest

from muster.api.k8s.pod import Pod
from muster.api.kueue.constants import QUEUE
from muster.api.kueue.queues import LocalQueue
from muster.api.kueue.workload import Workload
from muster.integrations.batch.job import INDEX, Job
from muster.view.jobs import view_job
from muster.view.queues import view_queue

ADMITTED = {"admission": {"clusterQueue": "q"}}


def make(model, **fields):
    return msgspec.json.decode(msgspec.json.encode(fields), type=model)


def holds(kind, message=""):
    return {"conditions": [{"type": kind, "status": "True", "message": message}]}


def job(status=None, *, suspend=False, queued=True):
    meta = {"name": "j", "labels": {QUEUE: "q"} if queued else {}}
    return make(Job, metadata=meta, spec={"suspend": suspend}, status=status or {})


def workload(*, active=True, **status):
    return make(Workload, spec={"active": active}, status=status)


def pod(rank, phase, state=None, *, deleting=False, **status):
    meta = {"name": f"j-{rank}", "annotations": {INDEX: str(rank)}}
    meta["deletionTimestamp"] = "2030-01-01T00:00:00Z" if deleting else None
    containers = [{"name": "main", "state": state}] if state else []
    return make(
        Pod, metadata=meta, status={"phase": phase, "containerStatuses": containers, **status}
    )


def exited(rank, code, second, reason="Error", **more):
    end = {"exitCode": code, "reason": reason, "finishedAt": f"2030-01-01T00:00:0{second}Z"}
    return pod(rank, "Failed", {"terminated": end}, **more)


@pytest.mark.parametrize(
    ("subject", "its_workload", "state", "wait"),
    [
        (job(suspend=True), None, "Waiting", "Pending"),
        (job(suspend=True), workload(), "Waiting", "Pending"),
        (job(suspend=True, queued=False), None, "Waiting", "NoQueue"),
        (job(suspend=True), workload(muster={"wait": "Quota"}), "Waiting", "Quota"),
        (job(suspend=True), workload(muster={"wait": "FromTheFuture"}), "Waiting", "FromTheFuture"),
        (job(suspend=True), workload(active=False, muster={"wait": "TooLarge"}), "Held", "Held"),
        (job(suspend=True), workload(muster={"wait": "Held"}), "Waiting", "Pending"),
        (job(suspend=True), workload(**ADMITTED), "Starting", None),
        (job(), workload(**ADMITTED, **holds("Evicted")), "Stopping", None),
        (job(holds("Complete")), workload(**ADMITTED), "Succeeded", None),
        (job(holds("Failed")), None, "Failed", None),
    ],
)
def test_states(subject, its_workload, state, wait):
    view = view_job(subject, its_workload, [])
    assert (view.state, view.wait) == (state, wait)
    assert view.without_controller().wait == ("NoController" if wait == "Pending" else wait)


UNPLACED = {"type": "PodScheduled", "status": "False", "message": "2 full. preemption: none"}


@pytest.mark.parametrize(
    ("pods", "state", "reason"),
    [
        ([pod(0, "Pending", {"waiting": {"reason": "ContainerCreating"}})], "Starting", None),
        ([pod(0, "Pending", conditions=[UNPLACED])], "Starting", "rank 0 has no node: 2 full."),
        (
            [
                pod(0, "Running"),
                pod(1, "Pending", {"waiting": {"reason": "ErrImagePull", "message": "no"}}),
            ],
            "Running",
            "rank 1 cannot start main: ErrImagePull: no",
        ),
    ],
)
def test_what_holds_up_pods(pods, state, reason):
    view = view_job(job(), workload(**ADMITTED), pods)
    assert (view.state, view.reason) == (state, reason)


@pytest.mark.parametrize(
    ("state", "seconds", "shown"),
    [
        ({"waiting": {"reason": "CrashLoopBackOff"}}, None, ("Starting", 0)),
        ({"running": {"startedAt": "2030-01-01T00:00:00Z"}}, 5, ("Starting", 0)),
        ({"running": {"startedAt": "2030-01-01T00:00:00Z"}}, 60, ("Running", 1)),
    ],
)
def test_a_crash_loop_does_not_count_as_running(state, seconds, shown):
    last = {"terminated": {"exitCode": 3}}
    crashing = {"name": "main", "state": state, "lastState": last, "restartCount": 4}
    now = seconds and 1_893_456_000 + seconds
    pods = [pod(0, "Running", containerStatuses=[crashing])]
    view = view_job(job(), workload(**ADMITTED), pods, now)
    assert (view.state, view.pods.running) == shown
    reason = "it is in a crash loop, restarted 4 times: rank 0 exited with code 3"
    assert view.reason == (None if view.pods.running else reason)


@pytest.mark.parametrize(
    ("pods", "code", "reason"),
    [
        ([exited(0, 9, 2), exited(1, 1, 1)], 1, "rank 1 exited with code 1"),
        ([exited(0, 1, 1), exited(1, 3, 1)], 3, "rank 1 exited with code 3"),
        ([exited(0, 134, 1), exited(1, 1, 1)], 1, "rank 1 exited with code 1"),
        (
            [exited(0, 9, 1, deleting=True), exited(1, 139, 1)],
            139,
            "rank 1 exited with code 139 (SIGSEGV): native code crashed, often because libraries'"
            " versions do not match; PYTHONFAULTHANDLER=1 makes Python print where",
        ),
        (
            [exited(0, 1, 1), exited(1, 137, 1, "OOMKilled")],
            137,
            "rank 1 ran out of memory (code 137); raise its memory, or use smaller batches",
        ),
        ([pod(0, "Failed", reason="Evicted", message="disk")], 1, "rank 0 failed: Evicted: disk"),
    ],
)
def test_a_failed_job_has_the_code_of_its_first_failure(pods, code, reason):
    view = view_job(job(holds("Failed", "Job has reached the specified backoff limit")), None, pods)
    assert (view.exit_code, view.reason) == (code, reason)


def test_a_queues_json_keeps_its_shape():
    local = make(
        LocalQueue,
        metadata={"name": "q", "namespace": "n"},
        spec={"clusterQueue": "gone"},
        status={"conditions": [{"type": "Active", "status": "False", "message": "why"}]},
    )
    assert msgspec.json.decode(msgspec.json.encode(view_queue(local, None))) == {
        "kind": "LocalQueue",
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "namespace": "n",
        "name": "q",
        "clusterQueue": "gone",
        "cohort": None,
        "active": False,
        "reason": "why",
        "waiting": 0,
        "admitted": 0,
        "quotas": [],
        "used": {},
    }
