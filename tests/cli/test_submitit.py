"""The real submitit and the real Hydra, on muster."""

import asyncio
import contextlib
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest.mock import AsyncMock

import pytest
import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError, UncompletedJobError

from muster.api.k8s.meta import reader
from muster.api.kueue.workload import Workload
from muster.cli.follow.tracker import TrackedJob
from muster.cli.submit.flags import Flags
from muster.integrations.kubeflow.pytorch import PyTorchJob
from muster.sdk.job import Job
from muster.sdk.submitit_plugin import jobs
from muster.sdk.submitit_plugin.parameters import DEFAULTS, read_parameters
from tests.support.training import pytorch_job
from tests.support.waiting import until

HYDRA_APP = """
import os, pathlib, hydra

@hydra.main(version_base=None)
def main(config):
    pathlib.Path(f"lr-{config.lr}").write_text(os.environ["MUSTER_JOB"])

main()
"""


@pytest.fixture
def executor(cluster_env, kubectl, monkeypatch, tmp_path):
    monkeypatch.setenv("MUSTER_HOME", cluster_env["MUSTER_HOME"])
    monkeypatch.chdir(tmp_path)

    def make(*, timeouts=3, **parameters):
        made = submitit.AutoExecutor(tmp_path / "%j", "muster", slurm_max_num_timeout=timeouts)
        ours = {"muster_namespace": kubectl.namespace, "muster_local": True, "muster_cpu": "10m"}
        made.update_parameters(**ours | parameters)
        return made

    return make


async def test_a_script_for_slurm(executor, muster, monkeypatch):
    def where():
        env = submitit.helpers.TorchDistributedEnvironment().export()
        print("in", os.environ["FROM_SETUP"])
        return submitit.JobEnvironment().job_id, env.rank, env.local_rank, env.world_size

    class Training(submitit.helpers.Checkpointable):
        runs = 0

        def __call__(self, near_its_limit=False):
            self.runs += 1
            if self.runs > 1:
                return self.runs
            if near_its_limit:  # on a slow machine, muster's own signal came before the handler
                time.sleep(2)
                os.kill(os.getppid(), signal.SIGURG)
            else:
                Path("training").touch()
            return threading.Event().wait()

    monkeypatch.setattr(submitit.JobEnvironment, "USR_SIG", "URG")  # ignored until it is handled
    timed_out = executor(slurm_time="10:00", slurm_signal_delay_s=599).submit(Training(), True)
    slurm = executor(nodes=2, tasks_per_node=2, slurm_setup=["export FROM_SETUP=yes"])
    slurm.update_parameters(slurm_account="lab")
    with pytest.warns(UserWarning, match="--account=lab is not acted on"):
        gang = slurm.submit(where)
    sweep = executor(name="Sweep").map_array(lambda a, b: a // b, [6, 1], [3, 0])
    held = executor(timeouts=0, slurm_gres="gpu:1").submit(Training())
    with (plain := executor(slurm_dependency=f"afterok:{held.job_id}")).batch():
        later, cancelled = plain.submit(int, "1"), plain.submit(int, "2")
    too_large = executor(gpus_per_node=2).submit(int)

    assert (later.state, later.job_id[9:]) == ("PENDING", "_0")
    cancelled.cancel()
    assert (cancelled.state, cancelled.done()) == ("CANCELLED", True)
    with pytest.raises(UncompletedJobError, match=r"nvidia\.com/gpu"):
        too_large.result()
    assert gang.results() == [(gang.job_id, rank, rank % 2, 4) for rank in range(4)]
    assert "in yes" in gang.task(3).stdout()
    assert pickle.loads(pickle.dumps(sweep[0])).result() == 2
    with pytest.raises(FailedJobError, match="ZeroDivisionError"):
        sweep[1].result()

    assert timed_out.result() == 2
    assert "this job is timed-out" in timed_out.stderr()

    await until(Path("training").exists)
    await muster.ok("hold", held.muster_job.name)
    await muster.ok("resume", held.muster_job.name)
    assert (held.result(), later.result()) == (2, 1)
    assert (await muster.listed())[held.muster_job.name]["requests"]["nvidia.com/gpu"] == 1


async def test_a_sweep_of_hydras(cluster_env, kubectl, tmp_path):
    (tmp_path / "app.py").write_text(HYDRA_APP)
    settings = (f"namespace={kubectl.namespace}", "cpu=10m", "partition=default", "timeout_min=10")
    command = [sys.executable, "app.py", "-m", "+lr=1,2", "hydra/launcher=submitit_muster"]
    command += (f"hydra.launcher.{each}" for each in settings)
    await asyncio.to_thread(subprocess.run, command, env=cluster_env, cwd=tmp_path, check=True)
    jobs = {job["metadata"]["name"] for job in await kubectl.list("PyTorchJob")}
    assert {(tmp_path / f"lr-{lr}").read_text() for lr in (1, 2)} == jobs


@pytest.mark.parametrize("volume", [None, "data:/elsewhere", "data:/tmp:ro"])
async def test_another_cluster_needs_a_shared_folder(executor, proxy, volume):
    options = {"muster_local": False, "muster_kubeconfig": proxy.kubeconfig}
    remote = executor(muster_image="any", muster_volume=volume, **options)
    with pytest.raises(FailedSubmissionError, match="muster_volume='CLAIM:PATH'"):
        await asyncio.to_thread(remote.submit, int)


def test_other_executors_keep_their_parameters(tmp_path):
    executors = submitit.core.plugins.get_executors()
    others = {
        name
        for key, each in executors.items()
        if key != "muster"
        for name in each._valid_parameters()
    }
    assert not others & executors["muster"]._valid_parameters()
    assert submitit.AutoExecutor(tmp_path).cluster != "muster"


@pytest.mark.parametrize(
    ("given", "options"),
    [
        ({}, {"nodes": 1, "cpu": "1", "gpus": "0", "time": "0:0:300", "signal": "USR2@90"}),
        ({"mem_gb": 1.5, "timeout_min": 1}, {"memory": "1536Mi", "signal": "USR2@30"}),
        ({"timeout_min": 5, "slurm_time": "1-12"}, {"time": "0:0:129600"}),
        (
            {"tasks_per_node": 4, "cpus_per_task": 3, "slurm_gpus_per_task": 2},
            {"cpu": "12", "gpus": "8"},
        ),
        (
            {"slurm_gres": "gpu:2", "slurm_cpus_per_gpu": 5, "slurm_mem_per_gpu": "4GB"},
            {"cpu": "10", "memory": "8192Mi"},
        ),
        ({"cpus_per_task": 2, "slurm_mem_per_cpu": "500"}, {"memory": "1000Mi"}),
        (
            {"slurm_additional_parameters": {"gpus-per-node": 2, "partition": "a"}},
            {"gpus": "2", "queue": "a"},
        ),
        (
            {"slurm_dependency": "afterok:12:34_5,afterany:6"},
            {"after_ok": ["*-12", "*-34-5"], "after_any": ["*-6"]},
        ),
    ],
)
def test_slurms_parameters(tmp_path, given, options):
    executor = submitit.AutoExecutor(tmp_path, "muster")
    executor.update_parameters(**given)
    flags = read_parameters(DEFAULTS | executor.parameters, Flags(), "USR2").flags
    assert {name: getattr(flags, name) for name in options} == options


@pytest.mark.parametrize("name", ["time", "mem", "dependency"])
def test_a_bad_parameter_is_named(tmp_path, name):
    executor = submitit.AutoExecutor(tmp_path, "muster")
    executor.update_parameters(**{f"slurm_{name}": "soon"})
    with pytest.raises(FailedSubmissionError, match=f"--{name}=soon: write"):
        executor.submit(int)


@pytest.mark.parametrize(("evictions", "state"), [(0, "FAILED"), (1, "PENDING")])
async def test_looking_deletes_no_job_that_has_run(monkeypatch, evictions, state):
    stats = {"schedulingStats": {"evictions": [{"reason": "Preempted", "count": 1}]}}
    status = {"muster": {"wait": "TooLarge", "reason": "too large"}} | (stats if evictions else {})
    job = reader(PyTorchJob)(json.dumps(pytorch_job("j", {"Worker": 1})).encode())
    tracked = TrackedJob(job, local=False)
    tracked.on_workload(reader(Workload)(json.dumps({"status": status}).encode()), True)
    monkeypatch.setattr(jobs, "objects", AsyncMock(return_value=[job]))
    monkeypatch.setattr(jobs, "track", lambda *_: contextlib.nullcontext([tracked]))
    monkeypatch.setattr(jobs.following, "is_stuck", AsyncMock(return_value=True))
    monkeypatch.setattr(jobs, "delete_job", delete := AsyncMock())
    infos = await jobs._look(None, {"1": Job("j", "lab", job.metadata.uid, None, False)})
    assert (infos["1"]["State"], delete.called) == (state, not evictions)
