"""The plan in time and `muster why`, from manifests to what a user reads."""

from datetime import UTC, datetime

from tests.support.kubectl import dig
from tests.support.manifests import (
    GPU,
    KUEUE,
    cluster_queue,
    flavor,
    group,
    job,
    local_queue,
    manifest,
    node,
    priority_class,
    queue,
)


def annotated(stored, **annotations):
    stored["metadata"]["annotations"] = {
        f"muster/{k.replace('_', '-')}": v for k, v in annotations.items()
    }
    return stored


async def why(muster, kubectl, name):
    return await muster.command("-n", kubectl.namespace, "why", name)


async def test_a_large_job_gets_its_room_while_short_ones_use_it(muster, kubectl, kubelets):
    team = annotated(cluster_queue(cpu=10), reserve_after="0")
    limit = {f"{KUEUE}/max-exec-time-seconds": "7200"}
    await kubectl.create(flavor(), team, local_queue(), job("first", cpu=6, labels=limit))
    await kubelets.running("first")
    await kubectl.create(job("large", cpu=10, activeDeadlineSeconds=3600))
    large = await kubectl.workload(
        "large",
        lambda w: dig(w, "status.muster.reserved") and dig(w, "status.muster.expectedStart"),
    )
    admitted = dig(await kubectl.workload("first"), "status.muster.admittedAt")
    times = map(datetime.fromisoformat, (large["status"]["muster"]["expectedStart"], admitted))
    assert 7200 <= (next(times) - next(times)).total_seconds() <= 7201

    await kubectl.create(job("endless", cpu=4), annotated(job("short", cpu=4), estimate="1h"))
    await kubelets.finish("short")
    await kubectl.waits("endless", "Reserved")
    await kubectl.workload("endless", lambda w: dig(w, "status.muster.expectedStart"))
    told = await why(muster, kubectl, "endless")
    assert "2nd in line, behind large" in told
    assert "room is kept for large, which is expected to start in 1h5" in told
    assert "Start:       in 2h5" in told
    assert "(expected to start in 1h5" in await muster.command("-n", kubectl.namespace, "jobs")
    await kubectl.event("Pending", "endless")
    assert "  Pending  " in await kubectl.run("describe", "job.batch/endless")

    await muster.kill()
    await kubelets.finish("first")
    await muster.start()
    await kubelets.running("large")
    assert not kubelets.seen["endless"]
    assert dig(await kubectl.workload("large"), "status.muster.expectedStart") is None


async def test_victims_get_their_minimum_and_the_best_saved_goes(muster, kubectl, kubelets):
    parts = queue(cpu=2, preemption={"withinClusterQueue": "LowerPriority"})
    annotated(parts[1], min_run_time="1h")
    await kubectl.create(*parts, priority_class("high", 10), job("old"))
    await kubelets.running("old")
    await kubectl.create(job("new"))
    await kubelets.running("new")
    saved = {"muster/last-checkpoint": datetime.now(UTC).isoformat()}
    await kubectl.patch("Job", "old", metadata={"annotations": saved})
    await kubectl.create(job("urgent", priority="high"))
    assert "minimum run time" in await kubectl.waits("urgent", "MinRunTime")

    await kubectl.patch(
        "ClusterQueue", "team", metadata={"annotations": {"muster/min-run-time": "1s"}}
    )
    await kubelets.running("urgent")
    assert kubelets.live("new")
    assert "preempted by urgent in ClusterQueue team" in await why(muster, kubectl, "old")


async def test_what_keeps_a_job_from_ever_starting(muster, kubectl):
    groups = [group(any={"cpu": 8, GPU: 8})]
    await kubectl.create(
        node("gpus", {GPU: 4}),
        *queue(resourceGroups=groups),
        annotated(cluster_queue("odd"), reserve_after="soon"),
        local_queue("odd"),
        manifest("v1", "ResourceQuota", "tight", spec={"hard": {"cpu": 3}}),
    )
    await kubectl.until("ResourceQuota", "tight", lambda quota: dig(quota, "status.hard"))
    cases = [
        (job("a", "taem"), "NoQueue", "did you mean 'team'?"),
        (
            job("b", requests={"cpu": 1, GPU: 8}),
            "NoNode",
            f"8 {GPU} on one node, and the largest has 4",
        ),
        (
            job("c", cpu=5),
            "ResourceQuota",
            "tight is short by 2 cpu, and would be even with no other pod",
        ),
        (job("d", "odd"), "QueueInactive", "muster/reserve-after is 'soon'; write a duration"),
        (annotated(job("e"), estimate="2 hours"), "Invalid", "muster/estimate is '2 hours'; write"),
    ]
    await kubectl.create(*(stored for stored, _, _ in cases))
    for stored, wait, words in cases:
        await kubectl.waits(stored["metadata"]["name"], wait)
        assert words in await why(muster, kubectl, stored["metadata"]["name"])
