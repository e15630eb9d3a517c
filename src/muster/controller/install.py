"""Putting muster's CRDs on a cluster, and noticing that they are not there."""

import asyncio

import msgspec

from muster.formats import crd
from muster.formats.kinds import DEFINED_KINDS
from muster.formats.objects import Meta, Object
from muster.kube.client import Client
from muster.kube.errors import KubeError, MissingCrds, NotFound
from muster.kube.resource import CRDS, Key, resource_of

SERVED_WITHIN = 30.0


class _Definition(msgspec.Struct):
    metadata: Meta


async def install_crds(client: Client) -> list[str]:
    """Returns their names, once they are served. Running it again upgrades them."""
    definitions = {str(resource_of(kind)): crd.definition(kind) for kind in DEFINED_KINDS}
    if foreign := [name for name in definitions if await _is_foreign(client, name)]:
        raise KubeError(
            f"something else installed {', '.join(foreign)}, and two controllers would fight over"
            " them; uninstall it first"
        )
    await asyncio.gather(*(client.apply(CRDS, Key("", n), d) for n, d in definitions.items()))
    try:
        async with asyncio.timeout(SERVED_WITHIN):
            while await _unserved(client):  # noqa: ASYNC110
                await asyncio.sleep(0.05)
    except TimeoutError:
        raise KubeError(
            "the CRDs were written, and are not served; see `kubectl get crd`"
        ) from None
    return list(definitions)


async def require_crds(client: Client) -> None:
    if missing := await _unserved(client):
        raise MissingCrds(missing)


async def _is_foreign(client: Client, name: str) -> bool:
    try:
        existing = await client.get(CRDS, Key("", name), _Definition)
    except NotFound:
        return False
    return not crd.MANAGED_BY.items() <= existing.metadata.labels.items()


async def _unserved(client: Client) -> list[str]:
    async def name_if_unserved(kind: type[Object]) -> str:
        try:
            await client.read(resource_of(kind).path(), msgspec.Raw, {"limit": "1"})
        except NotFound:
            return str(resource_of(kind))
        return ""

    results = await asyncio.gather(*map(name_if_unserved, DEFINED_KINDS), return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return [result for result in results if isinstance(result, str) and result]
