"""Metrics, the dashboard and alerts that are built on them, and the log."""

import json
import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.manifests import GPU, group, job, node, priority_class, queue
from tests.support.training import pytorch_job, reaches
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]


async def scrape(controller):
    """By name and label values, in the order of the labels' names."""
    families = text_string_to_metric_families(await controller.get("metrics"))
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }


async def test_what_an_operator_sees_of_a_preemption_and_a_drain(controller, kubectl, puppets):
    controller.flags.append("--log-format=json")
    await controller.start(fairSharing={})
    groups, preemption = [group(any={GPU: 2})], {"withinClusterQueue": "LowerPriority"}
    await kubectl.create(
        node("gpus", {GPU: 2}),
        *queue(resourceGroups=groups, preemption=preemption),
        priority_class("high", 10),
        job("low", requests={GPU: 2}),
        job("astray", "no-such-queue"),
        pytorch_job(roles={"Master": 1}),
    )
    await puppets.running("low")
    await kubectl.create(job("urgent", requests={GPU: 1}, priority="high"))
    await puppets.running("urgent")
    await kubectl.waits("low")
    await kubectl.waits("astray", "NoQueue")
    await kubectl.evict((await puppets.running("train"))[0]["metadata"]["name"])
    await reaches(kubectl, "Running", attempt=2)

    expected = {
        ("kueue_pending_workloads", "team", "inadmissible"): 1,
        ("kueue_admitted_active_workloads", "team"): 1,
        ("kueue_admitted_workloads_total", "team"): 2,
        ("kueue_admission_wait_time_seconds_count", "team"): 2,
        ("kueue_evicted_workloads_total", "team", "Preempted", ""): 1,
        ("kueue_preempted_workloads_total", "team", "InClusterQueue"): 1,
        ("kueue_cluster_queue_status", "team", "active"): 1,
        ("kueue_cluster_queue_resource_usage", "team", "", "any", GPU): 1,
        ("kueue_cluster_queue_nominal_quota", "team", "", "any", GPU): 2,
        ("muster_waiting_jobs", "team", "Quota"): 1,
        ("muster_waiting_jobs", "", "NoQueue"): 1,
        ("muster_restarts_total", "machine"): 1,
        ("muster_restarts_total", "program"): 0,
    }

    async def settled():
        found = await scrape(controller)
        return expected.items() <= found.items() and found

    before = await until(settled)
    after = await scrape(controller)
    hours, waited = ("muster_gpu_hours_total", "team"), ("muster_oldest_wait_seconds", "team")
    assert abs((after[hours] - before[hours]) * 3600 / (after[waited] - before[waited]) - 1) < 1e-3

    for file in ("monitoring/dashboard.json", "monitoring/alerts.yaml", "docs/monitoring.md"):
        named = set(re.findall(r"\b(?:kueue|muster)_\w+", (ROOT / file).read_text()))
        served = set(re.findall(r"\b(?:kueue|muster)_\w+", await controller.get("metrics")))
        assert set() < named <= served, file
    lines = [json.loads(line) for line in controller.log.splitlines()]
    (fault,) = (line for line in lines if line.get("reason") == "MachineFault")
    assert (fault["job"], fault["role"]) == (f"{kubectl.namespace}/train", "master")
