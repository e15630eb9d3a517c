"""What the page says when parts of a real cluster stop. The cluster is this test's own."""

import asyncio
import contextlib
import os
import re
import signal

import pytest
from playwright.async_api import expect

from muster import keys
from muster.cli.tasks import background
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.resource import NODES, Key
from muster.local.control_plane import Component
from muster.local.node import registry
from muster.web import cluster_cache
from tests.support import plane as planes
from tests.support.controller import Controller
from tests.web import lab

pytestmark = pytest.mark.asyncio(loop_scope="module")

QUICK_TO_NOTICE = ["--node-monitor-grace-period=2s", "--node-monitor-period=200ms"]


@contextlib.contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextlib.asynccontextmanager
async def cluster(programs, folder):
    """Two nodes of 4 GPUs, which renew their Leases for as long as they have the local label."""
    flags = {Component.CONTROLLER_MANAGER: QUICK_TO_NOTICE}
    async with contextlib.AsyncExitStack() as stack:
        plane = await stack.enter_async_context(planes.prepared(folder, programs, flags))
        client = await stack.enter_async_context(Client(kubeconfig.load([plane.kubeconfig])))
        await planes.install_crds(client)
        nodes = registry.Registry(client, dict.fromkeys(("a", "b"), ["gpu"] * 4), "1", 1, folder)
        await nodes.register()
        (await stack.enter_async_context(background()))(nodes.keep_alive())
        controller = Controller(plane.kubeconfig, folder)
        stack.push_async_callback(controller.kill)
        await asyncio.gather(
            plane.start_component(Component.CONTROLLER_MANAGER),
            controller.start(leaderElection={"leaseDuration": "2s"}),
        )
        yield plane, client, controller


async def test_what_has_stopped_is_shown_as_what_it_is(page, programs, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "HEARTBEAT", 0.4)
    monkeypatch.setattr(cluster_cache, "PROBE_EVERY", 0.2)
    live, alert = page.get_by_text("Live", exact=True), page.get_by_role("alert")
    async with (
        cluster(programs, tmp_path) as (plane, client, controller),
        lab.dashboard(plane.kubeconfig) as address,
    ):
        for path in ("history", "usage", "jobs/default/gone"):
            await page.goto(f"{address}#/{path}")
            await expect(page.get_by_role("main")).to_contain_text("keeps no history")
        await page.goto(f"{address}#/")
        await expect(page.locator(".figure").first).to_have_text("GPUs in use 0 of 8")
        await expect(live).to_be_visible()

        await client.patch(NODES, Key("", "b"), {"metadata": {"labels": {keys.LOCAL: None}}})
        with frozen(controller.process.pid):
            await expect(alert).to_contain_text("No controller is running")
            await expect(page.get_by_text("Not live")).to_be_visible()
        await expect(page.get_by_label("Out of service")).to_have_text(
            re.compile(r"^b down for .* 4 GPUs · Kubelet stopped posting node status")
        )
        await expect(page.locator(".figure").first).to_contain_text("0 of 4 not counting 4 down")

        for component in (Component.API_SERVER, Component.ETCD):
            await expect(live).to_be_visible()
            with frozen(plane.children[component].pid), monkeypatch.context() as hurried:
                hurried.setattr(cluster_cache, "LONGEST_SILENCE", 0.8)
                await expect(alert).to_contain_text(re.compile("out of reach.*how things stood at"))
                await expect(page.get_by_role("main")).to_have_class("stale")
        await expect(live).to_be_visible()
