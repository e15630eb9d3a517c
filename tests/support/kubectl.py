"""What a test does to a cluster, in the words of kubectl."""

import asyncio
import contextlib
import functools
import json

import msgspec

from muster import nesting
from muster.integrations.registry import DEFINED_KINDS
from muster.integrations.volcano.queue import BUILT_IN_QUEUES
from muster.kube.errors import NotFound
from muster.kube.resource import Json, Key, Resource
from tests.support.waiting import SHORTEST_PAUSE, until

_NAMESPACED = {
    "v1": (
        "ConfigMap",
        "Event",
        "LimitRange",
        "PersistentVolumeClaim",
        "Pod",
        "PodTemplate",
        "ReplicationController",
        "ResourceQuota",
        "Secret",
        "Service",
        "ServiceAccount",
    ),
    "apps/v1": ("DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"),
    "autoscaling/v2": ("HorizontalPodAutoscaler",),
    "autoscaling.x-k8s.io/v1": ("ProvisioningRequest",),
    "batch/v1": ("CronJob", "Job"),
    "coordination.k8s.io/v1": ("Lease",),
    "leaderworkerset.x-k8s.io/v1": ("LeaderWorkerSet",),
    "networking.k8s.io/v1": ("NetworkPolicy",),
    "ray.io/v1": ("RayCluster", "RayJob"),
    "policy/v1": ("PodDisruptionBudget",),
    "resource.k8s.io/v1": ("ResourceClaim", "ResourceClaimTemplate"),
}
_CLUSTER_WIDE = {
    "v1": ("Namespace", "Node", "PersistentVolume"),
    "apiextensions.k8s.io/v1": ("CustomResourceDefinition",),
    "node.k8s.io/v1": ("RuntimeClass",),
    "resource.k8s.io/v1": ("DeviceClass", "ResourceSlice"),
    "scheduling.k8s.io/v1": ("PriorityClass",),
    "storage.k8s.io/v1": ("StorageClass",),
    "admissionregistration.k8s.io/v1": (
        "MutatingWebhookConfiguration",
        "ValidatingAdmissionPolicy",
        "ValidatingAdmissionPolicyBinding",
    ),
}
_MADE_BY_CONTROLLERS = ("Job", "Pod", "PodGroup", "Workload")


class _List(msgspec.Struct):
    items: list[msgspec.Raw] | None = None


def _plural(kind):
    name = kind.lower()
    return (
        f"{name[:-1]}ies"
        if name.endswith("y")
        else f"{name}es"
        if name.endswith("s")
        else f"{name}s"
    )


def name_of(kind):
    return _kind_of({"apiVersion": kind.API_VERSION, "kind": kind.KIND})


def _kind_of(manifest):
    """Volcano's Job and CronJob go by their short names, since Kubernetes' have the long ones."""
    if manifest["apiVersion"].startswith("batch.volcano.sh/"):
        return {"Job": "vcjob", "CronJob": "cronvcjob"}[manifest["kind"]]
    return manifest["kind"]


KINDS = {
    kind: (Resource(version, _plural(kind)), table is _NAMESPACED)
    for table in (_NAMESPACED, _CLUSTER_WIDE)
    for version, kinds in table.items()
    for kind in kinds
} | {name_of(k): (Resource(k.API_VERSION, k.PLURAL), k.NAMESPACED) for k in DEFINED_KINDS}


def condition(stored, kind):
    """As (status, reason), or None."""
    found = [c for c in stored.get("status", {}).get("conditions", []) if c["type"] == kind]
    return (found[0]["status"], found[0].get("reason")) if found else None


def message(stored, kind):
    return next(c["message"] for c in stored["status"]["conditions"] if c["type"] == kind)


def dig(stored, path):
    for step in path.split("."):
        if isinstance(stored, str):  # one kind has text where another has an object
            return None
        if stored is not None:
            stored = stored[int(step)] if isinstance(stored, list) else stored.get(step)
    return stored


def write_manifests(file, manifests):
    """Not as a List, for which kubectl would have the API server build its whole OpenAPI spec."""
    file.write_text("\n".join(map(json.dumps, manifests)))


class Kubectl:
    def __init__(self, client, namespace, plane):
        self.client = client
        self.namespace = namespace
        self._plane = plane

    def _where(self, kind, name=""):
        resource, namespaced = KINDS[kind]
        return resource, Key(self.namespace if namespaced else "", name)

    async def create(self, *manifests, query=None):
        """In order. Returns the last."""
        for each in manifests:
            resource, key = self._where(_kind_of(each))
            resource = Resource(each["apiVersion"], resource.plural)
            reply = await self.client.create(resource, key.namespace, each, query)
        return json.loads(reply)

    async def apply(self, *manifests):
        for each in manifests:
            resource, key = self._where(_kind_of(each), each["metadata"]["name"])
            resource = Resource(each["apiVersion"], resource.plural)
            await self.client.apply(resource, key, each, manager="test")

    async def apply_status(self, kind, name, body, manager):
        await self.client.apply(*self._where(kind, name), body, "status", manager)

    async def get(self, kind, name):
        try:
            return await self.client.get(*self._where(kind, name), Json)
        except NotFound:
            return None

    async def list(self, kind, selector=""):
        resource, key = self._where(kind)
        return await self.client.list(resource, Json, key.namespace, {"labelSelector": selector})

    async def patch(self, kind, name, part="", **body):
        return json.loads(await self.client.patch(*self._where(kind, name), body, part))

    async def evict(self, pod):
        """As a drain does."""
        resource, key = self._where("Pod", pod)
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        await self.client.write("POST", f"{resource.path(*key)}/eviction", body)

    async def delete(self, kind, name, **options):
        await self.client.delete(*self._where(kind, name), **options)

    async def delete_all(self, kind):
        """Returns whether there were any."""
        resource, key = self._where(kind)
        options = {"propagationPolicy": "Background", "gracePeriodSeconds": 0}
        reply = await self.client.write("DELETE", resource.path(key.namespace), options)
        return bool(msgspec.json.decode(nesting.truncate(reply), type=_List).items)

    async def clear(self, *kinds):
        """Delete them all, and wait for all but the Queues that a controller makes again."""
        kinds = [kind for kind in kinds if kind != "ClusterTrainingRuntime"]  # as installed
        present = [kind for kind in kinds if await self.delete_all(kind)]
        for kind in reversed(kinds):
            if kind != "Queue" and (kind in present or kind in _MADE_BY_CONTROLLERS):
                await self._until_cleared(kind)
        for queue in await self.list("Queue") if "Queue" in kinds else ():
            if queue["metadata"]["name"] not in BUILT_IN_QUEUES:
                await self.until_gone("Queue", queue["metadata"]["name"])

    async def _until_cleared(self, kind):
        """It deletes again at each try, since an owner may have made more meanwhile."""

        async def none():
            return not await self.delete_all(kind)

        await until(none, f"every {kind} to go")

    async def until(self, kind, name, test=bool):
        """The object, once it exists and passes the test."""
        latest = None

        async def probe():
            nonlocal latest
            latest = await self.get(kind, name)
            return latest if latest and test(latest) else None

        pause = functools.partial(self._watch_for, kind, name, test)
        return await until(probe, lambda: f"{kind} {name}, which is {latest}", pause=pause)

    async def _watch_for(self, kind, name, test):
        """Return once a watch shows the object passing the test, or after a second.

        A watch costs the server far less than polling, but it may lag or break. So it only says
        when to read the object again, and what is read then decides.
        """
        resource, key = self._where(kind)
        query = {"watch": "true", "resourceVersion": "0", "fieldSelector": f"metadata.name={name}"}
        with contextlib.suppress(Exception):  # also the test's own, on an old version
            lines = self.client.lines(resource.path(key.namespace), query)
            async with asyncio.timeout(1), contextlib.aclosing(lines):
                async for line in lines:
                    if test(json.loads(line)["object"]):
                        return
        await asyncio.sleep(SHORTEST_PAUSE)

    async def until_gone(self, kind, name):
        async def gone():
            return await self.get(kind, name) is None

        await until(gone, f"{kind} {name} to go")

    async def until_none(self, kind, selector=""):
        left = []

        async def none():
            left[:] = await self.list(kind, selector)
            return not left

        await until(none, lambda: f"every {kind} to go: {left}")

    async def event(self, reason, name="", saying=""):
        """The first event with this reason, about an object whose name has `name` in it."""

        async def probe():
            events = await self.list("Event")
            ours = [e for e in events if name in e["involvedObject"]["name"]]
            return next((e for e in ours if e["reason"] == reason and saying in e["message"]), None)

        return await until(probe, f"the event {reason} {saying}")

    async def run(self, *arguments, check=False):
        """The real kubectl. With `check`, it must exit with 0."""
        process = await asyncio.create_subprocess_exec(
            self._plane.binaries / "kubectl",
            f"--kubeconfig={self._plane.kubeconfig}",
            f"--cache-dir={self._plane.folder / 'cache'}",
            f"--namespace={self.namespace}",
            "--request-timeout=150s",  # or it waits only 32 s for the schemas of a busy API server
            *arguments,
            stdout=asyncio.subprocess.PIPE,
        )
        out = (await process.communicate())[0].decode()
        assert not (check and process.returncode), f"kubectl {arguments}: {out}"
        return out

    async def workload(self, job, test=bool, kind="Job"):
        """The Workload of the job that now has this name, once it passes the test."""
        uid = (await self.get(kind, job))["metadata"]["uid"]
        (found,) = await until(lambda: self.list("Workload", f"kueue.x-k8s.io/job-uid={uid}"), job)
        return await self.until("Workload", found["metadata"]["name"], test)

    async def waits(self, job, wait="Quota", kind="Job"):
        """The reason, once the job is waiting for that."""
        found = await self.workload(job, lambda w: dig(w, "status.muster.wait") == wait, kind)
        assert dig(found, "status.admission") is None
        return found["status"]["muster"]["reason"]

    async def started(self, job):
        return await self.until("Job", job, lambda found: not found["spec"]["suspend"])

    async def suspended(self, job):
        return await self.until("Job", job, lambda found: found["spec"]["suspend"])

    async def usage(self, queue, expected):
        """Wait until a ClusterQueue's status shows this usage, by `flavor/resource`."""

        def used(found):
            return {
                f"{each['name']}/{resource['name']}": resource["total"]
                for each in dig(found, "status.flavorsUsage") or ()
                for resource in each["resources"]
                if resource["total"] != "0"
            }

        return await self.until(
            "ClusterQueue", queue, lambda q: "status" in q and used(q) == expected
        )
