"""The writes of a check controller that runs inside muster.

They are those of any outside controller, so admission cannot tell the two apart.
"""

import msgspec
from msgspec.structs import replace

from muster.api.k8s.conditions import Conditions
from muster.api.k8s.meta import moment
from muster.api.k8s.patch import Patch, conditional
from muster.api.kueue.admission_checks import ACTIVE, AdmissionCheck, AdmissionCheckState
from muster.api.kueue.workload import Workload


def set_state(workload: Workload, new: AdmissionCheckState, now: float) -> Patch | None:
    """Replace the Workload's entry of that name. None if it has none, or nothing would change."""
    entries = workload.status.admission_checks
    if (old := next((each for each in entries if each.name == new.name), None)) is None:
        return None
    since = old.last_transition_time if old.state is new.state else moment(now)
    if (new := replace(new, last_transition_time=since)) == old:
        return None
    listed = msgspec.to_builtins([new if each is old else each for each in entries])
    return conditional(workload, {"status": {"admissionChecks": listed}}, "status")


def set_active(
    check: AdmissionCheck, active: bool, reason: str, message: str, now: float
) -> Patch | None:
    """None if nothing would change."""
    conditions = Conditions(check.status.conditions, check.metadata.generation, now)
    conditions.set(ACTIVE, active, reason, message)
    if conditions.done() == check.status.conditions:
        return None
    listed = msgspec.to_builtins(conditions.done())
    return conditional(check, {"status": {"conditions": listed}}, "status")
