"""What a job's volume claims ask of its nodes, and when it has to wait for one."""

import msgspec
import pytest
from msgspec.structs import replace

from muster.api.k8s.pod import PodSpec
from muster.api.k8s.storage import StorageClass, Volume, VolumeClaim
from muster.api.volumes.claims import Storage
from muster.api.volumes.roles import with_volumes
from muster.api.volumes.topology import REGION, ZONE
from muster.core.model.admission import Admission
from muster.core.model.constraints import HOSTNAME, NODE_NAME, Constraints
from muster.core.model.gang import Gang
from muster.core.model.wait_reason import WaitCode
from muster.core.workload.info import WorkloadInfo
from tests.core.harness import Cluster, role

BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
NODES = {
    "a": {ZONE: "a", REGION: "r"},
    "b": {ZONE: "b", REGION: "r"},
    "c": {ZONE: "c", REGION: "s"},
    "old": {BETA_ZONE: "a"},
    "bare": {},
}
DATA = {"persistentVolumeClaim": {"claimName": "data"}}
GONE = {"deletionTimestamp": "2030-01-01T00:00:00Z"}


def claim(phase="Pending", metadata=None, **spec):
    meta = {"namespace": "ns", "name": "data"} | (metadata or {})
    spec = {"resources": {"requests": {"storage": "2Gi"}}} | spec
    return msgspec.convert(
        {"metadata": meta, "spec": spec, "status": {"phase": phase}}, VolumeClaim
    )


def volume(name="disk", labels=None, host="", size="2Gi", **spec):
    if host:
        term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [host]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    spec = {"capacity": {"storage": size}, "storageClassName": "late"} | spec
    return msgspec.convert(
        {"metadata": {"name": name, "labels": labels or {}}, "spec": spec}, Volume
    )


def late(*zones, provisioner="disks", mode="WaitForFirstConsumer"):
    allowed = [{"matchLabelExpressions": [{"key": ZONE, "values": zones}]}] if zones else []
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    fields = {"provisioner": provisioner, "volumeBindingMode": mode, "allowedTopologies": allowed}
    return msgspec.convert(
        {"metadata": {"name": "late", "annotations": default}} | fields, StorageClass
    )


BOUND, UNBOUND = claim("Bound", volumeName="disk"), claim(storageClassName="late")
LOCAL = late(provisioner="kubernetes.io/no-provisioner")
SELECTED = claim(
    metadata={"annotations": {"volume.kubernetes.io/selected-node": "b"}}, storageClassName="late"
)


def storage_of(objects):
    storage = Storage()
    for each in objects:
        storage.update(None, each)
    return storage


def read(objects, pods=1, source=DATA, own=None, keys=None, **fields):
    info = WorkloadInfo(Gang("job", "ns", "job", "q", (role(1, pods),), job="job"), **fields)
    specs = {"main": msgspec.convert({"volumes": [source]}, PodSpec)}
    return with_volumes(
        info, specs, own or {}, storage_of(objects), set() if keys is None else keys
    )


def nodes_of(info):
    terms = info.gang.roles[0].constraints.node_terms
    labels = {name: each | {HOSTNAME: name, NODE_NAME: name} for name, each in NODES.items()}
    return " ".join(name for name in NODES if any(term.matches(labels[name]) for term in terms))


@pytest.mark.parametrize(
    ("objects", "pods", "problem"),
    [
        ([], 1, "does not exist"),
        ([volume(), claim("Bound", GONE, volumeName="disk")], 1, "is being deleted"),
        ([claim("Lost", volumeName="disk")], 1, "has lost its volume disk"),
        ([volume(), claim(volumeName="disk")], 1, "is not bound to its volume disk"),
        ([claim()], 1, "is not bound"),
        ([UNBOUND], 1, "is not bound, and its StorageClass late does not exist"),
        ([UNBOUND, late(mode="Immediate")], 1, "is not bound"),
        ([UNBOUND, LOCAL, volume(size="1Gi")], 1, "suits no free volume"),
        ([SELECTED, late()], 2, "is being provisioned"),
    ],
)
def test_a_job_waits_for_a_claim_that_cannot_be_used(objects, pods, problem):
    info = read(objects, pods)
    assert (info.invalid_reason.code, info.is_queued) == (WaitCode.VOLUME, False)
    assert f"PersistentVolumeClaim data, which {problem}" in info.invalid_reason.text
    assert read(objects, pods, own={"data": {}}).is_queued


@pytest.mark.parametrize(
    ("objects", "nodes"),
    [
        ([BOUND, volume()], "a b c old bare"),
        ([BOUND, volume(host="b")], "b"),
        ([BOUND, volume(labels={ZONE: "a"})], "a bare"),
        ([BOUND, volume(labels={ZONE: "a__c"})], "a c bare"),
        ([BOUND, volume(labels={ZONE: "a__"})], "a b c old bare"),
        ([BOUND, volume(labels={BETA_ZONE: "a"})], "a old bare"),
        ([BOUND, volume(labels={ZONE: "b__c", REGION: "r"})], "b bare"),
        ([UNBOUND, late()], "a b c old bare"),
        ([UNBOUND, late("a", "c")], "a c"),
        ([UNBOUND, late("a"), volume(host="b")], "a b"),
        ([SELECTED, late()], "b"),
        (
            [
                *(UNBOUND, LOCAL, volume("fits", host="a"), volume("large", host="b", size="9Gi")),
                volume("taken", host="c", claimRef={"namespace": "ns", "name": "other"}),
                volume("raw", host="old", volumeMode="Block"),
            ],
            "a b",
        ),
        (
            [
                *(UNBOUND, LOCAL, volume("free", host="a")),
                volume("kept", host="c", claimRef={"namespace": "ns", "name": "data"}),
            ],
            "c",
        ),
    ],
)
def test_the_nodes_that_can_reach_a_claim(objects, nodes):
    info = read(objects)
    assert (nodes_of(info), info.invalid_reason) == (nodes, None)


def test_a_claim_that_comes_with_the_job_gets_the_default_class():
    ephemeral = {"ephemeral": {"volumeClaimTemplate": {"spec": {}}}}
    assert nodes_of(read([late("b")], source=ephemeral)) == "b"
    assert nodes_of(read([late("b")], own={"data": {}})) == "b"
    assert read([], source=ephemeral).is_queued
    assert read([], own={"data": {"accessModes": 7}}).is_queued


def test_an_admitted_gang_keeps_its_nodes_while_its_claim_is_bound_or_deleted():
    admitted = {"admission": Admission("q", ())}
    assert nodes_of(read([SELECTED, late("a", "b")], 2, **admitted)) == "a b"
    assert nodes_of(read([UNBOUND, LOCAL, volume(host="a")], **admitted)) == " ".join(NODES)
    deleted = [volume(host="b"), claim("Bound", GONE, volumeName="disk")]
    assert nodes_of(read(deleted, **admitted)) == "b"


def test_a_change_bears_only_on_the_jobs_that_use_the_claim():
    objects, keys = [BOUND, volume(host="b"), LOCAL], set()
    read(objects, keys=keys)
    storage = storage_of(objects)
    for other in (claim(metadata={"name": "other"}), volume("other", host="a"), late("a")):
        assert not storage.update(None, other) & keys
    assert all(storage.update(own, None) & keys for own in objects[:2])


def zones(*sizes):
    cluster = Cluster()
    for name, (zone, gpus) in enumerate(sizes):
        cluster.node(f"{zone}{name}", gpus, {ZONE: zone} if zone else {})
    return cluster


def test_a_gang_that_shares_an_unbound_claim_stays_in_one_zone():
    (shared,) = read([UNBOUND, late()], 3).gang.roles
    cluster = zones(("a", 1), ("a", 1), ("b", 2), ("b", 2))
    assert {name[0] for name in cluster.submit("job", shared).nodes_of("job")} == {"b"}
    assert cluster.submit("next", shared).reason("next").code is WaitCode.NODES
    assert "next" in cluster.finish("job").running
    reason = cluster.submit("wide", replace(shared, count=5)).reason("wide")
    assert reason.code is WaitCode.NO_NODE
    assert "only nodes that can reach its PersistentVolumeClaim data count" in reason.text
    assert zones(("", 2), ("", 2)).submit("job", shared).running == {"job"}


def test_a_claim_for_many_writers_may_span_zones():
    (shared,) = read(
        [claim(storageClassName="late", accessModes=["ReadWriteMany"]), late()], 2
    ).gang.roles
    assert zones(("a", 1), ("b", 1)).submit("job", shared).running == {"job"}


def test_a_claim_for_one_pod_is_used_in_turn():
    objects = [volume(), claim("Bound", volumeName="disk", accessModes=["ReadWriteOncePod"])]
    (single,), (pair,) = (read(objects, pods).gang.roles for pods in (1, 2))
    cluster = Cluster(4, 4).pod(
        "other", "n1", 4, constraints=Constraints(claims=frozenset(["data"]))
    )
    cluster.submit("first", single).submit("second", single).submit("pair", pair)
    assert cluster.reason("first").code is WaitCode.VOLUME
    assert cluster.reason("pair").code is WaitCode.INVALID
    assert cluster.end_pod("other").schedule().running == {"first"}
    assert cluster.finish("first").running == {"second"}
