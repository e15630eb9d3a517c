"""A local cluster that a release has filled with jobs is stopped, and started by the present code.

Stopping it ends every process, so its running jobs do start again, and that costs them no retry.
"""

import contextlib
from pathlib import Path

import pytest

from muster.kube import kubeconfig
from muster.kube.client import Client
from tests.cli.shell import Shell, environment, gate
from tests.support import manifests
from tests.support.kubectl import Kubectl, condition, dig
from tests.support.waiting import until
from tests.upgrade import jobs

STATES = {"finished": "Succeeded", "held": "Held", "running": "Running", "waiting": "Waiting"}


def named(state):
    """With their kinds. Numbered downwards, so that the order of their names is not the line's."""
    return {f"{state}-{len(jobs.KINDS) - n}": kind for n, kind in enumerate(jobs.KINDS)}


def job(name, kind, folder):
    """It notes that it has started, and ends when let. The last to run has the only GPU."""
    state = name.partition("-")[0]
    wait = gate(folder / "gate") if state in ("held", "running") else "true"
    script = f"echo {name} >> {folder / 'starts'}; echo this is {name}; {wait}"
    gpu = {manifests.GPU: 1} if state == "waiting" or name == "running-1" else {}
    container = manifests.container({"cpu": "10m", **gpu}, command=["sh", "-c", script])
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    return jobs.job(kind, name, template, 1, local_queue="default" if kind == "Job" else None)


@contextlib.asynccontextmanager
async def connected(muster):
    async with Client(kubeconfig.load([Path(muster.env["MUSTER_HOME"], "kubeconfig")])) as client:
        yield Kubectl(client, "default", None)


async def reach(kubectl, state, wanted):
    for name, kind in named(state).items():
        await kubectl.workload(name, lambda w: "True" in (condition(w, wanted) or ()), kind)


async def shown(muster):
    """The listing, once every job in it is in the state that its name says."""
    expected = {name: text for state, text in STATES.items() for name in named(state)}
    found = {}

    async def settled():
        listing = await jobs.listed(muster)
        found.update({name: each["state"] for name, each in listing.items()})
        return found == expected and listing

    return await until(settled, lambda: f"{expected}, and not {found}")


async def remembers(muster, name):
    shown = await muster("show", name, "-o", "json")
    return shown.code == 0 and "Succeeded" in shown.out


@pytest.fixture
async def shells(release, programs, tmp_path):
    env = environment(tmp_path, programs)
    old, new = Shell(env | release, tmp_path), Shell(env, tmp_path)
    yield old, new
    await new.ok("down", "--delete")


@pytest.mark.timeout(600)
async def test_the_folder_opens_whole(shells, tmp_path):
    old, new = shells

    def starts(state):
        lines = (tmp_path / "starts").read_text().split()
        return [name for name in lines if name in named(state)]

    (tmp_path / "starts").touch()
    await old.ok("up", "--nodes=1", "--gpus-per-node=1")
    async with connected(old) as kubectl:
        for state in STATES:
            for name, kind in named(state).items():
                await kubectl.create(job(name, kind, tmp_path))
                if state == "waiting":  # its place in line is taken when its Workload is made
                    await kubectl.workload(name, kind=kind)
            if state != "waiting":
                await until(lambda state=state: len(starts(state)) == len(jobs.KINDS), state)
        await old.ok("hold", *named("held"))
    before = await shown(old)
    assert jobs.lasting(await jobs.listed(new)) == jobs.lasting(before)  # it is still the release's

    await new.ok("down")
    await new.ok("up")

    await until(lambda: len(starts("running")) == 2 * len(jobs.KINDS), "the running jobs")
    assert jobs.lasting(await shown(new)) == jobs.lasting(before)
    for name in named("finished"):
        assert f"this is {name}" in (await new.ok("logs", name)).out
    assert (len(starts("held")), starts("waiting")) == (len(jobs.KINDS), [])

    (tmp_path / "gate").touch()
    await new.ok("resume", *named("held"))
    async with connected(new) as kubectl:
        for state in STATES:
            await reach(kubectl, state, "Finished")
        for name, kind in named("running").items():
            assert not dig(await kubectl.get(kind, name), "status.muster.retries")
    assert {each["state"] for each in (await jobs.listed(new)).values()} == {"Succeeded"}
    assert [len(starts(state)) for state in STATES] == [n * len(jobs.KINDS) for n in (1, 2, 2, 1)]
    # The release put a Volcano Job in another queue than the rest, and order is within a queue.
    line = [name for name, kind in named("waiting").items() if kind != "vcjob"]
    assert [name for name in starts("waiting") if name in line] == line
    assert "warning" not in (await new.ok("jobs", "--since=1d")).err  # it has gained a history
    await new.ok("cancel", *named("finished"))
    await until(lambda: remembers(new, "finished-1"), "a job of the release's in the history")
    logs = Path(new.env["MUSTER_HOME"], "cluster", "logs")
    assert "Traceback" not in (logs / "controller.log").read_text()
