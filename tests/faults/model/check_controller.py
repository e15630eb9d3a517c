"""An outside controller of admission checks, which is slow, changes its mind, or says nothing."""

import asyncio

from tests.faults.invariants.snapshot import holds
from tests.faults.model.controllers import Controller
from tests.faults.model.store import key_of, stamp
from tests.support import manifests
from tests.support.kubectl import dig

CHECKS = ("everywhere", "on-spot")
# What it does with an entry in each state, until it has come to its senses. None is to do nothing.
MOODS = {
    "Pending": ("Ready",) * 8 + ("Retry", "Retry", "Rejected", None, None),
    "Ready": (None,) * 12 + ("Pending", "Retry", "Retry", "Rejected"),
}


class CheckController(Controller):
    def __init__(self, store, chance, tick, erratic_until):
        super().__init__(store, chance)
        self._tick, self._erratic_until = tick, erratic_until

    def add_to(self, scenario):
        """Every queue but the last of three gets both checks."""
        rules = [{"name": CHECKS[0]}, {"name": CHECKS[1], "onFlavors": ["spot"]}]
        if not any(dig(each, "spec.nodeLabels.pool") for each in scenario.cluster_objects):
            del rules[1]  # there is no such flavor
        queues = [each for each in scenario.cluster_objects if each["kind"] == "ClusterQueue"]
        for queue in queues[:2]:
            queue["spec"]["admissionChecksStrategy"] = {"admissionChecks": rules}
        scenario.settings["placement"]["scaleUpTimeout"] = f"{2 * self._tick}s"
        for name in CHECKS:
            check = manifests.admission_check(name, **{"muster/timeout": f"{2 * self._tick}s"})
            self._store.create("AdmissionCheck", "", check)
            status = {"conditions": [{"type": "Active", "status": "True"}]}
            self._store.patch("AdmissionCheck", ("", name), {"status": status}, "status")

    def notice(self, kind, stored, event):
        if kind == "Workload" and dig(stored, "status.admissionChecks"):
            self.soon(key_of(stored), self._chance.choice((0, 0, 1, self._tick)))

    def sync(self, key):
        workload = self._store.objects["Workload"].get(key)
        if workload and holds(workload, "QuotaReserved") and not holds(workload, "Finished"):
            entries = dig(workload, "status.admissionChecks") or []
            if (answered := [self._answer(workload, each) for each in entries]) != entries:
                status = {"admissionChecks": answered}
                self._store.patch("Workload", key, {"status": status}, "status")

    def _answer(self, workload, entry):
        if entry["name"] not in CHECKS:
            return entry
        if asyncio.get_running_loop().time() < self._erratic_until:
            state = self._chance.choice(MOODS.get(entry["state"], (None,)))
        else:
            state = "Ready" if entry["state"] == "Pending" else None
        if state is None:
            return entry
        roles = (each.get("name", "main") for each in workload["spec"]["podSets"])
        return entry | {
            "state": state,
            "lastTransitionTime": stamp(),
            "requeueAfterSeconds": self._chance.choice((0, self._tick)),
            "podSetUpdates": [
                {"name": role, "labels": {entry["name"]: "passed"}} for role in roles
            ],
        }
