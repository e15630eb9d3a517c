"""Training jobs whose machines, programs and manifests fail."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from muster.core.model.constraints import HOSTNAME
from tests.support import manifests
from tests.support.kubectl import condition, dig
from tests.support.manifests import GPU
from tests.support.training import costs, pytorch_job, reaches, training_job, variables
from tests.support.volcano import on, replaced, task, uids, vcjob
from tests.support.waiting import until

RECORDED = Path(__file__).parents[1] / "integrations" / "managed" / "pods"
TEAM = {manifests.QUEUE: "team"}
ONE_GPU = manifests.template(requests={GPU: 1})


@pytest.fixture
async def muster(controller):
    return await controller.start(recovery={"lostNodeTimeout": "1s", "brokenManifestTimeout": "2s"})


async def add_gpu_nodes(kubectl, *names):
    await kubectl.create(*(manifests.node(name, {GPU: 1}) for name in names))


async def power_off(kubectl, name):
    since = datetime.now(UTC).isoformat()
    silent = {"type": "Ready", "status": "Unknown", "lastTransitionTime": since}
    await kubectl.patch("Node", name, "status", status={"conditions": [silent]})


def nodes_of(pods):
    return {pod["spec"]["nodeName"] for pod in pods}


async def test_a_worker_that_its_kubelet_rejects_goes_on_elsewhere(muster, kubectl, kubelets):
    await add_gpu_nodes(kubectl, "a", "b", "c")
    job = training_job(
        "TFJob",
        roles={"PS": 1, "Worker": 1},
        policy="OnFailure",
        template=ONE_GPU,
        run={"backoffLimit": 0},
    )
    uid = (await kubectl.create(job))["metadata"]["uid"]
    server, worker = await kubelets.running("train", 2)
    node = worker["spec"]["nodeName"]

    rejected = {"reason": f"OutOf{GPU}", "message": "Pod was rejected", "containerStatuses": None}
    await kubelets.report(worker, "Failed", {}, **rejected)

    await until(lambda: kubelets.seen["train"] == 3, "a replacement")
    pods = await kubelets.running("train", 2)
    status = await reaches(kubectl, "Running", kind="TFJob", attempt=2)
    assert pods[0]["metadata"]["uid"] == server["metadata"]["uid"]
    assert node not in nodes_of(pods)
    assert costs(status) == (0, 1)
    (incident,) = status["muster"]["history"]
    assert (incident["pod"], incident["node"]) == ("train-worker-0", node)
    assert incident["cause"].startswith(f"OutOf{GPU}")
    assert f"job={kubectl.namespace}/train uid={uid} role=worker pod=train-worker-0" in muster.log


async def test_what_real_kubelets_reported_restarts_or_fails_a_job(muster, kubectl, kubelets):
    blames = {
        "eviction-final-exit0": "Machine",
        "preempted-final": "Machine",
        "node-deleted-final": "Machine",
        "plugin-bound-to-unhealthy": "Machine",
        "oomkilled": "Program",
        "exit1-never": "Program",
    }
    await kubectl.create(*(pytorch_job(name, {"Master": 1}, policy="Never") for name in blames))

    for name in blames:
        await reaches(kubectl, "Running", name)
        recorded = json.loads((RECORDED / f"{name}.json").read_text())["status"]
        await kubectl.patch("Pod", f"{name}-master-0", "status", status=recorded)

    for name, blame in blames.items():
        state, attempt = ("Running", 2) if blame == "Machine" else ("Failed", 1)
        status = await reaches(kubectl, state, name, attempt=attempt)
        assert [each["blame"] for each in status["muster"]["history"]] == [blame]
        assert costs(status) == (0, attempt - 1)


async def test_a_node_that_has_failed_two_jobs_is_a_last_resort_for_all(muster, kubectl, kubelets):
    async def start(name):
        await kubectl.create(pytorch_job(name, {"Master": 1}, template=ONE_GPU))
        return await kubelets.running(name)

    await kubectl.create(manifests.node("sick", {GPU: 2}))
    victims = await start("one") + await start("two")
    await kubectl.create(manifests.node("sound", {GPU: 8}))
    for pod in victims:
        await kubelets.report(pod, "Failed", {}, reason="UnexpectedAdmissionError")
    for name in ("one", "two"):
        await reaches(kubectl, "Running", name, attempt=2)

    assert nodes_of(await start("three")) == {"sound"}, "though the other is the closer fit"


async def test_even_machines_faults_have_a_limit(controller, kubectl, kubelets):
    await controller.start(recovery={"maxDisruptions": 1})
    await kubectl.create(pytorch_job(roles={"Master": 1}))

    for attempt in (1, 2):
        await reaches(kubectl, "Running", attempt=attempt)
        await kubectl.evict("train-master-0")

    status = await reaches(kubectl, "Failed")
    assert status["conditions"][-1]["message"].endswith("it has been disrupted 2 times")
    assert (costs(status), kubelets.seen["train"]) == ((0, 2), 2)


async def test_a_gang_with_no_node_for_its_lost_pod_lets_go_of_the_rest(muster, kubectl, kubelets):
    await add_gpu_nodes(kubectl, "a", "b")
    await kubectl.create(training_job("TFJob", roles={"PS": 1, "Worker": 1}, template=ONE_GPU))
    _, worker = await kubelets.running("train", 2)
    await reaches(kubectl, "Running", kind="TFJob")

    await power_off(kubectl, worker["spec"]["nodeName"])

    await kubelets.gone("train")
    await kubectl.workload("train", lambda found: not dig(found, "status.admission"), "TFJob")
    await add_gpu_nodes(kubectl, "c")
    await kubelets.running("train", 2)
    assert costs(await reaches(kubectl, "Running", kind="TFJob", attempt=2)) == (0, 1)


async def test_a_pod_that_stays_terminating_on_a_dead_node_is_given_up(muster, kubectl, kubelets):
    await add_gpu_nodes(kubectl, "a", "b", "c")
    await kubectl.create(
        pytorch_job(roles={"Master": 1, "Worker": 1}, policy="Never", template=ONE_GPU)
    )
    master, worker = await kubelets.running("train", 2)
    await reaches(kubectl, "Running")
    kubelets.slow_to_stop.add("train")

    await power_off(kubectl, worker["spec"]["nodeName"])

    await kubectl.until_gone("Pod", "train-worker-0")
    assert kubelets.seen["train"] == 2, "the master of the last attempt has yet to stop"
    kubelets.let_go("train")
    status = await reaches(kubectl, "Running", attempt=2)
    pods = await kubelets.running("train", 2)
    assert worker["spec"]["nodeName"] not in nodes_of(pods)
    assert {variables(pod)["MUSTER_ATTEMPT"] for pod in pods} == {"2"}
    for fence in ("PET_RDZV_ID", "MASTER_PORT"):
        assert variables(pods[0])[fence] != variables(master).get(fence)
    assert costs(status) == (0, 1)


async def test_what_is_left_on_a_dead_node_is_shut_out(muster, kubectl, kubelets):
    """By new keys where all pods restart, and by a NetworkPolicy where its peers run on."""

    async def keys():
        return [(await kubectl.get("Secret", f"{name}-ssh"))["data"] for name in ssh_jobs]

    ssh_jobs, whole = ("mpi", "whole", "single"), [on("PodEvicted", "RestartJob")]
    stays = manifests.template(nodeSelector={HOSTNAME: "node"})
    mpi = training_job("MPIJob", "mpi", {"Launcher": 1, "Worker": 1}, template=ONE_GPU)
    mpi["spec"]["mpiReplicaSpecs"]["Worker"]["template"] = stays
    tf = training_job("TFJob", "tf", {"PS": 1, "Worker": 1}, template=ONE_GPU)
    tf["spec"]["tfReplicaSpecs"]["PS"]["template"]["spec"] = stays["spec"] | {
        "containers": [manifests.container({}, "tensorflow")]
    }
    tasks = task("master", template=stays), task(template=ONE_GPU)
    volcano = {"local_queue": None, "plugins": {"ssh": [], "pytorch": []}}
    await kubectl.create(
        manifests.node("a", {GPU: 4}),
        mpi,
        tf,
        vcjob("whole", *tasks, policies=whole, **volcano),
        vcjob("single", *tasks, **volcano),
    )
    before = {name: await kubelets.running(name, 2) for name in (*ssh_jobs, "tf")}
    old_keys = await keys()
    assert await kubectl.get("NetworkPolicy", "tf-fence") is None
    await kubectl.create(manifests.node("b", {GPU: 4}))

    await power_off(kubectl, "a")

    after = {}
    for name, pods in before.items():
        lost = [pod for pod in pods if pod["spec"]["nodeName"] == "a"]
        after[name] = await replaced(kubelets, name, lost, 2)
    assert [old != new for old, new in zip(old_keys, await keys(), strict=True)] == [
        True,
        True,
        False,
    ]
    ports = [{variables(pod)["MASTER_PORT"] for pod in after[name]} for name in ("whole", "single")]
    assert ports == [{"23457"}, {"23456"}]
    policy = (await kubectl.get("NetworkPolicy", "tf-fence"))["spec"]
    assert policy["ingress"] == [{"from": [{"podSelector": policy["podSelector"]}]}]
    selected = policy["podSelector"]["matchLabels"].items()
    assert [
        pod
        for pods in after.values()
        for pod in pods
        if selected <= pod["metadata"]["labels"].items()
    ] == after["tf"]
    assert uids(before["tf"]) & uids(after["tf"])


async def test_a_job_recovers_where_it_may_have_no_network_policy(muster, kubectl, kubelets):
    hard = {"count/networkpolicies.networking.k8s.io": 0}
    await kubectl.create(manifests.manifest("v1", "ResourceQuota", "none", spec={"hard": hard}))
    await kubectl.until("ResourceQuota", "none", lambda found: dig(found, "status.used"))
    await add_gpu_nodes(kubectl, "a", "b", "c")
    await kubectl.create(training_job("TFJob", roles={"PS": 1, "Worker": 1}, template=ONE_GPU))
    _, worker = await kubelets.running("train", 2)

    await power_off(kubectl, worker["spec"]["nodeName"])

    await replaced(kubelets, "train", [worker], 2)
    assert "it runs without its NetworkPolicy" in muster.log


async def test_replacements_are_counted_across_a_crash_up_to_the_limit(muster, kubectl, kubelets):
    await kubectl.create(
        pytorch_job(roles={"Master": 1}, policy="ExitCode", run={"backoffLimit": 2})
    )

    for attempt in (1, 2, 3):
        await reaches(kubectl, "Running", attempt=attempt)
        if attempt == 2:
            await muster.kill()
        await kubelets.exit(await kubectl.get("Pod", "train-master-0"), 137)
        if attempt == 2:
            await muster.start()

    status = await reaches(kubectl, "Failed")
    said = status["conditions"][-1]["message"]
    assert "code 137 (SIGKILL)" in said
    assert said.endswith("; it has no retries left")
    assert (kubelets.seen["train"], status["replicaStatuses"]["Master"]["failed"]) == (3, 1)


async def test_a_lost_worker_restarts_all_ranks_once_unless_elastic(muster, kubectl, kubelets):
    await kubectl.create(pytorch_job("fixed", policy="Never"))
    await kubectl.create(pytorch_job("elastic", {"Worker": 3}, elasticPolicy={"minReplicas": 2}))

    for name, pods_in_all in (("fixed", 6), ("elastic", 4)):
        await kubelets.running(name, 3)
        await kubectl.delete("Pod", f"{name}-worker-1")
        await until(lambda: kubelets.seen[name] >= pods_in_all, "replacements")  # noqa: B023
        await kubelets.running(name, 3)
        assert costs(await reaches(kubectl, "Running", name, attempt=2)) == (0, 1)
        assert kubelets.seen[name] == pods_in_all


async def test_a_failed_job_stops_its_live_pods_unless_told_to_keep_them(muster, kubectl, kubelets):
    await kubectl.create(*manifests.queue(cpu=6))
    for name, run in (("tidy", {}), ("kept", {"cleanPodPolicy": "None"})):
        await kubectl.create(pytorch_job(name, policy="Never", run=run, labels=TEAM))
        await kubelets.exit((await kubelets.running(name, 3))[1], 1)
        status = await reaches(kubectl, "Failed", name)
        assert status["conditions"][-1]["message"] == f"{name}-worker-0: it exited with code 1"

    await kubectl.until_gone("Pod", "tidy-master-0")
    await kubectl.workload("tidy", lambda found: condition(found, "Finished"), "PyTorchJob")
    assert await kubectl.get("Pod", "tidy-worker-0")
    assert len(kubelets.live("kept")) == 2
    await kubectl.usage("team", {"any/cpu": "2"})
    await kubelets.finish("kept", 2)
    await kubectl.usage("team", {})


async def test_an_elastic_job_completes_though_a_worker_came_too_late(muster, kubectl, kubelets):
    elastic, run = {"minReplicas": 2, "maxReplicas": 3}, {"cleanPodPolicy": "Running"}
    await kubectl.create(pytorch_job(roles={"Worker": 2}, run=run, elasticPolicy=elastic))
    early = await kubelets.running("train", 2)
    kubelets.never_ready.add("train")
    await kubectl.run("scale", "pytorchjob/train", "--replicas=3")
    await kubectl.until("Pod", "train-worker-2")

    await kubelets.exit(early[0])

    await reaches(kubectl, "Succeeded")
    await kubectl.until_gone("Pod", "train-worker-2")


async def test_when_a_pool_vanishes_its_jobs_requeue_whole_and_first(muster, kubectl, kubelets):
    pool, two = ["a", "b", "c", "d"], {"Master": 1, "Worker": 1}
    await add_gpu_nodes(kubectl, *pool)
    for name in ("one", "two", "later"):
        await kubectl.create(pytorch_job(name, two, policy="Never", template=ONE_GPU))
        if name != "later":
            await kubelets.running(name, 2)
    await kubectl.workload("later", lambda found: dig(found, "status.muster.wait"), "PyTorchJob")
    kubelets.slow_to_stop |= {"one", "two"}

    for node in pool:
        await kubectl.delete("Node", node)

    for name in ("one", "two"):
        await kubelets.gone(name)
        await kubectl.workload(name, lambda w: not dig(w, "status.admission"), "PyTorchJob")
        kubelets.let_go(name)
    await add_gpu_nodes(kubectl, "e", "f", "g", "h")
    for name in ("one", "two"):
        status = await reaches(kubectl, "Running", name, attempt=2)
        assert costs(status) == (0, 1)
    assert kubelets.seen["later"] == 0


@pytest.mark.parametrize("missing", ["image", "volume"])
async def test_a_manifests_fault_is_named_and_its_quota_given_back(
    muster, kubectl, kubelets, missing
):
    kubelets.never_ready.add("train")
    await kubectl.create(*manifests.queue(cpu=3), pytorch_job(labels=TEAM))
    pod = await kubectl.until("Pod", "train-worker-1", lambda found: dig(found, "spec.nodeName"))

    if missing == "image":
        words = 'no such image "typo"'
        await kubelets.report(
            pod, "Pending", {"waiting": {"reason": "ErrImagePull", "message": words}}
        )
    else:
        words = 'secret "keys" not found'
        subject = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
        fields = {"involvedObject": subject, "reason": "FailedMount", "message": f"failed: {words}"}
        await kubectl.create(manifests.manifest("v1", "Event", "mount", **fields))

    status = await reaches(kubectl, "Suspended")
    (incident,) = status["muster"]["history"]
    assert (incident["blame"], words in incident["cause"]) == ("Manifest", True)
    assert words in (await kubectl.event("ManifestFault"))["message"]
    await kubelets.gone("train")
    await kubectl.usage("team", {})
