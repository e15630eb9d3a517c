"""No pod gets an accelerator without a charge, whoever makes it and whatever it claims to be."""

import pytest

from muster.api.installation import names as installation
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.errors import ApiError, Forbidden
from muster.kube.resource import PODS
from tests.cli.shell import Shell, environment
from tests.support import admission
from tests.support.kubectl import Kubectl, condition, dig
from tests.support.manifests import (
    GPU,
    KUEUE,
    QUEUE,
    cluster_queue,
    container,
    flavor,
    group,
    job,
    local_queue,
    manifest,
    node,
    optional,
    priority_class,
    queue,
    template,
)
from tests.support.training import pytorch_job
from tests.support.waiting import until

DRY_RUN = {"dryRun": "All"}
GATE, JOBS_GATE = f"{KUEUE}/admission", "muster/placement"
MANAGED, POD_SET, JOB_UID = f"{KUEUE}/managed", f"{KUEUE}/podset", "muster/job-uid"
GROUP, COUNT = f"{KUEUE}/pod-group-name", f"{KUEUE}/pod-group-total-count"
ONE_GPU = {GPU: 1}


def pod(name, requests=ONE_GPU, labels=None, annotations=None, owner=None, **spec):
    body = manifest("v1", "Pod", name, labels=labels, annotations=annotations)
    if owner:
        reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
        named = {key: owner["metadata"][key] for key in ("name", "uid")}
        body["metadata"]["ownerReferences"] = [reference | named]
    return body | template(requests=requests, **spec)


def replicated(kind, name, labels=None, **spec):
    """Its pods go by `name` among the fake kubelets."""
    own = {"job-name": name}
    pods = template(requests=ONE_GPU, restartPolicy="Always", **spec)
    pods["metadata"] = {"labels": own | (labels or {})}
    if kind == "ReplicationController":
        return manifest("v1", kind, name, spec={"selector": own, "template": pods})
    return manifest(
        "apps/v1", kind, name, spec={"selector": {"matchLabels": own}, "template": pods}
    )


def gates_of(stored):
    return [gate["name"] for gate in stored["spec"].get("schedulingGates", ())]


async def until_refused(user, body, words):
    """The API server takes a moment to learn of a queue, and longer of a kind of queue."""

    async def is_refused():
        try:
            await user.create(body, query=DRY_RUN)
        except Forbidden as error:
            return words in str(error)
        return False

    await until(is_refused, f"the refusal that says {words!r}")


async def test_whatever_makes_a_pod_it_waits_for_quota(muster, kubectl, kubelets, become, tmp_path):
    tenant, _ = await become("edit")
    quota = group(any={GPU: 1, "nvidia.com/mig-1g.5gb": 0, "cpu": 9})
    await kubectl.create(node("gpus", {GPU: 64}), *queue(resourceGroups=[quota]))
    await tenant.create(job("first", requests=ONE_GPU))
    await kubelets.running("first")
    first = await kubectl.get("Job", "first")
    its_labels = {JOB_UID: first["metadata"]["uid"], POD_SET: "main"}
    idle = await tenant.create(replicated("DaemonSet", "idle", nodeSelector={"no": "node"}))

    sidecar = container({"nvidia.com/mig-1g.5gb": 1}, "side", restartPolicy="Always")
    bare = [
        pod("plain", annotations={"muster/submitted-by": "boss"}),
        pod("empty-label", labels={QUEUE: ""}),
        pod("sidecar", {"cpu": 1}, initContainers=[sidecar]),
        pod("bound", nodeName="gpus"),
        pod("other-scheduler", schedulerName="mine"),
        pod("copied", labels=its_labels),
        pod("daemon", owner=idle),
        pod("mirror", annotations={"kubernetes.io/config.mirror": "x"}, nodeName="gpus"),
    ]
    with pytest.raises(ApiError, match="mirror pod annotation"):
        await tenant.create(bare.pop())
    for each in bare:
        made = await tenant.create(each)
        assert gates_of(made) == [GATE]
        assert made["metadata"]["labels"] == {QUEUE: "team", MANAGED: "true"}
        assert made["metadata"]["annotations"]["muster/submitted-by"].endswith(":edit")
    await tenant.create(
        replicated("ReplicaSet", "set", its_labels),
        replicated("ReplicationController", "controller"),
        pod("cpu", {"cpu": 1, GPU: 0}),
    )
    await kubectl.until("LocalQueue", "team", lambda q: dig(q, "status.pendingWorkloads") == 9)
    await kubelets.running("cpu")

    # These pass as the Job's own, and so wait for a vacancy in its quota.
    forged = pod("forged", labels=its_labels, schedulingGates=[{"name": JOBS_GATE}])
    for each in (forged, pod("owned", labels={POD_SET: "main"}, owner=first)):
        assert gates_of(await tenant.create(each)) == [JOBS_GATE]

    (running,) = (each["metadata"]["name"] for each in kubelets.live("first"))
    await tenant.create(pod("member", labels={GROUP: "g"}, annotations={COUNT: "2"}))
    for name, edit in (
        ("plain", {"spec": {"schedulingGates": None}}),
        ("forged", {"spec": {"schedulingGates": None}}),
        ("plain", {"metadata": {"labels": {MANAGED: None}}}),
        ("plain", {"metadata": {"labels": {GROUP: "g"}}}),
        ("plain", {"metadata": {"annotations": {"muster/submitted-by": "boss"}}}),
        ("member", {"metadata": {"labels": {GROUP: "h"}}}),
        ("member", {"metadata": {"annotations": {COUNT: "1"}}}),
        ("cpu", {"metadata": {"labels": {MANAGED: "true"}}}),
        ("cpu", {"metadata": {"labels": its_labels}}),
        (running, {"metadata": {"labels": {POD_SET: "other"}}}),
    ):
        with pytest.raises(Forbidden, match="muster-pods"):
            await tenant.patch("Pod", name, **edit)

    # Neither works for `edit`, nor for anyone who has been given the right.
    binding = {"metadata": {"name": "plain"}, "target": {"kind": "Node", "name": "gpus"}}
    larger = {"containers": [container({"cpu": 1, GPU: 1})]}
    for user in (tenant, kubectl):
        with pytest.raises(ApiError, match=r"cannot create|schedulingGates"):
            await user.client.write("POST", PODS.path(user.namespace, "plain", "binding"), binding)
        with pytest.raises(ApiError, match=r"cannot patch|only cpu and memory"):
            await user.patch("Pod", "cpu", "resize", spec=larger)

    def add_a_gpu(new):
        path = "/spec/containers/0/resources"
        return [{"op": "add", "path": path, "value": container(ONE_GPU)["resources"]}]

    async with admission.mutating(kubectl, tmp_path, "zz-later", "pods", add_a_gpu):
        await until_refused(tenant, pod("late", {"cpu": 1}), f"give the pod the label {QUEUE}")

    bound = [each for each in await kubectl.list("Pod") if each["spec"].get("nodeName")]
    assert sorted(each["metadata"]["name"] for each in bound) == ["cpu", running]
    for kind in ("ReplicaSet", "ReplicationController", "DaemonSet"):
        await kubectl.delete_all(kind)
    for name in ("forged", "owned", "plain", "empty-label"):
        await tenant.delete("Pod", name)
    await kubelets.finish("first")
    await until(lambda: any(p["spec"].get("nodeName") for p in kubelets.live("bound")))
    with pytest.raises(Forbidden, match="cannot change its queue"):
        await tenant.patch("Pod", "bound", metadata={"labels": {QUEUE: "other"}})


async def test_a_forged_pod_cannot_be_larger_than_its_jobs_quota(muster, kubectl, kubelets, become):
    tenant, _ = await become("edit")
    quota = group(any={GPU: 1, "cpu": 1})
    await kubectl.create(node("gpus", {GPU: 64}), *queue(resourceGroups=[quota]))
    await tenant.create(job("small", backoffLimit=9))
    (own,) = await kubelets.running("small")
    labels = {key: own["metadata"]["labels"][key] for key in (JOB_UID, POD_SET)}
    await tenant.create(pod("large", {GPU: 8}, labels, schedulingGates=[{"name": JOBS_GATE}]))
    await kubectl.workload("small", lambda w: condition(w, "Evicted"))
    await kubelets.gone("small")
    assert gates_of(await kubectl.get("Pod", "large")) == [JOBS_GATE]


async def test_the_webhook_is_not_asked_about_pods_that_cannot_concern_it(
    muster, kubectl, kubelets
):
    async def calls():
        lines = (await kubectl.run("get", "--raw", "/metrics")).splitlines()
        counts = (line for line in lines if line.startswith("apiserver_admission_webhook_request"))
        return sum(int(line.split()[-1]) for line in counts if ".pods.muster.local" in line)

    await kubectl.create(node("gpus", {GPU: 8}), *queue(resourceGroups=[group(any={GPU: 8})]))
    before = await calls()
    labelled = template(requests=ONE_GPU) | {"metadata": {"labels": {QUEUE: "team"}}}
    batch = await kubectl.create(job("batch", template=labelled))
    as_its_own = {"batch.kubernetes.io/controller-uid": batch["metadata"]["uid"]}
    await kubelets.running("batch")
    await kubectl.create(
        job("bound", requests=ONE_GPU, pod={"nodeName": "gpus"}),
        pytorch_job("torch", {"Worker": 1}, template=labelled),
        replicated("DaemonSet", "daemons", as_its_own, nodeName="gpus"),
        pod("cpu", {"cpu": 1}),
    )
    for name in ("bound", "torch", "daemons", "cpu"):
        await kubelets.running(name)
    await kubectl.usage("team", {f"any/{GPU}": "4"})
    await kubectl.create(pod("gpu"), query=DRY_RUN)
    assert await calls() == before + 1
    await kubectl.delete_all("DaemonSet")


async def test_with_no_default_queue_a_pod_says_which_label_to_add(muster, kubectl, kubelets):
    quota = group(any=ONE_GPU)
    await kubectl.create(node("gpus", ONE_GPU), *queue(resourceGroups=[quota]))
    await kubectl.create(local_queue("second", "team"), pod("unsure"))
    assert QUEUE in await kubectl.waits("unsure", "NoQueue", "Pod")
    await kubectl.patch("Pod", "unsure", metadata={"labels": {QUEUE: "second"}})
    await kubelets.running("unsure")


async def test_while_muster_is_down_only_pods_that_need_a_queue_are_refused(
    muster, kubectl, kubelets, become, plane
):
    tenant, _ = await become("edit")
    await kubectl.create(node("gpus", {GPU: 8}), optional(local_queue()))
    await muster.kill()
    assert gates_of(await tenant.create(pod("optional"), query=DRY_RUN)) == []

    await kubectl.patch("LocalQueue", "team", metadata={"annotations": None})
    await until_refused(tenant, pod("gpu"), "has a LocalQueue")
    daemons = await tenant.create(replicated("DaemonSet", "daemons", nodeName="gpus"))
    for each in (
        pod("bound", nodeName="gpus"),
        pod("init", {"cpu": 1}, initContainers=[container({"google.com/tpu": 4}, "init")]),
        pod("claim", {"cpu": 1}, resourceClaims=[{"name": "a", "resourceClaimName": "a"}]),
        pod("daemon", owner=daemons),
        pod("of-a-job", labels={POD_SET: "main"}, owner=await kubectl.create(job("j"))),
    ):
        with pytest.raises(Forbidden, match="If muster is down, try again"):
            await tenant.create(each)
    for labels in ({QUEUE: "team"}, {JOB_UID: "1"}):
        with pytest.raises(ApiError, match=r"gate\.pods\.muster\.local"):
            await tenant.create(pod("labelled", labels=labels))

    await tenant.create(pod("cpu", {"cpu": 1}))
    await kubelets.running("cpu")
    await kubelets.running("daemons")
    assert not gates_of(await tenant.create(pod("nic", {"rdma/hca": 1}), query=DRY_RUN))
    for name in ("kube-system", installation.NAMESPACE):
        system = Kubectl(kubectl.client, name, plane)
        await system.until("ServiceAccount", "default")
        assert not gates_of(await system.create(pod("a", labels={QUEUE: "q"}), query=DRY_RUN))

    await kubectl.delete("LocalQueue", "team")
    annotations = {"scheduling.volcano.sh/queue-name": "default"}
    await kubectl.patch("Namespace", kubectl.namespace, metadata={"annotations": annotations})
    await kubectl.apply(manifest("scheduling.volcano.sh/v1beta1", "Queue", "default"))
    opened = {"type": "Active", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    await kubectl.patch("Queue", "default", "status", status={"conditions": [opened]})
    await until_refused(tenant, pod("gpu"), "has a Volcano Queue")
    await kubectl.delete_all("DaemonSet")


async def test_pods_that_no_gate_held_are_charged_and_never_stopped(
    controller, kubectl, kubelets, become, plane, tmp_path
):
    tenant, config = await become("edit")
    await kubectl.create(node("a100", {GPU: 8}, {"pool": "a100"}))
    await tenant.create(
        pod("old"), pod("cpu", {"cpu": 1}), pod("named", {"cpu": 2}, {QUEUE: "team"})
    )
    for name in ("old", "cpu", "named"):
        await kubelets.running(name)
    await controller.start()
    quota = group(t4={GPU: 0, "cpu": 4}, a100={GPU: 1, "cpu": 4})
    preemption = {"withinClusterQueue": "LowerPriority"}
    await kubectl.create(
        flavor("t4", nodeLabels={"pool": "t4"}),
        flavor("a100"),
        cluster_queue(resourceGroups=[quota], preemption=preemption),
        local_queue(),
        priority_class("high", 100),
    )
    await tenant.create(replicated("DaemonSet", "daemons", nodeName="a100"))
    await kubelets.running("daemons")
    await kubectl.usage("team", {f"a100/{GPU}": "2", "a100/cpu": "2"})

    await tenant.create(job("urgent", requests=ONE_GPU, priority="high"))
    await kubectl.waits("urgent")
    for each in await kubectl.list("Workload", "muster/adopted"):
        await tenant.patch("Workload", each["metadata"]["name"], spec={"active": False})
    shell = Shell(environment(tmp_path), tmp_path, (f"--kubeconfig={config}",))
    try:
        assert (await shell.listed())["old"]["state"] == "Running"
        assert "running" in (await shell.ok("why", "old")).out.lower()
        assert "cannot hold it" in (await shell("hold", "old")).err
    finally:
        await shell.close()
    async with Client(kubeconfig.load([controller.kubeconfig])) as client:
        thief = Kubectl(client, kubectl.namespace, plane)
        with pytest.raises(Forbidden, match="belongs to a job"):
            await thief.delete("Pod", "old")
        for part in ("", "status"):
            with pytest.raises(Forbidden, match="belongs to a job"):
                await thief.patch("Pod", "old", part, metadata={"labels": {MANAGED: "true"}})

    await kubectl.delete_all("DaemonSet")
    await kubectl.usage("team", {f"a100/{GPU}": "1", "a100/cpu": "2"})
    await kubelets.finish("old")
    await kubelets.running("urgent")
    (left,) = await kubectl.list("Workload", "muster/adopted")
    assert left["metadata"]["name"].startswith("adopted-named-")
    assert condition(left, "Evicted") is None
    await kubelets.running("named")
