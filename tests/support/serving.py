"""Deployments, StatefulSets and LeaderWorkerSets, and a stand-in for the controller of the last."""

import asyncio
import contextlib

from muster.kube.errors import Conflict, KubeError
from tests.support.kubectl import condition
from tests.support.manifests import KUEUE, QUEUE, manifest, template

LWS = "leaderworkerset.sigs.k8s.io"
EXCLUSIVE = f"{LWS}/exclusive-topology"
JOB_NAME = "example.com/job-name"  # by which the fake kubelets know a job's pods
LWS_CRD = manifest(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "leaderworkersets.leaderworkerset.x-k8s.io",
    spec={
        "group": "leaderworkerset.x-k8s.io",
        "scope": "Namespaced",
        "names": {"kind": "LeaderWorkerSet", "plural": "leaderworkersets"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
)


def server(name, cpu=1, **spec):
    """A pod template."""
    labels = {"metadata": {"labels": {JOB_NAME: name}}}
    return template(cpu, restartPolicy="Always", **spec) | labels


def _parent(api_version, kind, name, queue, priority, spec):
    labels = {QUEUE: queue, f"{KUEUE}/priority-class": priority}
    labels = {key: value for key, value in labels.items() if value}
    return manifest(api_version, kind, name, labels=labels, spec=spec)


def _of_apps(kind, name, replicas=1, queue="team", *, cpu=1, priority=None, **spec):
    pods = {"selector": {"matchLabels": {JOB_NAME: name}}, "template": server(name, cpu)}
    return _parent("apps/v1", kind, name, queue, priority, {"replicas": replicas, **pods, **spec})


def deployment(*arguments, **options):
    return _of_apps("Deployment", *arguments, **options)


def stateful_set(*arguments, **options):
    return _of_apps("StatefulSet", *arguments, **options)


def leader_worker_set(name, replicas=1, size=3, queue="team", *, worker=None, **spec):
    group = {"size": size, "leaderTemplate": server(name), "workerTemplate": worker or server(name)}
    spec = {"replicas": replicas, "leaderWorkerTemplate": group, **spec}
    return _parent("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", name, queue, None, spec)


class LeaderWorkerSets:
    """It makes a StatefulSet of leaders, and for each leader one of workers, which that pod owns.

    It stands in for the real webhook too, by labelling a pod just after it is created.
    """

    def __init__(self, kubectl):
        self._kubectl = kubectl

    async def run(self):
        while True:
            with contextlib.suppress(KubeError):
                for each in await self._kubectl.list("LeaderWorkerSet"):
                    await self._reconcile(each)
            await asyncio.sleep(0.1)

    async def _reconcile(self, lws):
        name, spec = lws["metadata"]["name"], lws["spec"]
        group = spec["leaderWorkerTemplate"]
        labels = {f"{LWS}/name": name, f"{LWS}/worker-index": "0"}
        leaders = _set_of(lws, lws, group["leaderTemplate"], labels, replicas=spec["replicas"])
        await self._kubectl.apply(leaders)
        for pod in await self._kubectl.list("Pod", f"{LWS}/name={name}"):
            meta = pod["metadata"]
            is_leader = meta["labels"].get(f"{LWS}/worker-index") == "0"
            key, index = f"{LWS}/{'group' if is_leader else 'worker'}-index", meta["name"][-1]
            if key not in meta["labels"]:
                await self._kubectl.patch("Pod", meta["name"], metadata={"labels": {key: index}})
            is_ready = condition(pod, "Ready") == ("True", None)
            is_due = is_ready or spec.get("startupPolicy") != "LeaderReady"
            level, node = _exclusive(lws).get(EXCLUSIVE), pod["spec"].get("nodeName")
            if is_leader and is_due and (node or not level) and "deletionTimestamp" not in meta:
                own = {f"{LWS}/name": name, f"{LWS}/group-index": index, "role": "worker"}
                written = group["workerTemplate"]
                if level:
                    domain = (await self._kubectl.get("Node", node))["metadata"]["labels"][level]
                    written = {
                        **written,
                        "spec": written["spec"] | {"nodeSelector": {level: domain}},
                    }
                    own[f"{LWS}/group-key"] = meta["labels"][f"{LWS}/group-key"]
                sizes = {"replicas": group["size"] - 1, "ordinals": {"start": 1}}
                owner = pod | {"apiVersion": "v1", "kind": "Pod"}
                if not await self._kubectl.get("StatefulSet", meta["name"]):
                    with contextlib.suppress(Conflict):
                        workers = _set_of(lws, owner, written, own, **sizes)
                        await self._kubectl.create(workers)


def _exclusive(lws):
    return {k: v for k, v in lws["metadata"].get("annotations", {}).items() if k == EXCLUSIVE}


def _set_of(lws, owner, written, labels, **spec):
    meta, size = owner["metadata"], lws["spec"]["leaderWorkerTemplate"]["size"]
    pods = {
        "labels": written["metadata"]["labels"] | labels | {f"{LWS}/template-revision-hash": "a"},
        "annotations": {f"{LWS}/size": str(size)} | _exclusive(lws),
    }
    spec |= {"selector": {"matchLabels": labels}, "template": written | {"metadata": pods}}
    spec["podManagementPolicy"] = "Parallel"
    made = manifest(
        "apps/v1", "StatefulSet", meta["name"], labels=lws["metadata"]["labels"], spec=spec
    )
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    made["metadata"]["ownerReferences"] = [reference | {"name": meta["name"], "uid": meta["uid"]}]
    return made
