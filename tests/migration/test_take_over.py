"""One cluster's whole way: from the incumbents to muster, in two steps, and back."""

import gzip
import json
from base64 import b64decode

import pytest

from muster.api.installation.names import CONTROLLER
from muster.cli.check import permissions
from muster.cli.check.cluster import check_cluster
from muster.controller.state import discovery
from muster.install import apply as install_apply
from muster.integrations.volcano.integration import VOLCANO
from muster.kube.errors import ApiError, Invalid, KubeError, Unreachable
from muster.kube.resource import CONFIG_MAPS, CRDS, Json, Key, Resource
from muster.local.ports import Port
from muster.migration import adopt, takeover
from tests.migration import cluster, way_back
from tests.migration.cluster import CHECKS, DEPLOYMENTS, VALIDATING
from tests.support import accounts, incumbents, manifests, training, volcano
from tests.support.flawed import FLAWED
from tests.support.kubectl import dig
from tests.support.manifests import KUEUE
from tests.support.scheduler_groups import volcano_pod
from tests.support.volcano import uids
from tests.support.waiting import until

INSTALL = ("install", "--crds-only")
TAKE_OVER = (*INSTALL, "--take-over", "--abandon", "MultiKueueCluster")
EAGER = manifests.job("eager", suspend=False)
RUNNING = {"spark": 2, "batch": 2, "torch": 2, "mpi": 1, "mpi-launcher": 1, "gang": 2}
RUNNING["delivered"] = 1


async def test_a_migration_in_two_steps(
    plane, kubectl, kubelets, controller, muster, tmp_path, monkeypatch
):
    await cluster.define(kubectl)
    line = await cluster.kueues_part(kubectl)
    await cluster.mpis_part(kubectl)
    await cluster.volcanos_part(kubectl)
    app = {"apiVersion": "example.com/v1", "kind": "App", "metadata": {"name": "app", "uid": "1"}}
    await kubectl.create(incumbents.owned(manifests.workload("app"), app))
    await cluster.controllers(kubectl, Port())
    before = {job: uids(await kubelets.running(job, count)) for job, count in RUNNING.items()}

    await refusals(kubectl, muster)
    await a_take_over_is_cut_short(kubectl.client, monkeypatch)
    code, said = await muster(*TAKE_OVER, "--leave", "volcano.sh")
    assert code == 0, said
    await stored_objects_are_whole(kubectl)
    with pytest.raises(ApiError, match="muster-is-not-running-yet"):
        await kubectl.create(EAGER, query={"dryRun": "All"})
    await accounts.grant(plane)
    await controller.start()
    assert dig(await kubectl.create(EAGER, query={"dryRun": "All"}), "spec.suspend")
    await volcano_is_unmanaged(kubectl, muster, tmp_path)
    code, said = await muster(*TAKE_OVER)
    assert code == 0, said
    await nothing_of_theirs_blocks(kubectl)

    assert "lab" in await kubectl.waits("unbound", kind="vcjob")
    await kubectl.usage("team", {"any/cpu": "4"})
    await kubectl.until("Queue", "lab", lambda q: dig(q, "status.allocated.cpu") == "2")
    await kubectl.until("Queue", "default", lambda q: dig(q, "status.allocated.cpu") == "2")
    await kubectl.until("Queue", "spark", lambda q: dig(q, "status.allocated.cpu") == "3")
    await kubectl.until("Service", "gang")
    await kubectl.until("HyperNode", "r1", lambda rack: dig(rack, "status.nodeCount") == 1)
    order = "status.admission.podSetAssignments.0.order"
    assert dig(await kubectl.workload("gang", kind="vcjob"), order) == [0, 2]
    await training.reaches(kubectl, "Running", "mpi", "MPIJob")
    as_v1 = Resource("kubeflow.org/v1", "mpijobs"), Key("default", "mpi")
    assert dig(await kubectl.client.get(*as_v1, Json), "spec.writtenAs") == "v2beta1"
    assert {job: uids(kubelets.live(job)) for job in RUNNING} == before
    assert {job: kubelets.seen[job] for job in RUNNING} == RUNNING

    await their_jobs_go_on(kubectl, kubelets, line)
    await their_checks_go_on(kubectl, kubelets)
    await the_crds_refuse_what_check_refuses(kubectl)
    await way_back.jobs_wait_and_shrink(kubectl, kubelets, line[0])
    await check_misses_a_permission(kubectl.client)
    await controller.stop()
    code, said = await muster("uninstall")
    assert code == 0, said
    await way_back.kueue_can_clear_what_muster_wrote(kubectl, line[0])


async def refusals(kubectl, muster):
    code, said = await muster(*INSTALL)
    named = (
        "Deployment default/kueue",
        "mpijobs.kubeflow.org",
        "--leave volcano.sh",
        "keeps its state",
    )
    assert (code, [word for word in named if word not in said]) == (1, [])
    assert "bystander" not in said
    code, said = await muster(*INSTALL, "--take-over")
    assert (code, "App default/app is queued by Kueue" in said) == (1, True)
    assert "MultiKueueCluster unused: muster does not serve" in said
    assert len(await kubectl.client.list(VALIDATING, Json)) == 3
    _, said = await muster("check")
    named = ("Kueue: it is installed", "App default/app", "ClusterQueue team: ", "spec.novelty")
    assert [word for word in named if word not in said] == []
    await kubectl.delete("Workload", "app")


async def a_take_over_is_cut_short(client, monkeypatch):
    """Just before the last write of every job. No controller may start on that."""
    carry_out = adopt._carry_out

    async def all_but_the_last(client, writes):
        await carry_out(client, list(writes)[:-1])
        raise Unreachable

    monkeypatch.setattr(adopt, "_carry_out", all_but_the_last)
    planned = await takeover.plan(client, [VOLCANO], take_over=True, abandon=["MultiKueueCluster"])
    with pytest.raises(Unreachable):
        await takeover.carry_out(client, planned, print)
    with pytest.raises(KubeError, match="are Kueue's"):
        await discovery.refuse_kueues_crds(client)


async def stored_objects_are_whole(kubectl):
    spec = (await kubectl.get("ClusterQueue", "team"))["spec"]
    assert (spec["cohort"], spec["novelty"]) == ("all", {"a": 1})
    cohorts = await kubectl.client.get(CRDS, Key("", f"cohorts.{KUEUE}"), Json)
    assert cohorts["status"]["storedVersions"] == ["v1beta2"]
    assert await kubectl.get("Cohort", "all")
    assert len(await kubectl.client.list(Resource(f"{KUEUE}/v1beta1", "workloads"), Json)) == 7


async def volcano_is_unmanaged(kubectl, muster, folder):
    await kubectl.usage("team", {"any/cpu": "4"})
    _, said = await muster("jobs", "-o", "json")
    assert {job["name"] for job in json.loads(said)["items"]} >= {"batch", "torch", "mpi"}
    assert '"gang"' not in said
    (folder / "job.json").write_text(json.dumps(volcano.vcjob("new")))
    code, said = await muster("run", "-f", str(folder / "job.json"))
    assert (code, "is not muster's" in said) == (1, True)
    assert [queue["metadata"]["name"] for queue in await kubectl.list("Queue")] == ["lab", "spark"]
    assert "muster" not in (await kubectl.get("vcjob", "gang"))["status"]
    assert await replicas(kubectl) == {"kueue": 0, "volcano": 1}
    findings, _ = await check_cluster(kubectl.client, "")
    said = {finding.object: finding.severity for finding in findings}
    assert said == {
        "Volcano": "note",
        "Queue lab": "note",
        "ClusterQueue team": "warning",
        "MultiKueueCluster unused": "error",
    }


async def replicas(kubectl):
    found = await kubectl.client.list(DEPLOYMENTS, Json)
    return {each["metadata"]["name"]: each["spec"]["replicas"] for each in found}


async def nothing_of_theirs_blocks(kubectl):
    client = kubectl.client
    assert await replicas(kubectl) == {"kueue": 0, "volcano": 0}
    assert [w["metadata"]["name"] for w in await client.list(VALIDATING, Json)] == ["bystander"]
    for finalized in (*await client.list(CHECKS, Json), await kubectl.get("ResourceFlavor", "any")):
        assert not finalized["metadata"].get("finalizers")
    maps = await client.list(CONFIG_MAPS, Json, query={"labelSelector": "muster/kept-from"})
    kept = [json.loads(gzip.decompress(b64decode(m["binaryData"]["object"]))) for m in maps]
    specs = {each["metadata"]["name"]: each["spec"] for each in kept if "spec" in each}
    assert (len(kept), specs["kueue"]) == (16, {"replicas": 1})
    assert specs[f"workloads.{KUEUE}"]["conversion"]["strategy"] == "Webhook"


async def their_jobs_go_on(kubectl, kubelets, line):
    first, second = line
    await kubelets.finish("torch", 2)
    await training.reaches(kubectl, "Succeeded", "torch")
    await kubelets.running(first, 2)
    await kubectl.waits(second)

    await kubectl.patch(
        "Workload", dig(await kubectl.workload("batch"), "metadata.name"), spec={"active": False}
    )
    await kubectl.until("Job", "batch", lambda job: not dig(job, "spec.template.spec.nodeSelector"))

    await kubelets.finish("mpi-launcher")
    await training.reaches(kubectl, "Succeeded", "mpi", "MPIJob")

    await kubectl.create(volcano_pod("spark-another", "spark", cpu=2))
    await kubectl.until("Queue", "spark", lambda q: dig(q, "status.allocated.cpu") == "5")
    await kubelets.finish("spark", 3)
    await kubectl.until("Queue", "spark", lambda q: not dig(q, "status.allocated"))

    gang = kubelets.live("gang")
    await kubectl.evict("gang-worker-0")
    await volcano.replaced(kubelets, "gang", gang, 2)
    await kubelets.finish("gang", 2)
    await volcano.reaches(kubectl, "gang", "Completed", retryCount=1)
    await kubelets.running("unbound")
    assert dig(await kubectl.get("vcjob", "done"), "status.state.phase") == "Completed"
    assert not kubelets.seen["done"]


async def their_checks_go_on(kubectl, kubelets):
    for name, state in (("ordered", "Ready"), ("delivered", "Retry")):
        workload = await kubectl.workload(name)
        assert dig(workload, "status.admission")
        assert not dig(workload, "status.schedulingStats")
        status = {"admissionChecks": [workload["status"]["admissionChecks"][0] | {"state": state}]}
        await kubectl.patch("Workload", workload["metadata"]["name"], "status", status=status)
    await kubelets.running("ordered")
    await kubectl.until(
        "Job", "delivered", lambda j: not dig(j, "spec.template.metadata.annotations")
    )


async def the_crds_refuse_what_check_refuses(kubectl):
    for manifest in FLAWED.values():
        with pytest.raises(Invalid):
            await kubectl.create(manifest, query={"dryRun": "All"})


async def check_misses_a_permission(client):
    assert await permissions.check(client) == []
    role = Resource(install_apply.BINDINGS.api_version, "clusterroles"), Key("", CONTROLLER)
    rules = (await client.get(*role, Json))["rules"]
    await client.patch(*role, {"rules": [r for r in rules if r["resources"] != ["pods"]]})
    (finding,) = await until(lambda: permissions.check(client))
    assert "it may not create, delete, get, list, patch, watch pods" in finding.message
