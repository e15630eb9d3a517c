"""Keeping a job's list of its running pods up to date, with few writes however large the gang."""

import contextlib
import math
from functools import partial
from typing import NamedTuple

from muster import keys
from muster.api.k8s.patch import Patch
from muster.controller.operation import Operation
from muster.controller.pods.dependents import Dependents, NameConflict
from muster.controller.pods.observe import ObservedJob
from muster.controller.pods.status import StatusWriter
from muster.controller.state.manager import Manager
from muster.core.lifecycle import discovery
from muster.kube.errors import ApiError, KubeError, is_refusal

RETRY_REFUSED_AFTER = 60.0


class _Written(NamedTuple):
    ranks: tuple[int, ...] | None = None  # None if it is not known what the list holds
    pause_until: float = -math.inf


class Discovery:
    """What it has written is kept only in memory. A new leader writes each list once more."""

    def __init__(self, manager: Manager, dependents: Dependents, status: StatusWriter) -> None:
        self._informers = manager.informers
        self._writer = manager.writer
        self._dependents = dependents
        self._status = status
        self._written: dict[str, _Written] = {}  # by the job's UID
        self._prune_at = 0

    def running(self, observed: ObservedJob) -> tuple[int, ...]:
        role = observed.job.DISCOVERED_ROLE
        return discovery.running_ranks(observed.stored, observed.pod_states, role) if role else ()

    def next_operation(self, observed: ObservedJob) -> Operation | float:
        """The write that the list needs, or else when to reconcile the job again.

        A whole list is written without a pause, since a launcher may be waiting to start with it.
        """
        job, ranks = observed.job, self.running(observed)
        written = self._written.get(job.metadata.uid, _Written())
        if not job.DISCOVERED_ROLE or ranks == written.ranks:
            return math.inf
        wanted = sum(r.replicas for r in observed.policy.roles if r.name == job.DISCOVERED_ROLE)
        is_whole = len(ranks) == wanted and written.ranks is not None
        if observed.now < written.pause_until and not is_whole:
            return written.pause_until
        return Operation("UpdateDiscovery", partial(self._update, observed, ranks))

    async def record(self, observed: ObservedJob, ranks: tuple[int, ...]) -> None:
        """The list has been written. Tell the pods that read it."""
        job, pause = observed.job, discovery.pause(observed.policy)
        if not job.DISCOVERED_ROLE:
            return
        self._remember(job.metadata.uid, _Written(ranks, observed.now + pause))
        # A kubelet refreshes a pod's files about once a minute, and whenever the pod changes.
        touch = Patch({"metadata": {"annotations": {keys.HOSTS_CHANGED: f"{observed.now:.3f}"}}})
        for replica, pod in observed.pods.items():
            if replica.role != job.DISCOVERED_ROLE and pod.live:
                with contextlib.suppress(KubeError):
                    await self._writer.patch(pod, touch)

    async def _update(self, observed: ObservedJob, ranks: tuple[int, ...]) -> None:
        job = observed.job
        try:
            for dependent in job.discovery(ranks):
                await self._dependents.update(job, dependent)
        except (ApiError, NameConflict) as error:
            if isinstance(error, ApiError) and not is_refusal(error):
                raise
            self._remember(job.metadata.uid, _Written(None, observed.now + RETRY_REFUSED_AFTER))
            self._status.emit(job, "FixtureRefused", f"its list of hosts is out of date: {error}")
        else:
            await self.record(observed, ranks)

    def _remember(self, uid: str, written: _Written) -> None:
        self._written[uid] = written
        if len(self._written) > self._prune_at:
            self._written = {u: each for u, each in self._written.items() if self._informers.job(u)}
            self._prune_at = 2 * len(self._written)
