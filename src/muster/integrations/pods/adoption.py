"""Charging a pod that no gate held: it ran before it needed a queue, or it is a DaemonSet's.

Such a pod gets a Workload that is admitted whatever quota is left. Muster writes nothing to the
pod, and never stops it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

import msgspec

from muster import keys
from muster.api.devices.charges import demand_of
from muster.api.devices.claims import Claims
from muster.api.k8s.meta import Json, Meta
from muster.api.k8s.pod import Container, Pod, PodSpec, Template
from muster.api.kueue import constants as kueue
from muster.api.kueue import grants
from muster.api.kueue.workload import PodSet, Workload, WorkloadSpec
from muster.api.podspec.accelerators import is_accelerator, wants_devices
from muster.api.podspec.requests import requests_of_pod
from muster.api.podspec.resize import spec_in_effect
from muster.core.model.admission import Admission
from muster.core.model.constraints import Labels
from muster.core.model.gang import Gang, Role
from muster.core.model.queues import ANY_DEFAULT, QueueConfig
from muster.core.model.resources import Resources, total
from muster.integrations.workload.running import as_it_runs


def may_be_due(pod: Pod) -> bool:
    """What the pod alone can tell: that it is past any gate, and might need a queue."""
    labels = pod.metadata.labels
    if not pod.live or pod.spec.is_gated or kueue.MANAGED in labels:
        return False
    return bool(labels.get(kueue.QUEUE)) or wants_devices(pod.spec)


def as_role(pod: Pod, claims: Claims, admission: Admission | None) -> Role:
    """`admission` is what it has been charged so far."""
    requests = requests_of_pod(spec_in_effect(pod)).requests
    requests = Resources({name: amount for name, amount in requests.items() if amount})
    held = next(iter(admission.assignments), None) if admission else None
    demand = demand_of([claims.of_existing(pod, set())], requests, claims, held)
    shared = total(demand.shared.values()).at_least(held.devices.shared if held else {})
    return Role(kueue.MAIN, 1, requests, device_charge=demand.as_charge(shared))


def queue_for(pod: Pod, role: Role, config: QueueConfig, *, is_confined: bool) -> str:
    """The local queue to charge: the first that has quota for its accelerators, if any has.

    Empty if there is none, or if the pod needs none.
    """
    namespace, wanted = pod.metadata.namespace, _devices_of(role)
    lacking: dict[str, int] = {}
    for name in _choices(pod, config, must_have_one=is_confined and bool(wanted)):
        local = config.local_queue(namespace, name)
        queue = local and config.queues.get(local.queue)
        if queue and config.may_use(namespace, config.resolve(namespace, name)):
            covered = (resource for group in queue.groups for resource in group.resources)
            lacking[name] = len(wanted.difference(covered))
    return min(lacking, key=lacking.__getitem__, default="")


def workload_name(pod: Pod) -> str:
    """Not the name that it would have as a job, which Kueue may have left behind."""
    return f"adopted-{pod.metadata.name[:236].rstrip('.')}-{pod.metadata.uid[:8]}"


def new_workload(pod: Pod, queue: str) -> Json:
    """The pod owns it without being its controller, since there is no job to start or stop."""
    meta, spec = pod.metadata, pod.spec
    sized = PodSpec(
        _sized(spec.containers), _sized(spec.init_containers), spec.resources, spec.overhead
    )
    template = Template().with_spec(msgspec.to_builtins(sized))
    return {
        "apiVersion": Workload.API_VERSION,
        "kind": Workload.KIND,
        "metadata": Meta(
            workload_name(pod),
            meta.namespace,
            labels={keys.ADOPTED: meta.uid},
            owner_references=(pod.reference(),),
        ),
        "spec": WorkloadSpec((PodSet(template),), queue),
    }


def admission_for(
    pod: Pod, role: Role, queue: str, config: QueueConfig, nodes: Mapping[str, Labels]
) -> Admission:
    """`nodes` has the labels of the pod's node, which decide its flavors."""
    meta = pod.metadata
    gang = Gang(meta.uid, meta.namespace, meta.name, queue, (role,))
    devices = sorted(name for name in _devices_of(role) if not name.startswith(config.uncharged))
    return as_it_runs(gang, {kueue.MAIN: Counter([pod.spec.node_name])}, config, nodes, devices)


def _devices_of(role: Role) -> set[str]:
    return {*(name for _, name in role.device_charge.names), *filter(is_accelerator, role.charge)}


def _choices(pod: Pod, config: QueueConfig, *, must_have_one: bool) -> Iterator[str]:
    meta = pod.metadata
    if label := meta.labels.get(kueue.QUEUE):
        yield label
    if must_have_one:
        yield from filter(None, [grants.volcano_queue(meta.annotations), ANY_DEFAULT])
        yield from sorted(name for space, name in config.local_queues if space == meta.namespace)


def _sized(containers: tuple[Container, ...]) -> tuple[Container, ...]:
    return tuple(msgspec.structs.replace(each, ports=None) for each in containers)
