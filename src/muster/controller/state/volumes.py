"""Keeping track of the volumes that Workloads use, so that a change re-reads only its users."""

from collections.abc import Callable, Mapping

from muster.api.k8s.meta import Object
from muster.api.k8s.pod import PodSpec
from muster.api.kueue.workload import Workload
from muster.api.podspec.shape import ExpectedPod
from muster.api.volumes.claims import Key, Storage
from muster.api.volumes.roles import with_volumes
from muster.controller.state.informers import Informers
from muster.controller.state.readers import Readers
from muster.core.workload.info import WorkloadInfo
from muster.integrations.interface import GenericJob
from muster.integrations.workload.roles import pod_specs


class VolumeSync:
    def __init__(self, informers: Informers, on_change: Callable[[str], None]) -> None:
        """`on_change` gets the UID of each Workload that has to be read again."""
        self._on_change = on_change
        self._storage = Storage()
        self._readers = Readers[Key]()
        for informer in (informers.storage_classes, informers.volumes, informers.claims):
            for stored in informer.values():
                self._changed(None, stored)
            informer.listen(self._changed)

    def apply(
        self,
        info: WorkloadInfo,
        workload: Workload,
        job: GenericJob | None,
        expected: Mapping[str, ExpectedPod],
    ) -> WorkloadInfo:
        """See `with_volumes`. Another controller's Workload may have claims that it creates."""
        uid, read = info.gang.uid, set[Key]()
        self.forget(uid)
        if job is None or info.finished or not (specs := _with_claims(workload, expected)):
            return info
        info = with_volumes(info, specs, job.own_claims(), self._storage, read)
        self._readers.set(uid, read)
        return info

    def forget(self, uid: str) -> None:
        self._readers.forget(uid)

    def _changed(self, old: Object | None, new: Object | None) -> None:
        for key in self._storage.update(old, new):
            for uid in self._readers.of(key):
                self._on_change(uid)


def _with_claims(workload: Workload, expected: Mapping[str, ExpectedPod]) -> dict[str, PodSpec]:
    return {role: spec for role, spec in pod_specs(workload, expected).items() if spec.has_claims}
