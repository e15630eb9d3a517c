"""The commands, the dashboard and the history, for jobs that are made of pods."""

import json

from muster.cli.tasks import background
from muster.web.cluster_cache import ClusterCache
from muster.web.view_cache import ViewCache
from tests.cli.shell import gate, job
from tests.support.manifests import KUEUE, QUEUE, manifest
from tests.support.waiting import until


def pod(name, script, group=None):
    spec = job(name, script)["spec"]["template"]["spec"] | {"terminationGracePeriodSeconds": 0}
    made = manifest("v1", "Pod", name, spec=spec)
    made["metadata"]["labels"] = {QUEUE: "default"}
    if group:
        made["metadata"]["labels"][f"{KUEUE}/pod-group-name"] = group
        made["metadata"]["annotations"] = {f"{KUEUE}/pod-group-total-count": "2"}
    return made


async def shown(muster, name, state):
    async def has_state():
        found = (await muster.listed()).get(name)
        return found if found and found["state"] == state and found["wait"] != "Pending" else None

    return await until(has_state, f"{name} to be {state}")


async def test_a_group_is_one_job_from_its_first_pod_to_the_history(muster, kubectl):
    await kubectl.create(pod("head", "echo from the head", "pair"))
    waiting = await shown(muster, "pair", "Waiting")
    assert "1 of" in waiting["reason"]
    assert "1 of 2 pods exist" in (await muster("check")).out
    by_pod = json.loads((await muster.ok("why", "head", "-o", "json")).out)
    assert by_pod["job"]["uid"] == waiting["uid"]

    follower = await muster.start("logs", "group/pair", "--follow")
    await kubectl.create(pod("tail", f"echo from the tail; {gate(muster.folder / 'go')}", "pair"))
    await follower.shows("from the head")
    await follower.shows("from the tail")
    (await muster("hold", "pair")).refused("for good", "pod tail")
    (await muster("rerun", "pair")).refused("made of pods")

    cache = ClusterCache(kubectl.client)
    views = ViewCache(cache)
    async with background() as spawn:
        spawn(cache.run())

        def is_running():
            summary = views.summaries().get(waiting["uid"])
            return summary and (summary.row.handle, summary.row.job.state) == (
                "group/pair",
                "Running",
            )

        await until(is_running)

    (muster.folder / "go").touch()
    assert (await follower.ended()).code == 0
    await muster.ok("wait", "pair")
    await kubectl.until("Workload", "pair", lambda found: "Finished" in str(found["status"]))
    await kubectl.clear("Pod", "Workload")
    record = json.loads((await muster.ok("show", "pair", "-o", "json")).out)
    assert (record["job"]["state"], record["job"]["uid"]) == ("Succeeded", waiting["uid"])
    assert "from the tail" in (await muster.ok("logs", "pair")).out


async def test_a_pod_fails_with_its_code_and_is_cancelled_unless_it_would_come_back(
    muster, kubectl
):
    template = pod("unused", "sleep 1000")
    template["spec"]["restartPolicy"] = "Always"
    template["metadata"] = {"labels": {QUEUE: "default", "app": "kept"}}
    spec = {"selector": {"matchLabels": {"app": "kept"}}}
    spec["template"] = {part: template[part] for part in ("metadata", "spec")}
    await kubectl.create(
        pod("broken", "echo no such file; exit 3"),
        pod("endless", "sleep 1000"),
        manifest("apps/v1", "ReplicaSet", "kept", spec=spec),
    )

    assert (await muster("wait", "pod/broken")).code == 3
    assert "no such file" in (await muster.ok("why", "broken")).out
    await shown(muster, "endless", "Running")
    assert "pod/endless is cancelled" in (await muster.ok("cancel", "endless")).err
    await kubectl.until_gone("Pod", "endless")
    await until(lambda: kubectl.list("Pod", "app=kept"))
    (await muster("cancel", "kept-*")).refused("would come back", "ReplicaSet kept")
    await kubectl.delete("ReplicaSet", "kept")

    web = manifest("apps/v1", "Deployment", "web", spec=spec | {"replicas": 0})
    await kubectl.create(web)
    (await muster("why", "web")).refused("Deployment web has no jobs", "names no queue")
    (await muster("logs", "deploy/wbe")).refused("there is no Deployment 'wbe'")
    await kubectl.patch("Deployment", "web", metadata={"labels": {QUEUE: "default"}})

    async def its_jobs():
        answer = await muster("why", "deployment/web", "-o", "json")
        return answer.code == 0 and json.loads(answer.out)["items"]

    await kubectl.patch("Deployment", "web", spec={"replicas": 1})
    assert [each["job"]["name"][:4] for each in await until(its_jobs)] == ["web-"]
    await kubectl.delete("Deployment", "web")
