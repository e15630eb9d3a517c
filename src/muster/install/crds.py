"""Putting muster's CRDs on a cluster."""

import asyncio
import contextlib

from muster.api.k8s.crd import Definition
from muster.api.k8s.meta import Object
from muster.api.kueue.workload import Workload
from muster.api.schema import crd
from muster.controller.state.discovery import Kinds, crd_name, unmarked, unserved
from muster.integrations.registry import DEFINED_KINDS
from muster.kube.client import Client
from muster.kube.errors import KubeError, NotFound
from muster.kube.resource import CRDS, Key

SERVED_WITHIN = 30.0


async def install_crds(client: Client, but: Kinds = frozenset()) -> list[str]:
    """Returns their names, once they are served. Running it again upgrades them."""
    kinds = [kind for kind in DEFINED_KINDS if kind not in but]
    if foreign := [crd_name(kind) for kind in kinds if await _is_foreign(client, kind)]:
        raise KubeError(
            f"something else installed {', '.join(foreign)}, and two controllers would fight over"
            " them; see `muster install --help`"
        )
    return await write_crds(client, but)


async def write_crds(client: Client, but: Kinds) -> list[str]:
    """The Workload's CRD goes last, so that a controller which finds it finds the others too."""
    kinds = frozenset(DEFINED_KINDS) - but
    for group in (kinds - {Workload}, kinds & {Workload}):
        await asyncio.gather(
            *(client.apply(CRDS, Key("", crd_name(kind)), crd.definition(kind)) for kind in group)
        )
        await until_served(client, group, crd.CATEGORY)
    return [crd_name(kind) for kind in DEFINED_KINDS if kind in kinds]


async def until_served(client: Client, kinds: Kinds, category: str) -> None:
    async def are_served() -> bool:
        return not (await unmarked(client, kinds, category) or await unserved(client, kinds))

    try:
        async with asyncio.timeout(SERVED_WITHIN):
            while not await are_served():  # noqa: ASYNC110
                await asyncio.sleep(0.05)
    except TimeoutError:
        raise KubeError(
            "the CRDs were written, and are not served; see `kubectl get crd`"
        ) from None


async def _is_foreign(client: Client, kind: type[Object]) -> bool:
    with contextlib.suppress(NotFound):
        return not (await client.get(CRDS, Key("", crd_name(kind)), Definition)).is_ours
    return False
