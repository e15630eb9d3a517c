"""Reading the queues, cohorts and flavors of Kueue's and Volcano's APIs into one queue config."""

from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from muster.api.k8s.defaults import Namespace
from muster.api.k8s.meta import Object
from muster.api.k8s.node import Node
from muster.api.kueue import grants
from muster.api.kueue import queue_reader as kueue
from muster.api.kueue.admission_checks import AdmissionCheck
from muster.api.kueue.check_reader import with_checks
from muster.api.kueue.queues import ClusterQueue, Cohort, LocalQueue, ResourceFlavor
from muster.api.kueue.topology import Topology
from muster.core.model import topology as core
from muster.core.model.queues import QueueConfig, Timing
from muster.core.model.resources import total
from muster.integrations.volcano import queue_tree
from muster.integrations.volcano.queue import Queue
from muster.integrations.volcano.topology.hyper_node import HyperNode
from muster.integrations.volcano.topology.tiers import read_tiers

QUEUE_CONFIG_KINDS = (
    AdmissionCheck,
    ResourceFlavor,
    Topology,
    Cohort,
    ClusterQueue,
    LocalQueue,
    Queue,
    HyperNode,
    Namespace,
    Node,
)


def read_queue_config(
    stored: Iterable[Object],
    settings: QueueConfig,
    timing: Timing,
    devices: Mapping[str, int] | None = None,
) -> QueueConfig:
    """`settings` has the fields that no object sets, and `timing` is the default for queues.

    `devices` are what the nodes have in ResourceSlices, by quota resource.
    """
    topologies: dict[str, Topology] = {}
    hyper_nodes: list[Object] = []
    flavors, cohorts, cluster_queues = {}, {}, {}
    local_queues, volcano_queues, namespaces, allocatable = [], [], [], []
    checks: dict[str, AdmissionCheck] = {}
    for each in stored:
        name = each.metadata.name
        match each:
            case ResourceFlavor():
                flavors[name] = each
            case Topology():
                topologies[name] = each
            case Cohort():
                cohorts[name] = kueue.read_cohort(each)
            case ClusterQueue():
                cluster_queues[name] = each
            case AdmissionCheck():
                checks[name] = each
            case LocalQueue():
                local_queues.append(each)
            case Queue():
                volcano_queues.append(each)
            case HyperNode():
                hyper_nodes.append(each)
            case Namespace():
                namespaces.append(each)
            case Node():  # even if cordoned or down, since the jobs on it are still charged
                allocatable.append(each.allocatable)
    queues = {
        name: with_checks(kueue.read_queue(each, timing), each, checks, flavors)
        for name, each in cluster_queues.items()
    }
    config = replace(
        settings,
        flavors={name: kueue.read_flavor(each, topologies) for name, each in flavors.items()},
        topologies=read_topologies([*topologies.values(), *hyper_nodes]),
        cohorts=cohorts,
        queues=queues,
        local_queues={
            (each.metadata.namespace, each.metadata.name): kueue.read_local_queue(each)
            for each in local_queues
        },
        namespaces={each.metadata.name: each.metadata.labels for each in namespaces},
    )
    capacity = total(allocatable) + (devices or {})
    config = queue_tree.to_quota_tree(config, volcano_queues, capacity, timing)
    return grants.confine(config, local_queues, namespaces)


def read_topologies(stored: Collection[Object]) -> dict[str, core.Topology]:
    """Kueue's in the order of their names, and then that of the HyperNodes, which may be empty."""
    kueues = {t.metadata.name: t for t in stored if isinstance(t, Topology) and not t.unreadable}
    tiers = read_tiers([each for each in stored if isinstance(each, HyperNode)])
    return {**{name: kueues[name].read() for name in sorted(kueues)}, tiers.name: tiers}
