"""What a pod will really request, once the API server has filled in its defaults.

The order matters, and is the server's: a container's limits stand in for its missing requests, then
pod-level requests are derived, and only then does a LimitRange fill what is still missing.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from muster.api.errors import BadField
from muster.api.k8s.defaults import Limit, LimitRange
from muster.api.k8s.pod import Container, PodSpec, ResourceRequirements
from muster.api.k8s.quantity import parse_all, parse_valid
from muster.core.model.resources import ONE, Resources, describe, format_quantity


class EffectiveRequests(NamedTuple):
    requests: Resources
    limits: Resources


_NONE = EffectiveRequests(Resources(), Resources())


def effective_requests(
    spec: PodSpec, limit_ranges: Sequence[LimitRange] = (), overhead: Resources | None = None
) -> EffectiveRequests:
    """The requests of a pod made from this spec.

    Raises `BadField` if it would be refused for them.
    """
    containers = spec.init_containers + spec.containers
    stated = [_container_requests(container) for container in containers]
    pod_level = _pod_level(spec.resources, _peak(spec, [own.requests for own in stated]))
    defaults = _defaults(limit_ranges)
    filled = [
        EffectiveRequests(
            Resources(defaults.requests | own.requests), Resources(defaults.limits | own.limits)
        )
        for own in stated
    ]
    summed = _summed(spec, filled)
    whole = _with_pod_level(summed, pod_level)
    named = [(f"container {c.name}", own) for c, own in zip(containers, filled, strict=True)]
    for problem in itertools.chain(
        _outside_ranges(named, whole, limit_ranges),
        _above_default_limits(containers, stated, defaults.limits),
        _inconsistencies(named, summed, pod_level, len(spec.init_containers)),
    ):
        raise BadField(problem)
    if overhead is None:
        overhead = parse_all(spec.overhead, "overhead")
    return _with_overhead(whole, overhead)


def requests_of_pod(spec: PodSpec) -> EffectiveRequests:
    """The requests of an existing pod, which the API server has validated and defaulted."""
    own = [_stored(each.resources) for each in spec.init_containers + spec.containers]
    stated = [EffectiveRequests(Resources(limits | requests), limits) for requests, limits in own]
    pod_level = _stored(spec.resources) if spec.resources else _NONE
    whole = _with_pod_level(_summed(spec, stated), pod_level)
    return _with_overhead(whole, parse_valid(spec.overhead))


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


def unstated(spec: PodSpec, limit_ranges: Sequence[LimitRange]) -> frozenset[str]:
    """The requests and limits that the pod leaves unset. A ResourceQuota on one refuses the pod."""
    if spec.resources and (spec.resources.requests or spec.resources.limits):
        return frozenset()
    defaults, missing = _defaults(limit_ranges), set[str]()
    for own in map(_container_requests, spec.init_containers + spec.containers):
        for name in ("cpu", "memory"):
            if name not in own.requests and name not in defaults.requests:
                missing |= {name, f"requests.{name}"}
            if name not in own.limits and name not in defaults.limits:
                missing.add(f"limits.{name}")
    return frozenset(missing)


def _stated(resources: ResourceRequirements, field: str) -> EffectiveRequests:
    return EffectiveRequests(
        parse_all(resources.requests, f"{field}.requests"),
        parse_all(resources.limits, f"{field}.limits"),
    )


def _container_requests(container: Container) -> EffectiveRequests:
    requests, limits = _stated(container.resources, f"container {container.name}: resources")
    return EffectiveRequests(Resources(limits | requests), limits)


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


def _pod_level(
    resources: ResourceRequirements | None, of_containers: Resources
) -> EffectiveRequests:
    if resources is None:
        return _NONE
    requests, limits = _stated(resources, "the pod's resources")
    if limits:
        inherited = {
            name: of_containers[name] for name in ("cpu", "memory") if name in of_containers
        }
        requests = Resources(limits | inherited | requests)
    return EffectiveRequests(requests, limits)


def _defaults(limit_ranges: Iterable[LimitRange]) -> EffectiveRequests:
    """With several LimitRanges the API server applies any one, so this assumes the largest."""
    requests = limits = Resources()
    for limit_range in limit_ranges:
        own_requests, own_limits = Resources(), Resources()
        for limit in limit_range.spec.limits or ():
            if limit.type == "Container":
                own_requests.update(parse_all(limit.default_request, "defaultRequest"))
                own_limits.update(parse_all(limit.default, "default"))
        requests, limits = requests.at_least(own_requests), limits.at_least(own_limits)
    return EffectiveRequests(requests, limits)


def _outside_ranges(
    containers: list[tuple[str, EffectiveRequests]],
    whole: EffectiveRequests,
    limit_ranges: Sequence[LimitRange],
) -> Iterator[str]:
    for limit_range in limit_ranges:
        for limit in limit_range.spec.limits or ():
            subjects = {"Container": containers, "Pod": [("the pod", whole)]}.get(limit.type, [])
            for subject, effective in subjects:
                for violation in _violations(effective, limit):
                    yield (
                        f"{subject} breaks LimitRange {limit_range.metadata.name}: {violation};"
                        " change its resources"
                    )


def _above_default_limits(
    containers: Sequence[Container], stated: Sequence[EffectiveRequests], default_limits: Resources
) -> Iterator[str]:
    """The user wrote no such limit, and so has to be told where it comes from."""
    for container, own in zip(containers, stated, strict=True):
        for name, limit in default_limits.items():
            if name not in own.limits and own.requests[name] > limit:
                asked, most = describe(name, own.requests[name]), format_quantity(name, limit)
                yield (
                    f"container {container.name} requests {asked}, and the namespace's LimitRange"
                    f" gives it a limit of {most};"
                    " request no more than that, or state a higher limit"
                )


def _inconsistencies(
    containers: list[tuple[str, EffectiveRequests]],
    summed: EffectiveRequests,
    pod_level: EffectiveRequests,
    inits: int,
) -> Iterator[str]:
    orderings = [
        *(
            (f"the requests of {name}", own.requests, "its limits", own.limits)
            for name, own in containers
        ),
        *(
            (f"the limits of {name}", own.limits, "the pod's", pod_level.limits)
            for name, own in containers[inits:]
        ),
        ("its containers' requests", summed.requests, "the pod's", pod_level.requests),
        ("the pod's requests", pod_level.requests, "its limits", pod_level.limits),
    ]
    for lesser, lower, greater, upper in orderings:
        for name, most in upper.items():
            if lower[name] > most:
                yield (
                    f"{lesser} ({describe(name, lower[name])}) are above {greater}"
                    f" ({format_quantity(name, most)}); change one of the two"
                )


def _violations(effective: EffectiveRequests, limit: Limit) -> Iterator[str]:
    requests, limits = effective
    for name, least in parse_all(limit.min, "min").items():
        if name not in requests or min(requests[name], limits.get(name, least)) < least:
            yield f"{name} must be at least {format_quantity(name, least)}"
    for name, most in parse_all(limit.max, "max").items():
        if name not in limits or max(requests[name], limits[name]) > most:
            yield f"{name} must be limited to at most {format_quantity(name, most)}"
    for name, ratio in parse_all(limit.max_limit_request_ratio, "maxLimitRequestRatio").items():
        if not (requests[name] and limits[name]) or limits[name] * ONE > requests[name] * ratio:
            yield f"the {name} limit must be at most {ratio / ONE:g} times its request"
