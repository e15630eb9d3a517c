"""A gang that claims devices is admitted only on nodes that have had enough for it."""

from collections import Counter

from tests.faults.invariants.snapshot import Invariant, Violation, claimed
from tests.support.kubectl import dig


class Published:
    def __init__(self):
        self._devices = Counter()  # by node. Muster may not yet have seen that a slice has gone.

    def note(self, resource_slice):
        spec = resource_slice["spec"]
        self._devices[spec["nodeName"]] = len(spec["devices"])

    def check_admission(self, workload):
        sizes = {s.get("name", "main"): claimed(s["template"]) for s in workload["spec"]["podSets"]}
        planned = Counter()
        for assignment in dig(workload, "status.admission.podSetAssignments") or ():
            each = sizes.get(assignment.get("name", "main"), 0)
            planned.update(
                {n["node"]: n.get("count", 1) * each for n in assignment.get("nodes", ())}
            )
        if short := planned - self._devices:
            text = f"is planned on nodes that lack so many devices: {dict(short)}"
            raise Violation(Invariant.ALL_OR_NOTHING, workload, text)
