"""The MPI policy: a launcher runs Open MPI's `mpirun`, which reaches the nodes over ssh."""

from muster.api.errors import BadField
from muster.api.k8s.meta import Json
from muster.api.podspec.builder import variables
from muster.integrations.managed import mpi
from muster.integrations.managed.job import Dependent, Keys
from muster.integrations.trainer import names
from muster.integrations.trainer.frameworks import PodPatches, Training
from muster.integrations.trainer.merge import keyed, merged
from muster.integrations.trainer.runtime import MPIPolicy

_KEYS, _HOSTS = "mpi-ssh-auth", "mpi-hostfile"  # volumes, and the suffixes of what they hold


def pod_patches(policy: MPIPolicy, training: Training) -> PodPatches:
    """Raises `BadField`."""
    if (training.trainer.num_nodes or 1) > 1 and not training.job_set.replicated_job(names.NODE):
        raise BadField(f"its runtime has no replicated job {names.NODE}; set trainer.numNodes to 1")
    secret = mpi.secret_source(f"{training.name}-{_KEYS}", policy.ssh_auth_mount_path)
    with_keys = _mount({"name": _KEYS, "secret": secret}, policy.ssh_auth_mount_path)
    hostfile = {"name": _HOSTS, "configMap": {"name": f"{training.name}-{_HOSTS}"}}
    env = variables(mpi.settings("OpenMPI", _slots(policy, training)))
    for_launcher = merged(with_keys, _mount(hostfile, mpi.FOLDER, env=env))
    patches = {names.NODE: with_keys, names.LAUNCHER: for_launcher}
    for each in (r for r in training.job_set.replicated_jobs if r.name in patches):
        if names.NODE not in keyed("containers", each.job.template.whole_spec().get("containers")):
            raise BadField(f"its runtime's {each.name} has no container {names.NODE}; rename one")
    return patches


def dependents(
    policy: MPIPolicy, training: Training, ssh_keys: Keys, generation: int
) -> list[Dependent]:
    def manifest(kind: str, suffix: str, **fields: object) -> Json:
        metadata = {"name": f"{training.name}-{suffix}"}
        return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}

    roles = (names.NODE, names.LAUNCHER) if policy.run_launcher_as_node else (names.NODE,)
    # The launcher comes first, so that its log is that of rank 0, as the SDK says it is.
    listed = filter(None, map(training.job_set.replicated_job, reversed(roles)))
    hosts = (training.host(r.name, n) for r in listed for n in range(r.replicas * r.job.size))
    slots = _slots(policy, training)
    files = {"hostfile": "".join(f"{host} slots={slots}\n" for host in hosts)}
    secret = manifest("Secret", _KEYS, **mpi.secret_fields(ssh_keys))
    return [
        Dependent("configmaps", manifest("ConfigMap", _HOSTS, data=files)),
        Dependent("secrets", secret, once=True, generation=generation),
    ]


def _slots(policy: MPIPolicy, training: Training) -> int:
    """Unless somebody asks for more than one, there is a slot for each GPU."""
    nodes = training.job_set.replicated_job(names.NODE) or training.nodes
    usual = max(training.gpus(nodes), 1) if policy.num_proc_per_node == 1 else None
    return training.trainer.num_proc_per_node or usual or policy.num_proc_per_node


def _mount(volume: Json, path: str, **container: object) -> Json:
    mounts = [{"name": volume["name"], "mountPath": path}]
    main = {"name": names.NODE, "volumeMounts": mounts, **container}
    return {"volumes": [volume], "containers": [main]}
