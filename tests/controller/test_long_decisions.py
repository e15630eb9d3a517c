"""A long decision holds up neither the Lease nor the webhook, and ends with its leader session.

The controller runs in the test's process here, so that a decision can be held on an Event.
"""

import asyncio
import contextlib
import threading

import aiohttp
import pytest

from muster.controller import config as controller_config
from muster.controller.runtime import decision_thread, main
from muster.core.scheduler.scheduler import Scheduler
from muster.kube import kubeconfig
from muster.kube.errors import KubeError
from muster.local.ports import Port
from tests.support.manifests import job, queue
from tests.support.waiting import PATIENCE, until


class Blocker:
    """Holds the thread that passes it, from `apply` until `release`."""

    def __init__(self):
        self.holds = False
        self._free = threading.Event()
        self._free.set()
        self.apply, self.release = self._free.clear, self._free.set

    def pass_through(self):
        self.holds = not self._free.is_set()
        assert self._free.wait(PATIENCE)


@pytest.fixture
def blocker(monkeypatch):
    blocker, decide = Blocker(), Scheduler.schedule

    def blocked(*arguments):
        blocker.pass_through()
        return decide(*arguments)

    monkeypatch.setattr(Scheduler, "schedule", blocked)
    yield blocker
    blocker.release()


class Replica:
    def __init__(self, access, chosen):
        self._port = Port()
        listen = ("127.0.0.1", self._port.number)
        serving = main.serve(access, chosen, listen=listen, webhook=True, leader_elect=True)
        self.task = asyncio.create_task(serving)

    async def get(self, path):
        with contextlib.suppress(aiohttp.ClientConnectorError):
            async with aiohttp.request("GET", f"http://{self._port}/{path}") as reply:
                return await reply.text()
        return ""

    async def leads(self):
        return "muster_leader 1.0" in await self.get("metrics") and await self.get("readyz") == "ok"


@pytest.fixture
async def held(kubectl, kubelets, proxy, blocker, tmp_path):
    """A leader in the middle of a decision, which a new queue has set off."""
    config = tmp_path / "config.yaml"
    config.write_text(
        f"leaderElection: {{leaseDuration: 6s, resourceNamespace: {kubectl.namespace}}}"
    )
    replica = Replica(kubeconfig.load([proxy.kubeconfig]), controller_config.load(config, None))
    await until(replica.leads)
    blocker.apply()
    await kubectl.create(*queue())
    await until(lambda: blocker.holds)
    yield replica
    replica.task.cancel()
    blocker.release()
    await asyncio.wait([replica.task])
    await kubectl.delete("MutatingWebhookConfiguration", "muster")
    for kind in ("Job", "Workload", "LocalQueue", "ClusterQueue", "ResourceFlavor", "Pod", "Node"):
        await kubectl.delete_all(kind)
        for left in await kubectl.list(kind):
            with contextlib.suppress(KubeError):
                await kubectl.patch(kind, left["metadata"]["name"], metadata={"finalizers": None})


async def holder(kubectl):
    return (await kubectl.get("Lease", "muster"))["spec"].get("holderIdentity")


async def test_the_lease_the_webhook_and_the_probes_go_on(held, blocker, proxy, kubectl, kubelets):
    renewals = len(proxy.writes("/leases"))
    scrape = asyncio.create_task(held.get("metrics"))

    assert (await kubectl.create(job("eager", suspend=False)))["spec"]["suspend"]
    assert (await held.get("healthz"), await held.get("readyz")) == ("ok", "ok")
    await until(lambda: len(proxy.writes("/leases")) >= renewals + 2)
    assert not scrape.done()  # it would read a cache that is half changed

    blocker.release()
    assert "muster_leader 1.0" in await scrape
    await kubelets.running("eager")


async def test_a_leader_that_is_stopped_hands_over_and_ends(held, blocker, kubectl):
    held.task.cancel()
    await asyncio.wait([held.task])
    assert blocker.holds
    assert await holder(kubectl) is None


async def test_a_decision_that_never_ends_costs_the_lease(held, kubectl, monkeypatch):
    monkeypatch.setattr(decision_thread, "STUCK_AFTER", 0)
    with pytest.raises(ExceptionGroup) as caught:
        await held.task
    assert caught.group_contains(decision_thread.Stuck, match="in pass_through")
    assert await holder(kubectl) is None


async def test_a_new_session_waits_for_the_old_one(held, blocker, proxy, kubectl, kubelets):
    await kubectl.patch("Lease", "muster", spec={"holderIdentity": "x", "leaseDurationSeconds": 1})
    await kubectl.create(job("late"))
    await kubectl.until("Lease", "muster", lambda lease: lease["spec"]["holderIdentity"] != "x")
    proxy.requests.clear()
    await until(lambda: proxy.writes("/leases"))
    assert proxy.seen("", "kueue") == []

    blocker.release()
    await kubelets.running("late")


@pytest.mark.parametrize("connected", [False, True])
async def test_a_write_that_has_passed_the_fence_is_not_sent_after_the_session(
    proxy, kubectl, blocker, monkeypatch, connected
):
    request = aiohttp.ClientSession.request

    def blocked(session, method, *arguments, **options):
        if threading.current_thread() is not threading.main_thread() and method == "DELETE":
            blocker.pass_through()
        return request(session, method, *arguments, **options)

    async def write(client):
        if connected:
            await client.read("/version", dict)
        path = f"/api/v1/namespaces/{kubectl.namespace}/pods/none"
        # Cancellation would race with the request; this leaves only the cut to stop it.
        sending = asyncio.create_task(client.write("DELETE", path, {}))
        try:
            await asyncio.shield(sending)
        finally:
            await asyncio.gather(sending, return_exceptions=True)

    monkeypatch.setattr(aiohttp.ClientSession, "request", blocked)
    async with decision_thread.DecisionThread(kubeconfig.load([proxy.kubeconfig])) as thread:
        blocker.apply()
        session = asyncio.create_task(thread.run(write))
        await until(lambda: blocker.holds)
        session.cancel()
        await asyncio.wait([session])
        blocker.release()
        await thread.run(lambda client: client.read("/version", dict))
    assert proxy.writes() == []
