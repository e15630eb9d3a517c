"""Whether a gang's pods, on their chosen flavors, have room on nodes and in ResourceQuotas."""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from muster.core import reasons
from muster.core.cache.cache import AdmissionState, Cache
from muster.core.cache.entitlement import guaranteed_to_others
from muster.core.model.admission import Admission, Assignment, Pin
from muster.core.model.gang import Gang
from muster.core.model.queues import Queue, QueueConfig
from muster.core.model.resources import Resources
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.nomination.required_domains import required_groups, stray_nodes
from muster.core.nomination.topology_assigner import no_domain, topology_groups, without_levels
from muster.core.placement import device_claims, foreign_pods, volumes
from muster.core.placement.candidates import NodeScores
from muster.core.placement.diagnosis import diagnose_nodes
from muster.core.placement.plan import Plan, plan
from muster.core.placement.pod_info import NodeCounts, PodInfo
from muster.core.placement.ranks import on_their_nodes
from muster.core.placement.topology.diagnosis import explain


class Unschedulable(Struct, frozen=True):
    reason: WaitReason
    role: str = ""  # the role that found no nodes; empty if something else is in the way


def assign_nodes(
    cache: Cache, gang: Gang, admission: Admission, scores: NodeScores | None = None
) -> Admission | Unschedulable:
    """The admission with its nodes filled in, as the cache is now."""
    if needs_checks(cache, gang, admission):
        pods = pod_infos(gang, admission.assignments) if gang.job else []
        reason = cache.cluster.quotas.shortage(gang.namespace, pods)
        return Unschedulable(reason) if reason else admission.quota_alone()
    if not gang.job:
        return admission
    cluster, assignments = cache.cluster, admission.assignments
    if gang.namespace in cluster.quotas and (
        reason := cluster.quotas.shortage(gang.namespace, pod_infos(gang, assignments))
    ):
        return Unschedulable(reason)
    if reason := volumes.claim_conflict(cluster.nodes, gang, admission):
        return Unschedulable(reason)
    if lacking := without_levels(cache.config, gang, admission.queue, assignments):
        return Unschedulable(*lacking)
    # kube-scheduler knows nothing of a required domain, so those roles are never left to it.
    required = {role for group in required_groups(cache, gang, admission) for role in group.members}
    to_place = [
        each
        for each in assignments
        if each.role in required or _needs_nodes(cache.config, admission.queue, each)
    ]
    roles, is_exact = device_claims.modelled(cluster.nodes, pod_infos(gang, to_place))
    roles = device_claims.sharing_claims(cluster.nodes, roles)
    groups = topology_groups(cache, gang, admission) if roles else []
    kept = partial(_kept_pods, cache, gang)
    attempt = partial(plan, cluster.nodes, gang, roles, scores or {}, kept, groups)
    if isinstance(found := device_claims.plan_sharing(cluster.nodes, roles, attempt), PodInfo):
        reason = explain(cluster.nodes, groups, found, roles)
        return Unschedulable(foreign_pods.blamed(cluster.nodes, found, reason), found.role)
    if to_place and (reason := _guaranteed(cache, gang, admission)):
        return Unschedulable(reason)
    if not is_exact:
        found = replace(found, can_pin=False)
    pinned = (_planned(gang, each, found, each.role in required) for each in assignments)
    return Admission(admission.queue, tuple(pinned))


def needs_checks(cache: Cache, gang: Gang, admission: Admission) -> bool:
    """Whether the gang is to get quota alone for now. A check may be what brings its nodes."""
    queue, known = cache.config.queues.get(admission.queue), cache.workloads.get(gang.uid)
    has_passed = gang.holds_quota or (known and not known.admission.awaits_checks)
    return bool(queue and not has_passed and admission.checks_in(queue))


def with_nodes(cache: Cache, gang: Gang, admission: Admission, nodes: NodeCounts) -> Admission:
    """The admission with these nodes, for those of its roles that are given any."""
    config, queue = cache.config, admission.queue
    pinned = (
        _pinned(gang, each, dict(nodes[each.role]))
        if each.role in nodes and _needs_nodes(config, queue, each)
        else each
        for each in admission.assignments
    )
    return Admission(queue, tuple(pinned))


def is_free(cache: Cache, gang: Gang, admission: Admission) -> bool:
    """Whether the nodes that an admission names, and its namespace, have room for it."""
    wanted = pod_infos(gang, admission.assignments) if gang.job else []
    return (
        not cache.cluster.quotas.shortage(gang.namespace, wanted)
        and not volumes.claim_conflict(cache.cluster.nodes, gang, admission)
        and not (admission.nodes and _guaranteed(cache, gang, admission))
        and not stray_nodes(cache, gang, admission)
        and foreign_pods.has_room_displacing(cache.cluster.nodes, assigned_pods(gang, admission))
    )


def _guaranteed(cache: Cache, gang: Gang, admission: Admission) -> WaitReason | None:
    """Why the gang may not take room that is guaranteed to other queues, if it may not.

    If an autoscaler adds nodes for a guarantee, none need to be kept free.
    """
    tree, flavors = cache.tree, cache.config.flavors
    if not tree.with_guarantees:
        return None
    if any(flavors[fr.flavor].autoscaled for fr in tree.with_guarantees[0].guaranteed):
        return None
    quota, usage = tree.queues[admission.queue], admission.usage(gang)
    roles = pod_infos(gang, admission.assignments)
    free = partial(foreign_pods.free_displacing, cache.cluster.nodes, roles)
    resource = guaranteed_to_others(tree, quota, usage, free)
    return reasons.guaranteed(resource) if resource else None


def assigned_pods(gang: Gang, admission: Admission) -> list[PodInfo]:
    return [
        pod
        for role in gang.roles
        for each in admission.assignments
        if each.role == role.name and each.count
        for pod in on_their_nodes(gang, role, each, each.nodes, ())
    ]


def no_node(cache: Cache, queue: Queue, gang: Gang) -> WaitReason | None:
    """Why some role would find no nodes even if they were empty, whichever flavor it got."""
    flavors = [cache.config.flavors[name] for group in queue.groups for name in group.flavors]
    may_get_nodes = queue.checks or any(flavor.autoscaled for flavor in flavors)
    if not gang.job or cache.config.quota_only or may_get_nodes:
        return None
    tolerations = tuple(each for flavor in flavors for each in flavor.tolerations)
    anywhere = [Assignment(r.name, r.count, {}, Resources(), {}, tolerations) for r in gang.roles]
    roles, _ = device_claims.modelled(cache.cluster.nodes, pod_infos(gang, anywhere))
    for pods in roles:
        if (reason := diagnose_nodes(cache.cluster.nodes, pods)).code is WaitCode.NO_NODE:
            return reason
    return no_domain(cache, gang, flavors, roles)


def _needs_nodes(config: QueueConfig, queue: str, assignment: Assignment) -> bool:
    """An autoscaler needs pending pods to look at, so its flavors are admitted on quota alone."""
    # A role that requests nothing has no flavor, and could run on any.
    groups = config.queues[queue].groups if not assignment.flavors else ()
    names = [*assignment.flavors.values(), *(name for group in groups for name in group.flavors)]
    flavors = filter(None, map(config.flavors.get, names))
    return not config.quota_only and not any(flavor.autoscaled for flavor in flavors)


def _kept_pods(cache: Cache, gang: Gang) -> list[PodInfo]:
    """The pods of a running gang, to which more are being added."""
    admitted = cache.workloads.get(gang.uid)
    is_running = admitted and admitted.state is AdmissionState.ADMITTED
    return cache.cluster.pods_on_nodes(gang) if is_running else []


def _planned(gang: Gang, assignment: Assignment, found: Plan, must_pin: bool) -> Assignment:
    pinned = _pinned(gang, assignment, found.nodes.get(assignment.role, {}))
    pin = Pin.NAME if must_pin and pinned.nodes else pinned.pin if found.can_pin else Pin.NONE
    ranks, order = found.ranks.get(assignment.role, {}), found.orders.get(assignment.role, ())
    return replace(pinned, pin=pin, ranks=ranks, order=order)


def _pinned(gang: Gang, assignment: Assignment, nodes: dict[str, int]) -> Assignment:
    is_opaque = any(r.constraints.opaque for r in gang.roles if r.name == assignment.role)
    unpinned = not nodes or gang.unpinned or is_opaque
    return replace(assignment, nodes=nodes, pin=Pin.NONE if unpinned else Pin.NAME)


def pod_infos(gang: Gang, assignments: Sequence[Assignment]) -> list[PodInfo]:
    roles = {role.name: role for role in gang.roles}
    return [PodInfo.for_role(gang, roles[a.role], a, "", a.count) for a in assignments if a.count]
