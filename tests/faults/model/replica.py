"""One `muster controller` process, and the faults that can be injected into it."""

import asyncio
import contextvars
import itertools
from collections import Counter

from muster.controller.runtime.leader import Leader
from muster.kube.errors import KubeError
from muster.kube.lease import Election
from muster.kube.resource import Key
from tests.faults.model import loop
from tests.faults.model.network import FaultRates, Network

LEASE, LEASE_SECONDS = Key("kube-system", "muster"), 24
_WATCHED = ("Pod", "Pod", "Workload", "Workload", "Job", "vcjob", "PyTorchJob", "TFJob", "Node")
_WATCHED += ("ClusterQueue", "ResourceQuota", "Command")


class Replica:
    """It is started again after each crash, as its kubelet would."""

    def __init__(self, name, server, chance, settings, *, elect):
        self.frozen_until = 0.0
        self.fault_rates = FaultRates()
        self.on_write = lambda replica, request: None
        self.identity = None
        self.tally = Counter()
        self._name, self._server, self._chance = name, server, chance
        self._settings, self._elect = settings, elect
        self._network = self._process = None

    async def run(self):
        for restarts in itertools.count():
            self.identity = identity = f"{self._name}-{restarts}"
            self._network = Network(self._server, self._chance, self.fault_rates)
            self._network.on_crash = self.crash
            self._network.on_write = lambda request, who=identity: self.on_write(who, request)
            context = contextvars.copy_context()
            context.run(loop.process.set, self)
            self._process = asyncio.create_task(
                self._live(self._network.connect()), context=context
            )
            await asyncio.wait([self._process])
            if not self._process.cancelled():
                self._process.result()
            await asyncio.sleep(self._chance.choice((1.5, 1.5, 5, 20)))

    def crash(self):
        self.tally["crashes"] += 1
        self._network.unplug()
        self._process.cancel()

    def freeze(self):
        self.frozen_until = self._in_a_while()

    def cut_off(self):
        self._network.cut_until = max(self._network.cut_until, self._in_a_while())

    def lag(self):
        kind = self._chance.choice(_WATCHED)
        self._network.stale_until[kind] = self._in_a_while()
        if self._chance.random() < 0.5:
            self._network.missed.add(kind)

    def _in_a_while(self):
        return asyncio.get_running_loop().time() + self._chance.uniform(1, 2 * LEASE_SECONDS)

    async def _live(self, client):
        lead = Leader(self._settings).lead
        try:
            if self._elect:
                await Election(client, LEASE, self.identity, LEASE_SECONDS).run(lead)
            await lead(client)
        except KubeError:
            return  # it could not read the Lease as it started
