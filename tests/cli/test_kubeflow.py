"""The commands, on Kubeflow's jobs."""

from tests.cli.shell import ROOT
from tests.support.training import pytorch_job, training_job


async def test_the_example_runs(muster):
    ran = await muster.ok("run", "-f", ROOT / "examples" / "pytorch-job.yaml")
    assert "[master-0] rank 0 of 3, attempt 1, port 23456\n" in ran.out


async def test_a_pod_that_no_node_can_honour_fails_the_job_whatever_its_policy(muster):
    bare = {"name": "main", "image": "any"}
    job = pytorch_job(policy="OnFailure", template={"spec": {"containers": [bare]}})
    (await muster("run", "-f", muster.manifest(job))).refused("NoCommand", "Set `command`")


async def test_the_older_mpijob_is_refused_with_the_version_to_use(muster):
    job = training_job("MPIJob", roles={"Launcher": 1}) | {"apiVersion": "kubeflow.org/v1"}
    (await muster("run", "-f", muster.manifest(job))).refused("kubeflow.org/v2beta1")
