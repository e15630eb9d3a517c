"""What goes wrong in a cluster, outside the controller. Each function takes the scenario."""

import asyncio
import contextlib
import time

from muster.api.k8s.meta import moment
from muster.kube.errors import Forbidden
from tests.faults.invariants.snapshot import DELETED_BY_HAND
from tests.faults.scenario import objects
from tests.support import manifests, volcano
from tests.support.kubectl import Kubectl, dig

RECENT = 12  # of the jobs, those that are likely to be still there
RUNNING_ODDS = 5  # a job or node with pods is this much more likely to be chosen


def _some_job(scenario, *kinds):
    """Its kubectl, its kind and its name."""
    found = [
        job for job in scenario.jobs[-RECENT * scenario.size :] if job[1] in kinds or not kinds
    ]
    if not found:
        return scenario.admin, "Job", "none"
    busy = {pod.metadata.name.partition("-")[0] for pod in scenario.kubelets.live()}
    weights = [RUNNING_ODDS if name in busy else 1 for _, _, name in found]
    return scenario.chance.choices(found, weights)[0]


def _some_node(scenario):
    nodes = [each for each in scenario.cluster_objects if each["kind"] == "Node"]
    busy = {pod.node for pod in scenario.kubelets.live()}
    weights = [RUNNING_ODDS if node["metadata"]["name"] in busy else 1 for node in nodes]
    return scenario.chance.choices(nodes, weights)[0]


async def _some_workload(scenario):
    kubectl, kind, name = _some_job(scenario)
    uid = dig(await scenario.retry(kubectl.get, kind, name), "metadata.uid")
    workloads = await scenario.retry(kubectl.list, "Workload", f"kueue.x-k8s.io/job-uid={uid}")
    return kubectl, workloads[0]["metadata"]["name"] if workloads else "none"


async def job_is_deleted(scenario):
    kubectl, kind, name = _some_job(scenario)
    cascade = scenario.chance.choice(("Background", "Foreground", "Orphan"))
    await scenario.retry(kubectl.delete, kind, name, cascade=cascade)
    if scenario.jobs and scenario.chance.random() < 0.6:
        await scenario.pause(0.3)
        await scenario.submit(name, kubectl, kind)
    if cascade == "Orphan" and await scenario.heals():
        for left in ("Pod", "Service", "ConfigMap", "Secret"):
            for meta in (each["metadata"] for each in await scenario.retry(kubectl.list, left)):
                if meta["name"].partition("-")[0] == name and "ownerReferences" not in meta:
                    await scenario.retry(kubectl.delete, left, meta["name"], uid=meta["uid"])


async def workload_is_deleted(scenario):
    kubectl, name = await _some_workload(scenario)
    await scenario.retry(kubectl.delete, "Workload", name)


async def job_is_held(scenario):
    kubectl, name = await _some_workload(scenario)
    await scenario.retry(kubectl.patch, "Workload", name, spec={"active": False})
    if await scenario.heals():
        await scenario.retry(kubectl.patch, "Workload", name, spec={"active": True})


async def job_is_resized(scenario):
    kubectl, kind, name = _some_job(scenario, "Job", "vcjob", "PyTorchJob", "JAXJob")
    job, count = await scenario.retry(kubectl.get, kind, name), scenario.chance.randint(1, 3)
    spec, meta = dig(job, "spec") or {}, {"uid": dig(job, "metadata.uid")}
    if kind == "Job":
        spec = {"parallelism": count}
    elif kind != "vcjob":
        spec = {f"{kind.removesuffix('Job').lower()}ReplicaSpecs": {"Worker": {"replicas": count}}}
    elif "minAvailable" in spec:
        spec["tasks"][0]["replicas"] = count
    await scenario.retry(kubectl.patch, kind, name, metadata=meta, spec=spec)


async def job_is_meddled_with(scenario):
    """In ways that must free no quota."""
    kubectl, kind, name = _some_job(scenario, "Job")
    verdict = {"metadata": {"annotations": {"muster/verdict": "Succeeded"}}}
    edit = scenario.chance.choice((verdict, {"spec": {"suspend": True}}))
    await scenario.retry(kubectl.patch, kind, name, **edit)


async def job_is_commanded(scenario):
    kubectl, _, name = _some_job(scenario, "vcjob")
    action = scenario.chance.choice(("AbortJob", "AbortJob", "RestartJob", "TerminateJob"))
    await scenario.retry(kubectl.create, volcano.command(action, name))
    if action == "AbortJob" and await scenario.heals():
        await scenario.retry(kubectl.create, volcano.command("ResumeJob", name))


async def queue_is_edited(scenario):
    queue = scenario.pick("ClusterQueue")
    flavors = [each["name"] for each in queue["spec"]["resourceGroups"][0]["flavors"]]
    name = queue["metadata"]["name"]
    spec = {"cohortName": None} | objects.cluster_queue(
        scenario.chance, name, flavors, scenario.size
    )["spec"]
    await scenario.retry(scenario.admin.patch, "ClusterQueue", name, spec=spec)


async def queue_is_stopped(scenario):
    name, stop = (
        scenario.chance.choice(scenario.queues),
        scenario.chance.choice(("Hold", "HoldAndDrain")),
    )
    await scenario.retry(scenario.admin.patch, "ClusterQueue", name, spec={"stopPolicy": stop})
    if await scenario.heals():
        await scenario.retry(
            scenario.admin.patch, "ClusterQueue", name, spec={"stopPolicy": "None"}
        )


async def queue_is_deleted(scenario):
    """Or a flavor. A queue in use goes late, and can be made again only then."""
    manifest = scenario.pick(scenario.chance.choice(("ClusterQueue", "ResourceFlavor")))
    address = manifest["kind"], manifest["metadata"]["name"]
    await scenario.retry(scenario.admin.delete, *address)
    while await scenario.heals():
        await scenario.retry(scenario.admin.create, manifest)
        if not dig(
            await scenario.retry(scenario.admin.get, *address), "metadata.deletionTimestamp"
        ):
            return


async def resource_quota_is_taken(scenario):
    """By a pod that is nobody's. Another takes a node's GPU, in a namespace that has no queue."""
    name, pods = f"foreign-{scenario.chance.getrandbits(32)}", {}
    for namespace, requests in (("ops", {"cpu": 2}), (objects.UNQUEUED, {manifests.GPU: 1})):
        container = manifests.container(requests, command=["endless", "0"])
        spec = manifests.template(containers=[container])["spec"]
        kubectl = Kubectl(scenario.admin.client, namespace, None)
        pods[kubectl] = manifests.manifest("v1", "Pod", name, spec=spec)

    async def create(kubectl):
        with contextlib.suppress(Forbidden):
            await kubectl.create(pods[kubectl])

    for kubectl in pods:
        await scenario.retry(create, kubectl)
    if await scenario.heals():
        for kubectl in pods:
            await scenario.retry(kubectl.delete, "Pod", name)


async def resource_quota_is_edited(scenario):
    spec = objects.resource_quota(scenario.chance, scenario.size)["spec"]
    await scenario.retry(scenario.kubectls["ops"].patch, "ResourceQuota", "compute", spec=spec)


async def pod_is_deleted(scenario):
    if pods := scenario.kubelets.on(_some_node(scenario)["metadata"]["name"]):
        await _evict(
            scenario,
            scenario.chance.choice(pods),
            scenario.chance.choice((None, "PreemptionByScheduler")),
        )


async def node_is_drained(scenario):
    name = _some_node(scenario)["metadata"]["name"]
    await _cordon(scenario, [name], scenario.kubelets.on)


async def node_is_cordoned(scenario):
    """Just as a pod is on its way there, if one is created soon."""
    name = await scenario.kubelets.next_pin(2 * scenario.tick)
    await _cordon(scenario, [name or _some_node(scenario)["metadata"]["name"]], lambda _: [])


async def every_node_is_cordoned(scenario):
    """As for an upgrade. Each loses one pod, whose successor has nowhere to go."""
    nodes = (each for each in scenario.cluster_objects if each["kind"] == "Node")
    names = [node["metadata"]["name"] for node in nodes]
    await _cordon(scenario, names, lambda name: scenario.kubelets.on(name)[:1])


async def _cordon(scenario, names, to_evict):
    for name in names:
        await scenario.retry(scenario.admin.patch, "Node", name, spec={"unschedulable": True})
    for pod in [pod for name in names for pod in to_evict(name)]:
        await _evict(scenario, pod, "EvictionByEvictionAPI")
    for name in names if await scenario.heals() else ():
        await scenario.retry(scenario.admin.patch, "Node", name, spec={"unschedulable": None})


async def node_loses_its_driver(scenario):
    name = _some_node(scenario)["metadata"]["name"]
    scenario.kubelets.driverless.add(name)
    if await scenario.heals():
        scenario.kubelets.driverless.discard(name)


async def node_is_lost(scenario):
    await _lose(scenario, [_some_node(scenario)])


async def pool_is_lost(scenario):
    await _lose(
        scenario,
        [each for each in scenario.cluster_objects if dig(each, "metadata.labels.pool") == "spot"],
    )


async def _lose(scenario, nodes):
    kubelets, admin, deleted = scenario.kubelets, scenario.admin, scenario.chance.random() < 0.5
    nodes = [node for node in nodes if node["metadata"]["name"] not in kubelets.dead]
    names = [node["metadata"]["name"] for node in nodes]
    kubelets.dead.update(names)
    if (
        pods := [pod for name in names for pod in kubelets.on(name)]
    ) and scenario.chance.random() < 0.3:
        kubelets.crash_peers(scenario.chance.choice(pods))
    await scenario.pause(1)
    for name in names:
        await (
            scenario.retry(admin.delete, "Node", name)
            if deleted
            else _report(scenario, name, "Unknown")
        )
    if await scenario.heals():
        for name, node in zip(names, nodes, strict=True):
            await (
                scenario.retry(admin.create, node) if deleted else _report(scenario, name, "True")
            )
            kubelets.revive(name, rebooted=deleted or scenario.chance.random() < 0.5)
    elif not deleted:
        await asyncio.sleep(5 * scenario.tick)
        for pod in [pod for name in names for pod in kubelets.on(name)]:
            await _evict(scenario, pod, "DeletionByTaintManager")
        for kubectl in scenario.kubectls.values():
            await scenario.retry(_give_up_stateful_pods, kubectl, names)


async def _give_up_stateful_pods(kubectl, nodes):
    """As an admin does, since nobody else may."""
    for pod in await kubectl.list("Pod"):
        is_stateful = dig(pod, "metadata.ownerReferences.0.kind") == "StatefulSet"
        if is_stateful and dig(pod, "spec.nodeName") in nodes:
            await kubectl.delete("Pod", pod["metadata"]["name"], grace=0)


async def _report(scenario, node, ready):
    since = moment(time.time()).strftime("%Y-%m-%dT%H:%M:%SZ")
    conditions = [{"type": "Ready", "status": ready, "lastTransitionTime": since}]
    await scenario.retry(
        scenario.admin.patch, "Node", node, "status", status={"conditions": conditions}
    )


async def _evict(scenario, pod, reason):
    meta = pod.metadata
    kubectl = Kubectl(scenario.admin.client, meta.namespace, None)
    if reason:
        mark = {"type": "DisruptionTarget", "status": "True", "reason": reason}
        status = {"conditions": [mark, {"type": "Ready", "status": "False"}]}
        await scenario.retry(
            kubectl.patch, "Pod", meta.name, "status", metadata={"uid": meta.uid}, status=status
        )
    else:
        marked = {"uid": meta.uid, "annotations": {DELETED_BY_HAND: "true"}}
        await scenario.retry(kubectl.patch, "Pod", meta.name, metadata=marked)
    await scenario.retry(kubectl.delete, "Pod", meta.name, uid=meta.uid)


ALL = (
    *(job_is_deleted, job_is_deleted, workload_is_deleted, job_is_held, job_is_resized),
    *(job_is_meddled_with, job_is_commanded, queue_is_edited, queue_is_stopped, queue_is_deleted),
    *(resource_quota_is_taken, resource_quota_is_edited, pod_is_deleted, node_is_drained),
    *(node_loses_its_driver, node_is_lost, node_is_lost, pool_is_lost),
    *(node_is_cordoned, every_node_is_cordoned),
)
