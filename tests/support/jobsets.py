"""JobSets, as short as a test needs them."""

import json

from muster.api.schema.ignored_fields import noting_reader
from muster.integrations.jobset.job import JobSet
from tests.support import manifests
from tests.support.kubectl import condition, dig
from tests.support.waiting import until

API_VERSION = "jobset.x-k8s.io/v1alpha2"
PREFIX = "jobset.sigs.k8s.io/"
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"


def replicated(name="work", replicas=1, pods=1, *, after=None, template=None, **job):
    """`after` gives the status that it depends on, by replicated job. None leaves a field out."""
    spec = {"parallelism": pods, "completions": pods, "backoffLimit": 0} | job
    spec = {key: value for key, value in spec.items() if value is not None}
    depends_on = [{"name": other, "status": status} for other, status in (after or {}).items()]
    body = {"spec": spec | {"template": template or manifests.template()}}
    return {"name": name, "replicas": replicas, "dependsOn": depends_on, "template": body}


def jobset(name="set", *jobs, queue=None, annotations=None, **spec):
    return manifests.manifest(
        API_VERSION,
        "JobSet",
        name,
        labels={manifests.QUEUE: queue} if queue else None,
        annotations=annotations,
        spec={"replicatedJobs": list(jobs or [replicated()]), **spec},
    )


def read(manifest, kind=JobSet):
    """As the controller does."""
    metadata = manifest["metadata"] | {"namespace": "lab", "uid": "1234"}
    return noting_reader(kind)(json.dumps(manifest | {"metadata": metadata}).encode())


def by_name(kubelets, name):
    """A JobSet's pods that run, and are not being deleted."""
    return {
        pod["metadata"]["name"]: pod
        for pod in kubelets.pods.values()
        if pod["metadata"].get("labels", {}).get(f"{PREFIX}jobset-name") == name
        and pod["status"]["phase"] == "Running"
        and "deletionTimestamp" not in pod["metadata"]
    }


async def running(kubelets, name, count, unlike=()):
    """Its pods by name, once so many run, of which none is one of `unlike`."""
    old = {pod["metadata"]["uid"] for pod in unlike}

    def probe():
        pods = by_name(kubelets, name)
        is_new = old.isdisjoint(pod["metadata"]["uid"] for pod in pods.values())
        return len(pods) == count and is_new and pods

    return await until(probe, lambda: f"{count} pods of {name}: {list(by_name(kubelets, name))}")


async def ends(kubectl, name, state):
    found = await kubectl.until("JobSet", name, lambda found: dig(found, "status.terminalState"))
    assert condition(found, state)[0] == "True", found["status"]
    return found
