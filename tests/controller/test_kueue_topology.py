"""Kueue's Topology and annotations, from the manifest to the node of each pod."""

import pytest

from muster.kube.errors import Forbidden
from tests.support import manifests, pods
from tests.support.kubectl import condition, dig
from tests.support.manifests import KUEUE, asking, template
from tests.support.volcano import uids
from tests.support.waiting import until

HOSTNAME, INDEX = "kubernetes.io/hostname", "batch.kubernetes.io/job-completion-index"
GROUP_INDEX = f"{KUEUE}/pod-group-pod-index"
TOPOLOGY_GATE = {"name": f"{KUEUE}/topology"}
CPUS = {"a1": 2, "a2": 1, "b1": 2, "b2": 2}


def racks():
    """The node `node` is in no rack."""
    labels = {name: {"pool": "racked", "rack": name[0]} for name in CPUS}
    return [
        *(manifests.node(name, {"cpu": cpu}, labels[name]) for name, cpu in CPUS.items()),
        manifests.topology("racks", "rack", HOSTNAME, version="v1beta1"),
        manifests.flavor(nodeLabels={"pool": "racked"}, topologyName="racks"),
        manifests.cluster_queue(cpu=16),
        manifests.local_queue(),
    ]


def member(name, rank):
    written = pods.member("group", name, 3, labels={GROUP_INDEX: str(rank)})
    return asking(written, preferred_topology="rack")


def by_rank(found, label):
    nodes = {int(pod["metadata"]["labels"][label]): pod["spec"]["nodeName"] for pod in found}
    return [nodes[rank] for rank in sorted(nodes)]


def hosts(workload):
    listed = dig(workload, "status.admission.podSetAssignments.0.topologyAssignment.domains")
    return [each["values"][0] for each in listed or () for _ in range(each["count"])]


async def test_ranks_keep_their_nodes_through_a_restart_and_the_loss_of_the_topology(
    muster, kubectl, kubelets
):
    await kubectl.create(*racks())
    racked = asking(template(), required_topology="rack")
    with pytest.raises(Forbidden, match=r"Job bad: .*podset-slice-size needs .*; add that"):
        await kubectl.create(manifests.job("bad", template=asking(racked, slice_size="2")))
    with pytest.raises(Forbidden, match=r"Pod bad: .*write the node label"):
        await kubectl.create(asking(pods.pod("bad"), required_topology="a rack"))

    await kubectl.create(asking(pods.pod("single"), required_topology=HOSTNAME))
    (single,) = await kubelets.running("single")
    assert single["spec"]["nodeSelector"] == {
        "pool": "racked",
        HOSTNAME: single["spec"]["nodeName"],
    }
    await kubelets.finish("single")

    await kubectl.create(manifests.job("train", pods=4, template=racked, completionMode="Indexed"))
    first = await kubelets.running("train", 4)
    workload = await kubectl.workload("train", lambda w: condition(w, "PodsReady"))
    assert by_rank(first, INDEX) == hosts(workload)
    assert sorted(hosts(workload)) == ["b1", "b1", "b2", "b2"]
    request = dig(workload, "spec.podSets.0.topologyRequest")
    assert request == {"required": "rack", "podIndexLabel": INDEX}
    for pod in first:
        assert pod["spec"]["nodeSelector"] == {"pool": "racked", HOSTNAME: pod["spec"]["nodeName"]}

    for rank in (2, 0, 1):
        created = await kubectl.create(member(rank, rank))
        assert TOPOLOGY_GATE in created["spec"]["schedulingGates"]
    members = await kubelets.running("group", 3)
    planned = hosts(await kubectl.until("Workload", "group", hosts))
    assert by_rank(members, GROUP_INDEX) == planned
    assert planned[0] != planned[2]

    await muster.kill()
    await kubectl.delete("Topology", "racks")
    await muster.start()
    for pod in members[::2]:
        await kubelets.exit(pod, 1)
    await kubectl.create(member("again-2", 2), member("again-0", 0))
    await until(lambda: kubelets.seen["group"] == 5)
    assert by_rank(await kubelets.running("group", 3), GROUP_INDEX) == planned
    assert hosts(await kubectl.get("Workload", "group")) == planned
    assert uids(kubelets.live("train")) == uids(first)

    await kubectl.create(pods.pod("stray", None, schedulingGates=[TOPOLOGY_GATE]))
    assert "Topology racks" in await kubectl.waits("stray", "QueueInactive", kind="Pod")
    await kubelets.finish("train", 4)
    await kubectl.create(manifests.topology("racks", "rack"))
    (stray,) = await kubelets.running("stray")
    assert stray["spec"]["nodeName"] in ("b1", "b2")
