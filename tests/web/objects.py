"""Objects as a cluster would hold them, for the tests that need no cluster."""

from datetime import UTC, datetime

import msgspec

from muster.api.k8s.pod import Pod
from muster.api.kueue.constants import workload_name
from muster.api.kueue.workload import Workload
from muster.integrations.batch.job import Job
from muster.view.summaries import summarize
from tests.support import manifests
from tests.support.manifests import GPU

NOW = 1_900_000_000
HOUR = 3600
ROUTES = {("lab", "team"): "vision"}


def make(model, manifest=None, **fields):
    return msgspec.json.decode(msgspec.json.encode((manifest or {}) | fields), type=model)


def stamp(at):
    return at and datetime.fromtimestamp(at, UTC).isoformat()


def holds(kind, at, message=""):
    return {"type": kind, "status": "True", "lastTransitionTime": stamp(at), "message": message}


def status_using(gpus):
    usage = [{"name": "any", "resources": [{"name": GPU, "total": gpus}]}]
    return {"conditions": [holds("Active", NOW)], "flavorsReservation": usage}


def preempted(at, by="urgent", gpus=2):
    """An attempt that ended at this time, after an hour on node-7."""
    times = {"admittedAt": stamp(at - HOUR), "endedAt": stamp(at)}
    ending = {"cause": "Preempted", "preemptor": {"queue": "speech", "job": by, "uid": by}}
    return {"number": 1, "queue": "vision", "gpus": gpus, "nodes": ["node-7"], **times, **ending}


def child_of(job, name):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": job, "controller": True}
    return {"namespace": "lab", "name": name, "uid": name, "ownerReferences": [owner]}


def pod(job, node="node-1", gpus=1, phase="Running", name=None, **status):
    spec = manifests.template(requests={"cpu": 1, GPU: gpus}, nodeName=node)["spec"]
    meta = child_of(job, name or f"{job}-pod")
    return make(Pod, metadata=meta, spec=spec, status={"phase": phase, **status})


def job(name, *, gpus=1, age=0, queue="team", admitted=None, ended=None, limit=None, **status):
    """With its Workload and its pods. Its UID is its name."""
    manifest = manifests.job(name, queue, requests={GPU: gpus}, suspend=not admitted)
    manifest["metadata"] |= {"namespace": "lab", "uid": name, "creationTimestamp": stamp(NOW - age)}
    notes = {"wait": "Quota", "reason": "waiting for quota"} | status.pop("notes", {})
    conditions = status.pop("conditions", [])
    if admitted:
        granted = [{"resourceUsage": {GPU: gpus}}]
        status["admission"] = {"clusterQueue": "vision", "podSetAssignments": granted}
        conditions += [holds("QuotaReserved", admitted), holds("Admitted", admitted)]
    if ended:
        conditions.append(holds("Finished", ended))
        manifest["status"] = {"conditions": [holds("Complete", ended)]}
    job = make(Job, manifest)
    workload = make(
        Workload,
        metadata=child_of(name, workload_name(job)),
        spec={"queueName": queue, "maximumExecutionTimeSeconds": limit},
        status={"conditions": conditions, "muster": {} if admitted else notes, **status},
    )
    return job, workload, [pod(name, gpus=gpus)] if admitted and not ended else []


def entry(name, **options):
    return summarize(*job(name, **options), ROUTES)
