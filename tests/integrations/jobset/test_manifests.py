"""From a JobSet's manifest to its pods, its warnings, or the reason for which it cannot run."""

import pytest

from muster.api.errors import BadField
from muster.core.lifecycle.state import JobState, PartitionId, PartitionState, ReplicaId
from muster.core.workload.observed import DuePods
from muster.integrations.jobset.queued import QueuedJobSet
from tests.support import manifests
from tests.support.jobsets import EXCLUSIVE, PREFIX, jobset, read, replicated

INDEX = "batch.kubernetes.io/job-completion-index"
CLAIM = [{"templates": [{"metadata": {"name": "data"}}]}]


def rules(**rule):
    return {"rules": [{"action": "FailJobSet", **rule}]}


def test_a_pod_has_what_jobset_and_the_job_controller_would_give_it():
    grouped = {"groupName": "gpus"}
    jobs = replicated("a", 2), replicated("b", 3) | grouped, replicated("c", 2, 3) | grouped
    coordinator = {"replicatedJob": "c", "podIndex": 1}
    job = read(jobset("set", *jobs, coordinator=coordinator, network={"subdomain": "net"}))
    state = JobState(restarts=2, partitions={PartitionId("c", 1): PartitionState(restarts=4)})

    pod = job.pod_builder(state)(ReplicaId("c", 5))

    labels, annotations = pod["metadata"]["labels"], pod["metadata"]["annotations"]
    assert {key.removeprefix(PREFIX): value for key, value in annotations.items()} == {
        "jobset-name": "set",
        "jobset-uid": "1234",
        "replicatedjob-name": "c",
        "replicatedjob-replicas": "2",
        "global-replicas": "7",
        "group-name": "gpus",
        "group-replicas": "5",
        "job-index": "1",
        "job-global-index": "6",
        "job-group-index": "4",
        "job-key": "291d55d1706985e95dbd5a3db666cacf02f6dee5",  # the SHA-1 of lab/set-c-1
        "restart-attempt": "2",
        "job-restart-attempt": "4",
        "coordinator": "set-c-0-1.net",
        INDEX: "2",
    }
    assert annotations.items() < labels.items()
    assert labels["job-name"] == labels["batch.kubernetes.io/job-name"] == "set-c-1"
    assert (pod["spec"]["hostname"], pod["spec"]["subdomain"]) == ("set-c-1-2", "net")
    assert pod["spec"]["containers"][0]["env"] == [{"name": "JOB_COMPLETION_INDEX", "value": "2"}]


def test_a_bare_job_is_one_indexed_pod_that_restarts_in_place_and_others_have_no_index():
    bare = {"spec": {"template": {"spec": {"containers": [manifests.container({})]}}}}
    jobs = {"name": "bare", "template": bare}, replicated(completionMode="NonIndexed")
    build = read(jobset("set", *jobs, network={"enableDNSHostnames": False})).pod_builder(
        JobState()
    )
    first, second = (build(ReplicaId(role, 0)) for role in ("bare", "work"))
    assert (first["spec"]["restartPolicy"], first["spec"]["hostname"]) == (
        "OnFailure",
        "set-bare-0-0",
    )
    assert not {"hostname", "subdomain", INDEX} & {*second["spec"], *second["metadata"]["labels"]}


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (jobset("set", replicated(), replicated()), "listed twice"),
        (jobset("set", replicated(after={"work": "Ready"})), "listed before it"),
        (jobset("set", replicated(replicas=0)), "no Job to succeed"),
        (jobset("set", replicated(pods=0)), "0 for parallelism"),
        (jobset("set", replicated(completions=None)), "add completions"),
        (jobset("set", replicated(replicas=5000)), "the limit is 4096"),
        (jobset("set", replicated(completions=2**31 - 1)), "the limit is 10000"),
        (
            jobset("set", replicated(podFailurePolicy={"rules": [{"action": "Count"}] * 21})),
            "21 rules, and the limit is 20",
        ),
        (jobset("set", replicated(template={"spec": {}})), "no container"),
        (
            jobset("set", replicated(template=manifests.template(volumes=[{"name": 1}]))),
            "malformed",
        ),
        (jobset("set", replicated(template=manifests.template(restartPolicy="Always"))), "Always"),
        (
            jobset("set", replicated(podFailurePolicy={"rules": [{"action": "FailIndex"}]})),
            "FailIndex",
        ),
        (jobset("set", replicated(completions=2), annotations={EXCLUSIVE: "rack"}), EXCLUSIVE),
        (jobset("s" * 55), "at most 63"),
        (jobset(network={"subdomain": "a.b"}), "network.subdomain"),
        (jobset(successPolicy={"targetReplicatedJobs": ["nobody"]}), "has nobody"),
        (jobset(failurePolicy=rules(targetReplicatedJobs=["nobody"])), "has nobody"),
        (jobset(failurePolicy=rules(name="a b")), "name is a b"),
        (jobset(failurePolicy=rules(onJobFailureMessagePatterns=["a"])), "MessagePatterns"),
        (jobset(coordinator={"replicatedJob": "work", "podIndex": 1}), "none of its pods"),
        (jobset(volumeClaimPolicies=CLAIM), "no container mounts 'data'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_run_is_refused_by_name(manifest, words):
    job = read(manifest)
    with pytest.raises(BadField, match=words):
        job.pod_sets()
    assert job.render(JobState(), 0).restarts == 0


def test_what_has_no_effect_is_named():
    rule = {"action": "Ignore", "onPodConditions": [{"type": "ConfigIssue"}]}
    job = replicated(backoffLimitPerIndex=1, podFailurePolicy={"rules": [rule]})
    written = read(jobset("set", job, annotations={EXCLUSIVE: "rack"}))
    assert "keeps out only this namespace's" in written.doubts()[0]
    assert written.ignored_fields() == [
        "spec.replicatedJobs[0].template.spec.backoffLimitPerIndex",
        "onPodConditions ConfigIssue in work",
    ]
    assert read(jobset(managedBy="example.org/other")).ignored_fields() == ["spec.managedBy"]


@pytest.mark.parametrize(
    ("fetch", "work", "needs", "due", "is_ready"),
    [
        ({}, {}, [1, 6], DuePods(1, 1), False),
        ({"ready": 1}, {}, [1, 6], DuePods(1, 1), True),
        ({"succeeded": 1}, {"ready": 1}, [0, 6], DuePods(6, 2), False),
        ({"succeeded": 1}, {"ready": 1, "succeeded": 1}, [0, 3], DuePods(3, 1), True),
    ],
)
def test_under_the_jobset_controller_a_later_step_is_charged_and_not_waited_for(
    fetch, work, needs, due, is_ready
):
    jobs = replicated("fetch"), replicated("work", 2, 3, after={"fetch": "Complete"}, completions=9)
    counts = [{"name": "fetch", **fetch}, {"name": "work", **work}]
    manifest = jobset("set", *jobs) | {"status": {"replicatedJobsStatus": counts}}
    progress = read(manifest, QueuedJobSet).progress()
    assert (list(progress.needs.values()), progress.due, progress.ready) == (needs, due, is_ready)


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (jobset("set", replicated(completions=2), annotations={EXCLUSIVE: "rack"}), EXCLUSIVE),
        (jobset("set", replicated(template=manifests.template(nodeName="n"))), "has nodeName"),
    ],
)
def test_under_the_jobset_controller_what_a_gate_cannot_place_is_refused(manifest, words):
    with pytest.raises(BadField, match=words):
        read(manifest, QueuedJobSet).pod_sets()
