"""The cluster on which a trace is replayed: its nodes and queues, under one policy."""

import math
from collections.abc import Iterable, Mapping
from enum import StrEnum

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from muster.api.documents import Document
from muster.api.errors import BadField
from muster.api.k8s import node
from muster.api.k8s.meta import Meta, Object, reader
from muster.api.kueue.queue_names import VOLCANO
from muster.api.kueue.queues import ClusterQueue
from muster.core.model.constraints import HOSTNAME, Constraints, Selector, Toleration
from muster.core.model.gang import Gang, Role
from muster.core.model.gpus import GPU
from muster.core.model.queues import (
    Flavor,
    LocalQueue,
    Queue,
    QueueConfig,
    Quota,
    ResourceGroup,
    Timing,
)
from muster.core.model.resources import ONE, PODS, FlavorResource, Resources
from muster.core.placement.feasible_nodes import Node
from muster.integrations.queue_config import QUEUE_CONFIG_KINDS, read_queue_config
from muster.integrations.volcano.queue import Queue as VolcanoQueue
from muster.simulate.racks import TOPOLOGY, Racks
from muster.simulate.trace import Job

SHARED_QUEUE = "default"
_TOLERATES_GPU_TAINT = Constraints(tolerations=(Toleration(GPU, None),))


class Policy(StrEnum):
    DEFAULT = "default"  # as the queues say
    STRICT_FIFO = "strict-fifo"
    BEST_EFFORT_FIFO = "best-effort-fifo"  # with no reservations, as in Kueue

    def of(self, queue: Queue) -> Queue:
        if self is Policy.DEFAULT:
            return queue
        timing = replace(queue.timing, reserve_after=math.inf)
        return replace(queue, strict=self is Policy.STRICT_FIFO, timing=timing)


class SimulatedCluster(Struct, frozen=True):
    config: QueueConfig
    nodes: Mapping[str, Node]
    one_queue: bool  # no queues were given, so all jobs share one
    racks: Racks | None = None

    @property
    def gpus(self) -> int:
        return sum(node.allocatable[GPU] for node in self.nodes.values()) // ONE

    def with_policy(self, policy: Policy) -> "SimulatedCluster":
        queues = {name: policy.of(queue) for name, queue in self.config.queues.items()}
        return replace(self, config=replace(self.config, queues=queues))

    def with_racks(self, racks: Racks) -> "SimulatedCluster":
        flavors = {name: replace(f, topology=TOPOLOGY) for name, f in self.config.flavors.items()}
        config = replace(self.config, flavors=flavors)
        return replace(self, config=config, nodes=racks.label(self.nodes), racks=racks)

    def gangs(self, jobs: Iterable[Job], source: str) -> list[Gang]:
        """A job fills as many whole nodes as it can, and has one pod for what is left."""
        per_node = max(node.allocatable[GPU] for node in self.nodes.values()) // ONE
        shapes: dict[int, tuple[Role, ...]] = {}
        gangs = []
        for index, job in enumerate(jobs):
            if job.gpus not in shapes:
                whole, rest = divmod(job.gpus, per_node)
                sizes = {"whole": (whole, per_node), "rest": (int(rest > 0), rest)}
                roles = tuple(
                    Role(name, count, Resources({GPU: gpus * ONE}), _TOLERATES_GPU_TAINT)
                    for name, (count, gpus) in sizes.items()
                    if count
                )
                shapes[job.gpus] = self.racks.requested(roles) if self.racks else roles
            uid, queue = str(index), self._queue(job, source)
            fields = (shapes[job.gpus], job.priority, job.submitted, index)
            gangs.append(Gang(uid, "", job.name, queue, *fields, job=uid, run_time=job.limit))
        return gangs

    def _queue(self, job: Job, source: str) -> str:
        """Its own LocalQueue comes first, so that a what-if can give that another ClusterQueue."""
        names = {name for _, name in self.config.local_queues}
        known = [name for name in names if "/" not in name]
        if self.one_queue or (not job.queue and len(known) == 1):
            return known[0]
        name = job.queue or SHARED_QUEUE
        for each in (f"{job.namespace}/{name}", f"//{job.cluster_queue}", name, f"//{name}"):
            if each in names:
                return each
        remedy = f"name one of {', '.join(sorted(known)[:20])} in a column called queue"
        raise BadField(f"{source}, line {job.line}: the manifests have no queue {name!r}; {remedy}")


def read_objects(documents: Iterable[Document], source: str) -> tuple[list[Object], list[str]]:
    """Returns the objects that configure a cluster, and the kinds of those that it ignores."""
    kinds = {(kind.API_VERSION.partition("/")[0], kind.KIND): kind for kind in QUEUE_CONFIG_KINDS}
    objects, others = [], []
    for body, line in documents:
        name = str(body.get("kind"))
        if kind := kinds.get((str(body.get("apiVersion")).partition("/")[0], name)):
            objects.append(each := reader(kind)(msgspec.json.encode(body)))
            if problem := each.unreadable or ("" if each.metadata.name else "no metadata.name"):
                raise BadField(f"{source}, line {line}: {name}: {problem}; correct that field")
        else:
            others.append(name)
    return objects, others


def plain_nodes(count: int, gpus: int, objects: Iterable[Object]) -> list[Object]:
    """Identical nodes for `--nodes`, with the labels of all flavors. Raises if those conflict."""
    labels: dict[str, str] = {}
    for flavor in read_queue_config(objects, QueueConfig(), Timing()).flavors.values():
        if any(labels.get(key, value) != value for key, value in flavor.node_labels.items()):
            raise BadField(
                "the flavors are on different nodes, so --nodes cannot describe them; give Node"
                " manifests instead, such as those of `kubectl get nodes -o yaml`"
            )
        labels |= flavor.node_labels
    status = node.NodeStatus({GPU: gpus, PODS: max(gpus, 110)})
    names = (f"node-{index}" for index in range(count))
    return [
        node.Node(status=status, metadata=Meta(n, labels=labels | {HOSTNAME: n})) for n in names
    ]


def build_cluster(
    objects: Iterable[Object], settings: QueueConfig, timing: Timing
) -> SimulatedCluster:
    """Of two objects with one kind and name, the later is used."""
    stored = {(type(o), o.metadata.namespace, o.metadata.name): o for o in objects}.values()
    nodes = {each.metadata.name: each.read() for each in stored if isinstance(each, node.Node)}
    if not any(node.allocatable[GPU] >= ONE for node in nodes.values()):
        raise BadField(f"no node has a whole {GPU}; give --nodes N, or Node manifests with -f")
    gpus = sum(node.allocatable[GPU] for node in nodes.values())
    given = {o.metadata.name for o in stored if isinstance(o, ClusterQueue)}
    given |= {VOLCANO + o.metadata.name for o in stored if isinstance(o, VolcanoQueue)}
    if not given:
        quotas = {FlavorResource(SHARED_QUEUE, GPU): Quota(gpus)}
        group = ResourceGroup((GPU,), (SHARED_QUEUE,))
        shared = replace(
            settings,
            flavors={SHARED_QUEUE: Flavor(SHARED_QUEUE)},
            queues={
                SHARED_QUEUE: Queue(SHARED_QUEUE, quotas=quotas, groups=(group,), timing=timing)
            },
            local_queues={("", SHARED_QUEUE): LocalQueue(SHARED_QUEUE)},
        )
        return SimulatedCluster(shared, nodes, one_queue=True)
    config = read_queue_config(stored, settings, timing)
    # A trace may call a queue by any of its names. `NAMESPACE/NAME` is exactly that LocalQueue,
    # and `//NAME` that ClusterQueue or Volcano Queue.
    local = {("", name.removeprefix(VOLCANO)): LocalQueue(name) for name in sorted(given)}
    local |= {("", name): q for (_, name), q in config.local_queues.items() if q.queue in given}
    local = {key: queue for key, queue in local.items() if not key[1].startswith((VOLCANO, "("))}
    local |= {("", f"//{name}"): LocalQueue(name) for name in given}
    local |= {
        ("", f"{namespace}/{name}"): queue
        for (namespace, name), queue in config.local_queues.items()
        if namespace and queue.queue in given
    }
    queues = {name: replace(queue, namespaces=Selector()) for name, queue in config.queues.items()}
    return SimulatedCluster(
        replace(config, queues=queues, local_queues=local), nodes, one_queue=False
    )
