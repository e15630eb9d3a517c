"""Kubeflow's jobs, as short as a test needs them, and waiting for their states."""

import json

from muster.api.schema.ignored_fields import noting_reader
from muster.integrations.registry import JOB_KINDS
from tests.support import manifests
from tests.support.kubectl import dig

# The field that holds the roles, and the main container.
KINDS = {
    "PyTorchJob": ("pytorchReplicaSpecs", "pytorch"),
    "TFJob": ("tfReplicaSpecs", "tensorflow"),
    "XGBoostJob": ("xgbReplicaSpecs", "xgboost"),
    "JAXJob": ("jaxReplicaSpecs", "jax"),
    "PaddleJob": ("paddleReplicaSpecs", "paddle"),
    "MPIJob": ("mpiReplicaSpecs", "mpi"),
}


def training_job(
    kind, name="train", roles=None, *, policy=None, template=None, run=None, labels=None, **spec
):
    """`roles` gives replicas by role. It is in the default queue, unless `labels` names one."""
    field, container = KINDS[kind]
    pod = (template or manifests.template())["spec"]
    pod = pod | {"containers": [pod["containers"][0] | {"name": container}]}
    restart = {"restartPolicy": policy} if policy else {}
    specs = {
        role: {"replicas": replicas, "template": {"spec": pod}, **restart}
        for role, replicas in (roles or {"Master": 1, "Worker": 2}).items()
    }
    version = "kubeflow.org/v2beta1" if kind == "MPIJob" else "kubeflow.org/v1"
    spec = {field: specs, "runPolicy": run or {}, **spec}
    return manifests.manifest(version, kind, name, labels=labels, spec=spec)


def v1_mpi_job(name="train", roles=None, **options):
    job = training_job("MPIJob", name, roles or {"Launcher": 1, "Worker": 2}, **options)
    return job | {"apiVersion": "kubeflow.org/v1"}


def pytorch_job(*arguments, **options):
    return training_job("PyTorchJob", *arguments, **options)


def state_of(job):
    last = dig(job, "status.conditions.-1")
    return last["type"] if last and last["status"] == "True" else None


async def reaches(kubectl, state, name="train", kind="PyTorchJob", attempt=None):
    """The job's status, once it is in this state, at this attempt or a later one."""

    def arrived(job):
        return state_of(job) == state and (dig(job, "status.muster.attempt") or 0) >= (attempt or 0)

    return (await kubectl.until(kind, name, arrived))["status"]


def costs(status):
    """Retries, and disruptions."""
    return status["muster"].get("retries", 0), status["muster"].get("disruptions", 0)


def variables(pod):
    return {each["name"]: each.get("value", "") for each in pod["spec"]["containers"][0]["env"]}


def read(manifest):
    """As the controller does."""
    (kind,) = (each for each in JOB_KINDS if manifest["kind"] == each.KIND)
    metadata = manifest["metadata"] | {"namespace": "lab", "uid": "1234"}
    return noting_reader(kind)(json.dumps(manifest | {"metadata": metadata}).encode())
