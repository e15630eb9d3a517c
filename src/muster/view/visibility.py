"""How much of each kind of object a user can see, and what to tell them about the rest."""

from collections.abc import Iterator, Mapping
from enum import Enum, auto

from muster.api.k8s.devices import ResourceClaim, ResourceSlice
from muster.api.k8s.meta import Object
from muster.api.k8s.node import Node
from muster.api.k8s.pod import Pod
from muster.api.kueue.queues import ClusterQueue, Cohort, LocalQueue
from muster.api.kueue.topology import Topology
from muster.api.kueue.workload import Workload
from muster.integrations.registry import JOB_KINDS
from muster.integrations.volcano.queue import Queue
from muster.integrations.volcano.topology.hyper_node import HyperNode
from muster.view.names import kind_word
from muster.view.phrases import some


class Visibility(Enum):
    CLUSTER = auto()
    NAMESPACE = auto()
    FORBIDDEN = auto()
    ABSENT = auto()  # the cluster lacks its CRD
    UNMANAGED = auto()  # it is another controller's

    @property
    def is_hidden(self) -> bool:
        return self in (Visibility.FORBIDDEN, Visibility.ABSENT, Visibility.UNMANAGED)


Visibilities = Mapping[type[Object], Visibility]

_EFFECT_IF_HIDDEN: dict[type[Object], str] = {
    Workload: "reasons, expected starts and GPU-hours are missing",
    Pod: "logs and the use of nodes are missing, and running jobs show as starting",
    Node: "there is no map of them",
    ClusterQueue: "quotas and borrowing are missing",
    LocalQueue: "a waiting job shows under the queue that it names",
}
# If these are hidden, the map is only drawn without domains, or without claimed GPUs.
_FOR_THE_MAP = (Topology, HyperNode, ResourceSlice, ResourceClaim)
KINDS: tuple[type[Object], ...] = (*JOB_KINDS, *_EFFECT_IF_HIDDEN, Cohort, Queue, *_FOR_THE_MAP)


def notices(visibilities: Visibilities, namespace: str, *, chosen: bool) -> Iterator[str]:
    """The messages for the top of the page. `chosen` is whether the user gave `--namespace`."""

    def having(visibility: Visibility) -> list[type[Object]]:
        return [k for k in KINDS if visibilities.get(k) is visibility and k not in _FOR_THE_MAP]

    def named(kinds: list[type[Object]]) -> str:
        return some([_plural(kind) for kind in kinds], most=len(kinds))

    if confined := having(Visibility.NAMESPACE):
        if chosen:
            yield f"Only namespace {namespace} is shown, as you chose with -n."
        elif any(kind.NAMESPACED for kind in having(Visibility.CLUSTER)):
            yield f"You may list {named(confined)} only in namespace {namespace}."
        else:
            yield f"Only namespace {namespace} is shown: you may not list across namespaces."
    forbidden = having(Visibility.FORBIDDEN)
    for kind in (each for each in forbidden if each in _EFFECT_IF_HIDDEN):
        yield f"You may not list {_plural(kind)}, so {_EFFECT_IF_HIDDEN[kind]}."
    if others := [each for each in forbidden if each not in _EFFECT_IF_HIDDEN]:
        yield f"You may not list {named(others)}."
    if absent := having(Visibility.ABSENT):
        yield f"The cluster has no CRD for {named(absent)}; `muster install --crds-only` adds them."


def _plural(kind: type[Object]) -> str:
    if kind is Queue:
        return "Volcano's Queues"
    is_namesake = any(kind is job and kind_word(job) != job.KIND.lower() for job in JOB_KINDS)
    return f"Volcano's {kind.KIND}s" if is_namesake else f"{kind.KIND}s"
