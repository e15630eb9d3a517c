"""Kueue's topology annotations, and the requests, ranks and assignments that follow from them."""

import json
import random
from collections import Counter

import msgspec
import pytest

from muster.api.errors import BadField
from muster.api.k8s.meta import reader
from muster.api.k8s.pod import Pod
from muster.api.kueue import topology_assignment
from muster.api.kueue.topology_assignment import TopologyAssignment
from muster.api.kueue.workload import Workload
from muster.api.podspec.defaults import PodDefaults
from muster.api.podspec.inject import inject_into_own_pod
from muster.core.model.admission import Admission, Assignment
from muster.core.model.constraints import HOSTNAME
from muster.core.model.ranks import ByRank
from muster.core.model.resources import Resources
from muster.core.model.topology import Slice, TopologyRequest, nodes_by_rank
from muster.core.workload.info import Owner
from muster.integrations.batch.job import INDEX, Job
from muster.integrations.composed.compose import compose_all
from muster.integrations.jobset.job import JobSet
from muster.integrations.jobset.queued import QueuedJobSet
from muster.integrations.kubeflow.pytorch import PyTorchJob
from muster.integrations.leaderworkerset.schema import LeaderWorkerSet
from muster.integrations.ray.cluster import RayCluster
from muster.integrations.registry import COMPOSITIONS
from muster.integrations.statefulset.schema import StatefulSet
from muster.integrations.workload import builder, prebuilt, topology
from muster.integrations.workload.limits import checked_pod_sets
from muster.integrations.workload.reader import read_workload
from muster.migration.plan.topology import pinned
from tests.integrations.serving import test_parents as serving
from tests.support import kuberay, manifests, pods
from tests.support.jobsets import PREFIX, jobset, replicated
from tests.support.manifests import KUEUE, asking, template
from tests.support.serving import LWS, leader_worker_set, server, stateful_set
from tests.support.training import pytorch_job

RACKED = {"required_topology": "rack"}
SLICED = {"slice_required_topology": "rack", "slice_size": "2"}
GATE = [{"name": f"{KUEUE}/admission"}]


def read(written, kind=JobSet):
    return serving.read(kind, written)


def layers(*pairs):
    listed = [{"topology": level, "size": size} for level, size in pairs]
    return {"slice_required_topology_constraints": json.dumps(listed)}


def batch_job(**annotations):
    written = asking(template(), **annotations)
    return read(manifests.job("a", pods=8, template=written, completionMode="Indexed"), Job)


def gang_of(workload, job=None, owner=Owner.JOB):
    return read_workload(workload, owner, job, PodDefaults(), 0)


def requests(job):
    info = gang_of(builder.desired(job, PodDefaults()), job)
    assert info.invalid_reason is None or job.wait_reason()
    return {role.name: role.topology for role in info.gang.roles}


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ({}, None),
        (RACKED, TopologyRequest("rack", required=True)),
        ({"preferred_topology": "a.b/rack"}, TopologyRequest("a.b/rack")),
        ({"unconstrained_topology": "True"}, TopologyRequest()),
        ({"unconstrained_topology": "false"}, None),
        (SLICED, TopologyRequest(slices=(Slice(2, "rack"),))),
        (
            {"required_topology": "zone"} | layers(("block", 4), ("rack", 2)),
            TopologyRequest("zone", True, (Slice(4, "block"), Slice(2, "rack"))),
        ),
        (RACKED | {"group_name": "all"}, TopologyRequest("rack", True, group="all")),
    ],
)
def test_annotations_become_a_request(annotations, expected):
    job = batch_job(**annotations)
    assert requests(job) == {"main": expected}
    assert (job.ignored_fields(), topology.refusal(job)) == ([], "")


@pytest.mark.parametrize(
    ("annotations", "says"),
    [
        (RACKED | {"preferred_topology": "rack"}, "conflict; keep one"),
        (RACKED | {"unconstrained_topology": "true"}, "conflict; keep one"),
        ({"required_topology": "rack "}, "'rack '; write the node label"),
        ({"preferred_topology": ""}, "write the node label"),
        ({"unconstrained_topology": "yes"}, 'write "true" or "false"'),
        ({"slice_size": "2"}, "needs kueue.x-k8s.io/podset-slice-required-topology"),
        ({"slice_required_topology": "rack"}, "needs kueue.x-k8s.io/podset-slice-size"),
        (SLICED | {"slice_size": "0"}, "a whole number above 0"),
        (SLICED | {"slice_size": "9"}, "only 8 pods; lower it"),
        (SLICED | layers(("rack", 2)), "conflict; keep one"),
        (SLICED | RACKED | {"group_name": "all"}, "conflict; keep one"),
        ({"group_name": "all"}, "needs kueue.x-k8s.io/podset-required-topology or"),
        (RACKED | {"group_name": "7"}, "not a number"),
        (layers(), "a list of 1 to 3 levels"),
        (layers(*((level, 1) for level in "abcd")), "a list of 1 to 3 levels"),
        ({"slice_required_topology_constraints": "[" * 10**5}, "a list of 1 to 3 levels"),
        (layers(("rack", 4), ("rack", 2)), "each level once"),
        (layers(("block", 4), ("rack", 3)), "a divisor of the one before"),
        (layers(("block", 4), ("rack", 0)), "1 or more"),
        (layers(("a b", 4)), "write the node label"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_annotation_is_named_with_its_remedy(annotations, says):
    job = batch_job(**annotations)
    reason = gang_of(builder.desired(job, PodDefaults()), job).invalid_reason.text
    assert topology.refusal(job) == f"Job a: {reason}"
    assert says in reason
    assert reason.startswith("in the pod set main, the annotation")


def test_an_annotation_that_is_not_on_a_template_is_reported():
    key = f"{KUEUE}/podset-required-topology"
    named = [f"{key} unless it annotates a pod template"]
    assert read(manifests.job("a", annotations={key: "rack"}), Job).ignored_fields() == named
    labelled = template() | {"metadata": {"labels": {key: "rack"}}}
    assert read(manifests.job("a", template=labelled), Job).ignored_fields() == named


def test_so_is_within_on_a_template():
    annotated = template() | {"metadata": {"annotations": {"muster/within": "rack"}}}
    job = read(manifests.job("a", template=annotated), Job)
    assert job.ignored_fields() == ["muster/within unless it annotates the job"]


def test_the_templates_of_a_group_must_agree():
    def member(name, **asked):
        return replicated(name, template=asking(template(), group_name="all", **asked))

    job = read(jobset("set", member("a", **RACKED), member("b", preferred_topology="rack")))
    with pytest.raises(BadField, match=r"the pod sets a and b have one .* give both the same"):
        checked_pod_sets(job)


def bare(request, name="a"):
    sets = [{"name": "main", "count": 8, "template": template(), "topologyRequest": request}]
    return read(manifests.workload(name, podSets=sets, priority=0), Workload)


@pytest.mark.parametrize(
    ("asked", "owner", "says"),
    [
        ({"required": "rack", "preferred": "rack"}, Owner.NONE, "keep one"),
        ({"podSetSliceRequiredTopology": "rack"}, Owner.NONE, "add the other"),
        ({"podSetSliceRequiredTopology": "rack", "podSetSliceSize": 0}, Owner.NONE, "1 or more"),
        ({"required": "rack"}, Owner.FOREIGN, "does not place the pods"),
    ],
)
def test_a_workload_whose_request_cannot_be_met_waits(asked, owner, says):
    assert says in gang_of(bare(asked), owner=owner).invalid_reason.text


def test_a_prebuilt_workload_keeps_its_request_for_its_job():
    found = bare({"required": "rack"})
    assert gang_of(found, owner=Owner.NONE).gang.job
    assert not gang_of(bare({"podIndexLabel": INDEX}), owner=Owner.NONE).gang.job
    (pod_set,) = prebuilt.adoption(batch_job(), found, PodDefaults(), "", 0).body["spec"]["podSets"]
    assert pod_set.topology_request.required == "rack"


def group_of(*members):
    def gated(written):
        meta = written["metadata"] | {"namespace": "a", "uid": written["metadata"]["name"]}
        meta["labels"] |= {f"{KUEUE}/managed": "true"}
        spec = written["spec"] | {"schedulingGates": GATE}
        return reader(Pod)(msgspec.json.encode({"metadata": meta, "spec": spec}))

    (job,) = compose_all(COMPOSITIONS, list(map(gated, members)), [], []).jobs
    return job


def indexed(index, marks=None, label=f"{KUEUE}/pod-group-pod-index", **more):
    written = pods.member("g", index, 3, labels={label: str(index)}, marks=marks, **more)
    return asking(written, **RACKED)


def annotated(pod, **annotations):
    pod.metadata.annotations |= asking({}, **annotations)["metadata"]["annotations"]
    return pod


def lws_group(*, has_leader_template, **asked):
    written = leader_worker_set("llm", size=4, worker=asking(server("llm"), **asked))
    if not has_leader_template:
        del written["spec"]["leaderWorkerTemplate"]["leaderTemplate"]
    leader = annotated(serving.leader(), **asked)
    return serving.job_of(serving.read(LeaderWorkerSet, written), leader)


def stateful(claims=(), **asked):
    templates = [{"metadata": {"name": name}} for name in claims]
    written = stateful_set("db", 3, ordinals={"start": 5}, volumeClaimTemplates=templates)
    first = annotated(serving.gated_pod("db-5", "statefulset", "db", claims=claims), **asked)
    return serving.job_of(serving.read(StatefulSet, written), first)


def numbered_pods():
    """Each job, with the labels of a pod of its last pod set, and that pod's rank."""
    racked = asking(template(), **RACKED)
    yield batch_job(**RACKED), {INDEX: "5"}, 5
    torch = pytorch_job(roles={"Worker": 4})
    torch["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["metadata"] = racked["metadata"]
    yield read(torch, PyTorchJob), {"training.kubeflow.org/replica-index": "3"}, 3
    sets = jobset("set", replicated("work", 3, 4, template=racked))
    yield read(sets, JobSet), {"muster/rank": "9"}, 9
    yield read(sets, QueuedJobSet), {f"{PREFIX}job-index": "2", INDEX: "1"}, 9
    ray = kuberay.ray_cluster("ray", 3, group={"numOfHosts": 4, "template": racked})
    place = {"ray.io/worker-group-replica-index": "1", "ray.io/replica-host-index": "3"}
    yield read(ray, RayCluster), place, 7
    yield lws_group(has_leader_template=True, **RACKED), {f"{LWS}/worker-index": "3"}, 2
    yield stateful(**RACKED), {"apps.kubernetes.io/pod-index": "6"}, 1
    index = f"{KUEUE}/pod-group-pod-index"
    yield group_of(indexed(0, cpu=2), indexed(1), indexed(2)), {index: "2"}, 1
    own = {"pod-group-pod-index-label": "nth", "pod-index-offset": "1"}
    yield group_of(*(indexed(n, own, "nth") for n in (1, 2, 3))), {"nth": "3"}, 2


@pytest.mark.parametrize(("job", "labels", "rank"), list(numbered_pods()), ids=lambda _: "")
def test_every_kind_says_how_its_pods_are_numbered(job, labels, rank):
    pod_set = checked_pod_sets(job)[-1]
    by_rank, request = ByRank(job.rank_labels(pod_set.name)), pod_set.topology_request
    assert by_rank.rank_of(labels) == rank
    assert labels.items() <= by_rank.labels_of(rank).items()
    assert {request.pod_index_label, request.sub_group_index_label} - {""} == labels.keys()
    assert requests(job)[pod_set.name].required


def test_pods_of_one_template_share_a_domain_though_they_are_several_roles():
    def own_claim(n):
        return indexed(n, volumes=[{"persistentVolumeClaim": {"claimName": f"data-{n}"}}])

    def groups(job):
        return [request.group for request in requests(job).values()]

    together = [
        lws_group(has_leader_template=False, **RACKED),
        stateful(["data"], **RACKED),
        group_of(*map(own_claim, range(3))),
    ]
    for first, *others in map(groups, together):
        assert first
        assert set(others) == {first}
    assert groups(lws_group(has_leader_template=True, **RACKED)) == ["", ""]
    assert groups(group_of(indexed(0, cpu=2), indexed(1), indexed(2))) == ["", ""]
    for job in (lws_group(has_leader_template=False, **SLICED), stateful(["data"], **SLICED)):
        with pytest.raises(BadField, match="cannot keep the slices"):
            checked_pod_sets(job)


def assignment(nodes):
    return Assignment("main", sum(nodes.values()), {}, Resources(), nodes=nodes)


def stored_as(rendered):
    return msgspec.json.decode(msgspec.json.encode(rendered), type=TopologyAssignment)


def test_a_pod_that_muster_creates_is_not_left_at_kueues_gate():
    gates = [{"name": f"{KUEUE}/topology"}, {"name": "example.com/mine"}]
    spec = inject_into_own_pod({"schedulingGates": gates}, assignment({}))
    assert spec["schedulingGates"] == gates[1:]


def test_an_assignment_has_the_shape_of_both_versions():
    def labels_of(node):
        return {"block": "b", "rack": f"r{node[1]}.x", HOSTNAME: node}

    def rendered(*levels):
        placed = assignment({"n2a": 1, "n2b": 1, "n1a": 3})
        return json.loads(
            msgspec.json.encode(topology_assignment.render(placed, levels, labels_of))
        )

    roots = {"individual": {"prefix": "r", "roots": ["2", "1"], "suffix": ".x"}}
    assert rendered("block", "rack") == {
        "levels": ["block", "rack"],
        "domains": [{"values": ["b", "r2.x"], "count": 2}, {"values": ["b", "r1.x"], "count": 3}],
        "slices": [
            {
                "domainCount": 2,
                "valuesPerLevel": [{"universal": "b"}, roots],
                "podCounts": {"individual": [2, 3]},
            }
        ],
    }
    assert rendered("rack", HOSTNAME)["levels"] == [HOSTNAME]


def test_an_assignment_is_read_as_it_was_written():
    chance = random.Random(0)

    def value():
        return "".join(chance.choices("ab", k=chance.randint(0, 4)))

    for _ in range(300):
        counts = {(value(), value()): chance.randint(1, 2) for _ in range(chance.randint(1, 4))}
        stored = stored_as(TopologyAssignment.of(("block", "rack"), counts))
        for only in ({"slices": ()}, {"domains": ()}):
            assert list(msgspec.structs.replace(stored, **only).read()) == list(counts.items())


def test_an_assignment_of_5000_nodes_is_small():
    nodes = {f"ip-10-0-{n // 250}-{n % 250}.us-west-2.compute.internal": 1 for n in range(5000)}
    rendered = topology_assignment.render(assignment(nodes), (HOSTNAME,), lambda n: {HOSTNAME: n})
    assert len(msgspec.json.encode(rendered)) < 50_000
    assert [path[0] for path, _ in stored_as(rendered).read()] == list(nodes)


def test_a_take_over_finds_a_node_for_each_rank_in_the_domains_that_kueue_chose():
    nodes = {name: {"rack": name[0]} for name in ("a1", "a2", "b1", "c1")}
    stored = TopologyAssignment.of(("rack",), {("b",): 2, ("a",): 2, ("gone",): 1})

    def bound(rank, node):
        written = pods.pod(f"p{rank}", labels={INDEX: str(rank)}, nodeName=node)
        return "main", read(written, Pod)

    before = Admission("team", (Assignment("main", 5, {}, Resources()),))
    found = [bound(3, "a2"), bound(0, "b1")]
    (after,) = pinned(before, {"main": stored}, batch_job(), found, nodes).assignments
    assert nodes_by_rank(after.order) == ["b1", "b1", "a1", "a2", "gone"]
    assert after.nodes == Counter(nodes_by_rank(after.order))
