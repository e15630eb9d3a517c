"""MPIJob: a launcher runs `mpirun`, which reaches the workers over ssh, or as `mpi_v1` says."""

import contextlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Literal

from msgspec import field
from msgspec.structs import fields, replace

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.memo import per_version
from muster.api.k8s.meta import Json
from muster.api.kueue.workload import Count
from muster.api.podspec.builder import PodSpecBuilder, variables
from muster.api.schema.crd import schema
from muster.core.lifecycle.policy import Action, JobPolicy, PodThreshold, RolePolicy, Rule, Trigger
from muster.core.lifecycle.state import JobState, ReplicaId
from muster.core.model.ranks import RankLabel
from muster.integrations.kubeflow import horovod, mpi_v1, pods, policies
from muster.integrations.kubeflow.job import TrainingJob
from muster.integrations.kubeflow.spec import (
    WORKER,
    ReplicaSpec,
    ReplicaSpecs,
    Role,
    RoleSchema,
    RunPolicy,
    Spec,
)
from muster.integrations.managed import fencing
from muster.integrations.managed.job import Dependent, Keys
from muster.integrations.managed.mpi import (
    FOLDER,
    ROOTS_KEYS,
    secret_fields,
    secret_source,
    settings,
)

LAUNCHER = "launcher"
DEFAULT_RETRIES = 6
_HOST_FILES = {"hostfile": 0o444, "discover_hosts.sh": 0o555}
_ONLY_IN = {
    "v1": ("mainContainer", "cleanPodPolicy"),
    "v2beta1": (
        "runLauncherAsWorker",
        "sshAuthMountPath",
        "launcherCreationPolicy",
        "mpiImplementation",
    ),
}
_SAME_VERSION = {
    "rule": "self == oldSelf",
    "message": "the job was written in the other API version; delete it, and submit it again",
}


class MPISpec(Spec, kw_only=True):
    mpi_replica_specs: ReplicaSpecs
    slots_per_worker: Count = 1
    run_launcher_as_worker: bool = False
    ssh_auth_mount_path: str = ROOTS_KEYS
    launcher_creation_policy: Literal["AtStartup", "WaitForWorkersReady"] = "AtStartup"
    mpi_implementation: Literal["OpenMPI", "Intel", "MPICH"] = "OpenMPI"
    main_container: str = ""
    clean_pod_policy: Literal["", "None", "Running", "All"] = ""
    written_as: Annotated[
        Literal["v1", "v2beta1"] | None, schema(x_validations=[_SAME_VERSION])
    ] = None


_SPEC_FIELDS = fields(MPISpec)


class MPIJob(TrainingJob, kw_only=True):
    API_VERSION = "kubeflow.org/v2beta1"
    VERSIONS = ("v2beta1", "v1")
    VERSION_FIELD = "writtenAs"
    KIND = "MPIJob"
    PLURAL = "mpijobs"
    ROLE_SCHEMA = RoleSchema(
        "mpiReplicaSpecs", ("Launcher", "Worker"), leaders=("Launcher",), leader_pods=(1, 1)
    )
    RULES = ROLE_SCHEMA.rules()
    DISCOVERED_ROLE = WORKER

    api_version: str = ""
    spec: MPISpec = field(default_factory=lambda: MPISpec(mpi_replica_specs={}))

    def is_v1(self) -> bool:
        """One that muster's CRD has not stored still has the version that it was written in."""
        return (self.spec.written_as or self.api_version.rpartition("/")[2]) == "v1"

    def replica_specs(self) -> Mapping[str, ReplicaSpec]:
        return self.spec.mpi_replica_specs

    def read_role(self, title: str, written: ReplicaSpec) -> Role:
        launches = title.lower() == LAUNCHER
        replicas = int(launches) if written.replicas is None else written.replicas
        policy = written.restart_policy or (
            "OnFailure" if launches and not self.is_v1() else "Never"
        )
        container = pods.first_container(written.template)
        if self.is_v1() and not launches:
            container = mpi_v1.entered_container(written.template, self.spec.main_container)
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
            return hosts - self._launcher_is_host()
        return None

    def role_policy(self, role: Role) -> RolePolicy:
        """In `v2beta1` a failed launcher is restarted with the same workers, whatever its policy.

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
        return replace(usual, rules=(again,) * (not self.is_v1()) + usual.rules, after=after)

    def run_policy(self) -> RunPolicy:
        run, own = self.spec.run_policy, self.spec.clean_pod_policy
        if not (own and self.is_v1()):
            return run
        if run.clean_pod_policy not in ("", own):
            raise BadField("spec.cleanPodPolicy differs from that in spec.runPolicy; remove one")
        return replace(run, clean_pod_policy=own)

    def read_policy(self) -> JobPolicy:
        policy = replace(super().read_policy(), linger=0)  # sshd does not end by itself
        if not self.coupled():  # pods that started as a coupled gang need not be replaced
            policy = replace(policy, shape=self.state().shape)
        if self.spec.run_policy.backoff_limit is not None or self.is_v1():
            return policy
        return replace(policy, retry_limit=DEFAULT_RETRIES + 1, crash_limit=DEFAULT_RETRIES)

    def fields_without_effect(self) -> list[str]:
        others = _ONLY_IN["v2beta1" if self.is_v1() else "v1"]
        unused = super().fields_without_effect() + [
            f"spec.{each.encode_name}"
            for each in _SPEC_FIELDS
            if each.encode_name in others and getattr(self.spec, each.name) != each.default
        ]
        return unused if self.coupled() else [f for f in unused if not f.endswith("minAvailable")]

    def doubts(self) -> list[str]:
        launcher = self.roles().get(LAUNCHER)
        misses_kubectl = self.is_v1() and launcher and mpi_v1.uses_kubectl(launcher.template)
        return super().doubts() + [mpi_v1.NO_KUBECTL] * bool(misses_kubectl)

    def pod_name(self, replica: ReplicaId) -> str:
        launcher = f"{self.metadata.name}-{LAUNCHER}"
        return launcher if replica.role == LAUNCHER else super().pod_name(replica)

    def found_pod_name(self, name: str) -> str:
        """The MPI operator runs the launcher through a batch Job, which adds a random suffix."""
        launcher = self.pod_name(ReplicaId(LAUNCHER, 0))
        return launcher if name.rpartition("-")[0] == launcher else name

    def role_labels(self, role: str) -> dict[str, str]:
        own = {} if self.is_v1() else {pods.OPERATOR: "mpi-operator", pods.JOB_ROLE: role}
        return super().role_labels(role) | own

    def rank_labels(self, role: str) -> tuple[RankLabel, ...]:
        if self.is_v1():
            return super().rank_labels(role)
        shifted = self.spec.run_launcher_as_worker and role == WORKER
        return (RankLabel(pods.REPLICA_INDEX, first=int(shifted)),)

    def edit_template(self, role: Role, builder: PodSpecBuilder) -> None:
        if builder.spec.get("hostNetwork"):
            builder.spec["dnsPolicy"] = "ClusterFirstWithHostNet"
        if not self.is_v1():
            self._edit_for_ssh(role, builder)
            return
        mpi_v1.edit_pod(self.metadata, role, builder)
        if role.name == WORKER:
            mpi_v1.edit_worker(role, builder)
        else:
            mpi_v1.edit_launcher(role, builder)
            builder.extend_one(role.container, "env", variables(self._hidden_gpus()))

    def peer_config(self, state: JobState) -> Callable[[ReplicaId, PodSpecBuilder], None]:
        return lambda replica, builder: builder.spec.update(hostname=self.pod_name(replica))

    def dependents(self, ssh_keys: Keys) -> list[Dependent]:
        name = self.metadata.name
        operator = self.role_labels(WORKER)[pods.OPERATOR]
        ours = {pods.OPERATOR: operator, pods.JOB_NAME: name, keys.JOB_UID: self.metadata.uid}
        if self.is_v1():  # which needs only a secret of any sort
            secret = self._manifest("Secret", mpi_v1.SECRET, stringData={mpi_v1.KEY: ssh_keys()[0]})
            subdomain, early = f"{name}-{mpi_v1.SUBDOMAIN}", True
        else:
            secret = self._manifest("Secret", "ssh", **secret_fields(ssh_keys))
            subdomain, early = name, self.spec.run_launcher_as_worker
        return [
            pods.service(subdomain, {"app": name}, ours, publishNotReadyAddresses=early),
            Dependent("secrets", secret, once=True, generation=self.state().fenced_in),
            *self._fence(),
        ]

    def discovery(self, running: Sequence[int]) -> list[Dependent]:
        """`hostfile` lists every worker, and `discover_hosts.sh` those that run."""
        slots, is_v1 = self.spec.slots_per_worker, self.is_v1()
        separator = " slots=" if is_v1 or self.spec.mpi_implementation == "OpenMPI" else ":"
        every, suffix = self._hosts(range(self.count(WORKER))), f":{slots}" * is_v1
        files = {
            "hostfile": "".join(f"{host}{separator}{slots}\n" for host in every),
            "discover_hosts.sh": "#!/bin/sh\n"
            + "".join(f"echo {host}{suffix}\n" for host in self._hosts(running)),
            **(mpi_v1.scripts(self.metadata, self.spec.main_container) if is_v1 else {}),
        }
        return [Dependent("configmaps", self._manifest("ConfigMap", "config", data=files))]

    def _launcher_waits(self) -> bool:
        return self.is_v1() or self.spec.launcher_creation_policy == "WaitForWorkersReady"

    def _launcher_is_host(self) -> bool:
        if not self.is_v1():
            return self.spec.run_launcher_as_worker
        with contextlib.suppress(BadField, KeyError):  # the job fails for that
            return mpi_v1.has_gpus(self.roles()[LAUNCHER].template)
        return False

    def _hidden_gpus(self) -> dict[str, object]:
        """A CUDA image would show a launcher that has no GPU all those of its node."""
        hidden = ("NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES")
        has_gpus = self._launcher_is_host() or LAUNCHER in self.state().claimed_gpus
        return {} if has_gpus else dict.fromkeys(hidden, "")

    def _pods_at_first(self) -> int:
        """The pods that `minAvailable` counts. In `v2beta1` a launcher that waits is not one."""
        return self.count(WORKER) if self._launcher_waits() and not self.is_v1() else self.size()

    def _fence(self) -> list[Dependent]:
        """An elastic job keeps its key when it loses a worker, and the lost one has that too."""
        on_host = any(r.template.whole_spec().get("hostNetwork") for r in self.roles().values())
        if self.coupled() or on_host or not self.state().left_pod_in:
            return []
        name, selector = f"{self.metadata.name}-fence", {keys.JOB_UID: self.metadata.uid}
        return [Dependent("networkpolicies", fencing.network_policy(name, selector), optional=True)]

    def _manifest(self, kind: str, suffix: str, **content: object) -> Json:
        metadata = {"name": f"{self.metadata.name}-{suffix}", "labels": {"app": self.metadata.name}}
        return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **content}

    def _hosts(self, ranks: Iterable[int]) -> list[str]:
        replicas = [ReplicaId(LAUNCHER, 0)] * self._launcher_is_host()
        replicas += (ReplicaId(WORKER, rank) for rank in ranks)
        domain = "" if self.is_v1() else f".{self._domain()}"
        return [self.pod_name(replica) + domain for replica in replicas]

    def _domain(self) -> str:
        return f"{self.metadata.name}.{self.metadata.namespace}.svc"

    def _edit_for_ssh(self, role: Role, builder: PodSpecBuilder) -> None:
        name, keys_at = self.metadata.name, self.spec.ssh_auth_mount_path
        builder.spec["subdomain"] = name
        secret = secret_source(f"{name}-ssh", keys_at)
        pods.mount(builder, role, {"name": "ssh-auth", "secret": secret}, keys_at)
        builder.extend_one(role.container, "env", variables({"K_MPI_JOB_ROLE": role.name}))
        (self._edit_worker if role.name == WORKER else self._edit_launcher)(role, builder)

    def _edit_worker(self, role: Role, builder: PodSpecBuilder) -> None:
        main = builder.spec["containers"][0]
        if not (main.get("command") or main.get("args")):
            builder.extend_one(role.container, "command", ["/usr/sbin/sshd", "-De"])
        # Intel MPI and MPICH call back to the launcher by its bare host name.
        pods.add_search_domain(builder, self._domain())

    def _edit_launcher(self, role: Role, builder: PodSpecBuilder) -> None:
        values = settings(self.spec.mpi_implementation, self.spec.slots_per_worker)
        builder.extend_one(role.container, "env", variables(values | self._hidden_gpus()))
        items = [{"key": file, "path": file, "mode": mode} for file, mode in _HOST_FILES.items()]
        config = {"name": f"{self.metadata.name}-config", "items": items}
        pods.mount(builder, role, {"name": "mpi-job-config", "configMap": config}, FOLDER)
