"""What a pod needs of its node and of its namespace. A template and a real pod are read alike."""

from msgspec.structs import replace

from muster.api.k8s.pod import PodSpec
from muster.api.k8s.selectors import Affinity, PodAffinity, node_terms
from muster.api.podspec.requests import EffectiveRequests
from muster.core.model.constraints import (
    NODE_NAME,
    Constraints,
    HostPort,
    Labels,
    Operator,
    PodTerm,
    Requirement,
    Selector,
    Spread,
)
from muster.core.model.gang import QuotaUsage
from muster.core.model.resources import ONE, Resources

SPREAD_WEIGHT = 100  # a preferred spread counts as the strongest preferred anti-affinity


def constraints_of(spec: PodSpec) -> Constraints:
    """A pod's constraints, except pod affinity and those of its volumes."""
    selector = dict(spec.node_selector or {})
    if spec.node_name:
        selector[NODE_NAME] = spec.node_name
    return Constraints(
        node_terms(selector, spec.affinity),
        tuple(each.read() for each in spec.tolerations),
        host_ports(spec),
        opaque=bool(spec.resource_claims),
        preferred_nodes=_preferred_nodes(spec),
    )


def _preferred_nodes(spec: PodSpec) -> tuple[tuple[Selector, int], ...]:
    affinity = spec.affinity.node_affinity if spec.affinity else None
    terms = affinity.preferred if affinity else ()
    stated = [(term.preference.read(), term.weight) for term in terms if term.preference]
    # A node that is in none of a preferred spread's domains comes after those that are.
    keys = (each.topology_key for each in spec.topology_spread_constraints if not each.is_required)
    in_domain = [(Selector((Requirement(key, Operator.EXISTS),)), 1) for key in keys]
    return tuple(each for each in stated + in_domain if each[0].requirements)


def with_pod_affinity(
    constraints: Constraints, spec: PodSpec, namespace: str, labels: Labels
) -> Constraints:
    """Add all that a pod which is yet to be placed requires or prefers of other pods."""
    if not (spec.affinity or spec.topology_spread_constraints):
        return constraints
    affinity, spreads = spec.affinity or Affinity(), spec.topology_spread_constraints
    preferred = [
        (each.pod_affinity_term.read(namespace, labels), sign * each.weight)
        for sign, terms in ((1, affinity.pod_affinity), (-1, affinity.pod_anti_affinity))
        for each in (terms.preferred if terms else ())
    ]
    apart = [(s.term.read(namespace, labels), -SPREAD_WEIGHT) for s in spreads if not s.is_required]
    own_nodes = node_terms(spec.node_selector or {}, spec.affinity)
    spread = (
        Spread(
            each.term.read(namespace, labels),
            each.max_skew,
            each.min_domains,
            None if each.node_affinity_policy == "Ignore" else own_nodes,
            honors_taints=each.node_taints_policy == "Honor",
        )
        for each in spreads
        if each.is_required
    )
    return replace(
        with_required_affinity(constraints, spec, namespace, labels),
        spread=tuple(spread),
        preferred_pods=tuple(preferred + apart),
    )


def with_required_affinity(
    constraints: Constraints, spec: PodSpec, namespace: str, labels: Labels
) -> Constraints:
    def terms(affinity: PodAffinity | None) -> tuple[PodTerm, ...]:
        return tuple(term.read(namespace, labels) for term in affinity.required) if affinity else ()

    affinity = spec.affinity or Affinity()
    required, anti = terms(affinity.pod_affinity), terms(affinity.pod_anti_affinity)
    if not (required or anti):
        return constraints
    return replace(constraints, affinity=required, anti_affinity=anti)


def has_cross_namespace_anti_affinity(spec: PodSpec, namespace: str) -> bool:
    """Whether the pod could keep other namespaces' pods off a node.

    kube-scheduler applies the anti-affinity of a running pod to every pod that comes later.
    """
    anti = spec.affinity.pod_anti_affinity if spec.affinity else None
    return any(
        term.namespace_selector is not None or {*term.namespaces} - {namespace}
        for term in (anti.required if anti else ())
    )


def host_ports(spec: PodSpec) -> tuple[HostPort, ...]:
    sidecars = tuple(each for each in spec.init_containers if each.is_sidecar)
    return tuple(
        HostPort(number, port.protocol, "" if port.host_ip == "0.0.0.0" else port.host_ip)
        for container in spec.containers + sidecars
        for port in container.ports or ()
        if (number := port.host_port or (port.container_port if spec.host_network else 0))
    )


def quota_usage_of(spec: PodSpec, resources: EffectiveRequests) -> QuotaUsage:
    """What one pod counts for in a ResourceQuota, and the quota scopes that it matches."""
    amounts = {"pods": ONE, "count/pods": ONE}
    for name, amount in resources.requests.items():
        amounts |= dict.fromkeys([f"requests.{name}", *([] if "/" in name else [name])], amount)
    amounts |= {f"limits.{name}": n for name, n in resources.limits.items() if "/" not in name}
    best_effort = not any(part[name] for part in resources for name in ("cpu", "memory"))
    scopes = {
        "BestEffort" if best_effort else "NotBestEffort": "",
        "NotTerminating" if spec.active_deadline_seconds is None else "Terminating": "",
    }
    if spec.priority_class_name:
        scopes["PriorityClass"] = spec.priority_class_name
    affinity = spec.affinity or Affinity()
    both = filter(None, (affinity.pod_affinity, affinity.pod_anti_affinity))
    terms = [term for each in both for term in each.terms]
    if any(term.namespaces or term.namespace_selector for term in terms):
        scopes["CrossNamespacePodAffinity"] = ""
    return QuotaUsage(Resources(amounts), frozenset(scopes.items()))
