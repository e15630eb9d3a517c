"""What the pods and the spec of a parent make of its job."""

from types import SimpleNamespace

import msgspec
import pytest

from muster.api.errors import BadField
from muster.api.k8s.meta import moment, reader
from muster.api.k8s.pod import Pod
from muster.cli import lookup
from muster.controller.config import Settings
from muster.controller.operation import Operation
from muster.controller.pods.delete import PodDeleter
from muster.integrations.composed.compose import compose_all
from muster.integrations.leaderworkerset.schema import LeaderWorkerSet
from muster.integrations.registry import COMPOSITIONS
from muster.integrations.serving.job import allows_no_outage
from muster.integrations.statefulset.schema import StatefulSet
from muster.view.pods import unconfirmed_end
from tests.support.manifests import KUEUE, QUEUE
from tests.support.serving import LWS, leader_worker_set, server, stateful_set

CLAIMS = [{"metadata": {"name": name}} for name in ("data", "logs")]


def read(kind, written, **fields):
    meta = written["metadata"] | {"uid": "parent", "namespace": "a", "generation": 1}
    return reader(kind)(msgspec.json.encode(written | {"metadata": meta} | fields))


def gated_pod(name, framework, parent, labels=None, claims=()):
    volumes = [{"persistentVolumeClaim": {"claimName": f"{each}-{name}"}} for each in claims]
    spec = server(name, volumes=volumes, schedulingGates=[{"name": f"{KUEUE}/admission"}])["spec"]
    marks = {"muster/parent": parent, "muster/parent-queue": "team"}
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": parent, "uid": "parent"}
    meta = {
        "name": name,
        "namespace": "a",
        "uid": name,
        "labels": {QUEUE: "team", **(labels or {})},
        "annotations": marks | {f"{KUEUE}/pod-suspending-parent": framework},
        "ownerReferences": [owner | {"controller": True}],
    }
    return reader(Pod)(msgspec.json.encode({"metadata": meta, "spec": spec}))


def job_of(parent, *pods):
    (job,) = compose_all(COMPOSITIONS, pods, [], [parent]).jobs
    return job


def leader():
    labels = {f"{LWS}/group-index": "0", f"{LWS}/worker-index": "0"}
    return gated_pod("llm-0", "leaderworkerset.x-k8s.io/leaderworkerset", "llm", labels)


@pytest.mark.parametrize(
    ("limit", "replicas", "expected"),
    [(0, 9, True), (1, 1, False), ("25%", 3, True), ("25%", 4, False), ("many", 1, False)],
)
def test_a_percentage_of_unavailable_replicas_is_rounded_down(limit, replicas, expected):
    assert allows_no_outage(limit, replicas) is expected


def test_a_pod_that_is_yet_to_come_is_foreseen_with_its_own_claims():
    parent = read(StatefulSet, stateful_set("db", 2, volumeClaimTemplates=CLAIMS))
    first = gated_pod("db-0", "statefulset", "db", claims=("data", "logs"))
    second = gated_pod("db-1", "statefulset", "db", claims=("logs", "data"))  # in any order

    foreseen, real = job_of(parent, first).pod_sets(), job_of(parent, first, second).pod_sets()

    assert [(s.name, s.count) for s in foreseen] == [(s.name, s.count) for s in real]
    assert foreseen[1].template.pod_spec().claim_names == ["data-db-1", "logs-db-1"]


@pytest.mark.parametrize(("ready", "count"), [(0, 3), (2, 1)])
def test_no_room_is_taken_for_pods_that_ran_before_the_label(ready, count):
    parent = read(StatefulSet, stateful_set("db", 3), status={"readyReplicas": ready})
    (pod_set,) = job_of(parent, gated_pod("db-2", "statefulset", "db")).pod_sets()
    assert pod_set.count == count


@pytest.mark.parametrize(
    ("queue", "strategy", "seen", "is_replaced"),
    [
        ("team", {"rollingUpdate": {}}, 1, True),
        ("team", {"rollingUpdate": {}}, 0, False),  # the status is not of this generation
        ("team", {"rollingUpdate": {"partition": 1}}, 1, False),
        ("team", {"type": "OnDelete"}, 1, False),
        ("other", {"type": "OnDelete"}, 1, True),
        (None, {"type": "OnDelete"}, 1, True),
    ],
)
def test_a_waiting_pod_is_replaced_only_by_a_different_one(queue, strategy, seen, is_replaced):
    status = {"updateRevision": "new", "observedGeneration": seen}
    parent = read(StatefulSet, stateful_set("db", 1, queue, updateStrategy=strategy), status=status)
    pod = gated_pod("db-0", "statefulset", "db", {"controller-revision-hash": "old"})
    assert bool(job_of(parent, pod).excess_pods()) is is_replaced


@pytest.mark.parametrize(("policy", "waits"), [("LeaderCreated", True), ("LeaderReady", False)])
def test_a_group_asks_for_its_workers_before_they_exist(policy, waits):
    written = leader_worker_set("llm", size=4, worker=server("llm", 3), startupPolicy=policy)
    job = job_of(read(LeaderWorkerSet, written), leader())
    sets = {s.name: (s.count, s.template.pod_spec().containers[0]) for s in job.pod_sets()}
    sizes = {name: (n, str(each.resources.requests["cpu"])) for name, (n, each) in sets.items()}
    assert sizes == {"leader": (1, "1"), "worker": (3, "3")}
    assert bool(job.wait_reason()) is waits


def test_what_cannot_be_queued_is_refused_with_its_cause():
    large = read(StatefulSet, stateful_set("db", 2**31 - 1, volumeClaimTemplates=CLAIMS))
    with pytest.raises(BadField, match="replicas with claims"):
        job_of(large, gated_pod("db-0", "statefulset", "db", claims=("data",))).pod_sets()
    written = leader_worker_set("llm")
    written["metadata"]["annotations"] = {f"{LWS}/subgroup-exclusive-topology": "rack"}
    with pytest.raises(BadField, match=r"remove the annotation .*exclusive-topology"):
        job_of(read(LeaderWorkerSet, written), leader()).pod_sets()


def test_a_pod_that_ran_before_the_label_is_no_part_of_the_job():
    old = gated_pod("db-0", "statefulset", "db")
    old.spec.scheduling_gates, old.metadata.annotations = (), {}
    new, parent = gated_pod("db-1", "statefulset", "db"), read(StatefulSet, stateful_set("db", 2))
    (job,), pods = compose_all(COMPOSITIONS, [old, new], [], [parent])
    assert [pod.job_uid for pod in pods] == [None, job.metadata.uid]


@pytest.mark.parametrize(("owner", "is_forced"), [("StatefulSet", False), ("ReplicaSet", True)])
def test_a_pod_on_a_silent_node_is_deleted_by_force_unless_it_is_stateful(owner, is_forced):
    pod = gated_pod("db-0", "statefulset", "db")
    pod.metadata.owner_references[0].kind, pod.spec.node_name = owner, "silent"
    pod.metadata.deletion_timestamp, pod.metadata.deletion_grace_period_seconds = moment(30), 30
    informers = SimpleNamespace(pods_by_job={"job": [pod]}, settings=Settings())
    manager = SimpleNamespace(informers=informers, writer=SimpleNamespace(delete_if_exists=print))
    deleter = PodDeleter(manager, SimpleNamespace(lost_at=lambda pod: 0))

    assert isinstance(deleter.force_delete("job", 100), Operation) is is_forced
    assert ("node silent has not confirmed" in unconfirmed_end([pod], 100)) is not is_forced
    assert unconfirmed_end([pod], 30) == ""


def test_the_name_of_a_deployment_leads_to_its_replicas():
    (replica,) = compose_all(COMPOSITIONS, [gated_pod("web-x", "deployment", "web")], []).jobs
    with pytest.raises(lookup.NoSuchJob, match=r"write 'web-\*'"):
        lookup._match("web", [replica], "a")
