"""Batch Jobs on nodes, with the real kube-scheduler binding their pods."""

import secrets
from collections import Counter, defaultdict
from functools import partial

from muster.api.k8s.selectors import REQUIRED
from muster.core.model.constraints import HOSTNAME
from muster.integrations.batch.job import INDEX
from tests.support.kubectl import condition, dig, message
from tests.support.manifests import (
    GPU,
    QUEUE,
    cluster_queue,
    flavor,
    group,
    job,
    local_queue,
    manifest,
    node,
    priority_class,
    queue,
    template,
)
from tests.support.training import pytorch_job
from tests.support.volcano import task, vcjob
from tests.support.waiting import until

ZONE = "topology.kubernetes.io/zone"
GPUS = queue(exclusive=False, resourceGroups=[group(any={GPU: 99})])


def gpu_nodes(*sizes):
    return [node(f"gpu-{n}", {GPU: size}) for n, size in enumerate(sizes)]


def gpus(name, count=1, **fields):
    return job(name, requests={GPU: count}, **fields)


def pod(name, requests, **spec):
    return manifest("v1", "Pod", name, **template(requests=requests, **spec))


def bound(pods):
    return [each for each in pods if "nodeName" in each["spec"]]


def nodes_of(pods):
    return Counter(each["spec"]["nodeName"] for each in pods)


async def test_small_jobs_are_packed_and_a_large_one_finds_a_whole_node(muster, kubectl, kubelets):
    await kubectl.create(*GPUS, *gpu_nodes(4, 4, 4), gpus("small"), gpus("wide", pods=5))
    used = nodes_of(await kubelets.running("small") + await kubelets.running("wide", 5))
    assert sorted(used.values()) == [2, 4]
    await kubectl.create(gpus("large", 4))
    assert not nodes_of(await kubelets.running("large")).keys() & used.keys()


async def test_a_job_waits_whole_until_every_pod_has_a_node(muster, kubectl, kubelets):
    await kubectl.create(*GPUS, *gpu_nodes(4, 4), pod("other", {GPU: 1}))
    await kubelets.running("other")
    await kubectl.create(gpus("pair", 4, pods=2), gpus("giant", 8))
    assert f"2 pods of 4 {GPU}" in await kubectl.waits("pair", "Nodes")
    reason = await kubectl.waits("giant", "NoNode")
    assert "the largest has 4" in reason
    assert "Change what it asks for" in reason
    assert kubelets.seen["pair"] == 0

    await kubelets.finish("other")

    await kubelets.running("pair", 2)


async def test_a_filler_gives_way_and_takes_no_job_with_it(controller, kubectl, kubelets):
    await controller.start(placement={"bindTimeout": "2s"})
    low, high = (f"{kubectl.namespace}-{name}" for name in ("low", "high"))
    await kubectl.create(
        manifest("scheduling.k8s.io/v1", "PriorityClass", low, value=-5),
        manifest("scheduling.k8s.io/v1", "PriorityClass", high, value=100),
    )
    await kubectl.create(*GPUS, *gpu_nodes(8), pod("filler", {GPU: 6}, priorityClassName=low))
    await kubelets.running("filler")
    kubelets.slow_to_stop.add("filler")
    await kubectl.create(gpus("small", 2), gpus("equal", 6, pod={"priorityClassName": low}))
    small = await kubelets.running("small")
    assert "pods that belong to no queued job" in await kubectl.waits("equal", "Nodes")

    await kubectl.create(gpus("real", 3, pods=2, pod={"priorityClassName": high}))

    await kubelets.stopping("filler")
    # A later pod runs into the bind timeout, while these wait on for their victim.
    await kubectl.create(gpus("clock", 0, pod={"schedulerName": "absent"}))
    await kubectl.workload("clock", lambda w: dig(w, "status.muster.withdrawals"))
    kubelets.let_go("filler")
    await kubelets.running("real", 2)
    assert await kubelets.running("small") == small
    assert condition(await kubectl.workload("real"), "Evicted") is None


async def test_cordons_taints_affinity_and_ports_are_judged_as_the_scheduler_does(
    muster, kubectl, kubelets
):
    term = {
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {"job-name": "apart"}},
    }
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    ported = gpus("ported", pods=2)
    dig(ported, "spec.template.spec.containers.0")["ports"] = [
        {"containerPort": 80, "hostPort": 80}
    ]
    await kubectl.create(
        *GPUS,
        node("open", {GPU: 8}),
        node("cordoned", {GPU: 8}, unschedulable=True),
        node("tainted", {GPU: 8}, taints=[{"key": "spot", "effect": "NoSchedule"}]),
        gpus("apart", pods=2, pod={"affinity": apart}),
        ported,
    )
    for name in ("apart", "ported"):
        assert "there is room for 1" in await kubectl.waits(name, "NoNode")

    await kubectl.patch("Node", "cordoned", spec={"unschedulable": False})

    for name in ("apart", "ported"):
        assert nodes_of(await kubelets.running(name, 2)) == {"open": 1, "cordoned": 1}


async def test_a_gang_holds_nothing_until_its_spread_can_be_met(muster, kubectl, kubelets):
    spread = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"job-name": "spread"}},
    }
    await kubectl.create(*GPUS, node("a", {GPU: 8}, {ZONE: "a"}), node("b", {GPU: 1}, {ZONE: "b"}))
    await kubectl.create(gpus("spread", pods=8, pod={"topologySpreadConstraints": [spread]}))
    reason = await kubectl.waits("spread", "NoNode")
    assert f"topology spread over {ZONE} (maxSkew 1) there is room for 3" in reason
    assert kubelets.seen["spread"] == 0

    await kubectl.create(node("b2", {GPU: 8}, {ZONE: "b"}))

    assert nodes_of(await kubelets.running("spread", 8)) == {"a": 4, "b": 1, "b2": 3}


async def test_affinity_reads_the_labels_that_only_pods_have(muster, kubectl, kubelets):
    def on_host(kind, labels, **fields):
        term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": labels}, **fields}
        return {"affinity": {kind: {REQUIRED: [term]}}}

    async def nodes_by(label, name, count):
        found = defaultdict(set)
        for each in await kubelets.running(name, count):
            found[each["metadata"]["labels"].get(label)].add(each["spec"]["nodeName"])
        return found

    index, role = "volcano.sh/task-index", "training.kubeflow.org/job-role"
    beside = on_host("podAffinity", {"volcano.sh/task-spec": "server"}, matchLabelKeys=[index])
    server, client = task("server", 2, cpu=2), task("client", 2, cpu=1, pod=beside)
    small = (node(name, {"cpu": 3}) for name in "ab")
    quota = cluster_queue(resourceGroups=[group(any={"cpu": 99})])
    await kubectl.create(flavor(), quota, local_queue(), *small, vcjob("pairs", server, client))
    assert sorted(map(sorted, (await nodes_by(index, "pairs", 4)).values())) == [["a"], ["b"]]

    no_master = template(0, **on_host("podAntiAffinity", {role: "master"}))
    await kubectl.create(
        pytorch_job(roles={"Worker": 3}, template=no_master, labels={QUEUE: "team"}),
        job(
            "indexed",
            cpu=0,
            pods=3,
            completionMode="Indexed",
            pod=on_host("podAntiAffinity", {INDEX: "1"}),
        ),
    )
    by_role, by_index = await nodes_by(role, "train", 3), await nodes_by(INDEX, "indexed", 3)
    assert by_role["master"].isdisjoint(by_role[None])
    assert by_index["0"] == by_index["2"] != by_index["1"]
    assert [kubelets.seen[name] for name in ("pairs", "train", "indexed")] == [4, 3, 3]


async def test_a_node_assignment_that_does_not_bind_is_withdrawn_and_the_next_differs(
    controller, kubectl, kubelets
):
    await controller.start(placement={"bindTimeout": "1s"})
    await kubectl.create(*GPUS, *gpu_nodes(1, 2), gpus("stuck", pod={"schedulerName": "absent"}))
    first = await kubectl.workload("stuck", lambda w: dig(w, "status.admission"))

    second = await kubectl.workload(
        "stuck", lambda w: dig(w, "status.admission") and dig(w, "status.muster.withdrawals")
    )

    plans = [dig(each, "status.admission.podSetAssignments.0.nodes") for each in (first, second)]
    assert plans == [[{"node": "gpu-0", "count": 1}], [{"node": "gpu-1", "count": 1}]]
    assert "did not get their nodes in time" in await kubectl.waits("stuck", "Backoff")


async def test_an_autoscaled_flavor_gets_pending_pods_and_still_starts_whole(
    controller, kubectl, kubelets
):
    await controller.start(waitForPodsReady={"timeout": "3s"})
    await kubectl.create(*GPUS, *gpu_nodes(1), gpus("pair", pods=2))
    await kubectl.waits("pair", "NoNode")

    await kubectl.patch(
        "ResourceFlavor", "any", metadata={"annotations": {"muster/autoscaled": "true"}}
    )

    assert "affinity" not in dig(await until(lambda: bound(kubelets.live("pair"))), "0.spec")
    await kubectl.waits("pair", "Backoff")
    assert (kubelets.seen["pair"], kubelets.live("pair")) == (2, [])


async def test_quota_only_placement(controller, kubectl, kubelets):
    controller.flags.append("--placement=quota-only")
    await controller.start()
    await kubectl.create(*GPUS, gpus("train", 8))
    await kubectl.started("train")
    await kubectl.create(*gpu_nodes(8))
    await kubelets.running("train")


async def resource_quota(kubectl, name="compute", **spec):
    await kubectl.create(manifest("v1", "ResourceQuota", name, spec=spec))
    await kubectl.until("ResourceQuota", name, lambda quota: dig(quota, "status.used"))


async def test_every_resource_quota_that_applies_must_have_room(muster, kubectl, kubelets):
    await resource_quota(kubectl, hard={"requests.cpu": 5})
    await resource_quota(kubectl, "out-of-scope", hard={"pods": 0}, scopes=["Terminating"])
    await kubectl.create(*queue(cpu=99), pod("other", {"cpu": 2}))
    await kubelets.running("other")
    await kubectl.create(job("first", pods=5), job("competitor", pods=5))
    await kubectl.create(job("timed", cpu="1m", pod={"activeDeadlineSeconds": 600}))
    assert (
        await kubectl.waits("first", "ResourceQuota")
        == "ResourceQuota compute is short by 2 requests.cpu"
    )
    assert "out-of-scope is short by 1 pods" in await kubectl.waits("timed", "ResourceQuota")

    await kubelets.finish("other")

    await kubelets.running("first", 5)
    assert kubelets.seen["competitor"] == 0
    await kubelets.finish("first", 5)
    await kubelets.running("competitor", 5)


async def test_a_job_whose_room_is_taken_half_way_is_withdrawn_whole(
    proxy, controller, kubectl, kubelets
):
    await resource_quota(kubectl, hard={"requests.cpu": 3})
    controller.kubeconfig = proxy.kubeconfig
    await controller.start()
    with proxy.hold_requests("PATCH", "/jobs/train") as start:
        await kubectl.create(*queue(cpu=99), job("train", pods=3))
        await start.struck()
        await kubectl.create(pod("thief", {"cpu": 1}))

    await kubectl.waits("train", "ResourceQuota")

    assert "compute is short by 1" in message(await kubectl.workload("train"), "Evicted")
    assert not kubelets.live("train")
    await kubelets.finish("thief")
    await kubelets.running("train", 3)


async def test_a_job_that_names_volcanos_scheduler_runs_without_it(muster, kubectl, kubelets):
    await kubectl.create(*queue(), job("train", pod={"schedulerName": "volcano"}))
    await kubelets.running("train")


def volume(name, labels=None, **spec):
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]} | spec
    stored = manifest("v1", "PersistentVolume", name, spec=spec)
    stored["metadata"]["labels"] = labels or {}
    return stored


async def make_available(kubectl, *volumes):
    await kubectl.create(*volumes)
    for name in (each["metadata"]["name"] for each in volumes):
        await kubectl.until(
            "PersistentVolume", name, lambda v: dig(v, "status.phase") == "Available"
        )


def claim(name, **spec):
    wanted = {"resources": {"requests": {"storage": "1Gi"}}, "accessModes": ["ReadWriteOnce"]}
    return manifest("v1", "PersistentVolumeClaim", name, spec=wanted | spec)


async def is_bound(kubectl, name):
    """Kubernetes tries again at an edit, and otherwise only after 15 s."""
    edited = await kubectl.patch(
        "PersistentVolumeClaim", name, metadata={"labels": {"edit": secrets.token_hex(4)}}
    )
    return dig(edited, "status.phase") == "Bound"


def mounting(name):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}


async def test_a_job_waits_for_its_claim_and_is_placed_in_its_zone(muster, kubectl, kubelets):
    preempts = {"withinClusterQueue": "LowerPriority"}
    await kubectl.create(
        flavor(),
        cluster_queue(resourceGroups=[group(any={GPU: 1})], preemption=preempts),
        local_queue(),
        priority_class("high", 10),
        *(node(zone, {GPU: size}, {ZONE: zone}) for zone, size in (("a", 1), ("b", 2))),
        gpus("low"),
    )
    await kubelets.running("low")
    await kubectl.create(gpus("train", priority="high", pod=mounting("data")))
    assert "PersistentVolumeClaim data, which does not exist" in await kubectl.waits(
        "train", "Volume"
    )
    assert condition(await kubectl.workload("low"), "Evicted") is None

    disk = volume(kubectl.namespace, {ZONE: "b__c"}, hostPath={"path": "/disk"})
    await make_available(kubectl, disk)
    await kubectl.create(claim("data", storageClassName="", volumeName=kubectl.namespace))
    await until(partial(is_bound, kubectl, "data"))

    assert nodes_of(await kubelets.running("train")) == {"b": 1}
    assert kubelets.seen["train"] == 1


async def test_a_gang_that_shares_an_unbound_claim_goes_where_one_volume_is(
    muster, kubectl, kubelets
):
    def local(host):
        term = {"key": "kubernetes.io/hostname", "operator": "In", "values": [host]}
        nodes = {"required": {"nodeSelectorTerms": [{"matchExpressions": [term]}]}}
        source = {"local": {"path": "/disk"}, "nodeAffinity": nodes}
        return volume(f"{name}-{host}", storageClassName=name, **source)

    name = kubectl.namespace
    late = {
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    await kubectl.create(manifest("storage.k8s.io/v1", "StorageClass", name, **late))
    await kubectl.create(*GPUS, *gpu_nodes(1, 2, 3))
    await make_available(kubectl, local("gpu-0"), local("gpu-2"))
    await kubectl.create(claim("data", storageClassName=name))

    await kubectl.create(gpus("pair", pods=2, pod=mounting("data")))

    assert nodes_of(await kubelets.running("pair", 2)) == {"gpu-2": 2}
    assert kubelets.seen["pair"] == 2
