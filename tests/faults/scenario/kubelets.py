"""The kubelets of all nodes. They run nothing, and report what each pod's command says it does."""

import asyncio
import contextlib
import math

import msgspec

from muster.api.k8s.meta import Json, Meta
from muster.kube.errors import Conflict, NotFound
from muster.kube.informer import Informer, key_of
from muster.kube.resource import PODS
from muster.kube.watch import Watch
from muster.kube.workqueue import WorkQueue

_REJECTED = {"phase": "Failed", "reason": "OutOfnvidia.com/gpu", "message": "Pod was rejected"}


class Pod(msgspec.Struct):
    metadata: Meta
    spec: Json
    status: Json

    @property
    def node(self):
        return self.spec.get("nodeName")

    @property
    def live(self):
        return self.status["phase"] in ("Pending", "Running")


class Kubelets:
    def __init__(self, client, chance):
        self.dead = set()  # nodes
        self.driverless = set()  # nodes that turn every pod away
        self.pods = Informer(PODS, msgspec.json.Decoder(Pod).decode)
        self._client, self._chance = client, chance
        self._work = WorkQueue(workers=16)
        self._due = {}  # by the pod's UID and what it is about to do
        self._forced_exits = {}  # by UID: an exit that cuts its program short
        self._pinned, self._last_pin = asyncio.Event(), None
        self.pods.listen(self._notice)

    async def run(self):
        await asyncio.gather(Watch(self._client, self.pods).follow(), self._work.run(self._sync))

    def live(self):
        return [pod for pod in self.pods.values() if pod.live]

    def on(self, node):
        return [pod for pod in self.live() if pod.node == node]

    async def next_pin(self, timeout):
        """The node that the next pod is pinned to, before it is bound. None if none comes."""
        self._pinned.clear()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._pinned.wait(), timeout)
            return self._last_pin

    def revive(self, node, *, rebooted):
        self.dead.discard(node)
        for pod in self.on(node):
            if rebooted:
                self._forced_exits[pod.metadata.uid] = 137, "ContainerStatusUnknown"
            self._work.add(key_of(pod))

    def crash(self, pod, code):
        self._forced_exits.setdefault(pod.metadata.uid, (code, "Error"))
        self._work.add(key_of(pod))

    def crash_peers(self, lost):
        """As ranks do when one of them stops answering."""
        for pod in self.live():
            if pod.metadata.owner_references == lost.metadata.owner_references:
                self.crash(pod, 1)

    def _notice(self, _, pod):
        if pod and pod.node:
            self._work.add(key_of(pod))
        elif pod and (node := pod.metadata.annotations.get("muster/node")):
            self._last_pin = node
            self._pinned.set()

    async def _sync(self, key):
        pod = self.pods.get(*key)
        if pod is None or not pod.node or pod.node in self.dead:
            return
        with contextlib.suppress(NotFound, Conflict):  # the watch will bring it up again
            if pod.live and (status := self._next_status(pod)):
                meta = {"resourceVersion": pod.metadata.resource_version}
                seen = {"observedGeneration": pod.metadata.generation}
                body = {"metadata": meta, "status": status | seen}
                self.pods.upsert(await self._client.patch(PODS, key, body, "status"))
            elif not pod.live and pod.metadata.deletion_grace_period_seconds:
                await self._client.delete(PODS, key, uid=pod.metadata.uid, grace=0)

    def _next_status(self, pod):
        program, seconds = pod.spec["containers"][0]["command"]
        if pod.metadata.deleting:
            code = self._chance.choice((143, 143, 0))
            return self._after(pod, "stop", self._chance.expovariate(1)) and _exit(pod, code)
        if pod.status["phase"] == "Pending":
            return self._start(pod, program)
        if forced := self._forced_exits.pop(pod.metadata.uid, None):
            return _exit(pod, *forced)
        crashes = pod.status["containerStatuses"][0]["restartCount"]
        looping = crashes and not pod.metadata.owner_references  # nobody would ever stop it
        if program == "endless" or looping or not self._after(pod, crashes, float(seconds)):
            return None
        first = not crashes and pod.metadata.annotations.get("muster/attempt") == "1"
        return _exit(
            pod, 1 if program == "fails" else 137 if program == "fails-once" and first else 0
        )

    def _start(self, pod, program):
        if pod.node in self.driverless:
            return _REJECTED
        if program == "no-image":
            waiting = _status(pod, "Pending", {"waiting": {"reason": "ErrImagePull"}})
            return None if "containerStatuses" in pod.status else waiting
        started = self._after(pod, "start", self._chance.expovariate(2))
        return started and _status(pod, "Running", {"running": {}})

    def _after(self, pod, what, seconds):
        """Whether that long has passed since this was first asked."""
        now = asyncio.get_running_loop().time()
        left = self._due.setdefault((pod.metadata.uid, what), now + seconds) - now
        if 0 < left < math.inf:
            self._work.add_after(key_of(pod), left)
        return left <= 0


def _exit(pod, code, reason=None):
    ended = {
        "terminated": {"exitCode": code, "reason": reason or ("Error" if code else "Completed")}
    }
    if code and pod.spec["restartPolicy"] == "OnFailure" and not pod.metadata.deleting:
        crashes = pod.status["containerStatuses"][0]["restartCount"] + 1
        return _status(pod, "Running", {"running": {}}, lastState=ended, restartCount=crashes)
    return _status(pod, "Failed" if code else "Succeeded", ended)


def _status(pod, phase, state, **fields):
    ready, name = "running" in state, pod.spec["containers"][0]["name"]
    new = {"name": name, "image": "none", "imageID": "", "restartCount": 0}
    (old,) = pod.status.get("containerStatuses", [new])
    others = [each for each in pod.status.get("conditions", ()) if each["type"] != "Ready"]
    return {
        "phase": phase,
        "conditions": [*others, {"type": "Ready", "status": str(ready)}],
        "containerStatuses": [old | {"state": state, "ready": ready, **fields}],
    }
