"""A Volcano Job starts whole or holds nothing, whatever its namespace's ResourceQuota does."""

import contextlib

from muster.kube.errors import Invalid
from tests.support.kubectl import dig, message
from tests.support.manifests import manifest, queue, template
from tests.support.volcano import on, reaches, replaced, scale, task, uids, vcjob
from tests.support.waiting import until


def mpi(name):
    return vcjob(name, task("master"), task("worker", 2, cpu=2), plugins={"mpi": []})


def pod(name, cpu):
    return manifest("v1", "Pod", name, **template(cpu))


async def allow(kubectl, hard):
    await kubectl.create(
        *queue(cpu=99), manifest("v1", "ResourceQuota", "compute", spec={"hard": hard})
    )
    await kubectl.until("ResourceQuota", "compute", lambda quota: dig(quota, "status.used"))


@contextlib.asynccontextmanager
async def banned(kubectl, pod_name):
    """By an admission policy, which is in force a moment after it is made."""
    api, name = "admissionregistration.k8s.io/v1", kubectl.namespace
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    spec = {
        "matchConstraints": {"resourceRules": [pods | {"operations": ["CREATE"]}]},
        "validations": [
            {"expression": f"request.namespace != '{name}' || request.name != '{pod_name}'"}
        ],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    policies = [
        manifest(api, "ValidatingAdmissionPolicy", name, spec=spec),
        manifest(api, "ValidatingAdmissionPolicyBinding", name, spec=binding),
    ]

    async def is_in_force():
        try:
            await kubectl.create(pod(pod_name, 1), query={"dryRun": "All"})
        except Invalid:
            return True
        return False

    await kubectl.create(*policies)
    await until(is_in_force)
    yield
    for policy in policies:
        await kubectl.delete(policy["kind"], name)


async def test_a_jobs_place_in_line_is_that_of_its_creation(kubectl, muster):
    created = (await kubectl.create(vcjob("train")))["metadata"]["resourceVersion"]
    workload = await kubectl.workload("train", kind="vcjob")
    assert workload["metadata"]["annotations"]["muster/submitted"].endswith(f"/{created}")


async def test_competing_gangs_hold_nothing_until_there_is_room_and_then_take_turns(
    kubectl, muster, kubelets
):
    await allow(kubectl, {"requests.cpu": 5})
    await kubectl.create(pod("other", 2), mpi("first"), mpi("competitor"))
    for name in ("first", "competitor"):
        reason = await kubectl.waits(name, "ResourceQuota", "vcjob")
        assert reason == "ResourceQuota compute is short by 2 requests.cpu"
        await reaches(kubectl, name, "Pending", pending=0, retryCount=0)
    await kubectl.event("Pending", "first", saying="compute is short by 2")
    assert kubelets.seen == {"other": 1}
    assert not await kubectl.list("Service")
    await kubectl.usage("team", {})

    await kubelets.finish("other")

    await kubelets.running("first", 3)
    assert kubelets.seen["competitor"] == 0
    await kubelets.finish("first", 3)
    await kubelets.finish("competitor", 3)
    await reaches(kubectl, "competitor", "Completed", succeeded=3, retryCount=0)
    assert kubelets.seen == {"other": 1, "first": 3, "competitor": 3}


async def test_a_gang_whose_room_is_taken_half_way_is_withdrawn_whole(
    proxy, controller, kubectl, kubelets
):
    await allow(kubectl, {"requests.cpu": 5})
    controller.kubeconfig = proxy.kubeconfig
    await controller.start()
    with proxy.hold_requests("POST", "/pods$") as creates:
        await kubectl.create(mpi("train"))
        await creates.struck(3)
        await kubectl.create(pod("thief", 2))

    assert "short by 2" in await kubectl.waits("train", "ResourceQuota", "vcjob")

    assert "exceeded quota: compute" in message(
        await kubectl.workload("train", kind="vcjob"), "Evicted"
    )
    assert kubelets.seen["train"] == 2
    assert not await kubectl.list("Pod", "volcano.sh/job-name")
    await kubectl.usage("team", {})

    await kubelets.finish("thief")

    await kubelets.running("train", 3)
    status = await reaches(kubectl, "train", "Running", running=3, retryCount=0)
    assert "history" not in status["muster"]


async def test_a_restarting_gang_keeps_its_room_from_a_competitor(kubectl, muster, kubelets):
    await allow(kubectl, {"requests.cpu": 3})
    await kubectl.create(vcjob("train", task(replicas=3), policies=[on("PodFailed", "RestartJob")]))
    pods = await kubelets.running("train", 3)
    await kubectl.create(vcjob("competitor", task(replicas=3)))
    await kubectl.waits("competitor", "ResourceQuota", "vcjob")

    await kubelets.exit(pods[0], 1)

    await replaced(kubelets, "train", pods, 3)
    assert kubelets.seen["competitor"] == 0


async def test_a_refused_elastic_pod_does_not_stop_the_gang(proxy, controller, kubectl, kubelets):
    controller.kubeconfig = proxy.kubeconfig
    await controller.start()
    await kubectl.create(*queue(cpu=9), vcjob("train", task(replicas=2)))
    before = await kubelets.running("train", 2)

    proxy.refuse(403, "POST", "/pods$", times=2)
    await scale(kubectl, "train", 3)

    assert "cannot grow" in (await kubectl.event("PodsRefused"))["message"]
    assert uids(before) < uids(await kubelets.running("train", 3))


async def test_the_room_of_a_pod_that_is_always_refused_goes_to_another(kubectl, muster, kubelets):
    async with banned(kubectl, "train-worker-2"):
        await kubectl.create(*queue(cpu=3), vcjob("train", task(replicas=3), minAvailable=2))
        before = await kubelets.running("train", 2)
        await kubectl.create(vcjob("next"))

        await kubelets.running("next", 1)

        assert "denied request" in (await kubectl.event("PodsRefused"))["message"]
    await kubelets.finish("next")
    assert uids(before) < uids(await kubelets.running("train", 3))


async def test_a_job_starts_again_though_its_own_service_fills_the_quota(kubectl, muster, kubelets):
    await allow(kubectl, {"services": 1})
    await kubectl.create(mpi("train"))
    await kubelets.running("train", 3)
    key = (await kubectl.get("Secret", "train-ssh"))["data"]
    workload_name = (await kubectl.workload("train", kind="vcjob"))["metadata"]["name"]

    await kubectl.patch("Workload", workload_name, spec={"active": False})
    await kubectl.waits("train", "Held", "vcjob")
    await kubectl.patch("Workload", workload_name, spec={"active": True})

    await kubelets.running("train", 3)
    assert (await kubectl.get("Secret", "train-ssh"))["data"] == key
