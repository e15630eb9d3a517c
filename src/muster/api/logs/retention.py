"""Which kept logs are deleted, so that neither a job's nor the cluster's can fill etcd."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable

from muster.api.k8s.meta import seconds
from muster.api.logs.kept_log import KeptLog

PER_JOB = 4 * 2**20
PER_CLUSTER = 256 * 2**20  # an eighth of etcd's default quota


def excess(kept: Iterable[KeptLog], most: int) -> list[KeptLog]:
    """Those to delete so that the rest fit: the oldest of whichever namespace has the most."""
    oldest_first = defaultdict[str, deque[KeptLog]](deque)
    sizes = Counter[str]()
    for each in sorted(kept, key=_age):
        oldest_first[each.metadata.namespace].append(each)
        sizes[each.metadata.namespace] += each.size
    over, unwanted = sizes.total() - most, []
    while over > 0:
        ((namespace, _),) = sizes.most_common(1)
        unwanted.append(oldest := oldest_first[namespace].popleft())
        sizes[namespace] -= oldest.size
        over -= oldest.size
    return unwanted


def _age(kept: KeptLog) -> tuple[float, int, str]:
    """Within one second, a job's attempts are in the order of the numbers that end their names."""
    meta = kept.metadata
    return seconds(meta.creation_timestamp), len(meta.name), meta.name
