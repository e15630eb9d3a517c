"""Whether a gang's pods, on the flavors chosen for them, have room: on nodes and in a namespace."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from muster.core import reasons
from muster.core.cache.cache import Cache
from muster.core.cache.entitlement import guaranteed_to_others
from muster.core.model.admission import Admission, Assignment, Pin
from muster.core.model.constraints import HOSTNAME
from muster.core.model.gang import Gang
from muster.core.model.queues import Queue, QueueConfig
from muster.core.model.resources import Resources
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.placement.binpack import Liking, has_room_for, pack
from muster.core.placement.diagnosis import diagnose
from muster.core.placement.nodes import Occupant


class NoRoom(Struct, frozen=True):
    reason: WaitReason
    role: str = ""  # for which there is no node; empty if something else is in the way


def seat(
    cache: Cache, gang: Gang, admission: Admission, liking: Liking | None = None
) -> Admission | NoRoom:
    """The admission with its nodes filled in, as the books stand."""
    if not gang.job:
        return admission
    site, assignments = cache.cluster, admission.assignments
    if gang.namespace in site.allowances and (
        reason := site.allowances.objection(gang.namespace, seats_of(gang, assignments))
    ):
        return NoRoom(reason)
    planned = [
        assignment
        for assignment in assignments
        if _is_planned(cache.config, admission.queue, assignment)
    ]
    plan = pack(site.floor, seats_of(gang, planned), gang.avoid_nodes, liking or {})
    if isinstance(plan, Occupant):
        return NoRoom(diagnose(site.floor, plan), plan.role)
    if planned and (reason := _guaranteed(cache, gang, admission)):
        return NoRoom(reason)
    seated = (_pinned(cache, gang, each, plan.get(each.role, {})) for each in assignments)
    return Admission(admission.queue, tuple(seated))


def is_free(cache: Cache, gang: Gang, admission: Admission) -> bool:
    """Whether the nodes that an admission names, and its namespace, have room for it."""
    wanted = seats_of(gang, admission.assignments) if gang.job else []
    return (
        not cache.cluster.allowances.objection(gang.namespace, wanted)
        and not (admission.nodes and _guaranteed(cache, gang, admission))
        and has_room_for(cache.cluster.floor, planned_seats(gang, admission))
    )


def _guaranteed(cache: Cache, gang: Gang, admission: Admission) -> WaitReason | None:
    """Where an autoscaler adds nodes for a guarantee, it needs none kept free."""
    tree, flavors = cache.tree, cache.config.flavors
    if not tree.with_guarantees or any(
        flavors[s.flavor].autoscaled for s in tree.with_guarantees[0].guaranteed
    ):
        return None
    quota, usage = tree.queues[admission.queue], admission.usage(gang)
    resource = guaranteed_to_others(tree, quota, usage, cache.cluster.floor.free)
    return reasons.guaranteed(resource) if resource else None


def planned_seats(gang: Gang, admission: Admission) -> list[Occupant]:
    nodes = {each.role: each.nodes for each in admission.assignments}
    roles = seats_of(gang, admission.assignments)
    return [role.on(node, count) for role in roles for node, count in nodes[role.role].items()]


def no_node(cache: Cache, queue: Queue, gang: Gang) -> WaitReason | None:
    """Why some role would find no nodes even if they were empty, whichever flavor it got."""
    flavors = [cache.config.flavors[name] for group in queue.groups for name in group.flavors]
    if not gang.job or cache.config.quota_only or any(flavor.autoscaled for flavor in flavors):
        return None
    tolerations = tuple(each for flavor in flavors for each in flavor.tolerations)
    anywhere = [Assignment(r.name, r.count, {}, Resources(), {}, tolerations) for r in gang.roles]
    for seats in seats_of(gang, anywhere):
        if (reason := diagnose(cache.cluster.floor, seats)).code is WaitCode.NO_NODE:
            return reason
    return None


def _is_planned(config: QueueConfig, queue: str, assignment: Assignment) -> bool:
    """An autoscaler needs pending pods to look at, so its flavors are admitted on quota alone."""
    # A role that requests nothing has no flavor, and could run on any.
    names = assignment.flavors.values() or [
        f for g in config.queues[queue].groups for f in g.flavors
    ]
    flavors = (config.flavors[name] for name in names)
    return not config.quota_only and not any(flavor.autoscaled for flavor in flavors)


def _pinned(cache: Cache, gang: Gang, assignment: Assignment, nodes: dict[str, int]) -> Assignment:
    role = next(role for role in gang.roles if role.name == assignment.role)
    found = (cache.cluster.floor.berths[name].node for name in nodes)
    by_hostname = all(
        n and n.labels.get(HOSTNAME) == name for n, name in zip(found, nodes, strict=True)
    )
    pin = Pin.HOSTNAME if by_hostname and len(nodes) > 1 and not gang.resizable else Pin.NAME
    free_hand = not nodes or gang.unpinned or role.constraints.opaque
    return replace(assignment, nodes=nodes, pin=Pin.NONE if free_hand else pin)


def seats_of(gang: Gang, assignments: Sequence[Assignment]) -> list[Occupant]:
    roles = {role.name: role for role in gang.roles}
    return [Occupant.seats(gang, roles[a.role], a, "", a.count) for a in assignments if a.count]
