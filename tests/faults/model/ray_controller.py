"""KubeRay's controller of RayClusters."""

import itertools

from tests.faults.invariants.snapshot import has_ended, holds, is_deleting, is_gated
from tests.faults.model.controllers import Controller
from tests.faults.model.store import Refusal, key_of
from tests.support.kubectl import dig
from tests.support.kuberay import GROUP, owned_by


class RayController(Controller):
    def __init__(self, store, chance):
        super().__init__(store, chance)
        self._serial = itertools.count()

    def notice(self, kind, stored, event):
        if kind == "RayCluster":
            self.soon(key_of(stored))
        elif dig(stored, "metadata.ownerReferences.0.kind") == "RayCluster" and kind == "Pod":
            self.soon((key_of(stored)[0], dig(stored, "metadata.ownerReferences.0.name")))

    def sync(self, key):
        cluster = self._store.objects["RayCluster"].get(key)
        if cluster is None or is_deleting(cluster):
            return
        spec, uid = cluster["spec"], cluster["metadata"]["uid"]
        pods = [
            p for p in self._store.all("Pod") if dig(p, "metadata.ownerReferences.0.uid") == uid
        ]
        head = spec["headGroupSpec"] | {"groupName": "headgroup", "replicas": 1}
        groups = [head, *spec["workerGroupSpecs"]]
        try:
            for group in groups:
                own = [
                    pod for pod in pods if pod["metadata"]["labels"][GROUP] == group["groupName"]
                ]
                self._scale(cluster, group, own, 0 if spec["suspend"] else group["replicas"])
        except Refusal as refusal:
            self.soon(key, 4)
            failure = {"type": "ReplicaFailure", "status": "True", "message": str(refusal)}
            failures = [failure | {"reason": "FailedCreateWorkerPod"}]
        else:
            failures = None
        if bool(failures) != bool(dig(cluster, "status.conditions")):
            self._store.patch("RayCluster", key, {"status": {"conditions": failures}}, "status")
        wanted = sum(group["replicas"] for group in groups)
        if spec["suspend"] and not pods:
            self._store.patch("RayCluster", key, {"status": {"state": "suspended"}}, "status")
        elif len(pods) == wanted == sum(holds(pod, "Ready") for pod in pods):
            self._store.patch("RayCluster", key, {"status": {"state": "ready"}}, "status")

    def _scale(self, cluster, group, pods, wanted):
        """A pod that has ended is deleted, and is replaced once it is gone."""
        staying = sorted((p for p in pods if not (is_deleting(p) or has_ended(p))), key=is_gated)
        for pod in pods:
            if not is_deleting(pod) and pod not in staying[:wanted]:
                self._store.delete("Pod", key_of(pod))
        for _ in range(wanted - len(pods)):
            labels = (dig(group, "template.metadata.labels") or {}) | {GROUP: group["groupName"]}
            name = f"{cluster['metadata']['name']}-{next(self._serial)}"
            metadata = (group["template"].get("metadata") or {}) | {"name": name, "labels": labels}
            pod = group["template"] | {"metadata": metadata}
            self._store.create("Pod", key_of(cluster)[0], owned_by(cluster, pod))
