"""One seed's scenario, run against the real controller on the model."""

import asyncio
import contextlib
import hashlib
import logging
import random
from collections import Counter
from typing import NamedTuple
from unittest import mock

from muster.controller import config as controller_config
from muster.controller.pods import dependents
from muster.controller.state.shape_answers import MAX_AGE
from muster.integrations.composed.finalizers import AWAIT_REPLACEMENT
from tests.faults.invariants.always import Checker
from tests.faults.invariants.rest import at_rest
from tests.faults.invariants.snapshot import KINDS, Invariant, Violation, holds, is_deleting
from tests.faults.model import controllers, devices, webhook
from tests.faults.model.check_controller import CheckController
from tests.faults.model.job_controller import JobController
from tests.faults.model.loop import VirtualLoop
from tests.faults.model.network import FaultRates, Network
from tests.faults.model.provisioner import Provisioner
from tests.faults.model.ray_controller import RayController
from tests.faults.model.replica import LEASE, Replica
from tests.faults.model.server import Server, route
from tests.faults.model.stateful_sets import StatefulSetController
from tests.faults.model.store import Store
from tests.faults.scenario import cluster_faults, jobs
from tests.faults.scenario.pod_groups import PodOwner
from tests.faults.scenario.racks import Racks
from tests.faults.scenario.scenario import Scenario
from tests.faults.scenario.scheduler_groups import operate
from tests.faults.scenario.stateful_sets import serve
from tests.support.kubectl import dig

TICK, TICKS = 10, 4
SPAN = TICK * TICKS
QUIET = 75  # seconds without a write: longer than every deadline and backoff of a scenario
REST_TIMEOUT = 3000
KUBERNETES = (
    *(JobController, controllers.GarbageCollector, controllers.Scheduler),
    *(controllers.PodCollector, controllers.ResourceQuotas),
)
KINDS_BY_LAST_DIGIT = {0: jobs.THAT_GROW, 4: jobs.WITH_JOBSETS, 9: jobs.WITH_TRAIN_JOBS}


class Odds(NamedTuple):
    """What a seed chooses from."""

    cluster_faults: tuple = cluster_faults.ALL
    controller_faults: tuple = (Replica.crash, Replica.freeze, Replica.cut_off, *[Replica.lag] * 3)
    replicas: tuple = (1, 1, 1, 2)
    kinds: tuple = jobs.KINDS
    programs: dict = jobs.PROGRAMS
    job_counts: tuple = (1, 2, 2, 3, 3, 4, 6)
    webhooks: tuple = (*[None] * 6, *webhook.HABITS)
    racks: bool = False  # in every seed, and not only in some
    checks: bool = False  # likewise, admission checks
    devices: bool = False  # whether the GPUs are in ResourceSlices for every seed, or a tenth


class Simulation:
    def __init__(self, seed, odds=None, on_change=None):
        self.tally = Counter()
        self._seed, self._odds, self._on_change = seed, odds or Odds(), on_change
        self._chance = random.Random(f"faults {seed}")
        self._digest = hashlib.sha256()
        self._checker, self._store = Checker(), Store()
        self._last = 0.0, ""  # the time of the latest write, and what it was

    @property
    def digest(self):
        """Of every write, and its time."""
        return self._digest.hexdigest()

    def run(self):
        """Raises `Violation`, or whatever muster has logged as a fault of its own."""
        random.seed(self._seed)  # for the jitter of muster's own retries
        keys = mock.patch.object(dependents, "_ssh_keys", return_value=("slow", "to make"))
        with asyncio.Runner(loop_factory=VirtualLoop) as runner, keys, _tracebacks_to(self._fail):
            self._loop = runner.get_loop()
            self._result = self._loop.create_future()
            self._loop.set_exception_handler(lambda _, at: self._fail(at.get("exception")))
            with self._loop.as_the_clock(), contextlib.closing(runner):
                self._start(self._run_scenario()).add_done_callback(lambda _: self._fail(None))
                self._loop.run_until_complete(self._result)
        return self

    async def _run_scenario(self):
        chance, odds, server = self._chance, self._odds, Server(self._store)
        self._store.listeners.append(self._see)
        has_devices = odds.devices or self._seed % 10 == 5
        kubernetes = self._start_kubernetes(has_devices)
        site = webhook.SidecarWebhook(self._store, chance, chance.choice(odds.webhooks), SPAN)
        client = Network(server, chance).connect()
        drawn = {"kinds": odds.kinds, "programs": odds.programs, "sweeps": self._seed % 5 == 3}
        if odds.kinds == jobs.KINDS:
            drawn["kinds"] = KINDS_BY_LAST_DIGIT.get(self._seed % 10, odds.kinds)
        if "RayCluster" in drawn["kinds"]:
            kubernetes.append(RayController(self._store, chance))
        scenario = Scenario(self._seed, client, tick=TICK, **drawn)
        self._add_checks(scenario)
        names, parsed = (
            "ab"[: chance.choice(odds.replicas)],
            controller_config.parse(scenario.settings),
        )
        replicas = [Replica(n, server, chance, parsed, elect=len(names) > 1) for n in names]
        self._add_racks(scenario)
        self._order_by_usage(scenario)
        await scenario.create_objects()
        self._start(scenario.kubelets.run())
        fault_rates = FaultRates(
            *(chance.choice((0, 0, 0.02, 0.1)) for _ in range(3)), chance.choice((0, 0.01, 0.04))
        )
        for replica in replicas:
            replica.fault_rates, replica.on_write = fault_rates, self._note_write
            self._start(replica.run())
        for fault in chance.choices(odds.controller_faults, k=chance.randint(0, 6)):
            self._loop.call_later(chance.uniform(0, SPAN), fault, chance.choice(replicas))
        if chance.random() < 0.3:
            self._loop.call_later(chance.uniform(0, SPAN), self._pause, chance.choice(kubernetes))
        self._loop.call_later(SPAN, fault_rates.__init__)
        chosen = chance.choices(odds.cluster_faults, k=chance.randint(1, 4))
        for n in range(2 * (self._seed % 6 == 1)):
            self._start(operate(scenario, random.Random(f"{self._seed} {n}"), f"g{n}"))
        if self._seed % 3 == 2:
            for n in range(1 + self._seed % 4):
                self._start(PodOwner(scenario, random.Random(f"{self._seed} {n}"), f"p{n}").run())
        if self._seed % 10 == 1:
            StatefulSetController(self._store, own := random.Random(f"{self._seed} set"))
            self._start(serve(scenario, own))
        await scenario.run(chance.choice(odds.job_counts), chance.randint(0, 5), TICKS, chosen)
        await self._until_quiet(max(self._loop.time(), SPAN + QUIET))
        if any(not holds(each, "Finished") for each in self._store.all("Workload")):
            # What muster has learnt of a pod's size, from a dry run or a real pod, lasts a while.
            await self._until_quiet(max(site.changes_at + 2 * MAX_AGE, self._last[0]))
        if any(map(is_deleting, self._store.all("Pod"))):
            await self._until_quiet(self._last[0] + AWAIT_REPLACEMENT)
        at_rest(self._checker.snapshot, site.expected())
        self.tally += sum((replica.tally for replica in replicas), scenario.tally)

    def _add_checks(self, scenario):
        if self._odds.checks or self._seed % 7 == 4:
            own = random.Random(f"{self._seed} checks")
            CheckController(self._store, own, TICK, 2 * SPAN).add_to(scenario)
            if self._seed % 2:
                Provisioner(self._store, own, TICK, 2 * SPAN).add_to(scenario)

    def _order_by_usage(self, scenario):
        for each in scenario.cluster_objects if self._seed % 4 == 3 else ():
            if each["kind"] == "ClusterQueue":
                each["spec"]["admissionScope"] = {"admissionMode": "UsageBasedAdmissionFairSharing"}

    def _add_racks(self, scenario):
        if self._odds.racks or self._seed % 7 == 2:
            self._start(Racks(scenario, random.Random(f"{self._seed} racks")).relabel())

    def _start_kubernetes(self, has_devices):
        store, chance = self._store, self._chance
        if not has_devices:
            return [each(store, chance) for each in KUBERNETES]
        driver = devices.Driver(store, chance)
        for _ in range(chance.randint(0, 3)):
            self._loop.call_later(chance.uniform(0, SPAN), driver.restart)
        others = (each for each in KUBERNETES if each is not controllers.Scheduler)
        kinds = (*others, devices.AllocatingScheduler, devices.ClaimController)
        return [each(store, chance) for each in kinds]

    def _pause(self, controller):
        controller.paused_until = self._loop.time() + self._chance.uniform(0, 5 * TICK)

    async def _until_quiet(self, healed_at):
        while (left := max(self._last[0], healed_at) + QUIET - self._loop.time()) > 0:
            if self._loop.time() > healed_at + REST_TIMEOUT:
                raise Violation(Invariant.QUIET, None, f"they go on, as with {self._last[1]}")
            await asyncio.sleep(left)

    def _see(self, kind, stored, event):
        if kind == "Lease":
            return
        self._last = self._loop.time(), f"{kind} {stored['metadata']['name']}"
        self._digest.update(f"{self._last[0]} {kind} {stored['metadata']['uid']} {event}".encode())
        self.tally["changes"] += 1
        if self._on_change:
            self._on_change(self._last[0], kind, stored, event)
        if kind in KINDS:
            try:
                self._checker.see(kind, stored, event == "DELETED")
            except Violation as error:
                self._fail(error)

    def _note_write(self, identity, request):
        """Even one that is refused, or changes nothing, disturbs the quiet."""
        if route(request.path)[0] == "Lease":
            return
        self._last = self._loop.time(), f"{request.method} {request.path} {request.body}"
        self.tally["writes"] += 1
        lease = self._store.objects["Lease"].get(LEASE)
        if lease and dig(lease, "spec.holderIdentity") not in (identity, None):
            self._fail(
                Violation(Invariant.ONCE, lease, f"is not {identity}'s, who writes {request.path}")
            )

    def _start(self, work):
        task = self._loop.create_task(work)
        task.add_done_callback(
            lambda _: task.cancelled() or not task.exception() or self._fail(task.exception())
        )
        return task

    def _fail(self, error):
        if not self._result.done():
            self._result.set_exception(error) if error else self._result.set_result(None)


@contextlib.contextmanager
def _tracebacks_to(fail):
    """Muster outlives its own faults, and logs a traceback for each."""
    handler = logging.Handler()
    handler.emit = lambda record: record.exc_info and fail(record.exc_info[1])
    log = logging.getLogger("muster")
    with mock.patch.multiple(log, handlers=[handler], propagate=False):
        yield
