"""Two replicas of the controller, each behind a proxy of its own."""

import asyncio
import contextlib
import signal
from collections import Counter

from muster.api.installation.names import LEASE
from muster.kube.errors import KubeError
from muster.kube.resource import LEASES, Json, Key
from tests.support import accounts
from tests.support.controller import Controller
from tests.support.kubectl import dig
from tests.support.proxy import Proxy
from tests.support.waiting import until

LEASE_SECONDS = 3
_WRITES = ("POST", "PATCH", "PATCH", "DELETE")
_WATCHED = ("/pods$", "/workloads$", "jobs$", "/nodes$", "queues$", "")


class Replicas:
    def __init__(self, client, chance):
        self.tally = Counter()
        self.proxies = {}  # by replica
        self._client, self._chance = client, chance

    @contextlib.asynccontextmanager
    async def running(self, plane, settings):
        async with contextlib.AsyncExitStack() as stack:
            for name in ("first", "second"):
                proxy = Proxy(accounts.of_controller(plane), plane.folder)
                await stack.enter_async_context(proxy)
                replica = Controller(proxy.kubeconfig, plane.folder, name)
                replica.flags = ["--no-webhook"]
                replica.settings = settings | {
                    "leaderElection": {"leaseDuration": f"{LEASE_SECONDS}s"}
                }
                stack.push_async_callback(replica.kill)
                self.proxies[replica] = proxy
            stack.callback(asyncio.create_task(self._keep_alive()).cancel)
            yield self

    def writes(self):
        """How many have been sent, but for the Lease's."""
        return sum(len(proxy.writes("^(?!.*/leases)")) for proxy in self.proxies.values())

    async def kill_the_leader(self):
        await (await self._leader()).kill()
        self.tally["kills"] += 1

    async def freeze_the_leader(self):
        """For long enough to be deposed, and to wake up unaware of it."""
        process = (await self._leader()).process
        process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(2 * LEASE_SECONDS)
        process.send_signal(signal.SIGCONT)
        self.tally["freezes"] += 1

    async def disturb_the_network(self):
        chance, proxy = self._chance, self.proxies[await self._leader()]
        method, times, watched = (
            chance.choice(_WRITES),
            chance.randint(1, 8),
            chance.choice(_WATCHED),
        )
        faults = (
            lambda: proxy.refuse(chance.choice((429, 500, 503)), times=times),
            lambda: proxy.drop_reply(method, times=times),
            lambda: proxy.hold_requests(method, times=times),
            lambda: proxy.hold_replies(method),
            lambda: proxy.hold_watches(watched),
            lambda: proxy.cut_watches(watched) and proxy.refuse(410, "WATCH", watched, times=times),
        )
        if fault := chance.choice(faults)():
            with fault:
                await asyncio.sleep(chance.uniform(0.2, 3))
            self.tally["requests struck"] += len(fault.hits)

    async def _leader(self):
        """The one that holds the Lease, once there is one."""

        async def holder():
            await asyncio.sleep(0.1)
            with contextlib.suppress(KubeError):
                lease = await self._client.get(LEASES, Key("kube-system", LEASE), Json)
                said = f"leading, as {dig(lease, 'spec.holderIdentity')}"
                present = ((each, each.log.rpartition("standing for")[2]) for each in self.proxies)
                return next((each for each, log in present if each.running and said in log), None)
            return None

        return await until(holder, "a leader", timeout=300)

    async def _keep_alive(self):
        while True:
            for replica in self.proxies:
                if not replica.running:
                    replica.launch()
            await asyncio.sleep(0.5)
