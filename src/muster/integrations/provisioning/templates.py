"""The pods that a request asks room for, as the autoscaler is to see them."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import msgspec

from muster.api.k8s.meta import Json
from muster.api.k8s.pod import PodSpec, Template
from muster.api.k8s.quantity import format_all
from muster.api.k8s.selectors import REQUIRED
from muster.api.podspec.inject import inject_placement, with_node_as_affinity
from muster.core.model.admission import Assignment
from muster.core.model.gang import Role
from muster.integrations.provisioning.check import Config

_AS_THEY_ARE = {
    *("nodeName", "nodeSelector", "tolerations", "hostNetwork", "resourceClaims"),
    *("priorityClassName", "priority"),
}


class Pods(NamedTuple):
    """Those of one role, with the quota that is reserved for them."""

    role: Role
    assignment: Assignment
    written: Template
    real: PodSpec  # as the API server makes it, with its plugins and webhooks


class Group(NamedTuple):
    """The pods that share one PodTemplate."""

    roles: tuple[str, ...]
    pods: int
    template: Json


def _managed(roles: Sequence[Pods], config: Config) -> list[Pods]:
    def is_managed(role: Role) -> bool:
        """What it is charged names the devices that it claims."""
        used = role.requests + role.charge_for(1)
        return not config.managed_resources or any(used[name] for name in config.managed_resources)

    return [each for each in roles if each.assignment.count and is_managed(each.role)]


def groups(roles: Sequence[Pods], config: Config, future_claims: Container[str]) -> list[Group]:
    """Roles that have different flavors are never merged, since their nodes differ."""
    found: dict[object, Group] = {}
    for each in _managed(roles, config):
        spec = _what_decides_its_node(each, future_claims)
        key: object = each.role.name
        if config.pod_set_merge_policy:
            whole = config.pod_set_merge_policy == "IdenticalPodTemplates"
            key = msgspec.json.encode([spec, whole and each.written.as_pod()], order="sorted")
        roles_so_far, pods, template = found.get(key) or Group((), 0, _template(each, spec))
        found[key] = Group((*roles_so_far, each.role.name), pods + each.assignment.count, template)
    return list(found.values())


def _template(pods: Pods, spec: Json) -> Json:
    """Annotations such as AppArmor's name a container, and are refused if there is none such."""
    first, *_ = pods.written.whole_spec().get("containers") or [{}]
    written = pods.written.metadata.annotations
    annotations = {key: text for key, text in written.items() if not key.startswith("container.")}
    container = spec["containers"][0] | {"name": "main", "image": first.get("image") or "unknown"}
    return {
        "metadata": {"labels": dict(pods.role.labels), "annotations": annotations},
        "spec": spec | {"containers": [container]},
    }


def _what_decides_its_node(pods: Pods, future_claims: Container[str]) -> Json:
    """One container stands for all, with the requests that the real pod is charged for.

    So the template is valid whatever the kind of job, and holds none of its commands or variables.
    """
    real, requests = pods.real, format_all(pods.role.requests)
    whole: Json = msgspec.to_builtins(real)
    ports = (port for each in real.init_containers + real.containers for port in each.ports or ())
    # Kubernetes wants a limit for every resource that cannot be overcommitted.
    limits = {name: n for name, n in requests.items() if "/" in name or "hugepages-" in name}
    container = {
        "resources": {"requests": requests, "limits": limits},
        "ports": msgspec.to_builtins([port for port in ports if port.host_port]),
    }
    volumes = [
        msgspec.to_builtins(each)
        for each in real.volumes or ()
        if each.ephemeral
        or ((claim := each.persistent_volume_claim) and claim.claim_name not in future_claims)
    ]
    spec = {name: value for name, value in whole.items() if name in _AS_THEY_ARE} | {
        "containers": [container],
        "volumes": [each | {"name": f"volume-{n}"} for n, each in enumerate(volumes)],
        "affinity": {
            kind: {REQUIRED: terms[REQUIRED]}
            for kind, terms in whole.get("affinity", {}).items()
            if terms.get(REQUIRED)
        },
        "topologySpreadConstraints": [
            msgspec.to_builtins(each) | {"maxSkew": each.max_skew}
            for each in real.topology_spread_constraints
            if each.is_required
        ],
    }
    return inject_placement(with_node_as_affinity(spec), pods.assignment.unpinned())
