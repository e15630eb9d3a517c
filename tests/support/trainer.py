"""TrainJobs and their runtimes, as short as a test needs them."""

from tests.support import manifests

API_VERSION = "trainer.kubeflow.org/v1alpha1"
STEP = "trainer.kubeflow.org/trainjob-ancestor-step"


def step(name="node", label="trainer", *, after=(), container=None, pod=None, **fields):
    """A replicated job. `after` lists those that must complete first."""
    main = manifests.container({"cpu": 1}, name if label == name else "node") | (container or {})
    template = {"spec": {"containers": [main], **(pod or {})}}
    job = {"metadata": {"labels": {STEP: label} if label else {}}, "spec": {"template": template}}
    waits = {"dependsOn": [{"name": each, "status": "Complete"} for each in after]} if after else {}
    return {"name": name, "template": job, **waits, **fields}


def runtime(*steps, name="ours", kind="TrainingRuntime", policy=None, **job_set):
    """By default, one for torch."""
    template = {"spec": {"replicatedJobs": list(steps or [step()]), **job_set}}
    spec = {"mlPolicy": policy or {"torch": {}}, "template": template}
    labels = {"trainer.kubeflow.org/framework": "torch"}
    return manifests.manifest(API_VERSION, kind, name, labels=labels, spec=spec)


def with_dataset(**options):
    dataset = step("dataset-initializer", "dataset-initializer")
    return runtime(dataset, step(after=["dataset-initializer"]), **options)


def train_job(name="train", runtime="ours", *, queue=None, spec=None, **trainer):
    """A runtime called `ours` is in its namespace, and any other is the cluster's."""
    ref = {"name": runtime} | ({"kind": "TrainingRuntime"} if runtime == "ours" else {})
    spec = {"runtimeRef": ref, "trainer": trainer, **(spec or {})}
    labels = {manifests.QUEUE: queue} if queue else {}
    return manifests.manifest(API_VERSION, "TrainJob", name, labels=labels, spec=spec)


def patch(pod, role="node", manager="example.org/team", **metadata):
    """An entry of `runtimePatches`. `metadata` is the JobSet's."""
    jobs = [{"name": role, "template": {"spec": {"template": {"spec": pod}}}}]
    template = {"metadata": metadata, "spec": {"replicatedJobs": jobs}}
    return {"manager": manager, "trainingRuntimeSpec": {"template": template}}
