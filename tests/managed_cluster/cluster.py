"""What a provider and a site's admins put in a cluster before the first job comes.

Each of the two zones has these nodes, all of them spot and tainted so:

    gpu-0, gpu-1      where the jobs belong
    spare             the same, with a PreferNoSchedule taint
    cpu               for a pod that asks for no GPU, and so does not tolerate the GPUs' taint
    other-team        idle, but outside the namespace's node selector
    reserved          idle, but with a taint that nothing tolerates

Fillers hold every GPU of the first three. The DaemonSet and the sidecar each leave a node room for
fewer of the jobs' pods than it would have without them.
"""

import asyncio
import contextlib
import time

from muster.api.k8s.meta import moment
from tests.controller.test_placement import ZONE, claim, make_available, volume
from tests.support import admission, manifests
from tests.support.kubectl import Kubectl, dig
from tests.support.kubelets import FakeKubelets
from tests.support.manifests import GPU, manifest

ZONES = ("a", "b")
GPU_TAINT = {"key": GPU, "value": "present", "effect": "NoSchedule"}
SPOT_TAINT = {"key": "cloud.google.com/gke-spot", "value": "true", "effect": "NoSchedule"}
SPOT = {"cloud.google.com/gke-spot": "true"}
NODE_CPU, NODE_GPUS, DAEMON_CPU, SIDECAR_CPU, FILLER_GPUS = 14, 8, 2, 1, 4
FILLERS = len(ZONES) * 3 * NODE_GPUS // FILLER_GPUS
DISCOURAGED = {"key": "example.com/spare", "effect": "PreferNoSchedule"}
_RESERVED = {"key": "example.com/reserved", "effect": "NoSchedule"}
RESTRICTED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
_SIDECAR = manifests.container({"cpu": SIDECAR_CPU}, "proxy", securityContext=RESTRICTED)


@contextlib.asynccontextmanager
async def set_up(kubectl, plane, folder):
    """Yields a `Kubectl` for the namespace of the DaemonSet and the fillers."""
    system = Kubectl(kubectl.client, f"{kubectl.namespace}-system", plane)
    await system.create(manifest("v1", "Namespace", system.namespace))
    await system.until("ServiceAccount", "default")
    running = asyncio.create_task(FakeKubelets(system).run())
    try:
        await kubectl.create(*(node for zone in ZONES for node in _nodes(zone)))
        await asyncio.gather(_start_system_pods(system), _restrict(kubectl), _add_volumes(kubectl))
        # As Istio does when the program is to wait for it, the sidecar goes first.
        patch = [{"op": "add", "path": "/spec/containers/0", "value": _SIDECAR}]
        async with admission.mutating(kubectl, folder, "mesh", "pods", lambda _: patch):
            yield system
    finally:
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
        await system.clear("DaemonSet", "ReplicaSet", "Pod")


def _nodes(zone):
    return [
        *(_node(f"{zone}-gpu-{n}") for n in range(2)),
        _node(f"{zone}-spare", DISCOURAGED),
        _node(f"{zone}-cpu", gpus=0),
        _node(f"{zone}-other-team", team="other"),
        _node(f"{zone}-reserved", _RESERVED),
    ]


def _node(name, *taints, team="research", gpus=NODE_GPUS):
    labels = SPOT | {ZONE: zone_of(name), "team": team}
    taints = [SPOT_TAINT, *taints, *[GPU_TAINT] * bool(gpus)]
    return manifests.node(name, {"cpu": NODE_CPU, GPU: gpus}, labels, taints=taints)


def zone_of(node):
    return node.partition("-")[0]


async def reclaim(nodes, system, kubelets):
    """Each gets a successor. Then in one zone they go silent, and in the other they are deleted."""
    await system.create(*(_node(f"{name}-next") for name in nodes))
    await _until_every_node_has_its_daemon(system)
    kubelets.dead |= nodes
    since = moment(time.time()).strftime("%Y-%m-%dT%H:%M:%SZ")
    silent = {"conditions": [{"type": "Ready", "status": "Unknown", "lastTransitionTime": since}]}
    for name in nodes:
        if zone_of(name) == ZONES[0]:
            await system.patch("Node", name, "status", status=silent)
        else:
            await system.delete("Node", name)


async def _start_system_pods(system):
    def controller(kind, name, requests, pod, **spec):
        labels = {"app": name}
        template = manifests.template(requests=requests, restartPolicy="Always", **pod)
        template |= {"metadata": {"labels": labels}}
        spec |= {"selector": {"matchLabels": labels}, "template": template}
        return manifest("apps/v1", kind, name, spec=spec)

    daemon = {"tolerations": [{"operator": "Exists"}], "priorityClassName": "system-node-critical"}
    filler = {
        "tolerations": [SPOT_TAINT],
        "priorityClassName": "filler",
        "nodeSelector": {"team": "research"},
    }
    await system.create(
        manifest("scheduling.k8s.io/v1", "PriorityClass", "filler", value=-10),
        controller("DaemonSet", "agent", {"cpu": DAEMON_CPU}, daemon),
        controller("ReplicaSet", "filler", {GPU: FILLER_GPUS}, filler, replicas=FILLERS),
    )
    await _until_every_node_has_its_daemon(system)
    await system.until("ReplicaSet", "filler", lambda r: dig(r, "status.readyReplicas") == FILLERS)


async def _until_every_node_has_its_daemon(system):
    nodes = len(await system.list("Node"))
    await system.until("DaemonSet", "agent", lambda d: dig(d, "status.numberReady") == nodes)


async def _restrict(kubectl):
    metadata = {
        "labels": {"pod-security.kubernetes.io/enforce": "restricted"},
        "annotations": {"scheduler.alpha.kubernetes.io/node-selector": "team=research"},
    }
    await kubectl.patch("Namespace", kubectl.namespace, metadata=metadata)
    await admission.until_pod_security_is_enforced(kubectl)


async def _add_volumes(kubectl):
    """Each zone gets a volume, and a claim with the zone's name."""
    shared = {"accessModes": ["ReadWriteMany"]}

    def disk(zone):
        term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
        affinity = {"required": {"nodeSelectorTerms": [term]}}
        return volume(zone, local={"path": "/disk"}, nodeAffinity=affinity, **shared)

    await make_available(kubectl, *map(disk, ZONES))
    await kubectl.create(*(claim(z, storageClassName="", volumeName=z, **shared) for z in ZONES))
    for zone in ZONES:
        await kubectl.until(
            "PersistentVolumeClaim", zone, lambda c: c["status"]["phase"] == "Bound"
        )
