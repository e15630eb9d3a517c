"""What the controller of an admission check does."""

from datetime import UTC, datetime

from tests.support.kubectl import condition


def now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def is_reserved(workload):
    waits = condition(workload, "Admitted") == ("False", "UnsatisfiedAdmissionChecks")
    return waits and condition(workload, "Evicted") in (None, ("False", "QuotaReserved"))


async def activate(kubectl, name):
    active = {"type": "Active", "status": "True", "reason": "Up", "lastTransitionTime": now()}
    await kubectl.patch("AdmissionCheck", name, "status", status={"conditions": [active]})


async def answer(kubectl, workload, state, check="approval", message="", **fields):
    """By server-side apply, under a field manager of the check's own."""
    said = {"name": check, "state": state, "message": message, "lastTransitionTime": now()}
    name = workload["metadata"]["name"]
    body = {"apiVersion": workload["apiVersion"], "kind": "Workload", "metadata": {"name": name}}
    body["status"] = {"admissionChecks": [said | fields]}
    await kubectl.apply_status("Workload", name, body, check)
