"""What must hold of ProvisioningRequests. A scenario has one such check at most."""

from tests.faults.invariants.snapshot import Invariant, Violation, holds, is_charged
from tests.support.kubectl import dig
from tests.support.provisioning import CONSUMES

KIND = "ProvisioningRequest"


def _owner(request):
    return request["metadata"]["annotations"]["muster/quota-reservation"].partition("/")[0]


class RequestChecker:
    def __init__(self, snapshot):
        self._snapshot = snapshot
        self._provisioned = {}  # by Workload: its requests that were, since it last got quota

    def see_request(self, old, new):
        if new and not old and sum(_owner(r) == _owner(new) for r in self._snapshot.all(KIND)) > 1:
            raise Violation(Invariant.ONCE, new, "is the second for its Workload")
        if new and holds(new, "Provisioned"):
            self._provisioned.setdefault(_owner(new), set()).add(new["metadata"]["name"])

    def see_workload(self, old, new):
        if not is_charged(new):
            self._provisioned.pop((new or old)["metadata"]["uid"], None)
        elif holds(new, "Admitted") and not (old and holds(old, "Admitted")):
            entries = dig(new, "status.admissionChecks") or ()
            updates = (each for entry in entries for each in entry.get("podSetUpdates", ()))
            consumed = {each.get("annotations", {}).get(CONSUMES) for each in updates} - {None}
            if consumed - self._provisioned.get(new["metadata"]["uid"], set()):
                raise Violation(Invariant.CHECKED, new, "is admitted on an earlier answer, or none")


def check_at_rest(snapshot):
    holders = {each["metadata"]["uid"] for each in snapshot.all("Workload") if is_charged(each)}
    for request in snapshot.all(KIND):
        if _owner(request) not in holders:
            raise Violation(Invariant.NEVER_LEAKS, request, "asks for a job that holds no quota")
