"""Kueue's pods, pod groups and serving kinds through a take-over, and then an uninstall."""

import pytest

from muster.kube.errors import Unreachable
from muster.kube.resource import Resource
from muster.migration import adopt, takeover
from tests.migration import cluster
from tests.migration.cluster import POOL
from tests.support import accounts, incumbents, kuberay, manifests
from tests.support.incumbents import owned, with_finalizer
from tests.support.kubectl import condition, dig
from tests.support.manifests import KUEUE, QUEUE, manifest
from tests.support.waiting import until

MANAGED, GROUP = f"{KUEUE}/managed", f"{KUEUE}/pod-group-name"
GATES = [{"name": f"{KUEUE}/admission"}, {"name": f"{KUEUE}/topology"}]
LWS = "leaderworkerset.sigs.k8s.io"
RUNNING = {"single": 1, "group": 2, "web": 1, "db": 2, "llm": 2, "ray": 2}


def marks(job, role="main", group="", count=0, runs=True):
    """The labels and annotations that Kueue gives a pod."""
    labels = {"job-name": job, QUEUE: "team", MANAGED: "true"}
    labels |= ({GROUP: group} if group else {}) | ({f"{KUEUE}/podset": role} if runs else {})
    counted = {f"{KUEUE}/pod-group-total-count": str(count)} if group else {}
    return {"labels": labels, "annotations": {f"{KUEUE}/role-hash": role} | counted}


def pod(name, metadata):
    runs = f"{KUEUE}/podset" in metadata["labels"]
    body = manifest("v1", "Pod", name, **manifests.template(**POOL if runs else {}))
    body["spec"] |= {} if runs else {"schedulingGates": GATES}
    return body | {"metadata": metadata | {"name": name, "finalizers": [MANAGED]}}


async def enter(kubectl, name, owners, admitted=True, **counts):
    """Only a single pod is the controller of its Workload."""
    sets = [{"name": n, "count": c, "template": manifests.template()} for n, c in counts.items()]
    body = with_finalizer(manifests.workload(name, podSets=sets, priority=0))
    references = [owned(body, each)["metadata"]["ownerReferences"][0] for each in owners]
    is_single = name.startswith("pod-")
    body["metadata"]["ownerReferences"] = [r | {"controller": is_single} for r in references]
    if is_single or owners[0]["kind"] != "Pod":
        body["metadata"]["labels"] = {f"{KUEUE}/job-uid": owners[0]["metadata"]["uid"]}
    await kubectl.create(body)
    if admitted:
        await kubectl.patch("Workload", name, "status", status=incumbents.admitted(**counts))


async def serve(kubectl, kubelets, kind, name, replicas):
    """Returns the parent, and its pods once they run."""
    own = {"job-name": name}
    template = manifests.template(restartPolicy="Always")
    suspended = {f"{KUEUE}/pod-suspending-parent": kind.lower()}
    template["metadata"] = {"labels": own, "annotations": suspended}
    spec = {"replicas": replicas, "selector": {"matchLabels": own}, "template": template}
    body = manifest("apps/v1", kind, name, labels={QUEUE: "team"}, spec=spec)
    parent = await incumbents.create(kubectl.client, body)
    return parent, await kubelets.running(name, replicas)


async def kueues_pods(kubectl, kubelets):
    """All 10 CPUs of the queue are in use. A pod waits, and behind it a group of two."""
    client = kubectl.client
    lws = incumbents.definition(
        "leaderworkersets", "leaderworkerset.x-k8s.io", "LeaderWorkerSet", "v1"
    )
    lws["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved"}
    await incumbents.create(client, lws)
    await kubectl.create(
        manifests.flavor(nodeLabels=POOL["nodeSelector"]),
        manifests.cluster_queue(cpu=10, version="v1beta1", queueingStrategy="StrictFIFO"),
        manifests.local_queue(),
    )
    await enter(
        kubectl, "pod-single", [await kubectl.create(pod("single", marks("single")))], main=1
    )
    members = [await kubectl.create(pod(n, marks("group", "1a2b", "group", 2))) for n in "ab"]
    await enter(kubectl, "group", members, **{"1a2b": 2})

    _, (replica,) = await serve(kubectl, kubelets, "Deployment", "web", 1)
    await kubectl.patch("Pod", replica["metadata"]["name"], metadata=marks("web"))
    await enter(kubectl, "pod-web", [replica | {"apiVersion": "v1", "kind": "Pod"}], main=1)
    parent, replicas = await serve(kubectl, kubelets, "StatefulSet", "db", 2)
    for each in replicas:
        metadata = marks("db", group="statefulset-db", count=2)
        await kubectl.patch("Pod", each["metadata"]["name"], metadata=metadata)
    await enter(kubectl, "statefulset-db", [parent], main=2)

    spec = {"leaderWorkerTemplate": {"size": 2, "workerTemplate": manifests.template()}}
    version = "leaderworkerset.x-k8s.io/v1"
    body = manifest(version, "LeaderWorkerSet", "llm", labels={QUEUE: "team"}, spec=spec)
    parent = await incumbents.create(client, body)
    for index, name in enumerate(("llm-0", "llm-0-1")):
        metadata = marks("llm", group="leaderworkerset-llm-0", count=2)
        place = {"name": "llm", "group-index": "0", "worker-index": str(index)}
        metadata["labels"] |= {f"{LWS}/{key}": value for key, value in place.items()}
        metadata["annotations"][f"{KUEUE}/pod-suspending-parent"] = "leaderworkerset"
        await kubectl.create(pod(name, metadata))
    await enter(kubectl, "leaderworkerset-llm-0", [parent], main=2)

    for kind in ("RayJob", "RayCluster"):
        await incumbents.create(client, kuberay.definition("ray.io", kind))
    job = await incumbents.create(client, kuberay.ray_job("ray", submissionMode="HTTPMode"))
    part = await incumbents.create(client, owned(kuberay.ray_cluster("ray"), job))
    for role in ("head", "small"):
        await kubectl.create(incumbents.pod(role, part, labels={f"{KUEUE}/podset": role}))
    await cluster.enter(kubectl, job, head=1, small=1)

    first = await kubectl.create(pod("next", marks("next", runs=False)))
    await enter(kubectl, "pod-next", [first], admitted=False, main=1)
    waiting = marks("last", "3c4d", "last", 2, runs=False)
    members = [await kubectl.create(pod(name, waiting)) for name in "cd"]
    await enter(kubectl, "last", members, admitted=False, **{"3c4d": 2})


async def test_kueues_pods_are_taken_over_and_let_go(
    plane, kubectl, kubelets, controller, muster, monkeypatch
):
    await cluster.define(kubectl)
    await kueues_pods(kubectl, kubelets)
    for job, count in RUNNING.items():
        await kubelets.running(job, count)
    names = sorted(each["metadata"]["name"] for each in await kubectl.list("Workload"))
    _, said = await muster("check")
    assert [word for word in ("would not run it", "muster queues no") if word in said] == []

    carry_out = adopt._carry_out

    async def all_but_the_last(client, writes):
        await carry_out(client, list(writes)[:-1])

    async def cut_short(*arguments):
        await take_over(*arguments)
        raise Unreachable

    take_over = adopt.adopt
    monkeypatch.setattr(adopt, "_carry_out", all_but_the_last)
    monkeypatch.setattr(adopt, "adopt", cut_short)
    planned = await takeover.plan(kubectl.client, [], take_over=True)
    with pytest.raises(Unreachable):
        await takeover.carry_out(kubectl.client, planned, print)
    code, said = await muster("install", "--crds-only", "--take-over")
    assert code == 0, said
    await accounts.grant(plane)
    await controller.start()

    await kubectl.until("Workload", "last", lambda w: dig(w, "status.muster.wait"))
    await kubectl.usage("team", {"any/cpu": "10"})
    workloads = await kubectl.list("Workload")
    assert sorted(each["metadata"]["name"] for each in workloads) == names
    assert not any(condition(each, "Evicted") for each in workloads)

    (part,) = await kubectl.client.list(Resource(kuberay.API, "rayclusters"), dict)
    assert not part["spec"].get("suspend")

    # A replacement takes the room that its group kept, though others wait for it.
    roles = dig(await kubectl.get("Workload", "group"), "spec.podSets")
    await kubelets.exit(kubelets.live("group")[0], 1)
    replacement = pod("a2", marks("group", "1a2b", "group", 2, runs=False))
    await kubectl.create(replacement)
    await until(lambda: [p["metadata"]["name"] for p in kubelets.live("group")] == ["a2", "b"])
    await kubelets.running("group", 2)
    assert dig(await kubectl.get("Workload", "group"), "spec.podSets") == roles
    await kubectl.delete("Pod", "db-1")
    await until(lambda: kubelets.seen["db"] == 3)
    await kubelets.running("db", 2)
    assert kubelets.seen == RUNNING | {"group": 3, "db": 3, "next": 1, "last": 2}

    await kubelets.finish("single")
    await kubectl.until("Workload", "pod-single", lambda w: condition(w, "Finished"))
    await kubectl.patch("Workload", "last", spec={"active": False})
    await kubelets.running("next")

    await controller.stop()
    code, said = await muster("uninstall")
    assert (code, "let 2 waiting pods through" in said) == (0, True), said
    await kubelets.running("last", 2)
    pods = await kubectl.list("Pod")
    assert not any(dig(p, "metadata.finalizers") or dig(p, "spec.schedulingGates") for p in pods)
