"""An autoscaler that answers ProvisioningRequests late, fails them, and takes its answers back."""

import asyncio

from tests.faults.invariants.snapshot import holds
from tests.faults.model.controllers import Controller
from tests.faults.model.store import key_of
from tests.support.kubectl import dig
from tests.support.provisioning import provisioning_check

CHECK = "nodes"
BEFORE = ("Provisioned",) * 4 + ("Failed", None)
AFTER = (None,) * 6 + ("BookingExpired",) * 3 + ("CapacityRevoked",)


class Provisioner(Controller):
    def __init__(self, store, chance, tick, erratic_until):
        super().__init__(store, chance)
        self._tick, self._erratic_until = tick, erratic_until

    def add_to(self, scenario):
        """The first queue gets the check, beside those that it has."""
        queue = next(each for each in scenario.cluster_objects if each["kind"] == "ClusterQueue")
        rules = [*queue["spec"]["admissionChecksStrategy"]["admissionChecks"], {"name": CHECK}]
        queue["spec"]["admissionChecksStrategy"] = {"admissionChecks": rules}
        retries = {"backoffBaseSeconds": self._tick // 2, "backoffMaxSeconds": 2 * self._tick}
        config, check = provisioning_check(CHECK, retryStrategy=retries)
        check["metadata"]["annotations"]["muster/timeout"] = f"{2 * self._tick}s"
        for each in (config, check):
            self._store.create(each["kind"], "", each)

    def notice(self, kind, stored, event):
        if kind == "ProvisioningRequest":
            self.soon(key_of(stored), self._chance.choice((0, 1, 1, self._tick)))

    def sync(self, key):
        request = self._store.objects["ProvisioningRequest"].get(key)
        if request and (answer := self._answer(request)):
            conditions = [*(dig(request, "status.conditions") or ())]
            conditions.append({"type": answer, "status": "True"})
            self._store.patch(
                request["kind"], key, {"status": {"conditions": conditions}}, "status"
            )

    def _answer(self, request):
        if any(holds(request, each) for each in ("Failed", "BookingExpired", "CapacityRevoked")):
            return None
        is_erratic = asyncio.get_running_loop().time() < self._erratic_until
        if holds(request, "Provisioned"):
            return self._chance.choice(AFTER) if is_erratic else None
        return self._chance.choice(BEFORE) if is_erratic else "Provisioned"
