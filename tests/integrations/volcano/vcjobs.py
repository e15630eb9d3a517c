"""Volcano Jobs as the controller reads them, and their pods and dependents."""

import json

from muster.api.k8s.meta import reader
from muster.core.lifecycle.state import JobState, ReplicaId
from muster.integrations.volcano.job.job import Job
from tests.support.volcano import vcjob


def read(*tasks, name="j", status=None, **spec):
    body = vcjob(name, *tasks, local_queue=None, **spec) | {"status": status or {}}
    body["metadata"] |= {"namespace": "team", "uid": "1234"}
    return reader(Job)(json.dumps(body).encode())


def pod(job, task, index=0, state=None):
    job.policy()
    return job.pod_builder(state or JobState(attempt=1))(ReplicaId(task, index))


def dependents(job):
    """By `Kind/name`."""
    bodies = (each.body for each in job.dependents(lambda: ("PRIVATE", "PUBLIC")))
    return {f"{body['kind']}/{body['metadata']['name']}": body for body in bodies}


def variables(job, task, index=0, kind="containers"):
    """As the first container of that kind would see them."""

    def value(entry):
        if "value" in entry:
            return entry["value"]
        source = entry["valueFrom"]["configMapKeyRef"]
        return dependents(job)[f"ConfigMap/{source['name']}"]["data"][source["key"]]

    container = pod(job, task, index)["spec"][kind][0]
    return {entry["name"]: value(entry) for entry in container.get("env", ())}
