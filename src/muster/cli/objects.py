"""Listing objects from the cluster, and the queries that narrow a list to one job."""

import asyncio
import contextlib
from collections.abc import Sequence

import msgspec

from muster.api.k8s.meta import ObjectT, reader
from muster.api.kueue import constants as kueue
from muster.controller.state import discovery
from muster.integrations.interface import GenericJob
from muster.kube.client import Client, Page, Query
from muster.kube.errors import (
    ApiError,
    Forbidden,
    KubeError,
    LostReply,
    MissingCrds,
    NotFound,
    UnmanagedKind,
)
from muster.kube.resource import resource_of


async def objects(
    client: Client,
    kind: type[ObjectT],
    namespace: str = "",
    query: Query | None = None,
    *,
    cached: bool = False,
) -> list[ObjectT]:
    if await discovery.is_unmanaged(client, kind):
        raise UnmanagedKind(str(resource_of(kind)))
    return await _list(client, kind, namespace, query, cached=cached)


async def _list(
    client: Client, kind: type[ObjectT], namespace: str, query: Query | None, *, cached: bool
) -> list[ObjectT]:
    """With `cached`, a list of more than a page comes from the API server's memory.

    That is several times as fast, and may be a moment old.
    """
    read, resource = reader(kind), resource_of(kind)  # it cleans each object, so no reply need be
    listed: list[ObjectT] = []
    try:
        async for page in client.pages(resource, msgspec.Raw, namespace, query, intact=True):
            if cached and page.metadata.next_page and not listed:
                # The cache may still be filling, or be too slow for one reply. Pages always work.
                with contextlib.suppress(ApiError, LostReply):
                    any_version = {**(query or {}), "resourceVersion": "0"}
                    path = resource.path(namespace)
                    whole = await client.read(path, Page[msgspec.Raw], any_version, intact=True)
                    return [read(bytes(item)) for item in whole.items or ()]
            listed += (read(bytes(item)) for item in page.items or ())
    except NotFound:  # an empty or unknown namespace gives an empty list
        raise MissingCrds([str(resource)]) from None
    return listed


async def jobs_of(
    client: Client,
    kinds: Sequence[type[GenericJob]],
    namespace: str,
    *,
    named: str = "",
    cached: bool = False,
) -> list[GenericJob]:
    """List the jobs of these kinds. A missing or forbidden kind is an error only if all are."""
    unmanaged = await discovery.unmanaged_kinds(client, frozenset(kinds))
    if unmanaged >= set(kinds):
        name = str(resource_of(kinds[0]))
        if kinds[0] in discovery.EXTERNAL:
            raise KubeError(f"the cluster has no {name}; `muster jobs` lists the jobs that it has")
        raise UnmanagedKind(name)
    kinds = [kind for kind in kinds if kind not in unmanaged]
    query = by_name(named) if named else None
    lists = (_list(client, kind, namespace, query, cached=cached) for kind in kinds)
    results = await asyncio.gather(*lists, return_exceptions=True)
    errors = [result for result in results if isinstance(result, BaseException)]
    for error in errors:
        if len(errors) == len(kinds) or not isinstance(error, MissingCrds | Forbidden):
            raise error
    return [job for result in results if isinstance(result, list) for job in result]


def by_name(name: str) -> Query:
    escaped = name.replace("\\", r"\\").replace(",", r"\,").replace("=", r"\=")
    return {"fieldSelector": f"metadata.name={escaped}"}


def workloads_of(job: GenericJob) -> Query:
    return {"labelSelector": f"{kueue.JOB_UID}={job.metadata.uid}"}


def pods_of(job: GenericJob) -> Query:
    return {"labelSelector": job.pod_selector()}
