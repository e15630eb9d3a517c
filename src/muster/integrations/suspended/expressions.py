"""CEL about a job of one kind, for its webhook's conditions and its admission policies."""

from muster import keys
from muster.api.k8s.crd import RUN_BY
from muster.integrations.suspended import parts
from muster.integrations.suspended.job import SuspendedJob

FIELD_MANAGER = "muster"  # marks the controller's own writes
BY_MUSTER = f"request.options.?fieldManager.orValue('') == '{FIELD_MANAGER}'"


def is_ours(kind: type[SuspendedJob], job: str = "object") -> str:
    """Whether muster queues it for its own controller. Under muster's CRD, muster runs it."""
    manager = f"{job}.spec.?managedBy.orValue('') in ['', '{kind.CONTROLLER}']"
    exempt = kind.EXEMPT.format(spec=f"{job}.spec")
    return f"has({job}.spec) && !has({job}.{RUN_BY}) && {manager} && !({exempt})"


def is_suspended(job: str) -> str:
    return f"{job}.spec.?suspend.orValue(false)"


def was_started(job: str) -> str:
    return f"{job}.metadata.?annotations[?'{keys.UNDO}'].hasValue()"


def templates(kind: type[SuspendedJob], job: str) -> str:
    return f"({kind.TEMPLATES.format(spec=f'{job}.spec')})"


def is_part(kind: type[SuspendedJob], job: str) -> str:
    return parts.is_part_cel(job, templates(kind, job)) if kind.TEMPLATES else "false"
