"""Putting muster's CRDs on a cluster, and noticing that they are not there."""

import asyncio
import contextlib

import msgspec

from muster.api.k8s.meta import Object
from muster.api.kueue.workload import Workload
from muster.api.schema import crd
from muster.controller.state import discovery
from muster.controller.state.discovery import Kinds
from muster.integrations.registry import DEFINED_KINDS
from muster.kube.client import Client
from muster.kube.errors import KubeError, MissingCrds, NotFound
from muster.kube.resource import CRDS, Key, resource_of
from muster.migration.plan.incumbents import Definition

SERVED_WITHIN = 30.0


async def install_crds(client: Client, but: Kinds = frozenset()) -> list[str]:
    """Returns their names, once they are served. Running it again upgrades them."""
    kinds = [kind for kind in DEFINED_KINDS if kind not in but]
    if foreign := [_name(kind) for kind in kinds if await _is_foreign(client, kind)]:
        raise KubeError(
            f"something else installed {', '.join(foreign)}, and two controllers would fight over"
            " them; see `muster install --help`"
        )
    return await write_crds(client, but)


async def write_crds(client: Client, but: Kinds) -> list[str]:
    """The ledger's goes last, so that a controller which finds it finds the others too."""
    kinds = frozenset(DEFINED_KINDS) - but
    for batch in (kinds - {Workload}, kinds & {Workload}):
        await asyncio.gather(
            *(client.apply(CRDS, Key("", _name(kind)), crd.definition(kind)) for kind in batch)
        )
        await until_served(client, batch, crd.CATEGORY)
    return [_name(kind) for kind in DEFINED_KINDS if kind in kinds]


async def until_served(client: Client, kinds: Kinds, category: str) -> None:
    async def are_served() -> bool:
        return not (
            await discovery.unmarked(client, kinds, category) or await _unserved(client, kinds)
        )

    try:
        async with asyncio.timeout(SERVED_WITHIN):
            while not await are_served():  # noqa: ASYNC110
                await asyncio.sleep(0.05)
    except TimeoutError:
        raise KubeError(
            "the CRDs were written, and are not served; see `kubectl get crd`"
        ) from None


async def require_crds(client: Client) -> None:
    kinds = frozenset(DEFINED_KINDS) - await discovery.unmanaged_kinds(client)
    if missing := await _unserved(client, kinds):
        raise MissingCrds(missing)


def _name(kind: type[Object]) -> str:
    return str(resource_of(kind))


async def _is_foreign(client: Client, kind: type[Object]) -> bool:
    with contextlib.suppress(NotFound):
        return not (await client.get(CRDS, Key("", _name(kind)), Definition)).is_ours
    return False


async def _unserved(client: Client, kinds: Kinds) -> list[str]:
    async def name_if_unserved(kind: type[Object]) -> str:
        try:
            await client.read(resource_of(kind).path(), msgspec.Raw, {"limit": "1"})
        except NotFound:
            return _name(kind)
        return ""

    asked = (name_if_unserved(kind) for kind in DEFINED_KINDS if kind in kinds)
    results = await asyncio.gather(*asked, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return [result for result in results if isinstance(result, str) and result]
