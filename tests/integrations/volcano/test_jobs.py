"""A Volcano Job's spec as rules and pods, and its job state as Volcano's status."""

import json
import math

import pytest

from muster.api.errors import BadField
from muster.core.lifecycle import desired_pods
from muster.core.lifecycle.policy import Action
from muster.core.lifecycle.state import Ending, JobState, Phase, PodPhase, ReplicaId, UserCommand
from tests.core.lifecycle.harness import EVICTED, JobHarness, worker
from tests.integrations.volcano.vcjobs import dependents, pod, read
from tests.support.volcano import on, task

HALVES = {"totalPartitions": 2, "partitionSize": 2}


def after(*names, iteration="all"):
    return {"dependsOn": {"name": names, "iteration": iteration}}


def played(job):
    play = JobHarness(job.policy())
    play.run()
    return play


def shown(job, play):
    return job.render(play.sync(), play.now)


def complete(play):
    for rank in (0, 2, 3, 1):
        play.sync()
        play.exit(worker(rank))


# What raises each event on worker 1.
CAUSES = {
    "PodFailed": lambda play: play.exit(worker(1), 1),
    "PodEvicted": lambda play: play.exit(worker(1), 137, EVICTED),
    "PodPending": lambda play: play.set(worker(1), phase=PodPhase.PENDING),
    "TaskFailed": lambda play: play.set(worker(1), crashes=3),
    "TaskCompleted": complete,
    "Unknown": lambda play: play.set(worker(1), phase=PodPhase.PENDING, unschedulable=True),
    "*": lambda play: play.exit(worker(1), 1),
    42: lambda play: play.exit(worker(1), 42),
}


@pytest.mark.parametrize("owner", ["job", "task"])
@pytest.mark.parametrize("event", CAUSES)
@pytest.mark.parametrize(
    ("action", "outcome"),
    [
        ("RestartPod", 1),
        ("RestartPartition", 2),
        ("RestartTask", 4),
        ("RestartJob", 5),
        ("CompleteJob", "Completed"),
        ("TerminateJob", "Terminated"),
        ("AbortJob", "Aborted"),
    ],
)
def test_every_event_takes_every_action(owner, event, action, outcome):
    timeout = {"timeout": "1m"} if event == "PodPending" else {}
    policies = {owner: [on(event, action, **timeout)]}
    workers = task(replicas=4, partitionPolicy=HALVES, policies=policies.get("task", []))
    job = read(task("ps"), workers, policies=policies.get("job", []))
    play = played(job)

    CAUSES[event](play)
    play.sync()
    play.wait(60)

    if isinstance(outcome, int):
        assert len(play.run()) == outcome
        outcome = "Running"
    play.delete_pods()
    assert shown(job, play).state.phase == outcome


def test_a_timeout_postpones_the_action_and_another_code_raises_none():
    job = read(task(replicas=3), policies=[on(42, "TerminateJob", timeout="1m30s")])
    play = played(job)
    play.exit(worker(0), 41)
    assert not play.sync().timers
    play.exit(worker(1), 42)
    play.sync()
    assert play.wait(89).ending is None
    assert play.wait(1).ending is Ending.TERMINATED


@pytest.mark.parametrize(
    ("workers", "spec", "codes", "phase"),
    [
        ({}, {}, (0, 0, 0), "Completed"),
        ({}, {}, (0, 0, 1), "Failed"),
        ({}, {}, (0, 1), "Running"),
        ({}, {"minAvailable": 2}, (1, 0, 0), "Completed"),
        ({"minAvailable": 1}, {}, (0, 1, 0), "Completed"),
        ({"minAvailable": 1}, {}, (1, 0, 0), "Failed"),
        ({}, {"minSuccess": 2}, (0, 0), "Completed"),
        ({}, {"minSuccess": 2, "minAvailable": 1}, (0, 1, 1), "Failed"),
    ],
)
def test_how_a_job_without_policies_ends(workers, spec, codes, phase):
    job = read(task("ps"), task(replicas=2, **workers), **spec)
    play = played(job)
    for replica, code in zip((ReplicaId("ps", 0), worker(0), worker(1)), codes, strict=False):
        play.exit(replica, code)
    play.delete_pods()
    status = shown(job, play)
    assert status.state.phase == phase
    assert (status.succeeded, status.failed) == (codes.count(0), codes.count(1))


@pytest.mark.parametrize(("max_retry", "runs"), [(0, 3), (1, 1), (5, 5)])
def test_max_retry_counts_runs(max_retry, runs):
    job = read(maxRetry=max_retry, policies=[on("PodFailed", "RestartJob")])
    play, count = JobHarness(job.policy()), 0
    while play.run():
        play.exit(worker(0), 1)
        count += 1
    status = shown(job, play)
    assert (count, status.retry_count, status.state.phase) == (runs, runs, "Failed")


def test_a_job_scaled_to_zero_neither_ends_nor_runs_out_its_time_to_be_ready():
    play = played(read(task(replicas=0)))
    assert play.state.ending is None
    assert desired_pods.is_ready(play.state, play.policy)


def test_resuming_costs_no_retry():
    job = read()
    play = played(job)
    play.sync(UserCommand("1", Action.ABORT))
    assert shown(job, play).state.phase == "Aborting"
    play.delete_pods()
    play.sync(UserCommand("2", Action.RESUME))
    play.start()
    play.run()
    assert (shown(job, play).state.phase, shown(job, play).retry_count) == ("Running", 0)


@pytest.mark.parametrize(
    ("tasks", "spec", "minimums"),
    [
        ([task("a", 2), task("b", 3)], {}, [2, 3]),
        ([task("a", 2, minAvailable=0), task("b", 3, minAvailable=1)], {}, [0, 1]),
        ([task("a", 2), task("b", 3)], {"minAvailable": 3}, [2, 1]),
        ([task("worker", 9), task("master")], {"minAvailable": 3}, [2, 1]),
        ([task("a", **after("b")), task("b", 2)], {"minAvailable": 2}, [0, 2]),
        ([task("a", 2, minAvailable=1), task("b", 3, minAvailable=1)], {"minAvailable": 4}, [2, 2]),
        ([task("a", dependsOn={"name": ["b"]}), task("b")], {"minAvailable": 1}, [0, 1]),
        ([task("a", 2, minAvailable=0)], {}, [1]),
        ([task("a", 4, partitionPolicy=HALVES | {"minPartitions": 1})], {}, [2]),
        ([task("a", 5)], {"status": {"firstReplicas": {"a": 2}}}, [2]),
    ],
)
def test_the_smallest_gang(tasks, spec, minimums):
    assert [role.minimum for role in read(*tasks, **spec).policy().roles] == minimums


@pytest.mark.parametrize(("iteration", "made"), [("any", [ReplicaId("c", 0)]), ("all", [])])
def test_depends_on(iteration, made):
    last = task("c", **after("a", "b", iteration=iteration))
    play = JobHarness(read(task("a"), task("b"), last).policy())
    assert play.create_pods() == [ReplicaId("a", 0), ReplicaId("b", 0)]
    play.exit(ReplicaId("a", 0))
    assert play.create_pods() == made


@pytest.mark.parametrize(
    ("others", "spec", "ending"),
    [
        ([task("c", **after("a"))], {}, Ending.FAILED),
        ([task("b"), task("c", **after("a", "b"))], {}, Ending.FAILED),
        ([task("b"), task("c", **after("a", "b", iteration="any"))], {}, None),
        ([task("b"), task("c", minAvailable=0, **after("a"))], {}, None),
        ([task("b", **after("a")), task("c", **after("b"))], {"minAvailable": 1}, Ending.FAILED),
        ([task("c", **after("a"))], {"policies": [on("PodFailed", "RestartPod")]}, None),
        ([task("c", **after("a"))], {"policies": [on(1, "RestartJob", timeout="1m")]}, None),
    ],
)
def test_nobody_waits_for_a_task_that_has_failed_for_good(others, spec, ending):
    play = JobHarness(read(task("a"), *others, **spec).policy())
    play.create_pods()
    play.exit(ReplicaId("a", 0), 1)
    assert play.sync().ending is ending


def test_a_pods_labels_annotations_and_defaults():
    job = read(task("", 2, pod={"hostNetwork": True}), queue="research", priorityClassName="high")
    made = pod(job, "default0", 1, JobState(attempt=3, retries=1))
    both = {"job-name": "j", "queue-name": "research", "task-spec": "default0", "task-index": "1"}
    notes = {"job-version": "2", "job-retry-count": "1", "template-uid": "j-default0"}

    def prefixed(entries):
        return {f"volcano.sh/{key}": value for key, value in entries.items()}

    assert job.pod_name(ReplicaId("default0", 1)) == "j-default0-1"
    assert made["metadata"] == {
        "labels": prefixed(both | {"job-namespace": "team"}),
        "annotations": prefixed(both | notes) | {"scheduling.k8s.io/group-name": "j-1234"},
    }
    assert made["spec"]["dnsPolicy"] == "ClusterFirstWithHostNet"
    assert made["spec"]["priorityClassName"] == "high"


def test_volumes_are_mounted_and_only_new_claims_are_made():
    wanted = {"accessModes": ["ReadWriteMany"]}
    old, new = {"volumeClaimName": "data"}, {"volumeClaim": wanted}
    job = read(volumes=[old | {"mountPath": "/in"}, new | {"mountPath": "/out"}])
    (claim,), spec = dependents(job).values(), pod(job, "worker")["spec"]
    claims = {v["name"]: v["persistentVolumeClaim"]["claimName"] for v in spec["volumes"]}
    mounted = {m["mountPath"]: claims[m["name"]] for m in spec["containers"][0]["volumeMounts"]}

    assert mounted == {"/in": "data", "/out": claim["metadata"]["name"]}
    assert (claim["metadata"]["name"][:-12], claim["spec"]) == ("j-pvc-", wanted)


@pytest.mark.parametrize(
    ("ending", "expires"),
    [(Ending.COMPLETED, 70), (Ending.FAILED, 70), (Ending.TERMINATED, 70), (Ending.ABORTED, None)],
)
def test_the_ttl_spares_a_job_that_can_be_resumed(ending, expires):
    state = JobState(Phase.ENDED, ending, ended_at=10)
    rules = read(ttlSecondsAfterFinished=60).policy()
    assert desired_pods.expires_at(state, rules) == (expires or math.inf)


def test_a_null_in_a_template_is_a_field_left_out():
    main = {"name": "main", "image": "null", "resources": None, "env": None}
    job = read(task(pod={"containers": [main], "tolerations": None}))
    spec = pod(job, "worker")["spec"]
    assert spec["containers"] == [{"name": "main", "image": "null"}]
    assert "tolerations" not in spec


def test_hints_to_volcanos_scheduler_are_obeyed_or_named():
    refusal = {"volcano.sh/preemptable": "false"}
    job = read(annotations=refusal | {"sla-waiting-time": "1h", "volcano.sh/cooldown-time": "1m"})
    assert not job.preemptable()
    assert job.fields_without_effect() == ["sla-waiting-time", "volcano.sh/cooldown-time"]

    master = task("master")
    master["template"]["metadata"] = {"labels": refusal}
    assert not read(task(), master).preemptable()
    assert read(annotations={"volcano.sh/preemptable": "true"}).preemptable()

    guest = read(annotations=refusal, labels={"kueue.x-k8s.io/queue-name": "team"})
    assert guest.preemptable()
    assert guest.fields_without_effect() == ["volcano.sh/preemptable in a Kueue queue"]


def test_policies_and_flags_without_effect_are_named():
    policies = [on("PodFailed", "ResumeJob"), on("JobUpdated", "AbortJob")]
    own = task(policies=[on("PodPending", "AbortJob")])
    assert read(own, policies=policies, plugins={"env": ["--x"]}).fields_without_effect() == [
        "spec.policies[0] (ResumeJob)",
        "spec.policies[1] (JobUpdated)",
        "spec.tasks[0].policies[0] (PodPending with no timeout)",
        "spec.plugins.env[0]",
    ]


@pytest.mark.parametrize(
    ("job", "complaint"),
    [
        (read(task(""), task("default0")), "task default0: two tasks have this name"),
        (read(task(dependsOn={"name": ["x"]})), "names 'x', which is no task; choose from worker"),
        (read(task(dependsOn={"name": ["worker"]})), r"circle \(worker -> worker\)"),
        (read(task(minAvailable=2)), "task worker: minAvailable is above its 1 replicas"),
        (read(minAvailable=2), "spec.minAvailable is above its 1 replicas"),
        (read(task(replicas=10_001)), "a gang may have 10000"),
        (read(task(replicas=11), name="j" * 54), "worker-10 is over 63 characters"),
        (read(name="v1.2", plugins={"svc": []}), "choose one without dots"),
        (read(task(pod={"containers": []})), "no containers"),
        (read(task(pod={"hostname": "A_b"})), "template.spec.hostname is 'A_b'"),
        (read(policies=[on("*", "AbortJob", timeout="soon")]), r"spec.policies\[0\].timeout"),
        (read(policies=[on("*", "AbortJob", timeout="99999999h")]), "timeout is over 300 years"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_makes_a_job_fail_at_once(job, complaint):
    with pytest.raises(BadField, match=complaint):
        job.policy()


def test_the_largest_gang_starts_and_its_status_stays_small():
    job = read(task(replicas=10_000))
    play = played(job)
    assert shown(job, play).running == 10_000
    assert len(json.dumps(job.with_state(play.state, play.now).body, default=str)) < 2000


def test_duplicates_in_lists_too_long_for_the_api_server_to_compare_fail_the_job():
    tasks = [task(f"t{n}") for n in range(100)]
    with pytest.raises(BadField, match="task t7: two tasks have this name"):
        read(*tasks, task("t7")).policy()
    volumes = [{"mountPath": f"/{n % 99}", "volumeClaimName": "c"} for n in range(100)]
    with pytest.raises(BadField, match="the same mountPath"):
        read(volumes=volumes).policy()
