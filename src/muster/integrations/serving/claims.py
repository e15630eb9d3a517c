"""The volume claims that a StatefulSet gives each of its pods, named `TEMPLATE-POD`."""

from collections.abc import Iterable, Sequence

from msgspec import field
from msgspec.structs import replace

from muster.api import limits
from muster.api.k8s.meta import Json, Meta, Model
from muster.api.k8s.pod import ClaimSource, PodSpec, Volume
from muster.api.kueue.workload import MAX_POD_SETS


class ClaimTemplate(Model):
    metadata: Meta = field(default_factory=Meta)
    spec: Json = field(default_factory=dict)


def claims_of(templates: Sequence[ClaimTemplate], pod_names: Iterable[str]) -> dict[str, Json]:
    """The claims' specs, by name."""
    if not templates:
        return {}
    return {f"{each.metadata.name}-{pod}": each.spec for pod in pod_names for each in templates}


def with_claims(spec: PodSpec, names: Iterable[str]) -> PodSpec:
    added = tuple(Volume(ClaimSource(name)) for name in names)
    return replace(spec, volumes=(*(spec.volumes or ()), *added) or None)


def without_claims_of(pod_name: str, spec: PodSpec) -> PodSpec:
    def is_own(volume: Volume) -> bool:
        source = volume.persistent_volume_claim
        return source is not None and source.claim_name.endswith(f"-{pod_name}")

    return replace(spec, volumes=tuple(v for v in spec.volumes or () if not is_own(v)) or None)


def has_own_claims(pod_name: str, spec: PodSpec) -> bool:
    return any(name.endswith(f"-{pod_name}") for name in spec.claim_names)


def ordinal_of(pod_name: str) -> str:
    """The number that ends the name of a StatefulSet's pod. Empty if there is none."""
    suffix = pod_name.rpartition("-")[2]
    return suffix if suffix.isascii() and suffix.isdecimal() and len(suffix) <= 10 else ""


def most_pods(*, has_claims: bool) -> int:
    """In one job. A pod with claims of its own is a role by itself, and roles are few."""
    return MAX_POD_SETS if has_claims else limits.MOST_PODS_AT_ONCE
