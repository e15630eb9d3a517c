"""Every change that a cluster has been through, in the order in which etcd took them.

A watch would lose some at each restart of the API server. So etcd is told to keep them all, and
they are read afterwards, through an API server with no cache. Versions count across all kinds.
"""

import asyncio
import contextlib
import heapq

import msgspec

from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.resource import Json
from muster.local import binaries
from muster.local.control_plane import Component
from tests.faults.invariants import snapshot as invariants
from tests.faults.invariants.snapshot import Snapshot
from tests.support import kubectl
from tests.support.plane import FLAGS, prepared

# Only the model has KubeRay and an autoscaler, whose CRDs those two are.
KINDS = [kind for kind in invariants.KINDS if kind not in ("RayCluster", "ProvisioningRequest")]
_KEEP = [*FLAGS[Component.API_SERVER], "--etcd-compaction-interval=0"]
KEEPING = FLAGS | {Component.API_SERVER: _KEEP}
_WITHOUT_CACHE = {Component.API_SERVER: [*_KEEP, "--watch-cache=false"]}


class _Meta(msgspec.Struct, rename="camel"):
    resource_version: str
    uid: str


class _Object(msgspec.Struct):
    metadata: _Meta


class _Event(msgspec.Struct):
    type: str
    object: _Object


async def present(client):
    snapshot = Snapshot()
    for kind in KINDS:
        resource = kubectl.KINDS[kind][0]
        for stored in await client.list(resource, Json):
            snapshot.take(kind, {"apiVersion": resource.api_version, "kind": kind} | stored)
    return snapshot


async def changes(folder, since):
    """Of a plane that has stopped: the kind, the object and the type of each event."""
    async with (
        prepared(folder, binaries.ensure(), _WITHOUT_CACHE) as plane,
        Client(kubeconfig.load([plane.kubeconfig]), timeout=120) as client,
    ):
        logs = await asyncio.gather(*(_log(client, kind, since) for kind in KINDS))
    events = ((kind, msgspec.json.decode(line)) for _, kind, line in heapq.merge(*logs))
    return ((kind, event["object"], event["type"]) for kind, event in events)


async def _log(client, kind, version):
    """It is whole when a watch brings nothing more, and it adds up to what is there now."""
    resource, log, known = kubectl.KINDS[kind][0], [], {}
    final = {o.metadata.uid: o.metadata for o in await client.list(resource, _Object)}
    while True:
        before = len(log)
        query = {"watch": "true", "resourceVersion": str(version), "timeoutSeconds": "2"}
        async with contextlib.aclosing(client.lines(resource.path(), query)) as lines:
            async for line in lines:
                event = msgspec.json.decode(line, type=_Event)
                meta = known[event.object.metadata.uid] = event.object.metadata
                version = int(meta.resource_version)
                log.append((version, kind, line))
                if event.type == "DELETED":
                    del known[meta.uid]
        if len(log) == before and known == final:
            return log
