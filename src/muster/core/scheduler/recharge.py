"""Charging a running gang what its pods request, when that is not what it was admitted with."""

from msgspec.structs import replace

from muster.core.cache.cache import AdmittedWorkload, Cache
from muster.core.model.admission import Admission, Assignment
from muster.core.model.queues import Queue
from muster.core.model.resources import PODS, Resources
from muster.core.nomination.flavor_assigner import chargeable


def is_mischarged(cache: Cache, admitted: AdmittedWorkload) -> bool:
    return any(each != due for each, due in _amounts_due(cache, admitted))


def recharged(cache: Cache, admitted: AdmittedWorkload) -> Admission | None:
    """The admission with the right amounts. None if its flavors do not have the quota for them."""
    queue, assignments = admitted.admission.queue, []
    for each, due in _amounts_due(cache, admitted):
        flavors = {r: _flavor_for(r, each, cache.config.queues[queue]) for r in due.resources}
        if not all(flavors.values()):
            return None
        assignments.append(replace(due, flavors=flavors))
    if not assignments:
        return None
    admission = replace(admitted.admission, assignments=tuple(assignments))
    usage = admission.usage(admitted.gang)
    more = {fr: n - admitted.usage.get(fr, 0) for fr, n in usage.items()}
    fits = cache.tree.queues[queue].fits({fr: n for fr, n in more.items() if n > 0})
    return admission if fits else None


def _amounts_due(cache: Cache, admitted: AdmittedWorkload) -> list[tuple[Assignment, Assignment]]:
    """Each assignment, and the same with the amounts that are due.

    A resource that is charged stays so, though an edit of the queue may have exempted it.
    """
    gang, admission = admitted.gang, admitted.admission
    if admission.queue not in cache.tree.queues:
        return []
    queue, roles = cache.config.queues[admission.queue], {role.name: role for role in gang.roles}

    def due(assignment: Assignment) -> Assignment:
        role = roles.get(assignment.role)
        if role is None or not (assignment.count or role.device_charge):
            return assignment
        wanted = role.charge_for(assignment.count)
        kept = {r: n if r == PODS else wanted[r] for r, n in assignment.resources.items()}
        amounts = chargeable(cache.config, queue, wanted) | kept
        resources = Resources({name: amount for name, amount in amounts.items() if amount})
        return replace(assignment, resources=resources, devices=role.device_charge)

    return [(each, due(each)) for each in admission.assignments]


def _flavor_for(resource: str, assignment: Assignment, queue: Queue) -> str:
    """The flavor that the role has for the resource's group. Empty if it has none."""
    group = next((each.resources for each in queue.groups if resource in each.resources), ())
    return next(filter(None, map(assignment.flavors.get, (resource, *group))), "")
