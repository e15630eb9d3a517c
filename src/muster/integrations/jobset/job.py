"""A JobSet under muster's own CRD. Muster creates its pods, with no Jobs in between."""

from typing import ClassVar

from msgspec import field
from msgspec.structs import replace

from muster.api.k8s.crd import OWN_VERSION
from muster.api.k8s.meta import Column
from muster.api.kueue import grants
from muster.core.lifecycle.state import JobState
from muster.core.model.queues import ANY_DEFAULT
from muster.integrations.jobset import status
from muster.integrations.jobset.base import ReplicatedJobs
from muster.integrations.jobset.spec import API_VERSION, CONTROLLER, JobSetSpec
from muster.integrations.jobset.status import JobSetStatus


class JobSet(ReplicatedJobs, kw_only=True):
    API_VERSION = API_VERSION
    KIND = "JobSet"
    PLURAL = "jobsets"
    VERSIONS: ClassVar[tuple[str, ...]] = ("v1alpha2", OWN_VERSION)
    CONTROLLER = CONTROLLER
    COLUMNS = (
        Column("TerminalState", ".status.terminalState"),
        Column("Restarts", ".status.restarts", "integer"),
        Column("Suspended", '.status.conditions[?(@.type=="Suspended")].status'),
        Column("Age", ".metadata.creationTimestamp", "date"),
    )

    spec: JobSetSpec = field(default_factory=JobSetSpec)
    status: JobSetStatus = field(default_factory=JobSetStatus)

    def jobset_spec(self) -> JobSetSpec:
        return self.spec

    def render(self, state: JobState, now: float) -> JobSetStatus:
        rendered = status.render(self.status, self.spec, state, now)
        return replace(rendered, suspended_for_queue=self._suspended_for_queue())

    def is_outdated(self, now: float) -> bool:
        return self.status.suspended_for_queue != self._suspended_for_queue()

    def queue_name(self) -> str:
        return self.queue_label() or grants.volcano_queue(self.metadata.annotations) or ANY_DEFAULT
