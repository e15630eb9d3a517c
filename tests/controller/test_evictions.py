"""Preemption, and the other ways in which an admission is taken back or made smaller."""

import pytest

from tests.support.kubectl import condition, dig, message
from tests.support.manifests import (
    KUEUE,
    cluster_queue,
    flavor,
    group,
    job,
    local_queue,
    node,
    priority_class,
    queue,
    workload,
)
from tests.support.waiting import until

BY_PRIORITY = {"withinClusterQueue": "LowerPriority"}


async def test_the_preemptor_starts_once_its_victims_pods_are_gone(muster, kubectl, kubelets):
    kubelets.slow_to_stop.add("low")
    await kubectl.create(
        *queue(cpu=2, preemption=BY_PRIORITY), priority_class("high", 10), job("low")
    )
    await kubelets.running("low")
    await kubectl.create(job("urgent", cpu=2, priority="high"))
    await kubelets.stopping("low")
    await kubectl.waits("urgent", "Preempting")
    await kubectl.create(job("sneak"))
    await kubectl.waits("sneak")
    victim = await kubectl.workload("low")
    assert condition(victim, "Evicted") == ("True", "Preempted")
    assert condition(victim, "Preempted") == ("True", "InClusterQueue")
    assert "/urgent" in message(victim, "Preempted")

    await muster.kill()
    kubelets.let_go("low")
    await muster.start()

    await kubelets.finish("urgent")
    await kubelets.running("low")
    assert not any(
        alive["urgent"] and (alive["low"] or alive["sneak"]) for alive in kubelets.history
    )
    assert dig(await kubectl.workload("low"), "status.schedulingStats.evictions.0.count") == 1


async def test_an_evicted_job_forgets_its_flavor(muster, kubectl, kubelets):
    taint = {"key": "spot", "effect": "NoSchedule"}
    toleration = {"key": "spot", "operator": "Exists"}
    await kubectl.create(
        node("spot", labels={"pool": "spot"}, taints=[taint]),
        node("steady", labels={"pool": "steady"}),
        flavor("spot", nodeLabels={"pool": "spot"}, nodeTaints=[taint], tolerations=[toleration]),
        flavor("steady", nodeLabels={"pool": "steady"}),
        cluster_queue(
            resourceGroups=[group(spot={"cpu": 1}, steady={"cpu": 1})], preemption=BY_PRIORITY
        ),
        local_queue(),
        priority_class("high", 10),
        job("low"),
    )
    assert dig(await kubelets.running("low"), "0.spec.nodeName") == "spot"

    await kubectl.create(job("urgent", priority="high", pod={"nodeSelector": {"pool": "spot"}}))

    await kubelets.running("urgent")
    assert dig(await kubelets.running("low"), "0.spec.nodeName") == "steady"
    assert "tolerations" not in dig(await kubectl.get("Job", "low"), "spec.template.spec")


async def test_a_lender_reclaims_from_a_borrower(muster, kubectl, kubelets):
    await kubectl.create(
        *queue("lender", 2, cohortName="all", preemption={"reclaimWithinCohort": "Any"}),
        *queue("borrower", 1, cohort="all")[1:],
        job("own", "borrower"),
    )
    await kubelets.running("own")
    await kubectl.create(job("borrowed", "borrower", cpu=2))
    status = (await kubectl.usage("borrower", {"any/cpu": "3"}))["status"]
    assert dig(status, "flavorsUsage.0.resources.0.borrowed") == "2"

    await kubectl.create(job("owner", "lender", cpu=2))

    await kubelets.running("owner")
    assert condition(await kubectl.workload("borrowed"), "Preempted")[1] == "InCohortReclamation"
    assert kubelets.seen["own"] == 1


async def test_fair_sharing_evens_out_borrowers_and_then_stops(controller, kubectl, kubelets):
    await controller.start(fairSharing={})
    policy = {"cohortName": "all", "preemption": {"reclaimWithinCohort": "Any"}}
    await kubectl.create(*queue("idle", 4, cohortName="all"), *queue("a", 0, **policy)[1:])
    await kubectl.create(*queue("b", 0, **policy)[1:], *(job(f"a{n}", "a") for n in range(4)))
    await kubectl.usage("a", {"any/cpu": "4"})

    await kubectl.create(*(job(f"b{n}", "b") for n in range(4)))

    await kubectl.usage("b", {"any/cpu": "2"})
    await kubectl.until("ClusterQueue", "a", lambda q: q["status"]["pendingWorkloads"] == 2)
    await kubectl.until(
        "ClusterQueue", "a", lambda q: dig(q, "status.fairSharing.weightedShare") == 500
    )
    evicted = [condition(w, "Preempted") for w in await kubectl.list("Workload")]
    assert list(filter(None, evicted)) == [("True", "InCohortFairSharing")] * 2


async def test_pods_that_have_finished_give_their_quota_back(muster, kubectl, kubelets):
    await kubectl.create(*queue(cpu=3), job("wide", pods=3))
    pods = await kubelets.running("wide", 3)
    await kubectl.create(job("next", cpu=2))
    await kubectl.waits("next")
    for pod in pods[:2]:
        await kubelets.exit(pod)
    await kubelets.running("next")
    assert dig(await kubectl.workload("wide"), "status.reclaimablePods") == [
        {"name": "main", "count": 2}
    ]


@pytest.mark.parametrize(("follow", "completions"), [("false", 10), ("true", 9)])
async def test_an_indexed_job_of_ten_runs_with_nine(muster, kubectl, kubelets, follow, completions):
    annotations = {
        f"{KUEUE}/job-min-parallelism": "9",
        f"{KUEUE}/job-completions-equal-parallelism": follow,
    }
    await kubectl.create(*queue(cpu=9))
    await kubectl.create(job("wide", pods=10, completionMode="Indexed", annotations=annotations))
    await kubelets.running("wide", 9)
    spec = (await kubectl.get("Job", "wide"))["spec"]
    assert (spec["parallelism"], spec["completions"]) == (9, completions)

    name = (await kubectl.workload("wide"))["metadata"]["name"]
    await kubectl.patch("Workload", name, spec={"active": False})
    await kubectl.waits("wide", "Held")
    await kubectl.apply(cluster_queue(cpu=10))
    await kubectl.until(
        "ClusterQueue", "team", lambda q: dig(q, "status.conditions.0.observedGeneration") == 2
    )
    await kubectl.patch("Workload", name, spec={"active": True})

    await kubelets.running("wide", 10)


@pytest.mark.parametrize("kind", ["ClusterQueue", "LocalQueue"])
async def test_stop_policies(muster, kubectl, kubelets, kind):
    await kubectl.create(*queue(cpu=2), job("running"))
    await kubelets.running("running")
    await kubectl.patch(kind, "team", spec={"stopPolicy": "Hold"})
    await kubectl.until(kind, "team", lambda q: condition(q, "Active") == ("False", "Stopped"))
    await kubectl.create(job("new"))
    await kubectl.waits("new", "QueueInactive")
    assert kubelets.live("running")

    await kubectl.patch(kind, "team", spec={"stopPolicy": "HoldAndDrain"})
    await kubectl.waits("running", "QueueInactive")
    assert condition(await kubectl.workload("running"), "Evicted") == ("True", f"{kind}Stopped")

    await kubectl.patch(kind, "team", spec={"stopPolicy": "None"})
    await kubelets.running("running")
    await kubelets.running("new")


async def test_a_job_is_held_at_its_maximum_execution_time(muster, kubectl, kubelets):
    await kubectl.create(*queue(), job("slow", labels={f"{KUEUE}/max-exec-time-seconds": "2"}))
    assert "maximum execution time" in await kubectl.waits("slow", "Held")
    held = await kubectl.workload("slow")
    assert held["spec"]["active"] is False
    assert condition(held, "Evicted")[1] == "DeactivatedDueToMaximumExecutionTimeExceeded"
    assert not kubelets.live("slow")


async def test_pods_that_get_nowhere_back_off_and_are_given_up(controller, kubectl, kubelets):
    await controller.start()
    kubelets.never_ready |= {"stuck", "slow"}
    init = {"initContainers": [{"name": "download", "image": "none"}]}
    await kubectl.create(*queue(cpu=2), job("slow", pod=init))
    (slow,) = await until(lambda: [p for p in kubelets.live("slow") if "nodeName" in p["spec"]])
    download = {"name": "download", "image": "none", "imageID": "", "ready": False}
    download |= {"restartCount": 0, "state": {"running": {}}}
    initializing = {"waiting": {"reason": "PodInitializing"}}
    await kubelets.report(slow, "Pending", initializing, initContainerStatuses=[download])
    await controller.kill()
    backoff = {"backoffBaseSeconds": 2, "backoffLimitCount": 1}
    await controller.start(waitForPodsReady={"timeout": "2s", "requeuingStrategy": backoff})
    await kubectl.create(job("stuck"))

    backing_off = await kubectl.workload("stuck", lambda w: dig(w, "status.requeueState.requeueAt"))
    assert condition(backing_off, "Requeued") == ("False", "PodsReadyTimeout")
    assert condition(await kubectl.workload("slow"), "Evicted") is None
    assert dig(backing_off, "status.muster.wait") == "Backoff"
    assert "too many times" in await kubectl.waits("stuck", "Held")
    assert kubelets.seen["stuck"] == 2


async def test_a_job_that_loses_a_pod_has_a_deadline_to_recover(controller, kubectl, kubelets):
    await controller.start(waitForPodsReady={"recoveryTimeout": "1s"})
    await kubectl.create(*queue(), job("train", backoffLimit=3))
    await kubectl.workload("train", lambda w: condition(w, "PodsReady") == ("True", "Started"))
    kubelets.never_ready.add("train")
    await kubelets.finish("train", code=1)
    await kubectl.waits("train", "Backoff")


@pytest.mark.parametrize("completed_by", ["its maker", "muster"])
async def test_workloads_without_an_owner(controller, kubectl, completed_by):
    await controller.start(ownerlessEvictionTimeout="1s" if completed_by == "muster" else "1h")
    await kubectl.create(*queue(preemption=BY_PRIORITY), workload("low", version="v1beta1"))
    low = await kubectl.until("Workload", "low", lambda w: condition(w, "Admitted"))
    owners = {(f["manager"], f["operation"]) for f in low["metadata"]["managedFields"]}
    assert ("kueue-admission", "Apply") in owners

    await kubectl.create(workload("high", priority=10))
    low = await kubectl.until("Workload", "low", lambda w: condition(w, "Evicted"))

    if completed_by == "its maker":
        await kubectl.until(
            "Workload", "high", lambda w: dig(w, "status.muster.wait") == "Preempting"
        )
        unset = {"type": "QuotaReserved", "status": "False", "reason": "Pending"}
        body = {key: low[key] for key in ("apiVersion", "kind")} | {
            "status": {"conditions": [unset]}
        }
        await kubectl.apply_status("Workload", "low", body, manager="kueue-admission")
    await kubectl.until("Workload", "high", lambda w: condition(w, "Admitted"))
    assert dig(await kubectl.get("Workload", "low"), "status.admission") is None

    finished = {"type": "Finished", "status": "True", "reason": "ByHand"}
    await kubectl.patch("Workload", "high", "status", status={"conditions": [finished]})
    await kubectl.until("Workload", "low", lambda w: condition(w, "Evicted")[0] == "False")


async def test_an_index_that_has_failed_for_good_is_neither_awaited_nor_charged(
    muster, kubectl, kubelets
):
    indexed = job(
        "sweep", pods=3, completionMode="Indexed", backoffLimitPerIndex=0, backoffLimit=None
    )
    await kubectl.create(*queue(cpu=3), indexed)
    await kubelets.exit((await kubelets.running("sweep", 3))[0], code=1)
    await kubectl.usage("team", {"any/cpu": "2"})
    await kubectl.workload("sweep", lambda w: (condition(w, "PodsReady") or "-")[0] == "True")


async def test_a_job_moves_to_a_flavor_that_its_queue_prefers(muster, kubectl, kubelets):
    def flavor_of(stored):
        (assignment,) = dig(stored, "status.admission.podSetAssignments") or [{}]
        return assignment.get("flavors", {}).get("cpu")

    def team(last):
        migration = {"constraints": {"lastAcceptableFlavorName": last}}
        return cluster_queue(
            resourceGroups=[group(reserved={"cpu": 1}, spot={"cpu": 1})],
            concurrentAdmissionPolicy={"migration": migration},
        )

    await kubectl.apply(flavor("reserved"), flavor("spot"), team("reserve"), local_queue())
    await kubectl.create(job("first"))
    assert "is reserve, which is not a flavor" in await kubectl.waits("first", "QueueInactive")
    await kubectl.apply(team("reserved"))
    await kubelets.running("first")
    await kubectl.create(job("mover"))
    await kubelets.running("mover")
    await kubelets.finish("first")
    moved = await kubectl.workload("mover", lambda stored: flavor_of(stored) == "reserved")
    (eviction,) = dig(moved, "status.schedulingStats.evictions")
    assert (eviction["reason"], eviction["count"]) == ("FlavorMigration", 1)
    await kubelets.finish("mover")
    await kubectl.until("Job", "mover", lambda stored: dig(stored, "status.succeeded"))
