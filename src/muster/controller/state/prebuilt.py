"""Keeping track of the prebuilt Workloads that jobs wait for."""

from collections.abc import Callable

from muster.api.kueue.workload import Workload
from muster.controller.state.informers import Informers
from muster.core.model.wait_reason import WaitReason
from muster.integrations.interface import GenericJob
from muster.integrations.workload import prebuilt
from muster.kube.informer import key_of
from muster.kube.resource import Key


class AwaitedWorkloads:
    def __init__(self, informers: Informers, on_change: Callable[[str], None]) -> None:
        """`on_change` gets the UID of each waiting job's own Workload that has to be read again."""
        self._workloads = informers.workloads
        self._on_change = on_change
        self._awaited_by: dict[str, Key] = {}
        self._waiting: dict[Key, dict[str, None]] = {}
        informers.workloads.listen(self._changed)

    def wait_reason(self, own: Workload, job: GenericJob | None) -> WaitReason | None:
        """Why `own` must not be admitted, if its job is to have another."""
        uid, name = own.metadata.uid, job.prebuilt_workload() if job else ""
        self.forget(uid)
        if name in ("", own.metadata.name):
            return None
        key = self._awaited_by[uid] = Key(own.metadata.namespace, name)
        self._waiting.setdefault(key, {})[uid] = None
        return prebuilt.wait_reason(name, self._workloads.get(*key))

    def forget(self, uid: str) -> None:
        if key := self._awaited_by.pop(uid, None):
            del self._waiting[key][uid]
            if not self._waiting[key]:
                del self._waiting[key]

    def _changed(self, old: Workload | None, new: Workload | None) -> None:
        if self._waiting and (changed := new or old):
            for uid in self._waiting.get(key_of(changed), ()):
                self._on_change(uid)
