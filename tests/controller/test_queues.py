"""Queues as their operator sees them: both versions, what is refused, and what turns inactive."""

from pathlib import Path

import pytest

from muster.kube.errors import Invalid
from tests.support.kubectl import condition, dig, message
from tests.support.manifests import (
    GPU,
    KUEUE,
    cluster_queue,
    flavor,
    group,
    job,
    kueue,
    local_queue,
    node,
    priority_class,
    queue,
)

LIMITED = [group(any={"cpu": {"nominalQuota": 1, "borrowingLimit": 1}})]
UNEVEN = [group(a={"cpu": 1, "memory": 1}, b={"cpu": 1})]
TWICE = [{**group(any={"cpu": 1}), "flavors": group(any={"cpu": 1})["flavors"] * 2}]
BORROWS = {"borrowWithinCohort": {"policy": "LowerPriority"}}


@pytest.mark.parametrize(
    ("invalid", "complaint"),
    [
        (cluster_queue(cpu=-1), "nominalQuota"),
        (cluster_queue(cpu="-1"), "nominalQuota"),
        (cluster_queue(cpu="4GB"), "nominalQuota"),
        (cluster_queue(resourceGroups=LIMITED), "need a cohortName"),
        (cluster_queue(resourceGroups=UNEVEN), "exactly the coveredResources"),
        (cluster_queue(resourceGroups=TWICE), "Duplicate value"),
        (cluster_queue(cohort="a", cohortName="b"), "two spellings"),
        (cluster_queue(queueingStrategy="LIFO"), "queueingStrategy"),
        (cluster_queue(preemption=BORROWS), "needs a reclaimWithinCohort"),
        (
            cluster_queue(flavorFungibility={"preference": "PreemptionOverBorrowing"}),
            "TryNextFlavor",
        ),
        (kueue("Cohort", "root", resourceGroups=LIMITED), "need a parentName"),
        (flavor(tolerations=[{"value": "x"}]), "needs operator: Exists"),
        (flavor(nodeTaints=[{"key": "x", "effect": "Sometimes"}]), "effect"),
    ],
)
async def test_the_crds_refuse(kubectl, invalid, complaint):
    with pytest.raises(Invalid, match=complaint):
        await kubectl.create(invalid, query={"dryRun": "All"})


async def test_what_the_crds_cannot_see_makes_one_queue_inactive(muster, kubectl, kubelets):
    def one(name, flavor_name):
        return cluster_queue(name, resourceGroups=[group(**{flavor_name: {"cpu": 1}})])

    lends = {"cpu": {"nominalQuota": 1, "lendingLimit": 2}}
    checks = {"admissionChecks": [{"name": "provision"}]}
    cases = [
        (one("no-flavor", "absent"), "FlavorNotFound", "absent does not exist"),
        (one("topology", "racks"), "TopologyNotFound", "Topology racks of ResourceFlavor racks"),
        (
            cluster_queue("checks", admissionChecksStrategy=checks),
            "AdmissionCheckNotFound",
            "does not exist",
        ),
        (
            cluster_queue("old", 1, "v1beta1", admissionChecks=["x"]),
            "AdmissionCheckNotFound",
            "does not exist",
        ),
        (
            cluster_queue("twice", resourceGroups=[group(any={"cpu": 1})] * 2),
            "Invalid",
            "cpu twice",
        ),
        (
            cluster_queue("lends", cohort="c", resourceGroups=[group(any=lends)]),
            "Invalid",
            "lendingLimit",
        ),
        (cluster_queue("cycle", cohortName="a"), "CohortCycle", "a -> b -> a"),
    ]
    await kubectl.create(kueue("Cohort", "a", parentName="b"), kueue("Cohort", "b", parentName="a"))
    await kubectl.create(*queue(), flavor("racks", nodeLabels={"a": "b"}, topologyName="racks"))
    for manifest, reason, text in cases:
        name = manifest["metadata"]["name"]
        await kubectl.create(manifest, local_queue(name), job(name, name))
        found = await kubectl.until("ClusterQueue", name, lambda q: condition(q, "Active"))
        assert condition(found, "Active") == ("False", reason)
        assert text in message(found, "Active")
        assert text in await kubectl.waits(name, "QueueInactive")
    await kubectl.until(
        "LocalQueue", "cycle", lambda q: condition(q, "Active")[1] == "ClusterQueueIsInactive"
    )
    await kubectl.create(job("fine"))
    await kubelets.running("fine")

    await kubectl.patch("Cohort", "b", spec={"parentName": None})

    await kubelets.running("cycle")
    assert set(+kubelets.seen) == {"fine", "cycle"}


async def test_fields_that_are_not_acted_on_are_named(muster, kubectl):
    scope = {"mode": "Wide"}
    await kubectl.create(*queue(admissionScoop=scope, preemption={"withinClusterQeue": "Any"}))
    await kubectl.create(job("train", annotations={f"{KUEUE}/podset-preferred-topology": "rack"}))

    found = await kubectl.until("ClusterQueue", "team", lambda q: condition(q, "FieldsIgnored"))

    assert "spec.admissionScoop, spec.preemption.withinClusterQeue" in message(
        found, "FieldsIgnored"
    )
    assert found["spec"]["admissionScoop"] == scope
    said = (await kubectl.event("FieldsIgnored", "train"))["message"]
    assert "podset-preferred-topology" in said
    assert (
        dig(await kubectl.workload("train"), "metadata.annotations.muster/ignored-fields") == said
    )


async def test_a_job_that_is_gated_is_not_admitted(muster, kubectl, kubelets):
    gate = f"{KUEUE}/admission-gated-by"
    await kubectl.create(*queue(cpu=2), job("gated", annotations={gate: "example.com/budget"}))
    assert "example.com/budget" in await kubectl.waits("gated", "Gated")
    await kubectl.patch("Job", "gated", metadata={"annotations": {gate: None}})
    await kubelets.running("gated")


async def test_kubectl_shows_what_kueues_users_know(muster, kubectl, kubelets):
    await kubectl.create(flavor(), cluster_queue(version="v1beta1", cohort="old-spelling"))
    await kubectl.create(local_queue(), priority_class("high", 10), job("train"))
    await kubectl.usage("team", {"any/cpu": "1"})
    for kind in ("ClusterQueue", "LocalQueue"):
        await kubectl.until(kind, "team", lambda q: q["status"]["admittedWorkloads"])

    async def table(name):
        return [line.split() for line in (await kubectl.run("get", name)).splitlines()]

    assert await table("cq") == [
        ["NAME", "COHORT", "PENDING", "WORKLOADS"],
        ["team", "old-spelling", "0"],
    ]
    assert (await table("lq"))[1] == ["team", "team", "0", "1"]
    assert (await table("wl"))[1][1:4] == ["team", "team", "True"]
    assert (await table("wpc"))[1] == ["high", "10"]
    assert (await table("rf"))[1][0] == "any"
    old = await kubectl.run(
        "get", f"localqueues.v1beta1.{KUEUE}", "-ojsonpath={..flavorUsage[0].name}"
    )
    assert old == "any"


async def test_the_namespace_selector(muster, kubectl, kubelets):
    await kubectl.create(
        *queue(namespaceSelector={"matchLabels": {"team": "vision"}}), job("train")
    )
    assert kubectl.namespace in await kubectl.waits("train", "WrongNamespace")
    await kubectl.patch("Namespace", kubectl.namespace, metadata={"labels": {"team": "vision"}})
    await kubelets.running("train")


async def test_quotas_and_flavors_may_change_under_running_jobs(muster, kubectl, kubelets):
    await kubectl.create(*queue(cpu=2), job("first", cpu=2))
    await kubelets.running("first")
    await kubectl.apply(cluster_queue(cpu=1))
    await kubectl.delete("ResourceFlavor", "any")
    await kubectl.create(job("second"))
    await kubectl.waits("second", "QueueInactive")
    await kubectl.create(flavor())
    await kubectl.waits("second", "Quota")
    await kubectl.apply(cluster_queue(cpu=3))
    await kubelets.running("second")
    assert kubelets.seen["first"] == 1


async def test_a_deleted_queue_stays_until_its_jobs_end(muster, kubectl, kubelets):
    await kubectl.create(*queue(cpu=2), job("train"))
    await kubelets.running("train")
    await kubectl.until("ClusterQueue", "team", lambda q: dig(q, "metadata.finalizers"))
    await kubectl.delete("ClusterQueue", "team")
    await kubectl.until(
        "ClusterQueue", "team", lambda q: condition(q, "Active") == ("False", "Terminating")
    )
    await kubelets.finish("train")
    await kubectl.until_gone("ClusterQueue", "team")
    await kubectl.until(
        "LocalQueue", "team", lambda q: condition(q, "Active")[1] == "ClusterQueueDoesNotExist"
    )


async def test_the_example(muster, kubectl, kubelets):
    example = Path(__file__).parents[2] / "examples" / "queues.yaml"
    await kubectl.run("apply", "-f", example)
    await kubectl.create(
        node("gpus", {GPU: 8}), job("train", "research", requests={GPU: 1}, pods=6)
    )
    await kubelets.running("train", 6)
    await kubectl.create(job("more", "research", requests={GPU: 1}))
    await kubectl.waits("more")


async def test_past_usage_orders_a_queue_and_outlives_a_restart(controller, kubectl, kubelets):
    def consumed(local):
        return dig(local, "status.fairSharing.admissionFairSharingStatus.consumedResources")

    await controller.start(admissionFairSharing={"usageSamplingInterval": "1s"})
    scope = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    light = local_queue("light", "team", fairSharing={"weight": 2})
    await kubectl.create(*queue(admissionScope=scope), light, job("first"))
    await kubelets.running("first")
    early = consumed(await kubectl.until("LocalQueue", "team", consumed))
    await kubectl.until("LocalQueue", "team", lambda local: consumed(local) != early)
    await kubectl.until("LocalQueue", "light", lambda local: consumed(local) == {})
    await controller.kill()
    # Much more than the running job could add, so only the stored usage explains the order.
    usage = {"consumedResources": {"cpu": "900m"}}
    await kubectl.patch(
        "LocalQueue",
        "light",
        "status",
        status={"fairSharing": {"admissionFairSharingStatus": usage}},
    )
    await controller.start()
    await kubectl.create(job("older", "light"), job("newer"))
    await kubectl.waits("older")
    await kubectl.waits("newer")

    said = await controller.command("why", "older", "-n", kubectl.namespace)
    assert "2nd in line, behind newer" in said
    await kubelets.finish("first")
    await kubelets.running("newer")
    assert "older" not in +kubelets.seen
