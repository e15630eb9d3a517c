"""Volcano's HyperNodes, and the jobs that ask to be kept in one."""

from muster import keys
from muster.cli.check.cluster import check_cluster
from tests.support.kubectl import dig
from tests.support.manifests import GPU, job, node, queue, volcano_queue
from tests.support.scheduler_groups import pod_group, volcano_pod
from tests.support.volcano import child, hard, hyper_node, labelled, matching, task, vcjob

ONE_GPU = {"containers": [{"name": "main", "image": "any", "resources": {"limits": {GPU: 1}}}]}


def racks(**sizes):
    """Each node has room for one pod."""
    return [
        node(f"{rack}-{n}", {GPU: 1}, {"rack": rack})
        for rack, size in sizes.items()
        for n in range(size)
    ]


def workers(name, replicas, tier=None, **fields):
    spec = {"networkTopology": hard(tier)} if tier else {}
    pods = task(replicas=replicas, pod=ONE_GPU, **fields)
    return vcjob(name, pods, local_queue=None, queue="lab", **spec)


def racks_of(pods):
    """A letter for each pod, in the order of their names."""
    in_order = sorted(pods, key=lambda pod: pod["metadata"]["name"])
    return "".join(pod["spec"]["nodeName"][0] for pod in in_order)


async def says(kubectl, name, count, reason):
    def arrived(stored):
        reasons = [each["reason"] for each in dig(stored, "status.conditions") or ()]
        return (dig(stored, "status.nodeCount"), reasons) == (count, [reason])

    await kubectl.until("HyperNode", name, arrived)


async def waits(kubectl, name, saying):
    def says_it(workload):
        return saying in (dig(workload, "status.muster.reason") or "")

    await kubectl.workload(name, says_it, kind="vcjob")


async def test_a_job_keeps_to_a_hyper_node_as_the_tree_changes(kubectl, controller, kubelets):
    await kubectl.create(
        *racks(a=2, b=3, c=2),
        hyper_node("a", 1, matching("^a-"), tierName="rack"),
        hyper_node("b", 1, labelled(rack="b"), tierName="rack"),
        hyper_node("spine", 2, child("a"), child("b"), child("c")),
        volcano_queue("lab"),
        *(workers("wide", 4, 1), workers("typo", 1, "row"), workers("three", 3, "rack")),
    )
    await controller.start()

    assert racks_of(await kubelets.running("three", 3)) == "bbb"
    await waits(kubectl, "wide", "4 pods in one rack, and the largest rack could hold 3")
    await waits(kubectl, "typo", "no level 'row'; write one of tier 2, rack")
    await says(kubectl, "b", 3, "Valid")
    await says(kubectl, "spine", 5, "MemberNotFound")
    findings, _ = await check_cluster(kubectl.client, kubectl.namespace)
    found = {(f.object or "").rpartition("/")[2]: (f.severity, f.message) for f in findings}
    assert found["typo"] == ("error", "there is no level 'row'; write one of tier 2, rack")
    assert "the largest rack could hold 3" in found["wide"][1]
    assert "HyperNode c, does not exist" in found["HyperNode spine"][1]
    assert "three" not in found

    wider = hyper_node("a", 1, matching("^[ac]-"))["spec"]
    await kubectl.patch("HyperNode", "a", spec=wider)
    assert sorted(racks_of(await kubelets.running("wide", 4))) == [*"aacc"]
    await says(kubectl, "spine", 7, "MemberNotFound")


async def test_partitions_and_subgroups_each_keep_to_one(kubectl, controller, kubelets):
    pairs = {"totalPartitions": 2, "partitionSize": 2, "networkTopology": hard(1)}
    policy = {"subGroupSize": 2, "matchLabelKeys": ["pair"], "networkTopology": hard(1)}
    await kubectl.create(
        *racks(a=3, b=3, c=3, d=3),
        *(hyper_node(rack, 1, labelled(rack=rack)) for rack in "abcd"),
        volcano_queue("lab"),
        workers("parts", 4, partitionPolicy=pairs),
        pod_group("subs", minMember=4, queue="lab", subGroupPolicy=[policy]),
    )
    await controller.start()
    first = racks_of(await kubelets.running("parts", 4))
    assert first[0] == first[1] != first[2] == first[3]

    def member(name):
        pod = volcano_pod(name, "subs", job="alone" if name == "z-0" else None, **ONE_GPU)
        pod["metadata"]["labels"]["pair"] = name[0]
        return pod

    for name in ("z-0", "x-0", "y-0", "x-1", "y-1"):
        await kubectl.create(member(name))
    pods = await kubelets.running("subs", 4)
    second = racks_of(pods)
    assert second[0] == second[1] != second[2] == second[3]

    for name in ("x-0", "y-0"):
        await kubectl.delete("Pod", name)
        await kubectl.until_gone("Pod", name)
    await kubectl.create(member("y-2"))
    again = await kubectl.until("Pod", "y-2", lambda pod: pod["spec"].get("nodeName"))
    assert racks_of([again]) == second[2]
    assert (await kubectl.get("Pod", "z-0"))["spec"]["schedulingGates"]


async def test_a_later_partition_waits_for_a_whole_rack(kubectl, controller, kubelets):
    pairs = {"totalPartitions": 3, "partitionSize": 2, "minPartitions": 2}
    await kubectl.create(
        *racks(a=2, b=2),
        *(hyper_node(rack, 1, labelled(rack=rack)) for rack in "ab"),
        volcano_queue("lab"),
        workers("parts", 6, partitionPolicy=pairs | {"networkTopology": hard(1)}),
    )
    await controller.start()
    first = await kubelets.running("parts", 4)

    for rank in (0, 2, 3):
        await kubelets.exit(first[rank])

    for name in ("parts-worker-4", "parts-worker-5"):
        pod = await kubectl.until("Pod", name, lambda pod: pod["spec"].get("nodeName"))
        assert racks_of([pod]) == racks_of([first[2]])


async def test_with_no_hyper_nodes_any_tier_is_the_whole_cluster(kubectl, muster, kubelets):
    within = job("within", annotations={keys.WITHIN: "Rack"})
    await kubectl.create(*queue(cpu=2), vcjob("anywhere", networkTopology=hard(1)), within)

    await kubelets.running("anywhere")
    reason = await kubectl.waits("within", "NoNode")
    assert "there is no level 'Rack'" in reason

    await kubectl.create(hyper_node("a", 1, "node", tierName="rack"))
    await kubelets.running("within")
