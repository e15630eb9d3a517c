"""What Ray's kinds ask for, how they are started and stopped, and which objects are parts."""

import msgspec
import pytest

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.admission_review import Request
from muster.api.k8s.meta import reader
from muster.core.model.admission import Admission
from muster.core.workload.info import Outcome
from muster.core.workload.observed import RunState
from muster.integrations.integration import NamespaceQueues
from muster.integrations.ray import cleanup
from muster.integrations.registry import JOB_KIND_BY_NAME
from muster.integrations.suspended.webhook import at_update
from tests.faults.model.store import merged
from tests.support.file_check import check_file
from tests.support.kuberay import owned_by, pods, ray_cluster, ray_job
from tests.support.manifests import QUEUE, job

UNKNOWN = {"group": {"scaleStrategy": {"workersToDelete": ["a"]}, "novelty": [1]}}


def read(manifest, uid="own"):
    kind = JOB_KIND_BY_NAME[manifest["apiVersion"], manifest["kind"]]
    meta = {"uid": uid, "creationTimestamp": "2030-01-01T00:00:00Z"}
    return reader(kind)(msgspec.json.encode(merged(manifest, {"metadata": meta})))


def started(manifest):
    patch = read(manifest).start(Admission("team", ()), {keys.JOB_UID: "own"}, 1, 100)
    return merged(manifest, patch.body | {"metadata": patch.body["metadata"] | {"uid": "own"}})


@pytest.mark.parametrize(
    ("reason", "expected"), [("FailedCreateHeadPod", "no"), ("FailedDeleteWorkerPod", "")]
)
def test_a_job_says_since_when_its_pods_are_due_and_why_they_are_refused(reason, expected):
    failure = {"type": "ReplicaFailure", "status": "True", "reason": reason, "message": "no"}
    status = {"conditions": [failure]}
    for manifest in (
        ray_cluster("r", suspend=True) | {"status": status},
        ray_job("r", suspend=True) | {"status": {"rayClusterStatus": status}},
    ):
        running = read(started(manifest))
        assert read(manifest).progress().creating_since is None
        assert (running.progress().creating_since, running.progress().due.at_first) == (100, 2)
        assert running.create_refusal() == expected


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (ray_cluster("r", 2), {"head": (1, 1), "small": (2, 1)}),
        (ray_cluster("r", 2, group={"numOfHosts": 4}), {"head": (1, 1), "small": (8, 1)}),
        (ray_cluster("r", 0, group={"minReplicas": 3}), {"head": (1, 1), "small": (3, 1)}),
        (ray_cluster("r", 9, group={"maxReplicas": 3}), {"head": (1, 1), "small": (3, 1)}),
        (ray_cluster("r", 2, group={"suspend": True}), {"head": (1, 1), "small": (0, 1)}),
        (ray_cluster("r", enableInTreeAutoscaling=True), {"head": (1, 2), "small": (1, 1)}),
        (ray_job("r"), {"head": (1, 1), "small": (1, 1), "submitter": (1, 1)}),
        (ray_job("r", submissionMode="HTTPMode"), {"head": (1, 1), "small": (1, 1)}),
        (ray_job("r", submissionMode="SidecarMode"), {"head": (1, 2), "small": (1, 1)}),
        (ray_job("r", clusterSelector={"ray.io/cluster": "c"}), {}),
    ],
)
def test_the_pods_and_containers_that_are_charged(manifest, expected):
    pod_sets = read(manifest).pod_sets()
    assert {s.name: (s.count, len(s.template.pod_spec().containers)) for s in pod_sets} == expected


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (ray_job("r", shutdownAfterJobFinishes=False), "shutdownAfterJobFinishes: true"),
        (ray_job("r", rayClusterSpec=None), "no spec.rayClusterSpec"),
        (ray_job("r", rayClusterSpec={}), "headGroupSpec.template has no container"),
        (ray_cluster("r", group={"groupName": "Head"}), r"workerGroupSpecs\[0\].groupName"),
        (ray_cluster("r", group={"template": pods("r", nodeName="n")}), "small has nodeName"),
        (ray_job("r", submitterPodTemplate=pods("r", nodeName="n")), "submitter has nodeName"),
        (ray_cluster("r", "two"), r"spec.workerGroupSpecs\[0\].replicas"),
        (ray_cluster("r", headGroupSpec={"template": {"metadata": 1}}), "spec.headGroupSpec"),
    ],
)
def test_a_mistake_is_named(manifest, words):
    with pytest.raises(BadField, match=words):
        read(manifest).pod_sets()
    assert read(manifest).progress().needs == {}


@pytest.mark.parametrize(
    "manifest",
    [
        ray_cluster("r", suspend=True, **UNKNOWN),
        ray_job("r", suspend=True, cluster=UNKNOWN),
        ray_job("r", suspend=True, submitterPodTemplate=pods("r", schedulingGates=[{"name": "a"}])),
        ray_job("r", suspend=True, submissionMode="InteractiveMode"),
    ],
)
def test_a_start_changes_no_pod_set_survives_an_apply_and_is_undone_whole(manifest):
    running = started(manifest)
    assert str(running["spec"]).count(keys.GATE) == len(read(manifest).pod_sets())
    assert read(running).pod_sets() == read(manifest).pod_sets()
    applied = read(running | {"spec": manifest["spec"]})
    assert [each["value"] for each in at_update(read(running), applied).changes] == [
        running["spec"]
    ]
    assert keys.GATE not in str(merged(running, read(running).without_gate().body))

    stopped = merged(running, read(running).stop(0).body)
    assert read(stopped).run_state() is RunState.STOPPED
    reset = merged(stopped, read(stopped).reset().body)
    assert (reset["spec"], read(reset).run_state()) == (manifest["spec"], RunState.SUSPENDED)


@pytest.mark.parametrize(
    ("state", "of_ray", "outcome"),
    [
        ("Running", "SUCCEEDED", None),
        ("Retrying", "FAILED", None),
        ("Complete", "SUCCEEDED", Outcome.SUCCEEDED),
        ("Complete", "STOPPED", Outcome.FAILED),
        ("Failed", "RUNNING", Outcome.FAILED),
        ("ValidationFailed", "", Outcome.FAILED),
    ],
)
def test_how_a_ray_job_ends(state, of_ray, outcome):
    status = {"jobDeploymentStatus": state, "jobStatus": of_ray}
    assert read(ray_job("r") | {"status": status}).progress().outcome is outcome


def test_a_cluster_that_autoscales_returns_at_its_least():
    grown = started(ray_cluster("r", 9, group={"minReplicas": 2}, enableInTreeAutoscaling=True))
    assert read(merged(grown, read(grown).reset().body)).needs() == {"head": 1, "small": 2}


@pytest.mark.parametrize(
    ("manifest", "found"),
    [
        (ray_job("r"), []),
        (ray_job("r", shutdownAfterJobFinishes=False), ["error"]),
        (ray_job("r", shutdownAfterJobFinishes=False, queue=None), []),
        (ray_job("r", clusterSelector={"ray.io/cluster": "c"}), ["warning"]),
    ],
)
def test_the_check_holds_only_a_queued_job_to_musters_rules(manifest, found):
    findings, _ = check_file(msgspec.json.encode(manifest), "a.json")
    assert [each.severity for each in findings] == found


def test_only_what_cannot_run_by_itself_is_a_part():
    whole = started(ray_job("r"))
    held = whole["spec"]["rayClusterSpec"]
    half_held = held | {"headGroupSpec": {"template": pods("r")}}
    submitter = job("r", suspend=False, template=whole["spec"]["submitterPodTemplate"])
    cases = [
        (owned_by(whole, ray_cluster("c") | {"spec": held}), ""),
        (owned_by(whole, submitter), ""),
        (owned_by(whole, ray_cluster("c") | {"spec": half_held}), "team"),
        (owned_by(whole, ray_cluster("c", suspend=True)), "team"),
        (owned_by(whole, job("j", suspend=False)), "team"),
        (ray_cluster("c") | {"spec": held}, "team"),
    ]
    assert all(QUEUE in each["metadata"]["labels"] for each, _ in cases)
    assert [read(each, "other").queue_name() for each, _ in cases] == [name for _, name in cases]


def test_the_job_that_clears_redis_loses_the_heads_gate():
    head = started(ray_cluster("r"))["spec"]["headGroupSpec"]["template"]
    request = Request("uid", read(job("cleanup", template=head)))
    (change,) = cleanup.WEBHOOK.mutate(request, NamespaceQueues()).changes
    assert change["value"] == pods("r")
