"""What a webhook reads from the API server.

It reads afresh, since a queue or an owner may have come in the same `kubectl apply` as the object,
and a replica that does not lead has no informers.
"""

import contextlib
from collections.abc import Iterable

import msgspec

from muster.api.k8s.meta import Object, reader
from muster.api.k8s.pod import Pod
from muster.api.kueue import grants
from muster.api.kueue.queues import LocalQueue
from muster.api.limits import LONGEST_OWNER_CHAIN
from muster.controller.state import discovery
from muster.core.model.gang import PodControl
from muster.integrations.integration import NamespaceQueues, NewPod
from muster.integrations.registry import JOB_KINDS, POD_HOOKS
from muster.integrations.volcano.queue import Queue
from muster.kube.client import Client
from muster.kube.errors import NotFound
from muster.kube.resource import NAMESPACES, Key, resource_of

_OWNER_KINDS = {(k.group(), k.KIND): k for hook in POD_HOOKS for k in hook.owners} | {
    (k.group(), k.KIND): k for k in JOB_KINDS if k.POD_CONTROL is PodControl.SUSPENDED
}
_read_local_queue = reader(LocalQueue)


async def queues_of(client: Client, namespace: str, *, for_volcano: bool) -> NamespaceQueues:
    """`for_volcano` is whether Volcano, if it still ran, might take the object by itself."""
    listed = await client.list(resource_of(LocalQueue), msgspec.Raw, namespace)
    volcano_queue = await _volcano_queue_of(client, namespace)
    matters = for_volcano or bool(volcano_queue)
    return NamespaceQueues(
        [_read_local_queue(bytes(each)) for each in listed],
        volcano_queue,
        volcano_runs=matters and await discovery.is_unmanaged(client, Queue),
    )


async def lineage_of(client: Client, pod: Pod, namespace: str) -> NewPod:
    """The pod with the objects above it, and without its namespace's queues."""
    names = filter(None, (hook.named(pod) for hook in POD_HOOKS))
    owners = await _owners_of(client, pod, namespace)
    return NewPod(pod, owners, named=await _named(client, namespace, names))


async def _owners_of(client: Client, stored: Object, namespace: str) -> list[Object]:
    """Its controller, that one's controller and so on, for as long as their kinds matter."""
    owners: list[Object] = []
    while len(owners) < LONGEST_OWNER_CHAIN and (named := stored.metadata.controller):
        if not (kind := _OWNER_KINDS.get((named.api_version.rpartition("/")[0], named.kind))):
            break
        try:
            body = await client.get(resource_of(kind), Key(namespace, named.name), msgspec.Raw)
        except NotFound:
            break
        stored = reader(kind)(bytes(body))
        if stored.metadata.uid != named.uid:
            break
        owners.append(stored)
    return owners


async def _named(
    client: Client, namespace: str, names: Iterable[tuple[type[Object], str]]
) -> dict[type[Object], Object]:
    """Those of these objects that exist, by kind."""
    found = {}
    for kind, name in names:
        with contextlib.suppress(NotFound):
            body = await client.get(resource_of(kind), Key(namespace, name), msgspec.Raw)
            found[kind] = reader(kind)(bytes(body))
    return found


async def _volcano_queue_of(client: Client, namespace: str) -> str:
    """It lists and does not get, since the controller's role allows only list and watch."""
    query = {"fieldSelector": f"metadata.name={namespace}"}
    found = await client.list(NAMESPACES, Object, query=query)
    return found[0].metadata.annotations.get(grants.VOLCANO_QUEUE_ANNOTATION, "") if found else ""
