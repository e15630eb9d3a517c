"""The audits of the speed comparison can fail, and its verdicts follow from its figures."""

import json

import pytest

from benchmarks.race import audits, manifests, meter, report, runner
from benchmarks.race.audits import Quota, WorkloadVersion
from benchmarks.race.report import Target
from benchmarks.race.testbed import Result


def job(name, *, running=True, pods=1):
    body = manifests.job(name, "team")
    body["metadata"]["uid"] = name
    body["spec"] |= {"suspend": not running, "parallelism": pods}
    return body


def workload(owner, queue="team"):
    status = {"status": {"admission": {"clusterQueue": queue}}} if queue else {}
    return {"metadata": {"ownerReferences": [{"uid": owner}]}, **status}


@pytest.mark.parametrize(
    ("jobs", "workloads", "faults"),
    [
        ([job("a"), job("b", running=False)], [workload("a"), workload("b", None)], []),
        (
            [job("a"), job("b")],
            [workload("a"), workload("b")],
            ["team runs 2 CPUs, over its quota of 1"],
        ),
        ([job("a", pods=3)], [workload("a")], ["team runs 3 CPUs, over its quota of 1"]),
        (
            [job("a", running=False)],
            [workload("a", None)],
            ["team runs 0 CPUs, short of its quota of 1"],
        ),
        ([job("a")], [], ["Job a has 0 Workloads"]),
        ([job("a")], [workload("a"), workload("a")], ["Job a has 2 Workloads"]),
        ([job("a")], [workload("a", None)], ["Job a runs in team, and was admitted by no queue"]),
        ([job("a")], [workload("a", "other")], ["Job a runs in team, and was admitted by other"]),
        (
            [job("a"), job("b", running=False)],
            [workload("a"), workload("b")],
            ["Job b is suspended, and was admitted by team"],
        ),
    ],
)
def test_the_audit_of_jobs(jobs, workloads, faults):
    assert audits.jobs(jobs, workloads, {"team": 1}) == faults


def pod(node, cpu):
    containers = [{"resources": {"requests": {"cpu": cpu}}}]
    return {"metadata": {"name": "p"}, "spec": {"nodeName": node, "containers": containers}}


@pytest.mark.parametrize(
    ("pods", "faults"),
    [
        ([pod("node-0", "7500m"), pod("node-0", "500m")], []),
        ([pod("node-0", "8"), pod("node-0", "1m")], ["node-0 is over its capacity"]),
        ([pod("node-0", "1"), pod(None, "1")], ["pod p is on no node"]),
        ([pod("node-0", "1"), pod("node-1", "1")], ["pod p is on no node"]),
        ([pod("node-0", "1")], ["there are 1 pods, not 2"]),
        ([pod("node-0", "1")] * 3, ["there are 3 pods, not 2"]),
    ],
)
def test_the_audit_of_pods(pods, faults):
    assert audits.pods(pods, [manifests.node(0)], 2) == faults


QUOTAS = {"a": Quota(2, 1, "all"), "b": Quota(2, None, "all"), "alone": Quota(2, None, "")}


@pytest.mark.parametrize(
    ("steps", "faults"),
    [
        ("x a 3, x a 3 done, y b 4, y b 4 done", []),
        ("x a 3, x - 3, y b 4, y b 4 done, x a 3, x a 3 done", []),
        ("x a 2, x a 2, y b 2, x a 2 done, y b 2 done", []),
        ("x a 2, y a 2, x a 2 done, y a 2 done", ["ClusterQueue a went over its quota"]),
        ("x a 2, y b 3, x a 2 done, y b 3 done", ["cohort all went over its quota"]),
        (
            "x alone 3, y a 1, x alone 3 done, y a 1 done",
            ["ClusterQueue alone went over its quota"],
        ),
        ("x a 1, y a 1, x a 1 done", ["1 Workloads ran and finished, not 2"]),
        ("x a 1, x a 1 done, y - 1 done", ["1 Workloads ran and finished, not 2"]),
    ],
)
def test_the_audit_of_a_history(steps, faults):
    versions = [
        WorkloadVersion(uid, queue.strip("-"), int(cpu), bool(done))
        for uid, queue, cpu, *done in map(str.split, steps.split(","))
    ]
    assert audits.history(versions, QUOTAS, 2) == faults


def test_only_the_tested_systems_writes_count_and_refused_ones_too():
    def line(user, code, **target):
        said = {"user": {"username": user}, "objectRef": target, "responseStatus": {"code": code}}
        return json.dumps({"verb": "patch", **said}).encode()

    lines = [
        line(meter.USER, 200, resource="workloads", subresource="status"),
        line(meter.USER, 409, resource="jobs"),
        line("admin", 200, resource="jobs"),
    ]
    assert meter.count_writes(lines) == {"patch workloads/status": 1, "patch jobs (409)": 1}


def rounds(*values, faults=()):
    return [Result({"x": value}, list(faults)) for value in values]


@pytest.mark.parametrize(
    ("target", "peer", "missed", "ending"),
    [
        (Target("x", 0.5, "kueue"), rounds(4), False, "0.500, met"),
        (Target("x", 0.5, "kueue"), rounds(3, 3, 90), True, "0.667, MISSED"),
        (Target("x", 1.75, "kueue", at_least=True), rounds(1), False, "2.000, met"),
        (Target("x", 1.75, "kueue", at_least=True), rounds(2), True, "1.000, MISSED"),
        (Target("x", 1.5), [], True, "2.000, MISSED"),
        (Target("x", 0.5, "kueue"), [], False, "not judged, as kueue did not run"),
        (Target("x", 0.5, "kueue"), rounds(9, faults=["?"]), True, "kueue failed the audit"),
    ],
)
def test_a_verdict_goes_by_medians(target, peer, missed, ending):
    was_missed, words = report.verdict(target, {"muster": rounds(1, 2, 50), "kueue": peer})
    assert was_missed is missed
    assert words.endswith(ending)


def test_the_size_of_a_runners_scenario(tmp_path):
    batches = [{"count": 5, "workloads": [{}, {}]}, {"count": 1, "workloads": [{}]}]
    cohort = {"count": 2, "queuesSets": [{"count": 3, "workloadsSets": batches}]}
    (tmp_path / "scenario.yaml").write_text(json.dumps({"cohorts": [cohort]}))
    assert runner.size_of(tmp_path / "scenario.yaml") == 66
