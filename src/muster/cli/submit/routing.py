"""Choosing each job's queue, and checking that the queue exists."""

import contextlib
from collections.abc import Collection, Sequence

import msgspec

from muster.api.k8s.defaults import PriorityClass
from muster.api.k8s.meta import Json, Object
from muster.api.kueue import constants as kueue
from muster.api.kueue.queue_names import VOLCANO, kind_of
from muster.api.kueue.queues import LocalQueue, WorkloadPriorityClass
from muster.api.kueue.topology import Topology
from muster.cli.errors import CommandError
from muster.cli.objects import objects
from muster.cli.submit.manifest import Item, Resolved
from muster.core.model.gpus import is_gpu
from muster.core.model.level_words import why_unknown
from muster.core.model.queues import ANY_DEFAULT
from muster.core.reasons import no_gpu_flavor, no_local_queue
from muster.integrations.queue_config import read_topologies
from muster.integrations.volcano.job import job as volcano
from muster.integrations.volcano.names import ROOT_QUEUE, bare_name, queue_name
from muster.integrations.volcano.queue import BUILT_IN_QUEUES, Queue
from muster.integrations.volcano.topology.hyper_node import HyperNode
from muster.integrations.workload.priority import no_such_class
from muster.kube.client import Client
from muster.kube.errors import Forbidden, MissingCrds, NotFound, UnmanagedKind
from muster.kube.resource import NAMESPACES, Key, resource_of


async def route(client: Client, resolved: Sequence[Resolved], chosen: str | None) -> list[Resolved]:
    """`chosen` is the value of `--queue`."""
    known: dict[str, set[str] | None] = {}
    routed = []
    for each in resolved:
        item, namespace = each.item, each.namespace
        if item.job_kind:
            if namespace not in known:
                known[namespace] = await _queues(client, namespace, resolved)
            item = with_queue(item, chosen, known[namespace] or ())
            await _check(client, item, namespace, known[namespace], resolved)
        routed.append(each._replace(item=item))
    return routed


async def names_to_choose_from(client: Client) -> set[str]:
    """What `--queue` can be in the client's namespace."""
    names = {
        each.metadata.name for each in await objects(client, LocalQueue, client.access.namespace)
    }
    with contextlib.suppress(Forbidden, MissingCrds):
        names |= {each.metadata.name for each in await objects(client, Queue)} - {ROOT_QUEUE}
    return names


async def check_flavor(client: Client, resolved: Resolved, flavor: str) -> None:
    """A LocalQueue's status names its flavors. Where it does not, the controller will say."""
    if not flavor:
        return
    with contextlib.suppress(Forbidden, NotFound):
        name = resolved.item.label or kueue.DEFAULT_QUEUE
        queue = await client.get(resource_of(LocalQueue), Key(resolved.namespace, name), LocalQueue)
        usages = queue.status.flavors_usage if resolved.item.queue in (name, ANY_DEFAULT) else ()
        offered = [u.name for u in usages if any(is_gpu(each.name) for each in u.resources)]
        if usages and flavor not in offered:
            raise CommandError(no_gpu_flavor(f"queue {name}", flavor, offered).text)


async def check_priority(client: Client, name: str | None) -> None:
    """A tenant may not list the classes, and then the controller will say."""
    if not name:
        return
    with contextlib.suppress(Forbidden, NotFound):
        known = set[str]()
        for kind in (WorkloadPriorityClass, PriorityClass):
            known |= {each.metadata.name for each in await client.list(resource_of(kind), Object)}
        if name not in known:
            raise no_such_class(name, known)


async def check_level(client: Client, word: str) -> None:
    """A tenant may not list the topologies, and then the controller will say."""
    with contextlib.suppress(Forbidden):
        known: list[Object] = []
        for kind in (Topology, HyperNode):
            with contextlib.suppress(MissingCrds, UnmanagedKind):
                known += await objects(client, kind)
        if problem := why_unknown(word, read_topologies(known).values()):
            raise CommandError(problem)


def with_queue(item: Item, chosen: str | None, known: Collection[str]) -> Item:
    """Set the job's queue, if it names none or if `--queue` overrides it.

    Where a LocalQueue and a Volcano Queue share a name, a Volcano Job gets the Volcano Queue, and
    any other job gets the LocalQueue.
    """
    if not item.queue:
        own = [name for name in known if name != ANY_DEFAULT and not name.startswith(VOLCANO)]
        chosen = own[0] if len(own) == 1 else kueue.DEFAULT_QUEUE
        return item.merged({"metadata": {"labels": {kueue.QUEUE: chosen}}})
    if not chosen or item.label:
        return item
    is_volcanos = item.job_kind is volcano.Job
    meanings = (queue_name(chosen), chosen) if is_volcanos else (chosen, queue_name(chosen))
    queue = next((name for name in meanings if name in known), meanings[0])
    if chosen.startswith(VOLCANO):
        queue = chosen
    path = item.job_kind.VOLCANO_QUEUE_FIELD if item.job_kind else ()
    if not (path and queue.startswith(VOLCANO)):
        return item.merged({"metadata": {"labels": {kueue.QUEUE: queue}}})
    patch: Json = {path[-1]: bare_name(queue)}
    for name in reversed(path[:-1]):
        patch = {name: patch}
    return item.merged(patch)


async def _queues(client: Client, namespace: str, resolved: Sequence[Resolved]) -> set[str] | None:
    """The queues that jobs in this namespace can name. None if the user may not list them."""
    known = {ANY_DEFAULT, *map(queue_name, BUILT_IN_QUEUES)}
    for item in (each.item for each in resolved if each.namespace in (namespace, "")):
        if item.kind == LocalQueue.KIND:
            known.add(item.name)
        elif (item.api_version, item.kind) == (Queue.API_VERSION, Queue.KIND):
            known.add(queue_name(item.name))
    try:
        known |= {queue.metadata.name for queue in await objects(client, LocalQueue, namespace)}
        if any(map(_may_name_a_volcano_queue, resolved)):
            with contextlib.suppress(MissingCrds):
                known |= {queue_name(each.metadata.name) for each in await objects(client, Queue)}
    except Forbidden:
        return None
    return known


def _may_name_a_volcano_queue(resolved: Resolved) -> bool:
    kind = resolved.item.job_kind
    return bool(kind and (kind.VOLCANO_QUEUE_FIELD or resolved.item.queue.startswith(VOLCANO)))


async def _check(
    client: Client, item: Item, namespace: str, known: set[str] | None, resolved: Sequence[Resolved]
) -> None:
    if item.label.startswith(VOLCANO):
        raise CommandError(
            f"{item}: a batch/v1 Job, or the label {kueue.QUEUE}, can name only a LocalQueue;"
            " choose one that `muster queues` lists"
        )
    if not any((p.item.kind, p.item.name) == ("Namespace", namespace) for p in resolved):
        await _check_namespace(client, namespace)
    if known is None or item.queue in known:
        return
    text = no_local_queue(namespace, item.queue, known - {ANY_DEFAULT}, kind_of).text
    raise CommandError(f"{item}: {text}" if item.origin else text)


async def _check_namespace(client: Client, namespace: str) -> None:
    try:
        with contextlib.suppress(Forbidden):
            await client.get(NAMESPACES, Key("", namespace), msgspec.Raw)
    except NotFound:
        raise CommandError(
            f"namespace {namespace!r} does not exist; create it, or choose another with -n"
        ) from None
