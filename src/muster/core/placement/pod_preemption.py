"""Which pods kube-scheduler would preempt on one node, as its DefaultPreemption plugin chooses.

Muster deletes none of them. It pins a pod to the node, and kube-scheduler makes the room. That
goes by the pods' own priorities, and knows nothing of gangs or grants. So a node is of use only
if every pod that kube-scheduler would choose there is one that may be displaced.
"""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from muster.core.model.resources import Resources, total
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.room import room_for


def may_displace(preemptor: PodInfo, pod: PodInfo) -> bool:
    """A DaemonSet's pod or a static pod could run nowhere else, so it is never displaced.

    Nor is a pod that has devices: kube-scheduler does not preempt for those.
    """
    ours = preemptor.priority
    rank = ours.value if pod.namespace == preemptor.namespace else ours.granted
    stays = pod.of_node or pod.devices
    return ours.preempts and pod.foreign and not stays and pod.priority.value < rank


def has_budget(index: NodeIndex, pod: PodInfo) -> bool:
    """Whether a PodDisruptionBudget selects the pod."""
    return any(each.matches(pod.labels) for each in index.budgets.get(pod.namespace, {}).values())


def room_of(pods: Iterable[PodInfo]) -> Resources:
    return total(pod.per_pod * pod.count for pod in pods)


def select_victims(
    index: NodeIndex, preemptor: PodInfo, need: Resources, free: Resources, pods: Iterable[PodInfo]
) -> list[PodInfo] | None:
    """Those of a node's `pods` that would go so that `need` fits. None if it must not be tried.

    All of lower priority are taken off, and then put back if they fit, the most important first.
    Where kube-scheduler's order depends on more than muster knows, the worst order is assumed.
    """

    def importance(pod: PodInfo) -> tuple[bool, int, bool]:
        expendable = may_displace(preemptor, pod)
        return expendable and has_budget(index, pod), pod.priority.value, expendable

    lower = [pod for pod in pods if pod.priority.value < preemptor.priority.value]
    most = free + room_of(lower)
    spare = {name: most[name] - amount for name, amount in need.items() if amount}
    if min(spare.values()) < 0:
        return None
    victims = []
    for pod in sorted(lower, key=importance, reverse=True):
        left = {name: amount - pod.per_pod[name] * pod.count for name, amount in spare.items()}
        if min(left.values()) >= 0:
            spare = left
        elif may_displace(preemptor, pod):
            victims.append(pod)
        else:
            return None
    return victims


def can_make_room(
    index: NodeIndex, preemptors: PodInfo, free: Resources, pods: Collection[PodInfo]
) -> bool:
    """kube-scheduler takes these pods one by one, and may choose other victims for each."""
    each = preemptors.per_pod
    counts = range(room_for(free, each) + 1, preemptors.count + 1)
    return all(select_victims(index, preemptors, each * n, free, pods) is not None for n in counts)


def could_bind(index: NodeIndex, assumed: PodInfo) -> bool:
    """Whether kube-scheduler, which knows nothing of other assumed pods, would find room."""
    node_info = index.by_name[assumed.node]
    if not (node_info.node and node_info.node.usable and assumed.accepts(node_info.node)):
        return False
    if index.devices.concerns(assumed):
        if not index.devices.could_allocate(assumed.node, assumed):
            return False
        backed = index.devices.resources_on(assumed.node)
        rest = Resources({name: n for name, n in assumed.requests.items() if name not in backed})
        assumed = replace(assumed.without_claims(), requests=rest)
    if all(node_info.free[name] >= 0 for name in assumed.per_pod):
        return True
    free = node_info.free + room_of(pod for pod in node_info.pods if pod.assumed)
    return can_make_room(index, assumed, free, [pod for pod in node_info.pods if not pod.assumed])


def is_overbooked(index: NodeIndex, node: str) -> bool:
    """Whether a node is too full even without the pods that its assumed pods may displace."""
    if not index.overfull(node):
        return False
    pods = index.pods_on(node)
    room = index.by_name[node].free + displaceable([pod for pod in pods if pod.assumed], pods)
    return any(amount < 0 for amount in room.values())


def displaceable(preemptors: Collection[PodInfo], pods: Iterable[PodInfo]) -> Resources:
    """The room of those `pods` that one of the preemptors may displace."""
    return room_of(pod for pod in pods if any(may_displace(each, pod) for each in preemptors))
