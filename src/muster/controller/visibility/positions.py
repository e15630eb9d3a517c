"""The position of each pending Workload in its ClusterQueue and in its LocalQueue."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from muster.api.k8s.meta import Json
from muster.api.kueue.queues import ClusterQueue, LocalQueue
from muster.api.kueue.workload import Workload
from muster.integrations.queue_order import pending_by_queue
from muster.kube.informer import key_of
from muster.kube.resource import Key


class Snapshot(NamedTuple):
    workloads: Sequence[Workload]
    local_queues: Sequence[LocalQueue]
    cluster_queues: Sequence[ClusterQueue]


class PendingWorkload(NamedTuple):
    workload: Workload
    in_cluster_queue: int
    in_local_queue: int

    def render(self) -> Json:
        meta = self.workload.metadata
        owners = [
            {"apiVersion": each.api_version, "kind": each.kind, "name": each.name, "uid": each.uid}
            for each in meta.owner_references
        ]
        return {
            "metadata": key_of(self.workload)._asdict()
            | {"creationTimestamp": meta.creation_timestamp, "ownerReferences": owners},
            "priority": self.workload.spec.priority or 0,
            "localQueueName": self.workload.local_queue,
            "positionInClusterQueue": self.in_cluster_queue,
            "positionInLocalQueue": self.in_local_queue,
        }


# By queue. A ClusterQueue's key has no namespace, and a queue that does not exist has no entry.
Positions = dict[Key, list[PendingWorkload]]


def positions(snapshot: Snapshot) -> Positions:
    workloads, local_queues, cluster_queues = snapshot
    found: Positions = {key_of(queue): [] for queue in (*local_queues, *cluster_queues)}
    for name, pending in pending_by_queue(workloads, local_queues).items():
        ahead = Counter[Key]()
        # A job that names a ClusterQueue in place of a LocalQueue does not wait in it.
        routed = (each for each in pending if _local_queue(each) in found)
        for position, workload in enumerate(routed):
            local_queue = _local_queue(workload)
            entry = PendingWorkload(workload, position, ahead[local_queue])
            ahead[local_queue] += 1
            for queue in (Key("", name), local_queue):
                found.get(queue, []).append(entry)
    return found


def _local_queue(workload: Workload) -> Key:
    return Key(workload.metadata.namespace, workload.local_queue)
