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
    PodTerm,
)
from muster.core.model.gang import QuotaUsage
from muster.core.model.resources import ONE, Resources


def constraints_of(spec: PodSpec) -> Constraints:
    """A pod's constraints, except pod affinity and those of its volumes."""
    selector = dict(spec.node_selector or {})
    if spec.node_name:
        selector[NODE_NAME] = spec.node_name
    spread = any(c.when_unsatisfiable == "DoNotSchedule" for c in spec.topology_spread_constraints)
    return Constraints(
        node_terms(selector, spec.affinity),
        tuple(each.read() for each in spec.tolerations),
        host_ports(spec),
        opaque=spread or bool(spec.resource_claims),
    )


def with_pod_affinity(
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
    terms = [term for each in both for term in each.required]
    if any(term.namespaces or term.namespace_selector for term in terms):
        scopes["CrossNamespacePodAffinity"] = ""
    return QuotaUsage(Resources(amounts), frozenset(scopes.items()))
