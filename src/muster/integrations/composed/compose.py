"""Composing jobs from pods, their parents and their Workloads."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from muster import keys
from muster.api.k8s.conditions import true_condition
from muster.api.k8s.meta import Object, seconds
from muster.api.k8s.pod import Membership, Pod
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import Workload
from muster.integrations.composed.composition import Composition
from muster.integrations.composed.headcount import is_staying
from muster.integrations.composed.job import ComposedJob, Parts
from muster.integrations.composed.key import JobKey, key_of_workload


class Composed(NamedTuple):
    jobs: list[ComposedJob]
    pods: list[Pod]  # all that were given, each with the `job_uid` of its job


def compose_all(
    compositions: Sequence[Composition],
    pods: Iterable[Pod],
    workloads: Iterable[Workload],
    parents: Iterable[Object] = (),
) -> Composed:
    result, by_key = Composed([], []), defaultdict[JobKey, list[Pod]](list)
    records, adopted = defaultdict[JobKey | None, list[Workload]](list), set[str | None]()
    for workload in workloads:
        records[key_of_workload(workload)].append(workload)
        adopted.add(workload.metadata.labels.get(keys.ADOPTED))
    for pod in pods:
        pod = with_membership(compositions, pod)
        pod = as_its_own_job(pod) if pod.metadata.uid in adopted else pod
        (by_key[key] if (key := key_of_member(pod)) else result.pods).append(pod)
    named = {(type(each), each.metadata.namespace, each.metadata.name): each for each in parents}
    by_kind = {each.kind.COMPOSITION: each for each in compositions}
    for key in dict.fromkeys((*by_key, *filter(None, records))):
        if composition := by_kind.get(key.kind):
            kind = composition.parent
            parent = named.get((kind, key.namespace, key.parent)) if kind else None
            job, own = compose(composition, key, by_key[key], parent, records[key])
            result.jobs.extend(filter(None, (job,)))
            result.pods.extend(own)
    return result


def is_composed(pod: Pod) -> bool:
    """Whether the webhook has gated it as a job, or as a part of one, in its own right."""
    gates = (gate.name for gate in pod.spec.scheduling_gates)
    return pod.metadata.labels.get(kueue.MANAGED) == "true" or kueue.ADMISSION_GATE in gates


def with_membership(compositions: Sequence[Composition], pod: Pod) -> Pod:
    """The pod with its key and role. Only `compose` can say which job of that key it is in."""
    for each in compositions if is_composed(pod) else ():
        if key := each.key_of(pod):
            placed_as = None if pod.spec.is_gated else pod.metadata.labels.get(kueue.POD_SET)
            role = placed_as or each.role_of(pod)
            uid = _placed_in(pod) or key.new_uid(pod.metadata.uid)
            return replace(pod, membership=Membership(uid, role, key))
    return replace(pod, membership=None) if pod.membership else pod


def as_its_own_job(pod: Pod) -> Pod:
    """How an adopted pod is shown. To the controller it is no job, and so is never stopped."""
    meta = pod.metadata
    key = JobKey(Pod.KIND, meta.namespace, meta.name, uid=meta.uid)
    return pod if pod.membership else replace(pod, membership=Membership(meta.uid, kueue.MAIN, key))


def key_of_member(pod: Pod) -> JobKey | None:
    key = pod.membership.key if pod.membership else None
    return key if isinstance(key, JobKey) else None


def joined(pod: Pod, uid: str) -> Pod:
    """A pod that was let through stays with the job that it was let through for."""
    if pod.membership is None or pod.membership.job == uid or _placed_in(pod):
        return pod
    return replace(pod, membership=pod.membership._replace(job=uid))


def compose(
    composition: Composition,
    key: JobKey,
    pods: Collection[Pod],
    parent: Object | None,
    workloads: Collection[Workload],
) -> tuple[ComposedJob | None, list[Pod]]:
    """The job that has this key now, and the pods again, each with the UID of its job."""
    ordered = sorted(pods, key=_age)
    if not (uid := key.uid or _present_uid(key, ordered, parent, workloads)):
        return None, ordered
    ordered = [joined(pod, uid) for pod in ordered]
    own = tuple(pod for pod in ordered if pod.job_uid == uid)
    records = (each for each in workloads if each.job_uid == uid)
    workload = min(records, key=lambda w: (not w.status.admission, _age(w)), default=None)
    return composition.compose(Parts(key, uid, own, parent, workload)), ordered


def _present_uid(
    key: JobKey, pods: Sequence[Pod], parent: Object | None, workloads: Collection[Workload]
) -> str:
    """New pods join the job that has their key, unless it is over. Then they begin another."""
    new = [pod for pod in pods if not _placed_in(pod) and is_staying(pod)]
    placed = [(uid, pod) for pod in pods if (uid := _placed_in(pod)) and key.owns(uid)]
    at_work = [uid for uid, pod in placed if is_staying(pod)]
    present = {each.metadata.uid for each in (*pods, parent) if each}
    latest_first = sorted(workloads, key=_age, reverse=True)
    for workload in latest_first:
        owners = {owner.uid for owner in workload.metadata.owner_references}
        is_orphan = owners and owners.isdisjoint(present) and workload.job_uid not in at_work
        if not (is_orphan or true_condition(workload.status.conditions, "Finished")):
            return workload.job_uid
    over = [each.job_uid for each in latest_first]
    if unrecorded := [uid for uid in at_work if uid not in over]:
        return unrecorded[-1]
    if new:
        # Until its Workload exists, a pod of the same second must not take the first one's place.
        founders = (pod for pod in new if pod.job_uid == key.new_uid(pod.metadata.uid))
        uid = key.new_uid(next(founders, new[0]).metadata.uid)
        return key.new_uid(uid) if uid in over else uid
    return next(iter(over or [uid for uid, _ in reversed(placed)]), "")


def _placed_in(pod: Pod) -> str:
    return "" if pod.spec.is_gated else pod.metadata.labels.get(keys.JOB_UID, "")


def _age(stored: Object) -> tuple[float, str]:
    return seconds(stored.metadata.creation_timestamp), stored.metadata.name
