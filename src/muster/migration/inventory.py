"""Reading every object that may create pods, to find those that depend on an incumbent."""

from collections.abc import Iterator
from typing import NamedTuple

from muster.api.k8s.crd import Definition
from muster.api.k8s.pod import DEFAULT_SCHEDULER
from muster.controller.state.discovery import Kinds
from muster.integrations.scheduler_groups.volcano import SCHEDULER
from muster.integrations.volcano.integration import VOLCANO
from muster.kube.client import Client
from muster.kube.errors import ApiError, NotFound
from muster.kube.parallel import for_each_parallel
from muster.kube.resource import Json, Resource
from muster.migration.detect import Detected, stored_as
from muster.migration.plan import dependencies
from muster.migration.plan.dependencies import Scope
from muster.migration.plan.dependents import Dependent, Summary, dependents, summarize
from muster.migration.plan.incumbents import Deployment


class Inventory(NamedTuple):
    dependents: list[Dependent]
    unlisted: dict[tuple[str, Resource], ApiError]  # by kind


async def take(client: Client, found: Detected, unmanaged: Kinds, namespace: str = "") -> Inventory:
    scope = Scope(frozenset(_schedulers(found)), unmanaged)
    summaries, unlisted = list[Summary](), {}

    async def read(listing: tuple[str, Resource]) -> None:
        kind, resource = listing
        heading = {"apiVersion": resource.api_version, "kind": kind}  # which a list may leave out
        try:
            async for page in client.pages(resource, Json, namespace):
                summaries.extend(summarize(item | heading, scope) for item in page.items or ())
        except NotFound:
            pass  # its CRD has gone, or its objects are in no namespace
        except ApiError as error:
            unlisted[listing] = error

    await for_each_parallel(_listings(found), read)
    return Inventory(sorted(dependents(summaries), key=lambda found: found.title), unlisted)


def _listings(found: Detected) -> Iterator[tuple[str, Resource]]:
    for kind, address in dependencies.WORKLOAD_KINDS.items():
        yield kind, Resource(*address)
    for definition in found.objects:
        if isinstance(definition, Definition):
            kind = definition.spec.names.kind
            if dependencies.can_depend(definition.spec.group, kind):
                yield kind, stored_as(definition)


def _schedulers(found: Detected) -> Iterator[str]:
    """Volcano's two schedulers can be given other names."""
    for deployment in found.objects:
        if isinstance(deployment, Deployment) and deployment.runs(VOLCANO.images):
            named = deployment.flag("scheduler-name")
            if not named and deployment.runs("vc-agent-scheduler"):
                named = ["agent-scheduler"]
            yield from (name for name in named if name not in (DEFAULT_SCHEDULER, SCHEDULER))
