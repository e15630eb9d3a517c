"""Manifests, as short as a test needs them."""

KUEUE = "kueue.x-k8s.io"
QUEUE = f"{KUEUE}/queue-name"
GPU = "nvidia.com/gpu"


def manifest(api_version, kind, name, *, labels=None, annotations=None, **fields):
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def kueue(kind, name, version="v1beta2", **spec):
    return manifest(f"{KUEUE}/{version}", kind, name, spec=spec)


def flavor(name="any", **spec):
    return kueue("ResourceFlavor", name, **spec)


def topology(name="racks", *levels, version="v1beta2"):
    return kueue("Topology", name, version, levels=[{"nodeLabel": level} for level in levels])


def group(**flavors):
    """`group(any={"cpu": 2})`. A quota may be a dict, with limits."""

    def quota(name, value):
        return {"name": name, **(value if isinstance(value, dict) else {"nominalQuota": value})}

    return {
        "coveredResources": list(next(iter(flavors.values()))),
        "flavors": [
            {"name": name, "resources": [quota(*pair) for pair in quotas.items()]}
            for name, quotas in flavors.items()
        ],
    }


def cluster_queue(name="team", cpu=1, version="v1beta2", **spec):
    defaults = {"namespaceSelector": {}, "resourceGroups": [group(any={"cpu": cpu})]}
    return kueue("ClusterQueue", name, version, **defaults | spec)


def local_queue(name="team", queue=None, **spec):
    return kueue("LocalQueue", name, clusterQueue=queue or name, **spec)


def queue(name="team", cpu=1, *, exclusive=True, **spec):
    """A ClusterQueue of the flavor `any`, and a LocalQueue of the same name."""
    local = local_queue(name) if exclusive else optional(local_queue(name))
    return [flavor(), cluster_queue(name, cpu, **spec), local]


def admission_check(name="approval", controller="example.com/approver", **annotations):
    spec = {"controllerName": controller}
    return manifest(f"{KUEUE}/v1beta2", "AdmissionCheck", name, annotations=annotations, spec=spec)


def priority_class(name, value):
    return manifest(f"{KUEUE}/v1beta2", "WorkloadPriorityClass", name, value=value)


def granted(stored, namespaces="*"):
    """A Volcano Queue or a priority class that these namespaces may use."""
    meta = stored["metadata"]
    annotations = meta["annotations"] | {"muster/namespaces": namespaces}
    return stored | {"metadata": meta | {"annotations": annotations}}


def optional(stored):
    """A LocalQueue that its namespace's jobs may pass by."""
    meta = stored["metadata"]
    annotations = meta["annotations"] | {"muster/exclusive": "false"}
    return stored | {"metadata": meta | {"annotations": annotations}}


def container(requests, name="main", **fields):
    limits = {resource: n for resource, n in requests.items() if "/" in resource}
    resources = {"requests": requests, "limits": limits}
    return {"name": name, "image": "none", "resources": resources, **fields}


def template(cpu=1, requests=None, **spec):
    containers = [container({"cpu": cpu} if requests is None else requests)]
    return {"spec": {"restartPolicy": "Never", "containers": containers, **spec}}


def job(
    name,
    queue="team",
    *,
    cpu=1,
    requests=None,
    pods=1,
    priority=None,
    labels=None,
    annotations=None,
    pod=None,
    **spec,
):
    labels = {QUEUE: queue, f"{KUEUE}/priority-class": priority, **(labels or {})}
    defaults = {"suspend": True, "parallelism": pods, "completions": pods, "backoffLimit": 0}
    return manifest(
        "batch/v1",
        "Job",
        name,
        labels={key: value for key, value in labels.items() if value is not None},
        annotations=annotations,
        spec={**defaults, "template": template(cpu, requests, **(pod or {})), **spec},
    )


def workload(name, queue="team", cpu=1, version="v1beta2", **spec):
    pod_sets = [{"name": "main", "count": 1, "template": template(cpu)}]
    return kueue("Workload", name, version, **{"queueName": queue, "podSets": pod_sets} | spec)


def node(name, capacity=None, labels=None, **spec):
    capacity = {"cpu": 64, "memory": "512Gi", "ephemeral-storage": "1Ti", "pods": 110} | (
        capacity or {}
    )
    status = {
        "capacity": capacity,
        "allocatable": capacity,
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    labels = {"kubernetes.io/hostname": name, **(labels or {})}
    return manifest("v1", "Node", name, labels=labels, spec=spec, status=status)


def volcano_queue(name, **spec):
    return manifest("scheduling.volcano.sh/v1beta1", "Queue", name, spec=spec)


def asking(template, **annotations):
    """A pod template or a pod, with Kueue's annotations: `asking(t, required_topology="rack")`."""
    added = {f"{KUEUE}/podset-{key.replace('_', '-')}": text for key, text in annotations.items()}
    meta = template.get("metadata", {})
    return template | {"metadata": meta | {"annotations": meta.get("annotations", {}) | added}}
