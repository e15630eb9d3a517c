import asyncio
import contextlib
import secrets
import signal
import subprocess
import sys
from collections.abc import AsyncIterator
from pathlib import Path

import psutil
import pytest

from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.resource import NODES, Json
from muster.local import binaries, cluster
from muster.local.cluster import LocalClusterError
from muster.local.node import sandbox
from tests.local.harness import FOR_EVER, Pods, conditions, container, mentioning, state
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("own_home")

CONTROLLER = """
import http.server, sys

class Ready(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

host, port = sys.argv[-1].split(":")
http.server.HTTPServer((host, int(port)), Ready).serve_forever()
"""
STUCK_UP = """
import asyncio, pathlib, sys
from muster.local import cluster

async def prepare(client):
    print("preparing", flush=True)
    await asyncio.Event().wait()

asyncio.run(cluster.up(binaries=pathlib.Path(sys.argv[1]), prepare=prepare))
"""


@contextlib.asynccontextmanager
async def connected() -> AsyncIterator[Pods]:
    async with Client(kubeconfig.load([cluster.kubeconfig()])) as client:
        yield Pods(client)


def supervisor() -> psutil.Process:
    return psutil.Process(int((cluster.home() / "cluster" / "supervisor.lock").read_text()))


def nothing_runs() -> bool:
    return not (cluster.is_up() or mentioning(cluster.home()))


def programs_with(programs: Path, folder: Path, name: str, script: str) -> Path:
    """The real programs, but for one that is this script."""
    folder.mkdir()
    for program in set(binaries.PROGRAMS) - {name}:
        (folder / program).symlink_to(programs / program)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return folder


def assert_lost_with_its_node(pod: Json, code: int) -> None:
    assert (pod["status"]["phase"], state(pod)["terminated"]["exitCode"]) == ("Failed", code)
    assert conditions(pod)["DisruptionTarget"] == ("True", "TerminationByKubelet")


async def test_up_down_and_up_again(programs: Path, own_home: Path):
    nodes_seen = []

    async def prepare(client: Client) -> None:
        nodes_seen.append(len(await client.list(NODES, Json)))

    command = [sys.executable, "-c", CONTROLLER, mark := secrets.token_hex()]
    options = {"nodes": 3, "gpus_per_node": 1, "controller": command, "prepare": prepare}
    both = await asyncio.gather(*(cluster.up(binaries=programs, **options) for _ in range(2)))
    assert sorted(found.already_up for found in both) == [False, True]
    assert (both[0].gpus, both[0].pretend_gpus, nodes_seen) == ((1, 1, 1), 3, [3])
    assert cluster.is_up()
    with pytest.raises(LocalClusterError, match="another shape"):
        await cluster.up(nodes=2)

    [controller] = [p for p in supervisor().children() if mark in p.cmdline()]
    controller.kill()
    await until(lambda: [p for p in mentioning(mark) if p != controller])

    async with connected() as pods:
        done = await pods.create(container("echo result"), nodeName="local-3")
        busy = await pods.create(container(f"trap 'exit 0' TERM; {FOR_EVER}"), nodeName="local-1")
        await pods.ended(done)
        await pods.says(busy, "up")
    assert await cluster.down()
    assert nothing_runs()
    assert not mentioning(mark)
    assert not await cluster.down()

    assert (await cluster.up(nodes=1, binaries=programs)).gpus == (1,)
    async with connected() as pods:
        assert_lost_with_its_node(await pods.get(busy), 0)
        assert (await pods.get(done))["status"]["phase"] == "Succeeded"
        assert (await pods.log(done), await pods.log(busy)) == (["result"], ["up"])
        nodes = await pods.client.list(NODES, Json)
        pod_room = {n["metadata"]["name"]: n["status"]["allocatable"]["pods"] for n in nodes}
        assert pod_room == {"local-1": "110", "local-3": "0"}

    (own_home / "notes").touch()
    await cluster.down(delete=True)
    assert list(own_home.glob("*")) == [own_home / "notes"]  # noqa: ASYNC240


async def test_without_sandboxes_and_after_kill_9(programs: Path, tmp_path: Path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sandbox, "obstacle", lambda _: "not allowed")
        assert "not allowed" in (await cluster.up(binaries=programs)).warning
    async with connected() as pods:
        leader = [{"name": "LEADER", "value": "job-0.job"}]
        assert await pods.output(container("echo $LEADER", env=leader), subdomain="job") == [
            "127.0.0.1"
        ]
        mounting = await pods.create(
            container("true", volumeMounts=[{"name": "v", "mountPath": "/v"}]),
            volumes=[{"name": "v", "emptyDir": {}}],
        )
        assert (await pods.ended(mounting))["status"]["reason"] == "NoUserNamespaces"
        script = f"setsid sh -c '{FOR_EVER}' {cluster.home()} & wait"
        busy = await pods.create(container(script, workingDir=str(tmp_path / "made")))
        await pods.says(busy, "up")

    supervisor().kill()
    await until(nothing_runs)
    assert not (await cluster.up(binaries=programs)).already_up
    async with connected() as pods:
        assert_lost_with_its_node(await pods.ended(busy), 137)
        assert await pods.log(busy) == ["up"]
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_up_leaves_nothing(programs: Path, signum):
    command = [sys.executable, "-c", STUCK_UP, programs]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as up:
        assert up.stdout.readline() == b"preparing\n"
        assert not cluster.is_up()
        up.send_signal(signum)
    assert signum == signal.SIGKILL or nothing_runs()
    asyncio.run(until(nothing_runs))


async def test_a_controller_that_fails_is_quoted(programs: Path):
    with pytest.raises(LocalClusterError, match=r"(?s)the controller has exited.*bad flag"):
        await cluster.up(binaries=programs, controller=["sh", "-c", "echo bad flag; exit 2"])
    assert nothing_runs()
    assert not cluster.kubeconfig().exists()


async def test_a_component_that_fails_is_quoted(programs: Path, tmp_path: Path):
    broken = programs_with(programs, tmp_path / "bin", "etcd", "echo disk on fire; exit 1")
    with pytest.raises(LocalClusterError, match=r"(?s)etcd has exited.*disk on fire"):
        await cluster.up(binaries=broken)
    assert nothing_runs()


@pytest.mark.parametrize("name", ["kubeconfig", "cluster/thesis.tex", "cluster/format"])
def test_what_is_not_ours_is_left_alone(own_home: Path, name):
    (own_home / name).parent.mkdir(parents=True)
    (own_home / name).write_text("precious")
    for command in (cluster.up, lambda: cluster.down(delete=True)):
        with pytest.raises(LocalClusterError, match="not muster's"):
            asyncio.run(command())
    assert not asyncio.run(cluster.down())
    assert (own_home / name).read_text() == "precious"


def test_another_format_is_refused_but_can_be_deleted(own_home: Path):
    (own_home / "cluster").mkdir(parents=True)
    (own_home / "cluster" / "format").write_text("muster local cluster, format 99\n")
    with pytest.raises(LocalClusterError, match="another version"):
        asyncio.run(cluster.up())
    asyncio.run(cluster.down(delete=True))
    assert not any(own_home.iterdir())


def test_a_home_that_is_a_file(own_home: Path):
    own_home.touch()
    with pytest.raises(LocalClusterError, match="MUSTER_HOME"):
        asyncio.run(cluster.up())
    own_home.unlink()


def test_asking_whether_it_is_up_is_cheap():
    heavy = "{'aiohttp', 'asyncio', 'cryptography', 'rattler'}"
    program = f"import sys, muster.local.cluster as c; print(c.is_up(), {heavy} & {{*sys.modules}})"
    assert subprocess.check_output([sys.executable, "-c", program]) == b"False set()\n"
