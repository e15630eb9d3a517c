"""Muster in pods, as Helm installs it: through a leader's death and an upgrade."""

import asyncio
import time
from collections import Counter

from muster.api.installation import names as installation
from muster.install import apply as install_apply
from tests.cli.shell import gate
from tests.real import pods
from tests.support import manifests
from tests.support.kubectl import condition, dig
from tests.support.training import training_job
from tests.support.volcano import task, vcjob
from tests.support.waiting import until

LONG = {
    "PyTorchJob": {"Master": 1},
    "TFJob": {"Worker": 1},
    "XGBoostJob": {"Master": 1},
    "JAXJob": {"Worker": 1},
    "PaddleJob": {"Worker": 1},
    "MPIJob": {"Launcher": 1},
}
SHORT = [f"short-{number}" for number in range(8)]


async def test_jobs_of_every_kind_outlive_the_leader_and_an_upgrade(release, kubectl, shared):
    def noting(name, then):
        script = f"echo {name} >>{shared}/starts; {then}"
        return pods.template("sh", "-c", script, requests={"cpu": "10m"})

    def long(name):
        return noting(name, gate(shared / "end").replace("0.05", "1"))

    def short(name):
        # Its queue has room for two, so a third would find both locks taken.
        locked = " || ".join(f"flock -n {shared}/{lock} sleep 0.5" for lock in "ab")
        return manifests.job(name, "narrow", template=noting(name, locked))

    def starts():
        return Counter((shared / "starts").read_text().split())

    async def finished(name, kind="Job"):
        found = await kubectl.workload(name, lambda each: condition(each, "Finished"), kind)
        assert condition(found, "Finished") == ("True", "Succeeded"), found["status"]

    (shared / "starts").touch()
    await release.deploy()
    kinds = {kind.lower(): kind for kind in ("Job", "vcjob", *LONG)}
    await kubectl.create(
        *manifests.queue(exclusive=False),
        *manifests.queue("narrow", cpu="20m", exclusive=False)[1:],
        manifests.job("job", template=long("job"), suspend=False),
        vcjob("vcjob", task(template=long("vcjob"))),
        *(
            training_job(kind, kind.lower(), roles, template=long(kind.lower()))
            for kind, roles in LONG.items()
        ),
        *map(short, SHORT[:5]),
    )
    await until(lambda: starts().keys() >= {*kinds, SHORT[0]}, starts)

    first = await release.leader()
    await release.kill(first)
    died = time.monotonic()
    await kubectl.create(*map(short, SHORT[5:]))
    await release.successor(first)
    print(f"A standby took over after {time.monotonic() - died:.1f} s.")
    await install_apply.until_ready(kubectl.client, installation.NAMESPACE, 120)

    old = {pod["metadata"]["name"] for pod in await release.kubectl.list("Pod")}
    upgrade = asyncio.create_task(release.deploy("config.recovery.maxDisruptions=7"))
    eager = manifests.job("eager", suspend=False)
    while not upgrade.done():  # some replica answers all the while
        assert dig(await kubectl.create(eager, query={"dryRun": "All"}), "spec.suspend")
        await asyncio.wait([upgrade], timeout=0.25)
    await upgrade
    for name in old:
        await release.kubectl.until_gone("Pod", name)

    (shared / "end").touch()
    for name, kind in (kinds | dict.fromkeys(SHORT, "Job")).items():
        await finished(name, kind)
    assert starts() == Counter([*kinds, *SHORT])
    await kubectl.usage("narrow", {})
    logs = await release.logs()
    assert ("Traceback" in logs, "forbidden" in logs) == (False, False), logs
