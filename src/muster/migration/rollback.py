"""The parts of an uninstall that make way for an incumbent to come back."""

from collections.abc import Collection

from muster import keys
from muster.api.k8s.meta import Object
from muster.api.kueue import constants as kueue
from muster.api.kueue.queues import ClusterQueue
from muster.install import apply as install_apply
from muster.install.objects import delete_if_ours, list_if_served
from muster.kube.client import Client
from muster.kube.informer import key_of
from muster.kube.resource import CONFIG_MAPS, resource_of
from muster.migration.plan import crds as takeover_crds
from muster.migration.plan import safeguards


async def restore_cohort_names(client: Client, kinds: Collection[type[Object]]) -> None:
    """After a take-over from Kueue, rename each ClusterQueue's `cohort` to `cohortName`.

    Muster stores the older field as it was written. A Kueue that comes back would drop it.
    """
    if ClusterQueue not in kinds:
        return
    from_kueue = {"labelSelector": f"{keys.KEPT_FROM}={kueue.GROUP}"}
    if not await client.list(CONFIG_MAPS, Object, takeover_crds.KEPT_IN, from_kueue):
        return
    for queue in await list_if_served(client, ClusterQueue):
        if queue.spec.cohort:
            spec = {"cohort": None, "cohortName": queue.spec.cohort}
            await client.patch(resource_of(ClusterQueue), key_of(queue), {"spec": spec})


async def delete_crd_policy(client: Client) -> None:
    for manifest in reversed(safeguards.crd_policy()):
        await delete_if_ours(client, *install_apply.address(manifest))
