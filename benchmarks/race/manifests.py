"""The objects that every system is given."""

import contextlib

from benchmarks.race.testbed import NAMESPACE, Testbed
from muster.kube.errors import Conflict
from muster.kube.resource import Json, Resource

KUEUE = "kueue.x-k8s.io/v1beta2"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
JOBS = Resource("batch/v1", "jobs")
WORKLOADS = Resource(KUEUE, "workloads")
CLUSTER_QUEUES = Resource(KUEUE, "clusterqueues")
VOLCANO_JOBS = Resource("batch.volcano.sh/v1alpha1", "jobs")
FLAVOR = "any"
NODE_CPUS = 8


async def populate(testbed: Testbed, nodes: int, quotas: dict[str, int]) -> None:
    await testbed.create([_object("v1", "Namespace", NAMESPACE)])
    with contextlib.suppress(Conflict):  # with kube-controller-manager, if that is running
        await testbed.create([_object("v1", "ServiceAccount", "default", NAMESPACE)])
    await testbed.create(map(node, range(nodes)))
    if quotas:
        await testbed.create([_object(KUEUE, "ResourceFlavor", FLAVOR)])
    await testbed.create(cluster_queue(name, cpus) for name, cpus in quotas.items())
    await testbed.create(
        _object(KUEUE, "LocalQueue", name, NAMESPACE, spec={"clusterQueue": name})
        for name in quotas
    )


def node_name(number: int) -> str:
    return f"node-{number}"


def node(number: int) -> Json:
    room = {"cpu": str(NODE_CPUS), "memory": "64Gi", "pods": "110"}
    ready = [{"type": "Ready", "status": "True"}]
    status = {"capacity": room, "allocatable": room, "conditions": ready}
    body = _object("v1", "Node", node_name(number), status=status)
    body["metadata"]["labels"] = {"kubernetes.io/hostname": node_name(number)}
    return body


def cluster_queue(name: str, cpus: int) -> Json:
    flavor = {"name": FLAVOR, "resources": [{"name": "cpu", "nominalQuota": str(cpus)}]}
    group = {"coveredResources": ["cpu"], "flavors": [flavor]}
    spec = {"namespaceSelector": {}, "resourceGroups": [group]}
    return _object(KUEUE, "ClusterQueue", name, spec=spec)


def job(name: str, queue: str) -> Json:
    """One pod of one CPU. No two have the same template, which a cache could profit by."""
    spec = {"suspend": True, "template": _template(name)}
    body = _object(JOBS.api_version, "Job", name, NAMESPACE, spec=spec)
    body["metadata"]["labels"] = {QUEUE_LABEL: queue}
    return body


def volcano_job(name: str, pods: int) -> Json:
    """With the defaults that Volcano's webhook would fill in."""
    task = {"name": "worker", "replicas": pods, "minAvailable": pods, "template": _template(name)}
    spec = {"schedulerName": "volcano", "queue": "default", "minAvailable": pods, "maxRetry": 3}
    spec["tasks"] = [task]
    return _object(VOLCANO_JOBS.api_version, "Job", name, NAMESPACE, spec=spec)


def _template(name: str) -> Json:
    resources = {"requests": {"cpu": "1"}}
    container = {"name": "main", "image": "none", "args": [name], "resources": resources}
    return {"spec": {"restartPolicy": "Never", "containers": [container]}}


def _object(api_version: str, kind: str, name: str, namespace: str = "", **parts: object) -> Json:
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **parts}
