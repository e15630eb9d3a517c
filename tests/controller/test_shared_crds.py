"""The JobSet controller's CRD is applied over muster's, while a JobSet runs."""

from muster.api.schema import crd
from muster.controller.state.discovery import crd_name, unmanaged_kinds
from muster.integrations.jobset.job import JobSet
from muster.kube.resource import CRDS, Key
from tests.support import jobsets, kuberay
from tests.support.kubectl import dig
from tests.support.manifests import job, queue
from tests.support.waiting import until


async def test_a_job_set_is_handed_over_and_no_other_job_is_disturbed(muster, kubectl, kubelets):
    handed_over = jobsets.jobset("set", jobsets.replicated(pods=2), queue="team")
    await kubectl.create(*queue(cpu=3), job("bystander"), handed_over)
    before = await kubelets.running("bystander")
    await until(lambda: len(kubelets.pods) == 3)

    async def is_musters():
        return not await unmanaged_kinds(kubectl.client, frozenset({JobSet}))

    key, theirs = (
        Key("", crd_name(JobSet)),
        kuberay.definition(JobSet.group(), "JobSet", "v1alpha2"),
    )
    await kubectl.client.apply(CRDS, key, theirs, manager="theirs")
    try:
        await kubectl.until("JobSet", "set", lambda found: found["spec"].get("suspend"))
        stopped = {"conditions": None, "replicatedJobsStatus": None}  # as its controller would say
        await kubectl.patch("JobSet", "set", "status", status=stopped)
        gates = "spec.replicatedJobs.0.template.spec.template.spec.schedulingGates"
        await kubectl.until("JobSet", "set", lambda found: dig(found, gates))
        (left,) = await until(lambda: len(kubelets.pods) == 1 and [*kubelets.pods])
        assert left == before[0]["metadata"]["uid"]
        await kubectl.delete("JobSet", "set")
    finally:
        await kubectl.client.apply(CRDS, key, crd.definition(JobSet))
        await until(is_musters)
