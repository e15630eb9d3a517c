"""Kubernetes' Job controller, with the finalizer by which it counts each pod's end once."""

import itertools
from collections import Counter, defaultdict

from tests.faults.invariants.snapshot import TRACKING, has_ended, holds, is_deleting
from tests.faults.model.controllers import Controller
from tests.faults.model.store import Refusal, key_of, stamp
from tests.support.kubectl import dig


class JobController(Controller):
    """An Indexed Job is run as any other, since no index differs from the next here."""

    def __init__(self, store, chance):
        super().__init__(store, chance)
        self._counted = defaultdict(Counter)  # by job, then by Succeeded or Failed
        self._job_of = {}  # by the pod's UID: the key of the Job that made it
        self._serial = itertools.count()
        store.gates.append(self._keep_the_template)

    def notice(self, kind, stored, event):
        if kind == "Job":
            self.soon(key_of(stored))
        elif kind == "Pod" and (key := self._job_of.get(stored["metadata"]["uid"])):
            self.soon(key)

    def sync(self, key):
        job = self._store.objects["Job"].get(key)
        is_over = job is None or holds(job, "Complete") or holds(job, "Failed") or is_deleting(job)
        for pod in self._pods(key):
            if is_over or not _owns(job, pod):
                self._untrack(pod)
            else:
                self._count(job, pod)
        if not is_over:
            self._run_job(job)

    def _pods(self, key):
        return [p for p in self._store.all("Pod") if self._job_of.get(p["metadata"]["uid"]) == key]

    def _count(self, job, pod):
        is_given_up = is_deleting(pod) and not _awaits_terminating_pods(job)
        if _is_tracked(pod) and (has_ended(pod) or is_given_up):
            end = "Succeeded" if pod["status"]["phase"] == "Succeeded" else "Failed"
            ignores = dig(job, "spec.podFailurePolicy.rules.0.action") == "Ignore"
            if not (end == "Failed" and ignores and holds(pod, "DisruptionTarget")):
                self._counted[job["metadata"]["uid"]][end] += 1
            self._untrack(pod)

    def _untrack(self, pod):
        if _is_tracked(pod):
            self._store.patch("Pod", key_of(pod), {"metadata": {"finalizers": None}})

    def _run_job(self, job):
        spec, ends = job["spec"], self._counted[job["metadata"]["uid"]]
        failed = ends["Failed"] > spec["backoffLimit"]
        to_go = 0 if failed else max(spec["completions"] - ends["Succeeded"], 0)
        active = self._scale_pods(job, 0 if spec["suspend"] else min(spec["parallelism"], to_go))
        status = job.get("status", {})
        conditions = {each["type"]: each for each in status.get("conditions", ())}
        if failed:
            conditions["FailureTarget"] = {"type": "FailureTarget", "status": "True"}
        if not to_go and not self._unended_pods(job):
            end = "Failed" if failed else "Complete"
            conditions[end] = {"type": end, "status": "True"}
        elif to_go and (spec["suspend"] or "Suspended" in conditions):
            conditions["Suspended"] = {"type": "Suspended", "status": str(spec["suspend"])}
        resumed = not spec["suspend"] and (holds(job, "Suspended") or "startTime" not in status)
        status = {
            "conditions": list(conditions.values()),
            "active": len(active),
            "ready": sum(holds(pod, "Ready") for pod in active),
            "succeeded": ends["Succeeded"],
            "failed": ends["Failed"],
        } | ({"startTime": stamp()} if resumed and to_go else {})
        self._store.patch("Job", key_of(job), {"status": status}, "status")

    def _unended_pods(self, job):
        return [pod for pod in self._pods(key_of(job)) if _owns(job, pod) and not has_ended(pod)]

    def _scale_pods(self, job, wanted):
        """Pods come in batches that double, so a gang is seen while only a part of it exists."""
        pods = self._unended_pods(job)
        active = [pod for pod in pods if not is_deleting(pod)]
        active.sort(key=lambda pod: ("nodeName" not in pod["spec"], not holds(pod, "Ready")))
        while len(active) > wanted:
            self._untrack(pod := active.pop())
            self._store.delete("Pod", key_of(pod))
        missing = wanted - len(pods if _awaits_terminating_pods(job) else active)
        try:
            for _ in range(min(missing, len(active) + 1)):
                active.append(self._create_pod(job))
                self.soon(key_of(job))
        except Refusal:
            self.soon(key_of(job), 4)
        return active

    def _create_pod(self, job):
        meta, template = job["metadata"], job["spec"]["template"]
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": meta["name"], "uid": meta["uid"]}
        own = {
            "name": f"{meta['name']}-{next(self._serial)}",
            "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
            "finalizers": [TRACKING],
        }
        body = template | {"metadata": template.get("metadata", {}) | own}
        pod = self._store.create("Pod", meta["namespace"], body)
        self._job_of[pod["metadata"]["uid"]] = key_of(job)
        return pod

    def _keep_the_template(self, kind, old, new):
        changed = kind == "Job" and old and old["spec"]["template"] != new["spec"]["template"]
        if changed and (not old["spec"]["suspend"] or dig(old, "status.startTime")):
            raise Refusal(422, "spec.template: Invalid value: field is immutable")


def _owns(job, pod):
    return dig(pod, "metadata.ownerReferences.0.uid") == job["metadata"]["uid"]


def _is_tracked(pod):
    return TRACKING in (pod["metadata"].get("finalizers") or ())


def _awaits_terminating_pods(job):
    """Otherwise a pod counts as failed, and is replaced, as soon as it is deleted."""
    return job["spec"].get("podReplacementPolicy") == "Failed" or "podFailurePolicy" in job["spec"]
