"""Kubeflow's kinds, from submission to their end."""

import pytest

from muster.kube.errors import Invalid
from tests.support import manifests
from tests.support.kubectl import condition, dig
from tests.support.training import costs, pytorch_job, reaches, training_job, variables
from tests.support.volcano import replaced, uids
from tests.support.waiting import until

ROLES = {
    "PyTorchJob": ({"Master": 1, "Worker": 1}, ["master-0"]),
    "TFJob": ({"PS": 1, "Worker": 2}, ["worker-0"]),
    "XGBoostJob": ({"Master": 1, "Worker": 1}, ["master-0"]),
    "JAXJob": ({"Worker": 2}, ["worker-0", "worker-1"]),
    "PaddleJob": ({"Worker": 2}, ["worker-0", "worker-1"]),
    "MPIJob": ({"Launcher": 1, "Worker": 2}, ["launcher"]),
}


async def test_every_kind_runs_in_the_default_queue_and_succeeds_by_its_own_rule(
    muster, kubectl, kubelets
):
    for kind, (roles, _) in ROLES.items():
        await kubectl.create(
            training_job(kind, kind.lower(), roles, run={"cleanPodPolicy": "Running"})
        )

    for kind, (roles, deciding) in ROLES.items():
        name = kind.lower()
        await kubelets.running(name, sum(roles.values()))
        status = await reaches(kubectl, "Running", name, kind)
        assert [each["reason"] for each in status["conditions"]] == [
            f"{kind}Created",
            f"{kind}Running",
        ]
        for suffix in deciding:
            await kubelets.exit(await kubectl.get("Pod", f"{name}-{suffix}"))
        status = await reaches(kubectl, "Succeeded", name, kind)
        assert {
            role: each["succeeded"] for role, each in status["replicaStatuses"].items()
        } == roles
        assert condition({"status": status}, "Running")[0] == "False"
        assert status["startTime"] <= status["completionTime"]

    await kubectl.workload("mpijob", lambda found: condition(found, "Finished"), "MPIJob")
    await kubectl.until_none("Service")
    assert (await kubectl.run("get", "tfjob", "--no-headers")).split()[:2] == ["tfjob", "Succeeded"]


async def test_a_job_waits_whole_in_the_volcano_queue_that_it_names(muster, kubectl, kubelets):
    run = {"schedulingPolicy": {"queue": "lab"}}
    await kubectl.create(manifests.volcano_queue("lab", capability={"cpu": 5}))
    await kubectl.create(pytorch_job("first", run=run))
    await kubelets.running("first", 3)

    await kubectl.create(pytorch_job("second", run=run))

    await kubectl.waits("second", "Quota", "PyTorchJob")
    assert kubelets.seen["second"] == 0
    await kubelets.finish("first", 3)
    await reaches(kubectl, "Running", "second")


async def test_a_foreground_delete_ends_and_the_name_can_be_used_again_at_once(
    muster, kubectl, kubelets
):
    await kubectl.create(pytorch_job())
    await kubelets.running("train", 3)
    await kubectl.run("delete", "pytorchjob", "train", "--cascade=foreground", "--wait=false")
    await kubectl.until_gone("PyTorchJob", "train")
    assert (kubelets.seen["train"], await kubectl.list("Service")) == (3, [])

    await kubectl.create(pytorch_job())
    await kubelets.running("train", 3)
    await kubectl.delete("PyTorchJob", "train")
    uid = (await kubectl.create(pytorch_job()))["metadata"]["uid"]

    status = await reaches(kubectl, "Running")
    children = await kubelets.running("train", 3) + await kubectl.list("Service")
    assert [dig(each, "metadata.ownerReferences.0.uid") for each in children] == [uid] * 6
    assert "history" not in status["muster"]


async def test_a_job_that_finished_while_the_controller_was_down_is_seen_to(
    muster, kubectl, kubelets
):
    await kubectl.create(pytorch_job(run={"ttlSecondsAfterFinished": 1}))
    await kubelets.running("train", 3)
    await reaches(kubectl, "Running")
    await muster.kill()
    await kubelets.finish("train", 3)
    await muster.start()

    await kubectl.until_gone("PyTorchJob", "train")
    assert kubelets.seen["train"] == 3


async def test_suspend_stops_a_job_but_not_one_that_came_suspended_for_kueue(
    muster, kubectl, kubelets
):
    suspended, labels = {"suspend": True}, {manifests.QUEUE: "team"}
    await kubectl.create(*manifests.queue(cpu=3, exclusive=False), pytorch_job(run=suspended))
    await kubectl.create(pytorch_job("queued", run=suspended, labels=labels))
    await reaches(kubectl, "Running", "queued")
    await reaches(kubectl, "Suspended")
    assert kubelets.seen["train"] == 0

    for name in ("train", "queued"):
        await kubectl.patch("PyTorchJob", name, spec={"runPolicy": {"suspend": False}})
        await kubectl.until("PyTorchJob", name, lambda j: "suspendedForQueue" not in j["status"])
        await reaches(kubectl, "Running", name)
        await kubectl.patch("PyTorchJob", name, spec={"runPolicy": suspended})
        await reaches(kubectl, "Suspended", name)
        await kubelets.gone(name)
    await kubectl.usage("team", {})


async def test_scaling_adds_to_an_elastic_job_and_restarts_any_other(muster, kubectl, kubelets):
    elastic = {"minReplicas": 1, "maxReplicas": 4, "metrics": [{"type": "Resource"}]}
    await kubectl.create(pytorch_job("elastic", {"Worker": 2}, elasticPolicy=elastic))
    await kubectl.create(training_job("JAXJob", "fixed", {"Worker": 2}))
    await kubelets.running("elastic", 2)
    await kubelets.running("fixed", 2)

    await kubectl.run("scale", "pytorchjob/elastic", "jaxjob/fixed", "--replicas=3")

    await kubelets.running("elastic", 3)
    await until(lambda: kubelets.seen["fixed"] == 5, "every rank to be replaced")
    assert {variables(pod)["NUM_PROCESSES"] for pod in await kubelets.running("fixed", 3)} == {"3"}
    assert kubelets.seen["elastic"] == 3
    assert await kubectl.get("Service", "elastic-worker-2")
    assert "spec.metrics[0].resource" in (await kubectl.event("FixtureRefused"))["message"]


async def test_a_deadline_fails_it_with_nothing_else_happening(muster, kubectl, kubelets):
    await kubectl.create(pytorch_job(run={"activeDeadlineSeconds": 1, "cleanPodPolicy": "All"}))

    assert "time limit" in (await reaches(kubectl, "Failed"))["conditions"][-1]["message"]
    await kubectl.until_none("Pod")


async def test_bad_jobs_are_refused_or_fail_at_once(muster, kubectl):
    refused = {
        "at most one Master": pytorch_job(roles={"Master": 2}),
        "at most one Chief or Master": training_job("TFJob", roles={"Chief": 1, "master": 1}),
        "exactly one Launcher": training_job("MPIJob", roles={"Worker": 1}),
        "has the roles Master, Worker": pytorch_job(roles={"Boss": 1}),
        "from 1 to 10000 pods": pytorch_job(roles={"Master": 1, "Worker": 10_000}),
        "begin with a letter": pytorch_job("1st"),
        "shorten the job's name": pytorch_job("x" * 54, {"Worker": 11}),
        "above maxReplicas": pytorch_job(elasticPolicy={"minReplicas": 3, "maxReplicas": 2}),
        "restartPolicy": pytorch_job(policy="Sometimes"),
    }
    for words, job in refused.items():
        with pytest.raises(Invalid, match=words):
            await kubectl.create(job)

    job = pytorch_job("x" * 54, {"Worker": 10})
    dig(job, "spec.pytorchReplicaSpecs.Worker.template.spec.containers.0")["name"] = "main"
    await kubectl.create(job)
    status = await reaches(kubectl, "Failed", "x" * 54)
    assert (
        "Worker.template has no container called 'pytorch'" in status["conditions"][-1]["message"]
    )


async def test_waiting_for_the_master_needs_no_more_rights_or_quota(muster, kubectl, kubelets):
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    await kubectl.patch("Namespace", kubectl.namespace, metadata={"labels": restricted})
    hard = {
        "requests.cpu": "2",
        "limits.cpu": "2",
        "requests.memory": "2Gi",
        "limits.memory": "2Gi",
    }
    await kubectl.create(manifests.manifest("v1", "ResourceQuota", "exact", spec={"hard": hard}))
    await kubectl.until("ResourceQuota", "exact", lambda quota: dig(quota, "status.used"))
    context = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    limits = {"cpu": 1, "memory": "1Gi"}
    main = {"image": "no-shell", "resources": {"limits": limits}, "securityContext": context}
    template = {"spec": {"containers": [main]}}
    await kubectl.create(pytorch_job("train", ROLES["PyTorchJob"][0], template=template))
    master, worker = await kubelets.running("train", 2)
    (waiter,) = worker["spec"]["initContainers"]

    ended = {"terminated": {"exitCode": 128, "reason": "StartError"}}
    status = {"name": waiter["name"], "image": "", "imageID": "", "ready": False, "restartCount": 0}
    statuses = {"initContainerStatuses": [status | {"state": ended}]}
    await kubelets.report(worker, "Failed", {"waiting": {}}, **statuses)

    same, plain = await replaced(kubelets, "train", [worker], 2)
    assert (uids([same]), plain["spec"].get("initContainers")) == (uids([master]), None)
    assert costs(await reaches(kubectl, "Running")) == (0, 0)
