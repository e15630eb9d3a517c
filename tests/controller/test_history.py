"""The real controller keeps a history in a real PostgreSQL, through outages of both."""

import contextlib
import re
import time
from pathlib import Path

import pytest

from muster.api.k8s.meta import moment, seconds
from muster.core.model.causes import Cause
from muster.history.changes import VANISHED
from muster.history.database.engine import Database
from muster.history.errors import Unavailable
from muster.history.records import JobFilter, UsageQuery
from muster.history.store import Store
from tests.support.manifests import GPU, group, job, node, queue
from tests.support.metrics import shows
from tests.support.postgres import PASSWORD
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
METRICS = ("up", "pending_jobs", "lag_seconds", "dropped_total")


@pytest.fixture
def url(postgres, monkeypatch):
    monkeypatch.setenv("MUSTER_HISTORY_URL", (url := postgres.new_database()) + "\n")
    yield url
    postgres.start()


async def recorded(store, **expected):
    """The records by name, once each job has its state, and `deleted` after it if it is."""
    found = []

    async def probe():
        with contextlib.suppress(Unavailable):
            found[:] = (await store.jobs(JobFilter())).jobs
        states = [
            (each.job.name, each.job.state + " deleted" * bool(each.deleted_at)) for each in found
        ]
        closed = all(a.ended_at for each in found if each.job.ended for a in each.attempts)
        return closed and sorted(states) == sorted(expected.items())

    await until(probe, lambda: f"{expected}, in {found}")
    return {each.job.name: each for each in found}


async def test_every_job_is_there_once_after_the_database_and_the_controller_were_down(
    url,
    postgres,
    controller,
    kubectl,
    kubelets,
):
    def gpu_job(name, **more):
        return job(name, requests={GPU: 1}, **more)

    database = Database(url)
    store = Store(database)
    await kubectl.create(node("gpus", {GPU: 8}), *queue(resourceGroups=[group(any={GPU: 3})]))
    await kubectl.create(gpu_job("early", ttlSecondsAfterFinished=9999))
    await controller.start()
    await kubectl.create(gpu_job("vanishes"), gpu_job("cancelled"))
    await kubelets.running("cancelled")
    await kubectl.create(gpu_job("waits", annotations={"note": "a\0b"}), gpu_job("brief"))
    await kubectl.delete("Job", "brief")
    await kubectl.waits("waits")
    await kubectl.delete("Job", "cancelled")
    before = dict.fromkeys(("brief", "cancelled"), "Cancelled deleted")
    await recorded(store, **before, early="Running", vanishes="Running", waits="Running")

    postgres.stop()
    await kubelets.finish("early")
    await kubectl.create(gpu_job("in-outage", ttlSecondsAfterFinished=0))
    await kubelets.finish("in-outage")
    await kubectl.until_gone("Job", "in-outage")
    scrape = await shows(controller, [("muster_history_up", {}, 0)])
    assert scrape.sum("muster_history_pending_jobs") >= 2
    assert scrape.sum("muster_history_lag_seconds") > 0
    postgres.start()
    before |= {"early": "Succeeded", "in-outage": "Succeeded deleted"}
    await recorded(store, **before, vanishes="Running", waits="Running")

    postgres.stop()
    await kubelets.finish("waits", code=3)
    await kubectl.create(gpu_job("late"), gpu_job("only-a-workload"))
    await kubelets.running("late")
    await kubelets.running("only-a-workload")
    await kubectl.delete("Job", "vanishes")
    await until(lambda: workloads_are(kubectl, 4))
    await controller.kill()
    await kubectl.delete("Job", "only-a-workload")
    postgres.start()
    await controller.start()
    before |= dict.fromkeys(("vanishes", "only-a-workload"), "Cancelled deleted")
    records = await recorded(store, **before, waits="Failed", late="Running")
    await shows(controller, [(f"muster_history_{name}", {}, name == "up") for name in METRICS])

    causes = {name: [each.cause for each in record.attempts] for name, record in records.items()}
    assert causes == {
        "brief": [],
        "cancelled": [Cause.CANCELLED],
        "early": [Cause.SUCCEEDED],
        "in-outage": [Cause.SUCCEEDED],
        "late": [None],
        "only-a-workload": [Cause.CANCELLED],
        "vanishes": [Cause.UNKNOWN],
        "waits": [Cause.CRASHED],
    }
    assert records["vanishes"].job.reason == VANISHED
    assert records["waits"].job.exit_code == 3
    assert records["waits"].waits["Quota"] > 0
    query = UsageQuery(moment(0), until=moment(time.time(), exact=True))
    (usage,) = await store.usage(query)
    charged = (a.gpu_seconds(seconds(query.until)) for r in records.values() for a in r.attempts)
    assert (usage.name, usage.total) == ("team", pytest.approx(sum(charged) / 3600, abs=1e-5))

    async def manifest(name):
        return (await store.job(JobFilter(name=name))).manifest

    # Muster's model of a Job has no `ttlSecondsAfterFinished`, so these are the whole objects.
    assert (await until(lambda: manifest("early")))["spec"]["ttlSecondsAfterFinished"] == 9999
    assert (await manifest("in-outage"))["spec"]["ttlSecondsAfterFinished"] == 0
    assert (await until(lambda: manifest("late"))).keys() == {
        "apiVersion",
        "kind",
        "metadata",
        "spec",
    }
    assert (await manifest("waits"))["metadata"]["annotations"]["note"] == "a\0b"
    assert "the history is not written" in controller.log
    assert PASSWORD not in controller.log
    for file in ("docs/monitoring.md", "monitoring/alerts.yaml"):
        named = set(re.findall(r"muster_history_(\w+)", (ROOT / file).read_text()))
        assert set() < named <= set(METRICS)
    database.close()


async def workloads_are(kubectl, count):
    return len(await kubectl.list("Workload")) == count
