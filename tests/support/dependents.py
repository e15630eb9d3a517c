"""Objects that would stop working without Kueue, Volcano or Kubeflow's operators, and others."""

from tests.support import manifests
from tests.support.manifests import KUEUE, QUEUE, manifest
from tests.support.training import pytorch_job
from tests.support.volcano import vcjob

QUEUED = {QUEUE: "team"}
VOLCANO = {"schedulerName": "volcano"}
GATED = {"schedulingGates": [{"name": f"{KUEUE}/admission"}]}


def title(body):
    return f"{body['kind']} {body['metadata']['name']}"


def pod(name, labels=None, **spec):
    return manifest("v1", "Pod", name, labels=labels, spec=manifests.template(**spec)["spec"])


def apps(kind, name, labels=None, pod_labels=None, args=(), **pod):
    """Scaled to zero."""
    containers = [{"name": "main", "image": "any", "args": list(args)}]
    template = {
        "metadata": {"labels": {"app": name} | (pod_labels or {})},
        "spec": {"containers": containers, **pod},
    }
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template}
    return manifest("apps/v1", kind, name, labels=labels, spec=spec)


def cron_job(name, queue, **pod):
    job = manifests.job(name, queue, pod=pod)
    template = {"metadata": {"labels": job["metadata"]["labels"]}, "spec": job["spec"]}
    spec = {"schedule": "@daily", "suspend": True, "jobTemplate": template}
    return manifest("batch/v1", "CronJob", name, spec=spec)


def custom(api_version, kind, name, labels=None, **spec):
    return manifest(api_version, kind, name, labels=labels, spec=spec)


FOUND = [
    custom("nodeinfo.volcano.sh/v1alpha1", "Numatopology", "numa"),
    custom(f"{KUEUE}/v1beta2", "MultiKueueCluster", "far"),
    custom("kubeflow.org/v1", "MXJob", "mx"),
    apps("DaemonSet", "labelled", QUEUED),
    manifests.job("gated", pod=GATED),
    custom("example.com/v1", "Novelty", "new", podMetadata={"labels": QUEUED}),
]
SPARED = [
    apps("Deployment", "labelled", QUEUED),
    custom("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "serving", QUEUED, replicas=0),
    custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", "pi", batchScheduler="volcano"),
    cron_job("for-volcano", None, **VOLCANO),
    manifests.job("for-volcano", None, pod=VOLCANO),
    apps("DaemonSet", "for-volcano", **VOLCANO),
    apps("StatefulSet", "for-volcano", **VOLCANO),
    apps("Deployment", "kuberay", args=["--batch-scheduler", "volcano"]),
    custom("scheduling.volcano.sh/v1beta1", "PodGroup", "spark", minMember=1),
    pod("plain"),
    pod("labelled", QUEUED),
    pod("gated", **GATED),
    apps("Deployment", "labelled-pods", pod_labels=QUEUED),
    apps("Deployment", "plain", args=["--mountain=volcano"]),
    manifests.job("queued"),
    cron_job("queued", "team", **VOLCANO),
    vcjob("gang", schedulerName="volcano"),
    pytorch_job(template=manifests.template(**VOLCANO), labels=QUEUED),
    custom("kubeflow.org/v1", "Notebook", "lab"),
    custom("kubeflow.org/v1", "Experiment", "sweep", trialSpec=pytorch_job(labels=QUEUED)),
    custom("example.com/v1", "Novelty", "monitor", selector={"matchLabels": QUEUED}),
    manifest("v1", "ServiceAccount", "labelled", labels=QUEUED),
]
