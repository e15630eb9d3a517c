"""Whether the reason that a waiting job gives is true."""

import itertools
import json
import re
from collections import Counter

from tests.faults.invariants import quota, racks, sweeps
from tests.faults.invariants.snapshot import (
    amounts,
    charge,
    holds,
    holds_quota_alone,
    is_charged,
    is_deleting,
    is_live,
    requests,
    sizes,
    with_containers,
)
from tests.support.kubectl import dig
from tests.support.manifests import GPU

TRANSIENT = ("Quota", "Nodes", "Reserved", "MinRunTime")
REASONS_KEPT_CURRENT = 8  # in a longer queue, one of these reasons may stand in for another
_KEPT_FOR = re.compile(r"kept for the first job of ClusterQueue (\w+)")


class Cluster:
    def __init__(self, snapshot, sidecars):
        self.snapshot, self.sidecars = snapshot, sidecars
        self.specs = {
            quota.name_of(kind, queue): queue.get("spec", {})
            for kind in ("ClusterQueue", "Cohort", "Queue")
            for queue in snapshot.all(kind)
        }
        workloads = snapshot.all("Workload")
        self.usage = sum(map(charge, workloads), Counter())
        self.waiting = [e for e in workloads if not is_charged(e) and not holds(e, "Finished")]
        self.waiting += filter(holds_quota_alone, workloads)
        self.pods = [pod for pod in snapshot.all("Pod") if is_live(pod)]

    def capacity(self, node):
        slices = (each["spec"] for each in self.snapshot.all("ResourceSlice"))
        own = (each for each in slices if each["nodeName"] == node["metadata"]["name"])
        devices = sum(len(each["devices"]) for each in own)
        return amounts(node["status"]["allocatable"]) + Counter({GPU: devices})

    def queue_of(self, workload):
        name, namespace = workload["spec"]["queueName"], workload["metadata"]["namespace"]
        if name.startswith(quota.VOLCANO):
            return name if name in self.specs else None
        queue = dig(self.snapshot.get("LocalQueue", name, namespace), "spec.clusterQueue")
        return queue if queue in self.specs else None


def is_true(cluster, job, workload, wait):
    """For some size that muster may rightly expect of each role's pods."""
    choices = [
        [(each.get("name", "main"), _with(each["template"], more)) for more in cluster.sidecars]
        for each in workload["spec"]["podSets"]
    ]
    gangs = (_fewest_pods(workload, dict(each)) for each in itertools.product(*choices))
    return any(WaitingPods(cluster, job, workload, pods).is_true(wait) for pods in gangs)


def _with(template, sidecars):
    return with_containers(template, [*template["spec"]["containers"], *sidecars])


def _fewest_pods(workload, templates):
    needs = sizes(workload).items()
    pods = [templates[role] for role, (least, _) in needs for _ in range(least)]
    left = [templates[role] for role, (_, most) in needs if most]
    return pods or left[:1]  # no gang starts with none


class WaitingPods:
    def __init__(self, cluster, job, workload, pods):
        self._cluster, self._job, self._workload, self._pods = cluster, job, workload, pods
        self._queue = cluster.queue_of(workload)
        self._spec = cluster.specs.get(self._queue, {})
        others = [each for each in cluster.waiting if each is not workload]
        self._same_queue = [each for each in others if cluster.queue_of(each) == self._queue]
        self._any_reserved = any(dig(each, "status.muster.reserved") for each in others)
        flavors = dig(self._spec, "resourceGroups.0.flavors") or [{"name": "volcano:nodes"}]
        self._flavors = [flavor["name"] for flavor in flavors]

    def is_true(self, wait):
        if holds_quota_alone(self._workload):
            return self._has_passed_and_lacks_nodes()
        truths = {
            "NoQueue": lambda: self._queue is None,
            "QueueInactive": self._is_inactive,
            "ArrayLimit": lambda: sweeps.is_array_full(self._cluster.snapshot, self._workload),
            "Dependency": lambda: sweeps.awaits_a_job(self._cluster.snapshot, self._job),
            "Held": self._is_held,
            "TooLarge": lambda: not any(self._has_quota(f, Counter()) for f in self._flavors),
            "NoNode": self._has_no_node,
            "Quota": lambda: (
                not all(self._has_quota(f, self._cluster.usage) for f in self._flavors)
            ),
            "Nodes": lambda: not all(self._has_nodes(f, self._cluster.pods) for f in self._flavors),
            "ResourceQuota": lambda: not self._fits_resource_quota(),
            "Reserved": lambda: self._any_reserved,
            "Turn": lambda: (
                bool(self._same_queue) and dig(self._spec, "queueingStrategy") == "StrictFIFO"
            ),
        }
        if keeper := _KEPT_FOR.search(self._workload["status"]["muster"]["reason"]):
            strict = dig(self._cluster.specs.get(keeper[1]), "queueingStrategy") == "StrictFIFO"
            return strict and keeper[1] in map(self._cluster.queue_of, self._cluster.waiting)
        if wait in ("Quota", "Nodes", "NoNode") and self._could_start():
            return False
        alike = (
            TRANSIENT
            if wait in TRANSIENT and len(self._same_queue) >= REASONS_KEPT_CURRENT
            else (wait,)
        )
        return any(truths[each]() for each in alike if each in truths)

    def _has_passed_and_lacks_nodes(self):
        status = self._workload["status"]
        assignments = status["admission"]["podSetAssignments"]
        flavors = {dig(each, "flavors.cpu") for each in assignments} - {None}
        has_nodes = all(self._has_nodes(each, self._cluster.pods) for each in flavors)
        is_behind = dig(self._spec, "queueingStrategy") == "StrictFIFO" and self._same_queue
        could_start = has_nodes and self._fits_resource_quota() and len(flavors) == 1
        has_passed = all(each["state"] == "Ready" for each in status.get("admissionChecks", ()))
        return has_passed and (not could_start or self._any_reserved or bool(is_behind))

    def could_join(self):
        """Whether a job that runs could have these pods too, with no other job to think of."""
        assignments = self._workload["status"]["admission"]["podSetAssignments"]
        role = self._pods[0]["metadata"].get("labels", {}).get("kueue.x-k8s.io/podset")
        assignment = next(
            (each for each in assignments if each.get("name") == role), assignments[0]
        )
        cluster, flavor = self._cluster, dig(assignment, "flavors.cpu")  # none, if it has no pod
        has_room = any(
            self._has_quota(each, cluster.usage) and self._has_nodes(each, cluster.pods)
            for each in ([flavor] if flavor else self._flavors)
        )
        return has_room and not (self._is_inactive() or self._same_queue or self._any_reserved)

    def _could_start(self):
        cluster = self._cluster
        room = (
            self._has_quota(f, cluster.usage) and self._has_nodes(f, cluster.pods)
            for f in self._flavors
        )
        return any(room) and self._fits_resource_quota() and not self._any_reserved

    def _has_no_node(self):
        """On every flavor that could ever have quota for it."""
        served = [flavor for flavor in self._flavors if self._has_nodes(flavor, [])]
        return served != self._flavors and not any(self._has_quota(f, Counter()) for f in served)

    def _is_inactive(self):
        snapshot, name = self._cluster.snapshot, self._queue or ""
        if name.startswith(quota.VOLCANO):
            return is_deleting(snapshot.get("Queue", name.removeprefix(quota.VOLCANO)))
        lost = any(not snapshot.get("ResourceFlavor", flavor) for flavor in self._flavors)
        stopped = self._spec.get("stopPolicy", "None") != "None"
        return bool(name) and (lost or stopped or is_deleting(snapshot.get("ClusterQueue", name)))

    def _is_held(self):
        spent = dig(self._job, "metadata.annotations.muster/once") == "spent"
        return spent or self._workload["spec"].get("active") is False

    def _has_quota(self, flavor, used):
        queue, need = self._queue, requests(*self._pods)
        floor = self._workload["metadata"]["annotations"].get("muster/min-resources", "{}")
        need |= amounts(json.loads(floor))
        if queue is None:
            return True
        if queue.startswith(quota.VOLCANO):
            volcanos = (
                (quota_key[2], n)
                for quota_key, n in used.items()
                if quota_key[0].startswith(quota.VOLCANO)
            )
            total = sum((Counter({resource: n}) for resource, n in volcanos), need)
            if total - sum(
                map(self._cluster.capacity, self._cluster.snapshot.all("Node")), Counter()
            ):
                return False
        usage = used + Counter({(queue, flavor, resource): n for resource, n in need.items()})
        return all(quota.allows(self._cluster.specs, usage, (queue, flavor, r)) for r in need)

    def _has_nodes(self, flavor, beside):
        choices = racks.choices(self._cluster.snapshot, self._pods)
        return any(self._has_nodes_in(each, flavor, beside) for each in choices)

    def _has_nodes_in(self, rack_of_each, flavor, beside):
        """All the pods of a scenario's gang ask for the same, so that the first fit is the best."""
        snapshot = self._cluster.snapshot
        labels = dig(snapshot.get("ResourceFlavor", flavor), "spec.nodeLabels") or {}
        free = [
            (node, self._cluster.capacity(node) - requests(*(p for p in beside if _is_on(p, node))))
            for node in snapshot.all("Node")
            if holds(node, "Ready")
            and not dig(node, "spec.unschedulable")
            and labels.items() <= node["metadata"]["labels"].items()
        ]
        for need, rack in zip(map(requests, self._pods), rack_of_each, strict=True):
            rooms = (room for node, room in free if racks.is_in(node, rack))
            if (room := next((each for each in rooms if not need - each), None)) is None:
                return False
            room.subtract(need)
        return True

    def _fits_resource_quota(self):
        if self._job["kind"] == "Pod":  # it was counted as it was created
            return True
        namespace = self._workload["metadata"]["namespace"]
        beside = [pod for pod in self._cluster.pods if pod["metadata"]["namespace"] == namespace]
        return all(
            requests(*beside, *self._pods)["cpu"] <= int(each["spec"]["hard"]["requests.cpu"])
            for each in self._cluster.snapshot.all("ResourceQuota")
            if each["metadata"]["namespace"] == namespace
        )


def _is_on(pod, node):
    return pod["spec"].get("nodeName") == node["metadata"]["name"]
