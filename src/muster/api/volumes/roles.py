"""Adding to a gang's roles what their volumes ask of their nodes."""

from collections import Counter
from collections.abc import Iterator, Mapping

import msgspec
from msgspec.structs import replace

from muster.api.k8s.meta import Json
from muster.api.k8s.pod import PodSpec
from muster.api.k8s.storage import VolumeClaim
from muster.api.volumes import topology
from muster.api.volumes.claims import Access, Key, Storage
from muster.core import reasons
from muster.core.model.constraints import NODE_NAME, Selector
from muster.core.model.gang import Role
from muster.core.workload.info import WorkloadInfo

_MISSING = Access(problem="does not exist; create it, or correct its name in the job")


def with_volumes(
    info: WorkloadInfo,
    specs: Mapping[str, PodSpec],
    own_claims: Mapping[str, Json],
    storage: Storage,
    read: set[Key],
) -> WorkloadInfo:
    """The Workload with its volumes' constraints, and with a reason if it must wait for a claim.

    `specs` are by role. `own_claims` are the specs of those that are created only once the job is
    admitted, by name. All that the result depends on is added to `read`.
    """
    gang, users = info.gang, Counter[str]()
    for role in gang.roles:
        if role.count and role.name in specs:
            users.update(dict.fromkeys(specs[role.name].claim_names, role.count))
    claims, reason = {}, None
    for name, pods in users.items():
        access = storage.of_claim(gang.namespace, name, read)
        if name in own_claims:
            access = access or _new({"spec": own_claims[name]}, storage, read)
        claims[name] = access = _as_used(access or _MISSING, pods, admitted=info.charged)
        if access.problem and name not in own_claims:
            reason = reason or reasons.volume(name, access.problem)

    def constrained(role: Role) -> Role:
        if not (role.count and (spec := specs.get(role.name))):
            return role
        ephemeral = (_new(each, storage, read) for each in _claim_templates(spec))
        accesses = [_as_used(each, 1, admitted=info.charged) for each in ephemeral]
        return _constrained(role, {name: claims[name] for name in spec.claim_names}, accesses)

    gang = replace(gang, roles=tuple(map(constrained, gang.roles)))
    return replace(info, gang=gang, invalid_reason=info.invalid_reason or reason)


def _as_used(access: Access, pods: int, *, admitted: bool) -> Access:
    """What follows from a claim for a gang that has so many pods on it."""
    if not access.unbound:
        return access
    if admitted:  # its own pods are binding the claim, and take the volumes that were free
        nodes = access.nodes if access.provisioned else topology.ANYWHERE
        return Access(nodes, exclusive=access.exclusive)
    if access.selected_node and pods > 1:
        return replace(access, problem="is being provisioned; see the claim's events")
    if access.selected_node:
        access = replace(access, nodes=(Selector.of({NODE_NAME: access.selected_node}),))
    return access if pods > 1 else replace(access, domain=frozenset())


def _constrained(role: Role, claims: Mapping[str, Access], ephemeral: list[Access]) -> Role:
    terms = role.constraints.node_terms
    for nodes in dict.fromkeys(each.nodes for each in (*claims.values(), *ephemeral)):
        terms = topology.both(terms, nodes)
    constraints = replace(
        role.constraints,
        node_terms=terms,
        claims=frozenset(name for name, each in claims.items() if each.exclusive),
        tied_by=tuple(
            name for name, each in claims.items() if each.nodes != topology.ANYWHERE or each.domain
        ),
        same_domain=frozenset(key for each in claims.values() for key in each.domain),
    )
    return replace(role, constraints=constraints)


def _claim_templates(spec: PodSpec) -> Iterator[object]:
    sources = (volume.ephemeral for volume in spec.volumes or ())
    return (source.get("volumeClaimTemplate") for source in sources if source)


def _new(template: object, storage: Storage, read: set[Key]) -> Access:
    """A malformed claim constrains nothing. The API server says what is wrong with it."""
    try:
        return storage.of_new_claim(msgspec.convert(template, VolumeClaim), read)
    except msgspec.ValidationError:
        return Access()
