"""Listing and deleting objects directly, for the commands, which have no informers."""

import contextlib

import msgspec

from muster.api.installation import names as installation
from muster.api.k8s.meta import Object, ObjectT, reader
from muster.kube.client import Client
from muster.kube.errors import NotFound
from muster.kube.resource import Key, Resource, resource_of


async def list_as(client: Client, model: type[ObjectT], resource: Resource) -> list[ObjectT]:
    read = reader(model)
    return [read(bytes(item)) for item in await client.list(resource, msgspec.Raw)]


async def list_if_served(client: Client, kind: type[ObjectT]) -> list[ObjectT]:
    with contextlib.suppress(NotFound):  # its CRD is being deleted
        return await list_as(client, kind, resource_of(kind))
    return []


async def delete_if_exists(client: Client, resource: Resource, key: Key) -> None:
    with contextlib.suppress(NotFound):
        await client.delete(resource, key)


async def delete_if_ours(client: Client, resource: Resource, key: Key) -> None:
    """Somebody else's object may have the same name.

    It goes by the `name` label, since Helm overwrites the `managed-by` label.
    """
    with contextlib.suppress(NotFound):
        labels = (await client.get(resource, key, Object)).metadata.labels
        if labels.get("app.kubernetes.io/name") == installation.NAME:
            await client.delete(resource, key)
