"""Volcano Jobs, as short as a test needs them, and waiting for their phases."""

from tests.support import manifests
from tests.support.kubectl import dig
from tests.support.waiting import until

FLOW = "flow.volcano.sh/v1alpha1"


def task(name="worker", replicas=1, *, cpu=1, requests=None, pod=None, **fields):
    template = manifests.template(cpu, requests, **(pod or {}))
    return {"name": name, "replicas": replicas, "template": template, **fields}


def vcjob(name, *tasks, local_queue="team", labels=None, annotations=None, **spec):
    """In a Kueue queue, unless `local_queue` is None."""
    labels = ({manifests.QUEUE: local_queue} if local_queue else {}) | (labels or {})
    spec = {"schedulerName": "volcano", "tasks": list(tasks or [task()]), **spec}
    return manifests.manifest(
        "batch.volcano.sh/v1alpha1", "Job", name, labels=labels, annotations=annotations, spec=spec
    )


def on(event, action, **fields):
    """A policy, for an event or an exit code."""
    return {"exitCode" if isinstance(event, int) else "event": event, "action": action, **fields}


async def reaches(kubectl, name, phase, **counts):
    """The job's status, once it is in this phase with these counts."""

    def arrived(job):
        status = job.get("status", {})
        return dig(status, "state.phase") == phase and all(
            status.get(field, 0) == count for field, count in counts.items()
        )

    return (await kubectl.until("vcjob", name, arrived))["status"]


def command(action, name, **target):
    kind = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job"}
    if action.endswith("Queue"):
        kind = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue"}
    fields = {"action": action, "target": {**kind, "name": name, **target}}
    return manifests.manifest(
        "bus.volcano.sh/v1alpha1", "Command", f"{action.lower()}-{name}", **fields
    )


def names(pods):
    return [pod["metadata"]["name"] for pod in pods]


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


async def replaced(kubelets, job, old, count):
    """The job's running pods, once none of the old ones is among them."""
    await until(lambda: not uids(old) & kubelets.pods.keys(), f"{names(old)} to go")
    return await kubelets.running(job, count)


async def scale(kubectl, name, replicas):
    """Its last task."""
    tasks = (await kubectl.get("vcjob", name))["spec"]["tasks"]
    tasks[-1]["replicas"] = replicas
    await kubectl.patch("vcjob", name, spec={"tasks": tasks})


def cron_job(name, schedule="* * * * *", job=None, **spec):
    job = job or vcjob(name)
    metadata = {field: job["metadata"].get(field) or {} for field in ("labels", "annotations")}
    spec = {"schedule": schedule, "jobTemplate": {"metadata": metadata, "spec": job["spec"]}} | spec
    return manifests.manifest("batch.volcano.sh/v1alpha1", "CronJob", name, spec=spec)


def job_template(name, **spec):
    return manifests.manifest(FLOW, "JobTemplate", name, spec=vcjob(name, **spec)["spec"])


def job_flow(name, steps, **spec):
    """`steps` gives the names of the steps that each one depends on."""
    flows = [{"name": step, "dependsOn": {"targets": list(after)}} for step, after in steps.items()]
    labels = {manifests.QUEUE: "team"}
    return manifests.manifest(FLOW, "JobFlow", name, labels=labels, spec={"flows": flows} | spec)


def hyper_node(name, tier, *members, **spec):
    """A member is a node's name, or what `child`, `matching` or `labelled` gives."""
    listed = [_member(exactMatch={"name": m}) if isinstance(m, str) else m for m in members]
    spec = {"tier": tier, "members": listed, **spec}
    return manifests.manifest("topology.volcano.sh/v1alpha1", "HyperNode", name, spec=spec)


def child(name):
    return _member("HyperNode", exactMatch={"name": name})


def matching(pattern, kind="Node"):
    return _member(kind, regexMatch={"pattern": pattern})


def labelled(*expressions, **labels):
    return _member(labelMatch={"matchLabels": labels, "matchExpressions": list(expressions)})


def _member(kind="Node", **selector):
    return {"type": kind, "selector": selector}


def hard(tier):
    field = "highestTierName" if isinstance(tier, str) else "highestTierAllowed"
    return {"mode": "hard", field: tier}
