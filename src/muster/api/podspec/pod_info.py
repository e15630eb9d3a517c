"""Reading an existing pod as a `PodInfo`: what it uses of its node and of its namespace's quota."""

from muster import keys
from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.api.podspec import constraints as pod_constraints
from muster.api.podspec.requests import requests_of_pod
from muster.api.podspec.resize import spec_in_effect
from muster.core.model.constraints import Constraints
from muster.core.model.gang import PodPriority
from muster.core.model.resources import Resources
from muster.core.placement.pod_info import PodInfo

_OWNERS_OF_NODE_PODS = ("DaemonSet", "Node")  # a static pod is owned by its node


def role_of(pod: Pod) -> str:
    if pod.membership:
        return pod.membership.role
    return pod.metadata.labels.get(kueue.POD_SET, kueue.MAIN)


def read_pod_info(pod: Pod) -> PodInfo:
    meta, spec, resources = pod.metadata, pod.spec, requests_of_pod(spec_in_effect(pod))
    own = Constraints(ports=pod_constraints.host_ports(spec), claims=frozenset(spec.claim_names))
    return PodInfo(
        meta.namespace,
        Resources({name: amount for name, amount in resources.requests.items() if amount}),
        spec.node_name,
        meta.labels,
        pod_constraints.with_required_affinity(own, spec, meta.namespace, meta.labels),
        pod_constraints.quota_usage_of(spec, resources),
        pod.job_uid or "",
        role_of(pod),
        priority=PodPriority(spec.priority or 0),
        foreign=not (pod.membership or keys.JOB_UID in meta.labels or kueue.POD_SET in meta.labels),
        of_node=meta.controller is not None and meta.controller.kind in _OWNERS_OF_NODE_PODS,
        terminating=meta.deleting,
    )
