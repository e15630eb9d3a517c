"""Which pods are claimed for others' PodGroups, and what their jobs and statuses say."""

import msgspec
import pytest

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.meta import Meta, Object, reader
from muster.api.k8s.pod import Pod
from muster.core import reasons
from muster.core.workload.info import Outcome
from muster.integrations.composed.compose import compose_all
from muster.integrations.integration import NamespaceQueues, NewPod
from muster.integrations.registry import COMPOSITIONS
from muster.integrations.scheduler_groups import coscheduling, status, volcano
from muster.integrations.volcano.pod_group import PodGroup
from tests.support.manifests import KUEUE, QUEUE
from tests.support.scheduler_groups import pod_group, volcano_pod

OWNED = [
    {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "r", "uid": "u", "controller": True}
]


def read(kind, body, **metadata):
    return reader(kind)(msgspec.json.encode(body | {"metadata": body["metadata"] | metadata}))


def member(number=0, phase="Pending", labels=None, **metadata):
    body = volcano_pod(f"p{number}", "g", annotations=volcano.VolcanoGroup.mark("g"))
    body["spec"]["nodeName"] = "" if phase == "Pending" else "node"
    labels = {f"{KUEUE}/managed": "true", **(labels or {})}
    return read(
        Pod, body | {"status": {"phase": phase}}, uid=f"u{number}", labels=labels, **metadata
    )


def job_of(pods, labels=None, **spec):
    group = read(PodGroup, pod_group("g", **spec), labels=labels or {})
    (job,) = compose_all(COMPOSITIONS, pods, [], [group]).jobs
    return job


@pytest.mark.parametrize(
    ("group", "of_owner", "mark"),
    [
        ("g", {volcano.MIN_MEMBER: "3"}, "volcano/g"),
        (None, {}, None),
        (None, {volcano.MIN_MEMBER: "1"}, None),
        (None, {volcano.MIN_MEMBER: "3"}, "volcano/podgroup-u"),
        (None, {volcano.MIN_MEMBER: "three"}, "volcano/podgroup-u"),  # where it is reported
    ],
)
def test_a_pod_for_volcano_is_claimed_unless_volcano_runs(group, of_owner, mark):
    pod = read(Pod, volcano_pod("p", group), ownerReferences=OWNED)
    new = NewPod(pod, [Object(metadata=Meta(annotations=of_owner))])

    assert volcano.claim(new).annotations.get(keys.POD_GROUP) == mark
    assert volcano.claim(new._replace(queues=NamespaceQueues(volcano_runs=True))) is None


@pytest.mark.parametrize(
    ("scheduler", "confined", "spec"),
    [
        ("default-scheduler", False, {}),
        (coscheduling.SCHEDULER, False, {"schedulerName": None}),
        ("other", True, {}),
        ("other", False, None),
    ],
)
def test_a_coscheduled_pod_loses_only_the_plugins_scheduler(scheduler, confined, spec):
    body = volcano_pod("p")
    body["spec"]["schedulerName"] = scheduler
    pod = read(Pod, body, labels={coscheduling.LABEL: "g"})
    claim = coscheduling.claim(NewPod(pod, queues=NamespaceQueues(volcano_queue="q" * confined)))

    assert (claim and claim.spec) == spec


@pytest.mark.parametrize(
    ("of_group", "queue", "of_pod", "expected"),
    [
        ({QUEUE: "a"}, "lab", {QUEUE: "b"}, "a"),
        ({}, "lab", {QUEUE: "b"}, "volcano:lab"),
        ({}, "default", {QUEUE: "b"}, "b"),
        ({}, "", {}, "volcano:default"),
    ],
)
def test_its_queue(of_group, queue, of_pod, expected):
    assert job_of([member(labels=of_pod)], of_group, queue=queue).queue_name() == expected


def test_min_resources_may_have_the_names_of_a_resource_quota():
    amounts = {"cpu": 2, "requests.memory": "1k", "limits.cpu": 9, "pods": 2, "count/pods": 2}

    assert job_of([member()], minResources=amounts).min_resources() == {
        "cpu": 2000,
        "memory": 1_000_000,
    }
    with pytest.raises(BadField, match=r"spec.minResources\[cpu\]"):
        job_of([member()], minResources={"cpu": "lots"}).min_resources()


@pytest.mark.parametrize(
    ("phases", "outcome", "of_volcano", "of_plugin"),
    [
        ([], None, "Inqueue", "Pending"),
        (["Pending", "Pending"], None, "Inqueue", "Scheduling"),
        (["Running", "Running", "Pending"], None, "Running", "Running"),
        (["Running", "Failed"], None, "Running", "Failed"),
        (["Succeeded", "Failed"], Outcome.FAILED, "Completed", "Failed"),
        (["Succeeded", "Succeeded"], Outcome.SUCCEEDED, "Completed", "Finished"),
    ],
)
def test_a_group_of_two(phases, outcome, of_volcano, of_plugin):
    pods, body = [member(*each) for each in enumerate(phases)], pod_group("g", minMember=2)

    assert status.of_volcanos(read(PodGroup, body), pods, None, 0).phase == of_volcano
    assert status.of_coschedulings(read(coscheduling.PodGroup, body), pods).phase == of_plugin
    if "Succeeded" in phases:
        job = job_of([*pods, member(9)], minMember=2)
        assert job.outcome() is None
        assert msgspec.structs.replace(job, pods=job.pods[:2]).outcome() is outcome


@pytest.mark.parametrize(("before", "after"), [("Pending", "Pending"), ("Inqueue", "Inqueue")])
def test_an_operator_that_was_told_to_create_its_pods_is_not_told_otherwise(before, after):
    group = read(PodGroup, pod_group("g", minMember=1) | {"status": {"phase": before}})
    due = status.of_volcanos(group, [member()], reasons.dry_run(), 0)

    assert (due.phase, [(c.type, c.holds) for c in due.conditions]) == (
        after,
        [("Unschedulable", True)],
    )


@pytest.mark.parametrize(("has_pod_group", "kind"), [(True, "PodGroup"), (False, "ReplicaSet")])
def test_the_loss_of_one_pod_does_not_have_the_workload_collected(has_pod_group, kind):
    groups = [read(PodGroup, pod_group("g"))] * has_pod_group
    (job,) = compose_all(COMPOSITIONS, [member(ownerReferences=OWNED)], [], groups).jobs

    owners = [(each.kind, each.controller) for each in job.workload_owners()]
    assert owners == [("Pod", False), (kind, False)]
