"""The admission of a gang that is running already, whatever quota is left."""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from muster.api.kueue.queue_names import VOLCANO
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
) -> Admission:
    """`pods_by_node` is by role. If the gang's queue is gone, Volcano's `default` is charged."""
    local = config.local_queue(gang.namespace, gang.local_queue)
    queue = config.queues.get(local.queue if local else "") or config.queues[VOLCANO + DEFAULT]
    assignments = (_assignment(r, pods_by_node[r.name], queue, config, nodes) for r in gang.roles)
    return Admission(queue.name, tuple(assignments)).with_flavor_settings(config.flavors)


def _assignment(
    role: Role,
    pods_by_node: Counter[str],
    queue: Queue,
    config: QueueConfig,
    nodes: Mapping[str, Labels],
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
    resources = Resources({resource: used[resource] for resource in flavors})
    charged = Assignment(role.name, count, flavors, resources, devices=role.device_charge)
    return replace(charged, nodes=dict(pods_by_node), pin=Pin.NAME)
