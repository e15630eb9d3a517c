"""The PodDisruptionBudget, which makes kube-scheduler preempt the pods that it selects last."""

from msgspec import field

from muster.api.k8s.meta import Model, Object
from muster.api.k8s.selectors import LabelSelector
from muster.core.model.constraints import Selector


class BudgetSpec(Model):
    selector: LabelSelector | None = None


class DisruptionBudget(Object):
    API_VERSION = "policy/v1"
    KIND = "PodDisruptionBudget"
    PLURAL = "poddisruptionbudgets"

    spec: BudgetSpec = field(default_factory=BudgetSpec)

    def read(self) -> Selector | None:
        """None for an empty selector, which kube-scheduler takes to select nothing."""
        selector = (self.spec.selector or LabelSelector()).read()
        return selector if selector.requirements else None
