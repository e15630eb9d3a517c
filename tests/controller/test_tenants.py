"""A tenant with the shipped roles tries to get more than an admin has granted."""

import contextlib

import pytest

from muster.install.manifests import rbac
from muster.integrations.batch import job as batch
from muster.kube.errors import ApiError, Forbidden
from muster.kube.resource import Key, resource_of
from tests.cli.shell import Shell, environment
from tests.support.kubectl import condition, dig, message
from tests.support.manifests import (
    GPU,
    KUEUE,
    QUEUE,
    container,
    flavor,
    granted,
    group,
    job,
    local_queue,
    manifest,
    node,
    priority_class,
    queue,
    template,
    volcano_queue,
)
from tests.support.training import pytorch_job, training_job
from tests.support.volcano import task, vcjob
from tests.support.waiting import until

VOLCANO_QUEUE = "scheduling.volcano.sh/queue-name"
PRIORITY = f"{KUEUE}/priority-class"
ONE_GPU = template(requests={GPU: 1})
SAME = {"app": "same"}
LOWER_PRIORITY = {"withinClusterQueue": "LowerPriority"}


def gpu_queue(gpus, **spec):
    return queue(resourceGroups=[group(any={GPU: gpus})], **spec)


def gpu_job(name, **fields):
    return job(name, requests={GPU: 1}, **fields)


def gpu_vcjob(name, pod=None, **fields):
    return vcjob(name, task(requests={GPU: 1}, pod=pod), **{"local_queue": None} | fields)


def gpu_torch(name, **fields):
    return pytorch_job(name, {"Worker": 1}, template=ONE_GPU, **fields)


def annotated(stored, annotations):
    return stored | {"metadata": stored["metadata"] | {"annotations": annotations}}


async def until_jobs_are_confined(tenant):
    """The API server takes up to half a minute to notice that LocalQueues are a kind."""

    async def is_refused():
        try:
            await tenant.create(job("probe", queue=None), query={"dryRun": "All"})
        except Forbidden as error:
            return "has a LocalQueue" in str(error)
        return False

    await until(is_refused)


async def test_no_label_kind_or_name_leads_out_of_a_local_queue(muster, kubectl, kubelets, become):
    tenant, _ = await become("edit")
    await kubectl.create(node("gpus", {GPU: 16}), *gpu_queue(1), volcano_queue("research"))
    await tenant.create(gpu_job("first"))
    await kubelets.running("first")

    owner = {"apiVersion": "v1", "kind": "ServiceAccount", "name": "default", "controller": True}
    owner["uid"] = (await kubectl.get("ServiceAccount", "default"))["metadata"]["uid"]
    owned = gpu_job("owned", queue=None, suspend=False)
    owned["metadata"]["ownerReferences"] = [owner]
    research = {VOLCANO_QUEUE: "research"}
    attempts = [
        ("Job", "Quota", gpu_job("unlabelled", queue=None, suspend=False)),
        ("Job", "Quota", gpu_job("empty", queue="", suspend=False)),
        ("Job", "Quota", owned),
        ("vcjob", "Quota", gpu_vcjob("volcano")),
        ("PyTorchJob", "Quota", gpu_torch("torch")),
        ("PyTorchJob", "Quota", gpu_torch("named", run={"schedulingPolicy": {"queue": "default"}})),
        ("PyTorchJob", "Quota", gpu_torch("relabelled", labels={QUEUE: "team"})),
        ("vcjob", "WrongNamespace", gpu_vcjob("other", queue="research")),
        ("Job", "WrongNamespace", gpu_job("hint", queue=None, suspend=False, annotations=research)),
    ]
    await tenant.create(*(each for _, _, each in attempts))
    await tenant.patch("PyTorchJob", "relabelled", metadata={"labels": {QUEUE: None}})
    await kubectl.workload("relabelled", lambda w: w["spec"]["queueName"] != "team", "PyTorchJob")
    for kind, wait, each in attempts:
        await kubectl.waits(each["metadata"]["name"], wait, kind)
    await kubectl.until("LocalQueue", "team", lambda q: dig(q, "status.pendingWorkloads") == 7)
    assert kubelets.seen == {"first": 1}

    await kubectl.patch(
        "Queue", "research", metadata={"annotations": {"muster/namespaces": "test-*"}}
    )
    await kubelets.running("other")
    await kubelets.running("hint")
    await kubelets.finish("first")
    await kubelets.running("unlabelled")
    assert kubelets.most_at_once() == 3


async def test_a_job_cannot_slip_out_while_muster_is_down(controller, kubectl, kubelets, become):
    tenant, _ = await become(rbac.USER)
    await tenant.create(job("before", queue=None), job("small", queue=None, suspend=False))
    await kubectl.create(*queue())
    await until_jobs_are_confined(tenant)

    for each in (
        job("a", queue=None, suspend=False),
        job("b", queue="", suspend=False),
        job("c", queue=None, suspend=False, annotations={VOLCANO_QUEUE: "default"}),
        job("d", suspend=False),
    ):
        with pytest.raises(Forbidden, match=r"has a LocalQueue|started by muster"):
            await tenant.create(each)
    for name, patch in (
        ("before", {"spec": {"suspend": False}}),
        ("before", {"spec": {"suspend": False}, "metadata": {"labels": {QUEUE: "team"}}}),
        ("small", {"spec": {"parallelism": 5}}),
    ):
        with pytest.raises(Forbidden, match="has a LocalQueue"):
            await tenant.patch("Job", name, **patch)
    await tenant.patch("Job", "before", metadata={"labels": {QUEUE: "team"}})
    await kubectl.create(job("admins", queue="", suspend=False))
    await kubectl.patch(
        "LocalQueue", "team", metadata={"annotations": {"muster/exclusive": "false"}}
    )

    async def is_let_out():
        with contextlib.suppress(Forbidden):
            return await tenant.create(job("free", queue=None, suspend=False))

    await until(is_let_out)


async def test_what_runs_on_no_grant_gives_way_however_it_clings(
    controller, kubectl, kubelets, become, neighbour
):
    await controller.start(maxTerminationGracePeriod="2s")
    tenant, _ = await become(rbac.USER)
    owner, their_kubelets = neighbour
    await kubectl.create(node("gpus", {GPU: 5}))
    await owner.create(*gpu_queue(4))
    pinned = gpu_vcjob("finalized")
    pinned["metadata"]["finalizers"] = ["example.com/keep"]
    clinging = [
        gpu_vcjob("opted-out", annotations={"volcano.sh/preemptable": "false"}),
        gpu_vcjob("deaf", pod={"terminationGracePeriodSeconds": 10**7}),
        gpu_vcjob("orphaned"),
        pinned,
    ]
    for each in (gpu_vcjob("oldest"), *clinging):
        await tenant.create(each)
        await kubelets.running(each["metadata"]["name"])
    await tenant.delete("vcjob", "orphaned", cascade="Orphan")
    await tenant.delete("vcjob", "finalized")
    await kubectl.until_gone("vcjob", "orphaned")
    kubelets.slow_to_stop.add("deaf")

    await owner.create(gpu_job("entitled", pods=4))
    await until(
        lambda: (
            [p["metadata"].get("deletionGracePeriodSeconds") for p in kubelets.live("deaf")] == [1]
        )
    )
    kubelets.let_go("deaf")
    await their_kubelets.running("entitled", 4)
    await kubelets.running("oldest")
    assert kubelets.seen["oldest"] == 1
    evicted = message(await kubectl.workload("opted-out", kind="vcjob"), "Evicted")
    assert "a job of another namespace" in evicted
    assert "entitled" not in evicted
    await tenant.patch("vcjob", "finalized", metadata={"finalizers": None})


async def pad(tenant, kind, name, padding):
    """Until etcd would take hardly a byte more."""
    fits, too_much = 1_400_000, 1_700_000
    while too_much - fits > 1:
        size = (fits + too_much) // 2
        try:
            await tenant.patch(kind, name, **padding(size))
            fits = size
        except ApiError:
            too_much = size


def in_spec(size):
    return {"spec": {"padding": "x" * size}}


def in_an_owner(size):
    owner = {"apiVersion": "example.com/v1", "kind": "Padding", "name": "x" * size, "uid": "1"}
    return {"metadata": {"ownerReferences": [owner]}}


async def test_a_job_that_is_too_large_to_write_to_is_preempted(
    controller, kubectl, kubelets, become, neighbour
):
    await controller.start(ownerlessEvictionTimeout="2s")
    tenant, _ = await become(rbac.USER)
    owner, their_kubelets = neighbour
    await kubectl.create(node("gpus", {GPU: 2}))
    await owner.create(*gpu_queue(2))
    await tenant.create(
        gpu_torch("torch"), gpu_job("batch", queue=None, annotations={VOLCANO_QUEUE: "default"})
    )
    for kind, name, padding in (("PyTorchJob", "torch", in_spec), ("Job", "batch", in_an_owner)):
        await kubectl.workload(
            name, lambda w: condition(w, "PodsReady") == ("True", "Started"), kind
        )
        await pad(tenant, kind, name, padding)

    await owner.create(gpu_job("entitled", pods=2))
    await their_kubelets.running("entitled", 2)


async def test_pods_stay_charged_when_a_cheaper_job_adopts_them(muster, kubectl, kubelets, become):
    tenant, _ = await become(rbac.USER)
    await kubectl.create(node("gpus", {GPU: 2}), *gpu_queue(1))
    for name, requests in (("big", {GPU: 1}), ("free", {})):
        each = job(name, requests=requests, manualSelector=True, selector={"matchLabels": SAME})
        each["spec"]["template"]["metadata"] = {"labels": SAME}
        await tenant.create(each)
        await kubectl.workload(name, lambda w: condition(w, "PodsReady") == ("True", "Started"))
    (pod,) = (
        p["metadata"]["name"] for p in await kubectl.list("Pod") if "big" in p["metadata"]["name"]
    )
    await tenant.delete("Job", "big", cascade="Orphan")
    await kubectl.until("Pod", pod, lambda p: "'free'" in str(p["metadata"].get("ownerReferences")))

    await tenant.create(gpu_job("more"))
    await kubectl.waits("more", "Quota")
    await kubectl.delete("Pod", pod)
    await kubelets.running("more")


async def test_a_job_keeps_no_other_namespace_off_its_nodes(
    controller, kubectl, kubelets, neighbour
):
    other, their_kubelets = neighbour
    await controller.start(placement={"crossNamespaceAntiAffinity": [other.namespace]})

    def apart(**scope):
        term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": SAME}}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": [term | scope]}
        return {"affinity": {"podAntiAffinity": required}}

    await kubectl.create(
        *queue(cpu=4),
        job("all", pod=apart(namespaceSelector={})),
        vcjob("named", task(pod=apart(namespaces=[other.namespace]))),
        job("own", pod=apart(namespaces=[kubectl.namespace])),
    )
    await other.create(local_queue(), job("granted", pod=apart(namespaceSelector={})))
    for name, kind in (("all", "Job"), ("named", "vcjob")):
        assert "podAntiAffinity" in await kubectl.waits(name, "Invalid", kind)
    await kubelets.running("own")
    await their_kubelets.running("granted")


async def test_a_batch_job_goes_to_its_namespaces_volcano_queue(muster, kubectl, kubelets, become):
    tenant, _ = await become(rbac.USER)
    await kubectl.create(node("gpus", {GPU: 8}), volcano_queue("research", capability={GPU: 1}))
    tied = {"annotations": {VOLCANO_QUEUE: "research"}}
    await kubectl.patch("Namespace", kubectl.namespace, metadata=tied)
    await tenant.create(gpu_job("first", queue=None, suspend=False))
    await kubelets.running("first")
    await tenant.create(gpu_job("second", queue="", suspend=False))
    assert "Queue research" in await kubectl.waits("second", "Quota")

    async def cannot_leave():
        way_out = {"metadata": {"annotations": {VOLCANO_QUEUE: None}}, "spec": {"suspend": False}}
        path = Key(kubectl.namespace, "second")
        try:
            await tenant.client.patch(resource_of(batch.Job), path, way_out, "", {"dryRun": "All"})
        except Forbidden as error:
            return "has a Volcano Queue" in str(error)
        return False

    await until(cannot_leave)


async def test_a_priority_counts_as_far_as_it_is_granted(
    muster, kubectl, kubelets, become, neighbour
):
    tenant, _ = await become(rbac.USER)
    other, their_kubelets = neighbour
    await kubectl.create(*queue(cpu=1, preemption=LOWER_PRIORITY), priority_class("high", 100))
    await kubectl.create(granted(priority_class("theirs", 200), other.namespace))
    await other.create(local_queue(), job("running"))
    await their_kubelets.running("running")
    await other.create(job("waiting"))
    await other.waits("waiting")

    critical = {"schedulingPolicy": {"priorityClass": "system-node-critical"}}
    await tenant.create(
        job("relabelled"),
        job("high", priority="high"),
        job("barred", priority="theirs"),
        job("pods", priority="high", pod={"priorityClassName": "system-cluster-critical"}),
        pytorch_job("critical", {"Worker": 1}, run=critical),
    )
    for name, kind in (("barred", "Job"), ("pods", "Job"), ("critical", "PyTorchJob")):
        assert "its namespace may not use" in await kubectl.waits(name, "Invalid", kind)
    await tenant.patch("Job", "relabelled", metadata={"labels": {PRIORITY: "high"}})
    await kubectl.workload("relabelled", lambda found: found["spec"]["priority"] == 100)
    await kubectl.waits("high")
    assert "counts only among the jobs of its own namespace" in " ".join(
        (await muster.command("-n", kubectl.namespace, "why", "high")).split()
    )
    await their_kubelets.finish("running")
    await their_kubelets.running("waiting")
    assert (kubelets.seen, their_kubelets.seen) == ({}, {"running": 1, "waiting": 1})

    listed = {"annotations": {"muster/namespaces": f"lab, {kubectl.namespace}"}}
    await kubectl.patch("WorkloadPriorityClass", "high", metadata=listed)
    await other.waits("waiting")
    await until(lambda: kubelets.live("relabelled") or kubelets.live("high"))


async def test_a_class_that_never_preempts_only_goes_first(muster, kubectl, kubelets):
    patient = manifest(
        "scheduling.k8s.io/v1", "PriorityClass", "patient", value=100, preemptionPolicy="Never"
    )
    await kubectl.create(patient, *queue(cpu=1, preemption=LOWER_PRIORITY), job("running"))
    await kubelets.running("running")
    await kubectl.create(job("earlier"), job("patient", pod={"priorityClassName": "patient"}))
    for name in ("earlier", "patient"):
        await kubectl.waits(name, "Quota")
    await kubelets.finish("running")
    await kubelets.running("patient")
    assert kubelets.seen == {"running": 1, "patient": 1}


async def test_a_tenant_reads_and_writes_nothing_of_another_namespace(
    controller, kubectl, become, neighbour
):
    other, _ = neighbour
    for role in (rbac.USER, "edit"):
        tenant, _ = await become(role)
        tenant.namespace = other.namespace
        for kind in ("Job", "vcjob", "Workload", "Pod", "Event", "LocalQueue", "Secret", "Node"):
            with pytest.raises(Forbidden):
                await tenant.list(kind)
        tenant.namespace = kubectl.namespace
        for each in (local_queue(), volcano_queue("mine"), priority_class("mine", 9)):
            with pytest.raises(Forbidden):
                await tenant.create(each)
        with pytest.raises(Forbidden):
            await tenant.patch("Namespace", kubectl.namespace, metadata={"annotations": {"a": "b"}})


async def test_volcanos_annotation_names_the_queue(muster, kubectl, kubelets):
    research = {VOLCANO_QUEUE: "research"}
    on_pods = ONE_GPU | {"metadata": {"annotations": research}}
    torch = gpu_torch("torch")
    torch["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["metadata"] = on_pods["metadata"]
    batch = job("batch", queue=None, suspend=False)
    batch["spec"]["template"] = on_pods | {"spec": on_pods["spec"] | {"schedulerName": "volcano"}}
    mpi = annotated(training_job("MPIJob", "mpi", {"Launcher": 1}, template=ONE_GPU), research)
    await kubectl.create(node("gpus", {GPU: 8}), volcano_queue("research", capability={GPU: 1}))
    await kubectl.create(batch)
    await kubelets.running("batch")
    await kubectl.patch("Namespace", kubectl.namespace, metadata={"annotations": research})
    await kubectl.create(torch, mpi)
    for name, kind in (("torch", "PyTorchJob"), ("mpi", "MPIJob")):
        assert "Queue research" in await kubectl.waits(name, "Quota", kind)
    await kubectl.create(gpu_vcjob("by-namespace"))
    assert "Queue research" in await kubectl.waits("by-namespace", "Quota", "vcjob")


async def test_a_job_that_another_controller_manages_is_left_to_it(muster, kubectl, kubelets):
    other = "kueue.x-k8s.io/multikueue"
    await kubectl.create(*queue(cpu=1), job("theirs", managedBy=other, suspend=False))
    await kubectl.create(pytorch_job("torch", {"Worker": 1}, run={"managedBy": other}), job("ours"))
    await kubelets.running("ours")
    assert len(await kubectl.list("Workload")) == 1
    assert not (await kubectl.get("Job", "theirs"))["spec"]["suspend"]
    assert "status" not in await kubectl.get("PyTorchJob", "torch")
    assert f"leaves it to {other}" in await muster.command("-n", kubectl.namespace, "why", "theirs")


@pytest.mark.parametrize(
    "edit",
    [
        {"tolerations": [{"key": f"k{n}", "operator": "Exists"} for n in range(1025)]}
        | {"containers": [container({GPU: 8}, "pytorch")]},
        {"priorityClassName": "system-node-critical"},
    ],
    ids=["more GPUs, behind a limit", "a class that is barred"],
)
async def test_an_edit_that_is_invalid_reaches_no_pod(muster, kubectl, kubelets, edit):
    await kubectl.create(node("gpus", {GPU: 8}), *gpu_queue(1), gpu_torch("train"))
    await kubelets.running("train")
    worker = {"Worker": {"template": {"spec": edit}}}
    await kubectl.patch("PyTorchJob", "train", spec={"pytorchReplicaSpecs": worker})
    await kubectl.waits("train", "Invalid", "PyTorchJob")
    assert kubelets.seen["train"] == 1


async def test_a_batch_user_submits_with_every_option_and_reads_no_secret(
    muster, kubectl, kubelets, become, tmp_path
):
    tenant, kubeconfig = await become(rbac.USER)
    flavors = [flavor(each, nodeLabels={"model": each}) for each in ("a100", "h100")]
    groups = [group(a100={GPU: 8}, h100={GPU: 8})]
    await kubectl.create(
        *(node(each, {GPU: 8}, {"model": each}) for each in ("a100", "h100")),
        *flavors,
        *queue(resourceGroups=groups),
        manifest("scheduling.k8s.io/v1", "PriorityClass", "soon", value=7),
    )
    (code := tmp_path / "code").mkdir()
    user = Shell(environment(tmp_path) | {"KUBECONFIG": str(kubeconfig)}, tmp_path)
    run = ("run", "-d", "--image", "any", "--cpu", 0, "--workdir", code, "--secret", "A=b")

    await user.ok(*run, "--name", "x", "--gpus", "H100:2", "--priority", "soon", "true")

    (pod,) = await kubelets.running("x")
    assert pod["spec"]["nodeSelector"] == {"model": "h100"}
    assert dig(await kubectl.workload("x", kind="PyTorchJob"), "spec.priority") == 7
    (await user(*run, "--gpus", "h200:1", "true")).refused("'h200'", "a100, h100")
    name = (await kubectl.list("Secret"))[0]["metadata"]["name"]
    token = {"kubernetes.io/service-account.name": "default"}
    wants_token = annotated(manifest("v1", "Secret", f"{name}-token"), token)
    for attempt in (
        lambda: tenant.get("Secret", name),
        lambda: tenant.patch("Secret", name, metadata={"labels": SAME}),
        lambda: tenant.create(manifest("v1", "Secret", "database-password")),
        lambda: tenant.create(wants_token | {"type": "kubernetes.io/service-account-token"}),
    ):
        with pytest.raises(Forbidden):
            await attempt()
