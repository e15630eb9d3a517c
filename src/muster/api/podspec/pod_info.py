"""Reading an existing pod as a `PodInfo`: what it uses of its node and of its namespace's quota."""

from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.api.podspec import constraints as pod_constraints
from muster.api.podspec.requests import requests_of_pod
from muster.core.model.constraints import Constraints
from muster.core.model.resources import Resources
from muster.core.placement.nodes import PodInfo


def role_of(pod: Pod) -> str:
    return pod.metadata.labels.get(kueue.POD_SET, kueue.MAIN)


def read_pod_info(pod: Pod) -> PodInfo:
    meta, spec, resources = pod.metadata, pod.spec, requests_of_pod(pod.spec)
    own = Constraints(ports=pod_constraints.host_ports(spec))
    return PodInfo(
        meta.namespace,
        Resources({name: amount for name, amount in resources.requests.items() if amount}),
        spec.node_name,
        meta.labels,
        pod_constraints.with_pod_affinity(own, spec, meta.namespace, meta.labels),
        pod_constraints.quota_usage_of(spec, resources, spec.priority_class_name),
        pod.job_uid or "",
        role_of(pod),
    )
