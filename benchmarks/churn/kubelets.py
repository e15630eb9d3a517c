"""Kubelets that run nothing, and report what each pod's annotations say."""

import contextlib
import math
import time
from collections import Counter
from datetime import UTC, datetime

import msgspec

from benchmarks.churn.manifests import EXIT_CODE, JOB, RUNS_FOR
from muster.kube.client import Client
from muster.kube.errors import NotFound
from muster.kube.informer import Informer, key_of
from muster.kube.resource import PODS, Json, Key
from muster.kube.workqueue import WorkQueue

_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady")


class Meta(msgspec.Struct, rename="camel"):
    namespace: str
    name: str
    uid: str
    resource_version: str
    annotations: dict[str, str] = {}
    deletion_grace_period_seconds: int | None = None


class _Pod(msgspec.Struct):
    metadata: Meta
    spec: Json
    status: Json


class Kubelets:
    def __init__(self, client: Client) -> None:
        self.pods = Informer(PODS, msgspec.json.Decoder(_Pod).decode)
        self.work = WorkQueue[Key](workers=8)
        self.started = Counter[str]()  # pods, by job
        self.exited = Counter[str]()  # pods that ran to their end, by job
        self._client = client
        self._ends: dict[str, float] = {}  # by UID
        self.pods.listen(self._changed)

    def end_all(self) -> None:
        """Have every running pod end now."""
        self._ends = dict.fromkeys(self._ends, -math.inf)
        for pod in self.pods.values():
            self.work.add(key_of(pod))

    async def sync_pod(self, key: Key) -> None:
        pod = self.pods.get(*key)
        if pod is None or "nodeName" not in pod.spec:
            return
        meta, phase = pod.metadata, pod.status["phase"]
        job = meta.annotations[JOB]
        with contextlib.suppress(NotFound):
            if meta.deletion_grace_period_seconds is not None:
                if phase in ("Pending", "Running"):
                    await self._report(pod, 143)
                elif meta.deletion_grace_period_seconds:
                    await self._client.delete(PODS, key, uid=meta.uid, grace=0)
            elif phase == "Pending":
                self._ends[meta.uid] = time.monotonic() + float(meta.annotations[RUNS_FOR])
                await self._report(pod, None)
                self.started[job] += 1
            elif phase == "Running" and (left := self._ends[meta.uid] - time.monotonic()) > 0:
                self.work.add_after(key, left)
            elif phase == "Running":
                await self._report(pod, int(meta.annotations[EXIT_CODE]))
                self.exited[job] += 1

    def _changed(self, old: _Pod | None, new: _Pod | None) -> None:
        if new:
            self.work.add(key_of(new))
        elif old:
            self._ends.pop(old.metadata.uid, None)

    async def _report(self, pod: _Pod, exit_code: int | None) -> None:
        """With the bulkier of a real kubelet's fields, since they take room in etcd."""
        now, runs = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), exit_code is None
        ended = {"exitCode": exit_code, "reason": "Error" if exit_code else "Completed"}
        state = {
            "running": {"startedAt": now} if runs else None,
            "terminated": None if runs else ended | {"finishedAt": now},
        }
        containers = [
            {
                "name": each["name"],
                "image": each["image"],
                "imageID": f"{each['image']}@sha256:{'0' * 64}",
                "containerID": f"containerd://{'0' * 64}",
                "ready": runs,
                "restartCount": 0,
                "state": state,
            }
            for each in pod.spec["containers"]
        ]
        status = {
            "phase": "Running" if runs else "Failed" if exit_code else "Succeeded",
            "conditions": [
                {"type": name, "status": str(runs), "lastTransitionTime": now}
                for name in _CONDITIONS
            ],
            "containerStatuses": containers,
        }
        body = {"metadata": {"resourceVersion": pod.metadata.resource_version}, "status": status}
        self.pods.upsert(await self._client.patch(PODS, key_of(pod), body, "status"))
