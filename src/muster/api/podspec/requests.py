"""What a pod requests as a whole, from the requests and limits of its containers."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from muster.api.errors import BadField
from muster.api.k8s.memo import per_text
from muster.api.k8s.pod import PodSpec, ResourceRequirements, Template
from muster.api.k8s.quantity import parse_all, parse_valid
from muster.core.model.resources import Resources, describe, format_quantity


class EffectiveRequests(NamedTuple):
    requests: Resources
    limits: Resources


_NONE = EffectiveRequests(Resources(), Resources())


def check_requests(spec: PodSpec) -> None:
    """Raises `BadField` for a template's mistakes that can be found without an API server."""
    containers = spec.init_containers + spec.containers
    stated = {f"container {each.name}": each.resources for each in containers}
    for subject, resources in (stated | {"the pod": spec.resources}).items():
        if resources is None:
            continue
        requests = parse_all(resources.requests, f"{subject}: resources.requests")
        for name, most in parse_all(resources.limits, f"{subject}: resources.limits").items():
            if requests[name] > most:
                raise BadField(
                    f"the requests of {subject} ({describe(name, requests[name])}) are above its"
                    f" limits ({format_quantity(name, most)}); change one of the two"
                )
    parse_all(spec.overhead, "overhead")


def requests_of_pod(spec: PodSpec) -> EffectiveRequests:
    """The requests of an existing pod, which the API server has validated and defaulted."""
    own = [_stored(each.resources) for each in spec.init_containers + spec.containers]
    stated = [EffectiveRequests(Resources(limits | requests), limits) for requests, limits in own]
    pod_level = _stored(spec.resources) if spec.resources else _NONE
    whole = _with_pod_level(_summed(spec, stated), pod_level)
    return _with_overhead(whole, parse_valid(spec.overhead))


def requests_of_template(template: Template) -> Resources:
    """As they are written. Raises `BadField`."""
    spec = template.pod_spec()
    # The jobs of a sweep differ in their commands, and share this part.
    sized = PodSpec(
        containers=spec.containers,
        init_containers=spec.init_containers,
        resources=spec.resources,
        overhead=spec.overhead,
    )
    return _checked_requests(msgspec.json.encode(sized))


@per_text
def _checked_requests(text: bytes) -> Resources:
    spec = msgspec.json.decode(text, type=PodSpec)
    check_requests(spec)
    return requests_of_pod(spec).requests


def _stored(resources: ResourceRequirements) -> EffectiveRequests:
    """The API server stores numbers of any length. One that is too long must not hide the rest."""
    return EffectiveRequests(parse_valid(resources.requests), parse_valid(resources.limits))


def _summed(spec: PodSpec, each: Sequence[EffectiveRequests]) -> EffectiveRequests:
    return EffectiveRequests(
        _peak(spec, [one.requests for one in each]), _peak(spec, [one.limits for one in each])
    )


def _with_pod_level(summed: EffectiveRequests, pod_level: EffectiveRequests) -> EffectiveRequests:
    return EffectiveRequests(
        Resources(summed.requests | pod_level.requests), Resources(summed.limits | pod_level.limits)
    )


def _with_overhead(effective: EffectiveRequests, overhead: Resources) -> EffectiveRequests:
    limited = {name: amount for name, amount in overhead.items() if effective.limits[name]}
    return EffectiveRequests(effective.requests + overhead, effective.limits + limited)


def _peak(spec: PodSpec, each: Sequence[Resources]) -> Resources:
    """The most that the containers need at once. Sidecars run beside all that start after them."""
    # Updated in place, because a pod that muster did not create can have any number of containers.
    running, peak = Resources(), Resources()
    for init, amounts in itertools.zip_longest(spec.init_containers, each):
        for name, amount in amounts.items():
            peak[name] = max(peak[name], running[name] + amount)
            if init is None or init.is_sidecar:
                running[name] += amount
    return peak
