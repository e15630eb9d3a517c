"""What a runtime's `mlPolicy` tells each node about its rank and its peers."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from muster.api.errors import BadField
from muster.api.k8s import quantity
from muster.api.k8s.meta import Json
from muster.api.k8s.pod import ResourceRequirements, Template
from muster.api.podspec.builder import ALL, PodSpecBuilder, variables
from muster.core.model.resources import ONE
from muster.integrations.jobset import names as jobset_names
from muster.integrations.jobset.spec import JobSetSpec, ReplicatedJob
from muster.integrations.trainer import names, torchtune
from muster.integrations.trainer.job_set import job_set, trainer_of
from muster.integrations.trainer.merge import keyed
from muster.integrations.trainer.runtime import MLPolicy, RuntimeSpec, TorchPolicy
from muster.integrations.trainer.spec import Trainer, TrainJobSpec

# A strategic merge patch for the pod spec of each replicated job that needs one.
PodPatches = dict[str, Json]

_RANK = {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}


class Training(NamedTuple):
    """A TrainJob as its framework sees it."""

    name: str
    spec: TrainJobSpec
    runtime: RuntimeSpec
    job_set: JobSetSpec
    nodes: ReplicatedJob  # the one that runs the trainer
    port: int
    claimed_gpus: Mapping[str, int]  # of one pod, by replicated job

    def host(self, role: str, rank: int) -> str:
        replicated = self.job_set.replicated_job(role) or self.nodes
        pod = jobset_names.host_name(self.name, role, *divmod(rank, max(replicated.job.size, 1)))
        return f"{pod}.{jobset_names.subdomain(self.name, self.job_set)}"

    def gpus(self, replicated: ReplicatedJob) -> int:
        """How many one of its pods has, as resources and through claims."""
        return per_node(replicated, "gpu") + self.claimed_gpus.get(replicated.name, 0)

    @property
    def trainer(self) -> Trainer:
        return self.spec.trainer

    @property
    def size(self) -> int:
        return self.nodes.job.size

    @property
    def first_host(self) -> str:
        return self.host(self.nodes.name, 0)


def per_node(replicated: ReplicatedJob, resource: str) -> int:
    """How many a node's container has, rounded up. `gpu` stands for any resource with that word."""
    containers = replicated.job.template.pod_spec().containers
    given = next((c.resources for c in containers if c.name == names.NODE), ResourceRequirements())
    amounts = quantity.parse_valid(given.limits) | quantity.parse_valid(given.requests)
    return math.ceil(next((n for name, n in amounts.items() if resource in name and n), 0) / ONE)


def pod_patches(policy: MLPolicy, training: Training) -> PodPatches:
    """For all but MPI. Raises `BadField`."""
    if policy.torch:
        return _torch(policy.torch, training)
    size, host, port = training.size, training.first_host, training.port
    if policy.jax:
        values = {"JAX_NUM_PROCESSES": size, "JAX_COORDINATOR_ADDRESS": f"{host}:{port}"}
        return _for_trainer(training, {"env": _with_rank("JAX_PROCESS_ID", values)})
    if policy.xgboost:
        workers = size * max(training.gpus(training.nodes), 1)
        values = {"DMLC_TRACKER_URI": host, "DMLC_TRACKER_PORT": port, "DMLC_NUM_WORKER": workers}
        return _for_trainer(training, {"env": _with_rank("DMLC_TASK_ID", values)})
    return {}


def check_variables(trainer: Trainer, patches: PodPatches) -> None:
    """A variable that the framework needs would silently replace the TrainJob's own."""
    containers = (each for patch in patches.values() for each in patch.get("containers", ()))
    ours = {variable["name"] for each in containers for variable in each.get("env", ())}
    if taken := sorted(ours & keyed("env", trainer.env).keys()):
        raise BadField(f"trainer.env has {taken[0]}, which its runtime's mlPolicy sets; remove it")


def require_trainer(spec: JobSetSpec) -> ReplicatedJob:
    if (nodes := trainer_of(spec)) is None:
        raise BadField(
            "its runtime has an mlPolicy, and no replicated job for it; give the template of one"
            f" the label {names.STEP}: {names.TRAINER}"
        )
    return nodes


def with_port(template: Template, port: int) -> Template:
    declared = (p.container_port for c in template.pod_spec().containers for p in c.ports or ())
    if port in declared:
        return template
    builder = PodSpecBuilder(template.whole_spec())
    builder.extend_one(names.NODE, "ports", [{"containerPort": port}])
    return template.with_spec(builder.spec)


def _torch(policy: TorchPolicy, training: Training) -> PodPatches:
    asked, gpus = training.trainer.num_proc_per_node, training.gpus(training.nodes)
    processes = asked or gpus or max(per_node(training.nodes, "cpu"), 1)
    # Only torchrun can tell how many devices the node's GPUs come to.
    stated = "auto" if gpus and not asked else processes
    sizes = {"PET_NNODES": training.size, "PET_NPROC_PER_NODE": stated}
    env = _with_rank("PET_NODE_RANK", sizes)
    master = variables({"PET_MASTER_ADDR": training.first_host, "PET_MASTER_PORT": training.port})
    main: Json = {"env": env + master}
    if training.trainer.command == torchtune.COMMAND:
        main = {"env": env, "command": list(_tune_command(training, processes))}
    patches = _for_trainer(training, main)
    for target in policy.env_injection.targets:
        for name in target.container_names:
            kind = _kind_of_container(training.job_set, target.job_name, name)
            listed = patches.setdefault(target.job_name, {}).setdefault(kind, [])
            listed.append({"name": name, "env": env + master})
    return patches


def _tune_command(training: Training, processes: int) -> Iterator[str]:
    yield from torchtune.COMMAND
    if training.size * processes > 1:
        yield f"--rdzv_endpoint={training.first_host}:{training.port}"
    ref, args = training.spec.runtime_ref, training.trainer.args or ()
    yield from torchtune.recipe(ref.name, args, training.size, processes)
    pod = require_trainer(job_set(TrainJobSpec(ref), training.runtime)).job.template.whole_spec()
    if isinstance(own := keyed("containers", pod["containers"])[names.NODE].get("command"), list):
        yield from torchtune.paths(map(str, own))


def _kind_of_container(jobs: JobSetSpec, role: str, name: str) -> str:
    replicated = jobs.replicated_job(role)
    spec = replicated.job.template.whole_spec() if replicated else {}
    if kind := next((kind for kind in ALL if name in keyed(kind, spec.get(kind))), None):
        return kind
    raise BadField(
        f"its runtime's envInjection names the container {name} of {role}, and there is none;"
        " correct the name"
    )


def _for_trainer(training: Training, container: Json) -> PodPatches:
    return {training.nodes.name: {"containers": [{"name": names.NODE, **container}]}}


def _with_rank(rank: str, values: Json) -> list[Json]:
    return [*variables(values), {"name": rank, "valueFrom": {"fieldRef": _RANK}}]
