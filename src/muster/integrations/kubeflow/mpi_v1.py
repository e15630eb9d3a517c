"""The pods of a `v1` MPIJob, whose launcher reaches its workers through `/etc/mpi/kubexec.sh`.

The training operator's script calls `kubectl exec`, and so needs a controller that may hand out the
right to enter pods. Muster's calls an agent in the worker, with a key that only this job's pods
have. So neither the launcher nor the controller needs any right in Kubernetes.
"""

import shlex
from functools import cache
from importlib.resources import files

from muster.api.errors import BadField
from muster.api.k8s.meta import Json, Meta
from muster.api.k8s.pod import Template
from muster.api.podspec.builder import PodSpecBuilder, variables
from muster.integrations.kubeflow import pods
from muster.integrations.kubeflow.spec import Role
from muster.integrations.managed.mpi import FOLDER, HOSTFILE

KUBEXEC = f"{FOLDER}/kubexec.sh"  # Horovod recognises a v1 MPIJob by this path
SUBDOMAIN, SECRET, KEY = "workers", "kubexec", "key"
NO_KUBECTL = (
    "its launcher mentions kubectl or /opt/kube, and muster gives it neither those nor a right to"
    f" enter pods; call `{KUBEXEC} WORKER COMMAND`, and use the workers' names as host names"
)
_KEY_FOLDER = "/etc/muster-kubexec"
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_POD_FIELDS = {"MUSTER_POD_NAME": "metadata.name", "MUSTER_POD_IP": "status.podIP"}


def entered_container(template: Template, named: str) -> str:
    """The worker's container that `kubectl exec` would choose."""
    default = template.metadata.annotations.get(_DEFAULT_CONTAINER)
    return named or default or pods.first_container(template)


def has_gpus(launcher: Template) -> bool:
    """Such a launcher is one of the hosts too."""
    containers = launcher.pod_spec().containers
    return any("gpu" in name for each in containers for name in each.resources.limits or ())


def uses_kubectl(launcher: Template) -> bool:
    return any(word in bytes(launcher.spec) for word in (b"kubectl", b"/opt/kube"))


def scripts(job: Meta, container: str) -> dict[str, str]:
    """For the job's ConfigMap."""
    settings = {"key": f"{_KEY_FOLDER}/{KEY}", "domain": _domain(job), "container": container}
    header = " ".join(f"{name}={shlex.quote(value)}" for name, value in settings.items())
    script = f"#!/bin/sh\n{header}\n{_source('kubexec.sh')}"
    return {"kubexec.sh": script, "agent.py": _source("agent.py")}


def edit_pod(job: Meta, role: Role, builder: PodSpecBuilder) -> None:
    """Workers get the scripts too, since Open MPI has some of them start the others."""
    builder.spec["subdomain"] = f"{job.name}-{SUBDOMAIN}"
    pods.add_search_domain(builder, _domain(job))
    config = {"name": f"{job.name}-config", "defaultMode": 0o555}
    secret = {"secretName": f"{job.name}-{SECRET}", "defaultMode": 0o444}
    pods.mount(builder, role, {"name": "mpi-job-config", "configMap": config}, FOLDER)
    pods.mount(builder, role, {"name": "mpi-job-key", "secret": secret}, _KEY_FOLDER)


def edit_launcher(role: Role, builder: PodSpecBuilder) -> None:
    own = {each.get("name") for each in builder.spec["containers"][0].get("env") or ()}
    intel = {"I_MPI_HYDRA_BOOTSTRAP": "rsh", "I_MPI_HYDRA_BOOTSTRAP_EXEC": KUBEXEC}
    values = {
        "OMPI_MCA_plm_rsh_agent": KUBEXEC,
        "OMPI_MCA_orte_default_hostfile": HOSTFILE,
        **{name: value for name, value in intel.items() if name not in own},
    }
    builder.extend_one(role.container, "env", variables(values))


def edit_worker(role: Role, builder: PodSpecBuilder) -> None:
    """With no command, its first container only waits, whatever its image would run."""
    first, *others = builder.spec["containers"]
    if not first.get("command"):
        waits = [] if first.get("name") == role.container else ["sleep", "365d"]
        first = first | {"command": waits, "args": []}
    builder.spec["containers"] = [_serving(each, role.container) for each in (first, *others)]
    fields = (
        {"name": k, "valueFrom": {"fieldRef": {"fieldPath": v}}} for k, v in _POD_FIELDS.items()
    )
    builder.extend_one(role.container, "env", fields)


def _serving(container: Json, main: str) -> Json:
    if container.get("name") != main:
        return container
    if not isinstance(command := container.get("command"), list):
        raise BadField(
            f"the Worker's container {main} is the one that the launcher enters, and needs a"
            " command; write it as a list, even if the image has one"
        )
    return container | {"command": ["/bin/sh", KUBEXEC, "--serve", *command]}


def _domain(job: Meta) -> str:
    return f"{job.name}-{SUBDOMAIN}.{job.namespace}.svc"


@cache
def _source(name: str) -> str:
    return files("muster.integrations.kubeflow.kubexec").joinpath(name).read_text()
