"""What every kind that runs `mpirun` over ssh gives its pods: a key, a hostfile and settings."""

from muster.api.k8s.meta import Json
from muster.integrations.managed.job import Keys

FOLDER = "/etc/mpi"
HOSTFILE = f"{FOLDER}/hostfile"
ROOTS_KEYS = "/root/.ssh"
_SSH_RETRIES = "-o ConnectionAttempts=10"
_PRIVATE, _PUBLIC = "ssh-privatekey", "ssh-publickey"
_KEY_FILES = {"id_rsa": _PRIVATE, "id_rsa.pub": _PUBLIC, "authorized_keys": _PUBLIC}


def secret_fields(ssh_keys: Keys) -> Json:
    pair = dict(zip((_PRIVATE, _PUBLIC), ssh_keys(), strict=True))
    return {"type": "kubernetes.io/ssh-auth", "stringData": pair}


def secret_source(name: str, mounted_at: str) -> Json:
    return {
        "secretName": name,
        "items": [{"key": key, "path": path} for path, key in _KEY_FILES.items()],
        # The files are root's, so any other user needs them readable.
        "defaultMode": 0o600 if mounted_at == ROOTS_KEYS else 0o644,
    }


def settings(implementation: str, slots: int) -> dict[str, object]:
    settings: dict[str, dict[str, object]] = {
        "OpenMPI": {
            "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
            "OMPI_MCA_orte_default_hostfile": HOSTFILE,
            "OMPI_MCA_plm_rsh_args": _SSH_RETRIES,
            "OMPI_MCA_orte_set_default_slots": slots,
        },
        "Intel": {
            "I_MPI_HYDRA_HOST_FILE": HOSTFILE,
            "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS": _SSH_RETRIES,
            "I_MPI_PERHOST": slots,
        },
        "MPICH": {"HYDRA_HOST_FILE": HOSTFILE, "HYDRA_LAUNCH_EXTRA_ARGS": _SSH_RETRIES},
    }
    return settings[implementation]
