"""The runtimes that every installation starts with, under the names that the SDK's users expect."""

from muster.api.k8s.meta import Json
from muster.integrations.trainer import names
from muster.integrations.trainer.runtime import ClusterTrainingRuntime

_KUBEFLOW_IMAGE = "ghcr.io/kubeflow/trainer/{}-runtime:v2.3.0"
# Kubeflow's MPI images have this user, whose sshd listens on this port.
_MPI_HOME, _MPI_USER, _SSH_PORT = "/home/mpiuser", 1000, 2222


def runtimes() -> list[Json]:
    return [
        _of_equal_nodes("torch", "pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime"),
        _of_equal_nodes("jax", "nvcr.io/nvidia/jax:25.10-py3"),
        _of_equal_nodes("xgboost", _KUBEFLOW_IMAGE.format("xgboost")),
        _on_mpi("deepspeed"),
        _on_mpi("mlx"),
    ]


def _of_equal_nodes(framework: str, image: str) -> Json:
    nodes = _job(names.NODE, {"image": image}, {names.STEP: names.TRAINER})
    return _runtime(framework, {framework: {}}, {"replicatedJobs": [nodes]})


def _on_mpi(framework: str) -> Json:
    """The launcher is the first node, and starts once the others take connections."""
    container = {
        "image": _KUBEFLOW_IMAGE.format(framework),
        "securityContext": {"runAsUser": _MPI_USER},
    }
    sshd = {
        "command": ["/usr/sbin/sshd", "-De", "-f", f"{_MPI_HOME}/.sshd_config"],
        "readinessProbe": {"tcpSocket": {"port": _SSH_PORT}, "periodSeconds": 2},
    }
    pod = {"securityContext": {"fsGroup": _MPI_USER}}
    launcher = _job(names.LAUNCHER, container, {names.STEP: names.TRAINER}, **pod)
    launcher["dependsOn"] = [{"name": names.NODE, "status": "Ready"}]
    job_set = {
        "replicatedJobs": [_job(names.NODE, container | sshd, {}, **pod), launcher],
        "successPolicy": {"operator": "All", "targetReplicatedJobs": [names.LAUNCHER]},
    }
    policy = {"sshAuthMountPath": f"{_MPI_HOME}/.ssh", "runLauncherAsNode": True}
    return _runtime(framework, {"mpi": policy}, job_set)


def _job(name: str, container: Json, labels: dict[str, str], **pod: Json) -> Json:
    template = {"spec": {"containers": [{"name": names.NODE, **container}], **pod}}
    return {
        "name": name,
        "template": {"metadata": {"labels": labels}, "spec": {"template": template}},
    }


def _runtime(framework: str, policy: Json, job_set: Json) -> Json:
    return {
        "apiVersion": ClusterTrainingRuntime.API_VERSION,
        "kind": ClusterTrainingRuntime.KIND,
        "metadata": {"name": f"{framework}-distributed", "labels": {names.FRAMEWORK: framework}},
        "spec": {"mlPolicy": {"numNodes": 1, **policy}, "template": {"spec": job_set}},
    }
