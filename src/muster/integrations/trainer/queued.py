"""A TrainJob under Kubeflow Trainer's CRD, which muster queues and that controller runs.

Its spec has no pod templates, so muster's gate and labels go in an entry of `runtimePatches`. Its
status is the Trainer's, so the snapshot of its runtime goes in an annotation.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Self

import msgspec
from msgspec import field
from msgspec.structs import replace

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.conditions import Condition, true_condition
from muster.api.k8s.memo import per_version
from muster.api.k8s.meta import Json, Model, Object, decode_annotation
from muster.api.k8s.patch import Patch, conditional
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import PodSet
from muster.api.network_topology import NetworkTopology
from muster.core.model.causes import Cause
from muster.core.workload.info import Outcome
from muster.integrations.interface import Reference
from muster.integrations.jobset.queued import QueuedReplicatedJobs, ReportedJobs
from muster.integrations.jobset.spec import JobSetSpec
from muster.integrations.suspended.job import Ending, Path
from muster.integrations.trainer import names, runtime, status
from muster.integrations.trainer.job_set import job_set
from muster.integrations.trainer.runtime import Runtime, Snapshot
from muster.integrations.trainer.spec import TrainJobSpec


class _Status(Model):
    conditions: tuple[Condition, ...] = ()
    jobs_status: tuple[ReportedJobs, ...] = ()


class _Stored(Model):
    uid: str  # a copy of the job has the annotation too, and takes a snapshot of its own
    runtime: Snapshot


class QueuedTrainJob(QueuedReplicatedJobs, kw_only=True):
    API_VERSION = Runtime.API_VERSION
    KIND = "TrainJob"
    PLURAL = "trainjobs"
    CONTROLLER = names.CONTROLLER

    status: _Status = field(default_factory=_Status)

    def unresolved(self) -> Reference | None:
        try:
            return None if self._snapshot() else self._reference()
        except BadField:
            return None  # `pod_sets` says what is wrong

    def resolved(self, source: Object) -> Self:
        annotations = self.metadata.annotations | self._annotation(source)
        return replace(self, metadata=replace(self.metadata, annotations=annotations))

    def resolve(self, source: Object, now: float) -> Patch:
        return conditional(self, {"metadata": {"annotations": self._annotation(source)}})

    @per_version
    def jobset_spec(self) -> JobSetSpec:
        source = runtime.spec_in(self._snapshot(), self._reference())
        return job_set(self.read_spec(TrainJobSpec), source)

    def network_topology(self, pod_sets: Iterable[PodSet]) -> NetworkTopology | None:
        source = runtime.spec_in(self._snapshot(), self._reference())
        return source.network_topology or super().network_topology(pod_sets)

    def template_paths(self) -> Mapping[str, Path]:
        return {}

    def reported_jobs(self) -> Iterable[ReportedJobs]:
        return self.status.jobs_status

    def conditions(self) -> Iterable[Condition]:
        return self.status.conditions

    def ending(self) -> Ending | None:
        if complete := true_condition(self.status.conditions, status.COMPLETE):
            return Ending(Outcome.SUCCEEDED, complete.message or "")
        if failed := true_condition(self.status.conditions, status.FAILED):
            cause = Cause.TIMED_OUT if failed.reason == status.DEADLINE_EXCEEDED else None
            return Ending(Outcome.FAILED, failed.message or "", cause)
        return None

    def marked(self, labels: Mapping[str, str]) -> Json:
        def marks(role: str) -> Json:
            metadata = {"labels": {**labels, kueue.POD_SET: role}}
            pod = {"metadata": metadata, "spec": {"schedulingGates": [{"name": keys.GATE}]}}
            return {"name": role, "template": {"spec": {"template": pod}}}

        try:
            jobs = [marks(each.name) for each in self.pod_sets()]
        except BadField:
            return self.spec
        # The Trainer's webhook adds the time to an entry, and it must stay.
        old = next((p for p in self._patches() if p.get("manager") == names.MUSTERS_PATCH), {})
        patch = {"template": {"spec": {"replicatedJobs": jobs}}}
        ours = old | {"manager": names.MUSTERS_PATCH, "trainingRuntimeSpec": patch}
        spec = self.unmarked(labels)
        return spec | {"runtimePatches": [*spec.get("runtimePatches", ()), ours]}

    def unmarked(self, labels: Collection[str]) -> Json:
        queues = (names.MUSTERS_PATCH, names.KUEUES_PATCH)
        own = [each for each in self._patches() if each.get("manager") not in queues]
        rest = {name: value for name, value in self.spec.items() if name != "runtimePatches"}
        return rest | {"runtimePatches": own} if own else rest

    def _patches(self) -> list[Json]:
        listed = self.spec.get("runtimePatches")
        return [p for p in listed if isinstance(p, dict)] if isinstance(listed, list) else []

    def _reference(self) -> Reference:
        return runtime.reference(self.read_spec(TrainJobSpec).runtime_ref, self.metadata.namespace)

    @per_version
    def _snapshot(self) -> Snapshot | None:
        stored = decode_annotation(self.metadata.annotations.get(keys.RUNTIME, ""), _Stored)
        return stored.runtime if stored and stored.uid == self.metadata.uid else None

    def _annotation(self, source: Object) -> dict[str, str]:
        stored = _Stored(self.metadata.uid, Snapshot.of(source))
        return {keys.RUNTIME: msgspec.json.encode(stored).decode()}
