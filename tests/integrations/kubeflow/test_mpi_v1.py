"""A `v1` MPIJob's pods, and the script by which its launcher reaches its workers."""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from muster.api.errors import BadField
from muster.core.lifecycle.policy import Action, Cleanup, Trigger
from muster.core.lifecycle.state import JobState, ReplicaId
from muster.integrations.kubeflow.kubexec import agent
from muster.local.ports import LOOPBACK, Port
from tests.support import manifests
from tests.support.file_check import check_file
from tests.support.kubectl import dig
from tests.support.training import read, training_job, v1_mpi_job, variables

SERVE = ["/bin/sh", "/etc/mpi/kubexec.sh", "--serve"]


def with_containers(role, *containers, **spec):
    job = v1_mpi_job(**spec)
    dig(job, f"spec.mpiReplicaSpecs.{role}")["template"] = {"spec": {"containers": containers}}
    return job


def pod_of(job, role):
    return read(job).pod_builder(JobState(attempt=1))(ReplicaId(role, 0))


def files_of(job):
    return read(job).discovery([1])[0].body["data"]


def test_it_has_the_training_operators_hosts_labels_and_variables():
    job = v1_mpi_job(slotsPerWorker=2)
    files, launcher = files_of(job), pod_of(job, "launcher")
    assert files["hostfile"] == "train-worker-0 slots=2\ntrain-worker-1 slots=2\n"
    assert files["discover_hosts.sh"] == "#!/bin/sh\necho train-worker-1:2\n"
    assert variables(launcher) == {
        "OMPI_MCA_plm_rsh_agent": "/etc/mpi/kubexec.sh",
        "OMPI_MCA_orte_default_hostfile": "/etc/mpi/hostfile",
        "I_MPI_HYDRA_BOOTSTRAP": "rsh",
        "I_MPI_HYDRA_BOOTSTRAP_EXEC": "/etc/mpi/kubexec.sh",
        "NVIDIA_VISIBLE_DEVICES": "",
        "NVIDIA_DRIVER_CAPABILITIES": "",
    }
    labels = {key.partition("/")[2]: v for key, v in launcher["metadata"]["labels"].items()}
    assert (labels["job-role"], labels["operator-name"]) == ("master", "mpijob-controller")


def test_a_launcher_with_a_gpu_is_a_host():
    job = with_containers("Launcher", {"name": "a", "resources": {"limits": {manifests.GPU: 1}}})
    assert files_of(job)["hostfile"].startswith("train-launcher slots=1\ntrain-worker-0")
    assert "NVIDIA_VISIBLE_DEVICES" not in variables(pod_of(job, "launcher"))


def test_its_launcher_waits_for_the_workers_and_is_not_tried_again():
    policy = read(v1_mpi_job(cleanPodPolicy="All")).policy()
    launcher = policy.roles[0]
    assert [each.count for each in launcher.after] == [2]
    assert [r.action for r in launcher.rules if Trigger.FAILED in r.triggers] == [Action.FAIL]
    assert policy.cleanup is Cleanup.ALL
    with pytest.raises(BadField, match="cleanPodPolicy differs"):
        read(v1_mpi_job(cleanPodPolicy="All", run={"cleanPodPolicy": "None"})).policy()


@pytest.mark.parametrize(
    ("containers", "main", "commands"),
    [
        ([{"name": "a", "args": ["unused"]}], "", [SERVE]),
        ([{"name": "a", "command": ["x"]}, {"name": "b"}], "", [[*SERVE, "x"], []]),
        ([{"name": "a"}, {"name": "b", "command": ["x"]}], "b", [["sleep", "365d"], [*SERVE, "x"]]),
    ],
)
def test_the_container_that_is_entered_runs_the_agent(containers, main, commands):
    pod = pod_of(with_containers("Worker", *containers, mainContainer=main), "worker")
    assert [c.get("command", []) + c.get("args", []) for c in pod["spec"]["containers"]] == commands


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (v1_mpi_job(mainContainer="mpi", cleanPodPolicy="Running"), None),
        (v1_mpi_job(mpiImplementation="Intel"), "does not act on spec.mpiImplementation"),
        (training_job("MPIJob", roles={"Launcher": 1}, mainContainer="a"), "spec.mainContainer"),
        (v1_mpi_job(mainContainer="other"), "no container called 'other'"),
        (with_containers("Worker", {"name": "a"}, {"name": "b"}, mainContainer="b"), "a command"),
        (with_containers("Launcher", {"name": "a", "args": ["/opt/kube/kubectl"]}), "kubexec.sh"),
    ],
)
def test_muster_check_reads_each_version_as_that(job, words):
    findings, _ = check_file(json.dumps(job).encode(), "job.yaml")
    assert [words in each.message for each in findings] == [True] * bool(words)


def test_only_the_holder_of_the_jobs_key_can_run_a_command(tmp_path, capfd):
    key, port = secrets.token_bytes(32), Port()
    (tmp_path / "key").write_bytes(key)
    # On a port that this test has reserved, and not one that another program may have.
    script = f"import agent as a, sys; a.port_of = lambda *_: {port.number}; a.main(*sys.argv[1:])"
    words = ["serve", tmp_path / "key", "train-worker-0", LOOPBACK]
    folder = Path(agent.__file__).parent
    worker = subprocess.Popen([sys.executable, "-c", script, *words], cwd=folder, process_group=0)
    try:
        assert worker.wait() == 0
        with pytest.raises(ConnectionError):
            agent.run(b"another job's", LOOPBACK, port.number, f"touch {tmp_path}/no".encode())
        assert agent.run(key, LOOPBACK, port.number, b"seq 50000; echo oops >&2; exit 3") == 3
        assert agent.run(key, LOOPBACK, port.number, b"kill -9 $$") == 137
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)
    out, err = capfd.readouterr()
    assert (out.split() == [*map(str, range(1, 50001))], err) == (True, "oops\n")
    assert not (tmp_path / "no").exists()
