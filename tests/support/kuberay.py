"""A stand-in for KubeRay's operator, which cannot be built here, and manifests for it.

It goes through the states that KubeRay's two controllers do, and makes the same objects. No Ray
runs, so a job ends when its submitter does. It deletes what the garbage collector would.
"""

import asyncio
import contextlib
import copy
import secrets

from muster.kube.errors import ApiError, NotFound
from muster.kube.resource import CRDS, Key
from tests.support.kubectl import condition, dig
from tests.support.manifests import KUEUE, QUEUE, container, manifest, template
from tests.support.waiting import until

API = "ray.io/v1"
CLUSTER, GROUP = "ray.io/cluster", "ray.io/group"
ELASTIC = {f"{KUEUE}/elastic-job": "true"}
SUBMITTER = container({"cpu": "500m", "memory": "200Mi"}, "ray-job-submitter")
AUTOSCALER = container({"cpu": "500m", "memory": "512Mi"}, "autoscaler")


def pods(name, cpu=1, **spec):
    """The fake kubelets know a job's pods by this label."""
    return {"metadata": {"labels": {"job-name": name}}} | template(cpu, **spec)


def cluster_spec(name, workers=1, group=None, **spec):
    workers = {"groupName": "Small", "replicas": workers, "template": pods(name), **(group or {})}
    head = {"rayStartParams": {"num-cpus": "0"}, "template": pods(name)}
    return {"headGroupSpec": head, "workerGroupSpecs": [workers], **spec}


def ray_cluster(name, workers=1, *, queue="team", annotations=None, **spec):
    labels, spec = {QUEUE: queue} if queue else {}, cluster_spec(name, workers, **spec)
    return manifest(API, "RayCluster", name, labels=labels, annotations=annotations, spec=spec)


def ray_job(name, workers=1, *, queue="team", cluster=None, **spec):
    own = {"rayClusterSpec": cluster_spec(name, workers, **(cluster or {}))}
    spec = {"entrypoint": "python train.py", "shutdownAfterJobFinishes": True, **own, **spec}
    return manifest(API, "RayJob", name, labels={QUEUE: queue} if queue else {}, spec=spec)


def definition(group, kind, version="v1"):
    """A CRD that accepts anything."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    spec = {"group": group, "scope": "Namespaced", "names": names}
    spec["versions"] = [served | {"schema": schema}]
    name = f"{names['plural']}.{group}"
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)


@contextlib.asynccontextmanager
async def kuberay(kubectl, tenant):
    """The operator has a tenant's rights, except for a status, so muster's policies apply to it."""
    definitions = [definition("ray.io", kind) for kind in ("RayJob", "RayCluster")]
    for each in definitions:
        await kubectl.client.create(CRDS, "", each)
        await until(lambda kind=each["spec"]["names"]["kind"]: _is_served(kubectl, kind))
    running = asyncio.create_task(Operator(tenant, kubectl).run())
    try:
        yield
    finally:
        running.cancel()
        for each in definitions:
            await kubectl.client.delete(CRDS, Key("", each["metadata"]["name"]))
        with contextlib.suppress(asyncio.CancelledError):
            await running
        for kind in ("RayJob", "RayCluster"):
            await until(lambda kind=kind: _is_served(kubectl, kind, expected=False))


async def _is_served(kubectl, kind, *, expected=True):
    try:
        await kubectl.list(kind)
    except NotFound:
        return not expected
    return expected


def owned_by(owner, child):
    meta = owner["metadata"]
    reference = {"apiVersion": API, "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"]}
    child["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    return child


def _children(owner, objects):
    uid = owner["metadata"]["uid"]
    return [each for each in objects if dig(each, "metadata.ownerReferences.0.uid") == uid]


class Operator:
    def __init__(self, kubectl, admin):
        self._kubectl, self._admin = kubectl, admin

    async def run(self):
        while True:
            with _trying_again():
                await self._reconcile()
            await asyncio.sleep(0.1)

    async def _reconcile(self):
        found = {kind: await self._kubectl.list(kind) for kind in ("RayJob", "RayCluster", "Job")}
        pods = await self._kubectl.list("Pod", CLUSTER)
        owners = {each["metadata"]["uid"] for each in (*found["RayJob"], *found["RayCluster"])}
        for kind, objects in (("RayCluster", found["RayCluster"]), ("Pod", pods)):
            for each in objects:
                if dig(each, "metadata.ownerReferences.0.uid") not in (None, *owners):
                    await self._delete(kind, [each])
        for job in found["RayJob"]:
            children = _children(job, found["RayCluster"]), _children(job, found["Job"])
            with _trying_again():
                await self._set_status(job, await self._job(job, *children))
        for cluster in found["RayCluster"]:
            with _trying_again():
                await self._set_status(
                    cluster, await self._cluster(cluster, _children(cluster, pods))
                )

    async def _cluster(self, cluster, pods):
        spec = cluster["spec"]
        if spec.get("suspend"):
            await self._delete("Pod", pods)
            return {} if pods else {"state": "suspended"}
        head = copy.deepcopy(spec["headGroupSpec"]["template"])
        head["spec"]["containers"] += [AUTOSCALER] * spec.get("enableInTreeAutoscaling", False)
        groups = {"headgroup": (head, 1)} | {
            each["groupName"]: (each["template"], each["replicas"] * each.get("numOfHosts", 1))
            for each in spec.get("workerGroupSpecs", ())
        }
        for group, (made_from, count) in groups.items():
            own = [pod for pod in pods if pod["metadata"]["labels"][GROUP] == group]
            staying = [pod for pod in own if "deletionTimestamp" not in pod["metadata"]]
            staying.sort(key=lambda pod: "nodeName" not in pod["spec"])
            await self._delete("Pod", staying[count:])
            for _ in range(count - len(own)):
                await self._create_pod(cluster, group, made_from)
        running = [pod for pod in pods if condition(pod, "Ready") == ("True", None)]
        is_whole = len(running) == len(pods) == sum(count for _, count in groups.values())
        return {"state": "ready"} if is_whole else {}

    async def _create_pod(self, cluster, group, made_from):
        name = cluster["metadata"]["name"]
        labels = (dig(made_from, "metadata.labels") or {}) | {CLUSTER: name, GROUP: group}
        name = f"{name}-{group.lower()}-{secrets.token_hex(3)}"
        pod = manifest("v1", "Pod", name, labels=labels, spec=made_from["spec"])
        await self._kubectl.create(owned_by(cluster, pod))

    async def _job(self, job, clusters, submitters):
        spec, state = job["spec"], dig(job, "status.jobDeploymentStatus") or ""
        if spec.get("suspend") and state in ("Initializing", "Running"):
            return _in("Suspending")
        match state:
            case "":
                return _in("Initializing")
            case "Initializing":
                return await self._initialize(job, clusters, submitters)
            case "Waiting" if spec.get("jobId"):
                return _in("Running")
            case "Running" if submitters and condition(submitters[0], "Complete"):
                return _in("Complete") | {"jobStatus": "SUCCEEDED"}
            case "Suspending":
                await self._delete("RayCluster", clusters)
                await self._delete("Job", submitters)
                return {} if clusters or submitters else _in("Suspended")
            case "Suspended" if not spec.get("suspend"):
                return _in("") | {"rayClusterStatus": None}
            case "Complete" if not spec.get("ttlSecondsAfterFinished"):
                await self._delete("RayCluster", clusters)
        return {}

    async def _initialize(self, job, clusters, submitters):
        meta, spec = job["metadata"], job["spec"]
        if not clusters:
            copied = {part: meta.get(part) for part in ("labels", "annotations")}
            name = f"{meta['name']}-{secrets.token_hex(2)}"
            cluster = manifest(API, "RayCluster", name, **copied, spec=spec["rayClusterSpec"])
            await self._kubectl.create(owned_by(job, cluster))
        if not (clusters and dig(clusters[0], "status.state") == "ready"):
            return {}
        mode = spec.get("submissionMode", "K8sJobMode")
        if mode == "K8sJobMode" and not submitters:
            default = {"spec": {"containers": [SUBMITTER], "restartPolicy": "Never"}}
            own = {"backoffLimit": 2, "template": spec.get("submitterPodTemplate", default)}
            await self._kubectl.create(
                owned_by(job, manifest("batch/v1", "Job", meta["name"], spec=own))
            )
        state = "Waiting" if mode == "InteractiveMode" else "Running"
        return _in(state) | {"rayClusterStatus": clusters[0]["status"]}

    async def _set_status(self, stored, status):
        if any(dig(stored, f"status.{name}") != value for name, value in status.items()):
            meta = {key: stored["metadata"][key] for key in ("name", "resourceVersion")}
            await self._admin.patch(
                stored["kind"], meta["name"], "status", metadata=meta, status=status
            )

    async def _delete(self, kind, objects):
        for each in (each["metadata"] for each in objects):
            if "deletionTimestamp" not in each:
                with contextlib.suppress(NotFound):
                    await self._kubectl.delete(kind, each["name"], uid=each["uid"])


@contextlib.contextmanager
def _trying_again():
    try:
        yield
    except ApiError as error:
        print(f"KubeRay will try again: {error}")


def _in(state):
    return {"jobDeploymentStatus": state}
