"""Keeping track of the volumes that Workloads use, so that a change re-reads only its users."""

import contextlib
from collections.abc import Callable, Mapping

from muster.api.errors import BadField
from muster.api.k8s.meta import Object
from muster.api.k8s.pod import PodSpec
from muster.api.kueue.workload import Workload
from muster.api.podspec.shape import ExpectedPod
from muster.api.volumes.claims import Key, Storage
from muster.api.volumes.roles import with_volumes
from muster.controller.state.informers import Informers
from muster.core.workload.info import WorkloadInfo
from muster.integrations.interface import GenericJob


class VolumeSync:
    def __init__(self, informers: Informers, on_change: Callable[[str], None]) -> None:
        """`on_change` gets the UID of each Workload that has to be read again."""
        self._on_change = on_change
        self._storage = Storage()
        self._read_by: dict[str, set[Key]] = {}  # by the Workload's UID
        self._readers: dict[Key, dict[str, None]] = {}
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
        self._read_by[uid] = read
        for key in read:
            self._readers.setdefault(key, {})[uid] = None
        return info

    def forget(self, uid: str) -> None:
        for key in self._read_by.pop(uid, ()):
            del self._readers[key][uid]
            if not self._readers[key]:
                del self._readers[key]

    def _changed(self, old: Object | None, new: Object | None) -> None:
        for key in self._storage.update(old, new):
            for uid in self._readers.get(key, ()):
                self._on_change(uid)


def _with_claims(workload: Workload, expected: Mapping[str, ExpectedPod]) -> dict[str, PodSpec]:
    specs = {}
    for pod_set in workload.spec.pod_sets:
        with contextlib.suppress(BadField):  # the Workload waits as invalid
            shape = expected.get(pod_set.name, ExpectedPod()).shape
            specs[pod_set.name] = shape.spec if shape else pod_set.template.pod_spec()
    return {role: spec for role, spec in specs.items() if spec.has_claims}
