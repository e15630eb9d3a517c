"""Adding to a gang's roles what their devices cost."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from muster.api.devices.amounts import MOST_IN_A_CLAIM, charge_for, most_of, with_claim_usage
from muster.api.devices.claims import Claims, PodClaims
from muster.core.model.admission import Assignment
from muster.core.model.device_charge import DeviceCharge
from muster.core.model.gang import PodControl, Role
from muster.core.model.resources import Resources, total
from muster.core.workload.info import WorkloadInfo


class Demand(Struct, frozen=True):
    """What the pods of one role ask for, by quota resource."""

    names: Mapping[str, str] = {}  # as `DeviceCharge.names`
    each: Resources = Resources()
    shared: Mapping[str, Resources] = {}  # by claim

    def as_charge(self, shared: Resources) -> DeviceCharge:
        return DeviceCharge(tuple(sorted(self.names.items())), self.each, shared)


def demand_of(
    pods: Iterable[PodClaims], requests: Resources, claims: Claims, held: Assignment | None
) -> Demand:
    """The largest pod counts for all. What was charged in `held` keeps its name and its amount."""
    before = held.devices if held else DeviceCharge()
    names = dict(before.names)

    def resource_of(device_class: str) -> str:
        return names.setdefault(device_class, claims.resource_of(device_class))

    def size_of_all(device_class: str) -> int:
        known = claims.most_for_one_node.get(claims.resource_of(device_class), 0)
        return min(max(known, 1), MOST_IN_A_CLAIM)

    for resource in requests.keys() - names.keys() - (held.resources.keys() if held else set()):
        behind = claims.class_behind(resource)
        if behind and (name := claims.resource_of(behind)) != resource:
            names[resource] = name
    own, shared = [before.each], dict[str, Resources]()
    for pod in pods:
        charges = [(c.shared, charge_for(c, resource_of, size_of_all)) for c in pod.claims]
        own.append(total(amounts for name, amounts in charges if not name))
        shared |= {name: amounts for name, amounts in charges if name}
    return Demand(names, most_of(own), shared)


def with_charges(
    info: WorkloadInfo, pods: Mapping[str, Sequence[PodClaims]], claims: Claims
) -> WorkloadInfo:
    """The Workload with its devices' charges, and with a reason if it must wait for a claim.

    `pods` has, by role, the claims of those that exist, and last, of one that is yet to come.
    """
    gang = info.gang
    held = {each.role: each for each in info.admission.assignments} if info.admission else {}
    demands = {
        role.name: demand_of(pods.get(role.name, ()), role.requests, claims, held.get(role.name))
        for role in gang.roles
    }
    shared = _shared_by_role(gang.roles, demands, held)

    def charged(role: Role) -> Role:
        charge, usage = demands[role.name].as_charge(shared[role.name]), role.quota_usage
        if gang.control is not PodControl.COMPOSED:  # or its claims are counted already
            own = next(reversed(pods.get(role.name, ())), PodClaims()).claims
            amounts = with_claim_usage(usage.amounts, own, role.requests, claims)
            usage = replace(usage, amounts=amounts)
        return replace(role, device_charge=charge, quota_usage=usage)

    roles = tuple(map(charged, gang.roles))
    before = ((role.device_charge, held[role.name].devices) for role in roles if role.name in held)
    every = [pod for each in pods.values() for pod in each]
    problems = (pod.problem for pod in every if not info.admission)
    return replace(
        info,
        gang=replace(gang, roles=roles),
        invalid_reason=info.invalid_reason or next(filter(None, problems), None),
        missing_claim=next((pod.missing.text for pod in every if pod.missing), ""),
        claims_grew=any(
            old and (new.each, new.shared) != (old.each, old.shared) for new, old in before
        ),
    )


def is_covered(pod: PodClaims, role: str, info: WorkloadInfo, claims: Claims) -> bool:
    """Whether the gang's charge, as it was last read, is enough for such a pod of this role."""
    held = {each.role: each for each in info.admission.assignments} if info.admission else {}
    charges = {name: each.devices for name, each in held.items()}
    charges |= {each.name: each.device_charge for each in info.gang.roles}
    demand = demand_of([pod], Resources(), claims, held.get(role))
    own, shared = charges.get(role, DeviceCharge()).each, (c.shared for c in charges.values())
    return not (_beyond(demand.each, own) or _beyond(total(demand.shared.values()), total(shared)))


def _shared_by_role(
    roles: Sequence[Role], demands: Mapping[str, Demand], held: Mapping[str, Assignment]
) -> dict[str, Resources]:
    """One role pays for a shared claim, if possible one without which the gang does not start.

    It goes on paying for as long as the admission lasts, even if its own pods end first.
    """
    found = {r.name: held[r.name].devices.shared if r.name in held else Resources() for r in roles}
    paid, seen = total(each.devices.shared for each in held.values()), set[str]()
    for role in sorted(roles, key=lambda role: not role.minimum):
        for name, amounts in demands[role.name].shared.items():
            if name not in seen:
                seen.add(name)
                found[role.name] += _beyond(amounts, paid)
                paid = _beyond(paid, amounts)
    return found


def _beyond(amounts: Resources, limits: Resources) -> Resources:
    return Resources({name: n - limits[name] for name, n in amounts.items() if n > limits[name]})
