"""A pod that is being resized in place, as kube-scheduler counts it.

A container counts for the most of what it asks for, what its kubelet has set aside, and what it
runs with. What it asks for is left out if the kubelet has found that infeasible.
"""

from msgspec.structs import replace

from muster.api.k8s.conditions import find_condition
from muster.api.k8s.pod import Container, ContainerStatus, Pod, PodSpec, ResourceRequirements
from muster.api.k8s.quantity import Quantity, parse_valid

_Amounts = dict[str, Quantity] | None


def spec_in_effect(pod: Pod) -> PodSpec:
    """The pod's spec, with the resources that its containers count for."""
    spec, status = pod.spec, pod.status
    reported = status.container_statuses + status.init_container_statuses
    if not (statuses := {each.name: each for each in reported if each.resources}):
        return spec
    pending = find_condition(status.conditions, "PodResizePending")
    infeasible = pending is not None and pending.reason == "Infeasible"

    def counted(container: Container) -> Container:
        return _counted(container, statuses.get(container.name), infeasible)

    inits = tuple(counted(each) if each.is_sidecar else each for each in spec.init_containers)
    return replace(spec, containers=tuple(map(counted, spec.containers)), init_containers=inits)


def _counted(container: Container, status: ContainerStatus | None, infeasible: bool) -> Container:
    if status is None or status.resources is None:
        return container
    asked = ResourceRequirements() if infeasible else container.resources
    requests = _most(asked.requests, status.resources.requests, status.allocated_resources)
    limits = _most(asked.limits, status.resources.limits)
    return replace(container, resources=ResourceRequirements(requests, limits))


def _most(*lists: _Amounts) -> _Amounts:
    """Equal to the first if no other has more, so that a pod's start changes nothing."""
    most: _Amounts = None
    for amounts in filter(None, lists):
        if most and amounts != most:
            old, new = parse_valid(most), parse_valid(amounts)
            most = most | {name: amounts[name] for name in new if new[name] > old[name]}
        most = most or amounts
    return most
