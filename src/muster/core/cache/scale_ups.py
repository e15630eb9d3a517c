"""The node pools, the gangs that wait for new nodes, and the autoscalers' refusals.

A refusal holds for all like pods of a namespace, so that a sweep is refused once and not once for
each job. It holds for no other namespace, because a tenant can write the Event that it comes from.
"""

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from muster.core.model.admission import Admission, Assignment
from muster.core.model.constraints import Constraints
from muster.core.model.gang import Gang, Role
from muster.core.model.node_pools import NodePool, ScaleUpRefusal
from muster.core.model.resources import Resources

FORGET_AFTER = 86400.0  # seconds after a refusal has run out, if nobody has been refused again


class PodKind(NamedTuple):
    """Pods that get the same answer from an autoscaler."""

    namespace: str
    requests: Resources
    constraints: Constraints
    flavors: tuple[str, ...]

    @classmethod
    def of(cls, gang: Gang, role: Role, flavors: Iterable[str]) -> "PodKind":
        return cls(gang.namespace, role.requests, role.constraints, tuple(sorted(set(flavors))))


def pod_kinds(gang: Gang, admission: Admission) -> list[tuple[PodKind, Role, Assignment]]:
    roles = {role.name: role for role in gang.roles}
    pairs = ((roles[a.role], a) for a in admission.assignments if a.count and a.role in roles)
    return [(PodKind.of(gang, role, a.flavors.values()), role, a) for role, a in pairs]


class ScaleUps:
    def __init__(self) -> None:
        self.pools: Sequence[NodePool] = ()
        self.version = ""  # of all the pools together
        self.changed = False  # a gang that could not ask for new nodes may be able to now
        self.due_at = math.inf  # when the next refusal runs out
        # Whether room is kept idle for a gang, which would lose that room by being admitted.
        self.has_idle_room: Callable[[Gang], bool] = lambda gang: False
        self._refusals: dict[PodKind, ScaleUpRefusal] = {}
        self._waiting: dict[str, dict[str, set[PodKind]]] = {}  # by namespace, then by UID

    def set_pools(self, pools: Sequence[NodePool]) -> None:
        self.changed |= list(pools) != list(self.pools)
        versions = sorted((pool.autoscaler, pool.name, pool.version) for pool in pools)
        self.pools, self.version = pools, hashlib.sha256(repr(versions).encode()).hexdigest()[:16]

    def set_admission(self, gang: Gang, admission: Admission | None) -> None:
        if admission and admission.awaits_nodes:
            kinds = {kind for kind, _, _ in pod_kinds(gang, admission)}
            self._waiting.setdefault(gang.namespace, {})[gang.uid] = kinds
        elif gang.uid in (waiting := self._waiting.get(gang.namespace, {})):
            self.changed = True
            del waiting[gang.uid]
            if not waiting:
                del self._waiting[gang.namespace]

    def waiting_in(self, namespace: str) -> Sequence[set[PodKind]]:
        """The kinds of pod of each gang that waits for new nodes."""
        return list(self._waiting.get(namespace, {}).values())

    def refusal(self, kind: PodKind) -> ScaleUpRefusal | None:
        """The last one, even if it has run out, unless the pools have been changed since."""
        found = self._refusals.get(kind)
        return found if found and found.pools == self.version else None

    def remember(self, gang: Gang, refusal: ScaleUpRefusal) -> None:
        for role in (role for role in gang.roles if role.name == refusal.role):
            kind = PodKind.of(gang, role, refusal.flavors)
            known = self.refusal(kind)
            if known is None or known.retry_at < refusal.retry_at:
                self._refusals[kind] = refusal
                self.due_at = min(self.due_at, refusal.retry_at)

    def forget(self, kind: PodKind, count: int) -> None:
        """This many such pods have got their nodes."""
        if kind in self._refusals and count >= self._refusals[kind].count:
            del self._refusals[kind]

    def advance(self, now: float) -> None:
        if now >= self.due_at:
            self.changed = True
            kept = {k: r for k, r in self._refusals.items() if now < r.retry_at + FORGET_AFTER}
            times = (each.retry_at for each in kept.values() if each.retry_at > now)
            self._refusals, self.due_at = kept, min(times, default=math.inf)
