"""Kubernetes' own controllers. Each acts on the present, a moment after something has changed."""

import asyncio
import contextlib
from collections import defaultdict

from tests.faults.invariants.snapshot import (
    amounts,
    has_ended,
    holds,
    is_deleting,
    is_gated,
    is_live,
    requests,
)
from tests.faults.model.store import Refusal, key_of
from tests.support.kubectl import dig

POD_GC_AFTER, POD_GC_PERIOD = 40, 20


class Controller:
    def __init__(self, store, chance):
        self.paused_until = 0.0
        self._store, self._chance, self._due = store, chance, set()
        store.listeners.append(self.notice)

    def soon(self, key, delay=0.0):
        loop = asyncio.get_running_loop()
        if (key, delay) not in self._due:
            self._due.add((key, delay))
            at = max(loop.time() + delay, self.paused_until) + self._chance.uniform(0, 0.2)
            loop.call_at(at, self._run, key, delay)

    def _run(self, key, delay):
        self._due.remove((key, delay))
        self.sync(key)


class GarbageCollector(Controller):
    def __init__(self, store, chance):
        super().__init__(store, chance)
        self._where = {}  # by UID: the kind and the key
        self._dependents = defaultdict(dict)  # by the owner's UID, then by their own

    def notice(self, kind, stored, event):
        meta = stored["metadata"]
        self._where[meta["uid"]] = kind, key_of(stored)
        if event == "DELETED":
            del self._where[meta["uid"]]
        if is_deleting(stored) and kind != "Pod":
            self.soon(meta["uid"])
        for owner in meta.get("ownerReferences", ()):
            self._dependents[owner["uid"]][meta["uid"]] = None
            if (found := self._find(owner["uid"])) is None or is_deleting(found):
                self.soon(owner["uid"])

    def sync(self, uid):
        owner = self._find(uid)
        finalizers = dig(owner, "metadata.finalizers") or ()
        if owner and not {"orphan", "foregroundDeletion"} & set(finalizers):
            return
        for each in self._owned(uid):
            if "orphan" in finalizers:
                self._store.patch(*self._where[each], {"metadata": {"ownerReferences": None}})
            elif not self._has_another_owner(each, uid):
                self._store.delete(*self._where[each])
        left = map(self._find, self._owned(uid))
        if owner and not any(dig(d, "metadata.ownerReferences.0.blockOwnerDeletion") for d in left):
            self._store.patch(*self._where[uid], {"metadata": {"finalizers": None}})

    def _find(self, uid):
        return self._store.get(*self._where[uid]) if uid in self._where else None

    def _has_another_owner(self, uid, gone):
        owners = self._find(uid)["metadata"]["ownerReferences"]
        return any(each["uid"] != gone and self._find(each["uid"]) for each in owners)

    def _owned(self, uid):
        return [d for d in self._dependents[uid] if dig(self._find(d), "metadata.ownerReferences")]


def _is_new(pod):
    """Whether the scheduler has yet to try it."""
    return not (pod["spec"].get("nodeName") or dig(pod, "status.conditions"))


class Scheduler(Controller):
    """It takes any node that a pod allows, which is harder on muster than the real scheduler."""

    def notice(self, kind, stored, event):
        if kind == "Node" or (kind == "Pod" and (_is_new(stored) or not is_live(stored))):
            self.soon("bind")

    def sync(self, key):
        for pod in self._store.all("Pod"):
            if not (pod["spec"].get("nodeName") or is_gated(pod) or is_deleting(pod)):
                self._bind(pod)

    def _bind(self, pod):
        nodes = [node for node in self._store.all("Node") if self._suits(pod, node)]
        if nodes:
            self._assign(pod, self._chance.choice(nodes)["metadata"]["name"])
        waits = [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
        status = {"conditions": None if nodes else waits}
        self._store.patch("Pod", key_of(pod), {"status": status}, "status")

    def _assign(self, pod, node):
        self._store.patch("Pod", key_of(pod), {"spec": {"nodeName": node}})

    def _suits(self, pod, node):
        name, spec = node["metadata"]["name"], pod["spec"]
        required = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution"
        terms = dig(spec, f"{required}.nodeSelectorTerms") or ()
        pins = [n for term in terms for rules in term.values() for n in rules[0]["values"]]
        pods = self._store.all("Pod")
        beside = (p for p in pods if p["spec"].get("nodeName") == name and is_live(p))
        return (
            (not pins or name in pins)
            and holds(node, "Ready")
            and not node["spec"].get("unschedulable")
            and spec.get("nodeSelector", {}).items() <= node["metadata"]["labels"].items()
            and not requests(pod, *beside) - amounts(node["status"]["allocatable"])
        )


class PodCollector(Controller):
    """It fails and removes the pods that no kubelet will: those without a node."""

    def notice(self, kind, stored, event):
        if kind == "Node" and event == "DELETED":
            self.soon(stored["metadata"]["name"], POD_GC_AFTER)
        elif kind == "Pod" and is_deleting(stored) and "nodeName" not in stored["spec"]:
            self.soon(None, self._chance.uniform(0, POD_GC_PERIOD))

    def sync(self, node):
        if ("", node) in self._store.objects["Node"]:
            return
        mark = {"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}
        status = {"phase": "Failed", "conditions": [mark] if node else None}
        for pod in self._store.all("Pod"):
            if pod["spec"].get("nodeName") == node and (node or is_deleting(pod)):
                if not has_ended(pod):
                    self._store.patch("Pod", key_of(pod), {"status": status}, "status")
                self._store.delete("Pod", key_of(pod), grace=0)


class ResourceQuotas(Controller):
    """A pod is charged as it is made, and given back a moment after it has ended."""

    def __init__(self, store, chance):
        super().__init__(store, chance)
        store.gates.append(self._charge)
        store.dry_run_checks.append(self._check)

    def notice(self, kind, stored, event):
        if kind == "ResourceQuota" or (kind == "Pod" and not is_live(stored)):
            self.soon((key_of(stored)[0], "compute"))

    def sync(self, key):
        with contextlib.suppress(Refusal):
            hard = self._store.get("ResourceQuota", key)["spec"]["hard"]
            pods = (p for p in self._store.all("Pod") if key_of(p)[0] == key[0] and is_live(p))
            self._show(key, hard, requests(*pods)["cpu"])

    def _charge(self, kind, old, new):
        if old is None and (after := self._check(kind, new)):
            self._show((key_of(new)[0], "compute"), *after)

    def _check(self, kind, new):
        """The limits, and the usage with this pod."""
        status = dig(
            self._store.objects["ResourceQuota"].get((key_of(new)[0], "compute")), "status"
        )
        if kind != "Pod" or not status:
            return None
        used = int(status["used"]["requests.cpu"]) + requests(new)["cpu"]
        if used > int(status["hard"]["requests.cpu"]):
            raise Refusal(403, f'pods "{key_of(new)[1]}" is forbidden: exceeded quota: compute')
        return status["hard"], used

    def _show(self, key, hard, used):
        status = {"hard": hard, "used": {"requests.cpu": str(used)}}
        self._store.patch("ResourceQuota", key, {"status": status}, "status")
