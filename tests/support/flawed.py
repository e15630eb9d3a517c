"""Manifests that muster's CRDs refuse: at least one for each rule that a new object can break."""

from tests.support.manifests import (
    KUEUE,
    cluster_queue,
    flavor,
    group,
    kueue,
    manifest,
    template,
    topology,
    volcano_queue,
    workload,
)
from tests.support.training import pytorch_job, training_job
from tests.support.volcano import on, task, vcjob

_LIMITED = [group(any={"cpu": {"nominalQuota": 1, "lendingLimit": 1}})]
_UNEVEN = [group(any={"cpu": 1}) | {"coveredResources": ["cpu", "memory"]}]
_ABORT = "AbortJob"
_MOUNT = {"mountPath": "/data", "volumeClaimName": "data"}

# By a part of what `muster check` says.
FLAWED = {
    "needs operator: Exists": flavor(tolerations=[{"value": "a"}]),
    "takes no value": flavor(tolerations=[{"key": "a", "operator": "Exists", "value": "b"}]),
    "needs effect: NoExecute": flavor(tolerations=[{"key": "a", "tolerationSeconds": 1}]),
    "exactly the coveredResources": cluster_queue(resourceGroups=_UNEVEN),
    "need a cohortName": cluster_queue(resourceGroups=_LIMITED),
    "need a parentName": kueue("Cohort", "all", resourceGroups=_LIMITED),
    "two spellings": cluster_queue(cohort="a", cohortName="b"),
    "preference needs": cluster_queue(flavorFungibility={"preference": "BorrowingOverPreemption"}),
    "borrowWithinCohort needs": cluster_queue(
        preemption={"borrowWithinCohort": {"policy": "LowerPriority"}}
    ),
    "'FIFO'; choose from": cluster_queue(queueingStrategy="FIFO"),
    "write a quantity": cluster_queue(cpu="4 cores"),
    "put a fraction in quotes": cluster_queue(cpu=0.5),
    "must match": cluster_queue(cohortName="Big"),
    "value is required": manifest(f"{KUEUE}/v1beta2", "WorkloadPriorityClass", "high"),
    "levels must be unique": topology("racks", "rack", "rack"),
    "at the lowest level": topology("racks", "kubernetes.io/hostname", "rack"),
    "spec is missing": manifest(f"{KUEUE}/v1beta2", "Topology", "racks"),
    "provisioningClassName is required": kueue("ProvisioningRequestConfig", "a", parameters={}),
    "minCount is above": workload("a", podSets=[{"template": template(), "minCount": 2}]),
    "'main' twice": workload("a", podSets=[{"template": template()}] * 2),
    "deserved is above": volcano_queue("a", deserved={"cpu": "2"}, capability={"cpu": "1500m"}),
    "guarantee.resource is above": volcano_queue(
        "a", guarantee={"resource": {"cpu": 2}}, capability={"cpu": 1}
    ),
    "its own parent": volcano_queue("a", parent="a"),
    "write 1 or more": volcano_queue("a", weight=0),
    "write a whole number": volcano_queue("a", weight="1"),
    "either events or an exitCode": vcjob("a", policies=[{"action": _ABORT}]),
    "exitCode 0": vcjob("a", policies=[on(0, _ABORT)]),
    "the same event": vcjob("a", policies=[on("PodFailed", _ABORT)] * 2),
    "answers every event": vcjob("a", policies=[on("*", _ABORT), on("PodFailed", _ABORT)]),
    "the same exitCode": vcjob("a", policies=[on(3, _ABORT)] * 2),
    "action is missing": vcjob("a", policies=[{"event": "PodFailed"}]),
    "the task's replicas": vcjob("a", task(minAvailable=2)),
    "times partitionSize": vcjob(
        "a", task(partitionPolicy={"totalPartitions": 2, "partitionSize": 2})
    ),
    "either volumeClaimName": vcjob("a", volumes=[{"mountPath": "/data"}]),
    "the same mountPath": vcjob("a", volumes=[_MOUNT] * 2),
    "the same name": vcjob("a", task(), task()),
    "of all tasks together": vcjob("a", minAvailable=2),
    "a gang may have": vcjob("a", task(replicas=10**7)),
    "JOB-TASK-INDEX": vcjob("a" * 60),
    "give it at least 1": vcjob("a", tasks=[]),
    "has the roles Master": pytorch_job(roles={"Boss": 1}),
    "must have from 1": pytorch_job(roles={"Worker": 0}),
    "begin with a letter": pytorch_job("1st"),
    "shorten the job's name": pytorch_job("a" * 60),
    "at most one Master": pytorch_job(roles={"master": 2}),
    "exactly one Launcher": training_job("MPIJob", roles={"Worker": 2}),
    "above maxReplicas": pytorch_job(elasticPolicy={"minReplicas": 3, "maxReplicas": 2}),
}
