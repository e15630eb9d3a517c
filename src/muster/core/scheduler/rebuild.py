"""A running gang's admission with some of its assumed pods moved, dropped or added."""

from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from muster.core.cache.cache import AdmittedWorkload, Cache
from muster.core.model.admission import Admission, Assignment
from muster.core.model.gang import Counts, PodControl, Role
from muster.core.model.queues import Queue
from muster.core.model.resources import Resources
from muster.core.model.topology import order_of
from muster.core.nomination.nominate import nominate
from muster.core.nomination.nomination import is_viable
from muster.core.placement.pod_info import NodeCounts
from muster.core.placement.topology import orders


def steady_size(admitted: AdmittedWorkload) -> Counts:
    """The size to keep it at, when its pods are given other nodes."""
    gang, charged = admitted.gang, admitted.admission.counts(admitted.gang)
    return {
        r.name: min(max(charged.get(r.name, 0), r.minimum), gang.max_count(r)) for r in gang.roles
    }


def off_avoided_nodes(cache: Cache, admitted: AdmittedWorkload) -> Admission | None:
    avoided = admitted.gang.avoid_nodes
    to_move = {
        role: {node: count for node, count in nodes.items() if node in avoided}
        for role, nodes in cache.cluster.assumed_pods(admitted.gang).items()
    }
    return moved_if_better(cache, admitted, to_move, lambda _, node: node in avoided)


def moved_if_better(
    cache: Cache, admitted: AdmittedWorkload, pods: NodeCounts, dislike: Callable[[str, str], int]
) -> Admission | None:
    """These assumed pods on other nodes, if that is better by `dislike` of a role for a node."""
    if not any(pods.values()) or not (
        moved := rebuild(cache, admitted, pods, steady_size(admitted))
    ):
        return None

    def cost(admission: Admission) -> int:
        each = admission.assignments
        return sum(dislike(a.role, node) * n for a in each for node, n in a.nodes.items())

    is_whole = moved.counts(admitted.gang) == admitted.admission.counts(admitted.gang)
    return moved if is_whole and cost(moved) < cost(_kept(cache, admitted, {})) else None


def with_more_pods(cache: Cache, admitted: AdmittedWorkload) -> Admission | None:
    gang = admitted.gang
    if admitted.admission.queue in cache.tree.inactive:
        return into_headroom(cache, admitted)
    return _grown(cache, admitted, {role.name: gang.max_count(role) for role in gang.roles})


def into_headroom(cache: Cache, admitted: AdmittedWorkload) -> Admission | None:
    """With the further pods for which it already holds quota."""
    has_any = admitted.admission.headroom is not None
    return _grown(cache, admitted, _size_with_headroom(admitted)) if has_any else None


def has_no_use_for_its_admission(cache: Cache, admitted: AdmittedWorkload) -> bool:
    """Whether all its pods wait for more quota, which its queue has ceased to grant."""
    gang, is_inactive = admitted.gang, admitted.admission.queue in cache.tree.inactive
    waits = is_inactive and gang.control is PodControl.COMPOSED and any(gang.counts.values())
    return waits and not any(_size_with_headroom(admitted).values())


def _size_with_headroom(admitted: AdmittedWorkload) -> Counts:
    gang, size = admitted.gang, dict(steady_size(admitted))
    if (headroom := admitted.admission.trimmed(gang).headroom) is None:
        return size
    left = headroom.resources
    for role in gang.roles:
        fit = (left[r] // role.charge[r] for r in headroom.flavors if role.charge[r])
        more = min(min(fit, default=0), gang.max_count(role) - size[role.name])
        size[role.name] += more
        left += role.charge * -more
    return size


def _grown(cache: Cache, admitted: AdmittedWorkload, size: Counts) -> Admission | None:
    gang, grown = admitted.gang, rebuild(cache, admitted, {}, size)
    return grown if grown and grown.counts(gang) != admitted.admission.counts(gang) else None


def _kept(cache: Cache, admitted: AdmittedWorkload, dropped: NodeCounts) -> Admission:
    """The admission with the nodes that its pods are really on, less the `dropped` assumed pods."""
    gang, kept, trimmed = admitted.gang, [], admitted.admission.trimmed(admitted.gang)
    bound, assumed = cache.cluster.bound(gang), cache.cluster.assumed_pods(gang)
    roles = {role.name: role for role in gang.roles}
    for each in trimmed.assignments:
        gone = Counter(dropped.get(each.role))
        nodes = Counter(bound.get(each.role)) + Counter(assumed.get(each.role)) - gone
        smaller = each.scaled(each.count - gone.total())
        smaller = replace(smaller, nodes=dict(nodes) if each.nodes else {})
        if each.order and each.role in roles:
            order = orders.kept(roles[each.role], smaller, cache.cluster.pods_on_nodes(gang))
            smaller = replace(smaller, order=order_of(order))
        kept.append(smaller)
    return Admission(admitted.admission.queue, tuple(kept)).with_headroom(gang, trimmed)


def rebuild(
    cache: Cache, admitted: AdmittedWorkload, dropped: NodeCounts, size: Counts
) -> Admission | None:
    """Drop some assumed pods, and nominate new ones up to `size`. None if below its minimum.

    An inactive queue grants no more quota, but the gang may use what it holds there.
    """
    gang, kept = admitted.gang, _kept(cache, admitted, dropped)
    have, pods = kept.counts(gang), kept.without_headroom()
    missing = tuple(_missing(role, have, size[role.name]) for role in gang.roles)
    queue, nomination = cache.config.queues.get(kept.queue), None
    unchecked = _unchecked_flavors(queue, admitted.admission) if queue else set()
    if queue and all(f in cache.config.flavors for group in queue.groups for f in group.flavors):
        other_flavors = frozenset(
            (each.role, flavor)
            for each in kept.assignments
            for group in queue.groups
            for flavor in group.flavors
            if each.flavors and flavor not in each.flavors.values()
        )
        other_flavors |= {(role.name, flavor) for role in missing for flavor in unchecked}
        cache.add(replace(admitted, admission=pods, usage=pods.usage(gang)))
        more = replace(gang, roles=missing, min_resources=Resources())
        with cache.cluster.without_unplaced(gang):
            nomination = nominate(cache, queue.without_preemption(), more, (), other_flavors)
        cache.add(admitted)
    if is_viable(nomination) and unchecked.isdisjoint(nomination.flavors.admission.flavors):
        added = {each.role: each for each in nomination.flavors.admission.assignments}
        joined = [_joined(each, added.pop(each.role, None)) for each in pods.assignments]
        joined += (each for each in added.values() if each.count)  # roles that are new
        if all(joined):
            whole = Admission(kept.queue, tuple(filter(None, joined))).with_headroom(gang, kept)
            is_held = all(n <= admitted.usage.get(fr, 0) for fr, n in whole.usage(gang).items())
            if is_held or kept.queue not in cache.tree.inactive:
                return whole
    return None if any(role.minimum for role in missing) or not sum(have.values()) else kept


def _unchecked_flavors(queue: Queue, admission: Admission) -> set[str]:
    """Those with a check that the gang has not been through. A new role must keep off them."""
    passed = admission.checks_in(queue)
    others = (check for check in queue.checks if check.covers_growth and check not in passed)
    return {flavor for check in others for flavor in check.flavors}


def _missing(role: Role, have: Counts, size: int) -> Role:
    """The pods that would bring a role to this size."""
    kept, charge = have.get(role.name, 0), role.device_charge
    count, least = max(size - kept, 0), max(role.minimum - kept, 0)
    if least < count and size < role.count:
        count = max(role.in_whole_slices(count, beside=kept), least)
    charge = charge.without_shared() if role.name in have else charge
    return replace(role, count=count, min_count=least, device_charge=charge)


def _joined(old: Assignment, new: Assignment | None) -> Assignment | None:
    """The two as one; None if an edit of the queue has given them different flavors."""
    if new is None or not new.count:
        return old
    if old.devices.shared:  # the new pods do not pay for those claims again
        for_shared = {r: flavor for r, flavor in old.flavors.items() if old.devices.shared[r]}
        flavors, labels = {**new.flavors, **for_shared}, {**old.node_labels, **new.node_labels}
        tolerations = tuple(dict.fromkeys(old.tolerations + new.tolerations))
        devices = replace(new.devices, shared=old.devices.shared)
        new = replace(
            new, flavors=flavors, node_labels=labels, tolerations=tolerations, devices=devices
        )
    if old.count and old.flavors != new.flavors:
        return None
    nodes = dict(Counter(old.nodes) + Counter(new.nodes))
    count, resources = old.count + new.count, old.resources + new.resources
    ranks = {**old.ranks, **new.ranks}
    return replace(new, count=count, resources=resources, nodes=nodes, ranks=ranks)
