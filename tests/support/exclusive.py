"""Stand-ins for what the pod webhooks of JobSet and LeaderWorkerSet do for `exclusive-topology`."""

from muster.api.k8s.admission_review import add
from muster.api.k8s.selectors import REQUIRED
from tests.support import manifests
from tests.support.jobsets import EXCLUSIVE, PREFIX
from tests.support.serving import LWS

INDEX = "batch.kubernetes.io/job-completion-index"
CPUS = {"a1": 2, "b1": 2, "b2": 1, "c1": 2, "c2": 4}


def racks():
    """Nodes that are in the rack of their first letter, and the queue `racks` for them."""
    quota = [manifests.group(racked={"cpu": 16})]
    return [
        *(manifests.node(n, {"cpu": cpu}, {"rack": n[0], "in": "rack"}) for n, cpu in CPUS.items()),
        manifests.flavor("racked", nodeLabels={"in": "rack"}),
        manifests.cluster_queue("racks", resourceGroups=quota),
        manifests.local_queue("racks"),
    ]


def racks_by(label, pods):
    """The racks in which the pods run, for each value of a label."""
    found = {}
    for pod in pods:
        found.setdefault(pod["metadata"]["labels"][label], set()).add(pod["spec"]["nodeName"][0])
    return sorted("".join(sorted(each)) for each in found.values())


def _alone_with(key, value, level, **scope):
    def terms(*expressions):
        term = {"topologyKey": level, "labelSelector": {"matchExpressions": list(expressions)}}
        return {REQUIRED: [term | scope]}

    same, has_one = {"key": key, "values": [value]}, {"key": key, "operator": "Exists"}
    affinity = {
        "podAffinity": terms(same | {"operator": "In"}),
        "podAntiAffinity": terms(has_one, same | {"operator": "NotIn"}),
    }
    return add("/spec/affinity", affinity)


def of_jobset(kubelets):
    """A Job's first pod gets the affinity. The others are refused until that has a node."""

    def respond(pod):
        annotations, key = pod["metadata"].get("annotations", {}), f"{PREFIX}job-key"
        if not (f"{PREFIX}jobset-name" in annotations and (level := annotations.get(EXCLUSIVE))):
            return []
        job = pod["metadata"]["labels"][key]
        if annotations[INDEX] == "0":
            return [_alone_with(key, job, level, namespaceSelector={})]
        for other in kubelets.pods.values():
            labels, node = other["metadata"]["labels"], other["spec"].get("nodeName")
            if (labels.get(key), labels.get(INDEX)) == (job, "0") and node:
                return [add("/spec/nodeSelector", {level: node[0]})]
        return {"code": 403, "message": "the leader pod has no node yet"}

    return respond


def of_leader_worker_set(pod):
    """A leader gets its group's key, and the affinity."""
    meta, key = pod["metadata"], f"{LWS}/group-key"
    level = meta.get("annotations", {}).get(f"{LWS}/exclusive-topology")
    if not (level and meta["labels"].get(f"{LWS}/worker-index") == "0"):
        return []
    labels = meta["labels"] | {key: meta["name"]}
    return [add("/metadata/labels", labels), _alone_with(key, meta["name"], level)]
