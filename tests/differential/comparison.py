"""Setting muster's decisions against the real kube-scheduler's, many seeds side by side."""

import asyncio
import contextlib
import random
from collections import defaultdict

import msgspec

from muster.api.k8s.node import Node
from muster.api.k8s.pod import Pod
from muster.api.podspec import inject
from muster.core.model.admission import Assignment, Pin
from muster.core.model.resources import Resources
from muster.integrations.managed import pods as managed_pods
from muster.integrations.managed.job import ManagedJob
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.informer import Informer
from muster.kube.resource import NODES, PODS, Key, Resource
from muster.kube.watch import Watch
from muster.local.control_plane import Component
from tests.differential.cases import Cases
from tests.differential.planning import plan
from tests.support import manifests
from tests.support.plane import LeanPlane
from tests.support.waiting import PATIENCE

CASES_PER_SEED = 4  # jobs, one after another; the pods of those that bind stay for the next
SEEDS_AT_ONCE = 32

PLANNED, UNPLACEABLE = "planned, and bound", "unplaceable, and not bound whole in its domains"
BY_LUCK = "unplaceable, and bound whole in one order of its pods, though not in every order"
NOT_BOUND = "DISAGREEMENT: planned, but not bound"
BROKEN = "DISAGREEMENT: planned and bound, but against its constraints"
BOUND = "DISAGREEMENT: unplaceable, but bound whole"
FILTERS = "DISAGREEMENT: a pod was bound or refused, and muster's rules say otherwise"
DISAGREEMENTS = (NOT_BOUND, BROKEN, BOUND, FILTERS)

# With these off, no namespace or service account has to exist, and no controller has to run.
_PLUGINS = (
    "DefaultTolerationSeconds,"
    "NamespaceLifecycle,PodSecurity,LimitRanger,ResourceQuota,ServiceAccount,TaintNodesByCondition"
)
_GATES = "--feature-gates=" + ",".join(
    f"DRA{name}=true" for name in ("DeviceTaints", "ExtendedResource", "PartitionableDevices")
)
FLAGS = {
    Component.SCHEDULER: [_GATES],
    Component.API_SERVER: [
        f"--disable-admission-plugins={_PLUGINS}",
        "--enable-priority-and-fairness=false",
        "--runtime-config=resource.k8s.io/v1alpha3=true",
        _GATES,
    ],
}


async def compare(folder, programs, seeds, on_case):
    """Calls `on_case` with the seed, the job's name and the outcome of each case.

    Each of `seeds` is a class such as `Seed`, with a number.
    """
    components = set(Component) - {Component.CONTROLLER_MANAGER}
    async with (
        LeanPlane(folder, programs, components=components, flags=FLAGS) as plane,
        Client(kubeconfig.load([plane.kubeconfig]), timeout=PATIENCE) as client,
        asyncio.TaskGroup() as tasks,
    ):
        await _forbid_events(client)
        pods, seeds = _Pods(client), iter(seeds)
        await pods.watch.relist()
        watching = tasks.create_task(pods.watch.follow())

        async def work():
            for kind, seed in seeds:
                async for name, outcome in kind(client, pods, seed).run():
                    on_case(seed, name, outcome)

        await asyncio.gather(*(work() for _ in range(SEEDS_AT_ONCE)))
        watching.cancel()


async def _forbid_events(client):
    """Nothing reads kube-scheduler's Events, and storing them is slow."""
    roles, key = (
        Resource("rbac.authorization.k8s.io/v1", "clusterroles"),
        Key("", "system:kube-scheduler"),
    )
    role = await client.get(roles, key, dict)
    rules = [rule for rule in role["rules"] if "events" not in rule["resources"]]
    await client.patch(roles, key, {"rules": rules})


class _Pods:
    def __init__(self, client):
        self._informer = Informer(PODS, msgspec.json.Decoder(Pod).decode)
        self._changed = defaultdict(asyncio.Event)  # by namespace
        self._informer.listen(lambda old, new: self._changed[(new or old).metadata.namespace].set())
        self.watch = Watch(client, self._informer)

    async def until(self, created, condition):
        """The pods as they are once each meets the condition."""
        metas = [pod.metadata for pod in created]
        changed = self._changed[metas[0].namespace]
        async with asyncio.timeout(PATIENCE):
            while True:
                changed.clear()
                pods = [self._informer.get(meta.namespace, meta.name) for meta in metas]
                pairs = zip(pods, metas, strict=True)
                if all(p and p.metadata.uid == m.uid and condition(p) for p, m in pairs):
                    return pods
                await changed.wait()


def is_bound(pod):
    return bool(pod.spec.node_name)


def is_decided(pod):
    return is_bound(pod) or managed_pods.is_unschedulable(pod)


def _placement(pods):
    return [(pod.metadata.name, pod.spec.node_name) for pod in pods]


class Seed:
    def __init__(self, client, pods, seed):
        self._client, self._pods, self._cases = client, pods, Cases(seed)
        self._namespace, self._rng = self._cases.namespace, random.Random(seed)

    async def run(self):
        replies = [await self._client.create(NODES, "", node) for node in self._cases.nodes]
        nodes = [msgspec.json.decode(reply, type=Node) for reply in replies]
        others = [await self._create_other(pod) for pod in self._cases.pods]
        others += await self._until_seen(nodes[-1])
        for name in (f"job{n}" for n in range(CASES_PER_SEED)):
            job = self._cases.job(name)
            case = plan(job, self._cases.flavor(), self._cases.requests(job), nodes, others)
            outcome, staying = await (self._pinned if case.admission else self._unpinned)(case)
            others += staying
            yield name, outcome
        now = {"gracePeriodSeconds": 0}
        await self._client.write("DELETE", PODS.path(self._namespace), now)
        for node in nodes:
            await self._client.delete(NODES, Key("", node.metadata.name))

    async def _until_seen(self, node):
        """kube-scheduler knows every node once it has bound a pod to the last."""
        pin = Assignment("", 1, {}, Resources(), nodes={node.metadata.name: 1}, pin=Pin.NAME)
        spec = manifests.template(requests={}, tolerations=[{"operator": "Exists"}])["spec"]
        probe = {"metadata": {"name": "probe"}, "spec": inject.inject_placement(spec, pin)}
        return await self._pods.until([await self._create(probe)], is_bound)

    async def _pinned(self, case):
        shares = list(case.assignments().items())
        self._rng.shuffle(shares)
        created = [await self._create_placed(case, *share) for share in shares]
        with contextlib.suppress(TimeoutError):
            pods = await self._pods.until(created, is_bound)
            placement = _placement(pods)
            is_right = case.oracle.is_reachable(placement) and case.is_close(placement)
            return PLANNED if is_right else BROKEN, pods
        await self._delete(created)
        return NOT_BOUND, []

    async def _create_placed(self, case, replica, assignment):
        draft, name = case.drafts[replica], case.name(replica)
        if isinstance(case.job, ManagedJob):
            pod = managed_pods.complete(draft, case.job, name, replica, 0, assignment, {})
            return await self._create(pod | {"metadata": pod["metadata"] | {"finalizers": []}})
        pod = await self._create(draft | {"spec": inject.with_gate(draft["spec"])})
        await self._client.patch(
            PODS, Key(self._namespace, name), inject.ungate(pod, assignment).body
        )
        return pod

    async def _unpinned(self, case):
        """One pod at a time. One that is refused comes again, if the others could yet help it."""
        waiting, bound, refused = case.unpinned(), [], []
        self._rng.shuffle(waiting)
        oracle, outcome = case.oracle, UNPLACEABLE
        while waiting and outcome is not FILTERS:
            draft = waiting.pop()
            (pod,) = await self._pods.until([await self._create(draft)], is_decided)
            allowed = oracle.nodes_for(name := pod.metadata.name, _placement(bound))
            if pod.spec.node_name not in (allowed or [""]):
                outcome = FILTERS
            if is_bound(pod):
                bound, waiting, refused = [*bound, pod], refused + waiting, []
            else:
                await self._delete([pod])
                refused.append(draft)
                if not (
                    oracle.roles[name].constraints.affinity or oracle.roles[name].constraints.spread
                ):
                    break
        await self._delete(bound)
        if refused or outcome is FILTERS or not case.is_close(_placement(bound)):
            return outcome, []
        return BOUND if oracle.is_sure(_placement(bound)) else BY_LUCK, []

    async def _create_other(self, manifest):
        pod = await self._create(manifest)
        if pod.metadata.name not in self._cases.terminating:
            return pod
        (terminating,) = await self._delete([pod], grace=3600)
        return terminating

    async def _create(self, manifest):
        spec = {k: v for k, v in manifest["spec"].items() if k != "schedulerName"}
        reply = await self._client.create(PODS, self._namespace, manifest | {"spec": spec})
        return msgspec.json.decode(reply, type=Pod)

    async def _delete(self, pods, grace=0):
        keys = (Key(self._namespace, pod.metadata.name) for pod in pods)
        replies = [await self._client.delete(PODS, key, grace=grace) for key in keys]
        return [msgspec.json.decode(reply, type=Pod) for reply in replies]
