"""The parts of an uninstall that make way for an incumbent to come back."""

import contextlib
from collections.abc import Collection
from functools import partial

from muster import keys
from muster.api.k8s.conditions import true_condition
from muster.api.k8s.meta import Json, Object, title
from muster.api.kueue import constants as kueue
from muster.api.kueue.queues import ClusterQueue
from muster.api.kueue.workload import Workload
from muster.install import apply as install_apply
from muster.install.objects import delete_if_ours, list_if_served
from muster.kube.client import FIELD_MANAGER, Client
from muster.kube.errors import Conflict, KubeError, NotFound
from muster.kube.informer import key_of
from muster.kube.parallel import for_each_parallel
from muster.kube.resource import CONFIG_MAPS, resource_of
from muster.migration.plan import crds as takeover_crds
from muster.migration.plan import safeguards
from muster.migration.plan.field_owners import handed_to_kueue

MOST_WRITES = 20  # to one Workload, of which all but one can only be lost to other writers


async def prepare_for_kueue(client: Client, kinds: Collection[type[Object]]) -> None:
    """After a take-over from Kueue, leave its objects so that it can go on with them."""
    from_kueue = {"labelSelector": f"{keys.KEPT_FROM}={kueue.GROUP}"}
    if not await client.list(CONFIG_MAPS, Object, takeover_crds.KEPT_IN, from_kueue):
        return
    if ClusterQueue in kinds:
        await _restore_cohort_names(client)
    if Workload in kinds:
        workloads = await list_if_served(client, Workload)
        unfinished = (w for w in workloads if not true_condition(w.status.conditions, "Finished"))
        await for_each_parallel(unfinished, partial(_hand_over_status, client))


async def _restore_cohort_names(client: Client) -> None:
    """Muster stores the older field `cohort` as it was written, and Kueue would drop it."""
    for queue in await list_if_served(client, ClusterQueue):
        if queue.spec.cohort:
            spec = {"cohort": None, "cohortName": queue.spec.cohort}
            await client.patch(resource_of(ClusterQueue), key_of(queue), {"spec": spec})


async def _hand_over_status(client: Client, workload: Workload) -> None:
    resource, key = resource_of(Workload), key_of(workload)
    with contextlib.suppress(NotFound):
        for _ in range(MOST_WRITES):
            meta = (await client.get(resource, key, Json))["metadata"]
            before = meta.get("managedFields", [])
            if (after := handed_to_kueue(before, FIELD_MANAGER)) == before:
                return
            changed = {"managedFields": after, "resourceVersion": meta["resourceVersion"]}
            with contextlib.suppress(Conflict):
                await client.patch(resource, key, {"metadata": changed})
                return
        raise KubeError(f"others keep changing {title(workload)}; run this again")


async def delete_crd_policy(client: Client) -> None:
    for manifest in reversed(safeguards.crd_policy()):
        await delete_if_ours(client, *install_apply.address(manifest))
