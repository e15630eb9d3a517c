"""Stopping an incumbent so that nothing waits on it. Whatever is changed is first backed up."""

import asyncio
import contextlib

from muster.api.k8s.meta import Json, Object, title
from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.api.kueue.queues import ClusterQueue
from muster.api.kueue.workload import Workload
from muster.install.objects import list_as
from muster.integrations.workload.integration import KUEUE
from muster.kube.client import Client
from muster.kube.errors import Conflict, KubeError, NotFound
from muster.kube.informer import key_of
from muster.kube.resource import CONFIG_MAPS, CRDS, PODS, Resource, resource_of
from muster.migration.detect import stored_as
from muster.migration.plan import crds as takeover_crds
from muster.migration.plan.incumbents import Deployment, Presence, model_of

STOPS_WITHIN = 120.0
POLL_EVERY = 0.1


async def shut_down(client: Client, found: Presence) -> None:
    """Webhooks go first: with nobody to answer them, some would refuse every pod in the cluster."""
    running = [each for each in found.controllers if each.spec.replicas]
    converted = [d for d in found.other_definitions if d.spec.conversion.strategy != "None"]
    converted = converted if found.incumbent is KUEUE else []
    for stored in (*found.definitions, *converted, *found.hooks, *running):
        await _back_up(client, stored, found.incumbent.group)
    for hook in found.hooks:
        with contextlib.suppress(NotFound):
            await client.delete(resource_of(type(hook)), key_of(hook))
    for controller in running:
        await client.patch(resource_of(Deployment), key_of(controller), {"spec": {"replicas": 0}})
    for controller in found.controllers:
        await _until_stopped(client, controller)
    for definition in converted:
        whole = await client.get(CRDS, key_of(definition), Json)
        await client.patch(CRDS, key_of(definition), takeover_crds.without_conversion(whole))


async def drop_kueues_finalizers(client: Client, found: Presence) -> None:
    """Those on Workloads, ClusterQueues and pods stay, since muster uses the same ones."""
    defined = (*found.definitions, *found.other_definitions)
    for resource in (stored_as(d) for d in defined if model_of(d) not in (Workload, ClusterQueue)):
        for stored in await list_as(client, Object, resource):
            await _drop_finalizers(client, resource, stored)


async def _back_up(client: Client, stored: Object, group: str) -> None:
    """A take-over that is run again must not replace the first copy with its own work."""
    whole = await client.get(resource_of(type(stored)), key_of(stored), Json)
    with contextlib.suppress(Conflict):
        await client.create(CONFIG_MAPS, takeover_crds.KEPT_IN, takeover_crds.backup(whole, group))


async def _until_stopped(client: Client, controller: Deployment) -> None:
    namespace, query = controller.metadata.namespace, {"labelSelector": controller.pod_selector}
    try:
        async with asyncio.timeout(STOPS_WITHIN):
            while any(pod.live for pod in await client.list(PODS, Pod, namespace, query)):  # noqa: ASYNC110
                await asyncio.sleep(POLL_EVERY)
    except TimeoutError:
        raise KubeError(
            f"{title(controller)} was scaled to 0, and still has pods. If an operator or a GitOps"
            " tool looks after it, suspend that; then run the same command again"
        ) from None


async def _drop_finalizers(client: Client, resource: Resource, stored: Object) -> None:
    finalizers = stored.metadata.finalizers
    others = [name for name in finalizers if not name.startswith(f"{kueue.GROUP}/")]
    if len(others) < len(finalizers):
        with contextlib.suppress(NotFound):
            await client.patch(resource, key_of(stored), {"metadata": {"finalizers": others}})
