"""Choosing a cluster, and what is said when it is not there, or not ready for muster."""

import math
import signal
import subprocess
import sys

import pytest

from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.local.control_plane import Component, ControlPlane
from muster.local.ports import Port
from tests.cli.shell import Shell
from tests.support.kubectl import Kubectl
from tests.support.manifests import manifest


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "muster", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"aiohttp", "asyncio", "cryptography", "msgspec", "rich", "yaml"}
    assert "Queue a job" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("jobs", ["no cluster", "--local"]),
        ("jobs --kubeconfig absent", ["cannot read kubeconfig absent"]),
        ("--local jobs --context other", ["--local and --context"]),
        ("jobs -n Not_One", ["--namespace is 'Not_One'"]),
        ("--context other down", ["leave out --context"]),
        ("run", ["nothing to run"]),
        ("run --local -f absent.yaml", ["cannot read absent.yaml"]),
        ("run --local -f -", ["standard input, line 2", "not valid YAML"]),
        ("run -f - --gpus 1", ["--gpus is for a command"]),
        ("wait x --timeout soon", ["--timeout is 'soon'", "90s"]),
        ("install", ["--crds-only", "muster controller"]),
        ("controller --listen 8080", ["--listen is '8080'", "HOST:PORT"]),
        ("controller --config absent.yaml", ["absent.yaml"]),
    ],
)
async def test_one_message_and_no_cluster_started(alone, arguments, words):
    (await alone(*arguments.split(), stdin="a: 1\n b: 2")).refused(*words)
    assert not list(alone.folder.iterdir())


async def test_which_cluster_is_chosen(muster, proxy, admin_config):
    async def through_proxy(env, *arguments):
        before = len(proxy.requests)
        await Shell(muster.env | env, muster.folder).ok(*arguments)
        return len(proxy.requests) > before

    (muster.folder / ".kube").mkdir()
    (muster.folder / ".kube" / "config").write_text(proxy.kubeconfig.read_text())
    usual, named = {"HOME": str(muster.folder)}, {"KUBECONFIG": str(proxy.kubeconfig)}
    assert not await through_proxy(usual, "queues")
    assert await through_proxy(usual, "--context", "proxy", "queues")
    assert await through_proxy(named, "queues")
    assert not await through_proxy(named, "queues", "--local")
    assert not await through_proxy(named, "--kubeconfig", admin_config, "queues")


async def test_a_cluster_that_will_not_talk(remote, proxy):
    with proxy.refuse(401, times=math.inf):
        (await remote("jobs")).refused("credentials", "have expired", "Log in")
    with proxy.refuse(403, times=math.inf):
        (await remote("jobs")).refused("administrator")
    with proxy.refuse(403, "GET", "/clusterqueues", times=math.inf):
        assert (await remote.listed("queues"))["default"]["quotas"] == []
        assert "muster-queue-reader" in (await remote.ok("queues")).err
    vacant = Port()
    proxy.kubeconfig.write_text(
        proxy.kubeconfig.read_text().replace(proxy.url, f"https://{vacant}")
    )
    (await remote("jobs")).refused("cannot connect", "Check that it is up")


async def test_from_a_bare_cluster_to_a_controller(alone, programs, tmp_path):
    (folder := tmp_path / "plane").mkdir()
    async with ControlPlane(
        folder, programs, components=[Component.ETCD, Component.API_SERVER]
    ) as plane:
        alone.options = ("--kubeconfig", str(plane.kubeconfig))
        controller = ("controller", "--no-webhook")
        for command in (["jobs"], ["run", "--image", "any", "true"], controller):
            (await alone(*command)).refused("muster install --crds-only")
        assert "workloads.kueue.x-k8s.io" in (await alone.ok("install", "--crds-only")).out

        async with Client(kubeconfig.load([plane.kubeconfig])) as client:
            account = manifest("v1", "ServiceAccount", "default")  # no controller here makes it
            await Kubectl(client, "default", plane).create(account)
        queue = "{apiVersion: kueue.x-k8s.io/v1beta1, kind: LocalQueue, metadata: {name: default}}"
        await alone.ok("run", "-f", "-", stdin=queue)
        run = await alone.start("run", "--image", "any", "true")
        await run.shows("no controller has picked it up")
        serving = await alone.start(*controller)
        (await run.ended()).refused("cannot start", "does not exist")
        serving.process.send_signal(signal.SIGTERM)
        assert (await serving.ended()).code == 0
