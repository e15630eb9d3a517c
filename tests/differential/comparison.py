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
from muster.kube.resource import NODES, PODS, Key
from muster.kube.watch import Watch
from muster.local.control_plane import Component
from tests.differential.cases import Cases
from tests.differential.planning import plan
from tests.support import manifests
from tests.support.plane import LeanPlane
from tests.support.waiting import PATIENCE

CASES_PER_SEED = 4  # jobs, one after another; the pods of those that bind stay for the next
SEEDS_AT_ONCE = 16

PLANNED, UNPLACEABLE = "planned, and bound", "unplaceable, and not bound whole"
BY_LUCK = "unplaceable, and bound whole in one order of its pods, though not in every order"
NOT_BOUND = "DISAGREEMENT: planned, but not bound"
BROKEN = "DISAGREEMENT: planned and bound, but against its constraints"
BOUND = "DISAGREEMENT: unplaceable, but bound whole"
FILTERS = "DISAGREEMENT: a pod was bound or refused, and muster's rules say otherwise"
DISAGREEMENTS = (NOT_BOUND, BROKEN, BOUND, FILTERS)

# With these off, no namespace or service account has to exist, and no controller has to run.
_PLUGINS = (
    "NamespaceLifecycle,PodSecurity,LimitRanger,ResourceQuota,ServiceAccount,TaintNodesByCondition"
)
FLAGS = {
    Component.API_SERVER: [
        f"--disable-admission-plugins={_PLUGINS}",
        "--enable-priority-and-fairness=false",
    ]
}


async def compare(folder, programs, seeds, on_case):
    """Calls `on_case` with the seed, the job's name and the outcome of each case."""
    components = set(Component) - {Component.CONTROLLER_MANAGER}
    async with (
        LeanPlane(folder, programs, components=components, flags=FLAGS) as plane,
        Client(kubeconfig.load([plane.kubeconfig]), timeout=PATIENCE) as client,
        asyncio.TaskGroup() as tasks,
    ):
        pods, seeds = _Pods(client), iter(seeds)
        await pods.watch.relist()
        watching = tasks.create_task(pods.watch.follow())

        async def work():
            for seed in seeds:
                async for name, outcome in _Seed(client, pods, seed).run():
                    on_case(seed, name, outcome)

        await asyncio.gather(*(work() for _ in range(SEEDS_AT_ONCE)))
        watching.cancel()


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


def _is_bound(pod):
    return bool(pod.spec.node_name)


def _is_decided(pod):
    return _is_bound(pod) or managed_pods.is_unschedulable(pod)


def _placement(pods):
    return [(pod.metadata.name, pod.spec.node_name) for pod in pods]


class _Seed:
    def __init__(self, client, pods, seed):
        self._client, self._pods, self._cases = client, pods, Cases(seed)
        self._namespace, self._rng = self._cases.namespace, random.Random(seed)

    async def run(self):
        replies = [await self._client.create(NODES, "", node) for node in self._cases.nodes]
        nodes = [msgspec.json.decode(reply, type=Node) for reply in replies]
        others = [await self._create_other(pod) for pod in self._cases.pods]
        others += await self._until_seen(nodes[-1])
        for name in (f"job{n}" for n in range(CASES_PER_SEED)):
            case = plan(self._cases.job(name), self._cases.flavor(), nodes, others)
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
        return await self._pods.until([await self._create(probe)], _is_bound)

    async def _pinned(self, case):
        shares = list(case.assignments().items())
        self._rng.shuffle(shares)
        created = [await self._create_placed(case, *share) for share in shares]
        with contextlib.suppress(TimeoutError):
            pods = await self._pods.until(created, _is_bound)
            return PLANNED if case.oracle.is_reachable(_placement(pods)) else BROKEN, pods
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
        """A refused pod is created again after any other is bound, so its last refusal is final."""
        waiting, bound = case.unpinned(), []
        self._rng.shuffle(waiting)
        while waiting:
            created = [await self._create(pod) for pod in waiting]
            decided = await self._pods.until(created, _is_decided)
            deleted = await self._delete([pod for pod in decided if not _is_bound(pod)])
            bound += filter(_is_bound, decided)
            refused = {pod.metadata.name for pod in deleted}
            waiting = [pod for pod in waiting if pod["metadata"]["name"] in refused]
            if len(refused) == len(created) or not case.oracle.order_matters:
                break
        await self._delete(bound)
        placement, oracle = _placement(bound), case.oracle
        if not oracle.is_reachable(placement) or oracle.can_go_on(placement):
            return FILTERS, []
        if waiting:
            return UNPLACEABLE, []
        return BOUND if oracle.is_sure(placement) else BY_LUCK, []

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
