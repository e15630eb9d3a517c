"""Jobs of each kind, and a tenant's namespace, queues and nodes, all under the tenant's name."""

from collections.abc import Callable
from typing import NamedTuple

from muster.kube.resource import Json

KUEUE = "kueue.x-k8s.io/v1beta2"
URGENT = "urgent"
# A pod's annotations, which tell its kubelet what to report:
JOB, RUNS_FOR, EXIT_CODE = "churn/job", "churn/runs-for", "churn/exit-code"


class JobSpec(NamedTuple):
    tenant: str
    name: str
    pods: int
    seconds: float
    exit_code: int = 0
    urgent: bool = False


def manifest(api_version: str, kind: str, name: str, namespace: str = "", **parts: object) -> Json:
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **parts}


def priority_class() -> Json:
    return manifest(KUEUE, "WorkloadPriorityClass", URGENT, value=10)


def tenant_objects(name: str, cpus: int) -> list[Json]:
    """A tenant's namespace and queues, in the order in which to create them."""
    flavor = {"name": name, "resources": [{"name": "cpu", "nominalQuota": cpus}]}
    queue = {
        "cohortName": name,
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": ["cpu"], "flavors": [flavor]}],
    }
    limits = {"capability": {"cpu": cpus}}
    volcano_queue = manifest("scheduling.volcano.sh/v1beta1", "Queue", name, spec=limits)
    volcano_queue["metadata"]["annotations"] = {"muster/namespaces": name}
    return [
        manifest("v1", "Namespace", name),
        manifest(KUEUE, "ResourceFlavor", name, spec={"nodeLabels": {"tenant": name}}),
        manifest(KUEUE, "ClusterQueue", name, spec=queue),
        manifest(KUEUE, "LocalQueue", name, name, spec={"clusterQueue": name}),
        volcano_queue,
    ]


def node(tenant: str, name: str, cpus: int) -> Json:
    room = {"cpu": cpus, "memory": "64Gi", "pods": 110}
    ready = [{"type": "Ready", "status": "True"}]
    body = manifest(
        "v1", "Node", name, status={"capacity": room, "allocatable": room, "conditions": ready}
    )
    body["metadata"]["labels"] = {"kubernetes.io/hostname": name, "tenant": tenant}
    return body


def batch_job(job_spec: JobSpec) -> Json:
    """It is left to the webhook to suspend it."""
    spec = {"parallelism": job_spec.pods, "completions": job_spec.pods, "backoffLimit": 0}
    return _queued(job_spec, "batch/v1", "Job", spec | {"template": _template(job_spec, "main")})


def volcano_job(job_spec: JobSpec) -> Json:
    task = {"name": "worker", "replicas": job_spec.pods, "template": _template(job_spec, "main")}
    spec = {"queue": job_spec.tenant, "plugins": {"env": [], "svc": []}, "tasks": [task]}
    return manifest("batch.volcano.sh/v1alpha1", "Job", job_spec.name, job_spec.tenant, spec=spec)


def pytorch_job(job_spec: JobSpec) -> Json:
    roles = {
        role: {
            "replicas": count,
            "restartPolicy": "Never",
            "template": _template(job_spec, "pytorch"),
        }
        for role, count in (("Master", 1), ("Worker", job_spec.pods - 1))
        if count
    }
    return _queued(job_spec, "kubeflow.org/v1", "PyTorchJob", {"pytorchReplicaSpecs": roles})


KINDS: dict[str, Callable[[JobSpec], Json]] = {
    "Job": batch_job,
    "Volcano job": volcano_job,
    "PyTorchJob": pytorch_job,
}


def _queued(job_spec: JobSpec, api_version: str, kind: str, spec: Json) -> Json:
    body = manifest(api_version, kind, job_spec.name, job_spec.tenant, spec=spec)
    labels = body["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": job_spec.tenant}
    if job_spec.urgent:
        labels["kueue.x-k8s.io/priority-class"] = URGENT
    return body


def _template(job_spec: JobSpec, container: str) -> Json:
    """No two jobs have the same template, so that every cache keyed by template fills up."""
    main = {
        "name": container,
        "image": "registry.example/research/train:2.4.1",
        "command": ["python", "train.py", "--config=configs/base.yaml", f"--run={job_spec.name}"],
        "env": [{"name": "OUTPUT", "value": f"/data/{job_spec.tenant}/{job_spec.name}"}],
        "resources": {"requests": {"cpu": "1"}},
    }
    script = {
        JOB: job_spec.name,
        RUNS_FOR: str(job_spec.seconds),
        EXIT_CODE: str(job_spec.exit_code),
    }
    spec = {"restartPolicy": "Never", "nodeSelector": {"tenant": job_spec.tenant}}
    return {"metadata": {"annotations": script}, "spec": spec | {"containers": [main]}}
