"""A namespace's ResourceQuota."""

from typing import Literal

from msgspec import field

from muster.api.k8s.meta import Model, Object
from muster.api.k8s.quantity import Quantity, parse_all
from muster.core.model.constraints import Operator, Requirement, Selector
from muster.core.model.resources import Resources
from muster.core.placement.resource_quota import NamespaceQuota


class Scope(Model):
    scope_name: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class ScopeSelector(Model):
    match_expressions: tuple[Scope, ...] = ()


class QuotaSpec(Model):
    hard: dict[str, Quantity] | None = None
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = field(default_factory=ScopeSelector)


class QuotaStatus(Model):
    hard: dict[str, Quantity] | None = None
    used: dict[str, Quantity] | None = None


class ResourceQuota(Object):
    API_VERSION = "v1"
    KIND = "ResourceQuota"
    PLURAL = "resourcequotas"

    spec: QuotaSpec = field(default_factory=QuotaSpec)
    status: QuotaStatus = field(default_factory=QuotaStatus)

    def read(self) -> NamespaceQuota:
        """Takes the lower of the spec's and the status's limits.

        The API server enforces the limits in the status, which follow those in the spec after a
        delay.
        """
        in_spec, enforced = parse_all(self.spec.hard, "hard"), parse_all(self.status.hard, "hard")
        hard = in_spec | {name: min(n, in_spec.get(name, n)) for name, n in enforced.items()}
        scopes = [Requirement(name, Operator.EXISTS) for name in self.spec.scopes] + [
            Requirement(each.scope_name, Operator(each.operator), frozenset(each.values))
            for each in self.spec.scope_selector.match_expressions
        ]
        used = parse_all(self.status.used, "used")
        return NamespaceQuota(Resources(hard), used, Selector(tuple(scopes)))
