"""Taking over `v1` MPIJobs, whose version must survive, and a JobFlow that is half done."""

import pytest

from muster.kube.errors import Invalid
from muster.kube.resource import Json, Key, Resource
from tests.support import accounts, incumbents, manifests, training
from tests.support.incumbents import owned, pod
from tests.support.kubectl import dig
from tests.support.volcano import job_flow, job_template, names, task, uids, vcjob

V1 = Resource("kubeflow.org/v1", "mpijobs")


async def leave_a_flow(kubectl):
    """Its first step has succeeded and is gone, its second runs, and its third has no Job yet."""
    client, flows = kubectl.client, "flow.volcano.sh"
    for group, kind in (("batch.volcano.sh", "Job"), (flows, "JobFlow"), (flows, "JobTemplate")):
        crd = incumbents.definition(f"{kind.lower()}s", group, kind, "v1alpha1")
        await incumbents.create(client, crd)
    for name in "abc":
        await incumbents.create(client, job_template(name, tasks=[task(cpu="10m")]))
    flow = job_flow("f", {"a": "", "b": "a", "c": "ab"})
    flow = await incumbents.create(client, flow | {"metadata": {"name": "f"}})
    done = {"state": {"phase": "Running"}, "jobStatusList": [{"name": "f-a", "state": "Completed"}]}
    await kubectl.patch("JobFlow", "f", "status", status=done)
    second = await incumbents.create(client, owned(vcjob("f-b", local_queue=None), flow))
    await kubectl.create(pod("f-b-worker-0", second))


async def test_they_go_on_beside_new_jobs_of_both_versions(
    plane, kubectl, kubelets, controller, muster
):
    client, roles = kubectl.client, {"Launcher": 1, "Worker": 1}
    await incumbents.create(
        client, incumbents.definition("mpijobs", "kubeflow.org", "MPIJob", "v1")
    )
    old = await incumbents.create(client, training.v1_mpi_job("old", roles))
    config = manifests.manifest("v1", "ConfigMap", "old-config", data={"kubexec.sh": "theirs"})
    await kubectl.create(pod("old-launcher", old), pod("old-worker-0", old), owned(config, old))
    before = uids(await kubelets.running("old", 2))
    await leave_a_flow(kubectl)

    code, said = await muster("install", "--crds-only", "--take-over")
    assert code == 0, said
    await kubectl.create(training.v1_mpi_job("new", roles))
    await kubectl.create(training.training_job("MPIJob", "ssh", roles))
    for name, version in (("old", "v1"), ("new", "v1"), ("ssh", "v2beta1")):
        key = Key("default", name)
        await client.patch(V1, key, {"metadata": {"labels": {"as": "v1"}}})
        await kubectl.patch("MPIJob", name, metadata={"labels": {"as": "v2beta1"}})
        assert dig(await client.get(V1, key, Json), "spec.writtenAs") == version
    with pytest.raises(Invalid, match="the other API version"):
        await client.patch(V1, Key("default", "ssh"), {"spec": {"writtenAs": None}})
    await accounts.grant(plane)
    await controller.start()

    for name, secret in (("new", "new-kubexec"), ("ssh", "ssh-ssh")):
        await kubelets.running(name, 2)
        assert await kubectl.get("Secret", secret)
    await training.reaches(kubectl, "Running", "old", "MPIJob")
    found = await kubectl.until("ConfigMap", "old-config", lambda c: "hostfile" in c["data"])
    assert "exec /opt/kube/kubectl exec" in found["data"]["kubexec.sh"]
    assert uids(kubelets.live("old")) == before
    await kubelets.exit(kubelets.live("old")[0])
    await training.reaches(kubectl, "Succeeded", "old", "MPIJob")
    await kubectl.until_gone("ConfigMap", "old-config")

    await kubelets.finish("f-b")
    await kubelets.finish("f-c")
    await kubectl.until("JobFlow", "f", lambda flow: dig(flow, "status.state.phase") == "Succeed")
    assert (names(await kubectl.list("vcjob")), kubelets.seen["f-b"]) == (["f-b", "f-c"], 1)
