"""The commands, on Kubeflow's jobs."""

from tests.cli.conftest import KUEUE
from tests.cli.shell import ROOT
from tests.support.training import pytorch_job, v1_mpi_job
from tests.support.waiting import until


async def test_the_example_runs(muster):
    ran = await muster.ok("run", "-f", ROOT / "examples" / "pytorch-job.yaml")
    assert "[master-0] rank 0 of 3, attempt 1, port 23456\n" in ran.out


async def test_a_pod_that_no_node_can_honour_fails_the_job_whatever_its_policy(muster):
    bare = {"name": "main", "image": "any"}
    job = pytorch_job(policy="OnFailure", template={"spec": {"containers": [bare]}})
    (await muster("run", "-f", muster.manifest(job))).refused("NoCommand", "Set `command`")


async def test_a_v1_mpijobs_launcher_runs_commands_in_its_workers(muster):
    launch = "for h in $(cut -d ' ' -f 1 /etc/mpi/hostfile); do /etc/mpi/kubexec.sh $h {}; done"
    launcher = {"image": "any", "command": ["sh", "-c", launch.format("echo in '$HOSTNAME'")]}
    job = v1_mpi_job(template={"spec": {"containers": [launcher]}})
    bare = {"spec": {"containers": [{"name": "mpi", "image": "any"}]}}
    job["spec"]["mpiReplicaSpecs"]["Worker"]["template"] = bare
    ran = await muster.ok("run", "-f", muster.manifest(job))
    assert "in train-worker-0" in ran.out
    assert "in train-worker-1" in ran.out

    older = job | {"apiVersion": "kubeflow.org/v1alpha2"}
    (await muster("run", "-f", muster.manifest(older))).refused("kubeflow.org/v2beta1")


async def test_each_field_that_nothing_acts_on_is_named(muster, kubectl):
    main = {"image": "any", "command": ["true"], "resource": {"limits": {"nvidia.com/gpu": 1}}}
    template = {"spec": {"containers": [main]}}
    job = pytorch_job(roles={"Worker": 1}, template=template, run={"maxRetries": 1})
    job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["nodeSelector"] = {"a": "b"}
    spec = {"clusterQueue": kubectl.namespace, "stopPolicies": "Hold"}
    queue = {"apiVersion": KUEUE, "kind": "LocalQueue", "metadata": {"name": "q"}, "spec": spec}

    ran = await muster.ok("run", "-f", muster.manifest(queue, job | {"runPolicy": {}}))

    of_queue, of_job = (line for line in ran.err.splitlines() if line.startswith("warning:"))
    assert "line 1: LocalQueue q: muster does not act on spec.stopPolicies;" in of_queue
    in_pod = "spec.containers[0].resource in the template of worker"
    for field in (
        "spec.runPolicy.maxRetries",
        "Worker.template.nodeSelector",
        " runPolicy",
        in_pod,
    ):
        assert field in of_job

    async def told_on_the_job_too():
        return any(in_pod in event["message"] for event in await kubectl.list("Event"))

    await until(told_on_the_job_too)


async def test_jobs_that_run_at_once_on_one_machine_do_not_share_a_port(muster):
    main = {"image": "any", "command": ["sh", "-c", "echo port=$MASTER_PORT"]}
    template = {"spec": {"containers": [main]}}
    jobs = (pytorch_job(name, {"Master": 1}, template=template) for name in ("one", "two"))
    ran = await muster.ok("run", "-f", muster.manifest(*jobs))
    assert len({line.partition("port=")[2] for line in ran.out.splitlines()}) == 2, ran
