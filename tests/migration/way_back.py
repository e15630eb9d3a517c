"""Kueue's writes to the Workloads that muster leaves: server-side applies, under its own schema."""

import json

from muster.kube.resource import CRDS, Json, Key, Resource
from tests.support import incumbents, manifests
from tests.support.kubectl import dig
from tests.support.manifests import KUEUE
from tests.support.waiting import until

WORKLOADS = Resource(f"{KUEUE}/v1beta2", "workloads")
ADMISSION, RECLAIMABLE = "kueue-admission", "kueue-reclaimable-pods"
KEYED_BY = {
    "resourceRequests": ["name"],
    "reclaimablePods": ["name"],
    "admission.properties.podSetAssignments": ["name"],
    "schedulingStats.properties.evictions": ["reason", "underlyingCause"],
}
THEIRS = incumbents.condition("Audited") | {"message": ""}


async def jobs_wait_and_shrink(kubectl, kubelets, running):
    await kubectl.create(manifests.job("late", pods=4))
    await kubectl.waits("late")
    await kubelets.exit(kubelets.live(running)[0])
    await kubectl.workload(running, lambda found: dig(found, "status.reclaimablePods"))
    await apply(kubectl, running, "auditor", conditions=[THEIRS])


async def kueue_can_clear_what_muster_wrote(kubectl, running):
    await restore_schema(kubectl)
    requests = [{"name": "main", "resources": {"cpu": "4"}}]
    await apply(kubectl, "late", ADMISSION, resourceRequests=requests)
    admitted = await apply(kubectl, "late", ADMISSION, **incumbents.admitted(main=4))
    assert admitted.keys() == {"admission", "conditions"}

    await apply(kubectl, running, ADMISSION, **incumbents.admitted(main=2))
    evicted = await apply(kubectl, running, ADMISSION, resourceRequests=requests)
    assert evicted.keys() == {"conditions", "reclaimablePods", "resourceRequests"}
    assert evicted["conditions"] == [THEIRS]
    assert "reclaimablePods" not in await apply(kubectl, running, RECLAIMABLE)


async def apply(kubectl, job, manager, **status):
    """Returns the status that results."""
    name = dig(await kubectl.workload(job), "metadata.name")
    body = manifests.manifest(WORKLOADS.api_version, "Workload", name, status=status)
    stored = await kubectl.client.apply(WORKLOADS, Key("default", name), body, "status", manager)
    return json.loads(stored)["status"]


async def restore_schema(kubectl):
    """Kueue's has nothing atomic where muster's has, and no `status.muster`."""
    key = Key("", f"workloads.{KUEUE}")
    versions = (await kubectl.client.get(CRDS, key, Json))["spec"]["versions"]
    for version in versions:
        status = dig(version, "schema.openAPIV3Schema.properties.status")
        fields = status["properties"]
        del status["x-kubernetes-preserve-unknown-fields"]
        del fields["muster"], fields["admission"]["x-kubernetes-map-type"]
        for path, keys in KEYED_BY.items():
            listed = dig(fields, path)
            listed |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": keys}
            listed["items"]["required"] = keys
    await kubectl.client.patch(CRDS, key, {"spec": {"versions": versions}})

    async def is_served():
        return not dig(await kubectl.workload("late"), "status.muster")

    await until(is_served, "Kueue's schema")
