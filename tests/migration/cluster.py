"""A cluster in which Kueue, Volcano and both of Kubeflow's operators have been at work."""

import json
from datetime import UTC, datetime

from muster.api.k8s.meta import reader
from muster.api.kueue.constants import workload_name
from muster.integrations.registry import JOB_KIND_BY_NAME
from muster.kube.errors import NotFound
from muster.kube.resource import CRDS, Json, Key, Resource
from tests.support import incumbents, manifests
from tests.support.incumbents import LONG_AGO, definition, owned, pod, with_finalizer
from tests.support.manifests import KUEUE, QUEUE
from tests.support.scheduler_groups import pod_group, volcano_pod
from tests.support.training import pytorch_job, training_job
from tests.support.volcano import hard, hyper_node, on, task, vcjob
from tests.support.waiting import until

DEPLOYMENTS = Resource("apps/v1", "deployments")
VALIDATING = Resource("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations")
REMOTES = Resource(f"{KUEUE}/v1beta2", "multikueueclusters")
CHECKS = Resource(f"{KUEUE}/v1beta2", "admissionchecks")
POOL = {"nodeSelector": {"kubernetes.io/hostname": "node"}}
_BETAS = ("v1beta1", "v1beta2")


async def define(kubectl):
    definitions = [
        definition("workloads", KUEUE, "Workload", *_BETAS),
        definition("localqueues", KUEUE, "LocalQueue", *_BETAS),
        definition("clusterqueues", KUEUE, "ClusterQueue", "v1beta1", namespaced=False),
        definition("resourceflavors", KUEUE, "ResourceFlavor", *_BETAS, namespaced=False),
        definition("admissionchecks", KUEUE, "AdmissionCheck", *_BETAS, namespaced=False),
        definition("multikueueclusters", KUEUE, "MultiKueueCluster", *_BETAS, namespaced=False),
        definition("cohorts", KUEUE, "Cohort", "v1alpha1", namespaced=False),
        definition("jobs", "batch.volcano.sh", "Job", "v1alpha1"),
        definition("queues", "scheduling.volcano.sh", "Queue", "v1beta1", namespaced=False),
        definition("podgroups", "scheduling.volcano.sh", "PodGroup", "v1beta1"),
        definition("hypernodes", "topology.volcano.sh", "HyperNode", "v1alpha1", namespaced=False),
        definition("pytorchjobs", "kubeflow.org", "PyTorchJob", "v1"),
        definition("mpijobs", "kubeflow.org", "MPIJob", "v2beta1"),
    ]
    for each in definitions:
        await kubectl.client.create(CRDS, "", each)

    async def served():
        try:
            for spec in (each["spec"] for each in definitions):
                version = f"{spec['group']}/{spec['versions'][-1]['name']}"
                await kubectl.client.list(Resource(version, spec["names"]["plural"]), Json)
        except NotFound:
            return False
        return True

    await until(served, "the CRDs")


async def kueues_part(kubectl):
    """Of 4 CPUs, a Job has 2 and a PyTorchJob 2. Two Jobs wait. Returns those in their order."""
    queue = manifests.cluster_queue(cpu=4, version="v1beta1", cohort="all", novelty={"a": 1})
    await kubectl.create(
        with_finalizer(manifests.flavor(nodeLabels=POOL["nodeSelector"])),
        manifests.kueue("Cohort", "all", "v1alpha1"),
        with_finalizer(queue),
        manifests.optional(manifests.local_queue()),
    )
    await kubectl.client.create(REMOTES, "", manifests.kueue("MultiKueueCluster", "unused"))
    await checked_jobs(kubectl)
    job = await kubectl.create(manifests.job("batch", pods=2, suspend=False, pod=POOL))
    await enter(kubectl, job, main=2)
    steered = manifests.template(**POOL)
    roles = {"Master": 1, "Worker": 1}
    torch = await kubectl.create(
        pytorch_job("torch", roles, template=steered, labels={QUEUE: "team"})
    )
    await enter(kubectl, torch, master=1, worker=1)
    await kubectl.create(pod("torch-master-0", torch), pod("torch-worker-0", torch))
    line = {}
    for name in ("one", "two"):
        job = await kubectl.create(manifests.job(name, pods=2))
        meta = (await enter(kubectl, job, admitted=False, main=2))["metadata"]
        line[meta["creationTimestamp"], meta["uid"]] = name
    return [line[place] for place in sorted(line)]


async def checked_jobs(kubectl):
    """In a queue with a check, one Job runs with what the check has added, and one holds quota."""
    queue = manifests.cluster_queue("bought", 2, "v1beta1", admissionChecks=["approval"])
    await kubectl.create(queue, manifests.optional(manifests.local_queue("bought")))
    await kubectl.client.create(CHECKS, "", with_finalizer(manifests.admission_check()))
    active = {"conditions": [incumbents.condition("Active")]}
    await kubectl.patch("AdmissionCheck", "approval", "status", status=active)
    now, order = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", {"annotations": {"order": "17"}}
    for name, state in (("ordered", "Pending"), ("delivered", "Ready")):
        body, status = manifests.job(name, "bought"), incumbents.admitted(main=1)
        status["admission"]["clusterQueue"] = "bought"
        entry = {"name": "approval", "state": state, "message": "", "lastTransitionTime": now}
        if state == "Ready":
            body["spec"] |= {
                "suspend": False,
                "template": manifests.template() | {"metadata": order},
            }
            entry["podSetUpdates"] = [order | {"name": "main"}]
        else:
            status["conditions"] = [status["conditions"][0] | {"lastTransitionTime": now}]
        workload = await enter(kubectl, await kubectl.create(body), False, "bought", main=1)
        status["admissionChecks"] = [entry]
        await kubectl.patch("Workload", workload["metadata"]["name"], "status", status=status)


async def enter(kubectl, job, admitted=True, queue="team", **counts):
    kind = JOB_KIND_BY_NAME[job["apiVersion"], job["kind"]]
    name = workload_name(reader(kind)(json.dumps(job).encode()))
    pod_sets = [
        {"name": n, "count": c, "template": manifests.template()} for n, c in counts.items()
    ]
    body = manifests.workload(name, queue, podSets=pod_sets, priority=0)
    body["metadata"]["labels"] = {f"{KUEUE}/job-uid": job["metadata"]["uid"]}
    workload = await kubectl.create(with_finalizer(owned(body, job)))
    if admitted:
        await kubectl.patch("Workload", name, "status", status=incumbents.admitted(**counts))
    return workload


async def mpis_part(kubectl):
    mpi = await kubectl.create(training_job("MPIJob", "mpi", {"Launcher": 1, "Worker": 1}))
    launcher = manifests.job("mpi-launcher", None, suspend=False)
    launcher["spec"]["template"]["metadata"] = {
        "labels": {
            "training.kubeflow.org/job-name": "mpi",
            "training.kubeflow.org/job-role": "launcher",
        }
    }
    await kubectl.create(pod("mpi-worker-0", mpi), owned(launcher, mpi))


async def volcanos_part(kubectl):
    """A queue of 2 CPUs, with a job that has them, one whose pod waits, and one that has ended.

    In another queue, Spark runs a driver and an executor.
    """
    await kubectl.create(manifests.volcano_queue("lab", capability={"cpu": 2}, priority=1))
    claim = {"mountPath": "/data", "volumeClaimName": "data", "volumeClaim": {}}
    restart = [on("PodEvicted", "RestartJob")]
    in_rack = {"networkTopology": hard("rack")}
    pair = {"totalPartitions": 1, "partitionSize": 2, "networkTopology": hard(1)}
    await kubectl.create(hyper_node("r1", 1, "node", tierName="rack"))
    for name, replicas, phase, spec in [
        ("gang", 2, "Running", {"policies": restart, "plugins": {"svc": []}} | in_rack),
        ("unbound", 1, "Pending", {}),
        ("done", 1, "Completed", {"volumes": [claim]}),
    ]:
        workers = task(replicas=replicas, **{"partitionPolicy": pair} if name == "gang" else {})
        body = vcjob(name, workers, local_queue=None, queue="lab", **spec)
        job = await kubectl.create(body)
        state = {"phase": phase, "lastTransitionTime": LONG_AGO}
        await kubectl.patch("vcjob", name, "status", status={"state": state, "retryCount": 1})
        node = "node" if phase == "Running" else ""
        for rank in range(replicas * (phase != "Completed")):
            await kubectl.create(pod(f"{name}-worker-{rank}", job, node, schedulerName="volcano"))
    await kubectl.create(manifests.volcano_queue("spark"))
    await kubectl.create(pod_group("spark", minMember=1, queue="spark"))
    for name, cpu in (("driver", 1), ("executor", 2)):
        await kubectl.create(volcano_pod(f"spark-{name}", "spark", cpu=cpu, nodeName="node"))


async def controllers(kubectl, port):
    """Last, since from here on nothing answers their webhooks."""
    client = kubectl.client
    for name, image in {"kueue": "x/kueue:v1", "volcano": "x/vc-scheduler@sha256:0"}.items():
        await client.create(DEPLOYMENTS, "default", incumbents.deployment(name, image))
    for hooks in [
        ("kueue", "vworkload.kb.io", KUEUE, "*"),
        ("volcano", "validatejob.volcano.sh", "batch.volcano.sh", "jobs"),
        ("bystander", "validate.notebooks.kubeflow.org", "kubeflow.org", "notebooks"),
    ]:
        await client.create(VALIDATING, "", incumbents.webhooks("Validating", *hooks, port))
    webhook = {"clientConfig": incumbents.dead_end(port), "conversionReviewVersions": ["v1"]}
    for plural in ("workloads", "admissionchecks"):
        conversion = {"strategy": "Webhook", "webhook": webhook}
        await client.patch(CRDS, Key("", f"{plural}.{KUEUE}"), {"spec": {"conversion": conversion}})
