"""Stand-ins for the cluster autoscaler and Karpenter: one pool of GPU nodes, and what each says."""

import asyncio
import contextlib
import secrets
from datetime import UTC, datetime

import yaml

from muster.kube.errors import NotFound
from muster.kube.resource import CONFIG_MAPS, CRDS, EVENTS, Key, Resource
from tests.support.manifests import GPU, manifest, node
from tests.support.waiting import until

STATUS = Key("kube-system", "cluster-autoscaler-status")
NODE_POOLS = Resource("karpenter.sh/v1", "nodepools")
NODE_GPUS = 4


def status_map(status, stamp):
    updated = {"cluster-autoscaler.kubernetes.io/last-updated": stamp}
    return manifest("v1", "ConfigMap", STATUS.name, annotations=updated, data={"status": status})


def node_pool(name, **spec):
    return manifest(NODE_POOLS.api_version, "NodePool", name, spec=spec)


async def write_event(client, namespace, pod, source, reason, message):
    subject = {key: pod["metadata"][key] for key in ("name", "uid")}
    event = manifest("v1", "Event", secrets.token_hex(8), reason=reason, message=message)
    event["involvedObject"] = {"kind": "Pod", "namespace": namespace, **subject}
    await client.create(EVENTS, namespace, event | {"source": {"component": source}})


class Autoscaler:
    """Adds a node for each pod that kube-scheduler has given up on, or says why it does not."""

    def __init__(self, kubectl, kubelets, most):
        self.most, self.size = most, 0
        self.paused = False
        self.kubectl, self._kubelets = kubectl, kubelets
        self._answered = set()

    async def __aenter__(self):
        await self.publish()
        self._task = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *_):
        self._task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await self._task
        await self.withdraw()

    def unanswered(self):
        return [
            pod
            for uid, pod in self._kubelets.pods.items()
            if uid not in self._answered
            and any(c.get("reason") == "Unschedulable" for c in pod["status"].get("conditions", ()))
        ]

    async def _run(self):
        while True:
            for pod in [] if self.paused else self.unanswered():
                self._answered.add(pod["metadata"]["uid"])
                await self._answer(pod)
            await asyncio.sleep(0.05)

    async def _answer(self, pod):
        gpus = int(pod["spec"]["containers"][0]["resources"]["requests"][GPU])
        if gpus > NODE_GPUS or self.size >= self.most:
            said = self.TOO_LARGE if gpus > NODE_GPUS else self.AT_MAXIMUM
            return await write_event(self.kubectl.client, self.kubectl.namespace, pod, *said)
        self.size += 1
        await self.kubectl.create(node(f"new-{self.size}", {GPU: NODE_GPUS}))
        return await self.publish()


class ClusterAutoscaler(Autoscaler):
    _REFUSAL = ("cluster-autoscaler", "NotTriggerScaleUp")
    TOO_LARGE = (*_REFUSAL, f"pod didn't trigger scale-up: 1 Insufficient {GPU}")
    AT_MAXIMUM = (*_REFUSAL, "pod didn't trigger scale-up: 1 max node group size reached")

    async def publish(self, namespace=STATUS.namespace):
        health = {"status": "Healthy", "cloudProviderTarget": self.size, "maxSize": self.most}
        status = yaml.safe_dump({"nodeGroups": [{"name": "gpus", "health": health}]})
        stamp = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S.%f000 +0000 UTC")
        key = Key(namespace, STATUS.name)
        await self.kubectl.client.apply(CONFIG_MAPS, key, status_map(status, stamp))

    async def withdraw(self):
        await self.kubectl.client.delete(CONFIG_MAPS, STATUS)


class Karpenter(Autoscaler):
    _REFUSAL = ("karpenter", "FailedScheduling")
    TOO_LARGE = (*_REFUSAL, "Failed to schedule pod, no instance type has enough resources")
    AT_MAXIMUM = (*_REFUSAL, "Failed to schedule pod, all available instance types exceed limits")

    async def publish(self):
        client = self.kubectl.client
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        spec = {
            "group": "karpenter.sh",
            "scope": "Cluster",
            "names": {"kind": "NodePool", "plural": "nodepools"},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        }
        crd = manifest(CRDS.api_version, "CustomResourceDefinition", str(NODE_POOLS), spec=spec)
        await client.apply(CRDS, Key("", str(NODE_POOLS)), crd)
        pool = node_pool("gpus", limits={GPU: self.most * NODE_GPUS})
        pool["status"] = {"resources": {GPU: str(self.size * NODE_GPUS)}}

        async def applied():
            with contextlib.suppress(NotFound):
                await client.read("/apis/karpenter.sh/v1", dict)
                return await client.apply(NODE_POOLS, Key("", "gpus"), pool)

        await until(applied)

    async def withdraw(self):
        await self.kubectl.client.delete(NODE_POOLS, Key("", "gpus"))
        await self.kubectl.client.delete(CRDS, Key("", str(NODE_POOLS)))
