"""The ProvisioningRequest check, with the real kube-scheduler and a stand-in for the autoscaler."""

import pytest

from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.errors import Forbidden
from tests.support import accounts
from tests.support.autoscalers import ClusterAutoscaler
from tests.support.kubectl import Kubectl, condition, dig, message
from tests.support.manifests import (
    GPU,
    KUEUE,
    cluster_queue,
    flavor,
    group,
    job,
    local_queue,
    manifest,
    template,
    topology,
)
from tests.support.provisioning import (
    CONSUMES,
    EXPIRES_AFTER,
    NOT_FOUND,
    Provisioner,
    holds,
    provisioning_check,
)
from tests.support.volcano import task, vcjob
from tests.support.waiting import until

GATED_BY = f"{KUEUE}/admission-gated-by"


async def request_of(kubectl, name, attempt=1, test=bool, kind="Job"):
    workload = (await kubectl.workload(name, kind=kind))["metadata"]["name"]
    return await kubectl.until("ProvisioningRequest", f"{workload}-nodes-{attempt}", test)


async def says(kubectl, name, words, kind="Job"):
    return await kubectl.workload(
        name, lambda w: words in (dig(w, "status.muster.reason") or ""), kind
    )


async def test_a_gang_gets_its_nodes_by_request_and_leaves_no_request_behind(
    muster, kubectl, kubelets, plane
):
    defaults = {"limits": [{"type": "Container", "defaultRequest": {"memory": "1Gi"}}]}
    await kubectl.delete("Node", "node")
    await kubectl.create(
        manifest("v1", "LimitRange", "defaults", spec=defaults),
        topology("racks", "rack"),
        flavor(nodeLabels={"pool": "gpus"}, topologyName="racks"),
        *provisioning_check(retryStrategy={"backoffBaseSeconds": 1}),
        cluster_queue(
            resourceGroups=[group(any={GPU: 99, "memory": "99Gi"})],
            admissionChecksStrategy={"admissionChecks": [{"name": "nodes"}]},
        ),
        local_queue(),
    )
    check = await kubectl.until("AdmissionCheck", "nodes", lambda c: condition(c, "Active"))
    assert "install the cluster autoscaler's CRD" in message(check, "Active")

    pool = Provisioner(kubectl, {GPU: 4}, lambda n: {"pool": "gpus", "rack": "r1"}, most=2)
    async with pool, ClusterAutoscaler(kubectl, kubelets, most=9) as by_pending_pods:
        pair = job("pair", requests={GPU: 4}, pods=2, annotations={f"provreq.{KUEUE}/a": "b"})
        in_one_rack = {f"{KUEUE}/podset-required-topology": "rack"}
        pair["spec"]["template"]["metadata"] = {"annotations": in_one_rack}
        await kubectl.create(pair)
        request = await request_of(kubectl, "pair", test=lambda r: holds(r, "Provisioned"))
        (asked,) = await kubectl.list("PodTemplate")
        assert request["spec"]["parameters"] == {"a": "b"}
        assert dig(asked, "template.spec.nodeSelector") == {"pool": "gpus"}
        assert dig(asked, "template.spec.containers.0.resources.requests.memory") == "1Gi"

        await pool.boot(1)
        await says(kubectl, "pair", "waiting for the nodes of its ProvisioningRequest")
        await muster.kill()
        await muster.start()
        assert not kubelets.seen["pair"]
        await pool.boot()
        pods = await kubelets.running("pair", 2)
        assert {pod["spec"]["nodeName"] for pod in pods} == {"new-1", "new-2"}
        assert {pod["metadata"]["annotations"][CONSUMES] for pod in pods} == {
            dig(request, "metadata.name")
        }
        request = await request_of(kubectl, "pair", test=lambda r: holds(r, "BookingExpired"))
        assert (len(pool.seen), by_pending_pods.size) == (1, 0)

        # The pool is at its maximum, so this request fails at last, and is made again.
        await kubectl.create(vcjob("more", task(requests={GPU: 4})))
        await says(kubectl, "more", NOT_FOUND, "vcjob")
        pool.now += EXPIRES_AFTER + 1
        await request_of(kubectl, "more", 2, kind="vcjob")
        await kubectl.delete("vcjob", "more")

        # Somebody else's template has the name that this job needs, and is left alone.
        await kubectl.create(job("blocked", requests={GPU: 1}, annotations={GATED_BY: "a.b/c"}))
        name = f"ppt-{dig(await kubectl.workload('blocked'), 'metadata.name')}-nodes-1-main"
        await kubectl.create(manifest("v1", "PodTemplate", name, template=template()))
        await kubectl.patch("Job", "blocked", metadata={"annotations": {GATED_BY: None}})
        await kubectl.event("FailedCreate", "blocked", "is in the way")
        async with Client(kubeconfig.load([accounts.of_controller(plane)])) as client:
            with pytest.raises(Forbidden, match="only for Workloads"):
                await Kubectl(client, kubectl.namespace, plane).delete("PodTemplate", name)
        await kubectl.delete("Job", "blocked")
        await kubectl.until_gone("Job", "blocked")
        await kubectl.delete("PodTemplate", name)

        full = {"hard": {"count/podtemplates": 0}}
        await kubectl.create(manifest("v1", "ResourceQuota", "none", spec=full))
        await kubectl.until("ResourceQuota", "none", lambda quota: dig(quota, "status.used"))
        await until(lambda: is_refused(kubectl))
        await kubectl.create(job("refused", requests={GPU: 1}))
        await kubectl.event("FailedCreate", "refused", "exceeded quota: none")

        assert kubelets.seen["pair"] == 2
        await pool.say(request, "CapacityRevoked", "Revoked", "its time is up")
        await kubectl.workload("pair", lambda w: w["spec"]["active"] is False)
        await kubectl.until_none("ProvisioningRequest")
        await kubectl.until_none("PodTemplate")
        assert set(+kubelets.seen) == {"pair"}


async def is_refused(kubectl):
    """The API server takes a moment to apply a new ResourceQuota."""
    try:
        probe = manifest("v1", "PodTemplate", "probe", template=template())
        await kubectl.create(probe, query={"dryRun": "All"})
    except Forbidden as error:
        return "exceeded quota" in str(error)
    return False
