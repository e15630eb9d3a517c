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

# Names a Volcano Queue. It can be on a job, a pod template or a Namespace.
VOLCANO_QUEUE_ANNOTATION = "scheduling.volcano.sh/queue-name"
SYSTEM_NAMESPACE = "kube-system"
LONGEST_NAME = 253


class Grant(Enum):
    """Against which other jobs a priority class counts, when one namespace uses it."""

    NOWHERE = auto()
    IN_NAMESPACE = auto()
    EVERYWHERE = auto()


def listed_namespaces(meta: Meta) -> tuple[str, ...] | None:
    """The patterns in the annotation `muster/namespaces`. None if there is no such annotation."""
    text = meta.annotations.get(keys.NAMESPACES)
    return None if text is None else tuple(text.lower().replace(",", " ").replace(";", " ").split())


def priority_grant(priority_class: Meta, namespace: str) -> Grant:
    """A `system-` class is for Kubernetes' own pods, so by default only kube-system may use it."""
    patterns = listed_namespaces(priority_class)
    if patterns is None and priority_class.name.startswith("system-"):
        patterns = (SYSTEM_NAMESPACE,)
    if patterns is None:
        return Grant.IN_NAMESPACE
    return Grant.EVERYWHERE if is_listed(namespace, patterns) else Grant.NOWHERE


def volcano_queue(*annotations: Mapping[str, str]) -> str:
    """The first Volcano Queue that these annotations name, as `volcano:NAME`.

    Empty if none does.
    """
    name = next(filter(None, (each.get(VOLCANO_QUEUE_ANNOTATION) for each in annotations)), "")
    return name and VOLCANO + name[:LONGEST_NAME]


def is_exclusive(queue: LocalQueue) -> bool:
    """Whether this LocalQueue forces the jobs of its namespace to go through a queue."""
    return queue.metadata.annotations.get(keys.EXCLUSIVE, "").lower() != "false"


def default_local_queue(queues: Iterable[LocalQueue]) -> str:
    """Which of a namespace's LocalQueues takes a job that names none.

    Empty if the job must name one.
    """
    exclusive = {queue.metadata.name: is_exclusive(queue) for queue in queues}
    if DEFAULT in exclusive:
        return DEFAULT
    return next(iter(exclusive)) if [*exclusive.values()] == [True] else ""


def confine(
    config: QueueConfig, local_queues: Iterable[LocalQueue], namespaces: Iterable[Namespace]
) -> QueueConfig:
    """Add to the queue config which queues each namespace may use, and what its default is.

    A namespace with an exclusive LocalQueue is confined to its own queues, and to the Volcano
    Queues that are granted to it.
    """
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
