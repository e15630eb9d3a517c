"""Pods that still name Volcano's scheduler, and so will never start.

Those that a leader finds at its start may be from a take-over, or from while no webhook answered.
One that has an owner to create it again is deleted. A later one shows that the webhook is not being
called, and its replacement would fare no better. It gets an Event, as does one with no owner.
"""

from muster.api.k8s.pod import Pod
from muster.controller.state.informers import subject_of
from muster.controller.state.manager import Manager
from muster.integrations.scheduler_groups.volcano import STRANDED, is_stranded
from muster.kube.informer import key_of
from muster.kube.resource import Key
from muster.kube.workqueue import WorkQueue

REPEAT_EVERY = 1800.0  # an Event is kept for an hour


class StrandedPods:
    def __init__(self, manager: Manager) -> None:
        self.work = WorkQueue[Key](workers=4, namespace_of=lambda key: key.namespace)
        self._pods = manager.informers.pods
        self._events = manager.events
        self._writer = manager.writer
        found = list(filter(is_stranded, self._pods.values()))
        self._replaceable = {pod.metadata.uid for pod in found if pod.metadata.controller}
        for pod in found:
            self.work.add(key_of(pod))
        self._pods.listen(self._pod_changed)

    async def reconcile(self, key: Key) -> None:
        if not ((pod := self._pods.get(*key)) and is_stranded(pod)):
            return
        self._events.emit(subject_of(pod), "FailedScheduling", STRANDED, warning=True)
        if pod.metadata.uid in self._replaceable:
            await self._writer.delete_if_exists(pod)
        else:
            self.work.add_after(key, REPEAT_EVERY)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and is_stranded(new) and not (old and old.metadata.uid == new.metadata.uid):
            self.work.add(key_of(new))
