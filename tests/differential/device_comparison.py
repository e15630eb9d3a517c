"""Setting muster's plans for pods with claims against kube-scheduler's allocations.

No controller makes claims from templates here, so each pod is given claims of its own. The pods
that are bound stay, with their devices, for the seed's next gang.
"""

import contextlib
import random
from collections import Counter

import msgspec

from muster.api.k8s.node import Node
from muster.api.k8s.pod import Pod
from muster.api.podspec.inject import inject_placement
from muster.api.podspec.pod_info import read_pod_info
from muster.core.model.admission import Assignment, Pin
from muster.core.model.resources import Resources
from muster.kube.resource import NODES, PODS, Key, Resource
from tests.core.placement.device_cluster import DeviceCluster
from tests.differential.comparison import (
    BOUND,
    BY_LUCK,
    CASES_PER_SEED,
    NOT_BOUND,
    PLANNED,
    UNPLACEABLE,
    is_bound,
    is_decided,
)
from tests.differential.device_cases import DeviceCases
from tests.support import manifests
from tests.support.claims import (
    VERSION,
    claiming,
    device_class,
    exactly,
    resource_claim,
    resource_slice,
)

CLAIMS = Resource(VERSION, "resourceclaims")
_RESOURCES = {
    "DeviceClass": Resource(VERSION, "deviceclasses"),
    "ResourceSlice": Resource(VERSION, "resourceslices"),
    "Node": NODES,
}


class DeviceSeed:
    def __init__(self, client, pods, seed):
        self._client, self._pods, self._cases = client, pods, DeviceCases(seed)
        self._namespace, self._rng = self._cases.namespace, random.Random(seed)
        self._muster = DeviceCluster(0)
        self._created = []

    async def run(self):
        muster, cases = self._muster, self._cases
        for node in cases.nodes:
            stored = msgspec.convert(await self._create_shared(node), Node)
            muster.cluster.set_node(stored.metadata.name, stored.read())
        muster.publish(*[await self._create_shared(each) for each in cases.objects])
        gangs = {f"job{n}": cases.gang(f"job{n}") for n in range(CASES_PER_SEED)}
        drafts = {name: await self._drafts(name, roles) for name, roles in gangs.items()}
        await self._until_seen()
        for name, roles in gangs.items():
            await self._show_muster()
            read = [
                muster.role(*claims, count=count, name=str(n), requests=requests)
                for n, (count, claims, requests) in enumerate(roles)
            ]
            admission = muster.submit(name, *read).infos[name].admission
            muster.finish(name)
            if admission:
                yield name, await self._pinned(admission, drafts[name])
            else:
                yield name, await self._unpinned(drafts[name], _has_rivals(roles))
        await self._client.write("DELETE", PODS.path(self._namespace), {"gracePeriodSeconds": 0})
        for each in self._created:
            await self._client.delete(_RESOURCES[each["kind"]], Key("", each["metadata"]["name"]))

    async def _drafts(self, job, roles):
        """Each role's pods. Their claims are created now."""
        drafts, made = {}, set()
        for role, (count, claims, requests) in enumerate(roles):
            for name in (f"{job}-{role}-{rank}" for rank in range(count)):
                own = {
                    each["metadata"]["name"] if "devices" in each["spec"] else f"{name}-{n}": each
                    for n, each in enumerate(claims)
                }
                for claim in own.keys() - made:
                    spec = own[claim]["spec"].get("spec", own[claim]["spec"])
                    await self._create_claim(resource_claim(claim) | {"spec": spec})
                made.update(own)
                drafts.setdefault(str(role), []).append(self._draft(name, requests, own))
        return drafts

    def _draft(self, name, requests, claims):
        where = {"nodeSelector": {"seed": self._namespace}}
        pod = manifests.template(requests=requests, **where, **claiming(shared=claims))
        return pod | {"metadata": {"name": name}}

    async def _until_seen(self):
        """kube-scheduler knows every object once it has used the last of each kind."""
        node, driver = self._cases.nodes[-1]["metadata"]["name"], f"probe.{self._namespace}"
        await self._create_shared(device_class(driver, driver))
        await self._create_shared(resource_slice(node, 1, driver))
        await self._create_claim(resource_claim("probe", exactly(1, driver)))
        await self._pods.until([await self._create(self._draft("probe", {}, ["probe"]))], is_bound)

    async def _show_muster(self):
        self._muster.publish(*await self._list(CLAIMS))
        for pod in (msgspec.convert(each, Pod) for each in await self._list(PODS)):
            self._muster.cluster.set_pod(pod.metadata.uid, read_pod_info(pod))

    async def _pinned(self, admission, drafts):
        pods = [
            draft | {"spec": inject_placement(draft["spec"], _pin_to(node))}
            for each in admission.assignments
            for draft, node in zip(drafts[each.role], Counter(each.nodes).elements(), strict=True)
        ]
        self._rng.shuffle(pods)
        with contextlib.suppress(TimeoutError):
            await self._pods.until([await self._create(pod) for pod in pods], is_bound)
            return PLANNED
        return NOT_BOUND

    async def _unpinned(self, drafts, has_rivals):
        waiting = [draft for each in drafts.values() for draft in each]
        self._rng.shuffle(waiting)
        for draft in waiting:
            (pod,) = await self._pods.until([await self._create(draft)], is_decided)
            if not is_bound(pod):
                await self._client.delete(PODS, Key(self._namespace, pod.metadata.name), grace=0)
                return UNPLACEABLE
        return BY_LUCK if has_rivals or await self._has_allocated_twice() else BOUND

    async def _has_allocated_twice(self):
        """kube-scheduler 1.34 may, if its own cache lags."""
        statuses = (claim.get("status", {}) for claim in await self._list(CLAIMS))
        results = (s["allocation"]["devices"]["results"] for s in statuses if "allocation" in s)
        taken = [(r["driver"], r["pool"], r["device"]) for each in results for r in each]
        return len(taken) > len(set(taken))

    async def _list(self, resource):
        listed = await self._client.read(resource.path(self._namespace), dict)
        return [each | {"kind": listed["kind"].removesuffix("List")} for each in listed["items"]]

    async def _create(self, pod):
        return msgspec.json.decode(await self._client.create(PODS, self._namespace, pod), type=Pod)

    async def _create_claim(self, claim):
        await self._client.create(CLAIMS, self._namespace, claim)

    async def _create_shared(self, manifest):
        self._created.append(manifest)
        reply = await self._client.create(_RESOURCES[manifest["kind"]], "", manifest)
        return msgspec.json.decode(reply)


def _has_rivals(roles):
    """Muster lets no role, and no shared claim, count on getting its devices before another."""
    (_, claims, _), *others = roles
    return bool(others) or len({claim["kind"] for claim in claims}) > 1


def _pin_to(node):
    return Assignment("", 1, {}, Resources(), nodes={node: 1}, pin=Pin.NAME)
