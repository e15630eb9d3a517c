"""The topology requests that are for a whole job: `muster/within`, and Volcano's."""

from msgspec.structs import replace

from muster import keys
from muster.api.errors import BadField
from muster.api.kueue.topology import LONGEST_LABEL_NAME
from muster.api.kueue.topology_request import SliceConstraint, TopologyRequest
from muster.api.kueue.workload import PodSet
from muster.api.network_topology import HYPER_NODES, LOWEST_TIER, NetworkTopology
from muster.core.model.level_words import ANY_TOPOLOGY
from muster.integrations.interface import GenericJob, Partitions

_WHOLE_JOB = "(job)"  # the group of all its pod sets


def with_job_topology(job: GenericJob, pod_sets: tuple[PodSet, ...]) -> tuple[PodSet, ...]:
    """Raises `BadField`."""
    within, network = _within(job), job.network_topology(pod_sets)
    partitions = job.partitions()
    if not (within or network or partitions):
        return pod_sets
    ways = {
        f"the annotation {keys.WITHIN} or {keys.PREFER_WITHIN}": within,
        "Volcano's network topology": network or partitions,
        "Kueue's annotations": any(
            each.topology_request and each.topology_request.read() for each in pod_sets
        ),
    }
    if len(used := [way for way, is_used in ways.items() if is_used]) > 1:
        raise BadField(f"it asks for a topology by {' and by '.join(used)}; keep one")
    return tuple(
        _asking(each, within or _volcanos(network, partitions.get(each.name))) for each in pod_sets
    )


def _within(job: GenericJob) -> TopologyRequest | None:
    required, preferred = (_word(job, key) for key in (keys.WITHIN, keys.PREFER_WITHIN))
    if required and preferred:
        raise BadField(f"it has both {keys.WITHIN} and {keys.PREFER_WITHIN}; remove one")
    if not (required or preferred):
        return None
    return TopologyRequest(
        required, preferred, pod_set_group_name=_WHOLE_JOB, topology=ANY_TOPOLOGY
    )


def _word(job: GenericJob, key: str) -> str:
    if (word := job.metadata.annotations.get(key)) is None:
        return ""
    if not 0 < len(word.strip()) <= LONGEST_LABEL_NAME:
        raise BadField(f"the annotation {key} is {word[:40]!r}; name a level, such as rack")
    return word.strip()


def _volcanos(whole: NetworkTopology | None, parts: Partitions | None) -> TopologyRequest | None:
    if not (whole or parts):
        return None
    request = TopologyRequest(topology=HYPER_NODES)
    if whole:
        level = whole.required_level()
        request.required, request.preferred = level, "" if level else LOWEST_TIER
        request.pod_set_group_name = _WHOLE_JOB
    if parts:
        level = parts.network_topology.required_level()
        each = SliceConstraint(level or LOWEST_TIER, parts.size, preferred=not level)
        request.podset_slice_required_topology_constraints = (each,)
    return request


def _asking(pod_set: PodSet, request: TopologyRequest | None) -> PodSet:
    """It keeps the labels by which its pods are numbered."""
    if not (request and (own := pod_set.topology_request)):
        return replace(pod_set, topology_request=request or pod_set.topology_request)
    numbered = replace(
        request,
        pod_index_label=own.pod_index_label,
        sub_group_index_label=own.sub_group_index_label,
        sub_group_count=own.sub_group_count,
    )
    return replace(pod_set, topology_request=numbered)
