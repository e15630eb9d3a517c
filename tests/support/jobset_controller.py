"""A stand-in for the JobSet controller. Its Jobs are real, and Kubernetes runs them.

Like the real one, it creates a replicated job's Jobs once its dependencies are met, and does so
even while the JobSet is suspended. When it resumes a Job, it merges the labels, node selector and
scheduling gates of the JobSet's template into the Job's. It has no failure policy.
"""

import asyncio
import contextlib
import copy
import hashlib

from muster.install import apply as install_apply
from muster.install.manifests import rbac
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.errors import KubeError
from tests.support import accounts, incumbents, manifests
from tests.support.jobsets import EXCLUSIVE, PREFIX
from tests.support.kubectl import Kubectl, condition, dig

DEFINITION = incumbents.definition("jobsets", "jobset.x-k8s.io", "JobSet", "v1alpha2")
_RULE = {
    "apiGroups": ["batch", "jobset.x-k8s.io"],
    "resources": ["jobs", "jobs/status", "jobsets", "jobsets/status"],
    "verbs": ["*"],
}
_ROLE = manifests.manifest(f"{rbac.GROUP}/v1", "ClusterRole", "jobset-controller", rules=[_RULE])


@contextlib.asynccontextmanager
async def running(admin):
    """It has only the real one's rights, so muster's policies and webhooks apply to it."""
    await install_apply.apply(admin.client, [_ROLE])
    plane = admin._plane
    path = await accounts.with_role(admin, plane, _ROLE["metadata"]["name"], plane.folder)
    client = Client(kubeconfig.load([path]))
    kubectl = Kubectl(client, admin.namespace, plane)

    async def run():
        while True:
            with contextlib.suppress(KubeError):
                jobsets = await kubectl.list("JobSet")
                jobs = await kubectl.list("Job", f"{PREFIX}jobset-name")
                for jobset in jobsets:
                    await _reconcile(
                        kubectl, jobset, {job["metadata"]["name"]: job for job in jobs}
                    )
            await asyncio.sleep(0.25)

    async with client, asyncio.TaskGroup() as tasks:
        task = tasks.create_task(run())
        yield
        task.cancel()


async def _reconcile(kubectl, jobset, jobs):
    name, suspend = jobset["metadata"]["name"], jobset["spec"].get("suspend", False)
    counts, reached = [], set()
    for replicated in jobset["spec"]["replicatedJobs"]:
        names = [f"{name}-{replicated['name']}-{i}" for i in range(replicated["replicas"])]
        is_due = all((d["name"], d["status"]) in reached for d in replicated["dependsOn"])
        for index, job_name in enumerate(names if is_due else ()):
            if job_name not in jobs:
                await kubectl.create(_job(jobset, replicated, index))
            elif jobs[job_name]["spec"]["suspend"] != suspend and not _is_done(jobs[job_name]):
                await _set_suspend(kubectl, jobs[job_name], replicated, suspend)
        own = _count([jobs[each] for each in names if each in jobs])
        counts.append({"name": replicated["name"], **own})
        if own["ready"] + own["succeeded"] == len(names):
            reached.add((replicated["name"], "Ready"))
        if own["succeeded"] == len(names):
            reached.add((replicated["name"], "Complete"))
    is_complete = all((each["name"], "Complete") in reached for each in counts)
    conditions = [incumbents.condition("Suspended") | {"status": str(suspend)}]
    conditions += [incumbents.condition("Completed")] * is_complete
    status = {"conditions": conditions, "replicatedJobsStatus": counts}
    if status != jobset.get("status"):
        await kubectl.patch("JobSet", name, "status", status=status)


def _job(jobset, replicated, index):
    meta, spec = jobset["metadata"], copy.deepcopy(replicated["template"]["spec"])
    values = {"jobset-name": meta["name"], "jobset-uid": meta["uid"], "job-index": str(index)}
    labels = {PREFIX + key: value for key, value in values.items()}
    labels[f"{PREFIX}replicatedjob-name"] = replicated["name"]
    name = f"{meta['name']}-{replicated['name']}-{index}"
    labels[f"{PREFIX}job-key"] = hashlib.sha1(f"{meta['namespace']}/{name}".encode()).hexdigest()
    of_pods = spec["template"].setdefault("metadata", {})
    of_pods.setdefault("labels", {}).update(labels)
    if level := meta.get("annotations", {}).get(EXCLUSIVE):
        of_pods.setdefault("annotations", {}).update(labels | {EXCLUSIVE: level})
    spec |= {"completionMode": "Indexed", "suspend": jobset["spec"].get("suspend", False)}
    return incumbents.owned(
        manifests.manifest("batch/v1", "Job", name, labels=labels, spec=spec), jobset
    )


async def _set_suspend(kubectl, job, replicated, suspend):
    name, spec = job["metadata"]["name"], {"suspend": suspend}
    if not suspend:
        await kubectl.patch("Job", name, "status", status={"startTime": None})
        given = replicated["template"]["spec"]["template"]
        merged = {
            key: given["spec"][key]
            for key in ("nodeSelector", "schedulingGates")
            if key in given["spec"]
        }
        spec["template"] = {"metadata": given.get("metadata", {}), "spec": merged}
    await kubectl.patch("Job", name, spec=spec)


def _is_done(job):
    return condition(job, "Complete") is not None


def _count(jobs):
    def pods(job, *fields):
        return sum(dig(job, f"status.{field}") or 0 for field in fields)

    unfinished = [job for job in jobs if not _is_done(job)]
    return {
        "ready": sum(
            pods(job, "ready", "succeeded") >= job["spec"]["parallelism"] for job in unfinished
        ),
        "active": sum(pods(job, "active") > 0 for job in unfinished),
        "succeeded": len(jobs) - len(unfinished),
    }
