"""What the API server serves. Every user may ask."""

import msgspec

from muster.kube.client import Client
from muster.kube.errors import NotFound
from muster.kube.resource import Resource


class Served(msgspec.Struct):
    name: str  # the plural
    kind: str
    namespaced: bool
    categories: tuple[str, ...] = ()


class _Listing(msgspec.Struct):
    resources: list[Served]


async def discover(client: Client, api_version: str) -> list[Served]:
    """The resources of one API version, without subresources. Empty if it is not served."""
    try:
        found = await client.read(Resource(api_version, "").path(), _Listing)
    except NotFound:
        return []
    return [each for each in found.resources if "/" not in each.name]


class _Version(msgspec.Struct, rename="camel"):
    group_version: str


class _Group(msgspec.Struct):
    versions: list[_Version]


class _Groups(msgspec.Struct):
    groups: list[_Group]


async def api_versions(client: Client) -> set[str]:
    """Every API version that is served, except the core group's."""
    try:
        found = await client.read("/apis", _Groups)
    except NotFound:
        return set()
    return {each.group_version for group in found.groups for each in group.versions}
