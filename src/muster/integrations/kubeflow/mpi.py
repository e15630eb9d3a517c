"""`v2beta1` MPIJob: a launcher runs `mpirun`, which reaches the workers over ssh."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from msgspec import field
from msgspec.structs import replace

from muster import keys
from muster.api.k8s.memo import per_version
from muster.api.k8s.meta import Json
from muster.api.kueue.workload import Count
from muster.api.podspec.builder import PodSpecBuilder, variables
from muster.core.lifecycle.policy import Action, JobPolicy, PodThreshold, RolePolicy, Rule, Trigger
from muster.core.lifecycle.state import JobState, ReplicaId
from muster.core.model.ranks import RankLabel
from muster.integrations.kubeflow import horovod, pods, policies
from muster.integrations.kubeflow.job import TrainingJob
from muster.integrations.kubeflow.spec import (
    WORKER,
    ReplicaSpec,
    ReplicaSpecs,
    Role,
    RoleSchema,
    Spec,
)
from muster.integrations.managed import fencing
from muster.integrations.managed.job import Dependent, Keys

LAUNCHER = "launcher"
FOLDER = "/etc/mpi"
HOSTFILE = f"{FOLDER}/hostfile"
ROOTS_KEYS = "/root/.ssh"
DEFAULT_RETRIES = 6
_SSH_RETRIES = "-o ConnectionAttempts=10"
_PRIVATE, _PUBLIC = "ssh-privatekey", "ssh-publickey"
_KEY_FILES = {"id_rsa": _PRIVATE, "id_rsa.pub": _PUBLIC, "authorized_keys": _PUBLIC}
_HOST_FILES = {"hostfile": 0o444, "discover_hosts.sh": 0o555}


class MPISpec(Spec, kw_only=True):
    mpi_replica_specs: ReplicaSpecs
    slots_per_worker: Count = 1
    run_launcher_as_worker: bool = False
    ssh_auth_mount_path: str = ROOTS_KEYS
    launcher_creation_policy: Literal["AtStartup", "WaitForWorkersReady"] = "AtStartup"
    mpi_implementation: Literal["OpenMPI", "Intel", "MPICH"] = "OpenMPI"


class MPIJob(TrainingJob, kw_only=True):
    API_VERSION = "kubeflow.org/v2beta1"
    VERSIONS = ("v2beta1",)
    KIND = "MPIJob"
    PLURAL = "mpijobs"
    ROLE_SCHEMA = RoleSchema(
        "mpiReplicaSpecs", ("Launcher", "Worker"), leaders=("Launcher",), leader_pods=(1, 1)
    )
    RULES = ROLE_SCHEMA.rules()
    DISCOVERED_ROLE = WORKER

    spec: MPISpec = field(default_factory=lambda: MPISpec(mpi_replica_specs={}))

    def replica_specs(self) -> Mapping[str, ReplicaSpec]:
        return self.spec.mpi_replica_specs

    def read_role(self, title: str, written: ReplicaSpec) -> Role:
        launches = title.lower() == LAUNCHER
        replicas = int(launches) if written.replicas is None else written.replicas
        policy = written.restart_policy or ("OnFailure" if launches else "Never")
        container = pods.first_container(written.template)
        return Role(title, replicas, policy, written.template, container)

    @per_version
    def coupled(self) -> bool:
        """No field says that an MPIJob is elastic, but its launcher or its minimum shows it."""
        launcher = self.roles().get(LAUNCHER)
        if launcher and horovod.discovers_hosts(launcher.template):
            return False
        if (minimum := self.spec.run_policy.scheduling_policy.min_available) is None:
            return True
        # A job that runs as an elastic one stays so when it is scaled down to its minimum.
        is_running_so = self.state().active and not self.state().shape
        return not (is_running_so or 0 < minimum < self._pods_at_first())

    def min_workers(self) -> int | None:
        if self.coupled():
            return None
        if minimum := self.spec.run_policy.scheduling_policy.min_available:
            return minimum - (self._pods_at_first() - self.count(WORKER))
        if processes := horovod.processes_to_start(self.roles()[LAUNCHER].template):
            hosts = math.ceil(processes / max(self.spec.slots_per_worker, 1))
            return hosts - self.spec.run_launcher_as_worker
        return None

    def role_policy(self, role: Role) -> RolePolicy:
        """A failed launcher is restarted with the same workers, whatever its restart policy.

        A lost one restarts even an elastic job, as what it started may live on in the workers.
        """
        if role.name == WORKER:
            usual = super().role_policy(role)
            if self.coupled():
                return usual
            return policies.role_policy(role, usual.minimum, Action.RESTART_POD, Action.NOTHING)
        usual = policies.role_policy(role, role.replicas, Action.RESTART_JOB, Action.FAIL)
        again = Rule(Action.RESTART_POD, frozenset({Trigger.FAILED}))
        workers = self.role_policy(self.roles()[WORKER]).minimum if self.count(WORKER) else 0
        after = (PodThreshold(workers, WORKER),) if self._launcher_waits() else ()
        return replace(usual, rules=(again, *usual.rules), after=after)

    def read_policy(self) -> JobPolicy:
        policy = replace(super().read_policy(), linger=0)  # sshd does not end by itself
        if not self.coupled():  # pods that started as a coupled gang need not be replaced
            policy = replace(policy, shape=self.state().shape)
        if self.spec.run_policy.backoff_limit is not None:
            return policy
        return replace(policy, retry_limit=DEFAULT_RETRIES + 1, crash_limit=DEFAULT_RETRIES)

    def fields_without_effect(self) -> list[str]:
        unused = super().fields_without_effect()
        return unused if self.coupled() else [f for f in unused if not f.endswith("minAvailable")]

    def pod_name(self, replica: ReplicaId) -> str:
        launcher = f"{self.metadata.name}-{LAUNCHER}"
        return launcher if replica.role == LAUNCHER else super().pod_name(replica)

    def found_pod_name(self, name: str) -> str:
        """The MPI operator runs the launcher through a batch Job, which adds a random suffix."""
        launcher = self.pod_name(ReplicaId(LAUNCHER, 0))
        return launcher if name.rpartition("-")[0] == launcher else name

    def role_labels(self, role: str) -> dict[str, str]:
        return super().role_labels(role) | {pods.OPERATOR: "mpi-operator", pods.JOB_ROLE: role}

    def rank_labels(self, role: str) -> tuple[RankLabel, ...]:
        shifted = self.spec.run_launcher_as_worker and role == WORKER
        return (RankLabel(pods.REPLICA_INDEX, first=int(shifted)),)

    def edit_template(self, role: Role, builder: PodSpecBuilder) -> None:
        name, keys_at = self.metadata.name, self.spec.ssh_auth_mount_path
        builder.spec["subdomain"] = name
        if builder.spec.get("hostNetwork"):
            builder.spec["dnsPolicy"] = "ClusterFirstWithHostNet"
        secret = {
            "secretName": f"{name}-ssh",
            "items": [{"key": key, "path": path} for path, key in _KEY_FILES.items()],
            # The files are root's, so any other user needs them readable.
            "defaultMode": 0o600 if keys_at == ROOTS_KEYS else 0o644,
        }
        _mount(builder, role, {"name": "ssh-auth", "secret": secret}, keys_at)
        builder.extend_one(role.container, "env", variables({"K_MPI_JOB_ROLE": role.name}))
        (self._edit_worker if role.name == WORKER else self._edit_launcher)(role, builder)

    def peer_config(self, state: JobState) -> Callable[[ReplicaId, PodSpecBuilder], None]:
        return lambda replica, builder: builder.spec.update(hostname=self.pod_name(replica))

    def dependents(self, ssh_keys: Keys) -> list[Dependent]:
        name, pair = self.metadata.name, dict(zip((_PRIVATE, _PUBLIC), ssh_keys(), strict=True))
        secret = self._manifest("Secret", "ssh", type="kubernetes.io/ssh-auth", stringData=pair)
        ours = {pods.OPERATOR: "mpi-operator", pods.JOB_NAME: name, keys.JOB_UID: self.metadata.uid}
        early = self.spec.run_launcher_as_worker
        return [
            pods.service(name, {"app": name}, ours, publishNotReadyAddresses=early),
            Dependent("secrets", secret, once=True, generation=self.state().fenced_in),
            *self._fence(),
        ]

    def discovery(self, running: Sequence[int]) -> list[Dependent]:
        """`hostfile` lists every worker, and `discover_hosts.sh` those that run."""
        separator = " slots=" if self.spec.mpi_implementation == "OpenMPI" else ":"
        slots, every = f"{separator}{self.spec.slots_per_worker}", range(self.count(WORKER))
        files = {
            "hostfile": "".join(f"{host}{slots}\n" for host in self._hosts(every)),
            "discover_hosts.sh": "#!/bin/sh\n"
            + "".join(f"echo {host}\n" for host in self._hosts(running)),
        }
        return [Dependent("configmaps", self._manifest("ConfigMap", "config", data=files))]

    def _launcher_waits(self) -> bool:
        return self.spec.launcher_creation_policy == "WaitForWorkersReady"

    def _pods_at_first(self) -> int:
        """The pods that `minAvailable` counts. A launcher that waits is not among them."""
        return self.count(WORKER) if self._launcher_waits() else self.size()

    def _fence(self) -> list[Dependent]:
        """An elastic job keeps its key when it loses a worker, and the lost one has that too."""
        on_host = any(r.template.whole_spec().get("hostNetwork") for r in self.roles().values())
        if self.coupled() or on_host or not self.state().left_pod_in:
            return []
        name, selector = f"{self.metadata.name}-fence", {keys.JOB_UID: self.metadata.uid}
        return [Dependent("networkpolicies", fencing.network_policy(name, selector), optional=True)]

    def _manifest(self, kind: str, suffix: str, **fields: object) -> Json:
        metadata = {"name": f"{self.metadata.name}-{suffix}", "labels": {"app": self.metadata.name}}
        return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}

    def _hosts(self, ranks: Iterable[int]) -> list[str]:
        replicas = [ReplicaId(LAUNCHER, 0)] * self.spec.run_launcher_as_worker
        replicas += (ReplicaId(WORKER, rank) for rank in ranks)
        return [f"{self.pod_name(replica)}.{self._domain()}" for replica in replicas]

    def _domain(self) -> str:
        return f"{self.metadata.name}.{self.metadata.namespace}.svc"

    def _edit_worker(self, role: Role, builder: PodSpecBuilder) -> None:
        main, dns = builder.spec["containers"][0], builder.spec.get("dnsConfig") or {}
        if not (main.get("command") or main.get("args")):
            builder.extend_one(role.container, "command", ["/usr/sbin/sshd", "-De"])
        # Intel MPI and MPICH call back to the launcher by its bare host name.
        searches = [*(dns.get("searches") or ()), f"{self._domain()}.cluster.local"]
        builder.spec["dnsConfig"] = dns | {"searches": searches}

    def _edit_launcher(self, role: Role, builder: PodSpecBuilder) -> None:
        values = _settings(self.spec.mpi_implementation, self.spec.slots_per_worker)
        if not self.spec.run_launcher_as_worker:  # or a CUDA image would show it every GPU
            values |= {"NVIDIA_VISIBLE_DEVICES": "", "NVIDIA_DRIVER_CAPABILITIES": ""}
        builder.extend_one(role.container, "env", variables(values))
        items = [{"key": file, "path": file, "mode": mode} for file, mode in _HOST_FILES.items()]
        config = {"name": f"{self.metadata.name}-config", "items": items}
        _mount(builder, role, {"name": "mpi-job-config", "configMap": config}, FOLDER)


def _mount(builder: PodSpecBuilder, role: Role, volume: Json, path: str) -> None:
    builder.add("volumes", volume)
    mount = {"name": volume["name"], "mountPath": path}
    builder.extend_one(role.container, "volumeMounts", [mount])


def _settings(implementation: str, slots: int) -> dict[str, object]:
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
