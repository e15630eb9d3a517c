"""Starting the local cluster with all that a job needs: the CRDs, a queue and the controller."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from muster import keys
from muster.api.k8s import quantity
from muster.api.k8s.meta import Json, Object
from muster.api.k8s.patch import conditional
from muster.api.kueue.constants import DEFAULT_QUEUE as DEFAULT
from muster.api.kueue.queues import ClusterQueue, LocalQueue, ResourceFlavor
from muster.api.kueue.topology import Topology
from muster.cli.objects import by_name, objects
from muster.cli.terminal import counted, say, warn
from muster.core.model.constraints import HOSTNAME
from muster.core.model.gpus import GPU
from muster.core.model.resources import format_quantity, total
from muster.install import apply as install_apply
from muster.install.crds import install_crds
from muster.integrations.registry import policies_with_crds
from muster.kube.client import Client
from muster.kube.errors import Conflict
from muster.kube.resource import NODES, Key, resource_of
from muster.local import cluster
from muster.local.description import Cluster

RESOURCES = ("cpu", "memory", "ephemeral-storage", GPU)


async def start(
    nodes: int | None = None,
    gpus_per_node: int | None = None,
    binaries: Path | None = None,
    config: Path | None = None,
) -> Cluster:
    if not cluster.is_up():
        say("starting the local cluster")
    started = await start_quietly(nodes, gpus_per_node, binaries, config, say)
    shape = counted(started.nodes, "node")
    if gpus := sum(started.gpus):
        pretend = f" ({started.pretend_gpus} pretend)" if started.pretend_gpus else ""
        shape += f" and {counted(gpus, 'GPU')}{pretend}"
    state = "is already up" if started.already_up else "is up"
    say(f"the local cluster {state}, with {shape}; `muster down` stops it")
    mention_images()
    if started.warning:
        warn(started.warning)
    return started


async def start_quietly(
    nodes: int | None = None,
    gpus_per_node: int | None = None,
    binaries: Path | None = None,
    config: Path | None = None,
    tell: Callable[[str], None] = lambda _: None,
) -> Cluster:
    controller = [sys.executable, "-P", "-m", "muster", "controller", "--no-leader-elect"]
    controller += ["--history", str(cluster.history())]
    controller += ["--config", str(config)] if config else []
    return await cluster.up(
        nodes=nodes,
        gpus_per_node=gpus_per_node,
        binaries=binaries,
        controller=[*controller, "--kubeconfig", str(cluster.kubeconfig())],
        prepare=functools.partial(_prepare, tell),
    )


@functools.cache  # once a command is enough
def mention_images() -> None:
    say("images are not pulled: jobs run as processes on this machine, with its programs")


def fitting_quota(nodes: Iterable[Json]) -> list[Json]:
    """The resource groups of a queue as large as these nodes together."""
    allocatable = total(
        quantity.parse_all(node["status"].get("allocatable"), "node") for node in nodes
    )
    quotas = [
        {"name": name, "nominalQuota": format_quantity(name, allocatable[name])}
        for name in RESOURCES
    ]
    return [{"coveredResources": RESOURCES, "flavors": [{"name": DEFAULT, "resources": quotas}]}]


async def _prepare(tell: Callable[[str], None], client: Client) -> None:
    await install_apply.apply(client, policies_with_crds())
    await install_crds(client)
    groups = fitting_quota(await client.list(NODES, Json))
    fitted = {"annotations": {keys.FITTED_QUOTA: msgspec.json.encode(groups).decode()}}
    await _create(client, ResourceFlavor, {})
    # No flavor names it, so only the jobs that ask for a level are placed by it.
    levels = [{"nodeLabel": keys.RACK}, {"nodeLabel": HOSTNAME}]
    await _create(client, Topology, {"levels": levels}, {"name": "local"})
    await _create(client, ClusterQueue, {"namespaceSelector": {}, "resourceGroups": groups}, fitted)
    await _create(client, LocalQueue, {"clusterQueue": DEFAULT})
    await _allow_other_queues(client)

    (queue,) = await objects(client, ClusterQueue, query=by_name(DEFAULT))
    current = msgspec.json.encode(queue.spec.resource_groups).decode()
    # The annotation has the quota that `up` last set. If the quota differs, the user edited it.
    last_fitted = queue.metadata.annotations.get(keys.FITTED_QUOTA)
    if last_fitted == current:
        patch = conditional(queue, {"metadata": fitted, "spec": {"resourceGroups": groups}})
        await client.patch(resource_of(ClusterQueue), Key("", DEFAULT), patch.body)
    elif last_fitted != fitted["annotations"][keys.FITTED_QUOTA]:
        tell(f"ClusterQueue {DEFAULT} was edited, so its quota does not follow the nodes")


async def _allow_other_queues(client: Client) -> None:
    """Let jobs in `default` use Volcano Queues too, as no admin chose this LocalQueue."""
    resource, key = resource_of(LocalQueue), Key("default", DEFAULT)
    if keys.EXCLUSIVE not in (await client.get(resource, key, LocalQueue)).metadata.annotations:
        await client.patch(resource, key, {"metadata": {"annotations": {keys.EXCLUSIVE: "false"}}})


async def _create(client: Client, kind: type[Object], spec: Json, meta: Json | None = None) -> None:
    body = {
        "apiVersion": kind.API_VERSION,
        "kind": kind.KIND,
        "metadata": {"name": DEFAULT, **(meta or {})},
        "spec": spec,
    }
    with contextlib.suppress(Conflict):
        await client.create(resource_of(kind), "default" if kind.NAMESPACED else "", body)
