"""The schema of the AdmissionCheck, and of what its controller writes in a Workload's status."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, field

from muster.api.k8s.meta import Column, Model
from muster.api.k8s.selectors import Toleration
from muster.api.kueue import constants as kueue
from muster.api.kueue.queues import Conditions, KueueObject
from muster.api.schema.crd import schema
from muster.core.model.checks import CheckState, PodUpdate

ACTIVE = "Active"
_Count = Annotated[int, Meta(ge=0, le=kueue.INT32_MAX)]
_Name = Annotated[str, Meta(min_length=1, max_length=253)]
_FIXED = {"rule": "self == oldSelf", "message": "it cannot change; make a new AdmissionCheck"}


class Parameters(Model):
    api_group: _Name
    kind: _Name
    name: _Name


class AdmissionCheckSpec(Model):
    RULES = (("has(self.controllerName)", "controllerName is required"),)

    controller_name: Annotated[_Name, schema(x_validations=[_FIXED])] = ""
    parameters: Parameters | None = None


class AdmissionCheckStatus(Model):
    conditions: Conditions = ()


class AdmissionCheck(KueueObject):
    KIND = "AdmissionCheck"
    PLURAL = "admissionchecks"
    SHORT_NAMES = ("ac",)
    COLUMNS = (
        Column("Controller", ".spec.controllerName"),
        Column("Active", ".status.conditions[?(@.type=='Active')].status"),
        Column("Age", ".metadata.creationTimestamp", "date"),
    )
    RULES = (("has(self.spec)", "spec.controllerName is required"),)

    spec: AdmissionCheckSpec = field(default_factory=AdmissionCheckSpec)
    status: AdmissionCheckStatus = field(default_factory=AdmissionCheckStatus)


class PodSetUpdate(Model):
    name: str
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: Annotated[tuple[Toleration, ...], Meta(max_length=64)] = ()

    def read(self) -> PodUpdate:
        tolerations = tuple(each.read() for each in self.tolerations)
        return PodUpdate(self.labels, self.annotations, self.node_selector, tolerations)

    @classmethod
    def render(cls, role: str, update: PodUpdate) -> "PodSetUpdate":
        tolerations = tuple(map(Toleration.render, update.tolerations))
        return cls(
            role, {**update.labels}, {**update.annotations}, {**update.node_labels}, tolerations
        )


class AdmissionCheckState(Model):
    """An entry of a Workload's `status.admissionChecks`."""

    name: str
    state: CheckState
    last_transition_time: datetime
    message: Annotated[str, Meta(max_length=32768)]
    requeue_after_seconds: _Count | None = None
    retry_count: _Count | None = None  # muster counts this, and the check's controller reads it
    pod_set_updates: tuple[PodSetUpdate, ...] = ()
