"""The scheduler's harness with devices, which it reads from manifests as the controller does."""

import msgspec

from muster.api.devices.claims import Claim, Claims
from muster.api.devices.placement import read_allocation, read_claim, read_classes, read_slice
from muster.api.k8s.devices import DeviceClass, ResourceClaim, ResourceSlice
from muster.core.model.constraints import Constraints
from muster.core.model.device_selector import DeviceId
from muster.core.model.devices import DeviceAllocation
from muster.core.placement.pod_info import PodInfo
from tests.core.harness import Cluster, role
from tests.support.claims import GPUS


class DeviceCluster(Cluster):
    def __init__(self, nodes, *objects, **fields):
        super().__init__(*[0] * nodes, **fields)
        self.claims = Claims({})
        self.publish(*objects)

    def publish(self, *objects):
        """DeviceClasses, ResourceSlices, and ResourceClaims of the namespace `ns`."""
        for each in objects:
            name = each["metadata"]["name"]
            match each["kind"]:
                case "DeviceClass":
                    self.claims.update(None, msgspec.convert(each, DeviceClass))
                    self.cluster.set_device_classes(read_classes(self.claims))
                case "ResourceSlice":
                    self.cluster.set_slice(name, read_slice(msgspec.convert(each, ResourceSlice)))
                case "ResourceClaim":
                    allocation = read_allocation(msgspec.convert(each, ResourceClaim))
                    self.cluster.set_allocation(f"ns/{name}", allocation)
        return self.schedule()

    def role(self, *claims, count=1, name="main", requests=None, **fields):
        """Of ResourceClaimTemplates, and of ResourceClaims, which its pods share."""

        def read(each):
            is_shared = each["kind"] == "ResourceClaim"
            spec = each["spec"] if is_shared else each["spec"]["spec"]
            found = msgspec.convert({"metadata": {}, "spec": spec}, ResourceClaim).spec
            return read_claim(Claim(found, each["metadata"]["name"] * is_shared), "ns", self.claims)

        constraints = Constraints(devices=tuple(map(read, claims)))
        return role(requests or {"cpu": 1}, count, name, constraints=constraints, **fields)

    def allocate(self, claim, pool, *numbers, pod="", **fields):
        devices = frozenset(DeviceId(GPUS, pool, f"device-{n}") for n in numbers)
        allocation = DeviceAllocation(devices, frozenset([pod] * bool(pod)), **fields)
        self.cluster.set_allocation(f"ns/{claim}", allocation)
        return self.schedule()

    def deallocate(self, claim):
        self.cluster.set_allocation(f"ns/{claim}", None)
        return self.schedule()

    def start(self, job, node, requests=None):
        """Bind a pod of the job, which has the job's name."""
        requests = role(requests or {"cpu": 1}).requests
        self.pods[job] = PodInfo("ns", requests, node, job=job, role="main")
        self.cluster.set_pod(job, self.pods[job])
        return self.schedule()
