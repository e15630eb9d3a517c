"""The attempts that a Workload stores, and those that can be told of one that stored none."""

import msgspec
import pytest

from muster import keys
from muster.api.k8s.meta import moment
from muster.api.k8s.pod import Pod
from muster.api.kueue import workload_status
from muster.api.kueue.attempts import KEPT_ATTEMPTS, Preemptor
from muster.api.kueue.workload import Workload
from muster.core.lifecycle import transitions
from muster.core.lifecycle.policy import Action, Trigger
from muster.core.lifecycle.state import Ending, FaultKind, Incident, JobState, Phase
from muster.core.model.admission import Admission, Assignment, Eviction, EvictionReason
from muster.core.model.causes import Cause
from muster.core.model.gang import Gang
from muster.core.model.gpus import GPU
from muster.core.model.resources import ONE, Resources
from muster.core.workload import actions
from muster.core.workload.info import Outcome, WorkloadInfo
from muster.integrations import submitters
from muster.integrations.batch.job import INDEX, Job
from muster.integrations.managed.status import store_state
from muster.integrations.workload import attempt_status
from muster.integrations.workload.attempts import (
    attempt_of,
    attempts_of,
    first_failure,
    highest_begun,
    time_used,
)
from muster.integrations.workload.reader import read_admission
from muster.view.jobs import view_job
from muster.view.why import explain, explain_record
from tests.core.lifecycle import harness
from tests.support import training

START = 1_900_000_000
GANG = Gang("w", "ns", "j", "q", ())
ADMIT = actions.Admit(Admission("q", (Assignment("main", 4, {}, Resources({GPU: 8 * ONE})),)))
RELEASE = actions.Release(0)


def make(model, **fields):
    return msgspec.json.decode(msgspec.json.encode(fields), type=model)


def after(*steps, job=None, pods=(), workload=None, records=True):
    """A Workload after these actions. A number among them is the time of those that follow."""
    workload, now = workload or Workload(), START
    for step in steps:
        if isinstance(step, int):
            now = START + step
            continue
        info = WorkloadInfo(GANG, admission=read_admission(workload))
        status = workload_status.after(step, workload, info, "", now)
        if records:
            known = attempts_of(job, workload, pods, {})
            attempts = attempt_status.after(step, known, info, highest_begun(job, ()), now)
            status.muster = attempt_status.store(status.muster, workload, attempts)
        workload = make(Workload, status=status)
    return workload


def preempted_by(namespace):
    gang = Gang("x", namespace, "secret-plans", "", (), job="uid")
    return actions.Evict(Eviction(EvictionReason.RECLAIM, gang, preemptor_queue="lender"))


def pod(rank, attempt, created=0, code=None, at=0, *, gated=False, **meta):
    end = {"terminated": {"exitCode": code, "finishedAt": moment(START + at)}}
    annotations = {INDEX: str(rank)} | ({keys.ATTEMPT: str(attempt)} if attempt else {})
    meta |= {"name": f"j-{rank}-{created}", "creationTimestamp": moment(START + created)}
    status = {"phase": "Failed", "containerStatuses": [{"name": "main", "state": end}]}
    spec = {"schedulingGates": [{"name": keys.GATE}]} if gated else {"nodeName": "n"}
    metadata = meta | {"annotations": annotations, "uid": meta["name"]}
    return make(Pod, metadata=metadata, spec=spec, status=status if code else {})


def managed(**state):
    job = training.read(training.pytorch_job())
    job.status.muster = store_state(JobState(started=True, **state))
    return job


def test_the_sums_stay_right_when_old_attempts_are_dropped():
    rounds = (
        (n * 100, ADMIT, n * 100 + 10, preempted_by("ns"), n * 100 + 15, RELEASE) for n in range(30)
    )
    workload = after(*(step for each in rounds for step in each))
    attempts, earlier = attempts_of(None, workload), workload.status.muster.earlier_attempts

    assert [each.number for each in attempts] == [*range(31 - KEPT_ATTEMPTS, 31)]
    assert (earlier.count, time_used(workload, attempts, None)) == (10, 30 * 10)
    assert earlier.gpu_seconds + sum(each.gpu_seconds(0) for each in attempts) == 30 * 15 * 8


def test_a_job_that_shrinks_is_charged_less_from_then_on():
    workload = after(ADMIT, 10, actions.Resize({"main": 1}), 30, actions.Finish(Outcome.ABANDONED))
    (only,) = attempts_of(None, workload)
    assert (only.cause, only.gpus, only.gpu_seconds(0)) == (Cause.CANCELLED, 2, 10 * 8 + 20 * 2)


@pytest.mark.parametrize(
    ("namespace", "preemptor", "words"),
    [
        ("ns", Preemptor("lender", "secret-plans", "uid"), "secret-plans"),
        ("other", Preemptor("lender"), "a job of another namespace"),
    ],
)
def test_a_preemptor_is_named_only_in_its_own_namespace(namespace, preemptor, words):
    workload = after(ADMIT, 60, preempted_by(namespace), RELEASE, 90, ADMIT)
    attempts, view = attempts_of(None, workload), view_job(Job(), workload, ())

    assert attempts[0].preemptor == preemptor
    assert [each.text for each in explain_record(view, attempts, START + 120).findings] == [
        "started twice",
        f"attempt 1: preempted by {words} in ClusterQueue lender after 1m, 1m ago: the queue that"
        " it borrows from needs the room",
        "attempt 2 began 30s ago",
    ]


def test_a_batch_jobs_retry_is_one_new_attempt_however_many_ranks_failed():
    failed = [pod(0, 1, code=1, at=6), pod(1, 1, code=1, at=5), pod(2, 1, code=134, at=5)]
    pods = [*failed, pod(0, None, 16, gated=True), pod(1, None, 16, gated=True)]
    workload = after(ADMIT, 20, *[actions.RecordAttempts()] * 3, job=Job(), pods=pods)

    for left in (pods, []):
        first, second = attempts_of(Job(), workload, left)
        assert (first.reason, first.seconds(0)) == ("rank 1 exited with code 1", 16)
        assert (first_failure(Job(), workload, left).rank, second.cause) == ("1", None)
    assert [attempt_of(each, Job(), workload) for each in pods] == [1, 1, 1, 2, 2]


def test_a_rank_that_crashed_as_a_peers_node_was_lost_is_not_blamed():
    lost = actions.Evict(Eviction(EvictionReason.NODE_LOST, detail="n2"))
    steps = (ADMIT, actions.RecordAttempts(), lost, RELEASE)
    (only,) = attempts_of(Job(), after(*steps, job=Job(), pods=[pod(0, 1, code=1)]))
    assert (only.cause, only.first_failure) == (Cause.LOST_NODE, None)


@pytest.mark.parametrize("crashes_first", [False, True])
@pytest.mark.parametrize("has_spare_node", [False, True])
def test_one_lost_node_ends_one_attempt(crashes_first, has_spare_node):
    whole = (harness.on(each, Action.RESTART_JOB) for each in (Trigger.DISRUPTED, Trigger.FAILED))
    play = harness.running(*whole, workers=1, coupled=True)
    workload = after(ADMIT)

    def write(*steps):
        job = managed()
        job.status.muster = store_state(play.sync())
        return job, after(*steps, job=job, workload=workload)

    if crashes_first:
        play.exit(harness.BOSS, 3)
        job, workload = write(actions.RecordAttempts())
    play.set(harness.worker(0), fault=harness.EVICTED)
    job, workload = write(actions.RecordAttempts())
    play.delete_pods()
    if not has_spare_node:
        job, workload = write(actions.Evict(Eviction(EvictionReason.NODE_LOST, detail="n")))
        play.stop()
        job, workload = write(RELEASE, ADMIT)
        play.state = transitions.start(play.state, play.now, attempts_of(job, workload)[-1].number)
    play.run()

    first, second = attempts_of(*write())
    assert (first.cause, first.first_failure.rank) == (Cause.LOST_NODE, "worker-0")
    assert (second.number, second.cause, play.pods[harness.BOSS].attempt) == (2, None, 2)


def test_the_numbers_catch_up_with_the_jobs_in_one_step():
    attempts = attempts_of(managed(attempt=10**9), after(ADMIT))
    assert (len(attempts), attempts[-1].number) == (KEPT_ATTEMPTS + 1, 10**9)


def test_only_the_controller_revises_a_verdict():
    pods = [pod(0, 1, code=1, at=5), pod(1, 1, code=1, at=6)]
    workload = after(ADMIT, actions.RecordAttempts(), job=Job(), pods=pods)
    raised = {"j-0-0": START + 4.5, "j-1-0": START + 4.25}

    assert first_failure(Job(), workload, [*pods, pod(2, 1, code=3, at=5)]).rank == "0"
    assert attempts_of(Job(), workload, pods, raised)[0].first_failure.rank == "1"


def test_a_crash_that_proves_to_be_a_machines_fault_is_corrected():
    def incident(rank, kind):
        return Incident(
            START + 9, f"t-{rank}", "n", kind, "why", "", None, False, "worker", rank, 1
        )

    crash, loss = incident(0, FaultKind.PROGRAM), incident(1, FaultKind.MACHINE)
    job = managed(attempt=2, history=(crash,))
    workload = after(actions.RecordAttempts(), job=job, workload=after(ADMIT))
    assert [each.cause for each in workload.status.muster.attempts] == [Cause.CRASHED, None]

    first, _ = attempts_of(managed(attempt=2, history=(crash, loss)), workload)
    assert (first.cause, first.first_failure.rank) == (Cause.LOST_NODE, "worker-1")


@pytest.mark.parametrize("records", [True, False])
def test_a_timeout_is_told_from_a_crash_in_json(records):
    ending = {"ending": Ending.FAILED, "message": "it ran past its time limit", "retries": 1}
    job = managed(attempt=1, phase=Phase.ENDED, ended_at=START + 60, **ending)
    workload = after(ADMIT, records=records)
    workload = after(
        65, actions.Finish(Outcome.FAILED), job=job, workload=workload, records=records
    )

    shown = msgspec.to_builtins(view_job(job, workload, ()))
    assert (shown["cause"], shown["timeUsed"], shown["user"]) == ("TimedOut", 60, None)
    assert not [f for f in explain(job, workload, (), None, START).findings if "restart" in f.text]


def test_a_workload_that_stored_no_attempts_gives_what_can_be_known():
    steps = (ADMIT, 10, preempted_by("ns"), actions.Release(10))
    old = after(*steps, *steps, 50, ADMIT, records=False)
    known = [(a.number, a.cause, a.gpus) for a in attempts_of(None, old)]
    assert known == [(2, Cause.PREEMPTED, 0), (3, None, 8)]

    new = after(80, actions.Finish(Outcome.SUCCEEDED), workload=old)
    attempts = attempts_of(None, new)
    assert (attempts[-1].number, attempts[-1].cause) == (3, Cause.SUCCEEDED)
    assert time_used(new, attempts, None) == 10 + 30


@pytest.mark.parametrize(("guarded_since", "name"), [(None, ""), (START, ""), (START - 1, "ann")])
def test_a_submitter_is_trusted_only_if_the_policy_is_older_than_the_job(guarded_since, name):
    meta = {"creationTimestamp": moment(START), "annotations": {keys.SUBMITTED_BY: "ann"}}
    assert submitters.trusted_submitter(make(Job, metadata=meta), guarded_since) == name
