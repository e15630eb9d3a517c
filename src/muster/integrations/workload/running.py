"""The admission of a gang that is running already, whatever quota is left."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from muster.api.kueue.queue_names import VOLCANO
from muster.core.cache.quota_tree import QuotaTree
from muster.core.model.admission import Admission, Assignment, Pin
from muster.core.model.constraints import Labels
from muster.core.model.gang import Gang, Role
from muster.core.model.queues import DEFAULT, Queue, QueueConfig
from muster.core.model.resources import ONE, PODS, Resources


def as_it_runs(
    gang: Gang,
    pods_by_node: Mapping[str, Counter[str]],
    config: QueueConfig,
    nodes: Mapping[str, Labels],
    devices: Collection[str] = (),
) -> Admission:
    """`pods_by_node` is by role. If the gang's queue is gone, Volcano's `default` is charged.

    The resources in `devices` are charged even if the queue has no quota for them.
    """
    local = config.local_queue(gang.namespace, gang.local_queue)
    queue = config.queues.get(local.queue if local else "") or config.queues[VOLCANO + DEFAULT]
    assignments = (
        _assignment(r, pods_by_node[r.name], queue, config, nodes, devices) for r in gang.roles
    )
    return Admission(queue.name, tuple(assignments)).with_flavor_settings(config.flavors)


def _assignment(
    role: Role,
    pods_by_node: Counter[str],
    queue: Queue,
    config: QueueConfig,
    nodes: Mapping[str, Labels],
    devices: Collection[str],
) -> Assignment:
    def is_where_it_runs(name: str) -> bool:
        wanted = config.flavors[name].node_labels.items() if name in config.flavors else None
        return wanted is not None and all(wanted <= nodes.get(n, {}).items() for n in pods_by_node)

    count = pods_by_node.total()
    used = Resources(role.charge_for(count) | {PODS: ONE * count})
    flavors = {
        resource: next(filter(is_where_it_runs, group.flavors), group.flavors[0])
        for group in queue.groups
        for resource in group.resources
        if used[resource]
    }
    for resource in (each for each in devices if used[each] and each not in flavors):
        choices = [*_flavors_in_tree(config, queue, resource), *flavors.values()]
        if flavor := next(filter(is_where_it_runs, choices), next(iter(choices), "")):
            flavors[resource] = flavor
    resources = Resources({resource: used[resource] for resource in flavors})
    charged = Assignment(role.name, count, flavors, resources, devices=role.device_charge)
    return replace(charged, nodes=dict(pods_by_node), pin=Pin.NAME)


def _flavors_in_tree(config: QueueConfig, queue: Queue, resource: str) -> Iterator[str]:
    """Those in which others have quota, so that what the queue takes is missing from that."""
    root = QuotaTree(config).queues[queue.name].root
    for each in (each for leaf in root.leaves for each in leaf.path_to_root):
        yield from (fr.flavor for fr in each.spec.quotas if fr.resource == resource)
