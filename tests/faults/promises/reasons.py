"""Whether the reason that a waiting job gives is true."""

import re
from collections import Counter

from tests.faults.promises import quota
from tests.faults.promises.picture import (
    amounts,
    charge,
    holds,
    is_charged,
    is_deleting,
    is_live,
    requests,
    sizes,
)
from tests.support.kubectl import dig

PASSING = ("Quota", "Nodes", "Reserved", "MinRunTime")
TOLD = 8  # of the jobs in a line, those who hear when one of these takes another's place
_KEPT_FOR = re.compile(r"kept for the first job of ClusterQueue (\w+)")


class Scene:
    def __init__(self, picture):
        self.picture = picture
        self.specs = {
            quota.name_of(kind, queue): queue.get("spec", {})
            for kind in ("ClusterQueue", "Cohort", "Queue")
            for queue in picture.all(kind)
        }
        entries = picture.all("Workload")
        self.usage = sum(map(charge, entries), Counter())
        self.waiting = [e for e in entries if not is_charged(e) and not holds(e, "Finished")]
        self.pods = [pod for pod in picture.all("Pod") if is_live(pod)]

    def queue_of(self, entry):
        name, namespace = entry["spec"]["queueName"], entry["metadata"]["namespace"]
        if name.startswith(quota.VOLCANO):
            return name if name in self.specs else None
        queue = dig(self.picture.get("LocalQueue", name, namespace), "spec.clusterQueue")
        return queue if queue in self.specs else None


class Waiter:
    def __init__(self, scene, job, entry):
        self._scene, self._job, self._entry = scene, job, entry
        self._queue = scene.queue_of(entry)
        self._spec = scene.specs.get(self._queue, {})
        templates = {
            each.get("name", "main"): each["template"] for each in entry["spec"]["podSets"]
        }
        needs = sizes(entry).items()
        self._pods = [templates[role] for role, (least, _) in needs for _ in range(least)]
        left = [templates[role] for role, (_, most) in needs if most]
        self._pods = self._pods or left[:1]  # no gang starts with none
        others = [each for each in scene.waiting if each is not entry]
        self._line = [each for each in others if scene.queue_of(each) == self._queue]
        self._any_reserved = any(dig(each, "status.muster.reserved") for each in others)
        flavors = dig(self._spec, "resourceGroups.0.flavors") or [{"name": "volcano:nodes"}]
        self._flavors = [flavor["name"] for flavor in flavors]

    def is_true(self, wait):
        truths = {
            "NoQueue": lambda: self._queue is None,
            "QueueInactive": self._is_inactive,
            "Held": self._is_held,
            "TooLarge": lambda: not any(self._has_quota(f, Counter()) for f in self._flavors),
            "NoNode": self._has_no_node,
            "Quota": lambda: not all(self._has_quota(f, self._scene.usage) for f in self._flavors),
            "Nodes": lambda: not all(self._has_nodes(f, self._scene.pods) for f in self._flavors),
            "ResourceQuota": lambda: not self._has_allowance(),
            "Reserved": lambda: self._any_reserved,
            "Turn": lambda: (
                bool(self._line) and dig(self._spec, "queueingStrategy") == "StrictFIFO"
            ),
        }
        if keeper := _KEPT_FOR.search(self._entry["status"]["muster"]["reason"]):
            strict = dig(self._scene.specs.get(keeper[1]), "queueingStrategy") == "StrictFIFO"
            return strict and keeper[1] in map(self._scene.queue_of, self._scene.waiting)
        if wait in ("Quota", "Nodes", "NoNode") and self._could_start():
            return False
        alike = PASSING if wait in PASSING and len(self._line) >= TOLD else (wait,)
        return any(truths[each]() for each in alike if each in truths)

    def _could_start(self):
        scene = self._scene
        room = (
            self._has_quota(f, scene.usage) and self._has_nodes(f, scene.pods)
            for f in self._flavors
        )
        return any(room) and self._has_allowance() and not self._any_reserved

    def _has_no_node(self):
        """On every flavor that could ever have quota for it."""
        served = [flavor for flavor in self._flavors if self._has_nodes(flavor, [])]
        return served != self._flavors and not any(self._has_quota(f, Counter()) for f in served)

    def _is_inactive(self):
        picture, name = self._scene.picture, self._queue or ""
        if name.startswith(quota.VOLCANO):
            return is_deleting(picture.get("Queue", name.removeprefix(quota.VOLCANO)))
        lost = any(not picture.get("ResourceFlavor", flavor) for flavor in self._flavors)
        stopped = self._spec.get("stopPolicy", "None") != "None"
        return bool(name) and (lost or stopped or is_deleting(picture.get("ClusterQueue", name)))

    def _is_held(self):
        spent = dig(self._job, "metadata.annotations.muster/once") == "spent"
        return spent or self._entry["spec"].get("active") is False

    def _has_quota(self, flavor, used):
        queue, need = self._queue, requests(*self._pods)
        if queue is None:
            return True
        if queue.startswith(quota.VOLCANO):
            volcanos = (
                (slot[2], n) for slot, n in used.items() if slot[0].startswith(quota.VOLCANO)
            )
            total = sum((Counter({resource: n}) for resource, n in volcanos), need)
            if total - sum(map(_capacity, self._scene.picture.all("Node")), Counter()):
                return False
        usage = used + Counter({(queue, flavor, resource): n for resource, n in need.items()})
        return all(quota.allows(self._scene.specs, usage, (queue, flavor, r)) for r in need)

    def _has_nodes(self, flavor, beside):
        """All the pods of a story's gang ask for the same, so that the first fit is the best."""
        picture = self._scene.picture
        labels = dig(picture.get("ResourceFlavor", flavor), "spec.nodeLabels") or {}
        free = [
            _capacity(node) - requests(*(p for p in beside if _is_on(p, node)))
            for node in picture.all("Node")
            if holds(node, "Ready")
            and not dig(node, "spec.unschedulable")
            and labels.items() <= node["metadata"]["labels"].items()
        ]
        for need in map(requests, self._pods):
            if (room := next((each for each in free if not need - each), None)) is None:
                return False
            room.subtract(need)
        return True

    def _has_allowance(self):
        namespace = self._entry["metadata"]["namespace"]
        beside = [pod for pod in self._scene.pods if pod["metadata"]["namespace"] == namespace]
        return all(
            requests(*beside, *self._pods)["cpu"] <= int(each["spec"]["hard"]["requests.cpu"])
            for each in self._scene.picture.all("ResourceQuota")
            if each["metadata"]["namespace"] == namespace
        )


def _capacity(node):
    return amounts(node["status"]["allocatable"])


def _is_on(pod, node):
    return pod["spec"].get("nodeName") == node["metadata"]["name"]
