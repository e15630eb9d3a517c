"""A job of any kind, written as the first release accepts it."""

import json

from tests.support import manifests, training, volcano

KINDS = ("Job", "vcjob", *training.KINDS)
_LEADERS = {"MPIJob": "Launcher", "TFJob": "Chief", "JAXJob": "Worker"}


def job(kind, name, template, pods, *, local_queue=None, volcano_queue=None, labels=None):
    labels = ({manifests.QUEUE: local_queue} if local_queue else {}) | (labels or {})
    queue = {"queue": volcano_queue} if volcano_queue else {}
    if kind == "Job":
        return manifests.job(
            name, None, pods=pods, labels=labels, template=template, backoffLimit=1
        )
    if kind == "vcjob":
        task = volcano.task(replicas=pods, template=template)
        return volcano.vcjob(name, task, local_queue=None, labels=labels, **queue)
    roles = {_LEADERS.get(kind, "Master"): 1}
    roles["Worker"] = roles.get("Worker", 0) + pods - 1
    roles = {role: count for role, count in roles.items() if count}
    run = {"schedulingPolicy": queue} if queue else {}
    return training.training_job(kind, name, roles, template=template, run=run, labels=labels)


async def listed(muster):
    """What `muster jobs` shows, by name."""
    shown = await muster.ok("jobs", "--all-namespaces", "--output=json")
    return {each["name"]: each for each in json.loads(shown.out)["items"]}


def lasting(listing, *fields):
    """What no upgrade may change in it."""
    fields = ("kind", "uid", "state", "exitCode", "createdAt", "finishedAt", *fields)
    return {name: {field: each[field] for field in fields} for name, each in listing.items()}
