"""Kubernetes' StatefulSet controller. Its pods are as muster's webhook leaves them."""

import contextlib

from tests.faults.invariants.snapshot import (
    ADMISSION_GATE,
    MANAGED,
    has_ended,
    holds,
    is_deleting,
)
from tests.faults.model.controllers import Controller
from tests.faults.model.store import Refusal, key_of
from tests.support.kubectl import dig
from tests.support.manifests import KUEUE


class StatefulSetController(Controller):
    def notice(self, kind, stored, event):
        if kind == "StatefulSet":
            self.soon(key_of(stored))
        elif kind == "Pod" and dig(stored, "metadata.ownerReferences.0.kind") == "StatefulSet":
            self.soon((key_of(stored)[0], dig(stored, "metadata.ownerReferences.0.name")))

    def sync(self, key):
        if (parent := self._store.objects["StatefulSet"].get(key)) is None or is_deleting(parent):
            return
        spec, uid = parent["spec"], parent["metadata"]["uid"]
        pods = (
            p for p in self._store.all("Pod") if dig(p, "metadata.ownerReferences.0.uid") == uid
        )
        left = {pod["metadata"]["name"]: pod for pod in pods}
        for name in (f"{key[1]}-{ordinal}" for ordinal in range(spec["replicas"])):
            if (pod := left.pop(name, None)) is None:
                with contextlib.suppress(Refusal):  # by a ResourceQuota
                    self._store.create("Pod", key[0], _pod(parent, name))
            elif has_ended(pod) and not is_deleting(pod):
                self._store.delete("Pod", key_of(pod))
            if spec["podManagementPolicy"] == "OrderedReady" and not holds(pod, "Ready"):
                return
        for pod in (each for each in left.values() if not is_deleting(each)):
            self._store.delete("Pod", key_of(pod))


def _pod(parent, name):
    meta = parent["metadata"]
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "controller": True}
    return {
        "metadata": {
            "name": name,
            "labels": meta["labels"] | {MANAGED: "true"},
            "annotations": {f"{KUEUE}/pod-suspending-parent": "statefulset"},
            "ownerReferences": [owner | {"name": meta["name"], "uid": meta["uid"]}],
        },
        "spec": parent["spec"]["template"]["spec"]
        | {"schedulingGates": [{"name": ADMISSION_GATE}]},
    }
