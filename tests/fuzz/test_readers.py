"""A few seeds for each reader. `python -m tests.fuzz` runs any others."""

import subprocess
import sys

import pytest

from muster.api.kueue.workload import Workload
from muster.api.podspec import defaults
from muster.integrations.batch import job as batch
from muster.view import jobs
from tests.fuzz import inputs
from tests.fuzz.targets import NOW, Cluster, synced
from tests.support import manifests
from tests.support.training import pytorch_job, read

SEEDS = {"stored_object": 400, "manifest_file": 200, "settings_file": 150, "trace_file": 300}


@pytest.mark.parametrize("target", SEEDS)
def test_no_input_raises_or_passes_the_caps(target):
    command = [sys.executable, "-m", "tests.fuzz", target, "0", str(SEEDS[target])]
    done = subprocess.run(command, cwd=inputs.EXAMPLES.parent, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_stored_job_state_is_read_as_far_as_it_makes_sense():
    stored = {
        "succeeded": {"worker": "0-1,x,,3"},
        "timers": [
            {"due": inputs.DATES[0], "action": "", "blame": "Nobody", "cause": ""}
            | {"seats": {"worker": "0-999999999"}}
        ]
        * 100,
        "setback": {"reason": "FromALaterRelease", "message": "why"},
    }
    found = read(pytorch_job() | {"status": {"muster": stored}}).state()
    assert sorted(replica.rank for replica in found.succeeded) == [0, 1, 3]
    assert found.eviction_request.detail == "why"
    assert sum(len(timer.replicas) for timer in found.timers) < 200_000


def test_a_workload_on_which_reading_fails_stays_charged_and_holds_up_no_other(monkeypatch):
    def fail_on_odd(spec, *rest):
        return 1 / 0 if spec.node_name == "odd" else real(spec, *rest)

    real, cluster = defaults.requests_of_pod, Cluster()
    monkeypatch.setattr(defaults, "requests_of_pod", fail_on_odd)
    odd = manifests.workload("odd", podSets=[{"template": manifests.template(nodeName="odd")}])
    used = {"flavors": {"cpu": "any"}, "resourceUsage": {"cpu": 7, "memory": "much"}}
    odd["status"] = {"admission": {"clusterQueue": "team", "podSetAssignments": [used]}}
    cluster.store(Workload, odd, "odd")
    for name in ("a", "b"):
        cluster.store(Workload, manifests.workload(name), name)
    workloads = synced(cluster.informers)
    assert "a fault of its own" in workloads.infos["Workload-odd"].invalid_reason.text
    workloads.scheduler.cache.cluster.set_node(
        "node", cluster.informers.nodes.get("", "node").read()
    )
    assert len(workloads.scheduler.schedule(NOW)) == 1  # of 8 cpus, 7 are taken


def test_a_job_that_cannot_be_shown_keeps_its_row_and_hides_no_other(monkeypatch):
    size, cluster = jobs._size, Cluster()
    monkeypatch.setattr(jobs, "_size", lambda j, w: size(j, w) if j.metadata.name == "a" else 1 / 0)
    for name in ("a", "b"):
        cluster.store(batch.Job, manifests.job(name), name)
    rows = {each.row.job.name: each.row.job for each in cluster.board.summaries().values()}
    assert rows["a"].pods.wanted == 1
    assert "ZeroDivisionError" in rows["b"].reason
