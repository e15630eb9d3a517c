"""Taking muster off a cluster. Every step can be repeated, so an interrupted run can be rerun."""

import asyncio
import contextlib
import time
from collections.abc import Collection, Iterable
from functools import partial

import msgspec

from muster import keys
from muster.api.errors import BadField
from muster.api.installation import names as installation
from muster.api.k8s.crd import MANAGED_BY, Definition
from muster.api.k8s.meta import Object, title
from muster.api.k8s.patch import conditional
from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import Workload
from muster.controller.aggregation import registration
from muster.controller.webhook import server as webhook_server
from muster.controller.webhook.certs import CONFIGURATIONS, INSTALLED
from muster.install import apply as install_apply
from muster.install import leases
from muster.install.manifests import release
from muster.install.manifests.values import Values
from muster.install.objects import delete_if_exists, delete_if_ours, list_if_served
from muster.integrations.clearml import job as clearml
from muster.integrations.interface import GenericJob
from muster.integrations.registry import (
    DEFINED_KINDS,
    INTEGRATIONS,
    JOB_KINDS,
    job_kinds,
    policies_with_crds,
)
from muster.kube.client import Client
from muster.kube.errors import Conflict, Forbidden, KubeError, NotFound
from muster.kube.informer import key_of
from muster.kube.parallel import for_each_parallel
from muster.kube.resource import CRDS, PODS, SECRETS, Key, resource_of

PUT_BACK_WITHIN = 1.0  # seconds in which a running controller restores a finalizer
LEAST_FOR_FINALIZERS = 30.0  # seconds, even if the caller would not wait for pods
POLICY_LASTS_AT_MOST = 10.0
_OURS = {"labelSelector": ",".join(f"{k}={v}" for k, v in MANAGED_BY.items())}

FINALIZERS: dict[type[Object], str] = {
    **{kind: name for each in INTEGRATIONS for kind, name in each.finalizers.items()},
    Pod: keys.JOB_TRACKING,
}


async def our_kinds(client: Client) -> list[type[Object]]:
    """Those whose CRD is muster's. The objects of any other are not ours to touch."""
    labelled = await client.list(CRDS, Definition, query=_OURS)
    return [kind for kind in DEFINED_KINDS if any(each.defines(kind) for each in labelled)]


async def is_kueues(client: Client, kinds: Collection[type[Object]]) -> bool:
    """Whether the cluster has Kueue itself. Then pods with its gate and finalizer are not ours."""
    named = {"fieldSelector": f"metadata.name={resource_of(Workload)}"}
    return Workload not in kinds and bool(await client.list(CRDS, Object, query=named))


async def jobs(client: Client, kinds: Iterable[type[Object]]) -> list[GenericJob]:
    """A job whose kind muster does not define is muster's only if the Workloads are."""
    kinds = {*kinds}
    others = [k for k in JOB_KINDS if (k if k in DEFINED_KINDS else Workload) not in kinds]
    runs = job_kinds(others).values()
    return [job for kind in runs for job in await list_if_served(client, kind) if job.queue_name()]


def has_ended(job: GenericJob) -> bool:
    with contextlib.suppress(BadField):
        return bool(job.progress().outcome)
    return False


async def stop(client: Client, namespace: str, within: float) -> None:
    """The webhook is deleted first, since with no controller to answer it, it would refuse Jobs."""
    await delete_if_exists(client, CONFIGURATIONS, INSTALLED)
    await webhook_server.unregister(client)
    await delete_if_ours(client, install_apply.DEPLOYMENTS, Key(namespace, installation.NAME))
    deadline = time.monotonic() + within
    while await client.list(PODS, msgspec.Raw, namespace, install_apply.OUR_PODS):
        if time.monotonic() > deadline:
            raise KubeError(
                "muster's pods have not stopped, and would put its finalizers back; see"
                f" `kubectl -n {namespace} get pods`, then run this again"
            )
        await asyncio.sleep(install_apply.POLL_EVERY)
    await registration.unregister(client, installation.AGGREGATED)


async def refuse_outside_controller(client: Client, within: float) -> None:
    if lease := await leases.find(client, lambda each: not leases.is_installed(each), within):
        raise KubeError(
            f"{leases.describe(lease)}, and would put its finalizers back; stop it, then run this"
            " again"
        )


async def remove_finalizers(client: Client, kinds: Collection[type[Object]], within: float) -> None:
    """Raises if one comes back, which is the only sign of a controller that holds no Lease."""
    released, deadline = set[str](), time.monotonic() + max(within, LEAST_FOR_FINALIZERS)

    of_any_kind = {keys.AWAITED, *([] if await is_kueues(client, kinds) else [kueue.MANAGED])}

    def ours(stored: Object) -> set[str]:
        return set(stored.metadata.finalizers) & {FINALIZERS.get(type(stored)), *of_any_kind}

    async def release_one(stored: Object) -> None:
        others = [name for name in stored.metadata.finalizers if name not in ours(stored)]
        patch = conditional(stored, {"metadata": {"finalizers": others}})
        with contextlib.suppress(NotFound, Conflict):  # the next round reads it afresh
            await client.patch(resource_of(type(stored)), key_of(stored), patch.body)
            released.add(stored.metadata.uid)

    to_check = {*FINALIZERS, *JOB_KINDS} - (set(DEFINED_KINDS) - set(kinds))
    while held := [
        stored for kind in to_check for stored in await list_if_served(client, kind) if ours(stored)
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


async def delete_clearml_secrets(client: Client, remaining: Iterable[GenericJob]) -> list[Key]:
    """They hold the server's keys. Returns those that stay, for a task that has not ended."""
    tasks = (job.metadata for job in remaining if keys.CLEARML_TASK in job.metadata.labels)
    needed = {meta.namespace for meta in tasks}
    ours = await client.list(SECRETS, Object, query=_OURS)
    found = [key_of(secret) for secret in ours if secret.metadata.name in clearml.SECRETS]
    unused = (key for key in found if key.namespace not in needed)
    await for_each_parallel(unused, partial(delete_if_exists, client, SECRETS))
    return [key for key in found if key.namespace in needed]


async def delete_jobs(client: Client, unwanted: Iterable[GenericJob]) -> None:
    await for_each_parallel(
        unwanted, lambda job: delete_if_exists(client, resource_of(type(job)), key_of(job))
    )


async def delete_crds(client: Client, kinds: Iterable[type[Object]]) -> None:
    """The API server may apply a take-over's policy for a moment after that has been deleted."""
    deadline = time.monotonic() + POLICY_LASTS_AT_MOST

    async def delete_one(kind: type[Object]) -> None:
        while True:
            try:
                return await delete_if_exists(client, CRDS, Key("", str(resource_of(kind))))
            except Forbidden:
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(install_apply.POLL_EVERY)

    await for_each_parallel(kinds, delete_one)


async def delete_the_rest(client: Client, namespace: str) -> None:
    """The namespace stays, since it may hold an admin's own objects."""
    for manifest in reversed([*policies_with_crds(), *release.manifests(namespace, Values())]):
        await delete_if_ours(client, *install_apply.address(manifest))
