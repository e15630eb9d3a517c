"""A stand-in for Kubeflow Trainer's controller, for runtimes whose nodes are called `node`.

Like the real one, it makes a JobSet at once, even for a suspended TrainJob, and writes it again
unless both run. It merges the labels and gates of `runtimePatches` into the JobSet's templates, and
copies the JobSet's status back.
"""

import asyncio
import contextlib

from muster.kube.errors import KubeError
from tests.support import incumbents, jobsets
from tests.support.kubectl import condition, dig

GROUP = "trainer.kubeflow.org"
DEFINITIONS = [
    incumbents.definition(f"{kind.lower()}s", GROUP, kind, "v1alpha1", namespaced=namespaced)
    for kind, namespaced in (
        ("TrainJob", True),
        ("TrainingRuntime", True),
        ("ClusterTrainingRuntime", False),
    )
]


@contextlib.asynccontextmanager
async def running(kubectl):
    async def run():
        while True:
            with contextlib.suppress(KubeError):
                for job in await kubectl.list("TrainJob"):
                    await _reconcile(kubectl, job)
            await asyncio.sleep(0.25)

    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(run())
        yield
        task.cancel()


async def _reconcile(kubectl, job):
    name, suspend = job["metadata"]["name"], job["spec"].get("suspend", False)
    if not (runtime := await kubectl.get("TrainingRuntime", job["spec"]["runtimeRef"]["name"])):
        return
    steps = [_step(job, each) for each in runtime["spec"]["template"]["spec"]["replicatedJobs"]]
    wanted = jobsets.jobset(name, *steps, suspend=suspend)
    if not (found := await kubectl.get("JobSet", name)):
        await kubectl.create(incumbents.owned(wanted, job))
        return
    if (suspend or found["spec"]["suspend"]) and found["spec"] != wanted["spec"]:
        await kubectl.patch("JobSet", name, spec=wanted["spec"])
    conditions = [incumbents.condition("Suspended") | {"status": str(suspend)}]
    conditions += [incumbents.condition("Complete")] * bool(condition(found, "Completed"))
    status = {
        "conditions": conditions,
        "jobsStatus": dig(found, "status.replicatedJobsStatus") or [],
    }
    if status != job.get("status"):
        await kubectl.patch("TrainJob", name, "status", status=status)


def _step(job, replicated):
    name, spec, labels = replicated["name"], dig(replicated, "template.spec.template.spec"), {}
    for patch in job["spec"].get("runtimePatches", ()):
        for each in dig(patch, "trainingRuntimeSpec.template.spec.replicatedJobs"):
            if each["name"] == name:
                labels |= dig(each, "template.spec.template.metadata.labels") or {}
                spec = spec | dig(each, "template.spec.template.spec")
    template = {"metadata": {"labels": labels}, "spec": spec | {"restartPolicy": "OnFailure"}}
    pods = job["spec"]["trainer"]["numNodes"] if name == "node" else 1
    after = {each["name"]: each["status"] for each in replicated.get("dependsOn", ())}
    return jobsets.replicated(name, 1, pods, after=after, template=template)
