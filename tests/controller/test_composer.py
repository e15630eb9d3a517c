"""The controller's store of jobs that are made of pods, fed by hand."""

import itertools

import msgspec

from muster.controller.config import Settings
from muster.controller.state.informers import Informers
from tests.support import manifests, pods
from tests.support.manifests import KUEUE

GATED = {"schedulingGates": [{"name": f"{KUEUE}/admission"}]}
_VERSIONS = itertools.count(1)


def add(informer, manifest, namespace="lab"):
    meta, version = manifest["metadata"], str(next(_VERSIONS))
    meta |= {"namespace": namespace, "uid": f"uid-{version}", "resourceVersion": version}
    informer.observe("ADDED", msgspec.json.encode(manifest))
    return informer.get(namespace, meta["name"])


async def test_a_burst_of_pods_composes_their_group_once_and_keeps_its_uid():
    informers, versions = Informers(Settings()), []
    informers.composer.flush()
    for jobs in informers.jobs:
        jobs.listen(lambda old, new: versions.append(new))
    for each in pods.pod_group("g", 1000, **GATED):
        last = add(informers.pods, each)
    informers.composer.flush_job(last.job_uid)
    (job,) = versions
    assert informers.job(job.metadata.uid) is job
    assert len(job.pods) == len(informers.pods_by_job[job.metadata.uid]) == 1000

    add(informers.pods, pods.member("g", "", 1000, **GATED))  # its name sorts first
    informers.composer.flush_job(job.metadata.uid)
    assert len(informers.job(job.metadata.uid).pods) == 1001


async def test_a_label_adds_no_pod_to_another_namespaces_job():
    informers, claim = Informers(Settings()), {"labels": {"muster/job-uid": "theirs"}}
    add(informers.pods, pods.pod("before", **claim), "other")
    workload = manifests.workload("theirs")
    workload["metadata"]["labels"] = {f"{KUEUE}/job-uid": "theirs"}
    add(informers.workloads, workload)
    informers.composer.flush()
    add(informers.pods, pods.pod("after", **claim), "other")
    own = add(informers.pods, pods.pod("own", **claim))
    assert list(informers.pods_by_job["theirs"]) == [own]
