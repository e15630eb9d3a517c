"""What a job's real pods showed and its dry runs did not, as it is kept on the job's Workload.

Without it, an evicted job would be planned from the dry run again, and might preempt in vain.
"""

from collections.abc import Mapping

import msgspec

from muster import keys
from muster.api.k8s.meta import Meta, Model, decode_annotation
from muster.api.podspec.shape import ExpectedPod, PodShape, PodSize
from muster.core.model.gang import QuotaUsage
from muster.core.model.resources import Resources

LONGEST = 2**16  # bytes; an object's annotations may take four times that


class _Role(Model):
    requests: dict[str, int]
    quota_amounts: dict[str, int]
    quota_scopes: list[tuple[str, str]]
    shape: PodShape | None = None


class _Stored(Model):
    generation: int
    roles: dict[str, _Role]


def render(real: Mapping[str, ExpectedPod], generation: int) -> str | None:
    """The value of the annotation, from the pods by role. None if there is nothing to keep."""
    roles = {
        name: _Role(dict(size.requests), dict(usage.amounts), sorted(usage.scopes), pod.shape)
        for name, pod in real.items()
        if (size := pod.size) and (usage := size.quota_usage)
    }
    text = msgspec.json.encode(_Stored(generation, roles), order="sorted") if roles else b""
    return text.decode() if 0 < len(text) <= LONGEST else None


def read(meta: Meta) -> dict[str, ExpectedPod]:
    """Empty if the Workload has been edited since, for example by a hold."""
    text = meta.annotations.get(keys.REAL_PODS)
    stored = decode_annotation(text, _Stored) if text else None
    if stored is None or stored.generation != meta.generation:
        return {}
    return {name: ExpectedPod(role.shape, _size(role)) for name, role in stored.roles.items()}


def _size(role: _Role) -> PodSize:
    usage = QuotaUsage(Resources(role.quota_amounts), frozenset(role.quota_scopes))
    return PodSize(Resources(role.requests), usage)
