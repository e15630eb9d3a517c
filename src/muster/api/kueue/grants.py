"""What an admin has granted to a namespace: which queues, and which priorities."""

from collections.abc import Iterable, Mapping
from enum import Enum, auto

from msgspec.structs import replace

from muster import keys
from muster.api.k8s.defaults import Namespace
from muster.api.k8s.meta import Meta
from muster.api.kueue.queue_names import VOLCANO
from muster.api.kueue.queues import LocalQueue
from muster.core.model.queues import ANY_DEFAULT, DEFAULT, QueueConfig, is_listed

# Volcano's, on a job, a pod template or a Namespace.
VOLCANO_QUEUE_ANNOTATION = "scheduling.volcano.sh/queue-name"
SYSTEM_NAMESPACE = "kube-system"
LONGEST_NAME = 253


class Grant(Enum):
    """How far a priority class counts for the jobs of one namespace."""

    NOWHERE = auto()
    IN_NAMESPACE = auto()
    EVERYWHERE = auto()


def listed_namespaces(meta: Meta) -> tuple[str, ...] | None:
    text = meta.annotations.get(keys.NAMESPACES)
    return None if text is None else tuple(text.lower().replace(",", " ").replace(";", " ").split())


def priority_grant(priority_class: Meta, namespace: str) -> Grant:
    """Kubernetes keeps the prefix `system-` for the classes of its own pods."""
    patterns = listed_namespaces(priority_class)
    if patterns is None and priority_class.name.startswith("system-"):
        patterns = (SYSTEM_NAMESPACE,)
    if patterns is None:
        return Grant.IN_NAMESPACE
    return Grant.EVERYWHERE if is_listed(namespace, patterns) else Grant.NOWHERE


def volcano_queue(*annotations: Mapping[str, str]) -> str:
    """The first that these name, as a local queue. Empty if none does."""
    name = next(filter(None, (each.get(VOLCANO_QUEUE_ANNOTATION) for each in annotations)), "")
    return name and VOLCANO + name[:LONGEST_NAME]


def is_exclusive(queue: LocalQueue) -> bool:
    return queue.metadata.annotations.get(keys.EXCLUSIVE, "").lower() != "false"


def default_local_queue(queues: Iterable[LocalQueue]) -> str:
    """Of one namespace's, that for a job which names none. Empty if the job has to choose."""
    exclusive = {queue.metadata.name: is_exclusive(queue) for queue in queues}
    if DEFAULT in exclusive:
        return DEFAULT
    return next(iter(exclusive)) if [*exclusive.values()] == [True] else ""


def confine(
    config: QueueConfig, local_queues: Iterable[LocalQueue], namespaces: Iterable[Namespace]
) -> QueueConfig:
    """The setup, in which a namespace that has a LocalQueue keeps to its own."""
    by_namespace: dict[str, list[LocalQueue]] = {}
    for queue in local_queues:
        by_namespace.setdefault(queue.metadata.namespace, []).append(queue)
    confined = frozenset(name for name, own in by_namespace.items() if any(map(is_exclusive, own)))
    config = replace(config, confined=confined)
    chosen = {each.metadata.name: volcano_queue(each.metadata.annotations) for each in namespaces}
    shared = VOLCANO + DEFAULT
    aliases = {("", ANY_DEFAULT): shared}
    for name in by_namespace.keys() | {name for name, queue in chosen.items() if queue}:
        own = default_local_queue(by_namespace.get(name, ()))
        if chosen.get(name):
            aliases[name, shared] = chosen[name]
        elif name in confined and not config.may_use(name, shared):
            aliases[name, shared] = own or DEFAULT
        if fallback := DEFAULT if own == DEFAULT else aliases.get((name, shared)):
            aliases[name, ANY_DEFAULT] = fallback
    return replace(config, aliases=aliases)
