"""Metrics, the dashboard and alerts that are built on them, and the log."""

import json
import math
import re
from pathlib import Path

from tests.support.admission_checks import activate, answer, is_reserved
from tests.support.kubectl import condition, dig
from tests.support.manifests import (
    GPU,
    admission_check,
    group,
    job,
    kueue,
    node,
    priority_class,
    queue,
    workload,
)
from tests.support.metrics import Scrape, shows
from tests.support.training import pytorch_job, reaches
from tests.support.volcano import vcjob

ROOT = Path(__file__).parents[2]

# Kueue's metrics, after `kueue_`: the type or the number of buckets, and the labels but for
# `replica_role`. One with a star has a twin for LocalQueues.
KUEUES = """
admission_attempts_total                 counter  result
admission_attempt_duration_seconds       11       result
workload_creation_latency_seconds        11       job_kind
pending_workloads*                       gauge    cluster_queue status
pending_scheduling_hashes                gauge    cluster_queue status
unadmitted_workloads                     gauge    cluster_queue reason underlying_cause
admitted_active_workloads*               gauge    cluster_queue
reserving_active_workloads*              gauge    cluster_queue
finished_workloads*                      gauge    cluster_queue
quota_reserved_workloads_total*          counter  cluster_queue priority_class
admitted_workloads_total*                counter  cluster_queue priority_class
finished_workloads_total*                counter  cluster_queue priority_class
evicted_workloads_total*                 counter  cluster_queue priority_class reason underlying_cause
evicted_workloads_once_total             counter  cluster_queue priority_class reason underlying_cause
preempted_workloads_total                counter  preempting_cluster_queue reason
quota_reserved_wait_time_seconds*        14       cluster_queue priority_class
admission_wait_time_seconds*             14       cluster_queue priority_class
admission_checks_wait_time_seconds*      14       cluster_queue priority_class
ready_wait_time_seconds*                 14       cluster_queue priority_class
admitted_until_ready_wait_time_seconds*  14       cluster_queue priority_class
execution_time_seconds*                  16       cluster_queue priority_class
pods_ready_to_evicted_time_seconds       14       cluster_queue reason underlying_cause
workload_eviction_latency_seconds        14       cluster_queue reason
cluster_queue_status                     gauge    cluster_queue status
cluster_queue_info                       gauge    cluster_queue parent_cohort root_cohort
cluster_queue_weighted_share             gauge    cluster_queue cohort
cluster_queue_resource_pending           gauge    cluster_queue resource
cluster_queue_resource_usage             gauge    cluster_queue cohort flavor resource
cluster_queue_resource_reservation       gauge    cluster_queue cohort flavor resource
cluster_queue_nominal_quota              gauge    cluster_queue cohort flavor resource
cluster_queue_borrowing_limit            gauge    cluster_queue cohort flavor resource
cluster_queue_lending_limit              gauge    cluster_queue cohort flavor resource
local_queue_status                       gauge    name namespace active
local_queue_resource_usage               gauge    name namespace flavor resource
local_queue_resource_reservation         gauge    name namespace flavor resource
local_queue_admission_fair_sharing_usage gauge    name namespace cluster_queue
local_queue_unadmitted_workloads         gauge    name namespace cluster_queue reason underlying_cause
cohort_info                              gauge    cohort parent_cohort root_cohort
cohort_weighted_share                    gauge    cohort
cohort_subtree_quota                     gauge    cohort flavor resource
cohort_subtree_resource_reservations     gauge    cohort flavor resource
cohort_subtree_admitted_active_workloads gauge    cohort
cohort_subtree_admitted_workloads_total  counter  cohort priority_class
"""  # noqa: E501
LONGER = {"kueue_quota_reserved_wait_time_seconds": 19, "kueue_admission_wait_time_seconds": 19}


def kueues_metrics():
    for name, kind, *labels in map(str.split, KUEUES.strip().splitlines()):
        full = f"kueue_{name.rstrip('*')}"
        yield full, (str(LONGER.get(full, kind)), {*labels, "replica_role"})
        if name.endswith("*"):
            local = {*labels, "replica_role", "name", "namespace"} - {"cluster_queue"}
            yield f"kueue_local_queue_{name[:-1]}", (kind, local)


def served_metrics(scrape):
    for family in scrape.families:
        if family.name.startswith("kueue_") and family.name != "kueue_build_info":
            bounds = {sample.labels.get("le") for sample in family.samples} - {None, "+Inf"}
            labels = {label for sample in family.samples for label in sample.labels} - {"le"}
            name = family.name + "_total" * (family.type == "counter")
            yield name, (str(len(bounds) or family.type), labels)


def documented_metrics():
    page = (ROOT / "docs/monitoring.md").read_text()
    section = page.partition("## Kueue's metrics")[2].partition("### Not served")[0]
    rows = "".join(line for line in section.splitlines() if line.startswith("|"))
    for name, twin in re.findall(r"`(\w+)`(\\\*)?", rows):
        yield f"kueue_{name}"
        if twin:
            yield f"kueue_local_queue_{name}"


async def test_what_an_operator_sees_of_a_preemption_and_a_drain(controller, kubectl, kubelets):
    controller.flags.append("--log-format=json")
    await controller.start(fairSharing={})
    groups = [group(any={GPU: {"nominalQuota": 2, "borrowingLimit": 0}})]
    preemption = {"withinClusterQueue": "LowerPriority"}
    by_usage = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    policies = {"preemption": preemption, "admissionScope": by_usage}
    await kubectl.create(
        node("gpus", {GPU: 2}),
        kueue("Cohort", "lab", parentName="site", resourceGroups=[group(any={GPU: 5})]),
        *queue(exclusive=False, resourceGroups=groups, cohortName="lab", **policies),
        priority_class("high", 10),
        job("brief", requests={GPU: 1}),
    )
    await kubelets.finish("brief")
    await kubectl.create(
        job("low", requests={GPU: 2}),
        job("astray", "no-such-queue"),
        pytorch_job(roles={"Master": 1}),
    )
    team, local = {"cluster_queue": "team"}, {"name": "team", "namespace": kubectl.namespace}
    await kubectl.workload("low", lambda w: condition(w, "PodsReady") == ("True", "Started"))
    await kubectl.create(job("urgent", requests={GPU: 1}, priority="high"))
    await kubelets.running("urgent")
    await kubectl.create(*(job(f"same-{number}", requests={GPU: 2}) for number in range(2)))
    await kubectl.evict((await kubelets.running("train"))[0]["metadata"]["name"])
    await reaches(kubectl, "Running", attempt=2)

    gpus, high = {"flavor": "any", "resource": GPU}, {"priority_class": "high"}
    preempted = {"reason": "Preempted", "underlying_cause": ""}
    of_both = [
        ("pending_workloads", {"status": "inadmissible"}, 3),
        ("pending_workloads", {"status": "active"}, 0),
        ("unadmitted_workloads", {"underlying_cause": "WaitingForQuota"}, 3),
        ("admitted_active_workloads", {}, 1),
        ("reserving_active_workloads", {}, 1),
        ("finished_workloads", {}, 1),
        ("finished_workloads_total", {}, 1),
        ("execution_time_seconds_count", {}, 1),
        ("admitted_workloads_total", {"priority_class": ""}, 2),
        ("admitted_workloads_total", high, 1),
        ("quota_reserved_workloads_total", {}, 3),
        ("admission_wait_time_seconds_bucket", {"le": "10240"}, 3),
        ("ready_wait_time_seconds_count", high, 1),
        ("evicted_workloads_total", preempted, 1),
    ]
    expected = [
        *((f"kueue_{name}", team | more, value) for name, more, value in of_both),
        *((f"kueue_local_queue_{name}", local | more, value) for name, more, value in of_both),
        ("kueue_preempted_workloads_total", {"preempting_cluster_queue": "team"}, 1),
        ("kueue_preempted_workloads_total", {"reason": "InClusterQueue"}, 1),
        ("kueue_pods_ready_to_evicted_time_seconds_count", team | preempted, 1),
        ("kueue_workload_eviction_latency_seconds_count", team | {"reason": "Preempted"}, 1),
        ("kueue_workload_creation_latency_seconds_count", {"job_kind": "Job"}, 6),
        ("kueue_workload_creation_latency_seconds_count", {"job_kind": "PyTorchJob"}, 1),
        # The victim remembers its preemptor, which sets it apart from the two that are alike.
        ("kueue_pending_scheduling_hashes", team | {"status": "inadmissible"}, 2),
        ("kueue_cluster_queue_status", team | {"status": "active"}, 1),
        ("kueue_cluster_queue_info", team | {"parent_cohort": "lab", "root_cohort": "site"}, 1),
        ("kueue_cluster_queue_resource_usage", team | gpus | {"cohort": "lab"}, 1),
        ("kueue_cluster_queue_resource_pending", team | {"resource": GPU}, 6),
        ("kueue_cluster_queue_nominal_quota", team | gpus, 2),
        ("kueue_cluster_queue_borrowing_limit", team | gpus, 0),
        ("kueue_cluster_queue_lending_limit", team | gpus, math.inf),
        ("kueue_local_queue_status", local | {"active": "True"}, 1),
        ("kueue_local_queue_resource_usage", local | gpus, 1),
        ("kueue_cohort_info", {"cohort": "lab", "parent_cohort": "site", "root_cohort": "site"}, 1),
        ("kueue_cohort_subtree_quota", {"cohort": "site"} | gpus, 7),
        ("kueue_cohort_subtree_resource_reservations", {"cohort": "site"} | gpus, 1),
        ("kueue_cohort_subtree_admitted_active_workloads", {"cohort": "site"}, 1),
        ("kueue_cohort_subtree_admitted_workloads_total", {"cohort": "site"}, 3),
        ("muster_waiting_jobs", team | {"reason": "Quota"}, 3),
        ("muster_waiting_jobs", {"cluster_queue": "", "reason": "NoQueue"}, 1),
        ("muster_restarts_total", {"cause": "machine"}, 1),
        ("muster_restarts_total", {"cause": "program"}, 0),
    ]
    before, after = await shows(controller, expected), await Scrape.of(controller)
    hours, waited = (
        after.sum(name, **team) - before.sum(name, **team)
        for name in ("muster_gpu_hours_total", "muster_oldest_wait_seconds")
    )
    assert abs(hours * 3600 / waited - 1) < 1e-3
    attempts = after.by("kueue_admission_attempts_total", "result")
    assert 3 <= attempts["success"] <= 4  # two of the four admissions may come in one pass
    assert attempts["inadmissible"] >= 1
    assert after.by("kueue_admission_attempt_duration_seconds_count", "result") == attempts
    assert after.by("kueue_cohort_info", "replica_role").keys() == {"standalone"}

    await kubectl.create(admission_check())
    await activate(kubectl, "approval")
    await kubectl.patch("ClusterQueue", "team", spec={"admissionChecks": ["approval"]})
    await kubectl.workload("urgent", lambda w: dig(w, "status.admissionChecks"))
    await kubectl.create(job("checked", requests={GPU: 1}))
    await answer(kubectl, await kubectl.workload("checked", is_reserved), "Ready")
    after = await shows(controller, [("kueue_admission_checks_wait_time_seconds_count", team, 1)])
    assert dict(served_metrics(after)) == dict(kueues_metrics())
    assert set(documented_metrics()) == {*dict(kueues_metrics()), "kueue_build_info"}
    for file in ("monitoring/dashboard.json", "monitoring/alerts.yaml", "docs/monitoring.md"):
        named = set(re.findall(r"\b(?:kueue|muster)_\w+[a-z]\b", (ROOT / file).read_text()))
        named -= {name for name in named if name.startswith("muster_history_")}  # test_history.py
        assert set() < named <= {sample.name for sample in after.samples}, file
    lines = [json.loads(line) for line in controller.log.splitlines()]
    (fault,) = (line for line in lines if line.get("reason") == "MachineFault")
    assert (fault["job"], fault["role"]) == (f"{kubectl.namespace}/train", "master")


def firing(scrape):
    """The queues for which the usual alerts on Kueue would fire, by alert."""
    queue, flavor_resource = "cluster_queue", ("cluster_queue", "flavor", "resource")
    active = scrape.by("kueue_cluster_queue_status", queue, status="active")
    states = scrape.by("kueue_cluster_queue_status", queue, "status")
    local = scrape.by("kueue_local_queue_status", "name", active="True")
    used = scrape.by("kueue_cluster_queue_resource_reservation", *flavor_resource)
    quota = scrape.by("kueue_cluster_queue_nominal_quota", *flavor_resource)
    waiting = scrape.by("kueue_pending_workloads", queue, status="inadmissible")
    alerts = {
        "down": {name for name, value in active.items() if value == 0},
        "inactive": {key for key, value in states.items() if value and "/active" not in key},
        "local queue down": {name for name, value in local.items() if value == 0},
        "quota exhausted": {key for key in quota if used[key] > 0.95 * quota[key]},
        "inadmissible": {name for name, value in waiting.items() if value > 0},
    }
    return {alert: names for alert, names in alerts.items() if names}


async def test_kueues_alerts_fire_only_when_something_is_wrong(muster, kubectl, kubelets):
    await kubectl.until("Queue", "root")
    await kubectl.create(vcjob("train", local_queue=None))
    await kubelets.running("train")
    running = {"cluster_queue": "volcano:default", "resource": "cpu"}
    assert firing(await shows(muster, [("kueue_cluster_queue_resource_usage", running, 1)])) == {}

    await kubectl.create(*queue(), job("fills"))
    await kubelets.running("fills")
    await kubectl.patch("ClusterQueue", "team", spec={"stopPolicy": "Hold"})
    await kubectl.create(job("waits"))
    stopped = [
        ("kueue_local_queue_status", {"active": "False"}, 1),
        ("kueue_unadmitted_workloads", {"underlying_cause": "Suspended"}, 1),
    ]
    assert firing(await shows(muster, stopped)) == {
        "down": {"team"},
        "inactive": {"team/pending"},
        "local queue down": {"team"},
        "quota exhausted": {"team/any/cpu"},
        "inadmissible": {"team"},
    }


async def test_series_come_and_go_with_queues_and_not_with_jobs(muster, kubectl):
    odd_class = workload("odd", priority=0, priorityClassName="bogus-class")
    await kubectl.create(
        *queue(cohortName="team-cohort"),
        odd_class,
        job("astray", "bogus-queue"),
        job("unranked", priority="bogus-priority"),
        job("exotic", requests={"bogus.example/device": 1}),
        vcjob("adrift", local_queue=None, queue="bogus-volcano"),
        vcjob("rooted", local_queue=None, queue="root"),
    )
    seen = [
        ("kueue_admitted_workloads_total", {"cluster_queue": "team", "priority_class": ""}, 1),
        ("kueue_unadmitted_workloads", {}, 5),
        ("kueue_unadmitted_workloads", {"underlying_cause": "PendingEvaluation"}, None),
        ("kueue_unadmitted_workloads", {"cluster_queue": ""}, 2),
        ("kueue_cluster_queue_status", {"status": "pending"}, 0),
    ]
    await shows(muster, seen)
    assert "bogus" not in await muster.get("metrics")

    await kubectl.clear("Job", "vcjob", "Workload", "LocalQueue", "ClusterQueue")
    await shows(muster, [("kueue_cluster_queue_info", {"cluster_queue": "team"}, None)])
    assert '"team' not in await muster.get("metrics")
