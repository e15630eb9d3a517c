"""Finding the incumbents in a cluster. It only reads."""

import asyncio
import time
from collections.abc import Collection
from typing import NamedTuple

from muster.api.k8s.crd import Definition
from muster.api.k8s.meta import Object, title
from muster.api.kueue.workload import Workload
from muster.install.objects import list_as
from muster.integrations.managed.job import ManagedJob
from muster.integrations.registry import DEFINED_KINDS, INCUMBENTS
from muster.kube.client import Client
from muster.kube.errors import Forbidden
from muster.kube.resource import Resource, resource_of
from muster.migration.plan import blockers
from muster.migration.plan.incumbents import SIGNS, Presence, model_of, presence


class Detected(NamedTuple):
    objects: list[Object]  # of all the kinds in `SIGNS`
    incumbents: list[Presence]  # those that are there
    hidden: list[Resource]  # that this user may not list

    def definition(self, kind: type[Object]) -> Definition | None:
        definitions = (each for each in self.objects if isinstance(each, Definition))
        return next((each for each in definitions if model_of(each) is kind), None)

    def our_kinds(self) -> frozenset[type[Object]]:
        return frozenset(k for k in DEFINED_KINDS if (d := self.definition(k)) and d.is_ours)


async def detect(client: Client) -> Detected:
    hidden = []

    async def visible(kind: type[Object]) -> list[Object]:
        try:
            return await list_as(client, kind, resource_of(kind))
        except Forbidden:
            hidden.append(resource_of(kind))
            return []

    objects = [each for found in await asyncio.gather(*map(visible, SIGNS)) for each in found]
    found = (presence(incumbent, objects, time.time()) for incumbent in INCUMBENTS)
    return Detected(objects, list(filter(None, found)), hidden)


def stored_as(definition: Definition) -> Resource:
    """The resource in the version that it is stored in, which needs no conversion webhook."""
    return Resource(definition.storage_version, definition.metadata.name.partition(".")[0])


async def blockers_of(
    client: Client, found: Presence, unmanaged: Collection[type[Object]] = ()
) -> list[str]:
    """What a take-over from this incumbent would harm, or could not stop."""
    reasons = [
        f"{title(lease)} is held by {lease.spec.holder_identity}, which muster cannot stop"
        for lease in found.stray_leases
    ]
    for definition in found.definitions:
        kind, resource = model_of(definition), stored_as(definition)
        if kind is Workload:
            reasons += blockers.of_workloads(await list_as(client, Workload, resource), unmanaged)
        elif kind and issubclass(kind, ManagedJob):
            reasons += blockers.of_jobs(await list_as(client, kind, resource), resource.api_version)
    return reasons
