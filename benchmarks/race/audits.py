"""Whether a system did its work. Each audit returns what is wrong, in words.

The audits add up what Jobs, Workloads and pods request, and trust no count that the system wrote.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from benchmarks.race.manifests import QUEUE_LABEL
from muster.kube.resource import Json


class Quota(NamedTuple):
    """Of a ClusterQueue, in thousandths of a CPU."""

    nominal: int
    borrowing_limit: int | None
    cohort: str


class WorkloadVersion(NamedTuple):
    """One version of a Workload."""

    uid: str
    queue: str  # that has admitted it, if one has
    cpu: int
    finished: bool


def millis(quantity: str | int) -> int:
    text = str(quantity)
    return int(text[:-1]) if text.endswith("m") else round(float(text) * 1000)


def cpu_of(pod_spec: Json) -> int:
    return sum(millis(each["resources"]["requests"]["cpu"]) for each in pod_spec["containers"])


def quota_of(cluster_queue: Json) -> Quota:
    spec = cluster_queue["spec"]
    cpu = spec["resourceGroups"][0]["flavors"][0]["resources"][0]
    limit = millis(cpu["borrowingLimit"]) if "borrowingLimit" in cpu else None
    return Quota(millis(cpu["nominalQuota"]), limit, spec.get("cohortName", ""))


def jobs(stored: Sequence[Json], workloads: Iterable[Json], cpus: Mapping[str, int]) -> list[str]:
    """Each queue must be exactly full, and each Job must agree with its one Workload."""
    queues_by_job: dict[str, list[str]] = {}
    for workload in workloads:
        queue = workload.get("status", {}).get("admission", {}).get("clusterQueue", "")
        for owner in workload["metadata"].get("ownerReferences", ()):
            queues_by_job.setdefault(owner["uid"], []).append(queue)
    faults, used = [], Counter[str]()
    for job in stored:
        meta, spec = job["metadata"], job["spec"]
        queue = "" if spec["suspend"] else meta["labels"][QUEUE_LABEL]
        used[queue] += cpu_of(spec["template"]["spec"]) * spec.get("parallelism", 1)
        if len(own := queues_by_job.get(meta["uid"], [])) != 1:
            faults.append(f"Job {meta['name']} has {len(own)} Workloads")
        elif own != [queue]:
            state = f"runs in {queue}" if queue else "is suspended"
            faults.append(f"Job {meta['name']} {state}, and was admitted by {own[0] or 'no queue'}")
    for queue, quota in cpus.items():
        if used[queue] != quota * 1000:
            how = "over" if used[queue] > quota * 1000 else "short of"
            faults.append(f"{queue} runs {used[queue] / 1000:g} CPUs, {how} its quota of {quota}")
    return faults


def pods(stored: Sequence[Json], nodes: Iterable[Json], expected: int) -> list[str]:
    room = {n["metadata"]["name"]: millis(n["status"]["allocatable"]["cpu"]) for n in nodes}
    faults = [] if len(stored) == expected else [f"there are {len(stored)} pods, not {expected}"]
    used = Counter[str]()
    for pod in stored:
        if (node := pod["spec"].get("nodeName")) in room:
            used[node] += cpu_of(pod["spec"])
        else:
            faults.append(f"pod {pod['metadata']['name']} is on no node")
    return faults + [f"{node} is over its capacity" for node in used if used[node] > room[node]]


def history(
    versions: Iterable[WorkloadVersion], quotas: Mapping[str, Quota], expected: int
) -> list[str]:
    """All must run and finish, and no queue or cohort may be over its limit at any moment."""
    limits = _limits(quotas)
    latest: dict[str, WorkloadVersion] = {}
    ran, used, faults = set[str](), Counter[str](), dict[str, None]()
    for new in versions:
        for each, sign in ((latest.get(new.uid), -1), (new, +1)):
            if each and each.queue and not each.finished:
                ran.add(each.uid)
                cohort = quotas[each.queue].cohort
                for scope in (f"ClusterQueue {each.queue}", f"cohort {cohort}"):
                    used[scope] += sign * each.cpu
                    if scope in limits and used[scope] > limits[scope]:
                        faults[f"{scope} went over its quota"] = None
        latest[new.uid] = new
    done = sum(each.finished and uid in ran for uid, each in latest.items())
    if done != expected:
        faults[f"{done} Workloads ran and finished, not {expected}"] = None
    return list(faults)


def _limits(quotas: Mapping[str, Quota]) -> Counter[str]:
    limits = Counter[str]()
    for name, quota in quotas.items():
        if quota.cohort:
            limits[f"cohort {quota.cohort}"] += quota.nominal
        if (extra := quota.borrowing_limit if quota.cohort else 0) is not None:
            limits[f"ClusterQueue {name}"] = quota.nominal + extra
    return limits
