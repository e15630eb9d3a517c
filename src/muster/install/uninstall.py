"""Taking muster off a cluster. Every step can be repeated, so a run that was cut short can be."""

import asyncio
import contextlib
import time
from collections.abc import Collection, Iterable
from functools import partial

import msgspec

from muster.api import installation
from muster.api.k8s.meta import BadField, Object, ObjectT, title
from muster.api.k8s.patch import with_finalizer
from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.api.kueue.queues import ClusterQueue
from muster.api.kueue.workload import Workload
from muster.api.schema import crd
from muster.controller.webhook import server as webhook_server
from muster.controller.webhook.certs import CONFIGURATIONS, INSTALLED
from muster.install import apply as install_apply
from muster.install import leases
from muster.install.manifests import release
from muster.install.manifests.values import Values
from muster.integrations.batch import job as batch
from muster.integrations.clearml import job as clearml
from muster.integrations.interface import GenericJob
from muster.integrations.managed import pods as managed_pods
from muster.integrations.registry import DEFINED_KINDS, JOB_KINDS
from muster.integrations.volcano import names as volcano
from muster.integrations.volcano.queue import Queue
from muster.kube.client import Client
from muster.kube.errors import Conflict, Forbidden, KubeError, NotFound
from muster.kube.informer import key_of
from muster.kube.parallel import for_each_parallel
from muster.kube.resource import CONFIG_MAPS, CRDS, PODS, SECRETS, Key, Resource, resource_of
from muster.migration.detect import every
from muster.migration.plan import crds as takeover_crds
from muster.migration.plan import safeguards

PUT_BACK_WITHIN = 1.0  # seconds in which a running controller restores a finalizer
LEAST_FOR_FINALIZERS = 30.0  # seconds, even if the caller would not wait for pods
POLICY_LASTS_AT_MOST = 10.0
_OURS = {"labelSelector": ",".join(f"{k}={v}" for k, v in crd.MANAGED_BY.items())}

FINALIZERS: dict[type[Object], str] = {
    Workload: kueue.FINALIZER,
    ClusterQueue: kueue.FINALIZER,
    Queue: volcano.FINALIZER,
    batch.Job: clearml.FINALIZER,
    Pod: managed_pods.FINALIZER,
}


async def our_kinds(client: Client) -> list[type[Object]]:
    """Those whose CRD is muster's. The objects of any other are not ours to touch."""
    ours = {found.metadata.name for found in await client.list(CRDS, Object, query=_OURS)}
    return [kind for kind in DEFINED_KINDS if str(resource_of(kind)) in ours]


async def jobs(client: Client, kinds: Iterable[type[Object]]) -> list[GenericJob]:
    """A labelled batch Job is muster's only if the Workloads are."""
    kinds = {*kinds}
    runs = [k for k in JOB_KINDS if (Workload if k is batch.Job else k) in kinds]
    return [job for kind in runs for job in await _all(client, kind) if job.queue_name()]


def has_ended(job: GenericJob) -> bool:
    with contextlib.suppress(BadField):
        return bool(job.progress().outcome)
    return False


async def stop(client: Client, namespace: str, within: float) -> None:
    """The webhook goes first, or Jobs would be refused for want of an answer."""
    await _delete(client, CONFIGURATIONS, INSTALLED)
    await webhook_server.unregister(client)
    await _delete_if_ours(client, install_apply.DEPLOYMENTS, Key(namespace, installation.NAME))
    deadline = time.monotonic() + within
    while await client.list(PODS, msgspec.Raw, namespace, install_apply.OUR_PODS):
        if time.monotonic() > deadline:
            raise KubeError(
                "muster's pods have not stopped, and would put its finalizers back; see"
                f" `kubectl -n {namespace} get pods`, then run this again"
            )
        await asyncio.sleep(install_apply.LOOK_EVERY)


async def refuse_outside_controller(client: Client, within: float) -> None:
    if lease := await leases.find(client, lambda each: not leases.is_installed(each), within):
        raise KubeError(
            f"{leases.describe(lease)}, and would put its finalizers back; stop it, then run this"
            " again"
        )


async def remove_finalizers(client: Client, kinds: Iterable[type[Object]], within: float) -> None:
    """A controller that holds no Lease shows only by putting one back."""
    released, deadline = set[str](), time.monotonic() + max(within, LEAST_FOR_FINALIZERS)

    async def release_one(stored: Object) -> None:
        patch = with_finalizer(stored, FINALIZERS[type(stored)], present=False)
        with contextlib.suppress(NotFound, Conflict):  # the next round has it as it is now
            await client.patch(resource_of(type(stored)), key_of(stored), patch.body)
            released.add(stored.metadata.uid)

    guarded = FINALIZERS.keys() - (set(DEFINED_KINDS) - set(kinds))
    while held := [
        stored
        for kind in guarded
        for stored in await _all(client, kind)
        if FINALIZERS[kind] in stored.metadata.finalizers
    ]:
        again = [stored for stored in held if stored.metadata.uid in released]
        if again or time.monotonic() > deadline:
            raise KubeError(
                f"{title((again or held)[0])} has muster's finalizer"
                f" {'again' if again else 'still'}, so a `muster controller` may be running outside"
                " the cluster; stop it, then run this again"
            )
        await for_each_parallel(held, release_one)
        await asyncio.sleep(PUT_BACK_WITHIN)


async def respell_cohorts(client: Client, kinds: Collection[type[Object]]) -> None:
    """Muster stores `cohort` as it was written. A Kueue that comes back would drop that field."""
    kept = {"labelSelector": f"{takeover_crds.KEPT}={kueue.GROUP}"}
    if ClusterQueue in kinds and await client.list(
        CONFIG_MAPS, Object, takeover_crds.KEPT_IN, kept
    ):
        for queue in await _all(client, ClusterQueue):
            if queue.spec.cohort:
                spec = {"cohort": None, "cohortName": queue.spec.cohort}
                await client.patch(resource_of(ClusterQueue), key_of(queue), {"spec": spec})


async def delete_clearml_secrets(client: Client, remaining: Iterable[GenericJob]) -> list[Key]:
    """They hold the server's keys. Returns those that stay, for a task that has not ended."""
    needed = {job.metadata.namespace for job in remaining if clearml.TASK in job.metadata.labels}
    ours = await client.list(SECRETS, Object, query=_OURS)
    keys = [key_of(secret) for secret in ours if secret.metadata.name in clearml.SECRETS]
    await for_each_parallel(
        (k for k in keys if k.namespace not in needed), partial(_delete, client, SECRETS)
    )
    return [key for key in keys if key.namespace in needed]


async def delete_jobs(client: Client, doomed: Iterable[GenericJob]) -> None:
    await for_each_parallel(
        doomed, lambda job: _delete(client, resource_of(type(job)), key_of(job))
    )


async def delete_crds(client: Client, kinds: Iterable[type[Object]]) -> None:
    """The API server may apply a take-over's policy for a moment after that has been deleted."""
    deadline = time.monotonic() + POLICY_LASTS_AT_MOST

    async def delete_one(kind: type[Object]) -> None:
        while True:
            try:
                return await _delete(client, CRDS, Key("", str(resource_of(kind))))
            except Forbidden:
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(install_apply.LOOK_EVERY)

    await for_each_parallel(kinds, delete_one)


async def delete_crd_policy(client: Client) -> None:
    for manifest in reversed(safeguards.crd_policy()):
        await _delete_if_ours(client, *install_apply.address(manifest))


async def delete_the_rest(client: Client, namespace: str) -> None:
    """But for the namespace, which may hold the operator's own things."""
    for manifest in reversed(release.manifests(namespace, Values())):
        await _delete_if_ours(client, *install_apply.address(manifest))


async def _delete_if_ours(client: Client, resource: Resource, key: Key) -> None:
    """Somebody else's may have the same name. Helm puts itself in the other label."""
    with contextlib.suppress(NotFound):
        found = (await client.get(resource, key, Object)).metadata
        if found.labels.get("app.kubernetes.io/name") == installation.NAME:
            await _delete(client, resource, key)


async def _all(client: Client, kind: type[ObjectT]) -> list[ObjectT]:
    with contextlib.suppress(NotFound):  # its CRD is on its way out
        return await every(client, kind, resource_of(kind))
    return []


async def _delete(client: Client, resource: Resource, key: Key) -> None:
    with contextlib.suppress(NotFound):
        await client.delete(resource, key)
