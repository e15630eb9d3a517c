"""The nodes, and the jobs that use their GPUs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from muster.api.k8s.conditions import find_condition
from muster.api.k8s.node import Node
from muster.api.k8s.pod import Pod
from muster.api.podspec.requests import requests_of_pod
from muster.api.podspec.resize import spec_in_effect
from muster.core.model.gpus import gpus_in
from muster.core.model.resources import Resources
from muster.view.devices import NO_GPUS, ClaimedGpus
from muster.view.jobs import number
from muster.view.summaries import JobRef, JobSummary


class Health(StrEnum):
    READY = "Ready"
    CORDONED = "Cordoned"
    NOT_READY = "NotReady"


class Size(Struct, frozen=True):
    gpus: float = 0
    cpu: float = 0
    memory: float = 0


class PodUsage(Struct, frozen=True):
    """What one pod requests on its node."""

    node: str
    job_uid: str
    pod: str
    size: Size


class GpuUser(Struct, frozen=True):
    uid: str | None  # of its job; None for a pod that belongs to no job in a queue
    name: str
    queue: str | None
    gpus: float
    job: JobRef | None = None


class NodeView(Struct, frozen=True, rename="camel"):
    name: str
    health: Health
    allocatable: Size
    requested: Size
    tenants: list[GpuUser]  # the jobs and pods that use its GPUs
    down_since: float | None = None
    problem: str = ""  # why it is down, in Kubernetes' words


class Capacity(Struct, frozen=True):
    """All the nodes' GPUs. Each is counted once."""

    used: float  # on nodes that are up
    free: float  # on nodes that take new pods
    cordoned: float  # idle, on nodes that do not
    down: float


def usage_of(pod: Pod) -> PodUsage | None:
    if not (pod.live and pod.spec.node_name):
        return None
    name = f"{pod.metadata.namespace}/{pod.metadata.name}"
    size = requests_of_pod(spec_in_effect(pod)).requests
    return PodUsage(pod.spec.node_name, pod.job_uid or "", name, _size(size))


def view_nodes(
    nodes: Iterable[Node],
    usages: Iterable[PodUsage],
    summaries: Mapping[str, JobSummary],
    claimed: ClaimedGpus = NO_GPUS,
) -> list[NodeView]:
    by_node = defaultdict[str, list[PodUsage]](list)
    for usage in usages:
        gpus = claimed.by_pod.get(usage.pod)
        own = replace(usage, size=_with_gpus(usage.size, gpus)) if gpus else usage
        by_node[usage.node].append(own)
    views = (_view(node, by_node[node.metadata.name], summaries, claimed) for node in nodes)
    return sorted(views, key=lambda view: natural_order(view.name))


def capacity_of(nodes: Iterable[NodeView]) -> Capacity:
    used, idle = 0.0, dict.fromkeys(Health, 0.0)
    for node in nodes:
        taken = 0 if node.health is Health.NOT_READY else node.requested.gpus
        used += taken
        idle[node.health] += max(node.allocatable.gpus - taken, 0)
    return Capacity(used, idle[Health.READY], idle[Health.CORDONED], idle[Health.NOT_READY])


def _view(
    node: Node, usages: list[PodUsage], summaries: Mapping[str, JobSummary], claimed: ClaimedGpus
) -> NodeView:
    tenants: dict[str, GpuUser] = {}
    for usage in (each for each in usages if each.size.gpus):
        if summary := summaries.get(usage.job_uid):
            row, before = summary.row, tenants.get(usage.job_uid)
            gpus = usage.size.gpus + (before.gpus if before else 0)
            tenants[usage.job_uid] = GpuUser(
                usage.job_uid, row.handle, row.charged_to, gpus, summary.ref
            )
        else:
            tenants[usage.pod] = GpuUser(None, f"pod {usage.pod}", None, usage.size.gpus)
    sizes = [usage.size for usage in usages]
    ready, down_since = find_condition(node.status.conditions, "Ready"), node.not_ready_since
    return NodeView(
        node.metadata.name,
        _health(node),
        _with_gpus(_size(node.allocatable), claimed.by_node.get(node.metadata.name, 0)),
        Size(sum(s.gpus for s in sizes), sum(s.cpu for s in sizes), sum(s.memory for s in sizes)),
        sorted(tenants.values(), key=lambda tenant: (-tenant.gpus, tenant.name)),
        down_since,
        (ready.message or ready.reason) if ready and down_since is not None else "",
    )


def _health(node: Node) -> Health:
    if node.not_ready_since is not None:
        return Health.NOT_READY
    return Health.CORDONED if node.spec.unschedulable else Health.READY


def _with_gpus(size: Size, in_slices: int) -> Size:
    """The same GPUs may also be counted as an extended resource."""
    return replace(size, gpus=max(size.gpus, in_slices))


def _size(amounts: Resources) -> Size:
    return Size(number(int(gpus_in(amounts))), number(amounts["cpu"]), number(amounts["memory"]))


def natural_order(name: str) -> str:
    """A sort key by which `gpu-2` comes before `gpu-10`."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)
