"""The stores of jobs that are made of pods, kept in step with the pods, parents and Workloads.

A change only marks its job. That is composed again a moment later, or just before it is reconciled,
so a burst of changes to a large group costs one pass over its pods.
"""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from muster import keys
from muster.api.k8s.meta import Object, reader
from muster.api.k8s.pod import Membership, Pod
from muster.api.kueue.workload import Workload
from muster.api.podspec.pod_info import role_of
from muster.integrations.composed.compose import (
    as_its_own_job,
    compose,
    joined,
    key_of_member,
    with_membership,
)
from muster.integrations.composed.composition import Composition
from muster.integrations.composed.key import JobKey, key_of_workload
from muster.integrations.interface import GenericJob
from muster.kube.informer import Index, Informer, key_of
from muster.kube.resource import Key, resource_of

log = logging.getLogger(__name__)

DELAY_PER_POD = 0.001  # seconds
LONGEST_DELAY = 1.0


class Composer:
    def __init__(
        self,
        compositions: Sequence[Composition],
        informers: Mapping[type[Object], Informer[Any]],
        workloads_by_job: Index[Workload],
        *,
        shows_adopted: bool = False,
    ) -> None:
        """The informers must be empty still."""
        self._compositions = compositions
        self._shows_adopted = shows_adopted
        self._by_kind = {each.kind.COMPOSITION: each for each in compositions}
        self.stores: dict[str, Informer[GenericJob]] = {
            name: Informer(resource_of(each.kind), reader(each.kind))
            for name, each in self._by_kind.items()
        }
        self._informers = informers
        self._pods: Informer[Pod] = informers[Pod]
        self._workloads_by_job = workloads_by_job
        self._pods_by_key = self._pods.index(_group_of)
        self._workloads_by_key = informers[Workload].index(_group_of_workload)
        self._by_parent: dict[tuple[str, Key], set[JobKey]] = {}
        self._marked: dict[JobKey, set[str]] = {}  # with the UIDs by which it may be reconciled
        self._marked_jobs: dict[str, JobKey] = {}
        self._is_loaded = False
        self._pods.amend = self._amend
        self._pods.listen(self._pod_changed)
        informers[Workload].listen(self._workload_changed)
        for name, each in self._by_kind.items():
            if each.parent:
                informers[each.parent].listen(partial(self._parent_changed, name))

    def flush(self) -> None:
        """Call this once the informers have synced. Until then, nothing is composed."""
        for pod in list(self._pods.values()):
            if keys.JOB_UID in pod.metadata.labels and (amended := self._amend(pod)) != pod:
                self._pods.put(key_of(pod), amended)
        for key in list(self._marked):
            self._compose(key)
        self._is_loaded = True

    def flush_job(self, uid: str) -> None:
        if key := self._marked_jobs.pop(uid, None):
            self._compose(key)

    def _amend(self, pod: Pod) -> Pod:
        pod = with_membership(self._compositions, pod)
        if self._shows_adopted and any(map(_is_adoption, self._workloads_by_job[pod.metadata.uid])):
            return as_its_own_job(pod)
        if (key := key_of_member(pod)) and (job := self._job(key)):
            pod = joined(pod, job.metadata.uid)
        # A tenant can write any label, and must not add a pod to another namespace's job by it.
        named = self._workloads_by_job.first(pod.metadata.labels.get(keys.JOB_UID))
        is_abroad = named and named.metadata.namespace != pod.metadata.namespace
        if named and is_abroad and pod.job_uid == named.job_uid:
            return replace(pod, membership=Membership(pod.metadata.uid, role_of(pod)))
        return pod

    def _job(self, key: JobKey) -> GenericJob | None:
        job = self.stores[key.kind].get(key.namespace, key.name)
        return job if job and key.owns(job.metadata.uid) else None

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for pod in filter(None, (old, new)):
            if key := key_of_member(pod):
                self._mark(key, pod.job_uid)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        for workload in filter(None, (old, new)):
            if (key := key_of_workload(workload)) and key.kind in self._by_kind:
                self._mark(key, workload.job_uid)
                is_shown = self._shows_adopted and _is_adoption(workload)
                if is_shown and (pod := self._pods.get(key.namespace, key.name)):
                    self._pods.put(key_of(pod), self._amend(pod))

    def _parent_changed(self, kind: str, old: Object | None, new: Object | None) -> None:
        if (parent := new or old) and not (old and new and _reads_alike(old, new)):
            for key in self._by_parent.get((kind, key_of(parent)), ()):
                self._mark(key, None)

    def _mark(self, key: JobKey, uid: str | None) -> None:
        if key not in self._marked and self._is_loaded:
            delay = min(len(self._pods_by_key[key]) * DELAY_PER_POD, LONGEST_DELAY)
            asyncio.get_running_loop().call_later(delay, self._compose, key)
        job = self._job(key)
        uids = self._marked.setdefault(key, set())
        uids.update(filter(None, (uid, job.metadata.uid if job else None)))
        self._marked_jobs.update(dict.fromkeys(uids, key))

    def _compose(self, key: JobKey) -> None:
        if key not in self._marked:
            return
        composition, pods = self._by_kind[key.kind], self._pods_of(key)
        workloads = self._workloads_by_job[key.uid] if key.uid else self._workloads_by_key[key]
        parent = None
        if composition.parent:
            parent = self._informers[composition.parent].get(key.namespace, key.parent)
            self._follow_parent(key, is_needed=bool(pods or workloads))
        job, members = self._job(key), list[Pod]()
        try:
            job, members = compose(composition, key, pods, parent, workloads)
        except Exception:  # the job stays as it was, and holds up no other
            log.exception("cannot compose %s", key)
        for pod in members:
            if self._pods.get(*key_of(pod)) is not pod:
                self._pods.put(key_of(pod), pod)
        for uid in self._marked.pop(key):
            self._marked_jobs.pop(uid, None)
        if job or self._job(key):
            self.stores[key.kind].put(Key(key.namespace, key.name), job)

    def _pods_of(self, key: JobKey) -> list[Pod]:
        if not key.is_lone_pod:
            return list(self._pods_by_key[key])
        pod = self._pods.get(key.namespace, key.name)
        return [pod] if pod and key_of_member(pod) == key else []

    def _follow_parent(self, key: JobKey, *, is_needed: bool) -> None:
        parent = key.kind, Key(key.namespace, key.parent)
        children = self._by_parent.setdefault(parent, set())
        (children.add if is_needed else children.discard)(key)
        if not children:
            del self._by_parent[parent]


def _is_adoption(workload: Workload) -> bool:
    return keys.ADOPTED in workload.metadata.labels


def _reads_alike(old: Object, new: Object) -> bool:
    """Each change of a Deployment's status must not compose all its pods again."""
    version = new.metadata.resource_version
    return replace(old, metadata=replace(old.metadata, resource_version=version)) == new


def _group_of(pod: Pod) -> JobKey | None:
    """A pod that is a job by itself is found by its name, and needs no index."""
    key = key_of_member(pod)
    return key if key and not key.is_lone_pod else None


def _group_of_workload(workload: Workload) -> JobKey | None:
    key = key_of_workload(workload)
    return key if key and not key.uid else None
