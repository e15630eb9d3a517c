"""The parts of an uninstall that make way for an incumbent to come back."""

from collections.abc import Collection

from muster import keys
from muster.api.k8s.meta import Object
from muster.api.kueue import constants as kueue
from muster.api.kueue.queues import ClusterQueue
from muster.install import apply as install_apply
from muster.install.uninstall import all_of, delete_if_ours
from muster.kube.client import Client
from muster.kube.informer import key_of
from muster.kube.resource import CONFIG_MAPS, resource_of
from muster.migration.plan import crds as takeover_crds
from muster.migration.plan import safeguards


async def restore_cohort_names(client: Client, kinds: Collection[type[Object]]) -> None:
    """Muster stores `cohort` as it was written. A Kueue that comes back would drop that field."""
    kept = {"labelSelector": f"{keys.KEPT_FROM}={kueue.GROUP}"}
    if ClusterQueue in kinds and await client.list(
        CONFIG_MAPS, Object, takeover_crds.KEPT_IN, kept
    ):
        for queue in await all_of(client, ClusterQueue):
            if queue.spec.cohort:
                spec = {"cohort": None, "cohortName": queue.spec.cohort}
                await client.patch(resource_of(ClusterQueue), key_of(queue), {"spec": spec})


async def delete_crd_policy(client: Client) -> None:
    for manifest in reversed(safeguards.crd_policy()):
        await delete_if_ours(client, *install_apply.address(manifest))
