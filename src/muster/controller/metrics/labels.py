"""The values of labels, for a queue or a Workload."""

from muster.api.kueue.queue_names import VOLCANO
from muster.api.kueue.workload import Workload
from muster.api.podspec.defaults import PodDefaults
from muster.core.model.gang import Gang
from muster.core.model.queues import TERMINATING, InactiveReason, QueueConfig
from muster.core.workload.info import WorkloadInfo
from muster.integrations.volcano.queue_tree import NOT_A_LEAF

QUEUE = ("cluster_queue",)
LOCAL = ("namespace", "name")
FLAVOR_RESOURCE = ("flavor", "resource")
LocalKey = tuple[str, str]


def cluster_queues(config: QueueConfig) -> list[str]:
    """A Volcano Queue with children takes no jobs, and is a cohort instead."""
    return [name for name in config.queues if not _is_parent(config, name)]


def _is_parent(config: QueueConfig, name: str) -> bool:
    return name.startswith(VOLCANO) and name in config.cohorts


def local_queues(config: QueueConfig) -> list[LocalKey]:
    """Those under the empty namespace stand for Volcano's Queues, and are not LocalQueues."""
    return [key for key in config.local_queues if key[0]]


def destination_of(config: QueueConfig, gang: Gang) -> str:
    """The queue that it would be admitted to; empty if that does not exist."""
    local = config.local_queue(gang.namespace, gang.local_queue)
    return local.queue if local and local.queue in config.queues else ""


def cluster_queue_of(config: QueueConfig, info: WorkloadInfo) -> str:
    """Empty if it does not exist."""
    if (held := info.admission or info.reserved_quota) is None:
        return destination_of(config, info.gang)
    return held.queue if held.queue in config.queues else ""


def local_queue_of(config: QueueConfig, gang: Gang) -> LocalKey | None:
    key = gang.namespace, config.resolve(gang.namespace, gang.local_queue)
    return key if key in config.local_queues else None


def priority_class_of(workload: Workload, defaults: PodDefaults) -> str:
    """Empty if it does not exist."""
    ref = workload.spec.priority_class_ref
    name = ref.name if ref else workload.spec.priority_class_name
    return name if name in defaults.workload_priorities or name in defaults.pod_priorities else ""


def queue_state(inactive: InactiveReason | None) -> str:
    if inactive is None or inactive == NOT_A_LEAF:
        return "active"
    return "terminating" if inactive.code == TERMINATING.code else "pending"
