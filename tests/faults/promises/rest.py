"""What must hold once every deadline has passed, whether or not every fault has healed."""

from collections import Counter

from tests.faults.promises.picture import (
    Broken,
    Promise,
    amounts,
    holds,
    is_charged,
    is_deleting,
    is_live,
    job_uid,
    outcome,
    paid_for,
    requests,
    sizes,
)
from tests.faults.promises.reasons import Scene, Waiter
from tests.support.kubectl import dig

IGNORED = "kueue.x-k8s.io/podset-preferred-topology"  # the one such key that stories use


def at_rest(picture):
    """Raises `Broken`."""
    scene = Scene(picture)
    for job in picture.jobs.values():
        _check_job(scene, job)
    for entry in picture.all("Workload"):
        _check_entry(picture, entry)
    for queue in picture.all("ClusterQueue"):
        _check_queue(scene, queue)
    for pod in scene.pods:
        if (uid := job_uid(pod)) and not any(map(is_charged, picture.entries(uid))):
            raise Broken(Promise.NEVER_OVERSPENDS, pod, "lives on, and is not charged")
        if uid and is_deleting(pod):
            raise Broken(Promise.NEVER_STUCK, pod, "is terminating for ever")
    for pod in picture.all("Pod"):
        if pod["metadata"].get("finalizers") and not is_live(pod):
            raise Broken(Promise.NEVER_LEAKS, pod, "keeps its finalizer, though it has ended")
    for command in picture.all("Command"):
        raise Broken(Promise.NEVER_STUCK, command, "is never carried out")


def _check_entry(picture, entry):
    uid = job_uid(entry)
    if pods := picture.live_pods(uid):
        if idle := paid_for(entry) - requests(*pods):
            raise Broken(Promise.NEVER_LEAKS, entry, f"is charged {dict(idle)} that no pod uses")
        return
    if is_charged(entry):
        raise Broken(Promise.NEVER_LEAKS, entry, "stays charged, with no pods")
    if uid not in picture.jobs or is_deleting(entry):
        raise Broken(Promise.NEVER_LEAKS, entry, "outlives its job, or its own deletion")
    if outcome(picture.jobs[uid]) and entry["metadata"].get("finalizers"):
        raise Broken(Promise.NEVER_LEAKS, entry, "keeps its finalizer, though its job has ended")


def _check_job(scene, job):
    uid = job["metadata"]["uid"]
    entries, pods = scene.picture.entries(uid), scene.picture.live_pods(uid)
    if is_deleting(job):
        raise Broken(Promise.NEVER_STUCK, job, "is being deleted for ever")
    for entry in entries:
        _check_warning(job, entry)
    if outcome(job) or dig(job, "status.state.phase") == "Aborted":
        if pods and dig(job, "spec.runPolicy.cleanPodPolicy") != "None":
            raise Broken(Promise.NEVER_LEAKS, job, "has ended, and its pods run on")
        return
    if len(entries) != 1:
        raise Broken(Promise.NEVER_STUCK, job, f"has {len(entries)} Workloads")
    (entry,) = entries
    if is_charged(entry):
        _check_running(scene.picture, job, entry, pods)
    elif not (wait := dig(entry, "status.muster.wait")):
        raise Broken(Promise.NEVER_STUCK, job, "waits, and gives no reason")
    elif not Waiter(scene, job, entry).is_true(wait):
        text = f"waits for {wait}, which is not so: {entry['status']['muster']['reason']}"
        raise Broken(Promise.NEVER_STUCK, job, text)


def _check_running(picture, job, entry, pods):
    if holds(entry, "Evicted") or entry["spec"].get("active") is False:
        raise Broken(Promise.NEVER_STUCK, job, "is to stop, and never does")
    nodes = (picture.get("Node", pod["spec"].get("nodeName")) for pod in pods)
    at_work = [
        pod
        for pod, node in zip(pods, nodes, strict=True)
        if holds(pod, "Ready") and holds(node, "Ready")
    ]
    least = sum(least for least, _ in sizes(entry).values())
    if len(at_work) < max(least, len(pods)):
        text = f"needs {least} pods and has {len(pods)}, of which {len(at_work)} are at work"
        raise Broken(Promise.ALL_OR_NOTHING, job, text)


def _check_queue(scene, queue):
    name, shown = queue["metadata"]["name"], Counter()
    for flavor in dig(queue, "status.flavorsReservation") or ():
        totals = amounts({each["name"]: each["total"] for each in flavor["resources"]})
        shown.update({(name, flavor["name"], resource): n for resource, n in totals.items()})
    charged = Counter({slot: n for slot, n in scene.usage.items() if slot[0] == name})
    if +shown != charged:
        raise Broken(Promise.NEVER_LEAKS, queue, f"shows {dict(+shown)}, not {dict(charged)}")
    if is_deleting(queue) and not charged:
        raise Broken(Promise.NEVER_LEAKS, queue, "keeps its finalizer, with nothing in it")


def _check_warning(job, entry):
    noted = dig(entry, "metadata.annotations.muster/ignored-fields") or ""
    if IGNORED in (job["metadata"].get("annotations") or ()) and IGNORED not in noted:
        raise Broken(Promise.NOTHING_IGNORED, job, f"has {IGNORED}, and no warning")
