"""What goes wrong in a cluster, but for the controller's own troubles. Each takes the story."""

import asyncio
import time

from muster.api.k8s.meta import moment
from muster.kube.errors import Forbidden
from tests.faults.story import stage
from tests.support import manifests, volcano
from tests.support.kubectl import dig

RECENT = 12  # of the jobs, those that are likely to be still there
RUNNING_ODDS = 5  # what has pods is that much more likely to be struck


def _some_job(story, *kinds):
    """Its kubectl, its kind and its name."""
    found = [job for job in story.jobs[-RECENT * story.size :] if job[1] in kinds or not kinds]
    if not found:
        return story.admin, "Job", "none"
    busy = {pod.metadata.name.partition("-")[0] for pod in story.kubelets.live()}
    weights = [RUNNING_ODDS if name in busy else 1 for _, _, name in found]
    return story.chance.choices(found, weights)[0]


def _some_node(story):
    nodes = [each for each in story.scenery if each["kind"] == "Node"]
    busy = {pod.node for pod in story.kubelets.live()}
    weights = [RUNNING_ODDS if node["metadata"]["name"] in busy else 1 for node in nodes]
    return story.chance.choices(nodes, weights)[0]


async def _some_entry(story):
    kubectl, kind, name = _some_job(story)
    uid = dig(await story.insist(kubectl.get, kind, name), "metadata.uid")
    entries = await story.insist(kubectl.list, "Workload", f"kueue.x-k8s.io/job-uid={uid}")
    return kubectl, entries[0]["metadata"]["name"] if entries else "none"


async def job_is_deleted(story):
    kubectl, kind, name = _some_job(story)
    cascade = story.chance.choice(("Background", "Foreground", "Orphan"))
    await story.insist(kubectl.delete, kind, name, cascade=cascade)
    if story.jobs and story.chance.random() < 0.6:
        await story.pause(0.3)
        await story.submit(name, kubectl, kind)
    if cascade == "Orphan" and await story.heals():
        for left in ("Pod", "Service", "ConfigMap", "Secret"):
            for meta in (each["metadata"] for each in await story.insist(kubectl.list, left)):
                if meta["name"].partition("-")[0] == name and "ownerReferences" not in meta:
                    await story.insist(kubectl.delete, left, meta["name"], uid=meta["uid"])


async def entry_is_deleted(story):
    kubectl, name = await _some_entry(story)
    await story.insist(kubectl.delete, "Workload", name)


async def job_is_held(story):
    kubectl, name = await _some_entry(story)
    await story.insist(kubectl.patch, "Workload", name, spec={"active": False})
    if await story.heals():
        await story.insist(kubectl.patch, "Workload", name, spec={"active": True})


async def job_is_resized(story):
    kubectl, kind, name = _some_job(story, "Job", "vcjob", "PyTorchJob", "JAXJob")
    job, count = await story.insist(kubectl.get, kind, name), story.chance.randint(1, 3)
    spec, meta = dig(job, "spec") or {}, {"uid": dig(job, "metadata.uid")}
    if kind == "Job":
        spec = {"parallelism": count}
    elif kind != "vcjob":
        spec = {f"{kind.removesuffix('Job').lower()}ReplicaSpecs": {"Worker": {"replicas": count}}}
    elif "minAvailable" in spec:
        spec["tasks"][0]["replicas"] = count
    await story.insist(kubectl.patch, kind, name, metadata=meta, spec=spec)


async def job_is_meddled_with(story):
    """In ways that must free no quota."""
    kubectl, kind, name = _some_job(story, "Job")
    verdict = {"metadata": {"annotations": {"muster/verdict": "Succeeded"}}}
    edit = story.chance.choice((verdict, {"spec": {"suspend": True}}))
    await story.insist(kubectl.patch, kind, name, **edit)


async def job_is_commanded(story):
    kubectl, _, name = _some_job(story, "vcjob")
    action = story.chance.choice(("AbortJob", "AbortJob", "RestartJob", "TerminateJob"))
    await story.insist(kubectl.create, volcano.command(action, name))
    if action == "AbortJob" and await story.heals():
        await story.insist(kubectl.create, volcano.command("ResumeJob", name))


async def queue_is_edited(story):
    queue = story.pick("ClusterQueue")
    flavors = [each["name"] for each in queue["spec"]["resourceGroups"][0]["flavors"]]
    name = queue["metadata"]["name"]
    spec = {"cohortName": None} | stage.cluster_queue(story.chance, name, flavors, story.size)[
        "spec"
    ]
    await story.insist(story.admin.patch, "ClusterQueue", name, spec=spec)


async def queue_is_stopped(story):
    name, stop = story.chance.choice(story.queues), story.chance.choice(("Hold", "HoldAndDrain"))
    await story.insist(story.admin.patch, "ClusterQueue", name, spec={"stopPolicy": stop})
    if await story.heals():
        await story.insist(story.admin.patch, "ClusterQueue", name, spec={"stopPolicy": "None"})


async def queue_is_deleted(story):
    """Or a flavor. A queue in use goes late, and can be made again only then."""
    manifest = story.pick(story.chance.choice(("ClusterQueue", "ResourceFlavor")))
    address = manifest["kind"], manifest["metadata"]["name"]
    await story.insist(story.admin.delete, *address)
    while await story.heals():
        await story.insist(story.admin.create, manifest)
        if not dig(await story.insist(story.admin.get, *address), "metadata.deletionTimestamp"):
            return


async def allowance_is_taken(story):
    """By a pod that is nobody's, which takes room on a node too."""
    kubectl, name = story.kubectls["ops"], f"foreign-{story.chance.getrandbits(32)}"
    container = manifests.container({"cpu": 2, manifests.GPU: 1}, command=["endless", "0"])
    spec = manifests.template(containers=[container])["spec"]

    async def create():
        try:
            await kubectl.create(manifests.manifest("v1", "Pod", name, spec=spec))
        except Forbidden:
            return

    await story.insist(create)
    if await story.heals():
        await story.insist(kubectl.delete, "Pod", name)


async def allowance_is_edited(story):
    spec = stage.allowance(story.chance, story.size)["spec"]
    await story.insist(story.kubectls["ops"].patch, "ResourceQuota", "compute", spec=spec)


async def pod_is_deleted(story):
    if pods := story.kubelets.on(_some_node(story)["metadata"]["name"]):
        await _evict(
            story, story.chance.choice(pods), story.chance.choice((None, "PreemptionByScheduler"))
        )


async def node_is_drained(story):
    name = _some_node(story)["metadata"]["name"]
    await story.insist(story.admin.patch, "Node", name, spec={"unschedulable": True})
    for pod in story.kubelets.on(name):
        await _evict(story, pod, "EvictionByEvictionAPI")
    if await story.heals():
        await story.insist(story.admin.patch, "Node", name, spec={"unschedulable": None})


async def node_loses_its_driver(story):
    name = _some_node(story)["metadata"]["name"]
    story.kubelets.driverless.add(name)
    if await story.heals():
        story.kubelets.driverless.discard(name)


async def node_is_lost(story):
    await _lose(story, [_some_node(story)])


async def pool_is_lost(story):
    await _lose(
        story, [each for each in story.scenery if dig(each, "metadata.labels.pool") == "spot"]
    )


async def _lose(story, nodes):
    kubelets, admin, deleted = story.kubelets, story.admin, story.chance.random() < 0.5
    nodes = [node for node in nodes if node["metadata"]["name"] not in kubelets.dead]
    names = [node["metadata"]["name"] for node in nodes]
    kubelets.dead.update(names)
    if (
        pods := [pod for name in names for pod in kubelets.on(name)]
    ) and story.chance.random() < 0.3:
        kubelets.crash_peers(story.chance.choice(pods))
    await story.pause(1)
    for name in names:
        await (
            story.insist(admin.delete, "Node", name) if deleted else _report(story, name, "Unknown")
        )
    if await story.heals():
        for name, node in zip(names, nodes, strict=True):
            await (story.insist(admin.create, node) if deleted else _report(story, name, "True"))
            kubelets.revive(name, rebooted=deleted or story.chance.random() < 0.5)
    elif not deleted:
        await asyncio.sleep(5 * story.beat)
        for pod in [pod for name in names for pod in kubelets.on(name)]:
            await _evict(story, pod, "DeletionByTaintManager")


async def _report(story, node, ready):
    since = moment(time.time()).strftime("%Y-%m-%dT%H:%M:%SZ")
    conditions = [{"type": "Ready", "status": ready, "lastTransitionTime": since}]
    await story.insist(story.admin.patch, "Node", node, "status", status={"conditions": conditions})


async def _evict(story, pod, reason):
    meta = pod.metadata
    kubectl = story.kubectls[meta.namespace]
    if reason:
        mark = {"type": "DisruptionTarget", "status": "True", "reason": reason}
        status = {"conditions": [mark, {"type": "Ready", "status": "False"}]}
        await story.insist(
            kubectl.patch, "Pod", meta.name, "status", metadata={"uid": meta.uid}, status=status
        )
    await story.insist(kubectl.delete, "Pod", meta.name, uid=meta.uid)


ALL = (
    *(job_is_deleted, job_is_deleted, entry_is_deleted, job_is_held, job_is_resized),
    *(job_is_meddled_with, job_is_commanded, queue_is_edited, queue_is_stopped, queue_is_deleted),
    *(allowance_is_taken, allowance_is_edited, pod_is_deleted, node_is_drained),
    *(node_loses_its_driver, node_is_lost, node_is_lost, pool_is_lost),
)
