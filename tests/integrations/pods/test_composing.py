"""Which pods make up a job, how large it is, and when it has ended."""

import itertools
import math

import msgspec
import pytest

from muster.api.errors import BadField
from muster.api.k8s.meta import reader
from muster.api.k8s.pod import Pod
from muster.api.kueue.workload import Workload
from muster.api.podspec.defaults import PodDefaults
from muster.core.model.causes import Cause
from muster.core.workload.info import Outcome
from muster.integrations.composed.compose import compose_all
from muster.integrations.composed.finalizers import AWAIT_REPLACEMENT, release_times
from muster.integrations.registry import COMPOSITIONS
from muster.integrations.workload import builder, failures
from tests.support import pods
from tests.support.manifests import KUEUE

_UIDS = (f"uid-{n}" for n in itertools.count())
DELETED_AT = 60


def stored(manifest, phase="Gated", *, job=None, namespace="lab", deleted=False, disrupted=False):
    """As the webhook leaves it, or once `job` has let it through."""
    meta = manifest["metadata"]
    meta |= {"namespace": namespace, "uid": next(_UIDS), "resourceVersion": "1"}
    meta["labels"][f"{KUEUE}/managed"] = "true"
    if deleted:
        meta["deletionTimestamp"] = "1970-01-01T00:01:00Z"
    if phase == "Gated":
        manifest["spec"]["schedulingGates"] = [{"name": f"{KUEUE}/admission"}]
    else:
        conditions = [{"type": "DisruptionTarget", "status": "True"}] * disrupted
        manifest["status"] = {"phase": phase, "conditions": conditions}
        meta["labels"] |= {"muster/job-uid": job.metadata.uid} if job else {}
    return reader(Pod)(msgspec.json.encode(manifest))


def workload_of(job, owners, *, admitted=True, finished=False):
    body = msgspec.json.decode(msgspec.json.encode(builder.create(job, PodDefaults())))
    body["metadata"]["ownerReferences"] = [pod.reference() for pod in owners]
    body["status"] = {"admission": {"clusterQueue": "team"}} if admitted else {}
    if finished:
        body["status"]["conditions"] = [
            {"type": "Finished", "status": "True", "reason": "Succeeded"}
        ]
    return reader(Workload)(msgspec.json.encode(body))


def only_job(members, *workloads):
    (job,) = compose_all(COMPOSITIONS, members, workloads).jobs
    return job


def admitted_group(total, *states, marks=None):
    """Each state is a phase, or a phase and more about the pod."""
    job = only_job([stored(each) for each in pods.pod_group("g", total, marks=marks)])
    states = [(each, {}) if isinstance(each, str) else each for each in states]
    members = [
        stored(pods.member("g", n, total, marks=marks), phase, job=job, **more)
        for n, (phase, more) in enumerate(states)
    ]
    return only_job(members, workload_of(job, members))


GONE, TAKEN = {"deleted": True}, {"deleted": True, "disrupted": True}
LAST_TRY, SERVING = {"retriable-in-group": "false"}, {"pod-group-serving": "true"}


@pytest.mark.parametrize(
    ("states", "marks", "needs", "lacks", "outcome", "excess"),
    [
        (["Running", "Running"], None, 2, False, None, []),
        (["Succeeded", "Running"], None, 1, False, None, []),
        (["Succeeded", "Failed"], None, 1, True, None, []),
        (["Succeeded", "Failed", "Gated"], None, 1, False, None, []),
        (["Gated", "Running", "Running"], None, 2, False, None, ["g-0"]),
        (["Running", ("Running", GONE), "Gated", "Gated"], None, 2, False, None, ["g-3"]),
        (["Succeeded", "Failed", "Succeeded"], None, 0, False, Outcome.SUCCEEDED, []),
        (["Succeeded", "Succeeded", "Gated"], None, 0, False, Outcome.SUCCEEDED, []),
        (["Succeeded", ("Succeeded", TAKEN)], None, 1, True, None, []),
        (["Failed", "Running"], LAST_TRY, 2, True, None, []),
        (["Failed", "Succeeded"], LAST_TRY, 1, True, Outcome.FAILED, []),
        (["Succeeded", "Succeeded"], SERVING, 2, True, None, []),
    ],
)
def test_an_admitted_group_of_two(states, marks, needs, lacks, outcome, excess):
    job = admitted_group(2, *states, marks=marks)
    info = job.progress()
    assert (sum(info.needs.values()), info.lacks_pods, info.outcome) == (needs, lacks, outcome)
    assert [pod.metadata.name for pod in job.excess_pods()] == excess
    assert [each.count for each in job.pod_sets()] == [2]


@pytest.mark.parametrize(
    ("states", "released"),
    [
        (["Running", ("Succeeded", GONE)], [math.inf, math.inf]),
        (["Running", "Failed"], [math.inf, math.inf]),
        (["Running", ("Failed", GONE)], [math.inf, DELETED_AT + AWAIT_REPLACEMENT]),
        (["Running", ("Failed", GONE), "Gated"], [math.inf, 0, math.inf]),
        (["Failed", "Failed", "Gated"], [0, math.inf, math.inf]),
    ],
)
def test_a_pod_is_kept_only_while_it_is_the_record_of_a_place(states, released):
    times = {pod.metadata.name: at for at, pod in release_times(admitted_group(2, *states))}
    assert [times[name] for name in sorted(times)] == released


def test_a_group_is_cancelled_by_deleting_its_pods_and_not_by_losing_them():
    assert admitted_group(2, ("Running", GONE), ("Failed", GONE)).metadata.deleting
    assert admitted_group(2, ("Failed", GONE), ("Failed", TAKEN)).metadata.deleting
    assert not admitted_group(2, ("Succeeded", GONE), ("Failed", TAKEN)).metadata.deleting
    assert not admitted_group(2, ("Running", TAKEN), ("Failed", TAKEN)).metadata.deleting


def test_pods_are_sorted_into_roles_by_what_they_are_and_not_by_what_they_say():
    same = {"marks": {"role-hash": "small"}}
    members = [stored(pods.member("g", n, 4, cpu=cpu, **same)) for n, cpu in enumerate((1, 8, 1))]
    job = only_job(members)
    assert [each.count for each in job.pod_sets()] == [3, 1]
    assert job.wait_reason().text.startswith("3 of 4 pods exist")
    assert job.ignored_fields() == []


def test_a_replacement_of_another_shape_takes_the_vacant_place():
    job = admitted_group(2, "Running", "Failed")
    larger = stored(pods.member("g", 2, 2, cpu=8))
    assert [each.count for each in only_job([*job.pods, larger], job.workload).pod_sets()] == [1, 1]


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (pods.member("g", 1, 3), "pod g-1 has kueue.x-k8s.io/pod-group-total-count 3"),
        (pods.member("g", 1, 1, queue="other"), "pod g-1 has kueue.x-k8s.io/queue-name 'other'"),
        (pods.member("g", 1, "many"), "write a whole number above 0"),
        (pods.pod("g-1", labels={pods.GROUP: "g"}), "needs the annotation"),
    ],
)
def test_a_group_whose_pods_disagree_is_invalid_and_loses_none(other, words):
    job = only_job([stored(pods.member("g", 0, 1)), stored(other)])
    with pytest.raises(BadField, match=words):
        job.pod_sets()
    assert job.excess_pods() == []


def test_a_total_beyond_the_limit_is_refused():
    job = only_job([stored(pods.member("g", 0, 2**31 - 1))])
    invalid = builder.desired(job, PodDefaults()).metadata.annotations["muster/invalid"]
    assert "pods at once" in invalid


def test_a_group_keeps_its_uid_through_replacements_and_passes_it_to_no_successor():
    job = admitted_group(1, "Failed")
    replacement = stored(pods.member("g", 1, 1))
    assert only_job([*job.pods, replacement], job.workload).metadata.uid == job.metadata.uid
    assert only_job([replacement], job.workload).metadata.uid != job.metadata.uid

    finished = workload_of(job, job.pods, finished=True)
    assert only_job(job.pods, finished).progress().outcome is Outcome.SUCCEEDED
    (successor,), (old, new) = compose_all(COMPOSITIONS, [*job.pods, replacement], [finished])
    assert old.job_uid == job.metadata.uid != new.job_uid == successor.metadata.uid


def test_no_label_claims_the_uid_of_another_namespaces_job():
    theirs = admitted_group(1, "Running")
    forged = stored(pods.member("g", 1, 1), "Running", job=theirs, namespace="other")
    assert only_job([*theirs.pods, forged], theirs.workload).pods == theirs.pods


def test_a_pod_is_its_own_job_whoever_owns_it():
    manifest = pods.pod("step")
    owner = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "name": "w", "uid": "w"}
    manifest["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    (job,), (pod,) = compose_all(COMPOSITIONS, [stored(manifest)], [])
    assert job.metadata.uid == pod.job_uid == pod.metadata.uid


def test_a_pod_that_a_queued_pod_owns_is_no_part_of_its_job():
    driver, executor = stored(pods.pod("driver")), pods.pod("executor")
    owner = msgspec.to_builtins(driver.reference()) | {"controller": True}
    executor["metadata"] |= {"labels": {}, "ownerReferences": [owner]}
    assert reader(Pod)(msgspec.json.encode(executor)).job_uid is None


@pytest.mark.parametrize(("how", "cause"), [(GONE, None), (TAKEN, Cause.LOST_NODE)])
def test_a_pod_that_its_owner_deletes_is_no_failure(how, cause):
    job = admitted_group(2, ("Running", how), "Running")
    job.pods[0].spec.node_name = "node"
    found = failures.failure(job, job.pods[0], 1)
    assert (found and found.cause) is cause


def test_the_reason_of_a_group_mentions_the_pods_that_it_has_lost():
    job = admitted_group(2, "Succeeded", ("Failed", TAKEN))
    evicted = only_job(job.pods, workload_of(job, job.pods, admitted=False))
    assert evicted.wait_reason().text.startswith("1 of 2 pods exist, not counting 1 that failed")
