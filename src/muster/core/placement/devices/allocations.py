"""Which devices are allocated, and to which pods.

Claims and pods arrive on different watches. A claim is allocated a moment before its pod is bound,
and stays so for a while after the pod has ended. Its devices are then *in transit*: no new plan
counts on them, and no plan that exists fails because of them.
"""

from collections import Counter
from collections.abc import Iterable
from typing import TypeVar

from muster.core.model.constraints import DeviceClaims
from muster.core.model.device_selector import DeviceId
from muster.core.model.devices import DeviceAllocation

_T = TypeVar("_T")


class Allocations:
    def __init__(self) -> None:
        self.by_claim: dict[str, DeviceAllocation] = {}  # by `namespace/name`
        # By shared claim, the nodes of the pods that await it.
        self.planned_on: dict[str, Counter[str]] = {}
        self._claims_of: dict[str, set[str]] = {}  # by the pod's UID
        # Each counts, by device:
        self._claims = Counter[DeviceId]()
        self._kept = Counter[DeviceId]()  # claims that no pod's end will release
        self._bound = Counter[DeviceId]()  # live pods
        self._charged = Counter[DeviceId]()  # those of them that no simulation has taken off

    def update(self, claim: str, new: DeviceAllocation | None) -> None:
        if old := self.by_claim.pop(claim, None):
            self._count(old, -1)
            for pod in old.pods:
                self._claims_of[pod].remove(claim)
                if not self._claims_of[pod]:
                    del self._claims_of[pod]
        if new:
            self.by_claim[claim] = new
            self._count(new, +1)
            for pod in new.pods:
                self._claims_of.setdefault(pod, set()).add(claim)

    def of_pod(self, uid: str) -> dict[str, DeviceAllocation]:
        return {claim: self.by_claim[claim] for claim in self._claims_of.get(uid, ())}

    def bind(self, devices: Iterable[DeviceId], sign: int) -> None:
        _add(self._bound, devices, sign)

    def charge(self, devices: Iterable[DeviceId], sign: int) -> None:
        _add(self._charged, devices, sign)

    def plan(self, claims: DeviceClaims, node: str, sign: int) -> None:
        for claim in (each.shared for each in claims if each.shared):
            _add(self.planned_on.setdefault(claim, Counter()), [node], sign)
            if not self.planned_on[claim]:
                del self.planned_on[claim]

    def is_taken(self, device: DeviceId) -> bool:
        return device in self._charged or (device in self._claims and device not in self._bound)

    def is_in_use(self, device: DeviceId) -> bool:
        """Whether it is taken, and not just in transit."""
        return device in self._charged or device in self._kept

    def _count(self, allocation: DeviceAllocation, sign: int) -> None:
        _add(self._claims, allocation.devices, sign)
        _add(self._kept, () if allocation.pods else allocation.devices, sign)


def _add(counter: Counter[_T], keys: Iterable[_T], change: int) -> None:
    for key in keys:
        counter[key] += change
        if not counter[key]:
            del counter[key]
