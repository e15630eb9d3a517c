"""Kubelets that run nothing, and report what a test tells them to."""

import asyncio
import contextlib
import json
from collections import Counter
from contextlib import aclosing

from muster import nesting
from muster.kube.errors import Conflict, KubeError, NotFound
from muster.kube.resource import PODS
from tests.support.waiting import until


def job_of(pod):
    """The name of the job that made it, even once that is gone."""
    labels = pod["metadata"].get("labels", {})
    names = (value for key, value in labels.items() if key.endswith("job-name"))
    return next(names, pod["metadata"]["name"])


def is_live(pod):
    ended = pod["status"]["phase"] in ("Succeeded", "Failed")
    return not ended and pod["metadata"].get("deletionGracePeriodSeconds") != 0


class FakeKubelets:
    """A bound pod becomes ready, and a deleted one ends, unless its job is listed otherwise."""

    def __init__(self, kubectl):
        self.never_ready = set()
        self.slow_to_stop = set()
        self.dead = set()  # nodes whose kubelets report nothing
        self.pods = {}
        self.history = []  # after each change, how many pods each job had alive
        self.seen = Counter()  # how many pods each job has ever had
        self._kubectl = kubectl
        self._changed = asyncio.Event()
        self._done = set()

    async def run(self):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch())
            while True:
                await self._changed.wait()
                self._changed.clear()
                await asyncio.gather(*map(self._act, list(self.pods.values())))

    def live(self, job):
        pods = [pod for pod in self.pods.values() if job_of(pod) == job and is_live(pod)]
        return sorted(pods, key=lambda pod: pod["metadata"]["name"])

    def most_at_once(self):
        return max(sum(alive.values()) for alive in self.history)

    async def running(self, job, count=1):
        def probe():
            pods = [p for p in self.live(job) if "deletionTimestamp" not in p["metadata"]]
            return (
                len(pods) == count and all(p["status"]["phase"] == "Running" for p in pods) and pods
            )

        return await until(probe, lambda: f"{count} running pods of {job}: {self.live(job)}")

    async def stopping(self, job):
        return await until(
            lambda: any("deletionTimestamp" in pod["metadata"] for pod in self.live(job)), job
        )

    async def gone(self, job):
        await until(lambda: not self.live(job), f"the pods of {job} to end")

    async def finish(self, job, count=1, code=0):
        for pod in await self.running(job, count):
            await self.exit(pod, code)

    async def exit(self, pod, code=0):
        state = {"terminated": {"exitCode": code, "reason": "Error" if code else "Completed"}}
        await self.report(pod, "Failed" if code else "Succeeded", state)

    async def report(self, pod, phase, state, **status):
        ready = "running" in state
        containers = [
            {
                "name": each["name"],
                "image": "none",
                "imageID": "",
                "ready": ready,
                "restartCount": 0,
                "state": state,
            }
            for each in pod["spec"]["containers"]
        ]
        conditions = [{"type": "Ready", "status": str(ready)}]
        if any(each["type"] == "TerminationTarget" for each in pod["status"].get("conditions", ())):
            conditions += (each for each in pod["status"]["conditions"] if each["type"] != "Ready")
        await self._kubectl.patch(
            "Pod",
            pod["metadata"]["name"],
            "status",
            metadata={"uid": pod["metadata"]["uid"]},
            status={"phase": phase, "conditions": conditions, "containerStatuses": containers}
            | {"observedGeneration": pod["metadata"]["generation"]}
            | status,
        )

    def let_go(self, job):
        self.slow_to_stop.discard(job)
        self.never_ready.discard(job)
        self._changed.set()

    async def _act(self, pod):
        meta, job = pod["metadata"], job_of(pod)
        action = "stop" if "deletionTimestamp" in meta else "start"
        held = self.slow_to_stop if action == "stop" else self.never_ready
        node = pod["spec"].get("nodeName")
        if not node or node in self.dead or job in held or (meta["uid"], action) in self._done:
            return
        try:
            with contextlib.suppress(NotFound, Conflict):
                if action == "stop":
                    if is_live(pod):
                        await self.exit(pod, 143)
                    await self._kubectl.delete("Pod", meta["name"], uid=meta["uid"], grace=0)
                elif pod["status"]["phase"] == "Pending":
                    await self.report(pod, "Running", {"running": {}})
            self._done.add((meta["uid"], action))
        except KubeError:
            asyncio.get_running_loop().call_later(0.1, self._changed.set)

    async def _watch(self):
        client, path = self._kubectl.client, PODS.path(self._kubectl.namespace)
        while True:
            with contextlib.suppress(KubeError):
                listed = await client.read(path, dict)
                before, self.pods = self.pods, {p["metadata"]["uid"]: p for p in listed["items"]}
                self.seen.update(job_of(p) for uid, p in self.pods.items() if uid not in before)
                self._note()
                query = {"watch": "true", "resourceVersion": listed["metadata"]["resourceVersion"]}
                async with aclosing(client.lines(path, query)) as lines:
                    async for line in lines:
                        self._take(json.loads(nesting.truncate(line)))
            await asyncio.sleep(0.1)

    def _take(self, event):
        pod = event["object"]
        if event["type"] == "DELETED":
            del self.pods[pod["metadata"]["uid"]]
        elif event["type"] != "ERROR":
            self.seen[job_of(pod)] += event["type"] == "ADDED"
            self.pods[pod["metadata"]["uid"]] = pod
        self._note()

    def _note(self):
        self.history.append(Counter(job_of(pod) for pod in self.pods.values() if is_live(pod)))
        self._changed.set()
