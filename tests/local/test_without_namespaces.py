"""A machine on which bubblewrap fails, as it does on Ubuntu 24.04."""

import subprocess
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import pytest

from tests.cli.shell import Shell, environment
from tests.local.harness import container
from tests.local.test_pod_environment import (  # noqa: F401 (they run here too, on this file's cluster)
    test_finds_peers_and_services_that_come_later,
    test_reaches_the_api_server_as_its_service_account,
    test_volumes,
    test_what_is_written_beside_a_mount_is_kept,
    test_what_is_written_in_no_particular_folder_is_kept,
)
from tests.local.test_up_and_down import programs_with
from tests.support.manifests import manifest
from tests.support.process import MUSTER
from tests.support.training import training_job

DENIED = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
SMALL = {"requests": {"cpu": "10m"}}


@pytest.fixture(scope="module")
def env(programs: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[dict[str, str]]:
    home = tmp_path_factory.mktemp("user")
    env = environment(home, programs_with(programs, home / "bin", "bwrap", DENIED))
    subprocess.run([*MUSTER, "up"], env=env, check=True)
    yield env
    subprocess.run([*MUSTER, "down", "--delete"], env=env, check=True)


@pytest.fixture(scope="module")
def shared_home(env: dict[str, str]) -> Path:
    return Path(env["MUSTER_HOME"])


@pytest.fixture
async def muster(env: dict[str, str], tmp_path: Path) -> AsyncIterator[Shell]:
    yield (shell := Shell(env, tmp_path))
    await shell.close()


async def test_volcanos_plugins(muster: Shell):
    script = "getent hosts $(cat /etc/volcano/main.host); head -1 /root/.ssh/id_rsa"
    pod = {"restartPolicy": "Never", "containers": [container(script, resources=SMALL)]}
    tasks = [{"name": "main", "replicas": 1, "template": {"spec": pod}}]
    spec = {"plugins": {"svc": [], "ssh": []}, "tasks": tasks}
    job = manifest("batch.volcano.sh/v1alpha1", "Job", "sum", spec=spec)
    ran = await muster.ok("run", "-f", muster.manifest(job))
    assert "127.0.0.1" in ran.out
    assert "PRIVATE KEY" in ran.out


async def test_an_mpijob(muster: Shell):
    found = "until /etc/mpi/discover_hosts.sh | grep worker-0; do sleep 0.05; done"
    launch = f"ls /root/.ssh; {found}; cat /etc/mpi/hostfile"
    script = f"[ $K_MPI_JOB_ROLE = launcher ] || sleep 600; {launch}"
    template = {"spec": {"containers": [container(script, resources=SMALL)]}}
    job = training_job("MPIJob", roles={"Launcher": 1, "Worker": 1}, template=template)
    ran = await muster.ok("run", "-f", muster.manifest(job))
    assert "authorized_keys" in ran.out
    assert "train-worker-0.train.default.svc slots=1" in ran.out
