"""When each of several failed pods raised its exception, which only its log can tell."""

import asyncio
import contextlib
from collections.abc import Sequence

from muster.api.k8s.pod import Pod
from muster.controller.state.informers import Informers
from muster.integrations.managed import exits, pod_failures
from muster.integrations.managed.pods import stamped_attempt, version
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.resource import PODS

MOST_PODS = 32  # of one job, whose logs are read: the first to have been reported
TIMEOUT = 10.0  # seconds for all of them
_LAST_LINES = {"timestamps": "true", "tailLines": "200", "limitBytes": str(2**17)}


class Tracebacks:
    def __init__(self, client: Client, informers: Informers) -> None:
        self.raised_at: dict[str, float | None] = {}  # by the UID of each pod that has been read
        self._client = client
        self._informers = informers
        informers.pods.listen(self._pod_changed)

    def unread(self, job_uid: str) -> list[Pod]:
        """The failed pods of the job's last attempt, if there are several to choose from."""
        pods = self._informers.pods_by_job[job_uid]
        failed = [p for p in pods if p.status.phase == "Failed" and not p.metadata.deleting]
        if len(failed) < 2:
            return []
        last = max(stamped_attempt(pod) or 0 for pod in failed)
        rivals = sorted((pod for pod in failed if (stamped_attempt(pod) or 0) == last), key=version)
        unread = [pod for pod in rivals if pod.metadata.uid not in self.raised_at]
        return unread[: max(MOST_PODS - len(rivals) + len(unread), 0)] if len(rivals) > 1 else []

    async def read(self, pods: Sequence[Pod]) -> None:
        """A log that cannot be read in time is no evidence."""
        self.raised_at |= {pod.metadata.uid: None for pod in pods}
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(TIMEOUT):
                await asyncio.gather(*map(self._read, pods))

    async def _read(self, pod: Pod) -> None:
        meta, failed = pod.metadata, pod_failures.last_failure(pod)
        if failed is None or failed.end.finished_at is None:
            return
        path = PODS.path(meta.namespace, meta.name, "log")
        query = _LAST_LINES | {"container": failed.container}
        with contextlib.suppress(KubeError):
            async with contextlib.aclosing(self._client.chunks(path, query)) as chunks:
                log = b"".join([chunk async for chunk in chunks])
            if meta.uid in self.raised_at:
                self.raised_at[meta.uid] = exits.raised_at(log, failed.end)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and not (new and new.metadata.uid == old.metadata.uid):
            self.raised_at.pop(old.metadata.uid, None)
