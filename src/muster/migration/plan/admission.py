"""The admission of a gang that is running already, whatever quota is left."""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from muster.core.model.admission import Admission, Assignment, Pin
from muster.core.model.constraints import Labels
from muster.core.model.gang import Gang, Role
from muster.core.model.queues import Queue, QueueConfig
from muster.core.model.resources import ONE, PODS, Resources
from muster.integrations.volcano import names as volcano


def as_it_runs(
    gang: Gang, homes: Mapping[str, Counter[str]], config: QueueConfig, nodes: Mapping[str, Labels]
) -> Admission:
    """`homes` has each role's nodes. If its queue is gone, Volcano's default one pays."""
    local = config.local_queue(gang.namespace, gang.local_queue)
    queue = config.queues.get(local.queue if local else "") or config.queues[volcano.queue_name("")]
    assignments = (_assignment(r, homes[r.name], queue, config, nodes) for r in gang.roles)
    return steered(Admission(queue.name, tuple(assignments)), config)


def steered(admission: Admission, config: QueueConfig) -> Admission:
    """With what its flavors ask of a pod, for those that muster makes from now on."""

    def of(assignment: Assignment) -> Assignment:
        names = sorted(set(assignment.flavors.values()) & config.flavors.keys())
        flavors = [config.flavors[name] for name in names]
        labels = {key: value for flavor in flavors for key, value in flavor.node_labels.items()}
        tolerations = tuple(each for flavor in flavors for each in flavor.tolerations)
        return replace(assignment, node_labels=labels, tolerations=tolerations)

    return replace(admission, assignments=tuple(map(of, admission.assignments)))


def _assignment(
    role: Role, homes: Counter[str], queue: Queue, config: QueueConfig, nodes: Mapping[str, Labels]
) -> Assignment:
    def is_where_it_runs(name: str) -> bool:
        wanted = config.flavors[name].node_labels.items() if name in config.flavors else None
        return wanted is not None and all(wanted <= nodes.get(n, {}).items() for n in homes)

    used = Resources(role.requests | {PODS: ONE}) * homes.total()
    flavors = {
        resource: next(filter(is_where_it_runs, group.flavors), group.flavors[0])
        for group in queue.groups
        for resource in group.resources
        if used[resource]
    }
    amounts = Resources({resource: used[resource] for resource in flavors})
    return Assignment(role.name, homes.total(), flavors, amounts, nodes=dict(homes), pin=Pin.NAME)
