"""A cluster that has the JobSet controller: from Kueue to muster, and then to muster alone."""

import json

from muster.core.model.constraints import HOSTNAME
from muster.kube.resource import CRDS, Json, Key
from tests.migration import cluster
from tests.migration.cluster import POOL
from tests.support import accounts, exclusive, incumbents, jobset_controller, jobsets, manifests
from tests.support.admission import mutating
from tests.support.jobsets import EXCLUSIVE, PREFIX, jobset, replicated
from tests.support.kubectl import condition, dig
from tests.support.manifests import KUEUE
from tests.support.volcano import uids
from tests.support.waiting import until

DEFINITION = Key("", jobset_controller.DEFINITION["metadata"]["name"])
STEPS = replicated("fetch"), replicated("train", 1, 2, after={"fetch": "Complete"})


async def test_its_jobsets_are_only_queued_until_it_is_gone(
    plane, kubectl, kubelets, controller, muster, tmp_path
):
    await incumbents.create(kubectl.client, jobset_controller.DEFINITION)
    await cluster.define(kubectl)
    async with jobset_controller.running(kubectl):
        before = await kueue_starts_one(kubectl, kubelets)
        code, said = await muster("install", "--crds-only", "--take-over")
        assert code == 0, said
        theirs = await kubectl.client.get(CRDS, DEFINITION, Json)
        assert [version["name"] for version in theirs["spec"]["versions"]] == ["v1alpha2"]
        await accounts.grant(plane)
        await controller.start()

        await kubectl.create(jobset("new", *STEPS, queue="team"))
        await kubectl.waits("new", "Quota", "JobSet")
        old = (await jobsets.running(kubelets, "old", 2)).values()
        assert before in uids(old)
        assert [pod["spec"]["nodeSelector"] for pod in old] == [POOL["nodeSelector"]] * 2
        await the_old_one_gives_way(kubectl)
        await the_new_one_runs_in_steps(kubectl, kubelets, muster)
        async with mutating(kubectl, tmp_path, "jobset", "pods", exclusive.of_jobset(kubelets)):
            await each_exclusive_job_gets_a_rack(kubectl, kubelets)

    await incumbents.delete(kubectl.client, jobset_controller.DEFINITION)
    code, said = await muster("install", "--crds-only")
    assert code == 0, said
    await incumbents.create(kubectl.client, jobset("own", queue="team"))
    assert list(await jobsets.running(kubelets, "own", 1)) == ["own-work-0-0"]


async def kueue_starts_one(kubectl, kubelets):
    """By topology, and it lets only one of the two pods through. Returns that pod's UID."""
    topologies = incumbents.definition("topologies", KUEUE, "Topology", "v1beta2", namespaced=False)
    await incumbents.create(kubectl.client, topologies)
    await until(lambda: kubectl.run("get", "topologies", "-o", "json"))
    await kubectl.create(
        manifests.topology("hosts", HOSTNAME),
        manifests.flavor(nodeLabels=POOL["nodeSelector"], topologyName="hosts"),
        manifests.cluster_queue(cpu=3, version="v1beta1"),
        manifests.local_queue(),
    )
    gated = manifests.template(**POOL, schedulingGates=[{"name": f"{KUEUE}/topology"}])
    marks = {"labels": {f"{KUEUE}/podset": "work"}}
    started = replicated("work", 2, template=gated | {"metadata": marks})
    old = await incumbents.create(kubectl.client, jobset("old", started, queue="team"))
    await cluster.enter(kubectl, old, work=2)
    status = incumbents.admitted(work=2)
    domains = {"levels": [HOSTNAME], "domains": [{"values": ["node"], "count": 2}]}
    status["admission"]["podSetAssignments"][0]["topologyAssignment"] = domains
    name = (await kubectl.workload("old", kind="JobSet"))["metadata"]["name"]
    await kubectl.patch("Workload", name, "status", status=status)
    first, _ = await until(lambda: len(kubelets.pods) == 2 and [*kubelets.pods.values()])
    await kubectl.patch("Pod", first["metadata"]["name"], spec={"schedulingGates": None})
    await jobsets.running(kubelets, "old", 1)
    return first["metadata"]["uid"]


async def the_old_one_gives_way(kubectl):
    """Once it is stopped, its template loses what Kueue put there."""
    workload = await kubectl.workload("old", kind="JobSet")
    await kubectl.patch("Workload", workload["metadata"]["name"], spec={"active": False})
    spec, injected = "spec.replicatedJobs.0.template.spec.template.spec", {*POOL, "schedulingGates"}
    await kubectl.until("JobSet", "old", lambda found: injected.isdisjoint(dig(found, spec)))


async def the_new_one_runs_in_steps(kubectl, kubelets, muster):
    (fetch,) = (await jobsets.running(kubelets, "new", 1)).values()
    assert fetch["spec"]["nodeSelector"] == POOL["nodeSelector"]
    await kubelets.exit(fetch)
    first = await jobsets.running(kubelets, "new", 2)
    await kubectl.usage("team", {"any/cpu": "2"})
    owners = {
        dig(each, "metadata.ownerReferences.0.name") for each in await kubectl.list("Workload")
    }
    assert owners == {"old", "new"}
    _, said = await muster("jobs", "-o", "json")
    assert {job["name"] for job in json.loads(said)["items"]} == owners

    # After a hold only one pod is left to run, and the gate must not wait for two.
    done, other = first.values()
    await kubelets.exit(done)
    await kubectl.until("Job", "new-train-0", lambda job: dig(job, "status.succeeded"))
    name = (await kubectl.workload("new", kind="JobSet"))["metadata"]["name"]
    await kubectl.patch("Workload", name, spec={"active": False})
    await kubectl.waits("new", "Held", "JobSet")
    await kubectl.patch("Workload", name, spec={"active": True})
    (last,) = (await jobsets.running(kubelets, "new", 1, unlike=[other])).values()
    await kubelets.exit(last)
    await kubectl.workload("new", lambda found: condition(found, "Finished"), "JobSet")
    assert kubelets.most_at_once() == 2


async def each_exclusive_job_gets_a_rack(kubectl, kubelets):
    """One rack would hold both Jobs, and another has room for a first pod but not for its Job."""
    apart = jobset(
        "apart", replicated("work", 2, 3), queue="racks", annotations={EXCLUSIVE: "rack"}
    )
    await kubectl.create(*exclusive.racks(), apart)
    pods = await jobsets.running(kubelets, "apart", 6)
    assert exclusive.racks_by(f"{PREFIX}job-index", pods.values()) == ["b", "c"]
    assert not condition(await kubectl.workload("apart", kind="JobSet"), "Evicted")
