"""What a pod needs of its node and of its namespace. A template and a real pod are read alike."""

from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from muster.api.k8s.defaults import Scheduling
from muster.api.k8s.pod import PodSpec
from muster.api.k8s.selectors import Affinity, PodAffinity, node_terms
from muster.api.podspec.requests import EffectiveRequests
from muster.core.model.constraints import (
    NODE_NAME,
    Constraints,
    HostPort,
    Labels,
    PodTerm,
    Selector,
)
from muster.core.model.gang import QuotaUsage
from muster.core.model.resources import ONE, Resources

MOST_CHOICES = 1024  # each volume multiplies them


def constraints_of(
    spec: PodSpec, runtime: Scheduling, homes: Iterable[tuple[Selector, ...] | None]
) -> Constraints:
    """All but those that concern other pods. `homes` are where each of its volumes can be had."""
    selector = (spec.node_selector or {}) | (runtime.node_selector or {})
    if spec.node_name:
        selector[NODE_NAME] = spec.node_name
    spread = any(c.when_unsatisfiable == "DoNotSchedule" for c in spec.topology_spread_constraints)
    choices = node_terms(selector, spec.affinity)
    for home in dict.fromkeys(filter(None, homes)):
        choices = tuple(
            islice((choice & term for choice in choices for term in home), MOST_CHOICES)
        )
    return Constraints(
        choices,
        tuple(each.read() for each in spec.tolerations + runtime.tolerations),
        host_ports(spec),
        opaque=spread or bool(spec.resource_claims),
    )


def with_pod_affinity(
    constraints: Constraints, spec: PodSpec, namespace: str, labels: Labels
) -> Constraints:
    def terms(affinity: PodAffinity | None) -> tuple[PodTerm, ...]:
        return tuple(term.read(namespace, labels) for term in affinity.required) if affinity else ()

    affinity = spec.affinity or Affinity()
    near, apart = terms(affinity.pod_affinity), terms(affinity.pod_anti_affinity)
    return (
        replace(constraints, affinity=near, anti_affinity=apart) if near or apart else constraints
    )


def has_cross_namespace_anti_affinity(spec: PodSpec, namespace: str) -> bool:
    """kube-scheduler holds every later pod to the anti-affinity of those that run."""
    apart = spec.affinity.pod_anti_affinity if spec.affinity else None
    return any(
        term.namespace_selector is not None or {*term.namespaces} - {namespace}
        for term in (apart.required if apart else ())
    )


def host_ports(spec: PodSpec) -> tuple[HostPort, ...]:
    sidecars = tuple(each for each in spec.init_containers if each.is_sidecar)
    return tuple(
        HostPort(number, port.protocol, "" if port.host_ip == "0.0.0.0" else port.host_ip)
        for container in spec.containers + sidecars
        for port in container.ports or ()
        if (number := port.host_port or (port.container_port if spec.host_network else 0))
    )


def quota_usage_of(
    spec: PodSpec,
    demand: EffectiveRequests,
    priority_class: str,
    unstated: frozenset[str] = frozenset(),
) -> QuotaUsage:
    amounts = {"pods": ONE, "count/pods": ONE}
    for name, amount in demand.requests.items():
        amounts |= dict.fromkeys([f"requests.{name}", *([] if "/" in name else [name])], amount)
    amounts |= {f"limits.{name}": n for name, n in demand.limits.items() if "/" not in name}
    best_effort = not any(part[name] for part in demand for name in ("cpu", "memory"))
    traits = {
        "BestEffort" if best_effort else "NotBestEffort": "",
        "NotTerminating" if spec.active_deadline_seconds is None else "Terminating": "",
    }
    if priority_class:
        traits["PriorityClass"] = priority_class
    affinity = spec.affinity or Affinity()
    terms = [
        t for a in (affinity.pod_affinity, affinity.pod_anti_affinity) if a for t in a.required
    ]
    if any(term.namespaces or term.namespace_selector for term in terms):
        traits["CrossNamespacePodAffinity"] = ""
    return QuotaUsage(Resources(amounts), frozenset(traits.items()), unstated)
