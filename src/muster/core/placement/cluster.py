"""The cluster state: the nodes with their pods, and the namespaces' ResourceQuotas.

An admitted gang has a node assigned for each of its pods. Until a real pod is bound there, an
*assumed* pod stands in for it, and counts against the node as a real pod does.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from msgspec.structs import replace

from muster.core.model.admission import Admission
from muster.core.model.constraints import Selector
from muster.core.model.devices import DeviceAllocation, DeviceClasses, DeviceSlice
from muster.core.model.gang import Gang
from muster.core.model.wait_reason import WaitReason
from muster.core.placement.assigned import Assigned
from muster.core.placement.feasible_nodes import Node
from muster.core.placement.freed import Freed
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_info import NodeCounts, PodInfo, by_role
from muster.core.placement.pod_preemption import could_bind, is_overbooked
from muster.core.placement.resource_quota import NamespaceQuota, NamespaceQuotas


class ClusterState:
    def __init__(self) -> None:
        self.nodes = NodeIndex()
        self.quotas = NamespaceQuotas()
        self.freed = Freed()
        # Gangs with an assumed pod that may no longer fit, by UID.
        self.needs_recheck: dict[str, None] = {}
        self._pods: dict[str, PodInfo] = {}
        self._pods_by_job: dict[str, dict[str, PodInfo]] = {}
        self._assigned: dict[str, Assigned] = {}  # by job
        self._stale: dict[str, None] = {}  # jobs whose pods have changed
        self._filled: dict[str, None] = {}  # nodes that have a new pod
        self._bound_changes: list[PodInfo] = []  # pods that came to a node, changed, or left it
        self._tightened: set[str] = set()  # namespaces whose ResourceQuotas may have less room

    def set_node(self, name: str, node: Node | None) -> None:
        if self.nodes.set_node(name, node):
            self._altered([name])
            self._recheck_domains(name)

    def set_slice(self, name: str, devices: DeviceSlice | None) -> None:
        self.nodes.devices.pools.set_slice(name, devices)

    def set_device_classes(self, classes: DeviceClasses) -> None:
        if self.nodes.devices.set_classes(classes):
            self.freed.anywhere = True
            for pod in self._all_assumed():
                self.nodes.devices.track(pod)
            self._altered(self.nodes.refresh_devices())

    def set_allocation(self, claim: str, new: DeviceAllocation | None) -> None:
        """Note that a ResourceClaim, given as `namespace/name`, is or is no longer allocated."""
        devices = self.nodes.devices
        if (old := devices.allocations.by_claim.get(claim)) == new:
            return
        nodes = devices.set_allocation(claim, new)
        self._altered(self.nodes.refresh_devices())
        for uid in sorted({uid for each in filter(None, (old, new)) for uid in each.pods}):
            pod = self._pods.get(uid)
            if pod and self._with_devices(uid, pod) is not pod:
                self.set_pod(uid, pod)
        self.nodes.recount_devices(nodes)
        self.freed.nodes |= nodes
        for node in sorted(nodes):
            if self.nodes.overfull(node):
                self._recheck_node(node)

    def set_resource_quota(self, namespace: str, name: str, quota: NamespaceQuota | None) -> None:
        uncreated = (pod for assigned in self._assigned.values() for pod in assigned.uncreated)
        self.quotas.set(namespace, name, quota, self._pods.values(), uncreated)
        self.freed.namespaces.add(namespace)
        self._recheck_namespaces({namespace})

    def set_budget(self, namespace: str, name: str, selector: Selector | None) -> None:
        """Add, change or remove a PodDisruptionBudget."""
        if self.nodes.budgets.get(namespace, {}).get(name) != selector:
            self.nodes.set_budget(namespace, name, selector)
            self.freed.anywhere = True

    def set_pod(self, uid: str, pod: PodInfo | None) -> None:
        """Add or update a live pod, bound or not. None removes a pod that has ended."""
        if pod and pod.foreign and pod.job in self._assigned:
            pod = replace(pod, foreign=False)
        pod = pod and self._with_devices(uid, pod)
        old = self._pods.pop(uid, None)
        if old:
            self._count(old, -1)
            del self._pods_by_job[old.job][uid]
            if not self._pods_by_job[old.job]:
                del self._pods_by_job[old.job]
        if pod:
            self._pods[uid] = self._pods_by_job.setdefault(pod.job, {})[uid] = pod
            self._count(pod, +1)
        for each in filter(None, (old, pod)):
            self._stale[each.job] = None
            if each.node:
                self._bound_changes.append(each)
            self.freed.pods_changed |= self.nodes.affinity_in_use
            if each.namespace in self.quotas:
                self.freed.namespaces.add(each.namespace)
        if pod and not old and pod.namespace in self.quotas:
            self._tightened.add(pod.namespace)
        if pod and pod.node:
            self._filled[pod.node] = None
            # Until now its devices were counted for its assumed pod as well.
            self.freed.nodes |= self.nodes.devices.nodes_with(pod.devices)
        if old and old.node:
            self.freed.nodes.add(old.node)
            if pod is None and old.job in self._assigned:
                self._assigned[old.job].vacated[old.role, old.node] += 1

    def end_pods(self, job: str) -> None:
        """For a simulation, in which their claims are released at once too."""
        allocations = self.nodes.devices.allocations
        for uid in list(self._pods_by_job.get(job, ()) if job else ()):
            self.set_pod(uid, None)
            for claim, each in allocations.of_pod(uid).items():
                left = each.pods - {uid}
                self.set_allocation(claim, replace(each, pods=left) if left else None)

    def sync(self) -> None:
        """Bring the assumed pods up to date with the real ones, in one pass for all changes."""
        self.nodes.devices.sync()
        self._altered(self.nodes.refresh_devices())
        stale, filled, self._stale, self._filled = self._stale, self._filled, {}, {}
        for assigned in filter(None, map(self._assigned.get, stale)):
            self._reassume(assigned)
        for node in filled:
            if self.nodes.overfull(node):
                self._recheck_node(node)
        if self._tightened:
            self._recheck_namespaces(self._tightened)
            self._tightened = set()

    def start_cycle(self, now: float) -> None:
        self.nodes.devices.start_cycle(now, self._all_assumed())
        self.nodes.refresh_devices()
        self.nodes.search_budgets.clear()

    def assume(self, gang: Gang, admission: Admission) -> None:
        assigned = self._assigned_to(gang)
        if assigned and assigned.gang == gang and assigned.admission == admission:
            if assigned.assumed:
                self.needs_recheck[gang.uid] = None
            return
        self.forget(gang)
        if gang.job and gang.job not in self._assigned:
            vacated = assigned.vacated if assigned else Counter()
            self._assigned[gang.job] = Assigned(gang, admission, vacated=vacated)
            for uid, pod in list(self._pods_by_job.get(gang.job, {}).items()):
                if pod.foreign:  # it was started before muster took over, and lacks muster's label
                    self.set_pod(uid, pod)
            self._reassume(self._assigned[gang.job])

    def note_freed(self, gang: Gang, admission: Admission) -> None:
        """The gang's room has been given back, or has become easier to preempt."""
        if gang.job:
            self.freed.nodes.update(admission.nodes)
            if gang.namespace in self.quotas:
                self.freed.namespaces.add(gang.namespace)

    def take_freed(self) -> Callable[[Gang], bool]:
        """A test of whether what was freed since the last call could help an unschedulable gang."""
        freed, self.freed = self.freed, Freed()
        return freed.could_help(self.nodes)

    def take_bound_changes(self) -> list[PodInfo]:
        changes, self._bound_changes = self._bound_changes, []
        return changes

    def take_vacated(self, gang: Gang) -> Counter[tuple[str, str]]:
        """How many of the gang's pods have ended since the last call, by role and node."""
        if (assigned := self._assigned_to(gang)) is None:
            return Counter()
        vacated, assigned.vacated = assigned.vacated, Counter()
        return vacated

    def forget(self, gang: Gang) -> None:
        if self._assigned_to(gang):
            self._charge_assumed(self._assigned.pop(gang.job), -1)

    def charge(self, gang: Gang, sign: int) -> None:
        """For a simulation: take a gang's pods off nodes and quotas (-1), or put them back."""
        if assigned := self._assigned_to(gang):
            self._charge_assumed(assigned, sign)
            for pod in self._pods_by_job.get(gang.job, {}).values():
                self.nodes.charge(pod, sign)
                self.quotas.assume(pod, sign)

    @contextmanager
    def without_unplaced(self, gang: Gang) -> Iterator[None]:
        """Within this block, ResourceQuotas do not count the gang's pods that await a node.

        A search for their nodes asks for their room again.
        """
        assigned, unplaced = self._assigned_to(gang), []
        if assigned and gang.namespace in self.quotas:
            unplaced = assigned.unplaced(gang, self._pods_by_job.get(gang.job, {}).values())
        for pod in unplaced:
            self.quotas.assume(pod, -1)
        try:
            yield
        finally:
            for pod in unplaced:
                self.quotas.assume(pod, +1)

    def pods(self) -> Mapping[str, PodInfo]:
        return self._pods

    def gangs_of(self, jobs: Iterable[str]) -> list[str]:
        """The UIDs of these jobs' gangs, for those that are admitted."""
        return [self._assigned[job].gang.uid for job in jobs if job in self._assigned]

    def pods_of(self, job: str) -> list[PodInfo]:
        """The job's real pods, and those that are not created yet."""
        assigned = self._assigned.get(job)
        return [*self._pods_by_job.get(job, {}).values(), *(assigned.uncreated if assigned else ())]

    def pods_on_nodes(self, gang: Gang) -> list[PodInfo]:
        """The gang's bound pods and its assumed pods."""
        if (assigned := self._assigned_to(gang)) is None:
            return []
        pods = self._pods_by_job.get(gang.job, {}).values()
        return [*assigned.assumed, *(pod for pod in pods if pod.node)]

    def assumed(self, gang: Gang) -> list[PodInfo]:
        return self._assigned[gang.job].assumed if gang.job in self._assigned else []

    def assumed_pods(self, gang: Gang) -> NodeCounts:
        return by_role(self.assumed(gang))

    def unschedulable_pods(self, gang: Gang) -> NodeCounts:
        """The gang's assumed pods whose node could not take a real one."""
        return by_role(pod for pod in self.assumed(gang) if not could_bind(self.nodes, pod))

    def can_place(self, gang: Gang) -> bool:
        """Whether there is room for a real pod in place of each of the gang's assumed pods."""
        nodes = [node for nodes in self.assumed_pods(gang).values() for node in nodes]
        return not (
            self.unschedulable_pods(gang)
            or self.resource_quota_shortage(gang)
            or any(is_overbooked(self.nodes, node) for node in nodes)
        )

    def refused(self, gang: Gang) -> NodeCounts:
        """The pods of the admission that are not created yet, and that would be refused.

        That is all of them if a ResourceQuota surely has no room for them all. The quota's reported
        usage is left out, because it may count one of these pods before muster sees it.
        """
        if (assigned := self._assigned_to(gang)) is None or not assigned.uncreated:
            return {}
        is_short = self.resource_quota_shortage(gang, seen_only=True) is not None
        return assigned.refused(gang, is_short=is_short)

    def resource_quota_shortage(self, gang: Gang, *, seen_only: bool = False) -> WaitReason | None:
        """Whether a ResourceQuota now stands in the way of the gang's uncreated pods."""
        if (assigned := self._assigned.get(gang.job)) is None or gang.namespace not in self.quotas:
            return None
        everyone = [pod for each in self._assigned.values() for pod in each.uncreated]
        for pod in everyone:
            self.quotas.assume(pod, -1)
        reason = self.quotas.shortage(gang.namespace, assigned.uncreated, seen_only=seen_only)
        for pod in everyone:
            self.quotas.assume(pod, +1)
        return reason

    def bound(self, gang: Gang) -> NodeCounts:
        return by_role(pod for pod in self._pods_by_job.get(gang.job, {}).values() if pod.node)

    def _assigned_to(self, gang: Gang) -> Assigned | None:
        """A job's pods belong to one gang, even if somebody has copied its Workload."""
        assigned = self._assigned.get(gang.job)
        return assigned if assigned and assigned.gang.uid == gang.uid else None

    def _all_assumed(self) -> Iterator[PodInfo]:
        return (pod for each in self._assigned.values() for pod in each.assumed)

    def _with_devices(self, uid: str, pod: PodInfo) -> PodInfo:
        """A bound pod counts like an assumed one until all its claims are seen to be allocated."""
        devices = self.nodes.devices
        if not (pod.node and (devices.nodes or devices.allocations.by_claim or pod.devices)):
            return pod
        found, assigned = devices.allocations.of_pod(uid), self._assigned.get(pod.job)
        roles = assigned.gang.roles if assigned else ()
        claims = next((role.constraints.devices for role in roles if role.name == pod.role), ())
        awaited = claims if len(found) < len(claims) else ()
        held = frozenset(device for each in found.values() for device in each.devices)
        if (held, awaited) == (pod.devices, pod.constraints.devices):
            return pod
        return replace(pod, devices=held, constraints=replace(pod.constraints, devices=awaited))

    def _altered(self, nodes: Iterable[str]) -> None:
        for name in nodes:
            self.freed.anywhere = True
            self.freed.altered[name] = None
            self._recheck_node(name)

    def _count(self, pod: PodInfo, sign: int) -> None:
        self.nodes.devices.allocations.bind(pod.devices, sign)
        self.nodes.charge(pod, sign)
        self.quotas.count(pod, sign)

    def _charge_assumed(self, assigned: Assigned, sign: int) -> None:
        for pod in assigned.assumed:
            self.nodes.charge(pod, sign)
        for pod in assigned.uncreated:
            self.quotas.assume(pod, sign)

    def _reassume(self, assigned: Assigned) -> None:
        gang, pods = assigned.gang, self._pods_by_job.get(assigned.gang.job, {}).values()
        assumed, uncreated = assigned.outstanding(pods)
        self._exchange(assigned.assumed, assumed)
        for pod in assigned.uncreated:
            self.quotas.assume(pod, -1)
        for pod in uncreated:
            self.quotas.assume(pod, +1)
        held = Counter((each.role, each.node) for each in pods if each.node)
        for pod in assumed:
            held[pod.role, pod.node] += pod.count
        self.freed.nodes.update(node for _, node in assigned.held - held)
        assigned.assumed, assigned.uncreated, assigned.held = assumed, uncreated, held
        if assumed or assigned.admission.awaits_nodes:
            self.needs_recheck[gang.uid] = None

    def _exchange(self, old: list[PodInfo], new: list[PodInfo]) -> None:
        kept = set(old).intersection(new)
        for pods, sign in ((new, +1), (old, -1)):
            for pod in pods:
                if pod not in kept:
                    self.nodes.charge(pod, sign)

    def _recheck_namespaces(self, namespaces: set[str]) -> None:
        for assigned in self._assigned.values():
            if assigned.uncreated and assigned.gang.namespace in namespaces:
                self.needs_recheck[assigned.gang.uid] = None

    def _recheck_node(self, node: str) -> None:
        for pod in self.nodes.pods_on(node):
            if pod.assumed:
                self.needs_recheck[self._assigned[pod.job].gang.uid] = None

    def _recheck_domains(self, node: str) -> None:
        """The pods that are bound there may be in another domain now than their gang's others."""
        for pod in self.nodes.pods_on(node):
            assigned = self._assigned.get(pod.job)
            if assigned and assigned.assumed and any(r.topology for r in assigned.gang.roles):
                self.needs_recheck[assigned.gang.uid] = None
