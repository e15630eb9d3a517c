"""A cluster whose GPUs are devices: their driver, the claims' controller, and the allocator.

A DeviceClass backs the GPUs' resource, so pods that request it get devices too.
"""

from tests.faults.invariants.snapshot import JOBS, TEMPLATE_PREFIX, is_live, requests
from tests.faults.model.controllers import Controller, Scheduler
from tests.faults.model.store import key_of, merged
from tests.faults.scenario.objects import GPUS_PER_NODE, NAMESPACES
from tests.support import claims
from tests.support.kubectl import dig
from tests.support.manifests import GPU

LONGEST_RELEASE = 3  # seconds for which a claim stays allocated after its pod has ended
LONGEST_OUTAGE = 20  # of a node's driver


class Driver(Controller):
    """It publishes each node's GPUs in a slice. Most jobs are rewritten to claim theirs."""

    def __init__(self, store, chance):
        super().__init__(store, chance)
        store.mutators.append(self._mutate)
        store.create("DeviceClass", "", claims.device_class(extendedResourceName=GPU))
        for namespace in NAMESPACES:
            for count in range(1, GPUS_PER_NODE + 2):
                template = claims.claim_template(f"{TEMPLATE_PREFIX}{count}", claims.exactly(count))
                store.create("ResourceClaimTemplate", namespace, template)

    def restart(self):
        """On some node, whose slice is gone for a while."""
        if slices := self._store.all("ResourceSlice"):
            gone = self._chance.choice(slices)
            self._store.delete("ResourceSlice", key_of(gone))
            self.soon(gone["spec"]["nodeName"], self._chance.uniform(0, LONGEST_OUTAGE))

    def notice(self, kind, stored, event):
        if kind == "Node" and event != "MODIFIED":
            self.soon(stored["metadata"]["name"])

    def sync(self, node):
        published = claims.resource_slice(node, GPUS_PER_NODE)
        is_there = key_of(published) in self._store.objects["ResourceSlice"]
        if ("", node) in self._store.objects["Node"]:
            if not is_there:
                self._store.create("ResourceSlice", "", published)
        elif is_there:
            self._store.delete("ResourceSlice", key_of(published))

    def _mutate(self, kind, new, dry_run):
        if kind == "Node":
            return merged(new, {"status": {"allocatable": {GPU: None}}})
        is_a_users = kind in JOBS and "ownerReferences" not in new["metadata"]
        return _claiming(new) if is_a_users and self._chance.random() < 0.8 else new


def _claiming(value):
    if isinstance(value, list):
        return list(map(_claiming, value))
    if not isinstance(value, dict):
        return value
    if "containers" not in value or not (gpus := requests({"spec": value})[GPU]):
        return {name: _claiming(each) for name, each in value.items()}
    without = {"resources": {part: {GPU: None} for part in ("requests", "limits")}}
    containers = [merged(each, without) for each in value["containers"]]
    return value | {"containers": containers} | claims.claiming(f"{TEMPLATE_PREFIX}{gpus}")


def _claim_of(pod):
    return key_of(pod)[0], f"claim-{pod['metadata']['uid']}"


def _create_claim(store, pod):
    namespace, name = _claim_of(pod)
    claim = claims.resource_claim(name, claims.exactly(requests(pod)[GPU]))
    owner = {"apiVersion": "v1", "kind": "Pod", "controller": True}
    owner |= {field: pod["metadata"][field] for field in ("name", "uid")}
    store.create(
        "ResourceClaim", namespace, merged(claim, {"metadata": {"ownerReferences": [owner]}})
    )


class ClaimController(Controller):
    """It makes each pod's claim, and deletes it a while after the pod has ended."""

    def notice(self, kind, stored, event):
        if kind == "Pod" and (event == "DELETED" or not is_live(stored)):
            self.soon((_claim_of(stored), None), self._chance.uniform(0, LONGEST_RELEASE))
        elif kind == "Pod" and event == "ADDED" and "resourceClaims" in stored["spec"]:
            self.soon((_claim_of(stored), key_of(stored)))

    def sync(self, keys):
        claim, pod = keys[0], self._store.objects["Pod"].get(keys[1])
        if keys[1] is None and claim in self._store.objects["ResourceClaim"]:
            self._store.delete("ResourceClaim", claim)
        elif pod and _claim_of(pod) == claim and is_live(pod):
            _create_claim(self._store, pod)
            made = {"name": pod["spec"]["resourceClaims"][0]["name"], "resourceClaimName": claim[1]}
            self._store.patch(
                "Pod", keys[1], {"status": {"resourceClaimStatuses": [made]}}, "status"
            )


class AllocatingScheduler(Scheduler):
    def notice(self, kind, stored, event):
        if kind in ("ResourceClaim", "ResourceSlice"):
            self.soon("bind")
        super().notice(kind, stored, event)

    def _bind(self, pod):
        has_claim = _claim_of(pod) in self._store.objects["ResourceClaim"]
        if has_claim or "resourceClaims" not in pod["spec"]:
            super()._bind(pod)

    def _suits(self, pod, node):
        ample = merged(node, {"status": {"allocatable": {GPU: 999}}})
        free = self._free(node["metadata"]["name"])
        return super()._suits(pod, ample) and len(free) >= requests(pod)[GPU]

    def _assign(self, pod, node):
        if count := requests(pod)[GPU]:
            if "resourceClaims" not in pod["spec"]:
                _create_claim(self._store, pod)
            user = {"resource": "pods"} | {key: pod["metadata"][key] for key in ("name", "uid")}
            results = [
                {"request": "request-0", "driver": claims.GPUS, "pool": node, "device": name}
                for name in self._free(node)[:count]
            ]
            status = {"allocation": {"devices": {"results": results}}, "reservedFor": [user]}
            self._store.patch("ResourceClaim", _claim_of(pod), {"status": status}, "status")
        super()._assign(pod, node)

    def _free(self, node):
        slices = (s for s in self._store.all("ResourceSlice") if s["spec"]["nodeName"] == node)
        taken = {
            result["device"]
            for claim in self._store.all("ResourceClaim")
            for result in dig(claim, "status.allocation.devices.results") or ()
            if result["pool"] == node
        }
        return [d["name"] for s in slices for d in s["spec"]["devices"] if d["name"] not in taken]
