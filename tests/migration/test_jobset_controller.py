"""A cluster that has the JobSet controller: from Kueue to muster, and then to muster alone."""

import json

from muster.kube.resource import CRDS, Json, Key
from tests.migration import cluster
from tests.migration.cluster import POOL
from tests.support import accounts, incumbents, jobset_controller, jobsets, manifests
from tests.support.jobsets import jobset, replicated
from tests.support.kubectl import condition, dig
from tests.support.volcano import uids

DEFINITION = Key("", jobset_controller.DEFINITION["metadata"]["name"])
STEPS = replicated("fetch"), replicated("train", 1, 2, after={"fetch": "Complete"})


async def test_its_jobsets_are_only_queued_until_it_is_gone(
    plane, kubectl, kubelets, controller, muster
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
        assert uids((await jobsets.running(kubelets, "old", 2)).values()) == before
        await the_old_one_gives_way(kubectl)
        await the_new_one_runs_in_steps(kubectl, kubelets, muster)

    await incumbents.delete(kubectl.client, jobset_controller.DEFINITION)
    code, said = await muster("install", "--crds-only")
    assert code == 0, said
    await incumbents.create(kubectl.client, jobset("own", queue="team"))
    assert list(await jobsets.running(kubelets, "own", 1)) == ["own-work-0-0"]


async def kueue_starts_one(kubectl, kubelets):
    await kubectl.create(
        manifests.flavor(nodeLabels=POOL["nodeSelector"]),
        manifests.cluster_queue(cpu=3, version="v1beta1"),
        manifests.local_queue(),
    )
    labels = {"metadata": {"labels": {f"{manifests.KUEUE}/podset": "work"}}}
    started = replicated("work", 2, template=manifests.template(**POOL) | labels)
    old = await incumbents.create(kubectl.client, jobset("old", started, queue="team"))
    await cluster.enter(kubectl, old, work=2)
    return uids((await jobsets.running(kubelets, "old", 2)).values())


async def the_old_one_gives_way(kubectl):
    """Once it is stopped, its template loses what Kueue put there."""
    workload = await kubectl.workload("old", kind="JobSet")
    await kubectl.patch("Workload", workload["metadata"]["name"], spec={"active": False})
    selector = "spec.replicatedJobs.0.template.spec.template.spec.nodeSelector"
    await kubectl.until("JobSet", "old", lambda found: not dig(found, selector))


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
