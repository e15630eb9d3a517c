"""The base class of the managed jobs that are described by a JobSet's spec."""

import contextlib
from collections.abc import Callable, Mapping
from typing import ClassVar, Protocol

from msgspec import field

from muster.api.errors import BadField
from muster.api.k8s.memo import per_version
from muster.api.k8s.meta import Json
from muster.api.k8s.pod import Template
from muster.api.kueue.constants import QUEUE
from muster.core.lifecycle.policy import JobPolicy
from muster.core.lifecycle.state import JobState, ReplicaId
from muster.core.model.ranks import RankLabel
from muster.integrations.jobset import dependents, names, pods, policy, validation
from muster.integrations.jobset.spec import JobSetSpec
from muster.integrations.jobset.status import ReplicatedStatus
from muster.integrations.managed.job import Dependent, Keys, ManagedJob
from muster.integrations.workload.limits import gather_templates


class _Switches(Protocol):
    suspend: bool
    managed_by: str


class ReplicatedJobs(ManagedJob, kw_only=True):
    """A kind implements `jobset_spec` and `render`. The JobSet has the job's name."""

    CONTROLLER: ClassVar[str]  # the `spec.managedBy` of the controller that muster stands in for

    spec: _Switches
    status: ReplicatedStatus = field(default_factory=ReplicatedStatus)

    def jobset_spec(self) -> JobSetSpec:
        """A kind that has to work it out should cache it. May raise `BadField`."""
        raise NotImplementedError

    def read_policy(self) -> JobPolicy:
        validation.check(self.metadata, self.jobset_spec())
        return policy.read_policy(self.jobset_spec())

    def templates(self) -> Mapping[str, Template]:
        meta, spec = self.metadata, self.jobset_spec()
        return gather_templates(
            (r.name, pods.template(meta, spec, r)) for r in spec.replicated_jobs
        )

    def pod_name(self, replica: ReplicaId) -> str:
        indexes = names.indexes(self.jobset_spec(), replica)
        return names.host_name(self.metadata.name, replica.role, *indexes)

    def rank_name(self, replica: ReplicaId) -> str:
        """The end of the pod's name, or a number if there is only one Job."""
        try:
            spec = self.jobset_spec()
        except BadField:
            return super().rank_name(replica)
        if sum(each.replicas for each in spec.replicated_jobs) == 1:
            return str(replica.rank)
        return "-".join((replica.role, *map(str, names.indexes(spec, replica))))

    def rank_labels(self, role: str) -> tuple[RankLabel, ...]:
        return self._rank_labels().get(role, ())

    def pod_builder(self, state: JobState) -> Callable[[ReplicaId], Json]:
        return pods.pod_builder(self.metadata, self.jobset_spec(), self.templates(), state)

    def dependents(self, ssh_keys: Keys) -> list[Dependent]:
        meta, spec = self.metadata, self.jobset_spec()
        return [*dependents.service(meta, spec), *dependents.claims(meta, spec)]

    def own_claims(self) -> dict[str, Json]:
        with contextlib.suppress(BadField):
            claims = dependents.claims(self.metadata, self.jobset_spec())
            return {each.body["metadata"]["name"]: each.body["spec"] for each in claims}
        return {}

    def fields_without_effect(self) -> list[str]:
        unused = ["spec.managedBy"] if self.other_manager() else []
        with contextlib.suppress(BadField):
            unused += validation.fields_without_effect(self.jobset_spec())
        return unused

    def doubts(self) -> list[str]:
        with contextlib.suppress(BadField):
            return [*super().doubts(), *validation.doubts(self.metadata, self.jobset_spec())]
        return []

    def other_manager(self) -> str:
        """Empty once muster has started the job, so that no edit takes it out of its queue."""
        is_ours = self.spec.managed_by in ("", self.CONTROLLER) or self.status.muster.attempt
        return "" if is_ours else self.spec.managed_by

    def paused(self) -> bool:
        return self.spec.suspend and not self._suspended_for_queue()

    def as_submitted(self, stored: Json) -> Json:
        return stored | {"spec": {k: v for k, v in stored["spec"].items() if k != "suspend"}}

    def _suspended_for_queue(self) -> bool:
        """Submitted suspended, as for Kueue, it only waits for admission."""
        is_as_created = self.status.suspended_for_queue or not self.status.muster.phase
        return self.spec.suspend and is_as_created and QUEUE in self.metadata.labels

    @per_version
    def _rank_labels(self) -> dict[str, tuple[RankLabel, ...]]:
        self.policy()  # which bounds their number
        meta, spec = self.metadata, self.jobset_spec()
        return {each.name: pods.rank_labels(meta, spec, each) for each in spec.replicated_jobs}
