"""Nodes, queues and settings."""

from tests.support import manifests
from tests.support.manifests import GPU

NAMESPACES = ("lab", "ops")
UNQUEUED = "others"
POOLS = ("steady", "spot")
QUEUES = ("a", "b", "c")
VOLCANO_QUEUE = "v"
PRIORITIES = {"low": -1, "high": 10}
GPUS_PER_NODE = 4
LONGEST_DEADLINE = 6  # ticks


def settings(chance, tick):
    def ticks(count):
        return f"{count * tick}s"

    backoff = {"backoffBaseSeconds": tick, "backoffMaxSeconds": 3 * tick, "backoffLimitCount": 2}
    return {
        "waitForPodsReady": {"timeout": ticks(LONGEST_DEADLINE), "requeuingStrategy": backoff},
        "placement": {"bindTimeout": ticks(3)},
        "recovery": {
            "lostNodeTimeout": ticks(1),
            "brokenManifestTimeout": ticks(2),
            "maxDisruptions": 8,
        },
        "planning": {
            "reserveAfter": chance.choice(("never", ticks(2))),
            "minRunTime": ticks(chance.choice((0, 0, 1))),
        },
        "fairSharing": {"enable": chance.random() < 0.3},
    }


def cluster_objects(chance, queues, size):
    """The objects that have no namespace."""
    pooled = chance.random() < 0.5
    flavors = [manifests.flavor(pool, nodeLabels={"pool": pool}) for pool in POOLS]
    flavors = flavors if pooled else [manifests.flavor()]
    names = [flavor["metadata"]["name"] for flavor in flavors]
    return [
        *(manifests.manifest("v1", "Namespace", name) for name in (*NAMESPACES, UNQUEUED)),
        *(_node(pool, n) for pool in POOLS for n in range(chance.randint(1, 2) * size)),
        *flavors,
        *(_priority_class(name, value, granted=pooled) for name, value in PRIORITIES.items()),
        manifests.granted(manifests.volcano_queue("root")),
        manifests.kueue("Cohort", "team", parentName="all"),
        *(cluster_queue(chance, name, names, size) for name in queues),
        manifests.volcano_queue(VOLCANO_QUEUE, capability={GPU: chance.choice((4, 8)) * size}),
    ]


def namespaced_objects(chance, namespace, queues, size):
    quota = [resource_quota(chance, size)] if namespace == "ops" else []
    return [*map(manifests.local_queue, queues), *quota]


def resource_quota(chance, size):
    hard = {"requests.cpu": str(chance.randint(3, 6) * size)}
    return manifests.manifest("v1", "ResourceQuota", "compute", spec={"hard": hard})


def cluster_queue(chance, name, flavors, size):
    cohort = chance.choice((None, "all", "all", "team"))

    def gpus():
        nominal = chance.choice((2, 4, 4, 6, 8)) * size
        limit = chance.choice((None, None, "borrowingLimit", "lendingLimit")) if cohort else None
        return {"nominalQuota": nominal} | ({limit: 2 * size} if limit else {})

    return manifests.cluster_queue(
        name,
        resourceGroups=[manifests.group(**{f: {"cpu": 1000, GPU: gpus()} for f in flavors})],
        queueingStrategy=chance.choice(("BestEffortFIFO", "BestEffortFIFO", "StrictFIFO")),
        preemption={
            "withinClusterQueue": chance.choice(("Never", "LowerPriority", "LowerPriority")),
            "reclaimWithinCohort": chance.choice(("Never", "LowerPriority", "Any")),
        },
        **({"cohortName": cohort} if cohort else {}),
        **({"concurrentAdmissionPolicy": {"migration": {}}} if cohort != "all" else {}),
    )


def _priority_class(name, value, *, granted):
    made = manifests.priority_class(name, value)
    return manifests.granted(made) if granted else made


def _node(pool, n):
    return manifests.node(f"{pool}-{n}", {GPU: GPUS_PER_NODE}, {"pool": pool})
