"""Taking muster off a cluster. Every step can be repeated, so a run that was cut short can be."""

import asyncio
import contextlib
import time
from collections.abc import Iterable

import msgspec

from muster.controller import rollout, webhook
from muster.controller.fanout import each
from muster.controller.moving.survey import every
from muster.controller.trust import CONFIGURATIONS, INSTALLED
from muster.formats import batch, crd
from muster.formats.clearml import job as clearml
from muster.formats.deploy import names, release
from muster.formats.deploy.values import Values
from muster.formats.jobs import JobObject
from muster.formats.kinds import DEFINED_KINDS, JOB_KINDS
from muster.formats.kueue import names as kueue
from muster.formats.kueue.queues import ClusterQueue
from muster.formats.kueue.workload import Workload
from muster.formats.objects import Object, ObjectT
from muster.formats.patches import with_finalizer
from muster.formats.volcano import names as volcano
from muster.formats.volcano.queue import Queue
from muster.kube.cache import key_of
from muster.kube.client import Client
from muster.kube.errors import Conflict, KubeError, NotFound
from muster.kube.resource import CRDS, LEASES, PODS, Json, Key, Resource, resource_of

FINALIZERS: dict[type[Object], str] = {
    Workload: kueue.FINALIZER,
    ClusterQueue: kueue.FINALIZER,
    Queue: volcano.FINALIZER,
    batch.Job: clearml.FINALIZER,
}


async def our_kinds(client: Client) -> list[type[Object]]:
    """Those whose CRD is muster's. The objects of any other are not ours to touch."""
    selector = {"labelSelector": ",".join(f"{k}={v}" for k, v in crd.MANAGED_BY.items())}
    ours = {found.metadata.name for found in await client.list(CRDS, Object, query=selector)}
    return [kind for kind in DEFINED_KINDS if str(resource_of(kind)) in ours]


async def jobs(client: Client, kinds: Iterable[type[Object]]) -> list[JobObject]:
    """A labelled batch Job is muster's only if the Workloads are."""
    kinds = {*kinds}
    runs = [k for k in JOB_KINDS if (Workload if k is batch.Job else k) in kinds]
    return [job for kind in runs for job in await _all(client, kind) if job.queue_name()]


async def stop(client: Client, namespace: str, within: float) -> None:
    """The webhook goes first, or Jobs would be refused for want of an answer."""
    await _delete(client, CONFIGURATIONS, INSTALLED)
    await webhook.unregister(client)
    await _delete_if_ours(client, rollout.DEPLOYMENTS, Key(namespace, names.NAME))
    deadline = time.monotonic() + within
    while await client.list(PODS, msgspec.Raw, namespace, rollout.OUR_PODS):
        if time.monotonic() > deadline:
            raise KubeError(
                "muster's pods have not stopped, and would put its finalizers back; see"
                f" `kubectl -n {namespace} get pods`, then run this again"
            )
        await asyncio.sleep(rollout.LOOK_EVERY)


async def leader(client: Client) -> str:
    """Who holds the Lease. A controller that stops cleanly gives it up."""
    leases = await client.list(
        LEASES, Json, query={"fieldSelector": f"metadata.name={names.LEASE}"}
    )
    return next(filter(None, (lease["spec"].get("holderIdentity") for lease in leases)), "")


async def remove_finalizers(client: Client, kinds: Iterable[type[Object]]) -> None:
    async def release_one(stored: Object) -> None:
        patch = with_finalizer(stored, FINALIZERS[type(stored)], present=False)
        with contextlib.suppress(NotFound, Conflict):  # the next round has it as it is now
            await client.patch(resource_of(type(stored)), key_of(stored), patch.body)

    for kind in FINALIZERS.keys() & {batch.Job, *kinds}:
        while held := [
            stored
            for stored in await _all(client, kind)
            if FINALIZERS[kind] in stored.metadata.finalizers
        ]:
            await each(held, release_one)


async def delete_jobs(client: Client, doomed: Iterable[JobObject]) -> None:
    await each(doomed, lambda job: _delete(client, resource_of(type(job)), key_of(job)))


async def delete_crds(client: Client, kinds: Iterable[type[Object]]) -> None:
    await each(kinds, lambda kind: _delete(client, CRDS, Key("", str(resource_of(kind)))))


async def delete_the_rest(client: Client, namespace: str) -> None:
    """But for the namespace, which may hold the operator's own things."""
    for manifest in reversed(release.manifests(namespace, Values())):
        await _delete_if_ours(client, *rollout.address(manifest))


async def _delete_if_ours(client: Client, resource: Resource, key: Key) -> None:
    """Somebody else's may have the same name. Helm puts itself in the other label."""
    with contextlib.suppress(NotFound):
        found = (await client.get(resource, key, Object)).metadata
        if found.labels.get("app.kubernetes.io/name") == names.NAME:
            await _delete(client, resource, key)


async def _all(client: Client, kind: type[ObjectT]) -> list[ObjectT]:
    with contextlib.suppress(NotFound):  # its CRD is on its way out
        return await every(client, kind, resource_of(kind))
    return []


async def _delete(client: Client, resource: Resource, key: Key) -> None:
    with contextlib.suppress(NotFound):
        await client.delete(resource, key)
