"""What a Volcano Job's policies do when things happen to its pods."""

import time

from tests.support.kubectl import dig
from tests.support.manifests import queue
from tests.support.volcano import names, on, reaches, replaced, task, uids, vcjob
from tests.support.waiting import until

ROOM = queue(cpu=20)


async def test_a_preempted_pod_that_exits_badly_is_one_eviction(kubectl, muster, kubelets):
    policies = [on("PodEvicted", "RestartJob"), on("PodFailed", "TerminateJob")]
    await kubectl.create(*ROOM, vcjob("train", task(replicas=2), maxRetry=1, policies=policies))
    pods = await kubelets.running("train", 2)
    target = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}

    await kubelets.report(pods[0], "Failed", {"terminated": {"exitCode": 137}}, conditions=[target])

    await replaced(kubelets, "train", pods, 2)
    status = await reaches(kubectl, "train", "Running", running=2, retryCount=0, version=1)
    assert status["muster"]["disruptions"] == 1
    (incident,) = status["muster"]["history"]
    assert (incident["blame"], incident["action"]) == ("Machine", "restarted the job")
    assert "preempted" in (await kubectl.event("MachineFault"))["message"]


async def test_max_retry_counts_runs_and_the_last_failure_stays(kubectl, muster, kubelets):
    policies = [on("PodFailed", "RestartJob")]
    await kubectl.create(*ROOM, vcjob("train", task(replicas=2), maxRetry=2, policies=policies))
    pods = await kubelets.running("train", 2)

    await kubelets.exit(pods[1], 1)
    pods = await replaced(kubelets, "train", pods, 2)
    assert pods[0]["metadata"]["annotations"]["volcano.sh/job-retry-count"] == "1"
    await kubelets.exit(pods[1], 7)

    status = await reaches(kubectl, "train", "Failed", retryCount=2, failed=1, terminating=0)
    assert "train-worker-1: it exited with code 7" in status["state"]["message"]
    await kubectl.until_gone("Pod", "train-worker-0")
    assert names(await kubectl.list("Pod")) == ["train-worker-1"]
    await kubectl.usage("team", {})


async def test_each_restart_takes_its_own_pods_and_raises_no_event(kubectl, muster, kubelets):
    own = [on(1, "RestartPod"), on(2, "RestartPartition"), on(3, "RestartTask")]
    halves = {"totalPartitions": 2, "partitionSize": 2}
    workers = task(replicas=4, policies=own, partitionPolicy=halves)
    policies = [on("*", "TerminateJob")]
    await kubectl.create(*ROOM, vcjob("train", task("ps"), workers, maxRetry=9, policies=policies))
    pods = await kubelets.running("train", 5)

    for code, kept in ((1, 4), (2, 3), (3, 1)):
        await kubelets.exit(pods[-1], code)
        before, pods = pods, await replaced(kubelets, "train", pods[kept:], 5)
        assert uids(pods[:kept]) == uids(before[:kept])
        await reaches(kubectl, "train", "Running", running=5, retryCount=code)

    await kubelets.exit(pods[-1], 4)
    await reaches(kubectl, "train", "Terminated", failed=1, running=0)


async def test_how_jobs_end(kubectl, muster, kubelets):
    pair = task(replicas=2)
    await kubectl.create(
        *ROOM,
        vcjob("strict", pair),
        vcjob("lenient", pair, minAvailable=1),
        vcjob("hasty", pair, minSuccess=1),
        vcjob("aborts", pair, policies=[{"events": ["PodFailed"], "action": "AbortJob"}]),
        vcjob("crashes", task(maxRetry=2), policies=[on("TaskFailed", "TerminateJob")]),
    )
    for name in ("strict", "lenient"):
        first, second = await kubelets.running(name, 2)
        await kubelets.exit(first, 1)
        await reaches(kubectl, name, "Running", failed=1, running=1)
        await kubelets.exit(second)
    await kubelets.exit((await kubelets.running("hasty", 2))[0])
    await kubelets.exit((await kubelets.running("aborts", 2))[0], 1)
    (pod,) = await kubelets.running("crashes")
    crashed = [pod["status"]["containerStatuses"][0] | {"restartCount": 2}]
    await kubelets.report(pod, "Running", {"running": {}}, containerStatuses=crashed)

    await reaches(kubectl, "strict", "Failed", succeeded=1, failed=1)
    await reaches(kubectl, "lenient", "Completed", succeeded=1, failed=1)
    await reaches(kubectl, "hasty", "Completed", succeeded=1, failed=0, running=0)
    await reaches(kubectl, "aborts", "Aborted", failed=1, running=0)
    await reaches(kubectl, "crashes", "Terminated", running=0)
    await kubectl.usage("team", {})


async def test_a_timeout_is_called_off_once_the_pod_runs(kubectl, muster, kubelets):
    kubelets.never_ready |= {"stuck", "slow"}
    await kubectl.create(
        *ROOM,
        vcjob("stuck", policies=[on("PodPending", "AbortJob", timeout="1s")]),
        vcjob("slow", policies=[on("PodPending", "AbortJob", timeout="1h")]),
    )
    await kubectl.until("vcjob", "slow", lambda job: dig(job, "status.muster.timers"))

    kubelets.let_go("slow")

    assert "timers" not in (await reaches(kubectl, "slow", "Running"))["muster"]
    assert "stayed pending" in (await reaches(kubectl, "stuck", "Aborted"))["state"]["message"]


async def test_policies_fire_for_what_happened_while_no_controller_ran(kubectl, muster, kubelets):
    pair = task(replicas=2)
    await kubectl.create(
        *ROOM,
        vcjob("fails", pair, policies=[on("PodFailed", "TerminateJob")]),
        vcjob("vanishes", pair, policies=[on("PodEvicted", "AbortJob")]),
        vcjob("timed", pair, policies=[on("PodFailed", "TerminateJob", timeout="2s")]),
    )
    for name in ("fails", "vanishes"):
        await reaches(kubectl, name, "Running", running=2)
    await kubelets.exit((await kubelets.running("timed", 2))[0], 1)
    await kubectl.until("vcjob", "timed", lambda job: dig(job, "status.muster.history"))
    due = time.time() + 2

    await muster.kill()
    await kubelets.exit((await kubelets.running("fails", 2))[0], 1)
    await kubectl.delete("Pod", "vanishes-worker-0", grace=0)
    await until(lambda: time.time() > due)
    await muster.start()

    await reaches(kubectl, "fails", "Terminated")
    await reaches(kubectl, "vanishes", "Aborted")
    await reaches(kubectl, "timed", "Terminated")
