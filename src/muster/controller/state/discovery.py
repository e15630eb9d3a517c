"""Which kinds muster manages in this cluster, and which it leaves to another controller.

Muster's CRDs are in the category `muster`. API discovery shows categories to every user, so this
needs no permission and no setting, and the controller and the command line cannot disagree. An
external kind is in force while somebody else's CRD serves it, or Kubernetes itself does.
"""

import asyncio
import contextlib
import logging
from typing import NoReturn

import msgspec

from muster.api.k8s.crd import OWN_VERSION
from muster.api.k8s.devices import DEVICE_KINDS
from muster.api.k8s.meta import Object
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import Workload
from muster.api.schema import crd
from muster.integrations.registry import DEFINED_KINDS, EXTERNAL_KINDS, SHARED_KINDS
from muster.kube.backoff import LONGEST
from muster.kube.client import Client
from muster.kube.discovery import api_versions, discover
from muster.kube.errors import KubeError, MissingCrds, NotFound
from muster.kube.resource import resource_of

log = logging.getLogger(__name__)

Kinds = frozenset[type[Object]]
EXTERNAL: Kinds = frozenset((*EXTERNAL_KINDS, *DEVICE_KINDS))
OPTIONAL: Kinds = EXTERNAL | {k for k in DEFINED_KINDS if k.API_VERSION != kueue.API_VERSION}
SHARED: Kinds = frozenset(SHARED_KINDS)
POLL_EVERY = 5.0


class Changed(Exception):
    """The kinds in force are no longer the same."""


async def categories(client: Client, api_version: str) -> dict[str, tuple[str, ...]]:
    """The categories of each kind that is served, by the kind's plural."""
    return {each.name: each.categories for each in await discover(client, api_version)}


async def unmarked(client: Client, kinds: Kinds, category: str = crd.CATEGORY) -> Kinds:
    """The kinds whose CRD is missing, or is not in this category."""
    versions = list({kind.API_VERSION for kind in kinds})
    found = await asyncio.gather(*(categories(client, version) for version in versions))
    served = dict(zip(versions, found, strict=True))
    return frozenset(k for k in kinds if category not in served[k.API_VERSION].get(k.PLURAL, ()))


async def unmanaged_kinds(client: Client, among: Kinds = OPTIONAL) -> Kinds:
    """The classes that are not in force in this cluster."""
    either = among & (EXTERNAL | SHARED)
    left, absent = await asyncio.gather(
        _left_to_others(client, (among & OPTIONAL) - either), _without_their_crd(client, either)
    )
    return left | absent


async def _left_to_others(client: Client, kinds: Kinds) -> Kinds:
    """Empty if even the Workload's CRD lacks the category: such an installation has every kind."""
    others = await unmarked(client, kinds | {Workload}) if kinds else kinds
    return frozenset() if Workload in others else others


async def _without_their_crd(client: Client, kinds: Kinds) -> Kinds:
    """One request shows which groups the cluster has, so an absent kind costs none."""
    served = await api_versions(client) if kinds else set()
    ours = {kind for kind in kinds if f"{kind.group()}/{OWN_VERSION}" in served}
    versions = list({kind.API_VERSION for kind in (kinds & EXTERNAL) - ours} & served)
    found = await asyncio.gather(*(categories(client, version) for version in versions))
    plurals = dict(zip(versions, found, strict=True))
    theirs = {kind for kind in kinds if kind.PLURAL in plurals.get(kind.API_VERSION, ())}
    return kinds - (ours & SHARED) - (theirs & EXTERNAL)


async def is_unmanaged(client: Client, kind: type[Object]) -> bool:
    return bool(await unmanaged_kinds(client, frozenset({kind})))


async def refuse_kueues_crds(client: Client) -> None:
    """Kueue's schema would drop fields that muster writes, and Kueue may well be running."""
    kueues = await categories(client, kueue.API_VERSION)
    if "multikueueclusters" in kueues and crd.CATEGORY not in kueues.get(Workload.PLURAL, ()):
        raise KubeError(f"the CRDs of {kueue.GROUP} are Kueue's; run `muster install --take-over`")


async def wait_for_unmanaged_kinds(client: Client) -> Kinds:
    """Retries for ever, since a controller has to outlast any outage of the API server."""
    while True:
        try:
            unmanaged = await unmanaged_kinds(client)
        except KubeError as error:
            log.warning("admitting nothing until the API server says what it serves: %s", error)
            await asyncio.sleep(LONGEST)
            continue
        if left := sorted(map(crd_name, unmanaged - EXTERNAL - SHARED)):
            log.info("leaving alone %s", ", ".join(left))
        return unmanaged


async def watch_discovery(client: Client, unmanaged: Kinds) -> NoReturn:
    while True:
        await asyncio.sleep(POLL_EVERY)
        with contextlib.suppress(KubeError):
            if await unmanaged_kinds(client, unmanaged | EXTERNAL | SHARED) != unmanaged:
                raise Changed


async def watch_unlisted(client: Client, kind: type[Object]) -> NoReturn:
    while True:
        await asyncio.sleep(POLL_EVERY)
        with contextlib.suppress(KubeError):
            await client.list(resource_of(kind), msgspec.Raw)
            raise Changed


async def require_crds(client: Client) -> None:
    kinds = frozenset(DEFINED_KINDS) - await unmanaged_kinds(client)
    if missing := await unserved(client, kinds):
        raise MissingCrds(missing)


def crd_name(kind: type[Object]) -> str:
    return str(resource_of(kind))


async def unserved(client: Client, kinds: Kinds) -> list[str]:
    """The CRD names of those kinds that cannot be listed, in the registry's order."""

    async def name_if_unserved(kind: type[Object]) -> str:
        try:
            await client.read(resource_of(kind).path(), msgspec.Raw, {"limit": "1"})
        except NotFound:
            return crd_name(kind)
        return ""

    asked = (name_if_unserved(kind) for kind in DEFINED_KINDS if kind in kinds)
    results = await asyncio.gather(*asked, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return [result for result in results if isinstance(result, str) and result]
