"""The fields of a StatefulSet that muster reads. What its pods are, muster learns from them."""

from msgspec import field

from muster.api.k8s.meta import Model, Object
from muster.integrations.serving.claims import ClaimTemplate


class Ordinals(Model):
    start: int = 0


class RollingUpdate(Model):
    partition: int = 0


class UpdateStrategy(Model):
    rolling_update: RollingUpdate | None = None


class StatefulSetSpec(Model):
    replicas: int = 1
    ordinals: Ordinals = field(default_factory=Ordinals)
    update_strategy: UpdateStrategy = field(default_factory=UpdateStrategy)
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()


class StatefulSetStatus(Model):
    observed_generation: int = 0
    ready_replicas: int = 0
    update_revision: str = ""


class StatefulSet(Object):
    API_VERSION = "apps/v1"
    KIND = "StatefulSet"
    PLURAL = "statefulsets"

    spec: StatefulSetSpec = field(default_factory=StatefulSetSpec)
    status: StatefulSetStatus = field(default_factory=StatefulSetStatus)

    def pod_names(self, most: int) -> list[str]:
        start, count = self.spec.ordinals.start, min(self.spec.replicas, most)
        return [f"{self.metadata.name}-{ordinal}" for ordinal in range(start, start + count)]

    def revision_for(self, ordinal: int) -> str:
        """The revision that a new pod would get, if it is sure to be the latest."""
        rolling = self.spec.update_strategy.rolling_update
        is_rolled = rolling is not None and ordinal - self.spec.ordinals.start >= rolling.partition
        is_known = self.status.observed_generation == self.metadata.generation
        return self.status.update_revision if is_rolled and is_known else ""
