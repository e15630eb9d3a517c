"""Getting a long ledger from the API server's watch cache, as fresh as if it came from etcd.

Before Kubernetes 1.31, or with an etcd before 3.4.31 or 3.5.13, a list that must be current is
decoded anew from etcd, which takes six times as long. A list that must be no older than a version
comes from the cache, once that version has reached it. Only a write to a Workload is sure to.
"""

import contextlib

import msgspec

from muster import keys
from muster.api.kueue.workload import Workload
from muster.kube.client import Client, Page
from muster.kube.errors import KubeError
from muster.kube.informer import Envelope, key_of, version_of
from muster.kube.resource import resource_of

MANY_WORKLOADS = 1000  # Workloads, of which a list from etcd takes most of a second


async def fresh_version(client: Client) -> int:
    """A version of the Workloads that is newer than this call. 0 if they are few, or on failure."""
    workloads = resource_of(Workload)
    with contextlib.suppress(KubeError):
        page = await client.read(workloads.path(), Page[Envelope], {"limit": "1"})
        if page.items and page.metadata.remaining_item_count >= MANY_WORKLOADS:
            body = {"metadata": {"annotations": {keys.BOOKMARK: page.metadata.resource_version}}}
            reply = await client.patch(workloads, key_of(page.items[0]), body)
            version = version_of(msgspec.json.decode(reply, type=Envelope))
            # If a webhook has undone the write, there is no new version to rely on.
            return version if version > int(page.metadata.resource_version) else 0
    return 0
