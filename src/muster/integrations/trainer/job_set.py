"""The JobSet that a TrainJob and its runtime stand for. Each function may raise `BadField`."""

from collections.abc import Iterator

import msgspec

from muster.api.errors import BadField, abridged
from muster.api.k8s.malformed import DECODE_ERRORS
from muster.api.k8s.meta import Json
from muster.api.kueue import constants as kueue
from muster.integrations.jobset import validation
from muster.integrations.jobset.spec import JobSetSpec, ReplicatedJob
from muster.integrations.trainer import names
from muster.integrations.trainer.merge import keyed, merged
from muster.integrations.trainer.runtime import MLPolicy, RuntimeSpec
from muster.integrations.trainer.spec import Initializer, JobSetPatch, TrainJobSpec

_EMPTY_JOB: Json = {
    "template": {"metadata": {"labels": {}, "annotations": {}}, "spec": {"template": {"spec": {}}}}
}


def job_set(spec: TrainJobSpec, runtime: RuntimeSpec) -> JobSetSpec:
    """The runtime's template, under the TrainJob's patches and then its overrides."""
    # From here on, all above the pods' specs is well formed.
    validation.check_length(_decode(runtime.template.spec))
    labels, annotations = metadata(spec, runtime)
    if kueue.QUEUE in labels:
        raise BadField(f"its runtime's template has {kueue.QUEUE}; put that label on the TrainJob")
    placement = {k: v for k, v in annotations.items() if k.startswith(names.JOBSET_ANNOTATIONS)}
    empty = merged(_EMPTY_JOB, {"template": {"metadata": {"annotations": placement}}})
    listed = runtime.template.spec.get("replicatedJobs") or ()
    jobs = [merged(empty, each) for each in listed]
    for patch in _patches(spec):
        jobs = _patched(jobs, patch)
    _check_steps(spec, jobs)
    overridden = [_overridden(job, jobs, spec, runtime.ml_policy) for job in jobs]
    return _decode(runtime.template.spec | {"replicatedJobs": overridden})


def metadata(spec: TrainJobSpec, runtime: RuntimeSpec) -> tuple[dict[str, str], dict[str, str]]:
    """The JobSet's own labels and annotations."""
    layers = [runtime.template.metadata, *(patch.metadata for patch in _patches(spec))]
    labels = {key: text for each in layers for key, text in each.labels.items()}
    return labels, {key: text for each in layers for key, text in each.annotations.items()}


def trainer_of(job_set: JobSetSpec) -> ReplicatedJob | None:
    steps = ((r.template.metadata.labels.get(names.STEP), r) for r in job_set.replicated_jobs)
    return next((replicated for step, replicated in steps if step == names.TRAINER), None)


def _decode(body: Json) -> JobSetSpec:
    try:
        return msgspec.json.decode(msgspec.json.encode(body), type=JobSetSpec)
    except DECODE_ERRORS as error:
        text = abridged(str(error)).replace("`$", "`$.spec.template.spec")
        raise BadField(f"its runtime is malformed: {text}; correct that field") from None


def _patches(spec: TrainJobSpec) -> Iterator[JobSetPatch]:
    """Kueue's has the flavor of an earlier admission, and is none of the user's."""
    own = (each for each in spec.runtime_patches if each.manager != names.KUEUES_PATCH)
    return (each.training_runtime_spec.template for each in own)


def _patched(jobs: list[Json], patch: JobSetPatch) -> list[Json]:
    by_name = {job["name"]: job for job in jobs}
    for each in patch.spec.replicated_jobs:
        if (job := by_name.get(each.name)) is None:
            raise BadField(
                f"runtimePatches names the replicated job {each.name}; name one of its runtime's:"
                f" {abridged(', '.join(by_name))}"
            )
        pod = each.template.spec.template.spec
        for kind, own in (("containers", pod.containers), ("initContainers", pod.init_containers)):
            known = keyed(kind, _pod_spec(job).get(kind))
            if unknown := [container.name for container in own if container.name not in known]:
                raise BadField(
                    f"runtimePatches names {unknown[0]} in the {kind} of {each.name}, and its"
                    " runtime has no such container; correct the name"
                )
    changes = msgspec.to_builtins(patch.spec)
    patched: list[Json] = merged({"replicatedJobs": jobs}, changes)["replicatedJobs"]
    return patched


def _check_steps(spec: TrainJobSpec, jobs: list[Json]) -> None:
    """What a TrainJob sets must have a container to go to."""
    for field, step, is_set in (
        ("trainer", names.TRAINER, msgspec.to_builtins(spec.trainer)),
        ("initializer.dataset", names.DATASET, spec.initializer.dataset),
        ("initializer.model", names.MODEL, spec.initializer.model),
    ):
        own, container = [job for job in jobs if _step(job) == step], names.CONTAINER_OF_STEP[step]
        if is_set and not own:
            raise BadField(
                f"it sets {field}, and its runtime has no replicated job whose template has the"
                f" label {names.STEP}: {step}; choose a runtime that has one"
            )
        for job in own:
            where = f"its runtime's replicated job {job['name']}"
            if not _container(job, container):
                raise BadField(f"{where} has no container called {container}; rename one")
            if job.get("replicas") not in (None, 1):
                raise BadField(f"{where} has replicas; leave that out, and set numNodes")


def _overridden(job: Json, jobs: list[Json], spec: TrainJobSpec, policy: MLPolicy | None) -> Json:
    step, trainer = _step(job), msgspec.to_builtins(spec.trainer)
    shared = {"env": trainer.get("env"), "resources": trainer.get("resourcesPerNode")}
    container, changes = names.CONTAINER_OF_STEP.get(step, names.NODE), Json()
    if step == names.TRAINER:
        changes = shared | {field: trainer.get(field) for field in ("image", "command", "args")}
    elif step in (names.DATASET, names.MODEL):
        given = spec.initializer.dataset if step == names.DATASET else spec.initializer.model
        changes = _initializer(given, _container(job, container)) if given else {}
    elif job["name"] == names.NODE and policy and policy.mpi and policy.mpi.run_launcher_as_node:
        # mpirun starts the launcher's program here, so these nodes follow the launcher's image.
        images = [_container(j, names.NODE).get("image") for j in jobs if _step(j) == names.TRAINER]
        follows = _container(job, names.NODE).get("image") in images
        changes = shared | {"image": trainer.get("image") if follows else None}
    pod = {"containers": [{"name": container, **changes}]} if _container(job, container) else {}
    count = _count(job, spec, policy)
    counted = {"parallelism": count, "completions": count, "template": {"spec": pod}}
    return merged(job, {"template": {"spec": counted}})


def _count(job: Json, spec: TrainJobSpec, policy: MLPolicy | None) -> int:
    """With MPI, `numNodes` counts the replicated job `node`, and the launcher if that is one."""
    asked, is_trainer = spec.trainer.num_nodes, _step(job) == names.TRAINER
    if policy and policy.mpi:
        if asked and job["name"] == names.NODE:
            return max(asked - policy.mpi.run_launcher_as_node, 1)
    elif asked and is_trainer:
        return asked
    if policy and is_trainer:
        return policy.num_nodes or 1
    own: int | None = job["template"]["spec"].get("parallelism")
    return 1 if own is None else own


def _initializer(given: Initializer, container: Json) -> Json:
    uri = [] if given.storage_uri is None else [{"name": "STORAGE_URI", "value": given.storage_uri}]
    changes: Json = {"env": [*uri, *(given.env or ())]}
    if given.secret_ref and isinstance(sources := container.get("envFrom") or [], list):
        changes["envFrom"] = [*sources, {"secretRef": {"name": given.secret_ref.name}}]
    return changes


def _step(job: Json) -> str:
    return str(job["template"]["metadata"]["labels"].get(names.STEP, ""))


def _pod_spec(job: Json) -> Json:
    if not isinstance(spec := job["template"]["spec"]["template"]["spec"], dict):
        raise BadField(f"its runtime's replicated job {job['name']} has no pod spec; add one")
    return spec


def _container(job: Json, name: str) -> Json:
    return keyed("containers", _pod_spec(job).get("containers")).get(name, {})
