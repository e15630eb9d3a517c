"""Listing many Workloads from the API server's watch cache, as fresh as if they came from etcd.

The API server answers a list that must be current from its cache only since Kubernetes 1.31, and
only with etcd 3.4.31, 3.5.13 or later (KEP-2340). Otherwise it decodes every object from etcd. But
it always answers from the cache a list that must be no older than a given version. So a new leader
writes to one Workload, which gives a version that the cache is sure to reach, and asks for that.

On the local cluster, sharing two busy cores, a list of 3,000 pending Workloads took 0.8 s with the
write and 1.9 s without it (medians of seven). This module can go once muster no longer supports
Kubernetes 1.30, and the local cluster has a newer etcd than 3.4.16.
"""

import contextlib

import msgspec

from muster import keys
from muster.api.kueue.workload import Workload
from muster.kube.client import Client, Page
from muster.kube.errors import KubeError
from muster.kube.informer import Envelope, key_of, version_of
from muster.kube.resource import resource_of

MANY_WORKLOADS = 1000  # a shorter list is quick enough from etcd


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
