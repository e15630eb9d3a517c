"""Users are told that there is no controller when there is none, and never for a slow one."""

import asyncio
import re

import aiohttp

from muster.controller.runtime.heartbeat import has_lapsed
from muster.install.manifests import rbac
from muster.kube import kubeconfig
from muster.kube.client import Client
from tests.cli.shell import Shell, environment
from tests.support.manifests import job, queue
from tests.support.proxy import Proxy
from tests.support.waiting import until

ABSENT, SLOW = "no controller", "to get to it"


async def test_a_tenant_can_tell_a_busy_controller_from_none(
    proxy,
    controller,
    kubectl,
    become,
    tmp_path,
):
    _, config = await become(rbac.USER)
    shell = Shell(environment(tmp_path), tmp_path, ("--kubeconfig", str(config)))
    controller.kubeconfig = proxy.kubeconfig
    await controller.start()
    proxy.hold_requests("POST", "/workloads")  # as behind a burst of other jobs
    proxy.hold_requests("PATCH", "/localqueues")
    await kubectl.create(*queue(), job("late"))

    async def said():
        commands = (["jobs"], ["why", "late"], ["wait", "late", "--timeout=0s"], ["queues"])
        return [repr(each) for each in await asyncio.gather(*(shell(*c) for c in commands))]

    async def page(path):
        async with aiohttp.request("GET", f"{address}api/{path}") as reply:
            return await reply.text()

    async def dashboard_says(words):
        return words in await page("jobs") and words in await page("overview")

    try:
        run = await shell.start("run", "--queue=team", "--image=any", "true")
        dashboard = await shell.start("ui", "--no-open")
        address = (await until(lambda: re.search(r"http\S+/", dashboard.out + dashboard.err)))[0]
        assert [text for text in await said() if ABSENT in text or SLOW not in text] == []
        await run.shows(SLOW)
        await until(lambda: dashboard_says(SLOW))
        assert ABSENT not in run.err

        await controller.stop()

        assert [text for text in await said() if ABSENT not in text] == []
        assert "may be out of date" in (await shell("jobs", "--state=running")).err
        await run.shows(ABSENT)
        await until(lambda: dashboard_says(ABSENT))
    finally:
        await shell.close()


async def test_a_killed_controller_lapses_by_the_servers_clock(controller, kubectl, monkeypatch):
    controller.flags = []
    await controller.start(
        leaderElection={"leaseDuration": "2s", "resourceNamespace": kubectl.namespace}
    )

    async def beats():
        return not await has_lapsed(kubectl.client)

    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: 2**33)
        await until(beats)
    await controller.kill()
    await until(lambda: has_lapsed(kubectl.client))


async def test_a_lease_that_cannot_be_read_proves_nothing(plane, kubectl, tmp_path):
    async with (
        Proxy(plane.kubeconfig, tmp_path) as proxy,
        Client(kubeconfig.load([proxy.kubeconfig])) as client,
    ):
        proxy.refuse(403, "GET", "/leases/")
        assert not await has_lapsed(client)
