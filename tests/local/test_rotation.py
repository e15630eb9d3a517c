"""Whatever logs without end takes a bounded share of the disk."""

import asyncio
import sys
from pathlib import Path

from muster.install.crds import install_crds
from muster.kube.resource import PODS, Json, Resource
from muster.local import cluster
from tests.local.harness import Pods, container
from tests.local.test_up_and_down import CONTROLLER
from tests.support.process import MUSTER
from tests.support.waiting import until

JOBS = Resource("batch/v1", "jobs")
MOST_BYTES = 64 * 2**20
LINES = 100_000
FLOOD = f"for number in range({LINES}): print(number, 'x' * 1000)"  # twice what is kept


def size(folder: Path, pattern: str) -> int:
    return sum(path.stat().st_size for path in folder.rglob(pattern))


def numbers(log: bytes) -> list[int]:
    return [int(line.split()[0]) for line in log.splitlines()]


async def test_followers_lose_and_repeat_nothing_as_a_pods_log_is_rotated(
    pods: Pods, programs: Path, shared_home: Path, tmp_path: Path
):
    await install_crds(pods.client)  # `muster logs` reads Workloads
    script = f'echo -1; until [ -e go ]; do sleep 0.01; done; {sys.executable} -c "{FLOOD}"'
    main = container(script, workingDir=str(tmp_path))
    template = {"spec": {"restartPolicy": "Never", "containers": [main]}}
    job = {"metadata": {"name": "flood"}, "spec": {"template": template}}
    await pods.client.create(JOBS, pods.namespace, job)
    [pod] = await until(lambda: pods.client.list(PODS, Json, pods.namespace))
    await pods.says(name := pod["metadata"]["name"], "-1")

    target = ["--kubeconfig", shared_home / "kubeconfig", "-n", pods.namespace]
    kubectl = [programs / "kubectl", f"--cache-dir={tmp_path}", "logs", "-f", name]
    followers = [
        await asyncio.create_subprocess_exec(*command, *target, stdout=asyncio.subprocess.PIPE)
        for command in (kubectl, [*MUSTER, "logs", "-f", "flood"])
    ]
    for follower in followers:
        assert await follower.stdout.readline() == b"-1\n"
    (tmp_path / "go").touch()
    for seen, _ in await asyncio.gather(*(follower.communicate() for follower in followers)):
        assert numbers(seen) == list(range(LINES))

    assert size(shared_home / "cluster" / "pods" / pod["metadata"]["uid"], "*.log*") < MOST_BYTES
    kept = numbers("\n".join(await pods.log(name, tailLines="30000")).encode())
    assert kept == list(range(LINES - 30_000, LINES))


async def test_the_clusters_own_logs_are_rotated(programs: Path, own_home: Path):
    flood = "for number in range(2000): print(number, 'x' * 50_000, flush=True)"
    await cluster.up(binaries=programs, controller=[sys.executable, "-c", flood + CONTROLLER])
    await cluster.down()
    logs = own_home / "cluster" / "logs"
    assert size(logs, "controller.log*") < MOST_BYTES
    parts = sorted(logs.glob("controller.log*"), reverse=True)
    lines = b"".join(part.read_bytes() for part in parts).splitlines()
    kept = [int(line.split()[0]) for line in lines if line.endswith(b"xx")]
    assert kept[-800:] == list(range(1200, 2000))
