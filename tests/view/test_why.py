"""Every reason that the scheduler can store, as `muster why` tells it."""

import json

import pytest
from msgspec.structs import replace

from muster.api.k8s.meta import reader
from muster.api.k8s.pod import Pod
from muster.api.kueue import workload_status
from muster.api.kueue.queue_names import kind_of
from muster.api.kueue.queues import LocalQueue
from muster.api.kueue.workload import Workload
from muster.core import reasons
from muster.core.lifecycle.state import FaultKind, Incident, JobState
from muster.core.model.admission import Admission, Eviction, EvictionReason
from muster.core.model.checks import Answer, Check
from muster.core.model.gang import Gang
from muster.core.model.queues import InactiveReason, Queue
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.sweeps import texts as sweep_texts
from muster.core.workload import actions
from muster.core.workload.info import Outcome, StartEstimate, WorkloadInfo
from muster.integrations.batch.job import Job
from muster.integrations.managed.status import store_state
from muster.integrations.queue_order import queue_orders
from muster.view import phrases
from muster.view.why import explain
from tests.support import manifests, training

NOW = 1_900_000_000  # 2030-03-17 17:46:40
QUOTA = reasons.quota(Queue("team"), ["needs 1 cpu"])
ADMIT = actions.Admit(Admission("team", ()))


def read(kind, body, namespace="ns", **metadata):
    body["metadata"] |= {"namespace": namespace, "uid": body["metadata"]["name"], **metadata}
    return reader(kind)(json.dumps(body).encode())


def workload_after(name, *applied, namespace="ns", order=0, queue="team", **spec):
    """A Workload after these actions. A wait reason stands for the action that stores it."""
    annotations = {"muster/submitted": f"1/{order}"}
    workload = read(
        Workload, manifests.workload(name, queue, **spec), namespace, annotations=annotations
    )
    for action in applied:
        action = actions.SetWaitReason(action) if isinstance(action, WaitReason) else action
        workload.status = workload_status.after(
            action,
            workload,
            WorkloadInfo(Gang("", "ns", "", "", ())),
            workload.spec.queue_name,
            NOW - 60,
        )
    return workload


def why(workload, *others, pods=(), all_namespaces=True, **fields):
    routes = [("ns", "team", "team"), ("other", "theirs", "team"), ("ns", "apart", "apart")]
    queues = [read(LocalQueue, manifests.local_queue(*names), ns) for ns, *names in routes]
    order = queue_orders([workload, *others], queues, all_namespaces=all_namespaces).get(
        workload.metadata.uid
    )
    job = read(Job, manifests.job("job", **fields))
    return explain(job, workload, pods, order, NOW)


def findings(*arguments, **options):
    return "\n".join(f"{each.topic}: {each.text}" for each in why(*arguments, **options).findings)


EVERY_REASON = [
    (QUOTA, "advice: ask for less, or choose a queue with room"),
    (reasons.nodes("2 pods"), "advice: smaller pods"),
    (reasons.held_by_foreign_pods(reasons.nodes("2 pods")), "unknown: not until those pods end"),
    (
        reasons.resource_quota("tight", ["2 cpu"], over_limit=False),
        "end other pods in namespace ns",
    ),
    (
        reasons.resource_quota("tight", ["2 cpu"], over_limit=True),
        "ask for less, or raise the quota of namespace ns",
    ),
    (reasons.unmade_claim("gpu"), "start: not until that changes"),
    (reasons.volume("data", "does not exist"), "start: not until that changes"),
    (reasons.reserved(), "advice: with a time limit, it may fit in the gap"),
    (reasons.min_run_time(QUOTA), "place: 1st in line"),
    (reasons.turn(Queue("team")), "nothing passes in this queue but a higher priority"),
    (
        reasons.checks([(Check("budget"), Answer("budget"))], NOW),
        "start: once its admission checks",
    ),
    (reasons.preempting(), "start: as soon as their pods are gone"),
    (reasons.no_node("the cluster has no nodes"), "start: not until that changes"),
    (
        reasons.queue_inactive(Queue("team"), InactiveReason("Stopped", "")),
        "start: not until that changes",
    ),
    (WaitReason(WaitCode.GATED, "waiting for a gate"), "start: not until that changes"),
    (reasons.no_local_queue("ns", "taem", ["team"], kind_of), "start: never, as things are"),
    (reasons.wrong_namespace("team", "ns"), "start: never, as things are"),
    (reasons.uncovered(Queue("team"), "tpu"), "start: never, as things are"),
    (reasons.no_flavor(Queue("team"), []), "start: never, as things are"),
    (reasons.namespace_deleted(), "start: never, as things are"),
    (reasons.quarantined(), "start: not until that changes"),
    (reasons.dry_run(), "start: not until that changes"),
    (reasons.refused("start it", "no"), "start: not until that changes"),
    (reasons.incomplete(3, 4), "start: not until that changes"),
    (sweep_texts.array_limit("sweep", 6), "start: not until that changes"),
    (WaitReason(WaitCode.DEPENDENCY, "waiting for a to end"), "start: not until that changes"),
]


@pytest.mark.parametrize(("reason", "words"), EVERY_REASON)
def test_the_stored_reason_is_told_with_what_follows_from_it(reason, words):
    workload = workload_after("job", reason)
    assert (why(workload).job.wait, why(workload).job.reason) == (reason.code.value, reason.text)
    assert words in findings(workload)


def test_no_reason_goes_untested():
    below = {WaitCode.HELD, WaitCode.NEW_NODES}
    # An orphan has no job left to ask about.
    assert {reason.code for reason, _ in EVERY_REASON} == {*WaitCode} - below - {WaitCode.ORPHANED}


def test_a_job_that_waits_for_new_nodes_until_it_has_them():
    waiting = actions.Admit(replace(ADMIT.admission, awaits_nodes=True))
    view = why(workload_after("job", waiting)).job
    assert (view.state.value, view.wait) == ("Starting", "NewNodes")
    assert view.reason == "waiting for an autoscaler to add nodes for its pods"
    assert why(workload_after("job", waiting, ADMIT)).job.wait is None


def test_a_held_job():
    held = workload_after("job", reasons.held(None), active=False)
    assert findings(held) == "start: not while it is on hold"


def test_a_job_that_backs_off():
    evict = actions.Evict(Eviction(EvictionReason.NOT_READY))
    release = actions.Release(0, 1, NOW + 90)
    assert findings(workload_after("job", ADMIT, evict, release)).splitlines() == [
        "start: it goes back in line in 1m30s (2030-03-17 17:48 UTC)",
        "eviction: stopped once, 1m ago (2030-03-17 17:45 UTC). Evicted because its pods did not"
        " become ready in time",
    ]


def test_a_preempted_job_names_its_preemptor_even_once_it_runs_again():
    evict = actions.Evict(Eviction(EvictionReason.PRIORITY, Gang("1", "ns", "urgent", "", ())))
    twice = (ADMIT, evict, actions.Release(0)) * 2
    text = findings(workload_after("job", *twice, ADMIT, maximumExecutionTimeSeconds=3660))
    assert "end: by its time limit or estimate, in 1h (" in text
    assert "stopped twice, the last time. Preempted to accommodate ns/urgent" in text


def test_its_place_is_behind_those_of_its_cluster_queue_that_could_start():
    others = [
        workload_after("urgent", QUOTA, order=9, priority=1),
        workload_after("older", QUOTA, order=1, namespace="other", queue="theirs"),
        workload_after("newer", QUOTA, order=6),
        workload_after("elsewhere", QUOTA, queue="apart"),
        workload_after("hopeless", reasons.uncovered(Queue("team"), "tpu")),
        workload_after("held", QUOTA, active=False),
        workload_after("running", ADMIT),
        workload_after("done", ADMIT, actions.Finish(Outcome.SUCCEEDED)),
    ]
    workload = workload_after("job", QUOTA, order=5)
    assert why(workload, *others).position == 3
    assert findings(workload, *others).splitlines()[:2] == [
        "place: 3rd in line, behind urgent and other/older",
        "start: unknown: there is no time limit on running, urgent and other/older",
    ]
    assert "you may not see the jobs of other namespaces" in findings(
        workload, all_namespaces=False
    )


def test_a_strict_queue_names_the_job_in_the_way():
    text = findings(
        workload_after("job", reasons.turn(Queue("team")), order=1), workload_after("head", QUOTA)
    )
    assert f"place: head is in the way: {QUOTA.text}" in text


def test_a_strict_queue_names_a_head_that_can_never_start():
    reason = reasons.uncovered(Queue("team"), "tpu")
    head = workload_after("head", reason)
    behind = workload_after("job", reasons.turn(Queue("team")), order=1)
    assert findings(behind, head).splitlines()[:3] == [
        "place: 2nd in line, behind head",
        f"place: head is in the way: {reason.text}",
        "start: not while it is behind head",
    ]
    assert findings(head, behind) == "start: never, as things are"


def test_a_reservation_names_its_domain():
    estimate = StartEstimate(NOW + 7800, reserved=True, domains="rack r3")
    large = workload_after("large", QUOTA, actions.SetExpectedStart(estimate))
    assert "reservation: room in rack r3 is kept for it" in findings(large)
    assert "room in rack r3 is kept for large" in findings(workload_after("job", QUOTA), large)


def test_a_reservation_is_told_to_its_holder_and_to_those_that_it_holds_back():
    large = workload_after(
        "large", QUOTA, actions.SetExpectedStart(StartEstimate(NOW + 7800, reserved=True))
    )
    assert "reservation: room is kept for it" in findings(large)
    assert "start: in 2h10m (2030-03-17 19:56 UTC), if all jobs run as long as" in findings(large)
    text = findings(
        workload_after("job", reasons.reserved(), maximumExecutionTimeSeconds=86400), large
    )
    assert "room is kept for large, which is expected to start in 2h10m" in text
    assert "advice: with less than 1d, it may fit in the gap" in text


def test_a_start_that_is_a_lower_bound_says_so():
    estimate = actions.SetExpectedStart(StartEstimate(NOW + 7800, is_lower_bound=True))
    workload = workload_after("job", QUOTA, estimate)
    assert "19:56 UTC) at the earliest, as muster counts only 5,000" in findings(workload)
    assert why(workload).job.start_is_lower_bound


@pytest.mark.parametrize(
    ("ahead", "words"), [(99, "has an end that muster knows of"), (100, "plans for the first 100")]
)
def test_why_there_is_no_expected_start(ahead, words):
    others = [workload_after(f"n{n}", maximumExecutionTimeSeconds=1) for n in range(ahead)]
    assert words in findings(workload_after("job", QUOTA, order=1), *others)


def test_restarts_of_a_plain_jobs_pod():
    state = {"name": "main", "restartCount": 2, "lastState": {"terminated": {"exitCode": 3}}}
    state["state"] = {"running": {}}
    spec, pod_status = {"nodeName": "n1"}, {"phase": "Running", "containerStatuses": [state]}
    pod = read(Pod, manifests.manifest("v1", "Pod", "p", spec=spec, status=pod_status))
    text = findings(workload_after("job", ADMIT), pods=[pod], suspend=False)
    assert text == "history: pod p exited with code 3, on n1; restarted twice"


def test_restarts_of_a_training_job_and_their_causes():
    history = (
        Incident(
            NOW - 600, "t-0", "n1", FaultKind.MACHINE, "its node was lost", "restarted the gang"
        ),
        Incident(
            NOW - 60, "t-1", "n2", FaultKind.PROGRAM, "it ran out of memory", "replaced the pod"
        ),
    )
    job = training.read(training.pytorch_job())
    job.status.muster = store_state(JobState(retries=1, disruptions=2, history=history))
    assert [
        each.text for each in explain(job, workload_after("train", ADMIT), (), None, NOW).findings
    ] == [
        "restarted once for failures of its own and twice for faults of machines",
        "10m ago, t-0 on n1: its node was lost; restarted the gang",
        "1m ago, t-1 on n2: it ran out of memory; replaced the pod",
    ]


def test_a_checkpoint_that_cannot_be_read():
    text = findings(workload_after("job", ADMIT), annotations={"muster/last-checkpoint": "noon"})
    assert "the annotation muster/last-checkpoint is 'noon'; write a time such as" in text


def test_phrases():
    assert [phrases.span(n) for n in (-1, 59.6, 3601, 90061)] == ["0s", "1m", "1h", "1d1h"]
    assert [phrases.ordinal(n) for n in (1, 12, 22, 113)] == ["1st", "12th", "22nd", "113th"]
    assert [phrases.some(names) for names in ("a", "abcde")] == ["a", "a, b, c and 2 more"]
