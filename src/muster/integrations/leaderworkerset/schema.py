"""The fields of a LeaderWorkerSet that muster reads, and the labels of its pods."""

from msgspec import field

from muster.api.k8s.meta import Model, Object
from muster.api.k8s.pod import Template
from muster.integrations.serving.claims import ClaimTemplate

PREFIX = "leaderworkerset.sigs.k8s.io"
NAME = f"{PREFIX}/name"
GROUP_INDEX = f"{PREFIX}/group-index"
WORKER_INDEX = f"{PREFIX}/worker-index"
GROUP_KEY = f"{PREFIX}/group-key"
REVISION = f"{PREFIX}/template-revision-hash"
SIZE = f"{PREFIX}/size"
EXCLUSIVE = f"{PREFIX}/exclusive-topology"
SUBGROUP_EXCLUSIVE = f"{PREFIX}/subgroup-exclusive-topology"


class GroupTemplate(Model):
    worker_template: Template = field(default_factory=Template)
    leader_template: Template | None = None
    size: int = 1
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()


class RollingUpdate(Model):
    max_unavailable: int | str = 1


class RolloutStrategy(Model):
    rolling_update_configuration: RollingUpdate = field(default_factory=RollingUpdate)


class LeaderWorkerSetSpec(Model):
    replicas: int = 1
    leader_worker_template: GroupTemplate = field(default_factory=GroupTemplate)
    rollout_strategy: RolloutStrategy = field(default_factory=RolloutStrategy)
    startup_policy: str = "LeaderCreated"


class LeaderWorkerSet(Object):
    API_VERSION = "leaderworkerset.x-k8s.io/v1"
    KIND = "LeaderWorkerSet"
    PLURAL = "leaderworkersets"

    spec: LeaderWorkerSetSpec = field(default_factory=LeaderWorkerSetSpec)
