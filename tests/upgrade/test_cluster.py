"""A cluster that a release has filled with jobs is upgraded, and downgraded, as the manual says.

Each version installs its own CRDs, roles and policies, and its controller has only those rights.
The controllers run as processes, in place of the Deployment's pods.
"""

import asyncio
import contextlib

import pytest

from muster.api.installation import names as installation
from muster.controller.webhook.certs import INSTALLED
from muster.install import apply as install_apply
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.local.control_plane import Component
from tests.cli.shell import Shell, environment
from tests.support import accounts, admission, manifests
from tests.support.controller import Controller
from tests.support.kubectl import Kubectl, condition, dig
from tests.support.kubelets import FakeKubelets
from tests.support.manifests import GPU
from tests.support.plane import FLAGS, prepared
from tests.support.volcano import uids
from tests.support.waiting import until
from tests.upgrade import jobs
from tests.upgrade.placed import Placed, add_sidecar

PODS = 2  # of each job, with a GPU each
STATES = ("finished", "held", "running", "waiting")
ENDINGS = ("finish", "hold", "delete")  # of running jobs; across the queues, each kind gets each
_FLAGS = {
    # The installed webhook has no pods here, and so is not called at its Service's address.
    Component.API_SERVER: [*FLAGS[Component.API_SERVER], "--enable-aggregator-routing"],
    Component.CONTROLLER_MANAGER: [
        *FLAGS[Component.CONTROLLER_MANAGER],
        "--controllers=-deployment-controller",
    ],
}


class Team:
    """A namespace with a queue and a node, both of which its running jobs fill exactly."""

    def __init__(self, client, name, kinds, first_ending, **queue):
        self.name, self.gpus = name, len(kinds) * PODS
        self.kubectl = Kubectl(client, name, None)
        self.kubelets = FakeKubelets(self.kubectl)
        self._queue, self._first_ending = queue, first_ending
        # Numbered downwards, so that the order of their names is not that of the line.
        self._kinds = {
            f"{name}-{state}-{len(kinds) - position}": kind
            for state in STATES
            for position, kind in enumerate(kinds)
        }
        self._before = {}

    def named(self, state):
        return [name for name in self._kinds if f"-{state}-" in name]

    async def fill(self, muster):
        await self._submit("finished")
        await together(*map(self._finish, self.named("finished")))
        await self._submit("held")
        await self._run(self.named("held"))
        await muster.ok("-n", self.name, "hold", *self.named("held"))
        await self._submit("running")
        await self._run(self.named("running"))
        await self._submit("waiting")
        for name in self.named("waiting"):
            await self._workload(name, lambda w: dig(w, "status.muster.reason"))
        self._before = {name: await self._running_state(name) for name in self.named("running")}

    async def carry_on(self, muster):
        """Each running job makes room in turn, which the next in line takes."""
        running, line, held = (self.named(state) for state in ("running", "waiting", "held"))
        stopped, gone = [], []
        for turn, (name, heir) in enumerate(zip(running, line, strict=True)):
            assert await self._running_state(name) == self._before[name]
            assert [each for each in line if self.kubelets.seen[each]] == line[:turn]
            match ENDINGS[(self._first_ending + turn) % len(ENDINGS)]:
                case "finish":
                    await self._finish(name)
                case "hold":
                    workload = (await self._workload(name))["metadata"]["name"]
                    await self.kubectl.patch("Workload", workload, spec={"active": False})
                    stopped.append(name)
                case "delete":
                    await self._delete([name])
                    gone.append(name)
            await self._run([heir])
            assert not self.kubelets.live(name)

        await self._delete(line)
        assert not any(map(self.kubelets.live, held))
        await muster.ok("-n", self.name, "resume", *held)
        await self._run(held)
        await self._delete(held)
        await muster.ok("-n", self.name, "resume", *stopped)
        await self._run(stopped)
        twice = {*held, *stopped}
        assert self.kubelets.seen == {n: PODS * (2 if n in twice else 1) for n in self._kinds}
        await self._delete(name for name in self.named("finished") + running if name not in gone)
        await self.kubectl.until_none("Workload")

    async def _submit(self, state):
        template = manifests.template(
            requests={"cpu": "500m", GPU: 1}, nodeSelector={"kubernetes.io/hostname": self.name}
        )
        for name in self.named(state):
            await self.kubectl.create(
                jobs.job(self._kinds[name], name, template, PODS, **self._queue)
            )
            if state == "waiting":  # its place in line is taken when its Workload is made
                await self._workload(name)

    async def _workload(self, name, test=bool):
        return await self.kubectl.workload(name, test, self._kinds[name])

    async def _run(self, job_names):
        for name in job_names:
            await self.kubelets.running(name, PODS)

    async def _finish(self, name):
        """Workers first, for when a leader has succeeded they are deleted."""
        for pod in reversed(await self.kubelets.running(name, PODS)):
            await self.kubelets.exit(pod)
        await self._workload(name, lambda w: condition(w, "Finished") == ("True", "Succeeded"))

    async def _delete(self, job_names):
        for name in job_names:
            await self.kubectl.delete(self._kinds[name], name)

    async def _running_state(self, name):
        """What a restart, or a charge that is dropped, would change."""
        job, workload = await self.kubectl.get(self._kinds[name], name), await self._workload(name)
        charges = dig(workload, "status.admission.podSetAssignments")
        return {
            "pods": uids(await self.kubelets.running(name, PODS)),
            "attempt": dig(job, "status.muster.attempt"),
            "workload": workload["metadata"]["uid"],
            "admitted at": dig(workload, "status.muster.admittedAt"),
            "charged to": dig(workload, "status.admission.clusterQueue"),
            "charged": [each["resourceUsage"] for each in charges],
        }


@pytest.fixture
async def plane(programs, tmp_path):
    async with prepared(tmp_path / "plane", programs, _FLAGS) as plane:
        yield plane


@pytest.fixture
async def kubectl(plane):
    async with Client(kubeconfig.load([plane.kubeconfig])) as client:
        yield Kubectl(client, "default", plane)


@pytest.fixture
async def teams(kubectl):
    client, made = kubectl.client, jobs.KINDS[1:]  # a batch Job can name only a LocalQueue
    classed = {f"{manifests.KUEUE}/priority-class": "usual"}
    teams = [
        Team(client, "kueue", ("Job", "Job", *jobs.KINDS), 0, local_queue="team", labels=classed),
        Team(client, "volcano", made, 1, volcano_queue="research"),
        Team(client, "implicit", made, 2),
    ]
    tasks = [asyncio.create_task(team.kubelets.run()) for team in teams]
    yield teams
    for task in tasks:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


@pytest.fixture
async def placed(kubectl, plane, tmp_path):
    placed = Placed(kubectl.client, plane)
    await placed.kubectl.create(manifests.manifest("v1", "Namespace", placed.kubectl.namespace))
    running = asyncio.create_task(placed.kubelets.run())
    async with admission.mutating(placed.kubectl, tmp_path, "mesh", "pods", add_sidecar):
        yield placed
    running.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await running


@pytest.fixture
async def controller(plane, tmp_path):
    controller = Controller(accounts.of_controller(plane), tmp_path)
    yield controller
    await controller.kill()
    print(controller.log[-6000:])


async def install(muster, kubectl):
    await muster.ok("install", "--image=none", "--timeout=0s")
    await kubectl.delete("MutatingWebhookConfiguration", INSTALLED.name)


async def log_in_controller(plane, kubectl):
    account = accounts.of_controller(plane)
    await accounts.log_in(
        kubectl.client, plane.kubeconfig, installation.NAMESPACE, installation.NAME, account
    )


async def create_queues_and_nodes(plane, kubectl, teams):
    await plane.start_component(Component.CONTROLLER_MANAGER, Component.SCHEDULER)
    await log_in_controller(plane, kubectl)
    for team in teams:
        await kubectl.create(
            manifests.manifest("v1", "Namespace", team.name),
            manifests.node(team.name, {GPU: team.gpus}),
        )
        await team.kubectl.until("ServiceAccount", "default")
    kueue, volcano, _ = teams
    quota = [manifests.group(any={"cpu": 64, GPU: kueue.gpus})]
    await kueue.kubectl.create(
        *manifests.queue(resourceGroups=quota),
        manifests.priority_class("usual", 100),
        manifests.volcano_queue(
            "research", deserved={GPU: volcano.gpus}, capability={GPU: volcano.gpus}
        ),
    )


async def together(*coroutines):
    for result in await asyncio.gather(*coroutines, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


@pytest.mark.timeout(600)
async def test_jobs_go_on_where_the_release_left_them(
    release, plane, kubectl, teams, placed, controller, tmp_path, monkeypatch
):
    options = ("--kubeconfig", str(plane.kubeconfig))
    old = Shell(environment(tmp_path) | release, tmp_path, options)
    new = Shell(environment(tmp_path), tmp_path, options)
    await install(old, kubectl)
    await create_queues_and_nodes(plane, kubectl, teams)

    async def start_the_release():
        with monkeypatch.context() as patch:
            patch.setenv("PYTHONPATH", release["PYTHONPATH"])
            await controller.start()

    await start_the_release()
    await together(placed.fill(), *(team.fill(old) for team in teams))
    states = {"finished": "Succeeded", "held": "Held", "running": "Running", "waiting": "Waiting"}
    expected = {name: states[s] for team in teams for s in STATES for name in team.named(s)}
    expected |= dict.fromkeys(placed.names, "Running")

    async def settled():
        listing = await jobs.listed(old)
        return {name: each["state"] for name, each in listing.items()} == expected and listing

    before = await until(settled, "every job to be shown in its state")
    assert "Traceback" not in controller.log

    await install(new, kubectl)
    await install_apply.apply(kubectl.client, [accounts.REGISTRAR])
    assert await controller.stop() == 0
    await controller.start()

    shown = ("queue", "requests", "admittedAt")
    assert jobs.lasting(await jobs.listed(new), *shown) == jobs.lasting(before, *shown)
    await together(placed.carry_on(), *(team.carry_on(new) for team in teams))
    await kubectl.usage("team", {})
    assert await controller.stop() == 0
    assert controller.forbidden == []

    await placed.uninstall(new)  # the manual's first step back to the release
    await install(old, kubectl)
    await log_in_controller(plane, kubectl)
    await start_the_release()
    await placed.finish()
    assert "Traceback" not in controller.log
