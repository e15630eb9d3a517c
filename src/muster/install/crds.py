"""Putting muster's CRDs on a cluster."""

import asyncio
import contextlib

from muster.api.k8s.crd import Definition
from muster.api.k8s.meta import Object
from muster.api.kueue.workload import Workload
from muster.api.schema import crd
from muster.controller.state.discovery import SHARED, Kinds, crd_name, unmarked, unserved
from muster.integrations.registry import DEFINED_KINDS
from muster.kube.client import Client
from muster.kube.errors import KubeError, NotFound
from muster.kube.resource import CRDS, Key

SERVED_WITHIN = 30.0


async def install_crds(client: Client, but: Kinds = frozenset()) -> list[str]:
    """Returns their names, once they are served. Running it again upgrades them."""
    kinds = [kind for kind in DEFINED_KINDS if kind not in but | SHARED]
    found = [await _definition(client, kind) for kind in kinds]
    if foreign := [each.metadata.name for each in found if each and not each.is_ours]:
        raise KubeError(
            f"something else installed {', '.join(foreign)}, and two controllers would fight over"
            " them; see `muster install --help`"
        )
    return await write_crds(client, but)


async def write_crds(client: Client, but: Kinds) -> list[str]:
    """The Workload's CRD goes last, so that a controller which finds it finds the others too."""
    kinds = frozenset(DEFINED_KINDS) - but - await left_to_their_controllers(client)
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


async def left_to_their_controllers(client: Client) -> Kinds:
    """The kinds that muster could run, in every API group of which another has a CRD."""
    found = {kind: await _definition(client, kind) for kind in SHARED}
    groups = {kind.group() for kind, each in found.items() if each and not each.defines(kind)}
    return frozenset(kind for kind in SHARED if kind.group() in groups)


async def _definition(client: Client, kind: type[Object]) -> Definition | None:
    with contextlib.suppress(NotFound):
        return await client.get(CRDS, Key("", crd_name(kind)), Definition)
    return None
